"""The stage that lists every document with its id, title, file and typed fields.

File names enter no other artifact, so a renamed file has only this one made again.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import groupby, pairwise, takewhile
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import InstanceOf

from semdist.corpus.documents import FIELDS_FILE, STANDARD, Field, part_name
from semdist.corpus.fields import MAX_FIELDS, Evidence, free_name, typed
from semdist.corpus.formats.opening import file_name
from semdist.corpus.ingest.stage import Corpus
from semdist.corpus.names import as_utf8, default_id, default_title, path_values, short_names
from semdist.corpus.shards import file_bounds
from semdist.corpus.training import Shard, all_shards
from semdist.errors import SemdistError
from semdist.files.cells import folded
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.stage import Stage
from semdist.store.artifact import MANIFEST, Json, fingerprint
from semdist.store.store import Store

TASK_DOCUMENTS = 500_000


class _File(NamedTuple):
    """A file or a member of an archive, with what its path gives its documents."""

    name: str
    title: str | None
    fields: dict[str, str]


class _Run(NamedTuple):
    """The documents that a shard has of one file, which has `before` others in earlier shards.

    short_name: what the file is called in their default ids.
    """

    file: _File
    short_name: str
    documents: int
    before: int


class ListDocuments(Stage):
    """Writes a table for each shard, with a row for each of its documents."""

    kind: ClassVar[str] = "documents"

    corpus: InstanceOf[Corpus]
    paths: list[str]
    """The recipe's, with those that are held out."""

    def inputs(self) -> dict[str, str]:
        return {"corpus": "corpus"}

    @cached_property
    def files(self) -> dict[str, _File]:
        """By URL. Names start at the folder that `paths` share, so a corpus may be moved."""
        paths, pattern = set(self.paths), self.corpus.reader.settings.path_fields
        levels = zip(*(_fixed_start(path).split("/")[:-1] for path in paths), strict=False)
        root = "".join(f"{names[0]}/" for names in takewhile(lambda n: len(set(n)) == 1, levels))
        found = {}
        for source in (source for _, pack in self.corpus.packs for source in pack.sources):
            # A downloaded dump lies in the store, and goes by its own name.
            listed = source.entry in paths and source.url.startswith(root)
            name = source.url.removeprefix(root) if listed else file_name(source.url)
            members: Json = {f"/{m.path}": m.format for m in source.kind.members if m.format}
            for path, format in (members or {"": source.kind.format}).items():
                url = source.url + path
                title, values = default_title(url, format), path_values(pattern, url)
                found[source.url + as_utf8(path)] = _File(as_utf8(name + path), title, values)
        return found

    def identity(self) -> Json:
        return {"files": fingerprint(list(self.files.values()))}

    def explain(self, store: Store, before: Json) -> str:
        return "the files, their names or path_fields changed" if before else ""

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["corpus"]
        tasks = text.documents / TASK_DOCUMENTS
        return Cost(text, 2e-6 * text.documents, tasks, stored=15 * text.documents)

    def run(self, job: Job) -> Json:
        listed, shards = job.inputs["corpus"].info["shards"], all_shards(job.inputs["corpus"])
        spans = list(pairwise(cut([shard["documents"] for shard in listed], TASK_DOCUMENTS)))
        surveys = job.map("survey", _survey, [shards[a:b] for a, b in spans])
        fields = self._fields([evidence for _, evidence in surveys])
        job.out.write_json(FIELDS_FILE, fields)

        runs: list[list[_Run]] = []
        seen: Counter[str] = Counter()
        names = short_names([file.name for file in self.files.values()])
        for shard, counted in zip(listed, (c for part, _ in surveys for c in part), strict=True):
            sources = self.corpus.packs[shard["need"]][1].sources
            runs.append([])
            for index, member, count in counted:
                url = sources[index].url + (f"/{member}" if member else "")
                file = self.files[url]
                runs[-1].append(_Run(file, names[file.name], count, seen[url]))
                seen[url] += count
        parts = [_Part(shards[a:b], runs[a:b]) for a, b in spans]
        job.map("list", partial(_write, fields), parts)
        # An export copies this, so it says nothing of the fields.
        return {"documents": seen.total()}

    def _fields(self, surveyed: list[list[Json]]) -> list[Field]:
        """The fields of the paths, and then those of the files."""
        in_paths = defaultdict(set)
        for file in self.files.values():
            for name, value in file.fields.items():
                in_paths[name].add(value)
        # In a path, zeros only pad a number so that it sorts.
        found = [
            replace(Evidence.of(n, sorted(in_paths[n]), False), padded=False) for n in in_paths
        ]
        merged: dict[str, Evidence] = defaultdict(Evidence)
        for evidence in [*found, *(Evidence(**row) for rows in surveyed for row in rows)]:
            merged[folded(evidence.name)].add(evidence)
        named = [evidence for key, evidence in merged.items() if key not in ("id", "title")]
        named.sort(key=lambda evidence: evidence.position)
        _require_few([evidence.name for evidence in named])
        taken = {*STANDARD, *(evidence.name for evidence in named)}
        return [
            Field(
                e.name,
                free_name(e.name, taken) if e.name in STANDARD else e.name,
                e.type,
                e.misfits,
            )
            for e in named
        ]


class _Part(NamedTuple):
    shards: list[Shard]
    runs: list[list[_Run]]


def _fixed_start(entry: str) -> str:
    return re.split(r"[*?[]", entry)[0]


def _require_few(names: list[str]) -> None:
    if len(names) > MAX_FIELDS:
        raise SemdistError(
            f"The corpus's rows have over {MAX_FIELDS:,} different columns or keys, such as "
            f"{names[-1][:50]!r}, and each would be a field. Remove some, or nest them in a list."
        )


def _cells(documents: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Each spelling of a field's name, with its cells: row, position, value and is_string."""
    if "fields" not in documents.schema.names:
        return
    lists = documents["fields"].combine_chunks()
    cells = pa.Table.from_struct_array(lists.flatten())
    rows = pc.list_parent_indices(lists).to_numpy()
    positions = np.arange(len(rows)) - np.searchsorted(rows, rows)
    cells = cells.append_column("row", [rows]).append_column("position", [positions])
    names = cells["name"].combine_chunks().dictionary_encode()
    _require_few(list({folded(name): name for name in names.dictionary.to_pylist()}.values()))
    for index, name in enumerate(names.dictionary.to_pylist()):
        yield name, cells.filter(pc.equal(names.indices, index))


def _survey(task: Task, shards: list[Shard]) -> tuple[list[list[list[object]]], list[Json]]:
    """Each shard's runs, as [file in its pack, member, documents], and evidence on the fields."""
    runs: list[list[list[object]]] = []
    merged: dict[str, Evidence] = defaultdict(Evidence)
    for shard in shards:
        documents = shard.documents()
        bounds = file_bounds(shard.folder.read_json(MANIFEST)["info"], shard.name, documents)
        has_members = "member" in documents.schema.names
        members = documents["member"].to_pylist() if has_members else [None] * len(documents)
        runs.append(
            [
                [index, member, sum(1 for _ in same)]
                for index, (start, end) in enumerate(pairwise(bounds))
                for member, same in groupby(members[start:end])
            ]
        )
        for name, cells in _cells(documents):
            values, strings = pc.unique(cells["value"]).to_pylist(), pc.all(cells["is_string"])
            evidence = Evidence.of(name, values, strings.as_py())
            merged[name].add(replace(evidence, position=pc.max(cells["position"]).as_py()))
    return runs, list(map(asdict, merged.values()))


def _write(fields: list[Field], task: Task, part: _Part) -> None:
    for shard, runs in zip(*part, strict=True):
        task.out.write_table(part_name(shard.index), _table(fields, shard.documents(), runs))


def _table(fields: list[Field], documents: pa.Table, runs: list[_Run]) -> pa.Table:
    owners = np.repeat(np.arange(len(runs)), [run.documents for run in runs])
    in_paths = [{folded(name): value for name, value in run.file.fields.items()} for run in runs]

    def of_files(values: list[str | None]) -> pa.Array:
        return pa.array(values, pa.string()).take(owners)

    # What a document says of itself comes before what its path says.
    given = defaultdict(
        list, {name: [documents[name].combine_chunks()] for name in ("id", "title")}
    )
    for name, cells in _cells(documents):
        positions = np.full(len(documents), -1)
        positions[cells["row"].to_numpy()] = np.arange(len(cells))
        values = cells["value"].combine_chunks()
        given[folded(name)].append(values.take(pa.array(positions, mask=positions < 0)))

    def column(name: str, *defaults: pa.Array) -> pa.Array:
        return pc.coalesce(*given[name], of_files([path.get(name) for path in in_paths]), *defaults)

    numbers = (
        default_id(run.short_name, run.before + number + 1)
        for run in runs
        for number in range(run.documents)
    )
    unnamed = [pa.array(numbers, pa.string())] if documents["id"].null_count else []
    columns = {
        "id": column("id", *unnamed),
        "title": column("title", of_files([run.file.title for run in runs])),
        "file": of_files([run.file.name for run in runs]),
        "words": documents["words"],
    }
    return pa.table(columns | {f.column: typed(column(folded(f.name)), f.type) for f in fields})
