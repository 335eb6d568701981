"""`cbow`: word2vec's continuous bag of words, trained as one checkpointed chain of tasks.

A window's mean takes inputs from every block, so no two threads could train on disjoint parameters.
One thread trains, while the others read and subsample the next round.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from semdist.corpus.training import Shard
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.trainer import Tile
from semdist.spaces.model import SMALLER
from semdist.spaces.trained.word2vec import Inputs, Outputs, Word2Vec, Word2VecTrainer
from semdist.store.artifact import Json

ROUND_WORDS = 20_000_000
# A round has at least this much text for each word of the vocabulary, to outweigh its checkpoint.
_WORDS_PER_ROW = 200
# The model is held up to this many times while it is loaded or saved.
_COPIES = 2


class Cbow(Word2Vec):
    """The mean of the vectors around a word is trained to tell that word from random ones."""

    kind: ClassVar[str] = "cbow"
    version: ClassVar[int] = 2
    example: ClassVar[str] = "window"

    learning_rate: PositiveFloat = 0.075
    """The first rate. It falls in a straight line to nearly 0."""

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["vocabulary"]
        size = text.matrix(inputs.get("joined", text).rows, self.dimensions)
        return Cost(
            size,
            self.epochs * self.seconds(text.words),
            workers=1,
            held=_COPIES * 2 * size.bytes,
            stored=2 * size.bytes,
            scratch=4 * size.bytes,
            remedy=f'use model = "skipgram", or {SMALLER}',
        )

    def layout(self, job: Job, words: int, text: int) -> tuple[int, float]:
        return 1, min(text, max(ROUND_WORDS, _WORDS_PER_ROW * words))

    def seconds(self, words: float) -> float:
        window = 1.7e-10 * self.dimensions * (2 * self.window + self.negative + 2)
        return self.kept_words(words) * window

    def trainer(self) -> type[Word2VecTrainer]:
        return _Trainer


class _Trainer(Word2VecTrainer):
    """Trains on a round's files in order. There is one block, in which a word's slot is its id."""

    def prepare(self, round: int, index: int, shards: list[Shard]) -> Json:
        words, spans, tally = self.windows(round, index, shards)
        self.round_data(round).write_array(f"words-{index}.npy", words)
        self.round_data(round).write_array(f"spans-{index}.npy", spans)
        return {"examples": int(np.count_nonzero(spans[:, 1] - spans[:, 0] > 1)), **tally}

    def descend(
        self, tile: Tile, row: Inputs, column: Outputs, _: np.ndarray
    ) -> Iterator[tuple[float, int]]:
        from semdist.spaces.kernels.cbow import train_windows
        from semdist.spaces.kernels.negatives import new_batch

        folder, files = self.round_data(tile.round), self.rounds[tile.round].files
        for file in range(files):
            yield train_windows(
                row.vectors,
                column.vectors,
                folder.read_array(f"words-{file}.npy"),
                folder.read_array(f"spans-{file}.npy"),
                new_batch(self.model.dimensions),
                self.noise(column, tile._replace(step=file)),
                *self.rates(tile.round, file, files),
            )
