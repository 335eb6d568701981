"""The continuous bag of words (Mikolov et al. 2013) on one stretch of text."""

from typing import NamedTuple

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.simd import (
    LANES,
    add,
    aligned_zeros,
    load_many,
    multiply,
    splat_many,
    store,
    subtract,
)
from semdist.spaces.kernels.negatives import BATCH, ExampleBatch, Noise, descend

# A word's input is fetched this many positions ahead, just before most windows reach it.
_AHEAD = 6
# A mean or a step is held in registers this many elements at a time.
_RUN = 4 * LANES


class _Windows(NamedTuple):
    """A batch's windows.

    rows: the offsets of each one's inputs, of which it has `lengths`.
    means: the inputs' means, which SGD moves. before: a copy, which it does not.
    """

    rows: np.ndarray
    lengths: np.ndarray
    means: np.ndarray
    before: np.ndarray


def train_windows(
    inputs: np.ndarray,
    outputs: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    batch: ExampleBatch,
    noise: Noise,
    first_rate: float,
    last_rate: float,
) -> tuple[float, int]:
    """One pass of SGD, in place: the mean of each window's inputs predicts its middle word.

    words, spans: as `subsample` gives them. As in word2vec, each input takes the mean's whole step.
    Returns the summed loss of a sample of the windows, and its size.
    """
    lengths = spans[:, 1] - spans[:, 0] - 1
    rows = np.zeros((BATCH, lengths.max(initial=0)), np.int64)
    means = np.split(aligned_zeros(2 * BATCH, inputs.shape[1]), 2)
    windows, middles = _Windows(rows, np.zeros(BATCH, np.int64), *means), np.flatnonzero(lengths)
    return _train(
        inputs, outputs, words, spans, middles, windows, batch, noise, first_rate, last_rate
    )


@kernel(inline="always")
def _gather(inputs: np.ndarray, windows: _Windows, lane: int, i: int, count: int) -> None:
    """Take the mean of `count` elements, from the i-th, of a window's inputs."""
    at, total = lane * inputs.shape[1] + i, splat_many(0.0, count)
    for n in range(windows.lengths[lane]):
        total = add(total, load_many(inputs, windows.rows[lane, n] + i, count))
    mean = multiply(total, splat_many(np.float32(1) / np.float32(windows.lengths[lane]), count))
    store(windows.means, at, mean)
    store(windows.before, at, mean)


@kernel(inline="always")
def _scatter(inputs: np.ndarray, windows: _Windows, lane: int, i: int, count: int) -> None:
    """Move those elements of the inputs as far as their mean has moved."""
    at = lane * inputs.shape[1] + i
    step = subtract(load_many(windows.means, at, count), load_many(windows.before, at, count))
    for n in range(windows.lengths[lane]):
        row = windows.rows[lane, n] + i
        store(inputs, row, add(load_many(inputs, row, count), step))


@kernel(error_model="numpy", _nrt=False)
def _train(
    inputs: np.ndarray,
    outputs: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    middles: np.ndarray,
    windows: _Windows,
    batch: ExampleBatch,
    noise: Noise,
    first_rate: float,
    last_rate: float,
) -> tuple[float, int]:
    """middles: the positions of the words that have a window."""
    row_length, last, loss = inputs.shape[1], len(words) - 1, 0.0
    runs = batch.width // _RUN * _RUN
    # A batch takes every stride-th word. Neighbours in the text would share too much.
    stride = (len(middles) + BATCH - 1) // BATCH
    for number in range(stride + 1):
        size = (len(middles) - number + stride - 1) // stride if number < stride else 0
        # Each lane applies its last window's step and then takes its next mean, while the words
        # that the two have in common are in cache. One more turn applies the final steps.
        for lane in range(BATCH):
            for i in range(0, runs, _RUN):
                _scatter(inputs, windows, lane, i, _RUN)
            for i in range(runs, batch.width, LANES):
                _scatter(inputs, windows, lane, i, LANES)
            batch.inputs[lane], windows.lengths[lane] = lane * row_length, 0
            if lane >= size:
                continue
            middle = middles[number + lane * stride]
            start, length = spans[middle, 0], spans[middle, 1] - spans[middle, 0] - 1
            windows.lengths[lane] = length
            for n in range(length):
                position = np.uint64(start + n + (start + n >= middle))
                windows.rows[lane, n] = words[position] * row_length
            for i in range(0, runs, _RUN):
                _gather(inputs, windows, lane, i, _RUN)
            for i in range(runs, batch.width, LANES):
                _gather(inputs, windows, lane, i, LANES)
            batch.outputs[lane] = words[middle] * row_length
            batch.outputs[BATCH + lane] = words[min(middle + 1, last)] * row_length
            batch.inputs[BATCH + lane] = words[min(middle + _AHEAD, last)] * row_length
        if size:
            rate = first_rate + (last_rate - first_rate) * number / stride
            loss += descend(windows.means, outputs, inputs, batch, size, number, noise, rate)
    return loss, stride
