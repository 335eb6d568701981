"""Stages that list texts to compose: the corpus's frequent phrases, or a user's file."""

import hashlib
import io
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.formats.batches import SENTENCES
from semdist.corpus.training import TEXT_INPUTS
from semdist.counts.shuffle import Cells, count_pairs, counting_cost
from semdist.counts.windows import Window
from semdist.errors import SemdistError
from semdist.files.access import decode, read_bytes
from semdist.files.tables import read_table
from semdist.pipeline.cost import Cost, Size, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Json
from semdist.store.folder import Folder
from semdist.store.words import read_words
from semdist.text.tokenizer import Tokenizer
from semdist.text.trees import Tree, parse_tree

PART_TEXTS = 50_000
_TABLE_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xls", ".ods"
_ALIASES = {"text": "texts?|sentences?|phrases?|stimulus|stimuli"}


def part_name(part: int) -> str:
    return f"texts/{part:05}.parquet"


class Phrases(Stage):
    """Every pair of adjacent content words that occurs at least `min_count` times."""

    kind: ClassVar[str] = "phrases"

    min_count: int

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["vocabulary"]
        # A third of the words of English start such a pair. Of 65M, 470,000 pairs occur five times.
        cost = counting_cost(text, 1 / 3, text.rows)
        phrases = min(0.05 * text.words / self.min_count**1.2, cost.size.cells)
        return replace(cost, size=Size(words=2 * phrases, sentences=phrases), stored=15 * phrases)

    def run(self, job: Job) -> Json:
        write = partial(self._write, job.inputs["vocabulary"].folder)
        return {"parts": count_pairs(job, Window(0, 1, content_only=True), write).written}

    def _write(self, vocabulary: Folder, task: Task, cells: Cells) -> int:
        words = read_words(vocabulary)
        frequent = cells.counts >= self.min_count
        pairs = np.stack([cells.word[frequent], cells.context[frequent]], axis=1).ravel()
        bounds = np.arange(0, len(pairs) + 1, 2, dtype=np.int32)
        tokens = pa.ListArray.from_arrays(bounds, words.take(pairs))
        table = pa.table(
            {"text": pc.binary_join(tokens, " "), "tokens": tokens, "count": cells.counts[frequent]}
        )
        task.out.write_table(part_name(task.index), table)
        return len(table)


class TextFile(Stage):
    """A file with a text or a bracketed tree on each line or row. Only the client reads it.

    named: for a table, what the recipe says of its columns. None for plain lines.
    """

    kind: ClassVar[str] = "texts"
    version: ClassVar[int] = 3

    url: str
    sha256: str
    token_rules: Json
    named: Json | None = None

    @classmethod
    def at(cls, url: str, named: Json, token_rules: Json, where: str) -> "TextFile":
        try:
            data = read_bytes(url)
        except FileNotFoundError:
            raise SemdistError(
                f'{where}: units is "sentences", "phrases" or a file of texts, and there is no '
                f"file {url}."
            ) from None
        sha256, rows = hashlib.sha256(data).hexdigest(), _read_column(url, data, named)
        # A bad file should stop the plan. The corpus's rules are not known yet, so these are the
        # ones under which the most leaves are words.
        lenient = Tokenizer(punctuation="keep")
        for number, text in _texts(url, data, rows):
            _tree(url, number, text, lenient)
        return cls(
            url=url, sha256=sha256, token_rules=token_rules, named=None if rows is None else named
        )

    def inputs(self) -> dict[str, str]:
        return {"corpus": "corpus"}

    def identity(self) -> Json:
        columns = {} if self.named is None else {"columns": self.named}
        return {"sha256": self.sha256, **self.token_rules, **columns}

    def estimate(self, inputs: Sizes) -> Cost:
        # Its texts are not counted, and must not be taken for the corpus's.
        return Cost(Size())

    def run(self, job: Job) -> Json:
        data = read_bytes(self.url)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise SemdistError(f"{self.url} changed while it was read. Build again.")
        texts = _texts(self.url, data, _read_column(self.url, data, self.named or {}))
        rules = job.inputs["corpus"].info["tokenizer"] | self.token_rules
        write = partial(self._write, Tokenizer.stored(rules))
        parts = [texts[start : start + PART_TEXTS] for start in range(0, len(texts), PART_TEXTS)]
        return {"parts": job.map("tokenise", write, parts)}

    def _write(self, tokenizer: Tokenizer, task: Task, texts: list[tuple[int, str]]) -> int:
        rows = []
        for number, text in texts:
            tree = _tree(self.url, number, text, tokenizer)
            rows.append(
                {"text": text, **(vars(tree) if tree else {"tokens": tokenizer.tokens(text)})}
            )
        task.out.write_table(part_name(task.index), pa.Table.from_pylist(rows, SENTENCES))
        return len(rows)


def _texts(url: str, data: bytes, rows: list[tuple[int, str]] | None) -> list[tuple[int, str]]:
    """Each text after its line number: a table's `rows`, or else the file's lines."""
    if rows is None:
        if b"\0" in data:
            raise SemdistError(f"{url} is not UTF-8 text. Save it so, with one text on each line.")
        # `str.splitlines` would also end a line at a form feed, U+2028 and the like.
        rows = list(enumerate(io.StringIO(decode(url, data), newline=None), 1))
    if not (texts := [(number, text) for number, line in rows if (text := line.strip())]):
        raise SemdistError(f"{url} has no texts to compose. Put one on each line.")
    return texts


def _tree(url: str, line: int, text: str, tokenizer: Tokenizer) -> Tree | None:
    try:
        return parse_tree(text, tokenizer)
    except SemdistError as error:
        raise SemdistError(f"{url}, line {line}: {error}") from None


def _read_column(url: str, data: bytes, named: Json) -> list[tuple[int, str]] | None:
    """A table's texts, each after its line number. None for a file of plain lines."""
    if not (named or url.lower().endswith(_TABLE_SUFFIXES)):
        return None
    table = read_table(url, data, named, _ALIASES, lambda roles, _: "text" in roles, prose=True)
    if len(table.names) > 1 and table.one("text") is None:
        raise table.unclear("holds the texts", [], "text")
    # Further down a plain list, "sentence" is one more word.
    is_list = len(table.names) <= 1 and not named and (table.titles or not table.roles["text"])
    if is_list and table.delimiter:
        return None
    column = table.one("text") or 0
    return [(line, " ".join(cells[column].split())) for line, cells in table.rows]
