"""Skip-gram (Mikolov et al. 2013): the text's pairs sorted into tiles, and SGD on one tile."""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.simd import prefetch
from semdist.spaces.kernels.negatives import BATCH, ExampleBatch, Noise, descend


@kernel()
def sort_pairs(
    spans: np.ndarray, keys: np.ndarray, slots: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the (word, context) pairs into `count` tiles, keeping the text's order in each.

    spans: each token's window. keys, slots: unsigned (tokens, 2), for each as a word and as a
    context. A pair's tile is the sum of its word's key and its context's.
    Returns (pairs, 2) of slots, and the tiles' bounds among them.
    """
    # Unsigned indices spare Numba its test for negative ones.
    one, ends = np.uint64(1), np.zeros(count, np.uint64)
    for position in range(len(spans)):
        for n in range(spans[position, 0], spans[position, 1] - 1):
            ends[keys[position, 0] + keys[np.uint64(n + (n >= position)), 1]] += one
    starts = np.zeros(count + 1, np.int64)
    for tile in range(count):
        starts[tile + 1] = starts[tile] + np.int64(ends[tile])
        ends[tile] = starts[tile]
    pairs = np.empty((starts[-1], 2), slots.dtype)
    for position in range(len(spans)):
        base, slot = keys[position, 0], slots[position, 0]
        for n in range(spans[position, 0], spans[position, 1] - 1):
            other = np.uint64(n + (n >= position))
            tile = base + keys[other, 1]
            pair = ends[tile]
            ends[tile] = pair + one
            pairs[pair, 0], pairs[pair, 1] = slot, slots[other, 1]
    return pairs, starts


@kernel(error_model="numpy", _nrt=False)
def train_pairs(
    inputs: np.ndarray,
    outputs: np.ndarray,
    pairs: np.ndarray,
    batch: ExampleBatch,
    noise: Noise,
    first_rate: float,
    last_rate: float,
) -> tuple[float, int]:
    """One pass of SGD over `pairs`, in place, at a rate that falls from first to last.

    pairs: (n, 2), slots in `inputs` and `outputs`.
    Returns the summed loss of a sample of the pairs, and its size.
    """
    row_length, loss = inputs.shape[1], 0.0
    # A batch takes every stride-th pair. Neighbours in the text would share too much.
    stride = (len(pairs) + BATCH - 1) // BATCH
    for number in range(-1 if stride else 0, stride):
        for lane in range(BATCH):
            batch.inputs[lane] = batch.inputs[BATCH + lane]
            batch.outputs[lane] = batch.outputs[BATCH + lane]
            ahead = np.uint64(min(number + 1 + lane * stride, len(pairs) - 1))
            batch.inputs[BATCH + lane] = np.int64(pairs[ahead, 0]) * row_length
            batch.outputs[BATCH + lane] = np.int64(pairs[ahead, 1]) * row_length
        if number >= 0:
            prefetch(pairs, 2 * (number + 2 * BATCH + number % BATCH * stride))
            size = (len(pairs) - number + stride - 1) // stride
            rate = first_rate + (last_rate - first_rate) * number / stride
            loss += descend(inputs, outputs, inputs, batch, size, number, noise, rate)
    return loss, stride
