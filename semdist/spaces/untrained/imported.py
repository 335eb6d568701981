"""`imported`: vectors that were trained elsewhere, to be composed and scored like semdist's own."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt, PrivateAttr, field_validator

from semdist.corpus.formats.opening import open_file
from semdist.corpus.settings import Encoding
from semdist.errors import SemdistError
from semdist.files.access import hash_file, with_retries
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.tally import Tally
from semdist.settings import Location
from semdist.spaces.model import SpaceModel
from semdist.spaces.untrained.vector_files import read_vectors
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.words import all_counts, write_word_table
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.aliases import corpus_tokens

PART_CELLS = 2**23


class Imported(SpaceModel):
    """Every key of the file, in its order, whether or not the corpus has that word."""

    kind: ClassVar[str] = "imported"

    path: Location
    """A word2vec (text or binary), GloVe or fastText .vec file. It may be compressed."""
    max_words: PositiveInt | None = None
    """Read only this many vectors from the file's start, where the most frequent words are."""
    encoding: Encoding = "utf-8"
    """The text encoding of the file's keys."""

    _sha256: str = PrivateAttr("")
    _dimensions: int = PrivateAttr(1)

    @field_validator("encoding")
    @classmethod
    def _one_spelling(cls, name: str) -> str:
        return codecs.lookup(name).name

    def with_files(self, hash_of: Callable[[str], str]) -> Self:
        known = self.model_copy()
        known._sha256 = hash_of(self.path)
        known._dimensions = with_retries(self.path, self._first_length)
        return known

    def _first_length(self) -> int:
        with open_file(self.path) as file:
            return len(next(read_vectors(file, self.encoding))[1])

    def identity(self) -> Json:
        return {**self.model_dump(exclude={"path"}), "sha256": self._sha256}

    def obstacle(self, previous: Artifact) -> str | None:
        if previous.settings.get("sha256", self._sha256) != self._sha256:
            return "it has the axes of its file, which has changed"
        return super().obstacle(previous)

    def estimate(self, inputs: Sizes) -> Cost:
        """A plan reads one vector, and takes the file to have about as many as the vocabulary."""
        words = inputs["vocabulary"]
        return Cost(words.matrix(min(self.max_words or words.rows, words.rows), self._dimensions))

    def fit(self, job: Job) -> Json:
        return job.call("read", partial(self._read, job.inputs["vocabulary"]), self.path)

    def _read(self, vocabulary: Artifact, task: Task, url: str) -> Json:
        words: dict[str, None] = {}
        repeated = 0

        def unique(entries: Iterator[tuple[str, np.ndarray]]) -> Iterator[np.ndarray]:
            nonlocal repeated
            for word, vector in entries:
                repeated += word in words
                if word not in words:
                    words[word] = None
                    yield vector

        # Parts stay for a later attempt, so none may come from another file than the key names.
        self._require_unchanged()
        parts: list[matrix.Part] = []
        with open_file(url) as file:
            vectors = unique(islice(read_vectors(file, self.encoding), self.max_words))
            for first in vectors:
                width = len(first)
                rows = np.stack([first, *islice(vectors, PART_CELLS // width)])
                parts.append(matrix.write_part(task.out, f"{len(parts):05}", rows))
        self._require_unchanged()
        write_word_table(task.out, _words_table(list(words), vocabulary))
        tally = Tally.of("vectors", len(words), repeated_key=repeated)
        return {"vectors": matrix.layout(parts, width), "account": tally}

    def _require_unchanged(self) -> None:
        try:
            if hash_file(self.path)[0] != self._sha256:
                raise SemdistError(f"{self.path} changed while it was read. Build again.")
        except FileNotFoundError:
            raise SemdistError(
                f"A worker cannot find {self.path}. Put it where all workers reach it."
            ) from None


def _words_table(words: list[str], vocabulary: Artifact) -> pa.Table:
    """Columns: word, count (in the training text) and token (what that text calls the word)."""
    tokenizer = Tokenizer.stored(vocabulary.info["tokenizer"])
    table = pa.table({"word": words, "token": corpus_tokens(words, tokenizer)})
    counts = np.zeros(len(words), np.int64)
    for known in all_counts(vocabulary):
        rows = pc.index_in(table["token"], known["word"].combine_chunks())
        counts += known["count"].take(rows).fill_null(0).to_numpy()
    return table.append_column("count", pa.array(counts))
