"""A store whose every request takes 20 ms, and the sleeps that stand in for kernels.

Each process counts what it does in `COUNTS`.
"""

import re
import threading
import time
from collections import Counter
from math import ceil
from pathlib import Path

from fsspec import AbstractFileSystem, register_implementation
from fsspec.implementations.local import LocalFileSystem

LATENCY = 0.02
CONNECTIONS = 128
# An object store lists or deletes this many files in one request.
_PAGE = 1000

TILE_FILE = r"/\d+-\d+$"
COUNTS = Counter()
SETTINGS = {"stretch": 0.0, "sizes": {}}
"""stretch: what every sleep is multiplied by. sizes: by pattern, a file's bytes at full size."""
_lock = threading.Lock()


def count(**amounts):
    with _lock:
        COUNTS.update(amounts)


def configure(**settings):
    """Returns the counts so far, and starts them again."""
    SETTINGS.update(settings)
    with _lock:
        counts = COUNTS.copy()
        COUNTS.clear()
    return counts


def wait(seconds):
    """Time that one core alone would not have to spend."""
    time.sleep(seconds * SETTINGS["stretch"])


def work(seconds):
    wait(seconds)
    count(work=seconds)


def _request(number=1):
    count(requests=number)
    wait(LATENCY * ceil(number / CONNECTIONS))


def _moved(path, part, whole):
    full = next((size for name, size in SETTINGS["sizes"].items() if re.search(name, path)), whole)
    count(stored=full * part / max(whole, 1))


class SlowFileSystem(AbstractFileSystem):
    """`slow:///folder` is that local folder."""

    protocol, root_marker = "slow", "/"
    _local = LocalFileSystem()

    def _read(self, path, start=None, end=None):
        with open(path, "rb") as file:
            # The offsets at the start of a file of tiles have their true size.
            head = int.from_bytes(file.read(8), "little") if re.search(TILE_FILE, path) else 0
            size = file.seek(0, 2)
            data = file.read((size if end is None else end) - file.seek(start or 0))
        if (start or 0) < head:
            count(stored=len(data))
        else:
            _moved(path, len(data), size - head)
        return data

    def cat_file(self, path, start=None, end=None, **_):
        _request()
        return self._read(path, start, end)

    def cat_ranges(self, paths, starts, ends, **_):
        _request(len(paths))
        return list(map(self._read, paths, starts, ends))

    def pipe_file(self, path, value, mode="overwrite", **_):
        _request()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)
        _moved(path, len(value), len(value))

    def info(self, path, **_):
        _request()
        return self._local.info(path)

    def ls(self, path, detail=True, **_):
        _request()
        return self._local.ls(path, detail)

    def find(self, path, **options):
        found = self._local.find(path, **options)
        for _ in range(1 + len(found) // _PAGE):
            _request()
        return found

    def rm(self, path, **_):
        _request(1 + len(self.find(path)) // _PAGE)
        self._local.rm(path, recursive=True)


register_implementation("slow", SlowFileSystem, clobber=True)
