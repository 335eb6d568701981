"""A recipe's corpus files, each known by the hash of its content."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from semdist.corpus.formats import INDEX, Kind, recognize
from semdist.corpus.listing import Match, match_files
from semdist.corpus.settings import ReadingSettings
from semdist.errors import DamagedError, SemdistError
from semdist.storage import hash_file, patiently
from semdist.store.artifact import Json, fingerprint
from semdist.store.folder import Folder

# Raise it whenever the same file would be recognised otherwise or give other shards.
READING_VERSION = 1

# A file's listing proves that it is unchanged only if it has one of these.
_VERSION_FIELDS = ("mtime", "ETag", "etag", "LastModified", "Last-Modified")
_STAT_FIELDS = ("size", "created", "ino", *_VERSION_FIELDS)
# A second write within one tick of the file system's clock leaves the same times.
_CLOCK_TICK_SECONDS = 2


class Found(NamedTuple):
    """entry: the item of `paths` that matched it. role: train, dev or test."""

    match: Match
    entry: str
    role: str
    kind: Kind


@dataclass(frozen=True)
class Source:
    """A `Found` file with its hash, and the `stamp` that it had when it was hashed."""

    url: str
    entry: str
    role: str
    sha256: str
    size: int
    kind: Kind
    stamp: str | None = None

    def is_unchanged(self) -> bool:
        now = stamp(patiently(self.url, partial(match_files, self.url))[0])
        if now is None:
            return hash_file(self.url)[0] == self.sha256
        return now == self.stamp or _hash_at(self.url, now) == self.sha256


def stamp(match: Match) -> str | None:
    """What changes whenever the file does: its size, times and inode, or its ETag. If any does."""
    changed = match.info.get("created")
    fresh = isinstance(changed, float) and abs(time.time() - changed) < _CLOCK_TICK_SECONDS
    if fresh or not any(match.info.get(name) for name in _VERSION_FIELDS):
        return None
    return fingerprint([match.url, *(str(match.info.get(name)) for name in _STAT_FIELDS)])


@lru_cache(maxsize=64)
def _hash_at(url: str, stamp: str) -> str:
    """A worker that sees other times than the client hashes a dump once, not for each piece."""
    return hash_file(url)[0]


@dataclass
class HashCache:
    """Spares reading a file again, to hash or recognise it, while its `stamp` stays the same."""

    folder: Folder
    _known: Json = field(default_factory=dict)
    _seen: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.folder.names()[-1:]:
            # Another run may have replaced it since, and it is only a cache.
            with suppress(FileNotFoundError, DamagedError):
                self._known = self.folder.read_json(name)

    def source(self, file: Found) -> Source:
        before = stamp(file.match)
        sha256, size = self._hash(file.match.url, before)
        return Source(file.match.url, file.entry, file.role, sha256, size, file.kind, before)

    def sha256(self, url: str) -> str:
        """The hash of one file that is not part of the corpus."""
        match = patiently(url, partial(match_files, url))[0]
        if not match.named:
            raise SemdistError(f"{url} is a folder or a pattern. Name one file.")
        return self._hash(match.url, stamp(match))[0]

    def _hash(self, url: str, stamp: str | None) -> tuple[str, int]:
        return self._recall(stamp, lambda: list(hash_file(url)))

    def kind(self, match: Match, settings: ReadingSettings) -> Kind:
        asked = [READING_VERSION, match.named, settings.format, settings.encoding]
        key = (before := stamp(match)) and fingerprint([before, *asked, settings.text_column])
        return Kind.from_json(self._recall(key, lambda: asdict(_kind(match, settings))))

    def save(self) -> None:
        if (digest := fingerprint(self._seen)) != fingerprint(self._known):
            self.folder.write_json(f"{digest}.json", self._seen)
            for stale in set(self.folder.names()) - {f"{digest}.json"}:
                self.folder.remove(stale)

    def _recall(self, key: str | None, find: Callable[[], Any]) -> Any:
        if key is None:
            return find()
        self._seen[key] = self._seen.get(key) or self._known.get(key) or find()
        return self._seen[key]


def _kind(match: Match, settings: ReadingSettings) -> Kind:
    return patiently(match.url, partial(recognize, match.url, match.named, settings))


def find_files(
    entries: Iterable[tuple[str, str]],
    settings: ReadingSettings,
    cache: HashCache | None = None,
    own: Collection[str] = (),
) -> tuple[list[Found], dict[str, str]]:
    """The files of each (entry, role), and why others that they match were skipped.

    A file that several entries match is read once, in the role of the first. Files at or under
    `own` belong to the build itself, so a folder that holds its store does not feed on it.
    """
    files: dict[str, Found] = {}
    skipped: dict[str, str] = {}
    for entry, role in entries:
        matches = [
            match
            for match in patiently(entry, partial(match_files, entry))
            if match.named or not any(f"{match.url}/".startswith(f"{path}/") for path in own)
        ]
        for match in matches:
            if match.url not in files:
                kind = cache.kind(match, settings) if cache else _kind(match, settings)
                if kind.format:
                    files[match.url] = Found(match, entry, role, kind)
                skipped |= {f"{match.url}/{name}": reason for name, reason in kind.skipped}
                skipped |= {} if kind.format else {match.url: kind.reason}
        if not any(match.url in files or skipped[match.url] == INDEX for match in matches):
            why = "".join(f" {match.url} is {skipped[match.url]}." for match in matches[:3])
            raise SemdistError(f"{entry} matches no corpus file.{why}")
    if skipped and not files:
        raise SemdistError(f"{next(iter(skipped))} is {INDEX}. Name the dump itself.")
    return list(files.values()), {url: why for url, why in skipped.items() if url not in files}
