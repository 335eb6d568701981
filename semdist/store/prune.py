"""Pruning: giving up old builds, and deleting the artifacts that no other build needs."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from pydantic import NonNegativeFloat, PositiveInt

from semdist.errors import DamagedError
from semdist.settings import Settings
from semdist.store.artifact import MANIFEST, Artifact, Json
from semdist.store.folder import Folder
from semdist.store.history import History, Ledger
from semdist.store.store import Store

# They are small, and the gate and `semdist builds` read them after their build is pruned.
_SCORE_STAGES = "evaluation"
_ARTIFACT = re.compile(r"artifacts/\w+/[0-9a-f]{32}(-\d+)?")


class Retention(Settings):
    """The `[retention]` table. The current build and pinned builds are always kept."""

    keep: PositiveInt = 1
    """Keep this many of the newest builds."""
    days: NonNegativeFloat = 7.0
    """Also keep whatever was current, held or being written within this many days."""


@dataclass
class Pruned:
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
    needed = needs.now()
    for path in _artifact_paths(store):
        if _is_needed(path, needed):
            continue
        folder, scratch = store.root / path, store.scratch(path)
        files = [*folder.files().values(), *scratch.files().values()]
        if any(file.modified > since for file in files):
            continue
        if dry_run or _delete(store, path, needs):
            result.artifacts.append(path)
            result.bytes += sum(file.size for file in files)
        else:
            needed = needs.now()
    for dump in _old_dumps(store, needs):
        files = list(dump.files().values())
        if all(file.modified <= since for file in files):
            result.bytes += sum(file.size for file in files)
            if not dry_run:
                dump.remove()
    return result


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


def _expired(history: History, keep: int, since: float, ledger: Ledger) -> list[str]:
    # A build that has no event yet is about to get one, or its run was killed just before.
    unlogged = [build for build in history.builds() if build not in ledger.fates]
    standing = ledger.standing
    spared = {ledger.current, *ledger.pins.values(), *standing[-keep:]}

    def last_used(build: str) -> float:
        when = ledger.last_used.get(build) or history.record(build)["created"]
        return datetime.fromisoformat(when).timestamp()

    return [b for b in (*unlogged, *standing) if b not in spared and last_used(b) <= since]


def _artifact_paths(store: Store) -> Iterator[str]:
    """Finished or not. A corpus comes before the shards that it lists."""
    kinds = sorted((store.root / "artifacts").names(), key=lambda kind: kind == "shards")
    paths = [
        f"artifacts/{k}/{key}" for k in kinds for key in (store.root / "artifacts" / k).names()
    ]
    scratch = (
        f"artifacts/{name.replace('-', '/', 1)}" for name in (store.root / "scratch").names()
    )
    # A store may share its folder with the user's own files.
    return filter(_ARTIFACT.fullmatch, dict.fromkeys([*paths, *scratch]))


def _is_needed(path: str, needed: set[str]) -> bool:
    """A damaged artifact's replacements go with it."""
    return path.partition("-")[0] in needed


def _delete(store: Store, path: str, needs: "_Needs") -> bool:
    """Delete an artifact, unless a run has just claimed it.

    A run notes its claim and then looks for the manifest. This removes the manifest and then looks
    for claims. So at least one of the two sees the other.
    """
    folder, manifest = store.root / path, None
    with suppress(FileNotFoundError):
        manifest = folder.read(MANIFEST)
    folder.remove(MANIFEST)
    if _is_needed(path, needs.now()):
        if manifest:
            folder.create(MANIFEST, manifest)
        return False
    # Receipts go before the files that they promise.
    store.scratch(path).remove()
    folder.remove()
    return True


class _Needs:
    """What the store's builds and runs need. `assumed` are (recipe, build) to take as pruned."""

    def __init__(self, store: Store, assumed: set[tuple[str, str]]) -> None:
        self._store = store
        self._assumed = assumed
        self._histories: dict[str, History] = {}
        self._records: dict[tuple[str, str, bool], set[str]] = {}
        self._parts: dict[str, set[str]] = {}

    def now(self) -> set[str]:
        needed: set[str] = set()
        for recipe in (self._store.root / "recipes").names():
            history = self._histories.setdefault(recipe, self._store.history(recipe))
            # A run logs its build before it drops its claims, so claims are read first.
            for path in self._store.claimed(history):
                needed |= {path, *self._parts_of(path)}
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

    def _of_build(self, history: History, build: str, gone: bool) -> set[str]:
        if (key := (history.recipe, build, gone)) not in self._records:
            record = history.record(build)
            if gone:
                paths = [s["path"] for s in record["stages"] if s["name"].startswith(_SCORE_STAGES)]
            else:
                # A record stands while its artifacts are made anew, perhaps of others.
                parts = (part for s in record["stages"] for part in self._parts_of(s["path"]))
                paths = [*record["artifacts"], *parts]
            self._records[key] = _firsts(paths)
        return self._records[key]

    def _parts_of(self, path: str) -> set[str]:
        if path not in self._parts:
            with suppress(FileNotFoundError, DamagedError):
                self._parts[path] = _firsts(Artifact.load(self._store.root, path).needed_paths())
        return self._parts.get(path, set())


def _firsts(paths: Iterable[str]) -> set[str]:
    return {path.partition("-")[0] for path in paths}
