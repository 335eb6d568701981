"""`skipgram`: word2vec's skip-gram with negative sampling, trained by block rotation."""

from collections.abc import Iterator
from math import inf, log2
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from semdist.corpus.training import Shard
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.tile_data import TileData, tile_keys
from semdist.pipeline.trainer import Partitions, Tile, partitions_for
from semdist.spaces.trained import word2vec
from semdist.spaces.trained.embedding import BESIDE_BLOCK, smaller_blocks
from semdist.spaces.trained.word2vec import (
    COLUMNS,
    ROWS,
    Inputs,
    Outputs,
    Word2Vec,
    Word2VecTrainer,
)
from semdist.store.artifact import Json

# By default a tile has about this many words of an epoch, so that its vectors stay in cache,
TILE_WORDS = 64_000
# and blocks have this many words on average to draw negatives from,
BLOCK_WORDS = 2_048
# and no word fills more than this share of one.
_HEAVIEST_SHARE = 0.75
# Words get new blocks every round. With one round an epoch, analogies lose three points.
EPOCH_ROUNDS = 3


class SkipGram(Word2Vec):
    """A word's vector is trained to tell the words around it from random ones."""

    kind: ClassVar[str] = "skipgram"
    version: ClassVar[int] = 5
    example: ClassVar[str] = "pair"

    learning_rate: PositiveFloat = 0.035
    """The first rate. It falls in a straight line to nearly 0."""
    partitions: Partitions | None = None
    """How many cores can train at once: a power of two. It follows the corpus by default."""

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["vocabulary"]
        size = text.matrix(inputs.get("joined", text).rows, self.dimensions)
        blocks = self._partitions(size.rows, text.words)
        return Cost(
            size,
            self.epochs * self.seconds(text.words),
            blocks,
            spread=2 * size.bytes,
            blocks=blocks,
            fixed=BESIDE_BLOCK,
            stored=2 * size.bytes,
            # Two checkpoints, and the pairs of two rounds.
            scratch=4 * size.bytes + 2 * 4 * self.pairs(text.words) / EPOCH_ROUNDS,
            remedy=smaller_blocks(blocks),
        )

    def layout(self, job: Job, words: int, text: int) -> tuple[int, float]:
        counts, keep = word2vec.frequencies(self.vocabulary(job).folder, self.sample)
        mass = counts * keep
        partitions = self._partitions(words, text, _HEAVIEST_SHARE * mass.sum() / mass.max())
        task_words = word2vec.TASK_PAIRS / (self.window + 1)
        return partitions, min(-(-text // EPOCH_ROUNDS), task_words * partitions**2)

    def _partitions(self, words: float, text: float, most: float = inf) -> int:
        most = max(min(words / BLOCK_WORDS, most), 1)
        return self.partitions or min(partitions_for(text, TILE_WORDS), 2 ** int(log2(most)))

    def pairs(self, words: float) -> float:
        """About how many pairs this much text gives."""
        return self.kept_words(words) * (self.window + 1)

    def seconds(self, words: float) -> float:
        return self.pairs(words) * (6e-8 + 1.6e-10 * self.dimensions * (self.negative + 1))

    def trainer(self) -> type[Word2VecTrainer]:
        return _Trainer


class _Trainer(Word2VecTrainer):
    """Trains on pairs of slots, which are a tile's records."""

    model: SkipGram

    def data(self, round: int) -> TileData:
        files, pairs = self.rounds[round].files, self.model.pairs(self.rounds[round].words)
        return TileData(self.round_data(round), self.partitions, files, 4 * pairs)

    def prepare(self, round: int, index: int, shards: list[Shard]) -> Json:
        from semdist.spaces.kernels.skipgram import sort_pairs

        words, spans, tally = self.windows(round, index, shards)
        rows, columns = self.assignment(ROWS, round), self.assignment(COLUMNS, round)
        keys = np.stack(tile_keys(rows.blocks, columns.blocks), axis=1).astype(np.uint32)
        slots = np.stack([rows.slots, columns.slots], axis=1)
        slots = slots.astype(self.slot_type(round))
        pairs, starts = sort_pairs(
            spans, keys.take(words, axis=0), slots.take(words, axis=0), self.partitions**2
        )
        self.data(round).write(index, pairs, starts)
        return {"examples": len(pairs), **tally}

    def descend(
        self, tile: Tile, row: Inputs, column: Outputs, records: np.ndarray
    ) -> Iterator[tuple[float, int]]:
        from semdist.spaces.kernels.negatives import new_batch
        from semdist.spaces.kernels.skipgram import train_pairs

        yield train_pairs(
            row.vectors,
            column.vectors,
            records.view(row.slot_type).reshape(-1, 2),
            new_batch(self.model.dimensions),
            self.noise(column, tile),
            *self.rates(tile.round, tile.step, self.partitions),
        )
