"""The vocabulary dealt into buckets, and blocks of word rows moved from one deal to the next.

Each run of P words, by frequency rank, gives one word to every bucket, so buckets carry even
work. Under `deal` a word's slot in its bucket is its id // P, and ids past the last word pad the
last run.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from semdist.pipeline.job import Job, Task
from semdist.store import matrix
from semdist.store.artifact import Json
from semdist.store.folder import Folder

SIDES = "vectors", "outputs"
"""The stored names of a model's rows and of its columns."""
PART_CELLS = 2**23
_EVEN_RUNS = 8
_LEAST_SHARE = 0.25


def deal(words: int, partitions: int, *seed: int) -> np.ndarray:
    """Each id's bucket, int32."""
    runs = np.tile(np.arange(partitions, dtype=np.int32), (-(-words // partitions), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()


def deal_by_mass(mass: np.ndarray, partitions: int, *seed: int) -> np.ndarray:
    """Each id's bucket, int32, such that the buckets have about the same `mass`.

    The first runs are dealt as by `deal`. A bucket that drew heavy words there gets fewer of the
    later ones, so buckets differ in size, and a word's slot is its rank among its bucket's ids.
    """
    places = deal(len(mass), partitions, *seed)[: len(mass)]
    head = min(len(mass), _EVEN_RUNS * partitions)
    room = mass.sum() / partitions - np.bincount(places[:head], mass[:head])
    # A bucket that one word overfills still needs others, to draw negatives from.
    room = np.maximum(room, _LEAST_SHARE * mass[head:].sum() / partitions)
    if room.any():
        shifts = np.random.default_rng([*seed, 1]).random(-(-len(mass) // partitions))
        points = (places + np.repeat(shifts, partitions)[: len(mass)])[head:] / partitions
        places[head:] = np.searchsorted(np.cumsum(room)[:-1] / room.sum(), points, side="right")
    return places


class Group(NamedTuple):
    """The ids of some buckets, one bucket after another, and the buckets' bounds among them."""

    ids: np.ndarray
    starts: np.ndarray


class Deal(NamedTuple):
    """buckets, slots: each id's bucket and its place there. whole: all the buckets."""

    buckets: np.ndarray
    slots: np.ndarray
    whole: Group

    @classmethod
    def of(cls, buckets: np.ndarray, partitions: int) -> "Deal":
        # NumPy sorts 16-bit keys by radix.
        ids = np.argsort(buckets.astype(np.uint16), kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(buckets, minlength=partitions)))
        slots = np.empty(len(ids), np.int32)
        slots[ids] = np.arange(len(ids)) - starts[buckets[ids]]
        return cls(buckets, slots, Group(ids, starts))

    def group(self, index: int, fold: int) -> Group:
        """Group `index`, where each has `fold` buckets."""
        starts = self.whole.starts[index * fold : (index + 1) * fold + 1]
        return Group(self.whole.ids[starts[0] : starts[-1]], starts - starts[0])


def send(folder: Folder, name: str, ids: np.ndarray, rows: np.ndarray, to: np.ndarray) -> None:
    """Write the rows of the words `ids`, in one piece for each receiver; `to` maps id to that."""
    receivers = to[ids]

    def piece(receiver: int) -> dict[str, object]:
        chosen = receivers == receiver
        values = pa.FixedSizeListArray.from_arrays(rows[chosen].ravel(), rows.shape[1])
        return {"id": ids[chosen], "row": values}

    folder.write_pieces(name, map(piece, range(to.max() + 1)))


def pieces(
    folder: Folder, prefix: str, senders: int, receiver: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The ids and rows that each of the files `prefix`-0, -1, ... holds for one receiver."""
    for sender in range(senders):
        piece = folder.read_piece(f"{prefix}-{sender}", receiver)
        rows = piece["row"].flatten().to_numpy().reshape(-1, piece["row"].type.list_size)
        yield piece["id"].to_numpy(), rows


def send_result(
    folder: Folder, block: int, ids: np.ndarray, rows: np.ndarray, words: int, name: str
) -> None:
    """Hand a finished block of the matrix `name` to `write_results`, less its padding words."""
    real = ids < words
    parts = np.arange(words) // _part_rows(rows.shape[1])
    send(folder, f"result-{name}-{block}", ids[real], rows[real], parts)


def write_results(job: Job, folder: Folder, partitions: int, shape: tuple[int, int]) -> Json:
    """Gather the finished blocks into the artifact's row parts. Returns each side's layout."""
    parts, layouts = range(-(-shape[0] // _part_rows(shape[1]))), {}
    for name in SIDES:
        write = partial(_write_part, folder, name, partitions)
        layouts[name] = matrix.layout(job.map(f"gather {name}", write, parts), shape[1])
    return layouts


def _part_rows(width: int) -> int:
    return max(1, PART_CELLS // width)


def _write_part(folder: Folder, name: str, senders: int, task: Task, part: int) -> matrix.Part:
    sent = pieces(folder, f"result-{name}", senders, part)
    ids, rows = map(np.concatenate, zip(*sent, strict=True))
    return matrix.write_part(task.out, f"{part:05}", rows[np.argsort(ids)], name)
