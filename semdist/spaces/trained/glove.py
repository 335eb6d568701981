"""`glove`: a weighted least-squares fit to the log counts, trained by block rotation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import ceil, fsum, isfinite, log2, sqrt
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from semdist.counts.stage import CountsTable, part_name
from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.cost import Cost, Refusal, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.placement import Demand
from semdist.pipeline.reference import REFERENCE
from semdist.pipeline.rotation import rotate
from semdist.pipeline.tile_data import TileData, tile_keys
from semdist.pipeline.trainer import MAX_PARTITIONS, Partitions, Tile, Trainer, partitions_for
from semdist.settings import Seed
from semdist.spaces import word_blocks
from semdist.spaces.alignment import reference_rows
from semdist.spaces.model import loss_curve, require_enough, word_cap
from semdist.spaces.trained.embedding import (
    BESIDE_BLOCK,
    Embedding,
    Vectors,
    diverged,
    require_bounded,
    smaller_blocks,
)
from semdist.spaces.updating import inherit_rows, is_update
from semdist.spaces.word_blocks import SIDES, Assignment, SavedSide
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.words import read_column

# By default a tile has about this many cells, and the vectors that they use stay in the cache.
TILE_CELLS = 100_000
# A round is whole epochs that visit about this many cells.
ROUND_CELLS = 300_000_000
# A tile has at most this many cells, of 8 bytes, and a block this many words.
_MOST_CELLS, _MOST_SLOTS = 64_000_000, 2**24
_ASSIGN, _START, _ORDER = range(3)
# An update runs this share of the epochs, from this share of the learning rate.
_UPDATE_EPOCHS, _UPDATE_RATE = 0.12, 0.5
_STATE = "state.npy"
"""Float32 (2, words, 3): each side's biases and AdaGrad's two sums, for an update to go on from."""


class Glove(Embedding):
    """A word's and a context's vectors have, with their biases, the log count as dot product."""

    kind: ClassVar[str] = "glove"
    version: ClassVar[int] = 2
    # Much of either side alone is noise that the other cancels.
    aligned_by = SIDES
    update_cost: ClassVar[float] = 0.2

    counts: str
    """The `[counts]` table to fit. Its contexts must be the words themselves."""
    dimensions: PositiveInt = 300
    """The length of a vector."""
    epochs: PositiveInt = 25
    """Passes over the non-zero counts."""
    learning_rate: PositiveFloat = 0.1
    """AdaGrad's first rate. It falls in a straight line to nearly 0."""
    x_max: PositiveFloat = 10.0
    """Counts from this one up have the full weight."""
    power: Annotated[float, Field(ge=0, le=1)] = 0.75
    """A smaller count has the weight (count / x_max) ^ power."""
    vectors: Vectors = "sum"
    """Which vectors the space uses: `input`, `output` or their `sum`. A change trains nothing."""
    partitions: Partitions | None = None
    """How many cores can train at once: a power of two. It follows the counts by default."""
    seed: Seed = 0
    """Decides its random choices."""

    def inputs(self) -> dict[str, str]:
        return {"counts": f"counts.{self.counts}", "vocabulary": "vocabulary"}

    def estimate(self, inputs: Sizes) -> Cost:
        counts = inputs["counts"]
        size = counts.matrix(counts.rows, self.dimensions)
        epoch, blocks = self.seconds(counts.cells), self._partitions(counts.cells)
        return Cost(
            size,
            2e-7 * counts.cells + self.epochs * epoch,
            blocks,
            spread=2 * size.bytes,
            blocks=blocks,
            fixed=BESIDE_BLOCK,
            stored=2 * size.bytes,
            scratch=4 * size.bytes + 8 * counts.cells,
            remedy=smaller_blocks(blocks),
            certain=counts.finished,
        )

    def check(self, name: str, inputs: Sizes) -> None:
        counts = inputs["counts"]
        if not CountsTable(**counts.settings).square:
            raise Refusal(
                f"[{name}] needs counts of words with words, which [counts.{self.counts}] are not. "
                "Use a window or the sentence, without `positions` or `context_words`.",
                certain=True,
            )
        caps = word_cap(inputs["vocabulary"])
        require_enough(name, "dimensions", self.dimensions, counts.rows, caps)
        fewest = min(
            max(sqrt(counts.cells / _MOST_CELLS), counts.rows / _MOST_SLOTS), MAX_PARTITIONS
        )
        if (partitions := self._partitions(counts.cells)) < fewest:
            raise Refusal(
                f"[{name}] partitions = {partitions} would give one task too many of the "
                f"{counts.cells:,.0f} counts. Remove it, or set {2 ** ceil(log2(fewest))} or more: "
                "it need not follow the number of workers.",
                certain=counts.finished,
            )

    def _partitions(self, cells: float) -> int:
        return self.partitions or partitions_for(cells, TILE_CELLS)

    def seconds(self, cells: float) -> float:
        """About what one core takes for an epoch."""
        return cells * (3e-8 + 6e-10 * self.dimensions)

    def fit(self, job: Job) -> Json:
        from semdist.kernels.simd import LANES, padded

        counts, name = job.inputs["counts"], job.name
        words, cells = counts.info["shape"][0], sum(counts.info["cells"])
        if not cells:
            raise SemdistError(
                f"[{name}] has nothing to train on: [counts.{self.counts}] found no two words "
                "together. Lower min_count, or add text."
            )
        partitions, width = self._partitions(cells), padded(self.dimensions) + LANES
        model, start = self, None
        if is_update(job):
            epochs, rate = ceil(_UPDATE_EPOCHS * self.epochs), _UPDATE_RATE * self.learning_rate
            model = self.model_copy(update={"epochs": epochs, "learning_rate": rate})
            start = job.inputs[REFERENCE]
        trainer = _Trainer(
            job.scratch,
            partitions,
            model,
            name,
            counts.folder,
            counts.info["scale"],
            words,
            cells,
            width,
            max(1, ROUND_CELLS // cells),
            len(counts.info["cells"]),
            start,
        )
        job.releases_gil = True
        untrained = job.map("tile", trainer.tile_counts, range(trainer.parts))
        trainer, data = replace(trainer, untrained=fsum(untrained) / cells), trainer.data(0)
        if data.merges:
            job.map("merge", lambda _, item: data.merge(item), data.merges)
            data.unmerged.remove()
        results = rotate(job, trainer, [()] * trainer.rounds)
        final, losses = (
            partial(trainer.after(results).saved, trainer.rounds - 1),
            trainer.losses(results),
        )
        job.call("state", trainer.after(results).write_state, None)
        return {
            **word_blocks.write_results(job, final, (words, self.dimensions)),
            "loss": loss_curve("half the weighted squared error of a log count", "epoch", losses),
            "partitions": partitions,
            "cells": cells,
        }


class _Words(NamedTuple):
    """A row block, and its loss so far in each of the round's epochs."""

    parameters: np.ndarray
    losses: np.ndarray


@lru_cache(4)
def _weights(x_max: float, power: float) -> np.ndarray:
    from semdist.spaces.kernels.glove import weights_of

    return weights_of(x_max, power)


@lru_cache(4)
def _assign(words: int, partitions: int, *seed: int) -> Assignment:
    return Assignment.of(word_blocks.assign(words, partitions, *seed), partitions)


@dataclass(frozen=True)
class _Trainer(Trainer[_Words, np.ndarray]):
    """Trains words, the rows, against contexts, the columns. An epoch is one sweep.

    Words never change blocks. A block of either side is float32 (slots, width), and a tile's
    records are its non-zero counts, or cells.
    parts: those of the counts. start: in an update, the model that it goes on from.
    untrained: the loss of vectors and biases that are all zero.
    """

    model: Glove
    name: str
    counts: Folder
    scale: int
    words: int
    cells: int
    width: int
    round_epochs: int
    parts: int
    start: Artifact | None
    untrained: float = 0.0

    @property
    def rounds(self) -> int:
        return -(-self.model.epochs // self.round_epochs)

    def sweeps(self, round: int) -> int:
        return min(self.round_epochs, self.model.epochs - round * self.round_epochs)

    def demand(self, round: int) -> Demand:
        return Demand(self.model.seconds(self.cells), 2 * 4 * self.words * self.width)

    def data(self, round: int) -> TileData:
        return TileData(self.scratch / "cells", self.partitions, self.parts, 8 * self.cells)

    def assignment(self, side: int) -> Assignment:
        """Its ids past the last word are padding."""
        return _assign(self.words, self.partitions, self.model.seed, _ASSIGN, side)

    def tile_counts(self, _: Task, part: int) -> float:
        """Write the cells of a part of the counts, and return their untrained loss."""
        from semdist.spaces.kernels.glove import levels_of, sort_cells, untrained_loss, weights_of

        word, context, count = (c.to_numpy() for c in self.counts.read_table(part_name(part)))
        levels = levels_of(count, self.scale)
        keys = tile_keys(self.assignment(0).blocks, self.assignment(1).blocks)
        cells, bounds = sort_cells(word, context, levels, *keys, self.partitions.bit_length() - 1)
        del word, context, count
        self.data(0).write(part, cells, bounds)
        return untrained_loss(levels, weights_of(self.model.x_max, self.model.power))

    def saved(self, round: int, side: int) -> SavedSide:
        """A side of a round's checkpoint. The last one has only the vectors."""
        width = self.model.dimensions if round == self.rounds - 1 else self.width
        assigned = self.assignment(side)
        return SavedSide(self.checkpoint(round), SIDES[side], assigned, self.groups[round], width)

    def load(self, round: int, group: int) -> tuple[list[_Words], list[np.ndarray]]:
        blocks = self.blocks_in(round, group)
        words, contexts = (
            self.saved(round - 1, side).read(blocks, self.assignment(side))
            if round
            else self.initial(side, blocks)
            for side in range(len(SIDES))
        )
        return [_Words(block, np.zeros(self.sweeps(round))) for block in words], contexts

    def initial(self, side: int, blocks: range) -> list[np.ndarray]:
        """Small random vectors, but zero for a word with no count, which would never train."""
        from semdist.kernels.simd import LANES, aligned_zeros
        from semdist.spaces.kernels.glove import BIAS_SUM, SQUARE, VECTOR_SUM

        counted = np.pad(read_column(self.counts, "total") > 0, (0, self.partitions))
        assigned, size = self.assignment(side), self.model.dimensions

        def parameters(block: int) -> np.ndarray:
            ids, _ = assigned.words_in(range(block, block + 1))
            random = np.random.default_rng([self.model.seed, _START, side, block])
            vectors = random.random((len(ids), size), np.float32) - 0.5
            vectors[~counted[ids]] = 0
            rows = aligned_zeros(len(ids), self.width)
            rows[:, :size] = vectors / size
            rows[:, -LANES:][:, [BIAS_SUM, VECTOR_SUM]] = 1
            if self.start:
                # Only the last id can be padding.
                real = ids[ids < self.words]
                inherit_rows(self.start, SIDES[side], self.counts, real, rows)
                earlier = reference_rows(self.start, self.counts)[real]
                state = self.start.folder.read_array(_STATE)[side, earlier[earlier >= 0]]
                rows[:, -LANES:][np.flatnonzero(earlier >= 0), :SQUARE] = state
            rows[:, -LANES:][:, SQUARE] = np.square(rows[:, :size]).sum(axis=1)
            return rows

        return threads.map_in_threads(parameters, blocks)

    def write_state(self, task: Task, _: None) -> None:
        folder, groups, sides = self.checkpoint(self.rounds - 1), range(self.groups[-1]), []
        for side in range(len(SIDES)):
            rows = np.concatenate(
                [folder.read_array(f"state-{side}-{g}-of-{len(groups)}.npy") for g in groups]
            )
            sides.append(rows[np.argsort(self.assignment(side).ids)][: self.words])
        task.out.write_array(_STATE, np.stack(sides))

    def train(
        self, tile: Tile, row: _Words, column: np.ndarray, records: np.ndarray
    ) -> tuple[_Words, np.ndarray]:
        from semdist.kernels.random import stream
        from semdist.spaces.kernels.glove import train_cells

        model, (sweep, step) = self.model, divmod(tile.step, self.partitions)
        epoch = tile.round * self.round_epochs + sweep
        done = (epoch + (step + 0.5) / self.partitions) / model.epochs
        row.losses[sweep] += train_cells(
            row.parameters,
            column,
            records.view(np.uint64),
            _weights(model.x_max, model.power),
            model.dimensions,
            model.learning_rate * (1 - done),
            stream(model.seed, _ORDER, epoch, tile.row, tile.column),
        )
        if not isfinite(row.losses[sweep]):
            raise diverged(self.name, model.learning_rate, "its loss is no longer finite")
        return row, column

    def save(self, last: Tile, rows: list[_Words], columns: list[np.ndarray]) -> list[list[float]]:
        from semdist.kernels.simd import LANES
        from semdist.spaces.kernels.glove import SQUARE

        round, words = last.round, [row.parameters for row in rows]
        for side, group, blocks in (0, last.row, words), (1, last.column, columns):
            check = partial(require_bounded, self.name, self.model.learning_rate)
            threads.map_in_threads(check, [block[:, : self.model.dimensions] for block in blocks])
            readers = self.assignment(side)
            if round == self.rounds - 1:
                readers = word_blocks.in_id_order(len(readers.ids))
                state = np.concatenate([block[:, -LANES:][:, :SQUARE] for block in blocks])
                name = f"state-{side}-{group}-of-{self.groups[round]}.npy"
                self.checkpoint(round).write_array(name, state)
            self.saved(round, side).write(self.blocks_in(round, group), blocks, readers)
        return np.transpose([row.losses for row in rows]).tolist()

    def losses(self, results: Sequence[Json]) -> list[float]:
        epochs = (epoch for result in results for epoch in np.hstack(result["saved"]))
        return [fsum(epoch) / self.cells for epoch in epochs]

    def review(self, results: Sequence[Json]) -> str:
        losses = self.losses(results)
        # AdaGrad's steps shrink, so a run can be ruined and stay finite. The small term is for
        # counts that are nearly all 1, whose untrained loss is nearly 0.
        if (worst := max(losses[1:] or losses)) > 1.25 * self.untrained + 0.01:
            sign = f"its loss reached {worst:.3g}, and was {self.untrained:.3g} untrained"
            raise diverged(self.name, self.model.learning_rate, sign)
        return f"epoch {len(losses)} of {self.model.epochs}, loss {losses[-1]:.4f}"
