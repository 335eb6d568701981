"""Stored co-occurrence counts."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.documents import DocumentRows
from semdist.counts.stage import part_name, read_part
from semdist.counts.weighting import Formula, Weigher, context_totals
from semdist.errors import NotFoundError
from semdist.store.artifact import Artifact
from semdist.store.words import read_words
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.lexicon import Lexicon
from semdist.vectors.search import require_count


class Counts(DocumentRows):
    """How often each word occurs with each context.

    >>> counts = semdist.open("store").counts("window5")
    >>> counts.count("barn", "owl")
    >>> pandas.read_parquet(counts.path)
    """

    def __init__(self, name: str, artifact: Artifact) -> None:
        self.name = name
        self.artifact = artifact

    def __repr__(self) -> str:
        (words, contexts), cells = self.artifact.info["shape"], sum(self.artifact.info["cells"])
        return f"<Counts {self.name}: {words:,} words x {contexts:,} contexts, {cells:,} non-zero>"

    @property
    def path(self) -> str:
        """A Parquet folder with the columns word, context and count, sorted by the first two.

        They hold indices into `words` and `contexts`, and each count times `scale`.
        """
        return (self.artifact.folder / "counts").url

    @cached_property
    def words(self) -> list[str]:
        return read_words(self.artifact.folder).to_pylist()

    @cached_property
    def contexts(self) -> list[str]:
        return self.artifact.folder.read_table("contexts.parquet")["context"].to_pylist()

    @cached_property
    def _lexicons(self) -> tuple[Lexicon, Lexicon]:
        tokenizer = Tokenizer.stored(self.artifact.info["tokenizer"])
        return (
            Lexicon(f"counts {self.name}", self.words, tokenizer),
            Lexicon(f"the contexts of counts {self.name}", self.contexts, tokenizer),
        )

    @property
    def scale(self) -> int:
        """The files hold each count times this, which is above 1 only with distance weights."""
        return self.artifact.info["scale"]

    @cached_property
    def documents(self) -> pd.DataFrame:
        """With documents as contexts, their `id`, `title` and fields. The index is the context."""
        if self.artifact.settings.get("context") != "document":
            raise NotFoundError(
                f"There is no list of documents in counts {self.name}. Only "
                'context = "document" makes one.'
            )
        return self.training_documents.describe()

    def _read(self, word: str, *where: tuple[str, str, int]) -> pa.Table:
        row = self._lexicons[0].row(word)
        part = bisect_right(self.artifact.info["bounds"], row) - 1
        return self.artifact.folder.read_rows(part_name(part), [("word", "==", row), *where])

    def _unscaled(self, counts: Any) -> Any:
        return counts if self.scale == 1 else counts / self.scale

    def count(self, word: str, context: str) -> int | float:
        """One cell, read without loading the rest. A float only with distance weights."""
        cell = self._read(word, ("context", "==", self._lexicons[1].row(context)))
        return self._unscaled(sum(cell["count"].to_pylist()))

    def top_contexts(
        self,
        word: str,
        k: int = 10,
        weighting: str = "plmi",
        *,
        min_count: float = 0,
        **options: float,
    ) -> pd.DataFrame:
        """A word's `k` contexts of greatest weight. Columns: context, count, weight.

        It reads only that word's row. `options` are `smoothing` and `shift`. The default is count
        times PPMI, since PPMI alone puts first the rare words that were seen there once or twice.

        >>> counts.top_contexts("owl", weighting="ppmi", min_count=5)
        """
        from scipy.sparse import csr_array

        require_count(k)
        formula = Formula.parse({"weighting": weighting, **options}, "top_contexts")
        row = self._read(word)
        contexts, counts = row["context"].to_numpy(), self._unscaled(row["count"].to_numpy())
        cells = csr_array((counts, contexts, [0, len(row)]), shape=(1, len(self.contexts)))
        weights = Weigher(formula, context_totals(self.artifact)).weights(cells)
        order = np.lexsort((contexts, -counts, -weights))
        best = order[((weights != 0) & (counts >= min_count))[order]][:k]
        names = pd.array([self.contexts[context] for context in contexts[best]], "str")
        return pd.DataFrame({"context": names, "count": counts[best], "weight": weights[best]})

    @cached_property
    def matrix(self) -> Any:
        """All the counts in memory, as a SciPy CSR array (words, contexts).

        It is int64, or float64 with distance weights.
        """
        from scipy.sparse import csr_array

        info = self.artifact.info
        data = np.empty(sum(info["cells"]), np.int64 if self.scale == 1 else np.float64)
        indices, ends = np.empty(len(data), np.int32), [np.zeros(1, np.int64)]
        for part in range(len(info["cells"])):
            rows, at = read_part(self.artifact, part), ends[-1][-1]
            data[at : at + rows.nnz] = self._unscaled(rows.data)
            indices[at : at + rows.nnz] = rows.indices
            ends.append(at + rows.indptr[1:])
        return csr_array((data, indices, np.concatenate(ends)), shape=tuple(info["shape"]))
