"""A stored `sliced` space."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.documents import to_frame
from semdist.corpus.groups import label_text, labels
from semdist.errors import NotFoundError, listed
from semdist.spaces.derived import DerivedSpace
from semdist.spaces.in_memory import with_rows
from semdist.spaces.ranking import RARE, UNKNOWN, asked_words, ranked
from semdist.spaces.space import Space
from semdist.store.matrix import Matrix
from semdist.text.stopwords import stop_words
from semdist.vectors.columns import Column
from semdist.vectors.rows import paired_cosines
from semdist.vectors.search import require_count

SLICES_FILE = "slices.parquet"
FEWEST_DOCUMENTS = 3
FEW_DOCUMENTS = "too few documents"


def cells_file(part: str) -> str:
    return f"cells/{part}.parquet"


def changes_file(part: str) -> str:
    return f"changes/{part}.parquet"


def content_neighbors(space: Space, word: str, k: int) -> pd.DataFrame:
    """`neighbors` without stop words, which in a small slice are near to most words."""
    require_count(k)
    stops = stop_words(space.lexicon.tokenizer.language)
    nearest = space.neighbors(word, k + len(stops))
    return nearest[~nearest["word"].str.lower().isin(stops)][:k]


class SlicedSpace(DerivedSpace):
    """A space for each period or group of documents. As a `Space`, it has the shared vectors."""

    @cached_property
    def _groups(self) -> pa.Table:
        return self.artifact.folder.read_table(SLICES_FILE)

    @cached_property
    def _labels(self) -> pd.Series:
        return labels(self._groups, self.artifact.settings["edges"] or [])

    @cached_property
    def slices(self) -> list[Any]:
        """The slices' labels, in order: the field's values, or with `edges` where each starts."""
        return self._labels.tolist()

    @property
    def sizes(self) -> pd.DataFrame:
        """A row for each slice. Columns: slice, first and last (values), documents, words."""
        return to_frame(self._groups).rename(columns={"key": "slice"}).assign(slice=self._labels)

    def _read(self, file_of: Callable[[str], str]) -> pd.DataFrame:
        names = (file_of(part) for part, _ in self.info["slices"]["parts"])
        return pa.concat_tables(map(self.artifact.folder.read_table, names)).to_pandas()

    @cached_property
    def _cells(self) -> pd.DataFrame:
        """Each word's count in each slice that has it, and its `row` of `_sliced`, or -1."""
        cells = self._read(cells_file)
        kept = cells["count"] >= self.artifact.settings["min_count"]
        return cells.assign(row=np.where(kept, kept.cumsum() - 1, -1))

    @cached_property
    def _sliced(self) -> Matrix:
        return Matrix.of(self.artifact, "slices")

    def slice(self, label: Any) -> Space:
        """One slice as a space on the shared axes, with the words that are frequent enough in it.

        Its vectors are read into memory.

        >>> eras.slice(1900).neighbors("power")
        """
        number = self._number(label)
        cells = self._cells[(self._cells["slice"] == number) & (self._cells["row"] >= 0)]
        cells = cells.sort_values("count", ascending=False, kind="stable")
        words = self._table["word"].take(cells["word"].to_numpy())
        table = pa.table({"word": words, "count": cells["count"].to_numpy()})
        name = f"{self.name}, slice {label_text(self.slices[number])}"
        return with_rows(name, self.artifact, table, self._sliced.take(cells["row"].to_numpy()))

    def _number(self, label: Any) -> int:
        texts = list(map(label_text, self.slices))
        # A month stands for its first day.
        text = label_text(label)
        for known, wanted in (self.slices, label), (texts, text), (texts, f"{text}-01"):
            if wanted in known:
                return known.index(wanted)
        raise NotFoundError(
            f"Space {self.name} has no slice {label!r}. It has {listed(texts, 30)}."
        )

    def changes(self, words: "str | Column | None" = None) -> pd.DataFrame:
        """All words, or these, by how far their meaning moves past noise; the most changed first.

        Each word is compared where it differs most: between one slice and the others or, if the
        slices have an order, between those from some slice on and the earlier ones.

        Columns: word, change (the distance less what noise adds, discounted if it is uncertain),
        distance (cosine), floor (what shuffling the documents' slices seldom passes), moved
        (whether it is past the floor), start and end (the slices that stand apart), count (its uses
        in those), other_count, and problem. A word that is "too rare", in "too few documents" or an
        "unknown word" has no distance, and comes last.

        >>> eras.changes().query("moved").head(20)
        >>> eras.changes(["liberty", "power"])
        """
        names, rows = asked_words(self, words)
        table = self._read(changes_file).set_index("word").reindex(rows)
        for end in "start", "end":
            table[end] = self._labels.reindex(table[end].fillna(-1).astype(int)).array
        for count in "count", "other_count":
            table[count] = table[count].fillna(0).astype(int)
        table["problem"] = table["problem"].fillna(RARE).where(rows >= 0, UNKNOWN)
        return ranked(names, table, "change")

    def vectors_of(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        """A word's count in each slice, and its vector there, which is NaN where it is too rare."""
        row = self.lexicon.row(word)
        cells = self._cells.iloc[slice(*self._cells["word"].searchsorted([row, row + 1]))]
        counts, kept = np.zeros(len(self.slices), int), cells[cells["row"] >= 0]
        vectors = np.full((len(counts), self.matrix.columns), np.nan, np.float32)
        counts[cells["slice"]] = cells["count"]
        vectors[kept["slice"]] = self._sliced.take(kept["row"].to_numpy())
        return counts, vectors

    def history(self, word: str, k: int = 8) -> pd.DataFrame:
        """A word in each slice. Columns: slice, count, per_million, distance and neighbors.

        The distance is from its shared vector. The `k` neighbours leave out stop words.

        >>> eras.history("power")
        """
        counts, vectors = self.vectors_of(word)
        nearest = [
            content_neighbors(self.slice(label), word, k)["word"].tolist() if held else []
            for label, held in zip(self.slices, ~np.isnan(vectors[:, 0]), strict=True)
        ]
        shared = np.broadcast_to(self[word], vectors.shape)
        return self.sizes[["slice"]].assign(
            count=counts,
            per_million=1e6 * counts / self.sizes["words"],
            distance=1 - paired_cosines(vectors, shared),
            neighbors=pd.Series(nearest),
        )
