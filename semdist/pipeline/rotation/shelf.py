"""Where a task keeps the blocks that it is not training, and their form on disk and in transit."""

import pickle
import threading
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from semdist.files.access import with_retries
from semdist.store import cache

# A block's place in the file is this much larger than the block, which may grow.
_ROOM = 1.25


class Packed(NamedTuple):
    """A block's pickle, and then the memory of each of its arrays."""

    parts: Sequence[Any]

    @classmethod
    def of(cls, block: Any) -> Self:
        """The arrays are not copied."""
        arrays: list[pickle.PickleBuffer] = []
        return cls([pickle.dumps(block, 5, buffer_callback=arrays.append), *arrays])

    def unpack(self) -> Any:
        """The block, in new arrays that start on cache lines."""
        from semdist.kernels.simd import aligned_copy

        arrays = (aligned_copy(np.frombuffer(part, np.uint8)[None])[0] for part in self.parts[1:])
        return pickle.loads(self.parts[0], buffers=arrays)


class Shelf:
    """Blocks by key. It keeps the latest `limit` in memory, and any others in a temporary file.

    A block may be put there `Packed`. The thread that takes it then does the unpacking.
    """

    def __init__(self, limit: float) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._kept: dict[Hashable, Any] = {}
        self._file: BinaryIO | None = None
        self._end = 0
        # Each spilled block's bytes in the file, and the sizes of its parts.
        self._places: dict[Hashable, range] = {}
        self._sizes: dict[Hashable, list[int]] = {}

    def put(self, key: Hashable, block: Any) -> None:
        with self._lock:
            self._kept[key] = block
            if len(self._kept) > self._limit:
                oldest = next(iter(self._kept))
                write = partial(self._write, oldest, self._kept.pop(oldest))
                with_retries(str(cache.root()), write)

    def take(self, key: Hashable) -> Any:
        with self._lock:
            block = self._kept.pop(key) if key in self._kept else self._read(key)
        return block.unpack() if isinstance(block, Packed) else block

    def close(self) -> None:
        with self._lock:
            self._kept.clear()
            if self._file:
                self._file.close()

    def _read(self, key: Hashable) -> Packed:
        assert self._file
        bounds = [0, *accumulate(self._sizes.pop(key))]
        self._file.seek(self._places[key].start)
        data = memoryview(self._file.read(bounds[-1]))
        return Packed([data[start:stop] for start, stop in pairwise(bounds)])

    def _write(self, key: Hashable, block: Any) -> None:
        packed = block if isinstance(block, Packed) else Packed.of(block)
        views = [pickle.PickleBuffer(part).raw() for part in packed.parts]
        self._file = self._file or cache.temporary_file()
        self._sizes[key] = [len(view) for view in views]
        if (size := sum(self._sizes[key])) > len(self._places.get(key, ())):
            self._places[key] = range(self._end, self._end + int(_ROOM * size))
            self._end = self._places[key].stop
        self._file.seek(self._places[key].start)
        self._file.writelines(views)
        self._file.flush()
