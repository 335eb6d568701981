"""A tall dense matrix in scratch, as a folder of panels, which are runs of rows.

Every task of a product reads all of them. So a worker fetches them once, for all its threads.
"""

import mmap
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from math import prod

import numpy as np

from semdist.files.access import with_retries
from semdist.pipeline import threads
from semdist.store import cache
from semdist.store.folder import Folder

# For each thread, a worker keeps this much of the first panels in memory. They are the many short
# ones, of the frequent words. The others are mapped from its disk, one at a time.
KEPT_BYTES = 2**27
# How long a worker keeps panels that no task asks for.
KEPT_SECONDS = 10.0
# For each thread, how many files are fetched at once.
_FETCHES = 4
_SUM_BYTES = 2**26


def write_panel(folder: Folder, panel: int, rows: np.ndarray, **small: np.ndarray) -> None:
    from semdist.spaces.kernels.svd import to_strips

    write_strips(folder, panel, to_strips(rows), **small)


def read_panel(folder: Folder, panel: int, width: int) -> np.ndarray:
    from semdist.spaces.kernels.svd import from_strips

    return from_strips(read_strips(folder, panel), width)


def write_strips(folder: Folder, panel: int, strips: np.ndarray, **small: np.ndarray) -> None:
    """small: by name, the panel's terms of the sums that `add_up` gives."""
    terms = {f"{name}-{panel}.npy": array for name, array in small.items()}
    write_arrays(folder, {f"{panel}.npy": strips, **terms})


def read_strips(folder: Folder, panel: int) -> np.ndarray:
    with threads.waiting():
        return folder.read_array(f"{panel}.npy")


def write_arrays(folder: Folder, arrays: Mapping[str, np.ndarray]) -> None:
    """Write these files at once. A step's last task keeps the whole cluster waiting for them."""
    with threads.waiting(), ThreadPoolExecutor(len(arrays)) as pool:
        list(pool.map(folder.write_array, arrays, arrays.values()))


@lru_cache(4)
def read_shared(folder: Folder, name: str) -> np.ndarray:
    """A small array that all of a step's tasks read."""
    with threads.waiting():
        return np.array(folder.read_array(name))


@lru_cache(2)
def add_up(folder: Folder, name: str, parts: range, width: int) -> np.ndarray:
    """The sum of the small arrays `name`-0, -1, ..., in a fixed order. It must not be changed.

    width: each has about this many rows and columns at most, of float64.
    """
    names = [f"{name}-{part}.npy" for part in parts]
    at_once = max(1, min(_SUM_BYTES // (8 * width**2), 64))
    with threads.waiting(), ThreadPoolExecutor(at_once) as pool:
        batches = (names[first : first + at_once] for first in range(0, len(names), at_once))
        arrays = (array for batch in batches for array in pool.map(folder.read_array, batch))
        total = np.array(next(arrays))
        for array in arrays:
            total += array
    return total


class _Copy:
    """A worker's copy of a folder's panels, which arrive in the background, in their order."""

    def __init__(self, folder: Folder, sizes: Sequence[int]) -> None:
        self.folder = folder
        self.users = 0
        self.expiry: threading.Timer | None = None
        # A file without a name leaves nothing behind, however the worker ends.
        self._file = None if folder.is_local else cache.temporary_file()
        if self._file:
            weakref.finalize(self, self._file.close)
        self._starts, self._writing = np.cumsum([0, *sizes]).tolist(), threading.Lock()
        kept = np.cumsum(sizes) <= KEPT_BYTES * threads.count()
        pool = ThreadPoolExecutor(_FETCHES * threads.count())
        self._panels = [pool.submit(self._fetch, *panel) for panel in enumerate(kept)]
        pool.shutdown(wait=False)

    def _fetch(self, panel: int, is_kept: bool) -> np.ndarray | tuple[int, ...]:
        """The panel, or else its shape."""
        from semdist.kernels.simd import aligned_copy

        strips = self.folder.read_array(f"{panel}.npy")
        if is_kept:
            strips = aligned_copy(strips.reshape(-1, strips.shape[2])).reshape(strips.shape)
            # Numba would compile the kernel again for an array that can be written.
            strips.flags.writeable = False
            return strips
        if self._file:
            with_retries(str(cache.root()), partial(self._write, panel, strips))
        return strips.shape

    def _write(self, panel: int, strips: np.ndarray) -> None:
        assert self._file
        with self._writing:
            self._file.seek(self._starts[panel])
            self._file.write(strips.data)
            self._file.flush()

    def __call__(self, panel: int) -> np.ndarray:
        if not self._panels[panel].done():
            with threads.waiting():
                self._panels[panel].result()
        found, start = self._panels[panel].result(), self._starts[panel]
        if isinstance(found, np.ndarray):
            return found
        if not self._file:
            return self.folder.read_array(f"{panel}.npy")
        skip = start % mmap.ALLOCATIONGRANULARITY
        size, descriptor = 4 * prod(found) + skip, self._file.fileno()
        pages = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, offset=start - skip)
        return np.frombuffer(pages, np.float32, offset=skip).reshape(found)


_lock = threading.Lock()
# By a job's scratch folder, the matrix that it multiplied last.
_copies: dict[Folder, _Copy] = {}


@contextmanager
def shared_panels(
    scratch: Folder, folder: Folder, sizes: Sequence[int]
) -> Iterator[Callable[[int], np.ndarray]]:
    """Gives a function from a panel's number to its strips. sizes: each panel's most bytes."""
    with _lock:
        if (copy := _copies.get(scratch)) and copy.expiry:
            copy.expiry.cancel()
        if not copy or copy.folder != folder:
            # The old matrix is freed before the new one arrives.
            copy = None
            _copies.pop(scratch, None)
            copy = _copies[scratch] = _Copy(folder, sizes)
        copy.users += 1
    try:
        yield copy
    except Exception:
        # The job may resume, and then find what was missing.
        with _lock:
            _copies.pop(scratch, None)
        raise
    with _lock:
        copy.users -= 1
        if not copy.users:
            copy.expiry = threading.Timer(KEPT_SECONDS, _forget, (scratch, folder))
            copy.expiry.daemon = True
            copy.expiry.start()


def _forget(scratch: Folder, folder: Folder) -> None:
    with _lock:
        if (copy := _copies.get(scratch)) and copy.folder == folder and not copy.users:
            del _copies[scratch]
