"""How a recipe names a user's table and its columns: `{ path = "pairs.csv", rating = 3 }`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from semdist.files.locations import resolve
from semdist.settings import Settings

Column = str | int
Columns = Column | Annotated[list[Column], Field(min_length=1)]


class OwnFile(Settings):
    """A file, and the columns for those roles whose usual names it lacks."""

    path: str = Field(min_length=1)
    sheet: str | None = None

    @staticmethod
    def of(entry: "str | OwnFile") -> "OwnFile":
        return OwnFile(path=entry) if isinstance(entry, str) else entry

    @property
    def named(self) -> dict[str, Any]:
        return self.model_dump(exclude={"path"}, exclude_none=True)


def located(entry: str | OwnFile, base: Path | None) -> str | OwnFile:
    """The entry, with its path made absolute against `base`."""
    if isinstance(entry, str):
        return resolve(entry, base)
    return entry.model_copy(update={"path": resolve(entry.path, base)})


class PairsFile(OwnFile):
    first: Columns | None = None
    second: Columns | None = None
    rating: Columns | None = None
    rater: Column | None = None
    relation: Column | None = None
    split: Column | None = None
    by: Columns | None = None
    metric: Literal["spearman", "pearson"] | None = None


class ActivationsFile(OwnFile):
    adjective: Column | None = None
    noun: Column | None = None
    phrase: Column | None = None
    participant: Columns | None = None
    voxel: Columns | None = None
    trial: Columns | None = None
    activity: Columns | None = None


class TaskFile(OwnFile):
    text: Column | None = None
    first: Column | None = None
    second: Column | None = None
    label: Column | None = None
    rating: Column | None = None
    split: Column | None = None


class TextsFile(OwnFile):
    text: Column | None = None
