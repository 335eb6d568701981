"""Documents in groups: one for each value of a field, or for each period between some edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.documents import Catalog, Field, to_frame
from semdist.corpus.fields import typed
from semdist.corpus.training import Shard
from semdist.corpus.where import Selection, as_json
from semdist.errors import SemdistError

Edge = int | float | str


def checked_edges(edges: Any) -> list[Edge]:
    """Edges as numbers or as text, with ISO text for dates. Raises unless they rise."""
    if isinstance(edges, str) or not isinstance(edges, Iterable):
        raise SemdistError(f"edges = {edges!r} is not a list, such as [1850, 1900].")
    found = as_json({"an edge": list(edges)})["an edge"]
    if not found or any(edge is None or isinstance(edge, bool) for edge in found):
        raise SemdistError(f"edges = {found!r} must list numbers or dates, such as [1850, 1900].")
    if any(isinstance(edge, str) for edge in found):
        found = list(map(str, found))
    if any(low >= high for low, high in pairwise(found)):
        raise SemdistError(f"edges = {found!r} must rise, since each is the start of a period.")
    return found


@dataclass(frozen=True)
class Grouping:
    """A document's key is its value of a field, or the number of edges that the value has reached.

    starts: for each edge, what selects the documents at or past it.
    """

    catalog: Catalog
    field: Field
    starts: list[Selection]

    @classmethod
    def of(cls, catalog: Catalog, by: str, edges: Sequence[Edge], asker: str = "") -> "Grouping":
        """asker: starts an error's message."""
        field = catalog.field(by, f"{asker}by")
        starts = [Selection.of({by: {"min": edge}}, catalog, f"{asker}edges") for edge in edges]
        return cls(catalog, field, starts)

    @property
    def ordered(self) -> bool:
        typed_order = self.field.type in ("integer", "number", "date")
        return bool(self.starts) or typed_order or self.field.number_type == "integer"

    def read(self, shard: Shard) -> pa.Table:
        """A row for each document that `shard` keeps. Columns: key and value, which may be null."""
        table = self.catalog.read(shard, list(dict.fromkeys([self.field.column, "words"])))
        keys = values = table[0].combine_chunks()
        # Numerals that were saved as text are ordered by value. "1.1" and "1.10" stay apart.
        if (numbers := self.field.number_type) and self.ordered:
            keys = typed(values, numbers)
        if self.starts:
            values = keys
            reached = sum(start.matches(table) for start in self.starts)
            keys = pa.array(reached, mask=values.is_null().to_numpy(zero_copy_only=False))
        return pa.table({"key": keys, "value": values, "words": table["words"]})

    def count(self, shard: Shard) -> pa.Table:
        """A shard's groups, as `merged` gives them."""
        keys, values, words = self.read(shard).columns
        ones = np.ones(len(keys), np.int64)
        rows = {"key": keys, "first": values, "last": values, "documents": ones, "words": words}
        return merged([pa.table(rows)])

    def numbers(self, shard: Shard, groups: pa.Table) -> np.ndarray:
        """For each document that `shard` keeps, its row of `groups`, or -1."""
        rows = pc.index_in(self.read(shard)["key"], groups["key"].combine_chunks())
        return rows.fill_null(-1).to_numpy()


def merged(counts: Iterable[pa.Table]) -> pa.Table:
    """A row for each group in order, and last for the documents without a value, if any.

    Columns: key, first and last (its least and greatest value), documents, words.
    """
    totals = {"first": "min", "last": "max", "documents": "sum", "words": "sum"}
    grouped = pa.concat_tables(counts).group_by("key", use_threads=False)
    table = grouped.aggregate(list(totals.items()))
    columns = {name: table[f"{name}_{total}"] for name, total in totals.items()}
    return pa.table({"key": table["key"], **columns}).sort_by("key")


def labels(groups: pa.Table, edges: Sequence[Edge]) -> pd.Series:
    """Each group's value, or the edge where it starts. The first period has its least value."""
    least = to_frame(groups)["first"]
    if not edges:
        return least
    if is_date := pa.types.is_timestamp(groups["first"].type):
        # Years stay numbers. Other edges are dates, which may name only a month.
        in_years = isinstance(edges[0], int)
        least = least.dt.year.astype("Int64") if in_years else least
    starts = pd.Series(
        pd.to_datetime(tuple(edges), format="ISO8601") if is_date and not in_years else edges
    )
    keys = groups["key"].to_pylist()
    found = [starts[key - 1] if key else own for key, own in zip(keys, least, strict=True)]
    return pd.Series(pd.array(found))


def label_text(label: object) -> str:
    return str(label).removesuffix(" 00:00:00")
