"""A DataFrame as the file that its owner might have saved, so that one reader serves both."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from semdist.files.cells import is_number

# A file is shared among tasks by its row groups.
_GROUP_ROWS = 1000
_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)


def as_tsv(frame: pd.DataFrame) -> bytes:
    """With the index if it has a name, and without a header if the columns are only numbered."""
    index = any(name is not None for name in frame.index.names)
    header = index or not pd.api.types.is_integer_dtype(frame.columns)
    return frame.to_csv(sep="\t", index=index, header=header, lineterminator="\n").encode()


def as_spreadsheet(frame: pd.DataFrame, delimiter: str) -> bytes:
    """Without the index. A text that a spreadsheet would run as a formula gets a leading `'`."""

    def inert(cell: object) -> object:
        runs = isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell)
        return f"'{cell}" if runs else cell

    safe = frame.map(inert).rename(columns=inert)
    return safe.to_csv(sep=delimiter, index=False, lineterminator="\n").encode()


def as_parquet(texts: pd.DataFrame | pd.Series) -> bytes:
    """A corpus with a document a row. Unless a column is `id`, a unique index gives the ids."""
    frame = texts.to_frame("text") if isinstance(texts, pd.Series) else texts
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
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:
        # A spreadsheet's column may mix numbers with texts.
        return pa.array(values.astype("string"), from_pandas=True)
