"""The files that a path, folder, glob or URL stands for."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from glob import has_magic
from typing import Any
from urllib.parse import urlsplit

from fsspec.implementations.local import LocalFileSystem

from semdist.corpus.formats.opening import explained, file_name
from semdist.errors import SemdistError
from semdist.files.access import is_transient, locate
from semdist.store.artifact import fingerprint

# A file's listing proves that it is unchanged only if it has a time of change or a checksum.
_VERSION_FIELDS = (
    *("mtime", "ETag", "etag", "LastModified", "Last-Modified"),
    *("blob_id", "xet_hash"),  # Hugging Face
    *("Content-MD5", "Digest"),  # HTTP
)
_STAT_FIELDS = ("size", "created", "ino", *_VERSION_FIELDS)


@dataclass(frozen=True)
class Match:
    """A file that an entry of `paths` stands for."""

    url: str
    """An absolute local path, or a full URL."""
    named: bool
    """Whether the entry named this very file, rather than its folder or a pattern."""
    info: dict[str, Any]
    """What fsspec knows of it."""

    @property
    def has_version(self) -> bool:
        return any(map(self.info.get, _VERSION_FIELDS))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its size, times and inode, or ETag."""
        return fingerprint([self.url, *map(str, map(self.info.get, _STAT_FIELDS))])


def match_files(entry: str) -> list[Match]:
    """The files of a path, folder, glob or URL, sorted. Hidden subfolders are not entered."""
    if not entry:
        raise SemdistError("A corpus path is empty. Name a file, a folder or a pattern.")
    filesystem, path = locate(entry)
    local = isinstance(filesystem, LocalFileSystem)
    found: dict[str, dict[str, Any]] = {}
    with explained(entry):
        # `isfile` and `isdir` would take a store that is away for a path that is missing.
        try:
            root = _info(filesystem, filesystem.info(path))
        except (FileNotFoundError, NotADirectoryError) as error:
            if is_transient(error):
                raise
            root = None
        if root and root["type"] == "file":
            return [Match(path if local else entry, True, root)]
        if root:
            pending = [root]
        elif has_magic(path):
            pending = _glob(filesystem, path)
        else:
            raise SemdistError(f"{entry} does not exist. Check the path.")
        folders = set()
        while pending:
            info = _info(filesystem, pending.pop())
            if info["type"] == "file":
                found[info["name"]] = info
            elif info["type"] == "directory":
                # A link may lead back to a folder that was already listed.
                folder = os.path.realpath(info["name"]) if local else info["name"]
                if folder not in folders:
                    folders.add(folder)
                    pending += _to_visit(_children(filesystem, info["name"]))
    if not found:
        raise SemdistError(f"{entry} matches no files. Check the path.")
    return [
        Match(name if local else filesystem.unstrip_protocol(name), False, found[name])
        for name in sorted(found)
    ]


def _children(filesystem: Any, folder: str) -> list[dict[str, Any]]:
    children: list[dict[str, Any]] = filesystem.ls(folder, detail=True)
    if "http" not in filesystem.protocol:
        return children
    # These are the links of an index page, which may also sort it or lead elsewhere.
    child = re.compile(rf"{re.escape(folder.rstrip('/'))}/(?!\.\.?/?$)[^/?#:]+/?")
    return [info for info in children if child.fullmatch(info["name"])]


def _glob(filesystem: Any, pattern: str) -> list[dict[str, Any]]:
    """What a pattern matches. Its leading folders are taken literally where they exist."""
    root = pattern
    while has_magic(root) and not filesystem.isdir(root):
        root = root.rpartition("/")[0]
    literal = re.sub(r"[*?[]", r"[\g<0>]", root)
    rest = pattern[len(root) :]
    return _to_visit(
        info
        for name, info in filesystem.glob(literal + rest, detail=True).items()
        if "/." in rest or "/." not in name[len(root) :].rpartition("/")[0]
    )


def _to_visit(infos: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The entries that are no hidden folder, in reverse order, so that `pop` goes by name."""
    visible = (i for i in infos if i["type"] != "directory" or file_name(i["name"])[:1] != ".")
    return sorted(visible, key=lambda info: info["name"], reverse=True)


def _info(filesystem: Any, info: dict[str, Any]) -> dict[str, Any]:
    """Describe a link by its target, whose size and times are those that change."""
    if "http" in filesystem.protocol:
        # A listing has only names, and fsspec calls whatever answers a file.
        info = info if "url" in info else filesystem.info(info["name"])
        address = urlsplit(info["url"])
        is_index = address.path[-1:] in ("", "/") and info.get("mimetype") == "text/html"
        return {**info, "type": "directory" if is_index else "file"}
    if not info.get("islink"):
        return info
    return {**filesystem.info(os.path.realpath(info["name"])), "name": info["name"]}
