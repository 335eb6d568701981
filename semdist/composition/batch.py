"""Queries on a spreadsheet's columns, where a bad row is marked and stops no other."""

from collections.abc import Sequence
from itertools import compress, count, pairwise, repeat, starmap
from operator import contains
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from semdist.composition.arithmetic import SIGNS
from semdist.composition.composer import Composer
from semdist.composition.phrase import Text
from semdist.composition.relations import require_relation
from semdist.composition.texts import Texts
from semdist.errors import SemdistError
from semdist.store.matrix import Rows, dense, refuse_dense
from semdist.vectors.columns import cell_text, cells
from semdist.vectors.lexicon import tokens_in
from semdist.vectors.rows import has_direction, paired_cosines
from semdist.vectors.search import Found

Query: TypeAlias = str | Text


def _blank_column(size: int) -> np.ndarray:
    return np.array([""], object).repeat(size)


class TextColumns:
    """Rows of one or two queries, each a text or a vector.

    Results keep the index, and end in `unknown` and `problem`. In a space that infers vectors,
    `inferred` comes before those.
    """

    def __init__(
        self, composer: Composer, queries: Sequence[object], relation: object, skip_unknown: bool
    ) -> None:
        self._composer = composer
        self._given = [composer.given_vectors(query) for query in queries]
        # The cells of a column of vectors are their row numbers.
        columns = [
            query if vectors is None else range(len(vectors)) if vectors.ndim == 2 else 0
            for query, vectors in zip(queries, self._given, strict=True)
        ]
        self.index, (*self.columns, relations) = cells(*columns, relation)
        if isinstance(relation, str):
            require_relation(relation)
        self.problems = _blank_column(len(self.index))
        self._sides = [side for side, vectors in enumerate(self._given) if vectors is None]
        typed: list[Query] = [""] * (len(self._sides) * len(self.index))
        for place, side in enumerate(self._sides):
            typed[place :: len(self._sides)] = self._typed(self.columns[side], relations)
        self._read(np.arange(len(self.index)), typed, skip_unknown)

    def _typed(self, column: list[Any], relations: list[Any]) -> list[Query]:
        """Each cell as a plain text, or read if it is more. A bad one is marked, and left empty."""
        texts = list(column)
        rows: Sequence[int] = range(len(column))
        if set(map(type, column)) <= {str} and set(map(type, relations)) <= {type(None)}:
            # Few strings may be trees or arithmetic, and the others need no closer look.
            joined = "\n".join(column)
            found = set[int]()
            for sign in filter(joined.__contains__, SIGNS):
                found.update(compress(count(), map(contains, column, repeat(sign))))
            if "(" in joined:
                found |= {n for n, text in enumerate(column) if text.lstrip()[:1] == "("}
            rows = sorted(found)
        for row in rows:
            cell, relation = column[row], relations[row]
            try:
                text = cell if isinstance(cell, Text) else cell_text(cell)
                texts[row] = self._parsed(text, None if relation is None else cell_text(relation))
            except SemdistError as error:
                texts[row], self.problems[row] = "", self.problems[row] or str(error)
        return texts

    def _parsed(self, text: Query, relation: str | None) -> Query:
        self._composer.require_prose(text)
        return self._composer.read(text, relation) if relation else self._composer.as_tree(text)

    def _read(self, rows: np.ndarray, typed: list[Query], skip_unknown: bool) -> None:
        """typed: for each of these rows in turn, the text of each side that has texts."""
        composer, shape = self._composer, (len(rows), len(self._sides))
        texts = composer.read_all(typed)
        usable, is_content = texts.usable, composer.is_content(texts)
        self.unknown, self.unknown_words = self._named(rows, texts, ~usable)
        self._marks, self.inferred_words = {}, composer.inferred(texts.tokens)
        if composer.space.can_infer:
            marked = np.fromiter(map(set(self.inferred_words).__contains__, texts.tokens), bool)
            self._marks["inferred"] = self._named(rows, texts, marked)[0]
        self._marks |= {"unknown": self.unknown, "problem": self.problems}
        self._mark(rows[~texts.having(is_content).reshape(shape).all(axis=1)], "no words")
        if meaningful := composer.meaningful:
            covered = meaningful.covered(texts.under(meaningful.invents))
            refused = rows[~covered.reshape(shape).all(axis=1)]
            self.unknown[refused] = self._named(rows, texts, is_content)[0][refused]
            if composer.space.can_infer:
                self._marks["inferred"][refused] = ""
            self._mark(refused, "unknown words")
        lacking = ~texts.having(usable & is_content) if skip_unknown else texts.having(~usable)
        self._mark(rows[lacking.reshape(shape).any(axis=1)], "unknown words")
        for vectors in (vectors for vectors in self._given if vectors is not None):
            finite = np.broadcast_to(np.isfinite(vectors).all(axis=-1), shape[:1])
            self._mark(rows[~finite], "not finite")
        answered = self.problems[rows] == ""
        self._rows, self._texts = rows[answered], texts.take(answered.repeat(shape[1]))

    def _named(
        self, rows: np.ndarray, texts: Texts, marked: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """Each row's marked tokens as one string, and the distinct ones of all rows."""
        owners, tokens = texts.occurrences(marked)
        owners //= len(self._sides)
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        spans = starmap(slice, pairwise([*firsts.tolist(), len(tokens)]))
        column = _blank_column(len(self.index))
        column[rows[owners[firsts]]] = [", ".join(dict.fromkeys(tokens[span])) for span in spans]
        return column, list(dict.fromkeys(tokens))

    def _mark(self, rows: np.ndarray, problem: str) -> None:
        self.problems[rows[self.problems[rows] == ""]] = problem

    def _vectors(self, side: int) -> Rows:
        """One side's vectors for the rows that are answered. Any other side must have vectors."""
        if (given := self._given[side]) is None:
            return self._composer.vectors(self._texts)
        return np.broadcast_to(given, (len(self.index), given.shape[-1]))[self._rows]

    def array(self, missing: float) -> np.ndarray:
        """Float32, with a row for each query, which is all `missing` if it has no vector."""
        refuse_dense(len(self.index), self._composer.width)
        rows, vectors = self.directions()
        if len(rows) == len(self.index):
            return dense(vectors)
        values = np.full((len(self.index), vectors.shape[1]), missing, np.float32)
        values[rows] = dense(vectors)
        return values

    def vectors(self) -> pd.DataFrame:
        values = self.array(np.nan)
        names = [f"v{column}" for column in range(values.shape[1])]
        table = pd.DataFrame(values, self.index, names, copy=False)
        return table.assign(**{name: column.tolist() for name, column in self._marks.items()})

    def directions(self) -> tuple[np.ndarray, Rows]:
        """The rows that have a vector which is not zero, and those vectors."""
        rows, vectors = self._rows, self._vectors(0)
        if (kept := has_direction(vectors)).all():
            return rows, vectors
        self.problems[rows[~kept]] = "zero vector"
        return rows[kept], vectors[np.flatnonzero(kept)]

    def texts(self) -> tuple[np.ndarray, Sequence[Query]]:
        """The rows that can be answered, and their texts, side by side."""
        if len(self._sides) < len(self._given):
            raise SemdistError("This model gives tensors, which cannot be compared with vectors.")
        return self._rows, self._texts.given

    def own_rows(self, asked: np.ndarray) -> list[list[int]]:
        """The rows in the space of the words of each text that is `asked`. A vector has none."""
        if not self._sides:
            return [[] for _ in asked]
        units = self._texts.units
        rows, bounds = self._texts.rows[units.rows].tolist(), units.bounds.tolist()
        return [rows[bounds[n] : bounds[n + 1]] for n in np.searchsorted(self._rows, asked)]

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
        self.problems[np.setdiff1d(asked, answered)] = "no neighbours"
        blank = np.flatnonzero(self.problems != "")
        order = np.argsort(np.concatenate([answered, blank]), kind="stable")
        rows = np.concatenate([answered, blank])[order]

        def padded(values: Any, missing: Any, dtype: Any) -> np.ndarray:
            return np.concatenate([np.asarray(values, dtype), np.full(len(blank), missing)])[order]

        columns = {
            "query": [self.columns[0][row] for row in rows],
            "rank": pd.array(padded(found.ranks() + 1, np.nan, float), "Int64"),
            column: padded(labels, None, object).tolist(),
            "similarity": padded(found.scores, np.nan, float).astype(np.float32),
        }
        if numbered:
            columns["row"] = pd.array(padded(found.rows, np.nan, float), "Int64")
        return self._frame(columns, rows)

    def _frame(self, columns: dict[str, Any], rows: Any = slice(None)) -> pd.DataFrame:
        marks = {name: column[rows].tolist() for name, column in self._marks.items()}
        return pd.DataFrame(columns | marks, self.index[rows])


class Pairs(TextColumns):
    """Rows of two queries, to be compared."""

    def _read(self, rows: np.ndarray, typed: list[Query], skip_unknown: bool) -> None:
        """A pair of stored words needs no reading, which would take most of its time."""
        words = np.full((len(rows), 2), -1)
        if len(self._sides) == 2 and self._composer.keeps_words:
            plain: list[Any] = typed
            if set(map(type, typed)) != {str}:
                plain = [text if isinstance(text, str) else "" for text in typed]
            words = self._composer.space.lexicon.stored_rows(plain).reshape(-1, 2)
        are_words = (words[:, 0] >= 0) & (words[:, 1] >= 0)
        self._word_pairs, self._words = rows[are_words], words[are_words]
        others = list(compress(typed, (~are_words).repeat(len(self._sides)).tolist()))
        super()._read(rows[~are_words], others, skip_unknown)

    def similarities(self) -> pd.DataFrame:
        values = np.full(len(self.index), np.nan)
        if len(self._sides) == 2:
            values[self._word_pairs] = self._composer.space.search.pairs(self._words)
            values[self._rows] = self._composer.cosines(self._texts)
        else:
            values[self._rows] = paired_cosines(dense(self._vectors(0)), dense(self._vectors(1)))
        self._mark(np.flatnonzero(np.isnan(values)), "no comparable vectors")
        return self._frame({"similarity": values})


class Documents(TextColumns):
    """Texts from the wild. What only looks like a tree or like arithmetic is read as prose."""

    def __init__(self, composer: Composer, texts: object, relation: object) -> None:
        self.broken_trees: list[str] = []
        super().__init__(composer, [texts], relation, skip_unknown=True)

    def _typed(self, column: list[Any], relations: list[Any]) -> list[Query]:
        """A cell that is no text at all, such as a list of tokens, is an error."""
        texts = [cell if isinstance(cell, str | Text) else cell_text(cell) for cell in column]
        return super()._typed(texts, relations)

    def _parsed(self, text: Query, relation: str | None) -> Query:
        if relation:
            return self._composer.read(text, relation)
        try:
            return self._composer.as_tree(text)
        except SemdistError:
            self.broken_trees.append(str(text))
            return Text(tokens_in(self._composer.split([str(text)])[0]))
