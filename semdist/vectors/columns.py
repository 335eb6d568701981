"""The columns of a spreadsheet, as the arguments of a query."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from semdist.errors import SemdistError

Column: TypeAlias = "pd.Series | pd.Index | np.ndarray | list[Any] | tuple[Any, ...]"
_STRINGS = str, bytes


def is_batch(*queries: object) -> bool:
    for q in queries:
        # An array of no dimensions passes for an Iterable, but cannot be iterated.
        if not isinstance(q, _STRINGS) and isinstance(q, Iterable) and getattr(q, "ndim", 1) != 0:
            return True
    return False


def given_vectors(query: object, width: int, owner: str) -> np.ndarray | None:
    """A query as a float32 vector, or a row for each of several. None if it is text.

    Whole numbers may be words, such as years. They are a vector only in an array of floats, or
    where an array or a list has `width` of them.
    """
    if isinstance(query, _STRINGS) or not isinstance(query, np.ndarray | list | tuple | pd.Series):
        return None
    if isinstance(query, np.ndarray):
        array = query
    else:
        first = next(iter(query), "")
        is_numeric = isinstance(first, Real) or np.ndim(first) == 1
        # Texts may start with a missing one, and NumPy would pad them all to the longest.
        if not is_numeric or any(isinstance(item, str) for item in query):
            return None
        try:
            array = np.array(list(query))
        except ValueError:  # Its items differ in length.
            return None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        return None
    fits = array.shape[-1] == width
    if array.ndim == 1 and not (array is query and array.dtype.kind == "f"):
        fractions = bool((array > np.floor(array)).any())
        if not (fits and fractions if isinstance(query, pd.Series) else fits or fractions):
            return None
    if not fits:
        raise SemdistError(
            f"A vector of {array.shape[-1]:,} numbers cannot be a query of {owner}, whose vectors "
            f"have {width:,}. To look numbers up as words, pass them as strings."
        )
    return array.astype(np.float32, copy=False)


def cells(*queries: object) -> tuple[pd.Index, list[list[Any]]]:
    """The index that columns share, and each one's cells. A single value serves every row."""
    for query in queries:
        if isinstance(query, pd.DataFrame | Mapping) or getattr(query, "ndim", 1) > 1:
            raise SemdistError("A batch is one column, such as table['word'], not a whole table.")
        if isinstance(query, set | frozenset):
            raise SemdistError("A set has no order for the answers to follow. Pass a list.")
    columns = {n: _listed(query) for n, query in enumerate(queries) if is_batch(query)}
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


def _listed(column: Any) -> list[Any]:
    # pandas iterates over a column of strings many times more slowly than it lists it.
    return column.tolist() if isinstance(column, pd.Series | pd.Index) else list(column)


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
