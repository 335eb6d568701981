"""A stored topic model."""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, overload

import numpy as np
import pandas as pd

from semdist.composition.texts import Texts
from semdist.corpus.documents import DocumentRows, with_fields
from semdist.corpus.groups import checked_edges
from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.spaces.space import Space
from semdist.spaces.topics import inference
from semdist.store.matrix import Matrix
from semdist.vectors.columns import Column, cell_text, cells, is_batch
from semdist.vectors.products import search_threads
from semdist.vectors.search import Best

RELEVANCE = 0.6
_LISTED = 20


class TopicSpace(Space, DocumentRows):
    """A space whose dimensions are topics: a word's vector is p(word | topic)."""

    @property
    def topic_words(self) -> np.ndarray:
        """Float32 (topics, words); each row sums to 1."""
        return self.vectors.T

    @property
    def _shares(self) -> np.ndarray:
        tokens = np.array(self.info["topic_tokens"])
        return tokens / tokens.sum()

    def topics(self, k: int = 10, *, relevance: float = RELEVANCE) -> pd.DataFrame:
        """A row for each topic. Columns: topic, share (of the tokens), words (a list of `k`).

        Words are ranked by p(word | topic) / p(word) ** (1 - relevance), so that one that is
        frequent everywhere does not head many topics (Sievert and Shirley, 2014). With a
        `relevance` of 1 they are the likeliest.

        >>> build.space("topics").topics().nlargest(5, "share")
        """
        numbers = np.arange(self.matrix.columns)
        words = [[self.words[row] for row in top] for top in self._relevant(numbers, k, relevance)]
        return pd.DataFrame({"topic": numbers, "share": self._shares, "words": words})

    def top_words(self, topic: int, k: int = 10, *, relevance: float = 1) -> pd.DataFrame:
        """A topic's `k` likeliest words, or as `topics` ranks them. Columns: word, probability."""
        (rows,) = self._relevant(self._column(topic), k, relevance)
        words = [self.words[row] for row in rows]
        return pd.DataFrame({"word": words, "probability": self.matrix.take(rows)[:, topic]})

    def _relevant(self, topics: np.ndarray, k: int, relevance: float) -> np.ndarray:
        if not isinstance(relevance, Real) or not 0 <= relevance <= 1:
            raise SemdistError(f"relevance = {relevance!r} is not a number from 0 to 1.")
        shares = self._shares.astype(np.float32)
        scores = (
            (start, part[:, topics] * (part @ shares)[:, None] ** np.float32(relevance - 1))
            for start, part in self.matrix.blocks()
        )
        return _highest(scores, len(topics), k)[0]

    def prevalence(self, by: str, *, edges: Sequence[Any] | None = None) -> pd.DataFrame:
        """Each topic's share of the words, for each value of a field or period between `edges`.

        Columns: the field, topic, share, low and high (a 95% interval over documents; missing if
        there is only one), and documents. Those without a value are a group of their own, last.

        >>> topics.prevalence(by="party")
        >>> topics.prevalence(by="year", edges=range(1800, 2020, 20))
        """
        from semdist.spaces.topics.prevalence import prevalence

        starts = [] if edges is None else checked_edges(edges)
        return prevalence(self.mixtures, self.document_words, self.training_documents, by, starts)

    def _column(self, topic: int) -> np.ndarray:
        if not isinstance(topic, int | np.integer) or not 0 <= topic < self.matrix.columns:
            raise SemdistError(
                f"Space {self.name} has no topic {topic!r}: its topics are numbered 0 to "
                f"{self.matrix.columns - 1}."
            )
        return np.array([topic])

    @cached_property
    def alpha(self) -> np.ndarray:
        """Each topic's prior count in a document, as set or fitted."""
        alpha = np.asarray(self.info.get("alpha", self.artifact.settings["alpha"]))
        return np.broadcast_to(alpha, self.matrix.columns)

    @cached_property
    def mixtures(self) -> Matrix:
        """The training documents' topic mixtures: a lazy (documents, topics) array of float32."""
        self._recorded("mixtures")
        return Matrix.of(self.artifact, "mixtures")

    @property
    def documents(self) -> pd.DataFrame:
        """A row for each of `mixtures`. Columns: id, title, words (those modelled), the fields."""
        words, found = self.document_words, self.training_documents.describe()
        return with_fields(found[["id", "title"]].assign(words=words), found)

    @cached_property
    def document_words(self) -> np.ndarray:
        """Int64: how many words the model read of each row of `mixtures`."""
        self._recorded("mixtures")
        read, files = self.artifact.folder.read_table, sorted(self.artifact.manifest["files"])
        return np.concatenate([read(n, ["words"])[0] for n in files if n.startswith("documents/")])

    def top_documents(self, topic: int, k: int = 10) -> pd.DataFrame:
        """The `k` training documents with the highest share of a topic.

        Columns: document (its row of `mixtures`), id, title, words, share, and the fields.
        """
        column = self._column(topic)
        blocks = ((start, part[:, column]) for start, part in self.mixtures.blocks())
        (rows,), (shares,) = _highest(blocks, 1, k)
        words, found = self.document_words[rows], self.training_documents.describe(rows)
        named = found[["id", "title"]].assign(words=words, share=shares)
        return with_fields(named.set_axis(rows).reset_index(names="document"), found)

    def coherence(self) -> pd.DataFrame:
        """Columns: topic, and npmi, the mean over the pairs of its ten likeliest words.

        It runs from -1, for words that share no training document, through 0, for chance, to 1.
        """
        scores = np.array(self._recorded("coherence"), float)
        return pd.DataFrame({"topic": range(len(scores)), "npmi": scores})

    def perplexity(self, texts: "str | Column | None" = None) -> pd.DataFrame:
        """How well the first half of each document predicts its second. Lower is better.

        The rows are the corpus's held-out `dev` and `test` documents, or else one for `texts`.
        Columns: subset, perplexity, low, high, coverage, documents.
        """
        if texts is not None:
            (column,) = cells(texts if is_batch(texts) else [texts])[1]
            read = self.composer().read_all([*map(cell_text, column)])
            sums = inference.complete(*self._inference_arguments(read))
            scores = {"texts": inference.perplexity(sums)}
        elif not (scores := self._recorded("perplexity")):
            raise SemdistError(
                f"Space {self.name} was built without held-out text. Pass some texts, or set "
                "[corpus] held_out."
            )
        frame = pd.DataFrame([{"subset": subset, **row} for subset, row in scores.items()])
        figures = dict.fromkeys(("perplexity", "low", "high", "coverage"), float)
        return frame[["subset", *figures, "documents"]].astype(figures)

    @overload
    def infer(self, text: str) -> np.ndarray: ...

    @overload
    def infer(self, text: Column) -> pd.DataFrame: ...

    def infer(self, text: Any) -> np.ndarray | pd.DataFrame:
        """A text's topic mixture, which sums to 1. The same text always gives the same one.

        Stop words and unknown words are left out, with a warning. With no other word, the mixture
        is the prior's. A batch gives the columns v0, v1, ..., unknown and problem.

        >>> build.space("topics").infer("owls hunt voles at night").argmax()
        """
        if is_batch(text):
            index, (texts,) = cells(text)
            mixtures, left_out, known = self._infer([*map(cell_text, texts)])
            names = [f"v{topic}" for topic in range(len(self.alpha))]
            return pd.DataFrame(mixtures, index, names, copy=False).assign(
                unknown=[*map(", ".join, left_out)],
                problem=["" if has_words else "no modelled words" for has_words in known],
            )
        (mixture,), (unknown,), _ = self._infer([text])
        if unknown:
            more = f" and {len(unknown) - _LISTED:,} more" if len(unknown) > _LISTED else ""
            listed = ", ".join(map(repr, unknown[:_LISTED]))
            message = f"Left out, as not in {self.lexicon.owner}: {listed}{more}."
            warnings.warn(message, UnknownWordsWarning, stacklevel=2)
        return mixture

    def _infer(self, texts: list[str]) -> tuple[np.ndarray, list[list[str]], np.ndarray]:
        """The texts' mixtures, the words that each left out, and whether it has any other."""
        read = self.composer().read_all(texts)
        owners, left_out = read.occurrences(read.rows < 0)
        bounds = np.searchsorted(owners, np.arange(len(texts) + 1)).tolist()
        return (
            inference.mixtures(*self._inference_arguments(read)),
            [list(dict.fromkeys(left_out[a:b])) for a, b in pairwise(bounds)],
            read.having(read.rows >= 0),
        )

    def _inference_arguments(
        self, texts: Texts
    ) -> tuple[Matrix, np.ndarray, np.ndarray, np.ndarray, inference.Map]:
        rows, threads = texts.rows[texts.units.rows], search_threads(os.getpid())
        return self.matrix, self.alpha, rows, texts.units.bounds, threads.map

    def _recorded(self, name: str) -> Any:
        if name not in self.info:
            raise SemdistError(f"The space {self.name} was stored without {name}. Build again.")
        return self.info[name]


def _highest(
    blocks: Iterable[tuple[int, np.ndarray]], columns: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's `k` highest rows and their values, (columns, k). Earlier rows win ties."""
    best = Best(k, [()] * columns)
    for start, block in blocks:
        best.add(start, block)
    _, rows, values = best.result()
    return rows.reshape(columns, -1), values.reshape(columns, -1)
