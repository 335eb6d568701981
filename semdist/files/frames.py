"""A DataFrame as the file that its owner might have saved, so that one reader serves both."""

import csv
import re
from itertools import chain, count

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from semdist.files.cells import is_number

# A file is shared among tasks by its row groups.
_GROUP_ROWS = 1000
_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)


def tsv_name(frame: pd.DataFrame, default: str, taken: list[str]) -> str:
    """A file name from its attrs["name"], numbered if that is in `taken`, to which it is added."""
    taken.append(stem := re.sub(r"[^\w-]+", "-", str(frame.attrs.get("name", default))))
    return f"{stem}-{taken.count(stem)}.tsv" if taken.count(stem) > 1 else f"{stem}.tsv"


def as_tsv(frame: pd.DataFrame) -> bytes:
    """With the index if it has a name, and without a header if the columns are only numbered."""
    index = any(name is not None for name in frame.index.names)
    header = index or not pd.api.types.is_integer_dtype(frame.columns)
    # Quoted, so that no text is taken for a comment.
    return frame.to_csv(
        sep="\t", index=index, header=header, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    ).encode()


def as_spreadsheet(frame: pd.DataFrame, delimiter: str) -> bytes:
    """Without the index. A text that a spreadsheet would run as a formula gets a leading `'`."""

    def inert(cell: object) -> object:
        runs = isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell)
        return f"'{cell}" if runs else cell

    safe = frame.map(inert).rename(columns=inert)
    return safe.to_csv(sep=delimiter, index=False, lineterminator="\n").encode()


def with_distinct_names(frame: pd.DataFrame) -> pd.DataFrame:
    """For Parquet, which has each name once: a second column `note` becomes `note_2`."""
    names: list[str] = []
    for name in frame.columns:
        numbered = chain([name], (f"{name}_{number}" for number in count(2)))
        names.append(next(free for free in numbered if free not in names))
    return frame.set_axis(names, axis=1)


def as_parquet(frame: pd.DataFrame) -> bytes:
    """A corpus with a document a row. Unless a column is `id`, a unique index gives the ids."""
    index = frame.index
    levels = [(name, index.get_level_values(at)) for at, name in enumerate(index.names)]
    arrays = {str(name): _array(values) for name, values in levels if name is not None}
    arrays |= {str(name): _array(values) for name, values in frame.items()}
    if "id" not in map(str.lower, arrays) and index.is_unique:
        arrays["id"] = pa.array(map(str, index), pa.string())
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(arrays), sink, row_group_size=_GROUP_ROWS)
    return sink.getvalue().to_pybytes()


def _array(values: pd.Series | pd.Index) -> pa.Array:
    if isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        values = values.astype("string")
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:
        # A spreadsheet's column may mix numbers with texts.
        return pa.array(values.astype("string"), from_pandas=True)
