"""Stale feeds: a dump, or an entry of `paths`, that has brought nothing new for too long.

A build's record never changes, but its feeds go stale during nights that build nothing. So each
night leaves a note, which is read in place of the record.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from semdist.errors import DamagedError
from semdist.files.locations import relative
from semdist.store.artifact import Json, fingerprint
from semdist.store.history import History
from semdist.store.store import Store

_NOTES = "cache/feed-checks"


def check_feeds(history: History, sources: Json, base: Path, stale_after: float) -> Json:
    """What a night's result says of its feeds: why any is "stale", and which dump it used.

    sources: tonight's files. base: the recipe's folder. stale_after: in days, or 0 for never.
    """
    found = _of_dump(sources)
    # A damaged record is for `verify` to report.
    with suppress(DamagedError):
        found["stale"] += _quiet_entries(history, sources, base, stale_after) if stale_after else []
    return found


def note_check(store: Store, recipe: str, build: str, found: Json) -> None:
    notes, name = store.root / _NOTES, f"{recipe}.json"
    notes.remove(name)
    notes.write_json(name, {build: found})


def last_check(store: Store, history: History, build: str) -> Json:
    """As `check_feeds`, from the last night if that ended with this build."""
    with suppress(FileNotFoundError, DamagedError, KeyError):
        return (store.root / _NOTES).read_json(f"{history.recipe}.json")[build]
    with suppress(DamagedError):
        if history.record(build)["recipe"]["corpus"].get("wikipedia"):
            return _of_dump(history.sources(build))
    return {"stale": []}


def _of_dump(sources: Mapping[str, Any]) -> Json:
    """A dump has a date, by which it was judged when the mirror was asked."""
    if not (dump := sources.get("wikipedia")):
        return {"stale": []}
    return {"wikipedia": dump, "stale": [dump["stale"]] if "stale" in dump else []}


def _quiet_entries(history: History, sources: Json, base: Path, days: float) -> list[str]:
    """A warning for each feed whose files were all in a build that is older than `days`.

    A feed is an entry that has changed twice since it was first built, so a fixed corpus may lie
    beside it, and be corrected. Without any feed or dump, the whole corpus is taken for one.
    """
    records = [history.record(build) for build in history.in_order()]
    today = datetime.now(UTC)
    old = [
        record
        for record in records
        if (today - datetime.fromisoformat(record["created"])).total_seconds() > days * 86_400
    ]
    if not old:
        return []

    @cache
    def hashes(build: str) -> set[str]:
        return {file["sha256"] for file in history.sources(build)["files"]}

    def is_feed(entry: str) -> bool:
        builds = [record for record in records if entry in record["corpus"]["entries"]]
        tallies = {fingerprint(record["corpus"]["entries"][entry]) for record in builds}
        # Other settings change a tally too, but no file.
        return len(tallies) > 2 and not entries[entry] <= hashes(builds[0]["id"])

    entries: dict[str, set[str]] = defaultdict(set)
    for file in sources["files"]:
        if file["role"] == "train" and "/cache/wikipedia/" not in file["path"]:
            entries[relative(file["entry"], base)].add(file["sha256"])
    feeds = {f"The feed {entry}": entries[entry] for entry in entries if is_feed(entry)}
    if not feeds and "wikipedia" not in sources:
        feeds = {"The corpus": set().union(*entries.values())}
    return [
        f"{feed} is stale: it has brought nothing new for over {days:g} day{'s' * (days != 1)}. "
        "Check what fills it, or set [nightly] stale_after to more days, or to 0 for never."
        for feed, files in feeds.items()
        if files <= hashes(old[-1]["id"])
    ]
