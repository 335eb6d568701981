"""Queries on a spreadsheet's columns, where a bad row is marked and stops no other."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.composition.relations import require_relation
from semdist.composition.text import Text
from semdist.errors import SemdistError
from semdist.query.search import Found, lengths
from semdist.store.matrix import Rows, dense, refuse_dense

Query: TypeAlias = str | Text
Column: TypeAlias = "pd.Series | pd.Index | np.ndarray | list[Any] | tuple[Any, ...]"


def is_batch(*queries: object) -> bool:
    # An array of no dimensions passes for an Iterable, but cannot be iterated.
    return any(
        isinstance(q, Iterable) and not isinstance(q, str | bytes) and getattr(q, "ndim", 1) != 0
        for q in queries
    )


def cells(*queries: object) -> tuple[pd.Index, list[list[Any]]]:
    """The index that columns share, and each one's cells. A single value serves every row."""
    for query in queries:
        if isinstance(query, pd.DataFrame | Mapping) or getattr(query, "ndim", 1) > 1:
            raise SemdistError("A batch is one column, such as table['word'], not a whole table.")
        if isinstance(query, set | frozenset):
            raise SemdistError("A set has no order for the answers to follow. Pass a list.")
    columns = {n: list(q) for n, q in enumerate(queries) if isinstance(q, Iterable) and is_batch(q)}
    if len(sizes := {len(column) for column in columns.values()}) > 1:
        raise SemdistError(f"Columns of {min(sizes):,} and {max(sizes):,} rows cannot be paired.")
    indexes = [query.index for query in queries if isinstance(query, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise SemdistError(
            "The columns have different indexes, so which rows belong together is unclear. Take "
            "them from one table, or pass lists to pair them by position."
        )
    index = indexes[0] if indexes else pd.RangeIndex(sizes.pop())
    return index, [columns.get(n, [query] * len(index)) for n, query in enumerate(queries)]


def cell_text(cell: object) -> str:
    """What was typed into a cell, which pandas may have read as a number or as missing."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    if isinstance(cell, Real):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if cell is None or cell is pd.NA:
        return ""
    raise SemdistError(f"A word or text must be a string, not {cell!r:.60}.")


class Batch:
    """Rows of one or two texts. Results keep the index, and end in `unknown` and `problem`."""

    def __init__(
        self, composer: Composer, queries: Sequence[object], relation: object, skip_unknown: bool
    ) -> None:
        self._composer = composer
        self.index, (*self._columns, relations) = cells(*queries, relation)
        if isinstance(relation, str):
            require_relation(relation)
        self._unknown = [""] * len(self.index)
        self._problems = np.full(len(self.index), "", object)
        self._texts: dict[int, list[Text]] = {}
        for row, (own, *texts) in enumerate(zip(relations, *self._columns, strict=True)):
            try:
                typed = [text if isinstance(text, Text) else cell_text(text) for text in texts]
                self._read(row, typed, cell_text(own) or None, skip_unknown)
            except SemdistError as error:
                self._problems[row] = str(error)

    def _read(
        self, row: int, texts: list[str | Text], relation: str | None, skip_unknown: bool
    ) -> None:
        read = [self._composer.read(text, relation) for text in texts]
        unknown = [self._composer.unknown(text) for text in read]
        self._unknown[row] = ", ".join(dict.fromkeys(word for own in unknown for word in own))
        if not all(self._composer.content(text.tokens) for text in read):
            self._problems[row] = "no words"
        elif any(unknown) and not (skip_unknown and all(map(self._composer.has_word, read))):
            self._problems[row] = "unknown words"
        else:
            self._texts[row] = read

    def similarities(self) -> pd.DataFrame:
        rows = np.array(list(self._texts), np.int64)
        values = np.full(len(self.index), np.nan)
        values[rows] = self._composer.similarities(self._side(0), self._side(1))
        self._problems[rows[np.isnan(values[rows])]] = "no comparable vectors"
        return self._frame({"similarity": values})

    def vectors(self) -> pd.DataFrame:
        rows, vectors = self.directions()
        refuse_dense(len(self.index), vectors.shape[1])
        values = np.full((len(self.index), vectors.shape[1]), np.nan, np.float32)
        values[rows] = dense(vectors)
        names = [f"v{column}" for column in range(values.shape[1])]
        table = pd.DataFrame(values, self.index, names, copy=False)
        return table.assign(unknown=self._unknown, problem=self._problems.tolist())

    def directions(self) -> tuple[np.ndarray, Rows]:
        """The rows that have a vector which is not zero, and those vectors."""
        rows, vectors = np.array(list(self._texts), np.int64), self._composer.vectors(self._side(0))
        zero = lengths(vectors) == 0
        self._problems[rows[zero]] = "zero vector"
        return rows[~zero], vectors[np.flatnonzero(~zero)]

    def tokens(self, row: int) -> Sequence[str]:
        return self._texts[row][0].tokens

    def neighbors(
        self,
        asked: np.ndarray,
        found: Found,
        column: str,
        labels: Sequence[str],
        numbered: bool = False,
    ) -> pd.DataFrame:
        """A row for each neighbour of the `asked` rows, and one for each row that has none."""
        answered = asked[found.queries]
        self._problems[np.setdiff1d(asked, answered)] = "no neighbours"
        blank = np.flatnonzero(self._problems != "")
        order = np.argsort(np.concatenate([answered, blank]), kind="stable")
        rows = np.concatenate([answered, blank])[order]

        def padded(values: Any, missing: Any, dtype: Any) -> np.ndarray:
            return np.concatenate([np.asarray(values, dtype), np.full(len(blank), missing)])[order]

        columns = {
            "query": [self._columns[0][row] for row in rows],
            "rank": pd.array(padded(found.ranks() + 1, np.nan, float), "Int64"),
            column: padded(labels, None, object).tolist(),
            "similarity": padded(found.scores, np.nan, float).astype(np.float32),
        }
        if numbered:
            columns["row"] = pd.array(padded(found.rows, np.nan, float), "Int64")
        return self._frame(columns, rows)

    def _side(self, side: int) -> list[Text]:
        return [texts[side] for texts in self._texts.values()]

    def _frame(self, columns: dict[str, Any], rows: Any = slice(None)) -> pd.DataFrame:
        unknown = np.array(self._unknown, object)[rows].tolist()
        marks = {"unknown": unknown, "problem": self._problems[rows].tolist()}
        return pd.DataFrame(columns | marks, self.index[rows])
