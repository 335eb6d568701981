"""Negative sampling (Mikolov et al. 2013) for a batch of examples that share their negatives.

Sharing turns scattered memory traffic into small matrix products, of 18 multiply-adds an example
and dimension. One pass scores the examples and another moves the vectors, and each is blocked for
the 16 registers of AVX2. AVX-512 does the same operations on each number, two registers at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

from semdist.kernels.compiling import kernel
from semdist.kernels.random import below, bits, unit
from semdist.kernels.simd import (
    LANES,
    add,
    aligned_zeros,
    clip,
    divide,
    fma,
    join,
    load,
    load_many,
    multiply,
    padded,
    prefetch,
    splat_many,
    store,
    subtract,
    sums,
)

BATCH = 16
# Negatives are applied this many at a time.
GROUP = 5
# The floats in a cache line, and in a register of AVX-512.
LINE = 16
# NUMBA_CPU_FEATURES, if it is set, replaces the machine's own.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX512 = "+avx512f" in _FEATURES
_LEAST_CHANCE = 1e-7
_LANE_NUMBERS = np.arange(BATCH, dtype=np.float32)


class Noise(NamedTuple):
    """An alias table over a block of output vectors, and how many to draw for an example."""

    chance: np.ndarray
    alias: np.ndarray
    negative: int
    key: np.uint64


class ExampleBatch(NamedTuple):
    """A kernel's working memory. It refers to a vector by its offset, in elements.

    inputs, outputs: the offsets of this batch's examples, and then of the next's to prefetch.
    drawn: likewise for the negatives. targets: this batch's `outputs`, as floats.
    errors, steps: a row of BATCH for each negative, and then one for the true outputs.
    products: for each of those cells, the lanes whose sum is its dot product.
    width: how many elements of a row are in use, a multiple of LANES.
    lines: how many of those are moved a line at a time. It changes no result.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    drawn: np.ndarray
    targets: np.ndarray
    errors: np.ndarray
    steps: np.ndarray
    products: np.ndarray
    width: int
    lines: int


def row_length(dimensions: int) -> int:
    """How many floats apart the vectors must lie.

    A batch is moved column by column. If its rows were a multiple of four lines apart, a column
    would crowd into a few sets of the cache, and a step could take three times as long.
    """
    width = padded(dimensions)
    return width if width % (4 * LINE) else width + LINE


def new_batch(dimensions: int) -> ExampleBatch:
    inputs, outputs, drawn = np.zeros((3, 2 * BATCH), np.int64)
    cells, width = (GROUP + 1) * BATCH, padded(dimensions)
    (targets, errors, steps), products = aligned_zeros(3, cells), aligned_zeros(cells, LANES)
    lines = width // LINE * LINE if HAS_AVX512 else 0
    return ExampleBatch(inputs, outputs, drawn, targets, errors, steps, products, width, lines)


@kernel(inline="always")
def _draw(noise: Noise, group: int, length: int, drawn: np.ndarray) -> None:
    """Make the next negatives the current ones, and draw those of `group` as the next."""
    for k in range(GROUP):
        random = bits(noise.key, group * GROUP + k)
        slot = below(random, len(noise.alias))
        other = noise.alias[np.uint64(slot)]
        # A product, since a branch would be mispredicted half of the time.
        slot = other + (slot - other) * (unit(random) < noise.chance[np.uint64(slot)])
        drawn[k], drawn[GROUP + k] = drawn[GROUP + k], slot * length


@kernel(inline="always")
def _score(inputs: np.ndarray, outputs: np.ndarray, batch: ExampleBatch) -> None:
    """Fill `products`. Two examples at a time halves the loads of negatives."""
    drawn = batch.drawn
    n0, n1, n2, n3, n4 = drawn[0], drawn[1], drawn[2], drawn[3], drawn[4]
    for lane in range(0, BATCH, 2):
        u, v = batch.inputs[lane], batch.outputs[lane]
        p, q = batch.inputs[lane + 1], batch.outputs[lane + 1]
        d0 = d1 = d2 = d3 = d4 = d5 = splat_many(0.0, LINE)
        for i in range(0, batch.width, LANES):
            x = join(load(inputs, u + i), load(inputs, p + i))
            y0, y1, y2 = load(outputs, n0 + i), load(outputs, n1 + i), load(outputs, n2 + i)
            y3, y4 = load(outputs, n3 + i), load(outputs, n4 + i)
            d0, d1 = fma(x, join(y0, y0), d0), fma(x, join(y1, y1), d1)
            d2, d3 = fma(x, join(y2, y2), d2), fma(x, join(y3, y3), d3)
            d4 = fma(x, join(y4, y4), d4)
            d5 = fma(x, join(load(outputs, v + i), load(outputs, q + i)), d5)
        for k, d in (0, d0), (1, d1), (2, d2), (3, d3), (4, d4), (GROUP, d5):
            store(batch.products, (k * BATCH + lane) * LANES, d)
        batch.targets[lane], batch.targets[lane + 1] = v, q
        # `_move` prefetches the next outputs, but may miss their last line.
        prefetch(outputs, batch.outputs[BATCH + lane] + batch.width - 1)
        prefetch(outputs, batch.outputs[BATCH + lane + 1] + batch.width - 1)


@kernel(inline="always")
def _sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)) within 1e-5, from the 32nd power of a cubic for exp(-x / 32)."""
    one, half = splat_many(1.0, BATCH), splat_many(0.5, BATCH)
    y = clip(multiply(x, splat_many(-1 / 32, BATCH)), splat_many(-0.5, BATCH), half)
    power = fma(fma(fma(y, splat_many(1 / 6, BATCH), half), y, one), y, one)
    for _ in range(5):
        power = multiply(power, power)
    return divide(one, add(power, one))


@kernel(inline="always")
def _weigh(batch: ExampleBatch, size: int, wanted: int, is_first: bool, rate: float) -> None:
    """Fill `errors` with labels less predictions, and `steps` with those times the rate.

    They are 0 beyond `size` examples and `wanted` negatives. Only the first group of negatives
    applies the true outputs.
    """
    zero, one = splat_many(0.0, BATCH), splat_many(1.0, BATCH)
    used = clip(subtract(splat_many(size, BATCH), load_many(_LANE_NUMBERS, 0, BATCH)), zero, one)
    for at in range(0, (GROUP + 1) * BATCH, LANES):
        store(batch.errors, at, sums(batch.products, at * LANES))
    for k in range(GROUP + 1):
        is_true, errors = k == GROUP, load_many(batch.errors, k * BATCH, BATCH)
        errors = subtract(splat_many(is_true, BATCH), _sigmoid(errors))
        # A true output is no negative for its example. Their distance is then 0, else 1 or more.
        negative = splat_many(-1 if is_true else batch.drawn[k], BATCH)
        apart = subtract(load_many(batch.targets, 0, BATCH), negative)
        most = multiply(used, splat_many(is_first if is_true else k < wanted, BATCH))
        errors = multiply(errors, clip(multiply(apart, apart), zero, most))
        store(batch.errors, k * BATCH, errors)
        store(batch.steps, k * BATCH, multiply(errors, splat_many(rate, BATCH)))


@kernel(inline="always")
def _move(
    inputs: np.ndarray, outputs: np.ndarray, batch: ExampleBatch, i: int, count: int, fetched: Any
) -> None:
    """Step `count` elements, from the i-th, of every vector. The negatives stay in registers.

    fetched: (array, offsets) for each side whose next vectors get this cache line prefetched.
    """
    drawn, steps, line = batch.drawn, batch.steps, i & -LINE
    n0, n1 = load_many(outputs, drawn[0] + i, count), load_many(outputs, drawn[1] + i, count)
    n2, n3 = load_many(outputs, drawn[2] + i, count), load_many(outputs, drawn[3] + i, count)
    n4 = load_many(outputs, drawn[4] + i, count)
    d0 = d1 = d2 = d3 = d4 = splat_many(0.0, count)
    for lane in range(BATCH):
        for array, offsets in fetched:
            prefetch(array, offsets[BATCH + lane] + line)
        u, v = batch.inputs[lane] + i, batch.outputs[lane] + i
        x = load_many(inputs, u, count)
        # The input's step is summed in two chains, since one would keep the CPU waiting.
        step = splat_many(steps[lane], count)
        even, d0 = multiply(step, n0), fma(step, x, d0)
        step = splat_many(steps[BATCH + lane], count)
        odd, d1 = multiply(step, n1), fma(step, x, d1)
        step = splat_many(steps[2 * BATCH + lane], count)
        even, d2 = fma(step, n2, even), fma(step, x, d2)
        step = splat_many(steps[3 * BATCH + lane], count)
        odd, d3 = fma(step, n3, odd), fma(step, x, d3)
        step = splat_many(steps[4 * BATCH + lane], count)
        even, d4 = fma(step, n4, even), fma(step, x, d4)
        step, y = splat_many(steps[GROUP * BATCH + lane], count), load_many(outputs, v, count)
        store(outputs, v, fma(step, x, y))
        store(inputs, u, add(add(even, fma(step, y, odd)), x))
    for k, d in (0, d0), (1, d1), (2, d2), (3, d3), (4, d4):
        prefetch(outputs, drawn[GROUP + k] + i)
        store(outputs, drawn[k] + i, add(load_many(outputs, drawn[k] + i, count), d))


@kernel(error_model="numpy", _nrt=False)
def descend(
    inputs: np.ndarray,
    outputs: np.ndarray,
    coming: np.ndarray,
    batch: ExampleBatch,
    size: int,
    number: int,
    noise: Noise,
    rate: float,
) -> float:
    """One step of SGD, in place, on the first `size` examples of a batch.

    inputs, outputs: float32 (slots, row length).
    coming: the array that the next batch's inputs are prefetched from.
    number: counts a kernel's batches from 0. Returns the loss of one example before the step.
    It allocates nothing, so Numba's reference counting, which is costly here, is turned off.
    """
    length, loss = inputs.shape[1], 0.0
    groups, watched = (noise.negative + GROUP - 1) // GROUP, number % size
    sides = (coming, batch.inputs), (outputs, batch.outputs)
    if number == 0:
        _draw(noise, 0, length, batch.drawn)
    for group in range(groups):
        _draw(noise, number * groups + group + 1, length, batch.drawn)
        _score(inputs, outputs, batch)
        _weigh(batch, size, noise.negative - group * GROUP, group == 0, rate)
        for i in range(0, batch.lines, LINE):
            _move(inputs, outputs, batch, i, LINE, sides)
        for i in range(batch.lines, batch.width, LANES):
            # Half a line prefetches the inputs, and the other half the outputs.
            _move(inputs, outputs, batch, i, LANES, (sides[1] if i & LANES else sides[0],))
        likelihood = 1.0
        for k in range(GROUP + 1):
            chance = 1.0 - abs(batch.errors[np.uint64(k * BATCH + watched)])
            likelihood *= chance if chance > _LEAST_CHANCE else _LEAST_CHANCE
        loss -= np.log(likelihood)
    return loss
