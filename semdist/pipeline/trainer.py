"""A model that is trained by block rotation, as `rotation.rotate` sees it.

A model is cut into P row blocks and P column blocks, and its training data into the P² tiles where
they meet. In step s, row block i meets column block i XOR s. For P = 4, the tiles' steps are:

    0 1 2 3
    1 0 3 2
    2 3 0 1
    3 2 1 0

The tiles of a step share no parameter, so nothing is merged (stratified SGD; Gemulla et al. 2011).
A tile waits only for the tiles before it in its row and its column, and any order that keeps to
this gives the same bytes. A sweep is P steps. A round loads the blocks, runs some sweeps and saves
a checkpoint.

Blocks are loaded and saved in groups of neighbours. The groups follow the same schedule, as the
quarters above do.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log2
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from semdist.pipeline.placement import Demand
from semdist.pipeline.tile_data import TileData
from semdist.store.artifact import Json
from semdist.store.folder import Folder

R = TypeVar("R")
C = TypeVar("C")

MAX_PARTITIONS = 256


def _power_of_two(value: int) -> int:
    if value & (value - 1):
        raise ValueError(f"{value} is not a power of two, such as 4 or 32.")
    return value


Partitions = Annotated[int, Field(ge=1, le=MAX_PARTITIONS), AfterValidator(_power_of_two)]


def partitions_for(work: float, per_tile: float) -> int:
    """The power of two P at which each of the P² tiles has about `per_tile` of `work`."""
    return min(2 ** max(0, round(log2(max(work, 1) / per_tile) / 2)), MAX_PARTITIONS)


class Tile(NamedTuple):
    """Where and when a row meets a column: two blocks, or for `save` two groups.

    `step` counts from 0 through all the sweeps of the round.
    """

    round: int
    step: int
    row: int
    column: int


@dataclass(frozen=True)
class Trainer(ABC, Generic[R, C]):
    """A model that `rotate` trains. It is sent with every task, so it holds settings and paths.

    R and C are its types for one row block and for one column block. They are pickled to travel.

    scratch: the job's scratch folder.
    partitions: P, the number of blocks of each side. It decides the bytes.
    groups: how many groups the blocks formed in each round so far. It must decide no byte.
    spills: whether this round's workers are short of memory for the blocks.
    attempt: tells this run's files from those that a killed run left unflushed.
    """

    scratch: Folder
    partitions: int
    groups: tuple[int, ...] = field(default=(), kw_only=True)
    spills: bool = field(default=False, kw_only=True)
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex, kw_only=True)

    @abstractmethod
    def demand(self, round: int) -> Demand:
        """The time and the memory that the round needs."""

    @abstractmethod
    def load(self, round: int, group: int) -> tuple[list[R], list[C]]:
        """The row blocks and the column blocks of a group, as the round starts."""

    @abstractmethod
    def train(self, tile: Tile, row: R, column: C, records: np.ndarray) -> tuple[R, C]:
        """Train one tile, in place or not, and return its blocks. Threads call this side by side.

        records: the tile's share of `data`, as uint32, which it may change too.
        """

    @abstractmethod
    def save(self, last: Tile, rows: list[R], columns: list[C]) -> Any:
        """Write two groups that met in the round's last step to `checkpoint`. Returns JSON."""

    def data(self, round: int) -> TileData | None:
        """What the round's tiles are trained on, unless the blocks hold that."""
        return None

    def prepare(self, round: int, index: int, item: Any) -> Any:
        """Write the data for one of the round's items to `round_data(round)`; return statistics.

        It may run while the round before is still training, so it cannot use `groups`.
        """
        raise NotImplementedError

    def sweeps(self, round: int) -> int:
        return 1

    def is_durable(self, round: int) -> bool:
        """Whether the round's checkpoint is flushed to disk, so that a killed run resumes there."""
        return True

    def review(self, results: Sequence[Json]) -> str:
        """A few words for the progress bar on the rounds so far. To stop training, raise."""
        return ""

    def after(self, results: Sequence[Json]) -> Self:
        """This trainer, able to read the checkpoint of the last of these rounds."""
        return replace(self, groups=tuple(len(result["saved"]) for result in results))

    def checkpoint(self, round: int) -> Folder:
        """A killed run may have left files of this round for another number of groups."""
        folder = self.scratch / f"round-{round}" / f"groups-{self.groups[round]}"
        return folder if self.is_durable(round) else self._unflushed(folder)

    def round_data(self, round: int) -> Folder:
        return self._unflushed(self.scratch / f"round-data-{round}")

    def reports(self, round: int) -> Folder:
        """Where the round's progress is noted."""
        return self.round_data(round) / "progress"

    def _unflushed(self, folder: Folder) -> Folder:
        """A crash may cut its files short, so each attempt has a folder of its own."""
        return replace(folder / self.attempt, durable=False)

    def blocks_in(self, round: int, group: int) -> range:
        size = self.partitions // self.groups[round]
        return range(group * size, (group + 1) * size)
