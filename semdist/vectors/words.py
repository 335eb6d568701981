"""A stored table of word vectors."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.errors import (
    InferredWordsWarning,
    NotFoundError,
    SemdistError,
    UnknownWordsWarning,
    listed,
    require_arguments,
    suggest,
)
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows, dense
from semdist.store.words import read_word_table
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.characters import CharacterModel
from semdist.vectors.columns import cell_text, is_batch
from semdist.vectors.export import export_vectors
from semdist.vectors.frames import nearest_words
from semdist.vectors.lexicon import CompoundLexicon, Lexicon, PhraseLexicon
from semdist.vectors.rows import unit_vector
from semdist.vectors.search import Search, best_rows, require_count
from semdist.vectors.typos import Typos

USUAL_WORDS = 30_000
"""This many of the most frequent words may be misspelt, and show how words are spelt."""
_NUMBERS = int, float, np.number
_ANALOGY_METHODS = "3cosadd", "3cosmul"
# Keeps 3CosMul's divisor from zero. gensim has the same value.
_EPSILON = 1e-6


class WordVectors:
    """A vector for each word, with the queries that compose nothing. `Space` adds the others.

    name: what messages call it. artifact: the stored space.
    """

    def __init__(self, name: str, artifact: Artifact) -> None:
        self.name = name
        self.artifact = artifact
        self.matrix = Matrix.of(artifact)

    def __repr__(self) -> str:
        model, (words, dimensions) = self.artifact.model_name, self.matrix.shape
        return f"<Space {self.name}: {model}, {words:,} words, {dimensions:,} dimensions>"

    @cached_property
    def search(self) -> Search:
        return Search(self.matrix)

    @cached_property
    def _table(self) -> pa.Table:
        return read_word_table(self.artifact.folder)

    @cached_property
    def words(self) -> list[str]:
        """Most frequent first."""
        return self._table["word"].to_pylist()

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each of `words` occurs in the training text."""
        return self._table["count"].to_numpy()

    @cached_property
    def contexts(self) -> list[str] | None:
        """What each dimension counts, in an explicit space; None in any other."""
        if "contexts.parquet" not in self.artifact.manifest["files"]:
            return None
        return self.artifact.folder.read_table("contexts.parquet")["context"].to_pylist()

    @cached_property
    def vectors(self) -> np.ndarray:
        """Float32 (words, dimensions), memory-mapped and read-only. Refused past 8 GiB."""
        return self.matrix.assembled()

    @cached_property
    def lexicon(self) -> Lexicon:
        tokenizer = Tokenizer.stored(self.artifact.info["tokenizer"])
        owner, words = f"space {self.name}", tuple(self.words)
        if "token" in self._table.column_names:
            return CompoundLexicon(owner, words, tokenizer, self._table["token"].to_pylist())
        return (PhraseLexicon if self.info.get("phrases") else Lexicon)(owner, words, tokenizer)

    @property
    def info(self) -> Json:
        """What the model recorded, such as `singular_values`."""
        return self.artifact.info

    def __len__(self) -> int:
        return len(self.matrix)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.lexicon.find(word) >= 0

    def __getitem__(self, word: str) -> np.ndarray:
        return self._vector(word)

    def _vector(self, word: str) -> np.ndarray:
        if (row := self.lexicon.find(word)) >= 0:
            return self.matrix.row(row).copy()
        tokens = self.lexicon.tokens(word)
        if len(tokens) != 1 or not self.infers(tokens[0]):
            raise self.lexicon.unknown(word)
        self.warn_inferred(tokens, stacklevel=4)
        return dense(self.inferred(tokens))[0]

    @property
    def can_infer(self) -> bool:
        """Whether it gives vectors to words that it lacks, as a `subword` space does."""
        return False

    def infers(self, token: str) -> bool:
        """Whether `inferred` has a vector for this token."""
        return False

    @cached_property
    def remembered_infers(self) -> Callable[[str], bool]:
        """`infers`, which a batch asks several times about each token."""
        return lru_cache(2**16)(self.infers)

    def resembles_words(self, token: str) -> bool:
        """Whether a token is spelt like the stored words, so that a search may start from it.

        A large vocabulary has some n-grams of any string, so `infers` alone lets gibberish pass.
        """
        return self._characters.fits(token) or self._typos.intended(token) >= 0

    @cached_property
    def _characters(self) -> CharacterModel:
        return CharacterModel(self.words[:USUAL_WORDS])

    @cached_property
    def _typos(self) -> Typos:
        return Typos(self.words[:USUAL_WORDS])

    def inferred(self, tokens: Sequence[str]) -> Rows:
        """Float32 vectors, like those of rare stored words, for tokens that it `infers`."""
        raise NotImplementedError

    def warn_inferred(self, tokens: Sequence[str], stacklevel: int) -> None:
        if tokens:
            message = f"Inferred from spelling, as not in {self.lexicon.owner}: {listed(tokens)}."
            warnings.warn(message, InferredWordsWarning, stacklevel=stacklevel)

    def spelled(self, tokens: Sequence[str]) -> Rows | None:
        """Vectors for any tokens from their spelling; None if this model has no use for that."""
        return None

    def analogy(
        self,
        a: str,
        b: str,
        c: str,
        k: int = 10,
        method: Literal["3cosadd", "3cosmul"] = "3cosadd",
        *,
        among: Iterable[str] | None = None,
        min_count: float = 0,
        **others: Any,
    ) -> pd.DataFrame:
        """`a` is to `b` as `c` is to these words. Columns: word, similarity.

        3CosAdd gives the cosine with b - a + c. 3CosMul (Levy and Goldberg, 2014) gives
        cos(b) cos(c) / cos(a), with each cosine moved to between 0 and 1. `among` and `min_count`
        limit the answers, as in `neighbors`.

        >>> space.analogy("man", "king", "woman", method="3cosmul")
        """
        if others:
            require_arguments(self.analogy, others)
        if (name := str(method).lower()) not in _ANALOGY_METHODS:
            raise SemdistError(f"There is no method {method!r}. {suggest(name, _ANALOGY_METHODS)}")
        rows = [self.lexicon.find(word) for word in (a, b, c)]
        candidates = self._candidates(among, min_count)
        for word, row in zip((a, b, c), rows, strict=True):
            if row < 0 and not all(map(self.resembles_words, self.lexicon.tokens(word))):
                raise self.lexicon.unknown(word)
        vectors = list(map(unit_vector, map(self._vector, (a, b, c))))
        for word, vector in zip((a, b, c), vectors, strict=True):
            if not np.count_nonzero(vector):
                raise self.lexicon.zero(word)
        if name == "3cosadd":
            target = vectors[1] - vectors[0] + vectors[2]
            return self._frame(*self.search.nearest(target, k, rows, candidates))
        to_a, to_b, to_c = (self.search.cosines_with(vector) + 1 for vector in vectors)
        # Each is twice its cosine on the scale from 0 to 1. Rounding may leave one below zero.
        scores = to_b * to_c / (2 * np.abs(to_a) + 4 * _EPSILON)
        if candidates is not None:
            scores[np.isin(np.arange(len(scores)), candidates, invert=True)] = np.nan
        best = best_rows(scores, k, rows)
        return self._frame(best, scores[best])

    def top_contexts(self, word: str, k: int = 10) -> pd.DataFrame:
        """A word's `k` heaviest dimensions in an explicit space. Columns: context, weight.

        >>> build.space("simple").top_contexts("owl")
        """
        if self.contexts is None:
            raise SemdistError(
                f"The dimensions of space {self.name} are not contexts. Ask an explicit space, or "
                "build.counts(NAME).top_contexts(word)."
            )
        require_count(k)
        vector = self[word]
        held = np.flatnonzero(vector)
        columns = held[np.argsort(-vector[held], kind="stable")[:k]]
        names = [self.contexts[column] for column in columns]
        return pd.DataFrame({"context": names, "weight": vector[columns]})

    def to_gensim(self) -> Any:
        """A copy of the vectors as gensim's `KeyedVectors`, with each word's count.

        >>> space.to_gensim().doesnt_match(["owl", "hawk", "ship"])
        """
        from gensim.models import KeyedVectors

        vectors = KeyedVectors(self.matrix.columns)
        vectors.add_vectors(self.words, np.array(self.vectors))
        vectors.expandos["count"] = self.counts.copy()
        return vectors

    def export(
        self, path: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the vectors as "word2vec" text, "word2vec-binary" or "parquet".

        By default the format follows the name: .txt or .vec, .bin, or .parquet.

        >>> space.export("svd.bin")
        """
        table = self._table.select(["word", "count"])
        export_vectors(lambda _, rows: table[rows], self.matrix, path, format, overwrite)

    def _candidates(self, among: Iterable[str] | None, min_count: float) -> np.ndarray | None:
        """The rows that a search is limited to, in order, or None for all."""
        if not isinstance(min_count, _NUMBERS) or not min_count >= 0:
            raise SemdistError(f"min_count = {min_count!r} is not a number of occurrences.")
        if among is None and not min_count:
            return None
        rows = np.arange(len(self)) if among is None else self._rows_among(among)
        if min_count and not len(rows := rows[self.counts[rows] >= min_count]):
            raise SemdistError(
                f"No word {'of `among`' if among is not None else f'in space {self.name}'} occurs "
                f"min_count = {min_count:,} times in the training text. Lower it."
            )
        return rows

    def _rows_among(self, among: Any) -> np.ndarray:
        if not is_batch(among) or getattr(among, "ndim", 1) > 1:
            raise SemdistError(f"among = {among!r:.60} is not a list or a column of words.")
        words = list(filter(None, map(cell_text, among)))
        rows = np.array(self.lexicon.find_each(words), np.int64)
        if not (rows >= 0).any():
            raise NotFoundError(f"No word of `among` is in {self.lexicon.owner}.")
        if unknown := [words[index] for index in np.flatnonzero(rows < 0)]:
            message = f"Left out of `among`, as not in {self.lexicon.owner}: {listed(unknown)}."
            warnings.warn(message, UnknownWordsWarning, stacklevel=4)
        return np.unique(rows[rows >= 0])

    def _words_at(self, rows: np.ndarray) -> list[str]:
        return list(map(self.lexicon.words.__getitem__, rows.tolist()))

    def _frame(self, rows: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        return nearest_words(self._words_at(rows), scores)
