"""Pruning: giving up old builds, and deleting the artifacts that no other build needs."""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from pydantic import NonNegativeFloat, PositiveInt

from semdist.errors import DamagedError
from semdist.settings import Settings
from semdist.store import cache
from semdist.store.address import Address
from semdist.store.artifact import MANIFEST, Artifact, Json
from semdist.store.byte_folder import Stat
from semdist.store.folder import Folder
from semdist.store.history import FAILED_NIGHT, History
from semdist.store.ledger import Ledger
from semdist.store.store import Store

# The gate and `semdist builds` read a build's scores, and the items that were scored, after it is
# pruned. What was fitted or observed on the way to those scores goes.
_KINDS_THAT_OUTLAST_PRUNING = {"evaluation", "scores", "language_scores", "benchmarks"}
FRAMES = "cache/frames"
"""Where `semdist.build` saves each DataFrame, in a folder of its own."""


class Retention(Settings):
    """The `[retention]` table. The current build and pinned builds are always kept."""

    keep: PositiveInt = 1
    """Keep this many of the newest builds."""
    days: NonNegativeFloat = 7.0
    """Also keep whatever was current, held or being written within this many days."""


@dataclass
class Pruned:
    """What pruning gave up and deleted, and the bytes that this freed."""

    builds: list[str]
    artifacts: list[str] = field(default_factory=list)
    bytes: int = 0


def prune(store: Store, history: History, rule: Retention, *, dry_run: bool = False) -> Pruned:
    """Prune one recipe's builds. Other recipes, and builds that are running, lose nothing."""
    since = time.time() - rule.days * 86_400
    expired = partial(_expired, history, rule.keep, since)
    result = Pruned(expired(history.ledger()) if dry_run else [])

    def next_expired(ledger: Ledger) -> Json | None:
        return next(({"event": "pruned", "build": build} for build in expired(ledger)), None)

    while not dry_run and (event := history.append(next_expired)):
        result.builds.append(event["build"])

    needs = _Needs(store, {(history.recipe, build) for build in result.builds if dry_run})
    needed, digests = needs.now(), set()
    # A corpus goes before the shards that it lists.
    for address in sorted(store.addresses(), key=lambda address: address.kind == "shards"):
        if address.first in needed:
            continue
        folders = store.root / address.path, store.scratch(address.path)
        files = _files(*folders)
        if any(file.modified > since for file in files):
            continue
        with suppress(FileNotFoundError, DamagedError):
            digests |= set() if dry_run else {Artifact.load(store.root, address.path).digest}
        if not dry_run and not _delete(store, address, needs):
            needed = needs.now()
            continue
        left = 0 if dry_run else _bytes_left(*folders)
        result.bytes += sum(file.size for file in files) - left
        if not left:
            result.artifacts.append(address.path)
    cache.forget(digests)
    for copy in (*_old_dumps(store, needs), *_old_frames(store, needs)):
        files = _files(copy)
        if all(file.modified <= since for file in files):
            result.bytes += sum(file.size for file in files)
            if not dry_run:
                copy.remove()
                result.bytes -= _bytes_left(copy)
    # Not only those of this call's builds, since an earlier call may have been killed.
    for owner in () if dry_run else (history.folder / "quotes").names():
        quotes = history.quotes(owner)
        if owner.startswith(FAILED_NIGHT):
            if all(file.modified <= since for file in _files(quotes)):
                quotes.remove()
        elif history.ledger().status(owner) == "pruned":
            quotes.remove()
    return result


def _files(*folders: Folder) -> list[Stat]:
    return [file for folder in folders for file in folder.files().values()]


def _bytes_left(*folders: Folder) -> int:
    """What deleting left behind. s3fs raises nothing for the keys that the server refuses."""
    if left := sum(file.size for file in _files(*folders)):
        logging.getLogger(__name__).warning(
            "%s could not be deleted, and still takes %s bytes. Check its permissions, and prune "
            "again.",
            folders[0].url,
            f"{left:,}",
        )
    return left


def _old_dumps(store: Store, needs: "_Needs") -> Iterator[Folder]:
    """Downloaded dumps that no kept build was made from. Each wiki's two newest stay as well.

    The newest may be half downloaded, and the other is then what a run falls back on.
    """
    root = store.root / "cache" / "wikipedia"
    for wiki in root.names():
        if dates := set((root / wiki).names()[:-2]):
            used = (history.sources(build).get("wikipedia", {}) for history, build in needs.kept())
            for date in sorted(dates - {dump["date"] for dump in used if dump.get("wiki") == wiki}):
                yield root / wiki / date


def _old_frames(store: Store, needs: "_Needs") -> Iterator[Folder]:
    """The saved DataFrames that no kept build's recipe names. A running build may read any."""
    root, recipes = store.root / FRAMES, (store.root / "recipes").names()
    if (names := root.names()) and not any(store.claimed(store.history(r)) for r in recipes):
        named = json.dumps([history.record(build)["recipe"] for history, build in needs.kept()])
        yield from (root / name for name in names if f"{FRAMES}/{name}/" not in named)


def _expired(history: History, keep: int, since: float, ledger: Ledger) -> list[str]:
    # A build that has no event yet is about to get one, or its run was killed just before.
    unlogged = [build for build in history.builds() if build not in ledger.last_events]
    unpruned = ledger.unpruned
    protected = {ledger.current, *ledger.pins.values(), *unpruned[-keep:]}

    def last_used(build: str) -> float:
        when = ledger.last_used.get(build) or history.record(build)["created"]
        return datetime.fromisoformat(when).timestamp()

    return [b for b in (*unlogged, *unpruned) if b not in protected and last_used(b) <= since]


def _delete(store: Store, address: Address, needs: "_Needs") -> bool:
    """Delete an artifact, unless a run has just claimed it.

    A run notes its claim and then looks for the manifest. This removes the manifest and then looks
    for claims. So at least one of the two sees the other.
    """
    folder, scratch, manifest = store.root / address.path, store.scratch(address.path), None
    with suppress(FileNotFoundError):
        manifest = folder.read(MANIFEST)
    folder.remove(MANIFEST)
    if address.first in needs.now():
        if manifest:
            folder.create(MANIFEST, manifest)
        return False
    scratch.remove()
    # A manifest or a receipt that could not be deleted would list files that are gone.
    if not folder.exists(MANIFEST) and not scratch.files():
        folder.remove()
    return True


class _Needs:
    """What the store's builds and runs need. `assumed` are (recipe, build) to take as pruned.

    Each artifact is named by its first attempt, so a damaged one and its replacements go together.
    """

    def __init__(self, store: Store, assumed: set[tuple[str, str]]) -> None:
        self._store = store
        self._assumed = assumed
        self._histories: dict[str, History] = {}
        self._records: dict[tuple[str, str, bool], set[Address]] = {}
        self._parts: dict[str, set[Address]] = {}

    def now(self) -> set[Address]:
        needed: set[Address] = set()
        for recipe in (self._store.root / "recipes").names():
            history = self._histories.setdefault(recipe, self._store.history(recipe))
            # A run logs its build before it drops its claims, so claims are read first.
            for path in self._store.claimed(history):
                needed |= {Address.parse(path), *self._parts_of(path)}
            ledger = history.ledger()
            for build in history.builds():
                needed |= self._of_build(history, build, self._gone(recipe, ledger, build))
        return needed

    def kept(self) -> Iterator[tuple[History, str]]:
        for recipe, history in self._histories.items():
            ledger = history.ledger()
            yield from ((history, b) for b in history.builds() if not self._gone(recipe, ledger, b))

    def _gone(self, recipe: str, ledger: Ledger, build: str) -> bool:
        return ledger.status(build) == "pruned" or (recipe, build) in self._assumed

    def _of_build(self, history: History, build: str, gone: bool) -> set[Address]:
        if (key := (history.recipe, build, gone)) not in self._records:
            record = history.record(build)
            paths = [stage["path"] for stage in record["stages"]]
            if gone:
                needed = {a for a in _firsts(paths) if a.kind in _KINDS_THAT_OUTLAST_PRUNING}
            else:
                # A record stands while its artifacts are made anew, perhaps of others.
                needed = _firsts(record["artifacts"]).union(*map(self._parts_of, paths))
            self._records[key] = needed
        return self._records[key]

    def _parts_of(self, path: str) -> set[Address]:
        if path not in self._parts:
            with suppress(FileNotFoundError, DamagedError):
                self._parts[path] = _firsts(Artifact.load(self._store.root, path).needed_paths())
        return self._parts.get(path, set())


def _firsts(paths: Iterable[str]) -> set[Address]:
    return {Address.parse(path).first for path in paths}
