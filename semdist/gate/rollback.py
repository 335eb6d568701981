"""Making a rollback last: no night brings back the inputs or settings that it took away."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from semdist.corpus.shards import offsets_of
from semdist.errors import DamagedError, NotFoundError
from semdist.gate.additions import additions, file_names
from semdist.pipeline.job import describe
from semdist.pipeline.ranges import run_positions
from semdist.query.build import Build
from semdist.store import curation
from semdist.store.artifact import Json, fingerprint
from semdist.store.history import History
from semdist.store.ledger import Ledger
from semdist.store.outline import SECTIONS
from semdist.store.store import Store

# A rollback keeps the hashes of at most this many sentences.
SENTENCES = 100_000
# A file is back if the sentences that are back have this share of the words of those kept from it.
_RETURNED_SHARE = 0.25
# These say where files are, and files are known by their content.
_LOCATIONS = ("paths", "wikipedia_mirror", "wikipedia_contact", "data")
# In an artifact's settings, these stand for the content of a file.
_CONTENTS = ("sha256", "hashes", "stop_words")
_SCHEMA = pa.schema([("hash", pa.uint64()), ("words", pa.int64()), ("file", pa.string())])
_UNREADABLE = DamagedError, NotFoundError


def roll_back(store: Store, history: History, name: str | None) -> tuple[str, str]:
    """As `curation.roll_back`, and store what the build introduced, before pruning deletes it."""
    left, target = curation.roll_back(history, name)
    with suppress(*_UNREADABLE):
        _introduced(Build(store, history, left), Build(store, history, target))
    return left, target


def check(store: Store, history: History, id: str, ledger: Ledger) -> tuple[list[str], list[str]]:
    """The reasons to hold a build for the files and settings that rolled-back builds introduced.

    Also returns a key for each of those, which enters `ledger.accepted` if a person promotes the
    build. What is accepted, or is in the current build, holds nothing.
    """
    if not ledger.rollbacks or not ledger.current:
        return [], []
    load = partial(Build, store, history)
    build, current = load(id), load(ledger.current)
    pairs = [(load(event["build"]), load(event["to"])) for event in ledger.rollbacks]
    introduced = [_introduced(*pair) for pair in pairs]
    gained = np.concatenate([sentences["hash"] for _, sentences in introduced])
    try:
        gained = _gained(gained, build, current)
    except _UNREADABLE:
        gained = gained[:0]
    reasons: list[str] = []
    keys: list[str] = []
    for event, (left, target), (settings, sentences) in zip(
        ledger.rollbacks, pairs, introduced, strict=True
    ):
        ours, theirs, after, before = map(_files, (build, current, left, target))
        # A file that was appended to, merged with another or compressed has another hash.
        files = ((after - before) & ours | _files_that_are_back(sentences, gained)) - theirs
        # Where files were replaced, the fault is taken to be in the new ones.
        lost = (before - after) & (theirs - ours) if after <= before else set()
        for verb, found, owner in [
            ("has text from", files, left),
            ("lacks", lost, target),
            ("has", _settings_that_are_back(settings, build, current), None),
        ]:
            keyed = {fingerprint([event["id"], item]): item for item in sorted(found)}
            if items := [item for key, item in keyed.items() if key not in ledger.accepted]:
                keys += keyed
                what = file_names(owner, items) if owner else describe(items)
                reasons.append(
                    f"It {verb} {what}, like build {left.id}, which was "
                    f"rolled back at {event['time']}. Undo that change, or promote this build."
                )
    return reasons, keys


def _files(build: Build) -> set[str]:
    return {file["sha256"] for file in build.history.sources(build.id)["files"]}


def _files_that_are_back(sentences: pd.DataFrame, gained: np.ndarray) -> set[str]:
    back = sentences[sentences["hash"].isin(gained)]
    shares = back.groupby("file")["words"].sum() / sentences.groupby("file")["words"].sum()
    return set(shares.index[shares >= _RETURNED_SHARE])


def _settings_that_are_back(settings: Json, build: Build, current: Build) -> set[str]:
    ours, theirs = _settings(build), _settings(current)
    return {
        f"{'the' if value else 'no'} table {key}" if key[0] == "[" else f"{key} = {_shown(value)}"
        for key, value in settings.items()
        if (key[0] == "[" or key in ours) and ours.get(key) == value != theirs.get(key)
    }


def _shown(value: object) -> str:
    return "(unset)" if value is None else json.dumps(value, ensure_ascii=False)[:80]


def _settings(build: Build) -> Json:
    """Each setting by its dotted key, and True for each table's header.

    A file that a setting names, such as imported vectors, adds a setting for its content.
    """
    recipe = build.record["recipe"]
    tables = {name: recipe.get(name) for name in ("corpus", "vocabulary", "evaluation")}
    for section in SECTIONS:
        tables |= {f"{section}.{name}": table for name, table in recipe.get(section, {}).items()}
    settings: Json = {}
    for name, table in tables.items():
        if table:
            settings[f"[{name}]"] = True
            settings |= {f"{name}.{key}": table[key] for key in table if key not in _LOCATIONS}
    for stage in build.record["stages"]:
        with suppress(*_UNREADABLE):
            used = build.artifact(name := stage["name"]).settings
            settings |= {f"{name}.{key}": used[key] for key in _CONTENTS if key in used}
    return settings


def _introduced(left: Build, target: Build) -> tuple[Json, pd.DataFrame]:
    """The settings that `left` changed, and a sample of the sentences that it added.

    Both are stored, to outlast the builds' artifacts. If those are gone, the sample is empty.
    """
    folder, name = left.history.folder / "rollbacks", f"{left.id}-{target.id}"
    with suppress(FileNotFoundError, DamagedError):
        return folder.read_json(f"{name}.json"), folder.read_table(f"{name}.parquet").to_pandas()
    after, before = _settings(left), _settings(target)
    # A key that only one has belongs to a table that only one has, or came with a new release.
    settings = {
        key: after.get(key)
        for key in after | before
        if (key[0] == "[" or key in after.keys() & before.keys())
        and after.get(key) != before.get(key)
    }
    sentences = none = _SCHEMA.empty_table().to_pandas()
    try:
        for more in _sentences(left, target):
            both = pd.concat([sentences, more]).drop_duplicates("hash")
            sentences = both.sort_values("hash")[:SENTENCES]
        sentences = sentences[sentences["hash"].isin(_gained(sentences["hash"], left, target))]
    except _UNREADABLE:
        return settings, none
    folder.write_table(f"{name}.parquet", pa.Table.from_pandas(sentences, _SCHEMA, False))
    folder.write_json(f"{name}.json", settings)
    return settings, sentences


def _gained(hashes: ArrayLike, build: Build, base: Build) -> np.ndarray:
    """Among these hashes, those of sentences that `build` has more copies of than `base`."""
    hashes = np.unique(hashes)
    gains = np.zeros(len(hashes), np.int64)
    for sign, sides in [(1, (build, base)), (-1, (base, build))] if len(hashes) else []:
        for sentences in _sentences(*sides):
            copies = sentences["hash"].value_counts().reindex(hashes, fill_value=0)
            gains += sign * copies.to_numpy()
    return hashes[gains > 0]


def _sentences(build: Build, base: Build) -> Iterator[pd.DataFrame]:
    """For each shard, the hash, words and file of each sentence in the documents that are added."""
    for addition in additions(build, base):
        dictionary, ids, lengths, files = addition.read()
        words = pd.util.hash_array(dictionary.to_numpy(zero_copy_only=False), categorize=False)
        placed = pd.util.hash_array(words[ids] + run_positions(lengths).astype(np.uint64))
        hashes = np.add.reduceat(placed, offsets_of(lengths)[:-1])
        names = np.array(addition.files, object)[files]
        yield pd.DataFrame({"hash": hashes, "words": lengths, "file": names})
