"""A recipe's corpus files, each known by the hash of its content."""

import hashlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from semdist.corpus.formats.detect import EXCLUDED, INDEX, Kind, content_hash, recognize
from semdist.corpus.formats.opening import explained, open_file, reading_corpus
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.sources.listing import Match, match_files
from semdist.corpus.sources.selection import COPY, Candidate, select
from semdist.corpus.sources.unfinished import UNFINISHED, changing, is_partial
from semdist.errors import DamagedError, SemdistError, UnreadableError
from semdist.files.access import hash_file, locate, with_retries
from semdist.store.artifact import Json, fingerprint
from semdist.store.folder import Folder

# Raise it whenever the same file in the same format would give other shards.
READING_VERSION = 4
# Raise it whenever the same file would be recognised otherwise.
_RECOGNITION_VERSION = 4

# A second write within one tick of the file system's clock leaves the same times.
_CLOCK_TICK_SECONDS = 2
_HARMLESS = INDEX, EXCLUDED, COPY, UNFINISHED


class Found(NamedTuple):
    """A corpus file, recognised but not yet hashed.

    entry: the item of `paths` that matched it. role: train, dev or test.
    copied_in: the entries that have a copy of it in the same role, which is skipped.
    """

    match: Match
    entry: str
    role: str
    kind: Kind
    copied_in: tuple[str, ...] = ()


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

    def is_unchanged(self, quick: bool = False) -> bool:
        """quick: compare only the size of a file that has no `stamp`, rather than download it."""
        match = with_retries(self.url, partial(match_files, self.url))[0]
        if quick and not match.has_version:
            return match.info["size"] in (self.size, None)
        now = stamp(match)
        if now is None:
            return hash_file(self.url)[0] == self.sha256
        return now == self.stamp or _hash_at(self.url, now) == self.sha256


def stamp(match: Match) -> str | None:
    """A file's `fingerprint`, or None if that could miss a change."""
    changed = match.info.get("created")
    fresh = isinstance(changed, float) and abs(time.time() - changed) < _CLOCK_TICK_SECONDS
    return None if fresh or not match.has_version else match.fingerprint


@lru_cache(maxsize=64)
def _hash_at(url: str, stamp: str) -> str:
    """A worker that sees other times than the client hashes a dump once, not for each piece."""
    return hash_file(url)[0]


class HashCache:
    """Spares reading a file again, to hash or recognise it, while its `stamp` stays the same.

    folder: where `save` keeps it for the next run. Without one it lasts for one command.
    """

    def __init__(self, folder: Folder | None = None) -> None:
        self._folder = folder
        self._saved: Json = {}
        self._used: Json = {}
        self._unstamped: Json = {}
        # Another run may have replaced the file since it was listed, and it is only a cache.
        with suppress(FileNotFoundError, DamagedError):
            if folder and (names := folder.names()):
                self._saved = folder.read_json(names[-1])

    def source(self, file: Found) -> Source:
        # A stamp that was taken after the hash could vouch for other bytes.
        before = stamp(file.match)
        sha256, size = self._hash(file.match.url, before)
        return Source(file.match.url, file.entry, file.role, sha256, size, file.kind, before)

    def sha256(self, url: str) -> str:
        """The hash of one file that is not part of the corpus."""
        match = with_retries(url, partial(match_files, url))[0]
        if not match.named:
            raise SemdistError(f"{url} is a folder or a pattern. Name one file.")
        return self._hash(match.url, stamp(match))[0]

    def content_hash(self, file: Found) -> str:
        """The SHA-256 of a file after decompression."""

        def decompress() -> str:
            with reading_corpus(), open_file(file.match.url) as opened:
                return content_hash(opened)

        sha256 = self.source(file).sha256
        if not file.kind.compressed:
            return sha256
        return self.recall(f"content {sha256}", partial(with_retries, file.match.url, decompress))

    def kind(self, match: Match, settings: ReadingSettings) -> Kind:
        def find() -> Json:
            with reading_corpus():
                return recognize(match.url, match.named, settings).to_json()

        asked = settings.format, settings.encoding, settings.text_column, settings.exclude
        before = stamp(match)
        key = before and f"{before} {_RECOGNITION_VERSION} {match.named} {asked}"
        return Kind.from_json(self.recall(key, partial(with_retries, match.url, find)))

    def save(self) -> None:
        if self._folder and self._used != self._saved:
            # `write_json` indents, which takes several times as long.
            data = json.dumps(self._used).encode()
            name = f"{hashlib.sha256(data).hexdigest()[:32]}.json"
            self._folder.create(name, data)
            for stale in set(self._folder.names()) - {name}:
                self._folder.remove(stale)

    def _hash(self, url: str, stamp: str | None) -> tuple[str, int]:
        with explained(url):
            if stamp:
                return self.recall(stamp, lambda: list(hash_file(url)))
            if url not in self._unstamped:
                self._unstamped[url] = hash_file(url)
            return self._unstamped[url]

    def recall(self, key: str | None, find: Callable[[], Any]) -> Any:
        """What `find` gave under this key in the last run, or else what it gives now."""
        if key is None:
            return find()
        self._used[key] = self._used.get(key) or self._saved.get(key) or find()
        return self._used[key]


def find_files(
    entries: Iterable[tuple[str, str]],
    settings: ReadingSettings,
    hashes: HashCache | None = None,
    ignored: Collection[str] = (),
    read_before: Mapping[str, str] | None = None,
    watch: bool = False,
) -> tuple[list[Found], dict[str, str]]:
    """The files to read of each (entry, role), and why others that they match are skipped.

    A file that several entries match is read once, in the role of the first. Files at or under
    `ignored` are passed over, so that a store inside the corpus's folder is not read as text.
    read_before: the SHA-256 of each file that the current build read, by its URL.
    watch: whether files that are changing are skipped as UNFINISHED, as partial downloads are.
    """
    hashes, read_before, started = hashes or HashCache(), read_before or {}, time.time()
    matched: dict[str, Found] = {}
    urls_of: dict[str, set[str]] = {}
    wanted: list[Match] = []
    for entry, role in entries:
        urls_of[entry] = set()
        root = re.split(r"[*?[]", locate(entry)[1])[0].rstrip("/")
        for match in with_retries(entry, partial(match_files, entry)):
            if not match.named and any(f"{match.url}/".startswith(f"{path}/") for path in ignored):
                continue
            urls_of[entry].add(match.url)
            if match.url in matched:
                continue
            matched[match.url] = Found(match, entry, role, Kind(None, reason=EXCLUDED))
            if not settings.excludes(match.url, root):
                wanted.append(match)

    waiting = {match.url for match in wanted if is_partial(match.url, matched[match.url].entry)}
    waiting |= changing(wanted, started) if watch else set()
    faults: list[str] = []
    for match in wanted:
        if match.url in waiting:
            del matched[match.url]
            continue
        try:
            matched[match.url] = matched[match.url]._replace(kind=hashes.kind(match, settings))
        except UnreadableError as error:
            faults += error.reasons

    candidates = [c for file in matched.values() for c in _candidates(file, hashes)]
    try:
        kinds = iter(select(candidates, read_before, settings.path_fields))
    except UnreadableError as error:
        raise UnreadableError([*faults, *error.reasons], error.strays) from None
    if faults:
        raise UnreadableError(faults)
    files: list[Found] = []
    skipped = dict.fromkeys(sorted(waiting), UNFINISHED)
    for url, file in matched.items():
        kind = _archive(file.kind, kinds) if file.kind.members else next(kinds)
        parts = {f"{url}/{member.path}": member.kind for member in kind.members} or {url: kind}
        skipped |= {name: part.reason for name, part in parts.items() if not part.format}
        if kind.parts and kind.format:
            files.append(file._replace(kind=kind))
    copied_in = defaultdict(list)
    for url in filter(lambda url: skipped.get(url, "").startswith(COPY), matched):
        copied_in[skipped[url].removeprefix(COPY), matched[url].role].append(matched[url].entry)
    files = [file._replace(copied_in=tuple(copied_in[file.match.url, file.role])) for file in files]
    read = {file.match.url for file in files} | (waiting & read_before.keys())
    _require_files(urls_of, read, skipped)
    # The rest of a table's reason quotes its first row, and a build's record holds no corpus text.
    return files, {url: why.partition(" (set `text_column`")[0] for url, why in skipped.items()}


def _candidates(file: Found, hashes: HashCache) -> Iterator[Candidate]:
    """The file itself, or each member if it is an archive."""
    match, entry, role, kind, _ = file
    if not kind.members:
        content = partial(hashes.content_hash, file)
        yield Candidate(match.url, entry, role, kind, lambda: hashes.source(file).sha256, content)
    archive = fingerprint([member.sha256 for member in kind.members])
    for member in kind.members:
        url, sha256 = f"{match.url}/{member.path}", partial(str, member.sha256)
        yield Candidate(url, entry, role, member.kind, sha256, sha256, archive)


def _archive(recognized: Kind, selected: Iterator[Kind]) -> Kind:
    """An archive whose members have the next kinds of `selected`."""
    members = tuple(replace(member, kind=next(selected)) for member in recognized.members)
    overruled = recognized.overruled or members != recognized.members
    return replace(recognized, members=members, overruled=overruled)


def _require_files(urls_of: dict[str, set[str]], read: set[str], skipped: dict[str, str]) -> None:
    """Refuse an entry that gives nothing to read, unless its files are skipped by design."""
    for entry, urls in urls_of.items():
        if read.isdisjoint(urls):
            reasons = {
                url: why
                for url, why in skipped.items()
                if any(url[: end.start()] in urls for end in re.finditer("/|$", url))
            }
            harmless = any(why.startswith(_HARMLESS) for why in reasons.values())
            if not read and INDEX in reasons.values():
                raise SemdistError(f"{next(iter(reasons))} is {INDEX}. Name the dump itself.")
            if not read or not harmless:
                why = "".join(f" {url} is {why}." for url, why in list(reasons.items())[:3])
                raise SemdistError(f"{entry} matches no corpus file.{why}")
