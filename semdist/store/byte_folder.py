"""A folder of create-only files at any fsspec URL, as bytes that are checked before use."""

import errno
import hashlib
import json
import math
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from fsspec import AbstractFileSystem

from semdist.errors import DamagedError, NotFoundError, SemdistError, StorageError
from semdist.files import disk
from semdist.files.access import hash_file, is_transient, locate, with_retries
from semdist.store import cache

T = TypeVar("T")
Bytes = bytes | memoryview

MANIFEST = "manifest.json"

_MISSING = FileNotFoundError, NotADirectoryError


class MissingFromStore(FileNotFoundError):
    """A file that is not in a `Folder`, as opposed to one of the user's own."""


class Stat(NamedTuple):
    """A file's size, and its time of change in seconds since 1970, or infinity if unknown."""

    size: int
    modified: float


@dataclass(frozen=True)
class ByteFolder:
    """A folder whose files appear whole or not at all, and are never replaced. It can be pickled.

    url: an absolute local path, or a URL with its protocol.
    digest: set on a finished artifact's folder and its subfolders. Their files are checked against
    the manifest before they are used, and remote ones are kept in this machine's cache.
    durable: whether a local file reaches the disk before it appears.
    cached: set for queries. A finished artifact's missing file is then a NotFoundError, where a
    job would get a FileNotFoundError and try again.
    left_out: in an export, the URL prefixes of the files that it lacks.
    run: names one opening of the store. A process checks a file once for each run, so a worker
    that outlives a build trusts none of that build's checks.
    prefix: the path from an artifact's folder to this subfolder, as its manifest spells it.
    """

    url: str
    digest: str = ""
    durable: bool = True
    cached: bool = False
    left_out: tuple[str, ...] = ()
    run: str = ""
    prefix: str = field(default="", compare=False)

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}", prefix=f"{self.prefix}{name}/")

    def finished(self, path: str, digest: str) -> Self:
        """The folder of the finished artifact at `path`."""
        return replace(self, url=f"{self.url}/{path}", digest=digest, prefix="")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def is_left_out(self, name: str) -> bool:
        return f"{self.url}/{name}".startswith(self.left_out)

    def _use(self, name: str, action: Callable[[Any, str], T]) -> T:
        """Call `action(filesystem, path)` on a file of this folder, through transient faults."""
        url = f"{self.url}/{name}" if name else self.url
        filesystem, path = locate(url)

        def attempt() -> T:
            try:
                return action(filesystem, path)
            except FileNotFoundError:
                if self.is_local and disk.exists_afresh(path):
                    return action(filesystem, path)
                raise

        try:
            return with_retries(url, attempt)
        except FileNotFoundError as error:
            if self.is_left_out(name):
                raise NotFoundError(
                    "This store is an export, which leaves out the corpus's text and all that "
                    "could give it back. Ask the store that it came from."
                ) from None
            if self.cached and self.digest:
                raise _gone(url) from None
            raise MissingFromStore(errno.ENOENT, "The store has no such file", url) from error

    def _info(self, name: str) -> dict[str, Any] | None:
        # fsspec's own `exists` takes any fault for a missing file.
        try:
            return self._use(name, lambda filesystem, path: filesystem.info(path))
        except _MISSING:
            return None

    def _is_stub(self, info: Mapping[str, Any]) -> bool:
        """SeaweedFS keeps an empty object when an upload is cut. No file of ours is empty."""
        return not self.is_local and info["type"] == "file" and info["size"] == 0

    def exists(self, name: str) -> bool:
        return (info := self._info(name)) is not None and not self._is_stub(info)

    def names(self) -> list[str]:
        """What lies directly in this folder, sorted; nothing if the folder is missing."""

        def listed(filesystem: Any, path: str) -> list[str]:
            if self.is_local:
                return filesystem.ls(path, detail=False)
            return [i["name"] for i in filesystem.ls(path, detail=True) if not self._is_stub(i)]

        try:
            paths = self._use("", listed)
        except _MISSING:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if not name.startswith("."))

    def files(self) -> dict[str, Stat]:
        """Every file under this folder, hidden ones too, by its relative path."""

        def find(filesystem: Any, root: str) -> dict[str, Stat]:
            # fsspec would take a folder that is wrongly remembered as missing for an empty one.
            if self.is_local and not disk.exists_afresh(root):
                return {}
            found = filesystem.find(root, detail=True)
            return {
                path[len(root) + 1 :]: Stat(info["size"], _modified(info))
                for path, info in found.items()
                if not self._is_stub(info)
            }

        return self._use("", find)

    def remove(self, name: str = "") -> None:
        """Delete a file or a tree, if it is there."""
        with suppress(*_MISSING):
            self._use(name, self._remove)

    def _remove(self, filesystem: Any, path: str) -> None:
        if self.is_local:
            disk.remove(path)
        else:
            filesystem.rm(path, recursive=True)

    def read(self, name: str) -> bytes:
        def read(filesystem: Any, path: str) -> bytes:
            data = filesystem.cat_file(path)
            if not data and not self.is_local:
                raise FileNotFoundError(errno.ENOENT, "Its upload was cut", path)
            return data

        data = self._use(name, read)
        if self.digest and self.prefix + name != MANIFEST:
            self._require_as_listed(name, hashlib.sha256(data).hexdigest())
        return data

    def measure(self, name: str) -> tuple[str, int]:
        """A file's SHA-256 and size, as it is now."""
        return self._use(name, lambda *_: hash_file(f"{self.url}/{name}"))

    def listed(self, name: str) -> dict[str, Any]:
        """A finished artifact's file as its manifest lists it: its `bytes` and `sha256`."""
        top = self.url.removesuffix(f"/{self.prefix}".rstrip("/"))
        entry = _manifest_files(replace(self, url=top, prefix="")).get(self.prefix + name)
        if entry is None:
            raise DamagedError.of(f"{self.url}/{name}")
        return entry

    def _require_as_listed(self, name: str, sha256: str) -> None:
        if sha256 != self.listed(name).get("sha256"):
            raise DamagedError.of(f"{self.url}/{name}")

    def create(self, name: str, data: Bytes) -> bool:
        """Write a file, unless it exists.

        True means that this call made it. If the server's reply was lost, False is possible too.
        """
        return self._use(name, partial(self._write, name, data))

    def _write(
        self,
        name: str,
        data: Bytes,
        filesystem: Any,
        path: str,
        stub: Mapping[str, Any] | None = None,
    ) -> bool:
        """One attempt at `create`. stub: the empty object of a cut upload, to be replaced.

        It is a method, since a recursive closure would keep `data` alive until a collection.
        """
        inherited = getattr(filesystem.pipe_file, "__func__", None)
        if not self.is_local and inherited is AbstractFileSystem.pipe_file:
            # fsspec's default looks for the file and then writes it, so two writers both win.
            raise _no_create_only(self.url)
        try:
            if self.is_local:
                disk.create(Path(path), data, self.durable)
            elif stub:
                # Only one of several writers finds it still empty, unless they upload in parts.
                filesystem.pipe_file(path, bytes(data), IfMatch=stub.get("ETag"))
            else:
                filesystem.pipe_file(path, bytes(data), mode="create")
        except OSError as error:
            # Object stores disagree on which error a lost race raises.
            if is_transient(error) or not (info := self._info(name)):
                raise
            if not self._is_stub(info):
                return False
            if stub:
                raise
            return self._write(name, data, filesystem, path, info)
        return True

    def require_create_only(self) -> None:
        """Prove that a second write leaves a file alone. Some S3 servers ignore the condition."""
        name = f".{uuid.uuid4().hex}.probe"
        self.create(name, b"first")
        try:
            if self.create(name, b"second") or self.read(name) != b"first":
                raise _no_create_only(self.url)
        finally:
            self.remove(name)

    def local(self, name: str, *, check: bool = True) -> Path:
        """A file on this machine: a local one, or a finished artifact's, which is downloaded once.

        Raises DamagedError if a finished artifact's file differs from its manifest.
        check: False spares reading all of a local file, for a query that only samples it.
        """
        if self.is_local:
            stat = self._use(name, lambda _, path: os.stat(path))
            if self.digest and check:
                _check_once(self, name, stat.st_mtime_ns)
            return Path(self.url, name)

        def download(target: Path) -> None:
            self._use(name, lambda filesystem, path: filesystem.get_file(path, str(target)))
            self._require_as_listed(name, hash_file(str(target))[0])

        return self.derived(name, download)

    def derived(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file in this machine's cache, which `make` writes from this finished artifact."""
        return cache.file(self.url, self.digest, name, make, self.run)

    @contextmanager
    def _undamaged(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError, OSError) as error:
            # Arrow reports bytes that do not parse as an OSError without a code.
            if (
                isinstance(error, SemdistError | FileNotFoundError)
                or is_transient(error)
                or getattr(error, "errno", None)
            ):
                raise
            raise DamagedError.of(f"{self.url}/{name}") from error

    def read_ranges(self, spans: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """The bytes at each (file, start, stop), unchecked. An object store is asked at once."""
        filesystem, root = locate(self.url)
        # S3 would answer an empty range with the whole file.
        asked = [span for span in spans if span[1] != span[2]]
        paths = [f"{root}/{name}" for name, _, _ in asked]
        starts, stops = [span[1] for span in asked], [span[2] for span in asked]

        def checked(data: bytes | Exception, name: str, start: int, stop: int) -> bytes:
            if isinstance(data, BaseException):
                # Asked for alone, it is retried or else explained.
                data = self._use(name, lambda fs, path: fs.cat_file(path, start=start, end=stop))
            if len(data) != stop - start:
                raise DamagedError.of(f"{self.url}/{name}")
            return data

        read = disk.read_ranges if self.is_local else filesystem.cat_ranges
        found = iter(read(paths, starts, stops) if asked else [])
        return [checked(next(found), *span) if span[1] != span[2] else b"" for span in spans]


@lru_cache(256)
def _manifest_files(artifact: ByteFolder) -> dict[str, Any]:
    """By name, the sizes and hashes in a manifest. They are too many to send with each task."""
    data = artifact.read(MANIFEST)
    with artifact._undamaged(MANIFEST):
        manifest = json.loads(data)
    if not isinstance(manifest, dict) or manifest.get("digest") != artifact.digest:
        raise DamagedError.of(f"{artifact.url}/{MANIFEST}")
    return manifest.get("files", {})


@lru_cache(2**16)
def _check_once(folder: ByteFolder, name: str, modified: int) -> None:
    """Only a success is remembered, for the folder's run and for as long as `modified` stays."""
    folder._require_as_listed(name, folder.measure(name)[0])


def _no_create_only(url: str) -> StorageError:
    return StorageError(
        f"{url} lacks create-only writes, so two writers could replace each other's files. Put "
        "the store on a local or NFS disk, or in an object store that honours conditional writes "
        "(If-None-Match), as Amazon S3 does."
    )


def _gone(url: str) -> SemdistError:
    return NotFoundError(
        f"{url} is gone: its build was pruned, or else the store is damaged. Open the store "
        "again; `semdist builds` and `semdist verify` tell which."
    )


def _modified(info: dict[str, Any]) -> float:
    when = info.get("mtime") or info.get("LastModified") or info.get("last_modified") or math.inf
    return when.timestamp() if isinstance(when, datetime) else when
