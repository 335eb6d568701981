"""Selecting documents by their fields. A `where` is data, and is never evaluated as code."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.documents import Catalog, Field
from semdist.corpus.fields import parse, typed
from semdist.corpus.training import Shard
from semdist.errors import SemdistError
from semdist.store.artifact import Json

Where: TypeAlias = Mapping[str, Any]
"""For each field: a value, a list of values, or {"min": ..., "max": ...}, which includes both."""

_EXAMPLE = '{"party": ["Whig", "Republican"], "year": {"min": 1900}}'
_EXAMPLES = {"boolean": "true", "number": "12.5", "date": "2020-12-31"}
_PERIOD = re.compile(r"\d{4}(-(0[1-9]|1[0-2]))?")
# Numbers with a comma, and dates that do not start with the year.
_LOCAL_FORMS = {"number": r"[-+]?[\d. ]+,[\d,.]+", "date": r"\d\d?[-./ ]+\w+[-./ ]+\d+\b.*"}
_LISTED = 20


def as_json(where: object) -> Json:
    """A checked `where`, with lists for its collections and ISO text for its dates."""
    if not isinstance(where, Mapping):
        raise SemdistError(f"{where!r} is not a table of fields, such as {_EXAMPLE}.")
    return {name: _condition(name, wanted) for name, wanted in where.items()}


def _condition(name: str, wanted: Any) -> Any:
    if isinstance(wanted, Mapping):
        if not wanted or wanted.keys() - {"min", "max"} or all(v is None for v in wanted.values()):
            raise SemdistError(f"a range of {name} takes min, max or both, not {dict(wanted)!r}.")
        return {end: _value(name, bound) for end, bound in wanted.items() if bound is not None}
    if isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes):
        values = [_value(name, value) for value in wanted]
        return sorted(values, key=str) if isinstance(wanted, set | frozenset) else values
    return _value(name, wanted)


def _value(name: str, value: Any) -> str | float | None:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or (str(value) in ("nan", "NaT", "<NA>") and not isinstance(value, str)):
        return None
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return value.isoformat()
    if not isinstance(value, str | int | float) or value in (math.inf, -math.inf):
        raise SemdistError(f"{name} = {value!r} is no text, finite number, date or boolean.")
    return value


@dataclass(frozen=True)
class Selection:
    """A `where` on one corpus's documents. A document must meet all of its conditions.

    asker: what an error calls it.
    """

    catalog: Catalog
    conditions: list[tuple[Field, Any]]
    asker: str

    @classmethod
    def of(cls, where: Where | None, catalog: Catalog, asker: str = "where") -> "Selection":
        """Raises SemdistError for an unknown field, or a value that is not of its field's type."""
        try:
            plain = as_json({} if where is None else where)
        except SemdistError as error:
            raise SemdistError(f"{asker}: {error}") from None
        found = cls(catalog, [(catalog.field(name, asker), plain[name]) for name in plain], asker)
        found.matches(catalog.schema.empty_table())
        return found

    def mask(self, shard: Shard) -> np.ndarray:
        """Bool: which of the documents that `shard` keeps are selected."""
        return self.matches(self.catalog.read(shard, self._columns or ["words"]))

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(field.column for field, _ in self.conditions))

    def matches(self, table: pa.Table) -> np.ndarray:
        """As `mask`, for documents whose fields are already read."""
        chosen = np.ones(len(table), bool)
        for field, wanted in self.conditions:
            column = table[field.column].combine_chunks()
            if isinstance(wanted, dict):
                chosen &= self._within(field, column, wanted)
            else:
                chosen &= self._among(field, column, wanted if type(wanted) is list else [wanted])
        return chosen

    def _among(self, field: Field, column: pa.Array, wanted: list[Any]) -> np.ndarray:
        chosen = _true(column.is_null()) & (None in wanted)
        values = [value for value in wanted if value is not None]
        as_numbers = bool(values) and all(type(value) in (int, float) for value in values)
        column, values = self._comparable(field, column, values, as_numbers)
        if field.type == "date":
            for length in set(map(len, values)):
                starts = pc.utf8_slice_codeunits(column, 0, length)
                chosen |= _true(pc.is_in(starts, pa.array(values)))
        elif values:
            chosen |= _true(pc.is_in(column, pa.array(values, column.type)))
        return chosen

    def _within(self, field: Field, column: pa.Array, bounds: Json) -> np.ndarray:
        if field.type == "text" and not field.number_type:
            for bound in bounds.values():
                self._require_text(field, str(bound))
        column, values = self._comparable(field, column, list(bounds.values()), as_numbers=True)
        chosen = np.ones(len(column), bool)
        for end, bound in zip(bounds, values, strict=True):
            # A date stands for all of its year, month or day.
            own = pc.utf8_slice_codeunits(column, 0, len(bound)) if field.type == "date" else column
            chosen &= _true((pc.greater_equal if end == "min" else pc.less_equal)(own, bound))
        return chosen

    def _require_text(self, field: Field, bound: str) -> None:
        """Text is ordered by its characters: 900 comes after 1900, and 2/1/2019 after 1/1/2020."""
        if not (type := next((type for type in _LOCAL_FORMS if _resembles(bound, type)), None)):
            return
        misfit = field.misfits.get(type)
        cause = f", since it holds {misfit!r}" if misfit else ""
        mend = f", or write all its values like {_EXAMPLES[type]}" if misfit else ""
        raise SemdistError(
            f"{self.asker}: the field {field.name} is text{cause}, so it has no range of {type}s. "
            f"List the values that you want{mend}."
        )

    def _comparable(
        self, field: Field, column: pa.Array, values: list[Any], as_numbers: bool
    ) -> tuple[pa.Array, list[Any]]:
        """A column and some wanted values, with one type. Dates become ISO text.

        as_numbers: whether text that has only numerals is to be compared by their values.
        """
        texts = [str(value).lower() if type(value) is bool else str(value) for value in values]
        kind = field.type
        if as_numbers and field.number_type:
            column, kind = typed(column, field.number_type), field.number_type
        if kind == "text":
            return column, texts
        try:
            if kind == "date":
                return column.cast(pa.string()), list(map(_iso_start, texts))
            if kind == "integer":
                with suppress(ValueError):
                    return column, _parsed(texts, kind)
                column, kind = column.cast(pa.float64(), safe=False), "number"
            return column, _parsed(texts, kind)
        except ValueError:
            shown = values[0] if len(values) == 1 else values
            raise SemdistError(
                f"{self.asker}: the field {field.name} holds {kind}s, such as {_EXAMPLES[kind]}, "
                f"so it cannot be compared with {shown!r}."
            ) from None

    def empty(self, shards: Sequence[Shard], what: str = "no document") -> SemdistError:
        """The error for a selection of nothing, with the values that these shards have."""
        found = {field.column: field for field, _ in self.conditions}.values()
        lines = [f"{field.name} has {self._values(field, shards)}" for field in found]
        asked = " and ".join(f"{field.name} = {wanted!r}" for field, wanted in self.conditions)
        names = ", ".join(field.name for field in self.catalog.fields) or "none"
        return SemdistError(
            f"{self.asker}: {what} has {asked}. {'; '.join(lines)}. The fields are: {names}."
        )

    def _values(self, field: Field, shards: Sequence[Shard]) -> str:
        """The range of a field, or its most frequent values, as far as bounded memory tells."""
        counts: Counter[Any] = Counter()
        ends = set()
        for shard in shards:
            column = self.catalog.read(shard, [field.column])[0].drop_null()
            ends |= set(pc.min_max(column).as_py().values()) - {None}
            for row in pc.value_counts(column).to_pylist():
                counts[row["values"]] += row["counts"]
            counts = Counter(dict(counts.most_common(50 * _LISTED)))
        if not counts:
            return "no values"
        if len(counts) > _LISTED and field.type != "text":
            return f"values from {_shown(min(ends))} to {_shown(max(ends))}"
        listed = ", ".join(map(_shown, sorted(value for value, _ in counts.most_common(_LISTED))))
        return f"the values {listed}{' and others' * (len(counts) > _LISTED)}"


def _true(answers: pa.Array) -> np.ndarray:
    return answers.fill_null(False).to_numpy(zero_copy_only=False)


def _resembles(text: str, type: str) -> bool:
    try:
        return parse(text, type) is not None
    except ValueError:
        return bool(re.fullmatch(_LOCAL_FORMS[type], text))


def _parsed(texts: list[str], type: str) -> list[Any]:
    if None in (values := [parse(text, type) for text in texts]):
        raise ValueError(texts)
    return values


def _iso_start(text: str) -> str:
    """What the ISO text of every moment in a year, month, day or second starts with."""
    if _PERIOD.fullmatch(text):
        return text
    (moment,) = _parsed([text], "date")
    return text if len(text) == len("2020-12-31") else moment.isoformat(" ")


def _shown(value: Any) -> str:
    return repr(value[:50]) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
