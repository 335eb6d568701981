"""This machine's copies of stored and downloaded files. Deleting them loses nothing."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from semdist.errors import DamagedError, StorageError
from semdist.files.access import hash_file

MAX_BYTES = 20 * 2**30
_CHECKSUM = ".sha256"


def root() -> Path:
    return Path(os.environ.get("SEMDIST_CACHE") or user_cache_path("semdist"))


def file(url: str, digest: str, name: str, make: Callable[[Path], object], run: str = "") -> Path:
    """The cached file `name` of the artifact at `url`; `make` writes it from checked data.

    Its hash is kept beside it. A process compares the two once for each `run` (see `Folder`), and
    makes the file again if they differ.
    """
    key = hashlib.sha256(f"{url} {digest} {name}".encode()).hexdigest()[:32]
    path = _private_folder() / f"{digest}-{key}{Path(name).suffix}"
    checksum = path.with_suffix(_CHECKSUM)
    try:
        os.utime(path)
        _require_intact(path, checksum, run)
    except (FileNotFoundError, DamagedError):
        _make_room(path.parent)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            make(draft)
            draft.chmod(0o600)
            sha256 = hash_file(str(draft))[0]
            draft.replace(path)
            checksum.touch(0o600)
            checksum.write_text(sha256)
        finally:
            draft.unlink(missing_ok=True)
    return path


def forget(digests: Collection[str]) -> None:
    """Delete this machine's files of the artifacts with these digests."""
    for path in (root() / "files").glob("*-*") if digests else ():
        if path.name.partition("-")[0] in digests:
            path.unlink(missing_ok=True)


def temporary_file() -> BinaryIO:
    """A file without a name on the cache's disk. The temporary folder may be in memory."""
    return tempfile.TemporaryFile(dir=_private_folder())


@lru_cache(2**16)
def _require_intact(path: Path, checksum: Path, run: str) -> None:
    """Only a success is remembered."""
    if hash_file(str(path))[0].encode() != checksum.read_bytes():
        raise DamagedError.of(str(path))


def _private_folder() -> Path:
    """The files may come from a private bucket, so no other user may enter their folder."""
    folder = root() / "files"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise StorageError(
            f"The cache {folder} cannot be made, or kept private to this user: {error.strerror}. "
            "Set SEMDIST_CACHE to a folder that you own and can write to."
        ) from None
    return folder


def _make_room(folder: Path) -> None:
    """Delete the files that were used longest ago. One that is open or mapped stays readable."""
    files = []
    for path in (path for path in folder.iterdir() if path.suffix != _CHECKSUM):
        with suppress(FileNotFoundError):
            stat = path.stat()
            files.append((stat.st_mtime, stat.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
            path.with_suffix(_CHECKSUM).unlink(missing_ok=True)
