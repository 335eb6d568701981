"""The benchmarks' items, copied into the store so that workers need nothing else to score."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import ClassVar
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, Pin, benchmark_named
from semdist.evaluation.custom.files import OwnFile
from semdist.files.access import read_bytes
from semdist.pipeline.job import Job
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.registry import BENCHMARKS
from semdist.registry.names import ACTIVATIONS
from semdist.registry.plugins import Version, is_reference
from semdist.store import cache
from semdist.store.artifact import Json
from semdist.store.folder import Folder

_WORD = re.compile(r"\w+")


def is_file(entry: str | OwnFile) -> bool:
    """Whether an entry of `[evaluation] benchmarks` is a user's file, and not a name."""
    return isinstance(entry, OwnFile) or not (set(entry).isdisjoint("./\\") or is_reference(entry))


def name_of(entry: str | OwnFile) -> str:
    """What the scores call an entry: a file goes by its name, with its suffix or ".txt"."""
    name = _file_name(entry)
    return f"{name}.txt" if is_file(entry) and "." not in name else name


def _file_name(entry: str | OwnFile) -> str:
    return PurePath(OwnFile.of(entry).path).name


def has_phrases(items: pd.DataFrame) -> bool:
    """Whether a user's items need a composition function."""
    return any(" " in text for text in items[["first", "second"]].to_numpy().flat)


class BenchmarkData(Stage):
    """The stage that reads the benchmarks' files, and stores their items.

    hashes: by benchmark, those of its files. folder: where they lie; None to download them.
    custom: the user's files, by name. spelling: words to replace in the texts.
    phrasal: the benchmarks that need a composition function.
    taken: for each of the user's files, the columns that are read, by role.
    """

    kind: ClassVar[str] = "benchmarks"
    version: ClassVar[int] = 4

    hashes: dict[str, list[str]]
    folder: str | None
    custom: dict[str, OwnFile]
    spelling: dict[str, str]
    phrasal: list[str]
    taken: dict[str, dict[str, list[str]]]

    @classmethod
    def of(
        cls,
        entries: Sequence[str | OwnFile],
        folder: str | None,
        spelling: Mapping[str, str] = {},
        activations: Sequence[str | OwnFile] = (),
    ) -> "BenchmarkData":
        """Reads the files in `folder`, but downloads nothing: pinned files have known hashes."""
        custom: dict[str, OwnFile] = {}
        hashes, phrasal, taken = {}, [], {}
        named = [(name_of(entry), entry, is_file(entry)) for entry in entries]
        named += [(ACTIVATIONS + _file_name(entry), entry, True) for entry in activations]
        for name, entry, is_custom in named:
            benchmark = benchmark_named(name)
            composes = benchmark.composes
            if is_custom:
                if custom.setdefault(name, entry := OwnFile.of(entry)) != entry:
                    raise SemdistError(
                        f"[evaluation]: {custom[name].path} and {entry.path} would have one name "
                        "in the scores. Rename one."
                    )
                file = _read_custom(name, entry)
                hashes[name] = [file.sha256]
                # Reading it now also finds its mistakes before anything is trained.
                items = benchmark.read([file])
                composes = has_phrases(items)
                taken[name] = items.attrs.get("roles") or {"columns": items.attrs["columns"]}
            elif folder is None:
                hashes[name] = [pin.sha256 for pin in benchmark.files.values()]
            else:
                hashes[name] = [_read(folder, name, part).sha256 for part in benchmark.files]
            if composes and name not in phrasal:
                phrasal.append(name)
        return cls(
            hashes=hashes,
            folder=folder,
            custom=custom,
            spelling=dict(spelling),
            phrasal=phrasal,
            taken=taken,
        )

    def identity(self) -> Json:
        named = {name: file.named for name, file in self.custom.items() if file.named}
        columns = {"columns": named} if named else {}
        return {"hashes": self.hashes, "spelling": self.spelling, **columns}

    def versions(self) -> dict[str, Version]:
        return {name: BENCHMARKS.version(name) for name in self.hashes}

    def run(self, job: Job) -> Json:
        sizes, columns, left_out = {}, {}, {}
        tally = Tally()
        for name, hashes in self.hashes.items():
            files = self._files(name)
            if [file.sha256 for file in files] != hashes:
                raise SemdistError(
                    f"The files of {name} changed while they were read. Build again."
                )
            items = benchmark_named(name).read(files)
            if name in self.custom:
                unit = f"rows of {name.replace('.', '_')}"
                columns[name] = items.attrs["columns"]
                left_out[name] = items.attrs.get("left_out", [])
                for key, count in items.attrs.get("tally", {}).items():
                    tally[key.replace("rows", unit, 1)] = count
            table = pa.Table.from_pandas(respelled(items, self.spelling), preserve_index=False)
            job.out.write_table(f"{name}.parquet", table.replace_schema_metadata())
            sizes[name] = len(table)
        info: Json = {"items": sizes, "phrasal": sorted(self.phrasal)}
        if self.custom:
            info |= {"columns": columns, "left_out": left_out, "account": tally}
        return info | self.raised_versions()

    def _files(self, name: str) -> list[DataFile]:
        if name in self.custom:
            return [_read_custom(name, self.custom[name])]
        return published_files(name, benchmark_named(name).files, self.folder)


def published_files(name: str, files: Mapping[str, Pin], folder: str | None) -> list[DataFile]:
    """Some of a benchmark's files, from under `folder` or else downloaded."""
    return [
        _read(folder, name, file) if folder else download(folder_name(name), file, pin)
        for file, pin in files.items()
    ]


def respelled(items: pd.DataFrame, spelling: Mapping[str, str]) -> pd.DataFrame:
    """Rated pairs with these words replaced. Their ids stay, so that builds can be compared."""
    if not spelling or "first" not in items:
        return items
    lowered = {word.lower(): other for word, other in spelling.items()}
    replace = partial(_WORD.sub, lambda word: lowered.get(word[0].lower(), word[0]))
    return items.assign(first=items["first"].map(replace), second=items["second"].map(replace))


def _read_custom(name: str, file: OwnFile) -> DataFile:
    url = file.path
    try:
        return DataFile(url, read_bytes(url), file.named)
    except FileNotFoundError:
        if name.startswith(ACTIVATIONS):
            raise SemdistError(f"[evaluation] activations: there is no file {url}.") from None
        raise SemdistError(
            f"[evaluation] benchmarks: there is no file {url}. The published benchmarks are "
            f"{', '.join(BENCHMARKS.built_in)}."
        ) from None


def folder_name(benchmark: str) -> str:
    """By default a benchmark's name, or for "module:Name" that name in lower case."""
    return benchmark_named(benchmark).folder or benchmark.rpartition(":")[2].lower()


def _read(root: str, benchmark: str, name: str) -> DataFile:
    """The file `name` in a benchmark's folder, in any letter case."""
    url, folder = root, folder_name(benchmark)
    for part in folder, *name.split("/"):
        names = Folder(url).names()
        matches = [part] if part in names else [n for n in names if n.lower() == part.lower()]
        if not matches:
            raise SemdistError(
                f"[evaluation] data: the benchmark {benchmark} needs {root}/{folder}/{name}, "
                "which is missing."
            )
        url = f"{url}/{matches[0]}"
    return DataFile(url, read_bytes(url))


def download(benchmark: str, name: str, pin: Pin) -> DataFile:
    """A pinned file, from this machine's cache after the first time."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder = cache.root() / "benchmarks" / benchmark
    saved = name_of(pin.url) if pin.archive else name
    try:
        pooch.retrieve(pin.url, f"sha256:{pin.archive or pin.sha256}", fname=saved, path=folder)
    except (OSError, ValueError) as error:
        raise SemdistError(
            f"The benchmark {benchmark} could not be downloaded from {pin.url} "
            f"({type(error).__name__}). Set [evaluation] data to a folder that has "
            f"{benchmark}/{name}."
        ) from None
    if not pin.archive:
        return DataFile(pin.url, (folder / name).read_bytes())
    with ZipFile(folder / saved) as archive:
        return DataFile(pin.url, archive.read(name))
