"""GloVe (Pennington, Socher and Manning, 2014) on one tile of the counts.

A cell is one non-zero count, as a uint64: its word's slot in 24 bits, its context's in 24, and a
level in 16, which is its log count in steps of 1 / STEPS from LOWEST. A row of parameters is a
padded vector, and then one set of lanes for the numbers below.
"""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.random import below, bits
from semdist.kernels.simd import (
    LANES,
    add,
    fma,
    load,
    load_many,
    prefetch,
    running_sums,
    splat,
    splat_many,
    store,
)
from semdist.kernels.single_lanes import last_lane

STEPS, LOWEST, LEVELS = 1024, -24, 2**16
# The bias, AdaGrad's sums for the bias and for the vector, and the vector's squared length.
BIAS, BIAS_SUM, VECTOR_SUM, SQUARE = range(4)

_LOGS = np.arange(LEVELS) / STEPS + LOWEST
_AHEAD = 6
# The floats in a cache line, and in a register of AVX-512.
_LINE = 16
u64 = np.uint64
f32 = np.float32


def levels_of(counts: np.ndarray, scale: int) -> np.ndarray:
    """Uint16, from positive fixed-point counts."""
    logs = np.log(counts, dtype=f32, casting="unsafe")
    logs -= f32(np.log(scale) + LOWEST - 0.5 / STEPS)
    logs *= STEPS
    return logs.clip(0, LEVELS - 1, out=logs).astype(np.uint16)


def weights_of(x_max: float, power: float) -> np.ndarray:
    """Each level's weight, min(1, count / x_max) ^ power."""
    return np.exp(power * np.minimum(_LOGS - np.log(x_max), 0)).astype(f32)


def untrained_loss(levels: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sum(np.bincount(levels, minlength=LEVELS) * weights * _LOGS**2) / 2)


@kernel()
def sort_cells(
    words: np.ndarray,
    contexts: np.ndarray,
    levels: np.ndarray,
    word_tiles: np.ndarray,
    context_tiles: np.ndarray,
    shift: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The cells by tile, and the tiles' bounds. There are 2 ** shift blocks on each side.

    A cell's tile is word_tiles[word] + context_tiles[context], and a slot is an id >> shift.
    """
    bounds = np.zeros((1 << 2 * shift) + 2, np.int64)
    for i in range(len(words)):
        bounds[word_tiles[words[i]] + context_tiles[contexts[i]] + 2] += 1
    for tile in range(len(bounds) - 1):
        bounds[tile + 1] += bounds[tile]
    cells = np.empty(len(words), u64)
    for i in range(len(words)):
        tile = word_tiles[words[i]] + context_tiles[contexts[i]] + 1
        cells[bounds[tile]] = words[i] >> shift << 40 | contexts[i] >> shift << 16 | levels[i]
        bounds[tile] += 1
    return cells, bounds[:-1]


@kernel(inline="always")
def _move(
    left: np.ndarray, w: int, to_word: f32, right: np.ndarray, c: int, to_context: f32, count: int
) -> None:
    """Add to `count` elements of each vector its multiple of the other's."""
    word, context = load_many(left, w, count), load_many(right, c, count)
    store(left, w, fma(splat_many(to_word, count), context, word))
    store(right, c, fma(splat_many(to_context, count), word, context))


@kernel(error_model="numpy")
def train_cells(
    words: np.ndarray,
    contexts: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    dimensions: int,
    rate: float,
    key: np.uint64,
) -> float:
    """Shuffle the cells and take a step on each, all in place. Returns their summed loss,

        weight (w·c + b_w + b_c - log count)² / 2.

    The steps are those of the authors' program, except that AdaGrad keeps one sum for a vector,
    the mean of its components' sums. That halves the model, and leaves no root in the loop.
    In place of its clipping, the rate is held to what would just cancel the cell's error.
    """
    for i in range(len(cells) - 1, 0, -1):
        j = below(bits(key, i), i + 1)
        cells[u64(i)], cells[u64(j)] = cells[u64(j)], cells[u64(i)]
    width, full_rate, mean = words.shape[1], f32(rate), f32(1 / dimensions)
    size, left, right, loss = width - LANES, words.ravel(), contexts.ravel(), 0.0
    lines = size // _LINE * _LINE

    def offsets(i: int) -> tuple[int, int]:
        cell = cells[u64(i)]
        return np.int64(cell >> u64(40)) * width, np.int64(cell >> u64(16) & u64(2**24 - 1)) * width

    def adapt(rows: np.ndarray, end: int, slope: f32, step: f32, dot: f32, other: f32) -> f32:
        """Step a bias, and return the multiple of the other vector that this one is to gain."""
        gain = -step / np.sqrt(rows[u64(end + VECTOR_SUM)])
        rows[u64(end + BIAS)] -= slope / np.sqrt(rows[u64(end + BIAS_SUM)])
        rows[u64(end + BIAS_SUM)] += slope * slope
        rows[u64(end + VECTOR_SUM)] += step * step * other * mean
        rows[u64(end + SQUARE)] = abs(rows[u64(end + SQUARE)] + gain * (dot + dot + gain * other))
        return gain

    for i in range(len(cells)):
        w, c = offsets(min(i + _AHEAD, len(cells) - 1))
        for line in range((width + _LINE - 1) // _LINE):
            prefetch(left, w + line * _LINE)
            prefetch(right, c + line * _LINE)
        w, c = offsets(i)
        even = odd = splat(0.0)
        for lane in range(size // LANES):
            even, odd = odd, fma(load(left, w + lane * LANES), load(right, c + lane * LANES), even)
        dot, level = (
            last_lane(running_sums(add(even, odd))),
            np.int32(cells[u64(i)] & u64(LEVELS - 1)),
        )
        biases = left[u64(w + size + BIAS)] + right[u64(c + size + BIAS)]
        error = dot + (biases - (f32(level) * f32(1 / STEPS) + f32(LOWEST)))
        weight = weights[u64(level)]
        slope = weight * error
        loss += slope * error
        squares = left[u64(w + size + SQUARE)], right[u64(c + size + SQUARE)]
        step = slope * min(full_rate, f32(1) / (weight * (squares[0] + squares[1])))
        to_word = adapt(left, w + size, slope, step, dot, squares[1])
        to_context = adapt(right, c + size, slope, step, dot, squares[0])
        for at in range(0, lines, _LINE):
            _move(left, w + at, to_word, right, c + at, to_context, _LINE)
        if lines < size:
            _move(left, w + lines, to_word, right, c + lines, to_context, LANES)
    return loss / 2
