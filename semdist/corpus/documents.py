"""Reading each document's id, title, file and fields, in a stage's tasks and in queries."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.fields import TYPES, free_name
from semdist.corpus.training import SHARD_INPUTS, Shard, training_shards
from semdist.errors import NotFoundError
from semdist.files.cells import folded
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder

DOCUMENTS_STAGE = "corpus.documents"
DOCUMENT_INPUTS = {**SHARD_INPUTS, "documents": DOCUMENTS_STAGE}
FIELDS_FILE = "fields.json"
STANDARD = {"id": "text", "title": "text", "file": "text", "words": "integer"}
"""The columns that every document has, with their types."""
_KEPT_BYTES = 2**25


class Field(NamedTuple):
    """name: as the files spell it. column: that, unless it is one of STANDARD.

    type: one of TYPES. misfits: for each type that is ruled out, a value that does not fit it.
    """

    name: str
    column: str
    type: str
    misfits: dict[str, str]

    @property
    def number_type(self) -> str | None:
        """For text that has only numerals, such as "03" or JSON's "1950": integer or number."""
        if self.type != "text" or not self.misfits or "number" in self.misfits:
            return None
        return "number" if "integer" in self.misfits else "integer"


def part_name(shard: int) -> str:
    return f"documents/{shard:05}.parquet"


@dataclass(frozen=True)
class Catalog:
    """The "documents" artifact, read one shard at a time. It is small enough to send to a task.

    folder: None for a build from before 0.4.0, which has only the ids and titles in its shards.
    """

    folder: Folder | None

    @cached_property
    def fields(self) -> list[Field]:
        return [Field(*row) for row in self.folder.read_json(FIELDS_FILE)] if self.folder else []

    @cached_property
    def schema(self) -> pa.Schema:
        """The STANDARD columns, and then the fields."""
        types = STANDARD | {field.column: field.type for field in self.fields}
        return pa.schema([(column, TYPES[type][0]) for column, type in types.items()])

    def field(self, name: str, asker: str) -> Field:
        """A field or a STANDARD column, by its name in any case. asker: names it in an error."""
        known = [*self.fields, *(Field(n, n, type, {}) for n, type in STANDARD.items())]
        for spell in str, folded:
            for field in known:
                if spell(str(name)) in (spell(field.name), spell(field.column)):
                    return field
        listed = ", ".join(f"{field.name} ({field.type})" for field in self.fields)
        remedy = "Fields come from a table's other columns, and from [corpus] path_fields."
        if not self.folder:
            remedy = "This build was made before semdist kept fields. Build again."
        raise NotFoundError(
            f"{asker}: the documents have no field {name!r}. "
            + (f"They have {listed}, and " if listed else "They have only ")
            + f"id, title, file and words. {'' if listed else remedy}".rstrip()
        )

    def read(self, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
        """A row for each document that `shard` keeps, in the order of `shard.tokens()`."""
        schema = pa.schema(map(self.schema.field, columns or self.schema.names))
        if self.folder:
            table = self.folder.read_table(part_name(shard.index), schema.names)
            return table.filter(shard.kept()) if shard.split else table
        table = shard.documents(["id", "title", "words"])
        return table.append_column("file", pa.nulls(len(table))).select(schema.names).cast(schema)


@dataclass(frozen=True)
class TrainingDocuments:
    """The documents that a build's models were trained on, in the order of the models' rows."""

    catalog: Catalog
    shards: list[Shard]

    @classmethod
    def of(cls, inputs: Mapping[str, Artifact]) -> "TrainingDocuments":
        """From the artifacts in the roles of DOCUMENT_INPUTS."""
        folder = inputs["documents"].folder if "documents" in inputs else None
        return cls(Catalog(folder), training_shards(inputs))

    @property
    def described(self) -> list[str]:
        """The columns with which a query's result names a document."""
        return ["id", "title", *(field.column for field in self.catalog.fields)]

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (self.catalog.read(shard, columns) for shard in self.shards)

    def read(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """These columns of every document, in memory."""
        return to_frame(pa.concat_tables(self.tables(columns)))

    def describe(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """The `described` columns of these rows, or of all."""
        if rows is None:
            return self.read(self.described)
        starts = np.cumsum([0, *(int(shard.kept().sum()) for shard in self.shards)])
        owners = np.searchsorted(starts, rows, "right") - 1
        indices = np.array([shard.index for shard in self.shards])
        return self.describe_in(indices[owners], rows - starts[owners])

    def describe_in(self, shards: np.ndarray, positions: np.ndarray) -> pd.DataFrame:
        """The same, given each document's shard by its index, and its position in that shard."""
        tables = [self.catalog.schema.empty_table().select(self.described)]
        for index in np.unique(shards).tolist():
            tables.append(self._described_in(index).take(positions[shards == index]))
        return to_frame(pa.concat_tables(tables).take(shards.argsort(kind="stable").argsort()))

    def _described_in(self, index: int) -> pa.Table:
        """A shard's `described` columns. Some are kept, as reading them would slow each search."""
        if (table := self._kept.get(index)) is None:
            shard = next(shard for shard in self.shards if shard.index == index)
            table = self.catalog.read(shard, self.described)
            if sum(kept.nbytes for kept in list(self._kept.values())) > _KEPT_BYTES:
                self._kept.clear()
            self._kept[index] = table
        return table

    @cached_property
    def _kept(self) -> dict[int, pa.Table]:
        return {}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers and booleans keep their type where some are missing."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return table.to_pandas(types_mapper=nullable.get)


def with_fields(result: pd.DataFrame, described: pd.DataFrame) -> pd.DataFrame:
    """A query's result, followed row by row by the fields of some `described` documents."""
    fields = described.drop(columns=["id", "title"]).set_axis(result.index)
    taken = {*result.columns, *fields.columns}
    fields.columns = [free_name(name, taken) if name in result else name for name in fields.columns]
    return pd.concat([result, fields], axis=1)


def with_source(result: pd.DataFrame, described: pd.DataFrame) -> pd.DataFrame:
    """As `with_fields`, after the columns document, which is its id, and title."""
    named = result.assign(document=described["id"].array, title=described["title"].array)
    return with_fields(named, described)


class DocumentRows:
    """The base of a query object that has a row or a column for each training document."""

    open_documents: Callable[[], TrainingDocuments]
    """Set by the build that it is opened from."""

    @cached_property
    def training_documents(self) -> TrainingDocuments:
        return self.open_documents()
