"""A document's fields: cells as they are read, and the one type that each field has in a corpus."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from semdist.files.cells import MISSING, folded

MAX_CELL_CHARACTERS = 10_000
MAX_FIELDS = 1_000

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}(\.0+)?")
_NUMBER = re.compile(r"[-+]?(([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|inf)")
_PADDED = re.compile(r"0[0-9]")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?")


class Cell(NamedTuple):
    """One field of one document. is_string: whether its file says so, as Parquet and JSON can."""

    name: str
    value: str
    is_string: bool = False


CELLS = pa.list_(
    pa.struct([("name", pa.string()), ("value", pa.string()), ("is_string", pa.bool_())])
)


def cells_of(
    names: Sequence[str], values: Iterable[str | None], strings: Collection[str] = ()
) -> tuple[Cell, ...]:
    """A row's named cells that are not blank. strings: the names whose values are strings."""
    return tuple(
        Cell(name, text, given in strings)
        for given, name, value in zip(names, _distinct(tuple(names)), values, strict=False)
        if name and value and (text := value.strip())
    )


@lru_cache(256)
def _distinct(names: tuple[str, ...]) -> list[str]:
    """The second of two columns that differ at most in case becomes NAME_2, and so on."""
    found: dict[str, str] = {}
    for given in map(str.strip, names):
        name, number = given, 1
        while folded(name) in found:
            name = f"{given}_{(number := number + 1)}"
        found[folded(name)] = given and name
    return list(found.values())


def free_name(name: str, taken: Collection[str]) -> str:
    """A field's column in a table, which gives way to a column of the same name."""
    return free_name(f"{name}_field", taken) if name in taken else name


def _boolean(text: str) -> bool:
    return bool(["false", "true"].index(text.lower()))


def _integer(text: str) -> int:
    return int(_matching(_INTEGER, text).partition(".")[0])


def _number(text: str) -> float:
    return float(_matching(_NUMBER, text))


def _date(text: str) -> datetime:
    when = datetime.fromisoformat(_matching(_DATE, text))
    return when.astimezone(UTC).replace(tzinfo=None) if when.tzinfo else when


def _matching(pattern: re.Pattern[str], text: str) -> str:
    if not pattern.fullmatch(text):
        raise ValueError(text)
    return text


TYPES: dict[str, tuple[pa.DataType, Callable[[str], Any]]] = {
    "boolean": (pa.bool_(), _boolean),
    "integer": (pa.int64(), _integer),
    "number": (pa.float64(), _number),
    "date": (pa.timestamp("us"), _date),
    "text": (pa.string(), str),
}
"""A field has the first of these that fits all its values. Each has a parser."""


def parse(text: str, type: str) -> Any:
    """Raises ValueError if a cell is not of the type. "NA" and the like are missing, or text."""
    try:
        return None if type != "text" and text.lower() in MISSING else TYPES[type][1](text)
    except OverflowError:
        raise ValueError(text) from None


def typed(texts: pa.Array, type: str) -> pa.Array:
    if type == "text":
        return texts
    encoded = texts.dictionary_encode()
    values = [parse(text, type) for text in encoded.dictionary.to_pylist()]
    return pa.array(values, TYPES[type][0]).take(encoded.indices)


@dataclass
class Evidence:
    """What some of a field's cells say about its name and type. It is JSON, as a dict.

    misfits: for each type that is ruled out, the first value that does not fit it.
    padded: whether a number has a leading zero, as codes do.
    position: the most cells that precede it in a row, which orders the fields as columns are.
    """

    spellings: list[str] = field(default_factory=list)
    misfits: dict[str, str] = field(default_factory=dict)
    has_value: bool = False
    only_strings: bool = True
    padded: bool = False
    position: int = -1

    @classmethod
    def of(cls, name: str, values: Iterable[str], only_strings: bool) -> "Evidence":
        values = [value for value in values if value.lower() not in MISSING]
        misfits = {}
        for type, (_, parser) in TYPES.items():
            for value in values:
                try:
                    parser(value)
                except (ValueError, OverflowError):
                    misfits[type] = value[:50]
                    break
        padded = "number" not in misfits and any(map(_PADDED.match, values))
        return cls([name], misfits, bool(values), only_strings, padded)

    def add(self, later: "Evidence") -> None:
        self.spellings = sorted({*self.spellings, *later.spellings})
        self.misfits = later.misfits | self.misfits
        self.has_value |= later.has_value
        self.only_strings &= later.only_strings
        self.padded |= later.padded
        self.position = max(self.position, later.position)

    @property
    def name(self) -> str:
        """In lower case, if the files disagree."""
        return self.spellings[0].lower() if self.spellings[1:] else self.spellings[0]

    @property
    def type(self) -> str:
        if not self.has_value:
            return "text"
        candidates = ["date", "text"] if self.only_strings or self.padded else TYPES
        return next(type for type in candidates if type not in self.misfits)
