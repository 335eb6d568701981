"""Files with one document to a row: Parquet and JSON Lines. Column names match in any case."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semdist.corpus.fields import Cell, cells_of
from semdist.corpus.formats.batches import groups
from semdist.corpus.formats.opening import File
from semdist.corpus.formats.passages import Passage, record_lines
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError

_ROWS_AT_ONCE = 64
_STRINGS = pa.string(), pa.large_string(), pa.string_view()
# Several times the dictionary of a column, beyond which writers store repeated texts in full.
_FIRST_BYTES = 2**22
# In a CirrusSearch dump, each page follows a row that tells the search engine where to put it.
_INDEX_ROW = re.compile(r'\s*\{\s*"index"\s*:\s*\{[^{}]*+\}\s*\}[^\S\n]*+(?:\n|\Z)')
_CIRRUS_LANGUAGE = re.compile(
    r'"language"\s*:\s*"([a-z]{2,3}(?:-[a-z]+)*)"|"wiki"\s*:\s*"([a-z]{2,3})wik'
)


def find_columns(names: Sequence[str], text_column: str | int) -> dict[str, int]:
    """The indices of "text", "id" and "title" among `names`, for those that are there."""
    folded = [name.strip().lower() for name in names]
    wanted = {"text": str(text_column).strip().lower(), "id": "id", "title": "title"}
    indices = {role: folded.index(name) for role, name in wanted.items() if name in folded}
    if text_column in names:
        indices["text"] = names.index(text_column)
    return indices


def lacks_column(names: Sequence[str], text_column: str | int) -> str:
    shown = ", ".join(name[:30] for name in names[:12])
    return f"without a `{text_column}` column (set `text_column` to one of: {shown})"


def read_parquet(
    file: File, text_column: str | int, share: Callable[[int], range] = range
) -> Iterator[Passage]:
    """share: which to read, of so many row groups."""
    with file.seekable() as stream, _parquet_errors(file.name):
        table = pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        columns = _parquet_columns(table.schema_arrow, file.name, text_column)
        names = list(dict.fromkeys(columns.values()))
        types = {column.name: _value_type(column.type) for column in table.schema_arrow}
        # pandas saves an unnamed index as a column.
        others = [n for n in types if n not in names and not n.startswith("__index_level_")]
        others = [name for name in others if _is_scalar(types[name])]
        strings = {name for name in others if types[name] in _STRINGS}
        chosen = list(share(table.num_row_groups))
        for rows in table.iter_batches(_ROWS_AT_ONCE, chosen, names + others, use_threads=False):
            read = dict(zip(rows.schema.names, rows.columns, strict=True))
            roles = zip(*(read[name].to_pylist() for name in columns.values()), strict=True)
            for row, *values in zip(roles, *(_spelled(read[n]) for n in others), strict=True):
                yield passage(
                    dict(zip(columns, row, strict=True)), cells_of(others, values, strings)
                )


def _value_type(column: pa.DataType) -> pa.DataType:
    return column.value_type if pa.types.is_dictionary(column) else column


def _is_scalar(values: pa.DataType) -> bool:
    return values in _STRINGS or pa.types.is_primitive(values) or pa.types.is_decimal(values)


def _spelled(column: pa.Array) -> list[str | None]:
    """A column's values as text. A time with a zone becomes UTC."""
    if pa.types.is_duration(column.type):
        return [None if value is None else str(value) for value in column.to_pylist()]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.cast(pa.large_string()).to_pylist()


def parquet_names(file: File) -> list[str]:
    """The columns of an uncompressed Parquet file."""
    with _parquet_errors(file.name):
        return pq.read_schema(file.raw).names


@contextmanager
def _parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise SemdistError(
            f"{name} is cut short, corrupt or not Parquet ({error}). Fetch it again."
        ) from None


def text_bytes(file: File, text_column: str | int) -> float:
    """About the size of the texts in a Parquet file that can seek, and has a row or more."""
    texts = (row.text.encode() for row in read_parquet(file, text_column))
    first = next(groups(texts, lambda text: len(text) + 100, _FIRST_BYTES))
    table = pq.ParquetFile(file.raw)
    name = _parquet_columns(table.schema_arrow, file.name, text_column)["text"]
    parts = map(table.metadata.row_group, range(table.num_row_groups))
    chunks = (part.column(index) for part in parts for index in range(part.num_columns))
    stated = sum(c.total_uncompressed_size for c in chunks if c.path_in_schema == name)
    # The stated size may count a repeated text once. Otherwise it is a better guide than the
    # number of rows, since the first rows are often the longest.
    if (size := sum(map(len, first))) > 1.25 * sum(map(len, set(first))):
        return max(stated, size * table.metadata.num_rows / len(first))
    return stated


def _parquet_columns(schema: pa.Schema, name: str, text_column: str | int) -> dict[str, str]:
    indices = find_columns(schema.names, text_column)
    if "text" not in indices:
        raise SemdistError(f"{name} is Parquet {lacks_column(schema.names, text_column)}.")
    column_type = schema.field(indices["text"]).type
    if _value_type(column_type) not in (*_STRINGS, pa.null()):
        raise SemdistError(
            f"{name}: its `{text_column}` column holds {column_type}. Save it as strings."
        )
    return {role: schema.names[index] for role, index in indices.items()}


def is_cirrus(head: str) -> bool:
    """Whether JSON Lines that start so are a CirrusSearch dump, or another search engine's."""
    return bool(_INDEX_ROW.match(head))


def cirrus_language(head: str) -> str | None:
    found = _CIRRUS_LANGUAGE.search(head)
    return found[1] or found[2] if found else None


def read_json_lines(
    stream: TextIO, name: str, text_column: str | int, tally: FileTally
) -> Iterator[Passage]:
    index: dict[str, Any] | None = None
    for number, line in enumerate(record_lines(stream, name), 1):
        if line.isspace():
            continue
        previous, index = index, None
        try:
            record = json.loads(line.lstrip("\ufeff"), strict=False)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            if len(record) == 1 and isinstance(record.get("index"), dict):
                index = record["index"]
                continue
            if previous is not None:
                if reason := _not_an_article(previous, record):
                    tally.drop("rows", reason)
                    continue
                record = _article(previous, record, text_column)
            row = _json_row(record, text_column)
        except (ValueError, RecursionError) as error:
            if not line.endswith("\n") and not line.rstrip().endswith("}"):
                raise SemdistError(f"{name} is cut short in line {number:,}.") from None
            tally.malformed("rows", f"on line {number:,}: {error}")
        else:
            yield row
    if index is not None:
        raise SemdistError(f"{name} is cut short: its last index row has no page. Fetch it again.")


def _not_an_article(index: dict[str, Any], record: dict[str, Any]) -> str | None:
    namespace = record.get("namespace")
    # Older dumps also have a row for each namespace's names.
    if index.get("_type") == "namespace" or (isinstance(namespace, int) and namespace != 0):
        return "namespace"
    return None if record.get("content_model", "wikitext") == "wikitext" else "not_wikitext"


def _article(
    index: dict[str, Any], record: dict[str, Any], text_column: str | int
) -> dict[str, Any]:
    """A search engine's record with its id, and a wiki page's without its list of references."""
    if "namespace" in record and isinstance(text := record.get("text") or "", str):
        record = {**record, "text": text.partition("  ^ ")[0]}
        # Other forms of the text would double the store, as fields.
        for key in {"source_text", "opening_text"} - {str(text_column).lower()}:
            record.pop(key, None)
    return {"id": index.get("_id"), **record}


def _json_row(record: dict[str, Any], text_column: str | int) -> Passage:
    values, columns = list(record.values()), find_columns([*record], text_column)
    row = {role: values[index] for role, index in columns.items()}
    if "text" not in row:
        raise ValueError(f"it is {lacks_column([*record], text_column)}")
    if not isinstance(row["text"], str | None):
        raise ValueError(f"its `{text_column}` is not a string")
    others = {
        _name(key) or "": value
        for index, (key, value) in enumerate(record.items())
        # NaN, which is unequal to itself, is how pandas writes a missing value.
        if index not in columns.values() and isinstance(value, str | int | float) and value == value
    }
    strings = [name for name, value in others.items() if isinstance(value, str)]
    spelled = (
        _name(v) if isinstance(v, str) else str(v).lower().removesuffix(".0")
        for v in others.values()
    )
    return passage(row, cells_of([*others], spelled, strings))


def passage(row: dict[str, Any], fields: tuple[Cell, ...]) -> Passage:
    """row: its text, id and title."""
    text, id, title = row.get("text") or "", _name(row.get("id")), _name(row.get("title"))
    return Passage(text, id, title, fields=fields)


def _name(value: Any) -> str | None:
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return None if value in (None, "") else str(value).encode(errors="replace").decode()
