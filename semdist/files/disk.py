"""Files on a local or network disk, which several machines may write at once."""

import errno
import os
import shutil
import uuid
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from semdist.errors import StorageError


def exists_afresh(path: str) -> bool:
    """Whether a local path exists, even if another machine has only just made it.

    NFS remembers for up to a minute that a name was missing, unless its folder is opened again
    (`lookupcache` in nfs(5)). That holds for each folder on the way, too.
    """
    if os.path.exists(path):
        return True
    parent = os.path.dirname(path)
    if parent != path and exists_afresh(parent):
        with suppress(OSError), os.scandir(parent) as entries:
            next(entries, None)
    return os.path.exists(path)


def create(path: Path, data: bytes | memoryview, durable: bool) -> None:
    """Make a file appear whole, or raise FileExistsError. durable: first wait for the disk."""
    if not exists_afresh(str(path.parent)):
        path.parent.mkdir(parents=True, exist_ok=True)
    # pandas, DuckDB and `Folder.names` all pass over a dot file that a killed writer leaves.
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _link(draft: Path, path: Path) -> None:
    """Unlike a rename, a link fails if the name is taken."""
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        raise StorageError(
            f"{path.parent} is on a file system without hard links, such as FAT or exFAT, and a "
            "store needs them. Put the store on another disk."
        ) from None


def read_ranges(paths: list[str], starts: list[int], stops: list[int]) -> list[bytes | OSError]:
    """As fsspec's `cat_ranges`, which would open a file anew, and slowly, for each range."""
    found: list[bytes | OSError] = []
    for path, group in groupby(zip(paths, starts, stops, strict=True), itemgetter(0)):
        spans = list(group)
        try:
            with open(path, "rb") as file:
                found += [_read_range(file, start, stop) for _, start, stop in spans]
        except OSError as error:
            found += [error] * len(spans)
    return found


def _read_range(file: BinaryIO, start: int, stop: int) -> bytes:
    """Unlike `os.pread`, this does not stop at 2 GB. Nor does it allocate past the file's end."""
    end = file.seek(0, os.SEEK_END)
    file.seek(start)
    return file.read(max(0, min(stop, end) - start))


def remove(path: str) -> None:
    if os.path.isdir(path):
        # A task of a killed run may still be adding files. What it leaves goes the next time.
        shutil.rmtree(path, ignore_errors=True)
    else:
        os.unlink(path)
