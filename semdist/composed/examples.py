"""The stage that reads a task's labelled texts into the store, as tokens and binary trees."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from semdist.composition.networks.batches import UNLABELLED, Example, Sentence
from semdist.composition.networks.graphs import Graph, parsed
from semdist.composition.networks.network import Network
from semdist.composition.networks.outputs import ANCHORS, Outputs
from semdist.composition.phrase import Text, read_text
from semdist.errors import SemdistError, suggest
from semdist.evaluation.benchmark import DataFile, benchmark_named
from semdist.evaluation.custom.files import OwnFile
from semdist.evaluation.data import is_file, published_files
from semdist.evaluation.supervised import ITEMS, OWN, Supervised
from semdist.files.access import read_bytes
from semdist.files.cells import is_number, number
from semdist.files.locations import resolve
from semdist.pipeline.cost import Cost, Size, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.registry import BENCHMARKS
from semdist.registry.plugins import Version
from semdist.store.artifact import Json
from semdist.store.folder import Folder
from semdist.text.tokenizer import Tokenizer

MAX_TEXT_WORDS = 10_000
SENTENCES = "texts/sentences.parquet"
"""A row for each text, those of a pair in turn. An export leaves out the folder `texts`."""
_SCHEMA = pa.schema(
    [
        ("dev", pa.bool_()),
        ("target", pa.float32()),
        ("tokens", pa.list_(pa.string())),
        *((name, pa.list_(pa.int32())) for name in ("children", "depths", "labels")),
    ]
)


class Examples(Stage):
    """The stage that reads and tokenises a network's labelled texts. The client reads the files.

    task: a benchmark's name. hashes: those of its files. folder: where published ones lie; None to
    download them. user_file: where a user's file lies. named: what the recipe says of its columns.
    """

    kind: ClassVar[str] = "examples"
    version: ClassVar[int] = 2

    task: str
    hashes: list[str]
    folder: str | None = None
    user_file: str | None = None
    named: Json = Field(default_factory=dict)

    @classmethod
    def of(cls, entry: str | OwnFile, base: Path, folder: str | None, where: str) -> "Examples":
        """Reads local files, but downloads nothing: pinned files have known hashes."""
        task, named = OwnFile.of(entry).path, OwnFile.of(entry).named
        if is_file(entry):
            stage = cls(task=OWN, hashes=[], user_file=resolve(task, base), named=named)
        elif _is_published(task):
            stage = cls(task=task, hashes=[], folder=folder)
        else:
            hint = suggest(task, filter(_is_published, BENCHMARKS.built_in))
            raise SemdistError(f"{where}: {task!r} is neither a task nor a file's path. {hint}")
        if not (stage.user_file or folder):
            hashes = [pin.sha256 for pin in stage._benchmark.all_files().values()]
            return stage.model_copy(update={"hashes": hashes})
        try:
            files = stage._files()
        except FileNotFoundError:
            raise SemdistError(f"{where} task: there is no file {stage.user_file}.") from None
        if stage.user_file:
            # Reading it now finds its mistakes before anything is trained.
            _check_texts(stage._benchmark.examples(files), stage.user_file)
        return stage.model_copy(update={"hashes": [file.sha256 for file in files]})

    def inputs(self) -> dict[str, str]:
        return {"corpus": "corpus"}

    def identity(self) -> Json:
        columns = {"columns": self.named} if self.named else {}
        return {"task": self.task, "hashes": self.hashes, **columns}

    def versions(self) -> dict[str, Version]:
        return {self.task: BENCHMARKS.version(self.task)}

    def estimate(self, inputs: Sizes) -> Cost:
        # The published tasks have about this many words, and a user's is taken for one like them.
        return Cost(Size(words=150_000), 8, 1)

    def run(self, job: Job) -> Json:
        files, source = self._files(), self.user_file or self.task
        if [file.sha256 for file in files] != self.hashes:
            raise SemdistError(f"{source} changed while it was read. Build again.")
        items = self._benchmark.read(files[: len(self._benchmark.files) or 1])
        table = pa.Table.from_pandas(items, preserve_index=False)
        job.out.write_table(ITEMS, table.replace_schema_metadata())
        tokenizer = Tokenizer.stored(job.inputs["corpus"].info["tokenizer"] | Network.token_rules)
        write = partial(_write, self._benchmark.examples(files), tokenizer)
        info = job.call("tokenise", write, source)
        return {"task": self.task, **info, **self.raised_versions()}

    @property
    def _benchmark(self) -> Supervised:
        benchmark = benchmark_named(self.task)
        assert isinstance(benchmark, Supervised)
        return benchmark

    def _files(self) -> list[DataFile]:
        if self.user_file:
            return [DataFile(self.user_file, read_bytes(self.user_file), self.named)]
        return published_files(self.task, self._benchmark.all_files(), self.folder)


def _is_published(task: str) -> bool:
    benchmark = BENCHMARKS.find(task)
    return isinstance(benchmark, Supervised) and bool(benchmark.training)


def _check_texts(examples: pd.DataFrame, source: str) -> None:
    """Refuse a broken tree or a text that is too long, before the corpus is read."""
    tokenizer = Tokenizer(**Network.token_rules)
    for side in examples.columns.intersection(["first", "second"]):
        for text, where in zip(examples[side].tolist(), examples["place"].tolist(), strict=True):
            if text.startswith("(") or len(text) > MAX_TEXT_WORDS:
                _read(text, tokenizer, f"{source}, {where}")


def _write(examples: pd.DataFrame, tokenizer: Tokenizer, task: Task, source: str) -> Json:
    sides = [side for side in ("first", "second") if side in examples]
    labels = examples["label"]
    if rated := labels.dtype.kind == "f":
        seen = labels[examples["split"] == "train"]
        values = np.linspace(seen.min(), seen.max(), ANCHORS).tolist()
        targets = (labels - values[0]) / (values[1] - values[0])
    else:
        values = examples.attrs.get("classes") or sorted(set(labels.tolist()))
        targets = labels.map({value: index for index, value in enumerate(values)})
    classes = {} if rated else {_class(str(value)): index for index, value in enumerate(values)}
    phrases = classes if examples.attrs.get("phrases") else None
    # Only a user's file says which of its columns were taken.
    chosen_columns = {"columns": examples.attrs["columns"]} if "columns" in examples.attrs else {}

    rows = []
    tally = Tally.of("examples", 0, **examples.attrs.get("dropped", {}))
    splits: Counter[str] = Counter()
    for example in examples.assign(target=targets).to_dict("records"):
        texts = [_read(example[side], tokenizer, f"{source}, {example['place']}") for side in sides]
        if not all(text.tokens for text in texts):
            tally.drop("examples", "no_words")
            continue
        tally.keep("examples")
        splits[example["split"]] += 1
        if example["split"] != "test":
            common = {"dev": example["split"] == "dev", "target": example["target"]}
            rows += [common | sentence_columns(text, phrases) for text in texts]
            if chosen_columns and phrases is not None:
                tally.update(_phrase_tally(texts[0], phrases))
    for split in "train", "dev":
        if not splits[split]:
            raise SemdistError(f"{source} has no {split} example with words in it.")
    task.out.write_table(SENTENCES, pa.Table.from_pylist(rows, _SCHEMA))
    outputs = asdict(Outputs(len(sides), rated, values))
    return {"outputs": outputs, "splits": dict(splits), "account": tally, **chosen_columns}


def _read(written: str, tokenizer: Tokenizer, where: str) -> Text:
    try:
        text = read_text(written, tokenizer)
    except SemdistError as error:
        raise SemdistError(f"{where}: {error}") from None
    if len(text.tokens) > MAX_TEXT_WORDS:
        raise SemdistError(
            f"{where}: a text has {len(text.tokens):,} words, and a network trains on at most "
            f"{MAX_TEXT_WORDS:,}. Shorten it."
        )
    return text


@lru_cache(maxsize=2**12)
def _class(label: str) -> str:
    """What all the ways to write one class share: "1", "+1" and "1.0"."""
    return str(number(label) + 0.0).removesuffix(".0") if is_number(label) else label.casefold()


def _phrase_tally(text: Text, classes: Mapping[str, int]) -> Tally:
    labels = _phrase_labels(text)
    labels.pop((0, len(text.tokens)), None)
    kept = sum(label in classes for label in labels.values())
    return Tally.of("phrase labels", kept, no_class=len(labels) - kept)


def sentence_columns(text: Text, classes: Mapping[str, int] | None) -> Json:
    """A text's row of SENTENCES.

    classes: by a phrase's label, as `_class` spells it; None if the labels are no classes.
    """
    if not (shape := text.shape()):
        if classes is not None:
            raise SemdistError(f"{str(text)[:60]!r} should be a tree like (3 (2 a) (3 gem)).")
        return {"tokens": text.tokens}
    tree = parsed(len(text.tokens), shape)
    columns = {"tokens": text.tokens, "children": tree.children.ravel(), "depths": tree.depths}
    if classes is None:
        return columns
    labels = _phrase_labels(text)
    return columns | {"labels": [classes.get(labels.get(s, ""), UNLABELLED) for s in tree.spans()]}


def _phrase_labels(text: Text) -> dict[tuple[int, int], str]:
    """By the start and end of its words, the label of the highest node that has just those."""
    parents, labels = text.parents or [], text.labels or []
    inner, word = set(parents), len(text.tokens)
    spans: dict[int, tuple[int, int]] = {}
    found = {}
    for node in reversed(range(len(parents))):
        if node not in inner:
            spans[node], word = (word - 1, word), word - 1
        start, end = spans[node]
        spans[parents[node]] = start, spans.get(parents[node], (start, end))[1]
        found[start, end] = _class(labels[node] or "")
    return found


def read_examples(folder: Folder, texts: int, rows: np.ndarray) -> tuple[list[Example], ...]:
    """The training and the development examples. rows: that of every token of SENTENCES."""
    table = folder.read_table(SENTENCES)
    ends = np.cumsum(table["tokens"].combine_chunks().value_lengths())
    trees = (table[name].to_numpy() for name in ("children", "depths", "labels"))
    sentences = [
        Sentence(words)
        if children is None
        else Sentence(words, Graph(len(words), children.reshape(-1, 2), depths), labels)
        for words, children, depths, labels in zip(np.split(rows, ends[:-1]), *trees, strict=True)
    ]
    splits: tuple[list[Example], ...] = [], []
    dev, targets = table["dev"].to_pylist(), table["target"].to_pylist()
    for row in range(0, len(table), texts):
        splits[dev[row]].append(Example(tuple(sentences[row : row + texts]), targets[row]))
    return splits
