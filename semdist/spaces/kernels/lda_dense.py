"""Sampling one tile of LDA from a dense table of the documents' counts. See `lda` for the arrays.

A row of the table has up to 16 groups, each of `depth` times LANES topics. The loops over those
have constant bounds and a `break`, so that the compiler unrolls them whole.
"""

from typing import Any

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.random import bits, unit
from semdist.kernels.simd import (
    LANES,
    add,
    count_below,
    fma,
    load,
    multiply,
    prefetch,
    splat,
    store,
    subtract,
)
from semdist.kernels.single_lanes import (
    bump,
    last_lane,
    put,
    rarely,
    sums_and_total,
    tally_at,
    tally_below,
)
from semdist.spaces.kernels.lda import Sparse, empty_rows, write_word

_GROUPS, _DEPTH = 16, 8
_WIDEST = _GROUPS * _DEPTH * LANES
# The counts in a cache line.
_LINE = 32
u64 = np.uint64
f32 = np.float32


def layout(topics: int) -> tuple[int, int]:
    """A row's padded width, and the depth of its groups."""
    assert topics <= _WIDEST
    depth = -(-topics // (LANES * _GROUPS))
    return -(-topics // (LANES * depth)) * LANES * depth, depth


@kernel()
def add_to_documents(by_document: np.ndarray, documents: np.ndarray, topics: np.ndarray) -> None:
    for token in range(len(documents)):
        by_document[documents[token], topics[token]] += 1


@kernel(error_model="numpy")
def sample_topics(
    by_document: np.ndarray,
    depth: int,
    totals: np.ndarray,
    by_word: Sparse,
    starts: np.ndarray,
    documents: np.ndarray,
    topics: np.ndarray,
    alpha: np.ndarray,
    beta: float,
    all_beta: float,
    key: np.uint64,
) -> tuple[np.ndarray, Sparse]:
    """Draw every token's topic once. Returns the new topics, and the words' new counts.

    by_document: uint16 (documents, width), and totals: int64 (K,), are updated in place.
    alpha: (K,). `width` and `depth` are those of `layout`.

    A draw is one long chain of dependent steps, so two are overlapped: a token's weights are
    summed while the token before it is still out of the counts. Returning that one raises one
    topic's weight, and the token takes that topic with the chance of the gain. This is exact.
    When a document repeats a word, only the groups of topics that changed are summed again.
    """
    count, width, size = len(totals), by_document.shape[1], LANES * depth
    table, smooth, all_smooth = by_document.ravel(), f32(beta), f32(all_beta)
    (bounds, labels, counts), drawn = by_word, np.empty(len(topics), np.uint16)
    new_bounds, new_labels, new_counts = new = empty_rows(by_word, len(topics), count)
    # One array, so that one register finds all its parts. Loads stall behind recent stores at the
    # same offset of another page, so the parts are a page each, and start on a cache line.
    memory = np.zeros(4 * _WIDEST + 16, np.float32)
    memory = memory[-np.int64(memory.ctypes.data) // 4 % 16 :]
    # Running sums of the weights, lane by lane: `within` each group, and `running` over the groups.
    q, prior, within, running = 0, _WIDEST, 2 * _WIDEST, 3 * _WIDEST
    of_word = np.zeros(count, np.int32)
    groups, last_token = width // size, len(documents) - 1
    group_of = np.arange(count) // size

    def q_of(k: int) -> f32:
        return (f32(of_word[u64(k)]) + smooth) / (f32(totals[u64(k)]) + all_smooth)

    def move(row: int, k: Any, step: int) -> None:
        bump(table, row + k, step)
        of_word[u64(k)] += step
        totals[u64(k)] += step
        put(memory, q + k, q_of(k))

    def weight(row: int, k: int) -> f32:
        return (f32(table[u64(row + k)]) + memory[u64(prior + k)]) * memory[u64(q + k)]

    def add_weights(row: int, at: int, total: Any) -> Any:
        return fma(
            add(load(table, row + at), load(memory, prior + at)), load(memory, q + at), total
        )

    def sum_group(row: int, group: int) -> Any:
        total = splat(0.0)
        for level in range(_DEPTH):
            at = group * size + level * LANES
            total = add_weights(row, at, total)
            store(memory, within + at, total)
            if level == depth - 1:
                break
        return total

    def draw(token: int, total: Any, returned: int, gain: f32) -> int:
        """The target falls in a lane, then in a group of that lane, then at a level of that."""
        random, (across, mass) = bits(key, token), sums_and_total(total)
        target = multiply(splat(unit(random)), mass)
        lane = min(count_below(across, target), LANES - 1)
        target, tally = subtract(target, subtract(across, total)), splat(0.0)
        for group in range(1, _GROUPS):
            if group == groups:
                break
            tally = tally_below(tally, load(memory, running + group * LANES), target)
        index = tally_at(tally, lane)
        if depth > 1:
            target, tally = subtract(target, load(memory, running + index * LANES)), splat(0.0)
            for level in range(_DEPTH - 1):
                sums = load(memory, within + index * size + level * LANES)
                tally = tally_below(tally, sums, target)
                if level == depth - 2:
                    break
            index = index * depth + tally_at(tally, lane)
        # Rounding can reach the padding.
        k = min(index * LANES + lane, count - 1)
        if rarely(unit(random >> u64(32)) * (last_lane(mass) + gain) < gain):
            k = returned
        drawn[u64(token)] = k
        return k

    for k in range(count):
        memory[q + k], memory[prior + k] = q_of(k), alpha[k]
    for word in range(len(starts) - 1):
        first, stop = starts[word], starts[word + 1]
        if first < stop:
            for entry in range(bounds[word], bounds[word + 1]):
                of_word[labels[u64(entry)]] = counts[u64(entry)]
                memory[labels[u64(entry)]] = q_of(labels[u64(entry)])
        last_row, returned, gain, total = -1, 0, f32(0), splat(0.0)
        for token in range(first, stop):
            row, old = np.int64(documents[u64(token)]) * width, np.int64(topics[u64(token)])
            move(row, old, -1)
            k = draw(token - 1, total, returned, gain) if token > first else 0

            total = splat(0.0)
            if depth == 1:
                ahead = np.int64(documents[u64(min(token + 4, last_token))]) * width
                for line in range(4):
                    prefetch(table, ahead + line * _LINE)
                for group in range(_GROUPS):
                    total = add_weights(row, group * LANES, total)
                    store(memory, running + (group + 1) * LANES, total)
                    if group == groups - 1:
                        break
            elif row == last_row:
                sum_group(row, group_of[u64(old)])
                sum_group(row, group_of[u64(returned)])
                for group in range(_GROUPS):
                    total = add(total, load(memory, within + (group + 1) * size - LANES))
                    store(memory, running + (group + 1) * LANES, total)
                    if group == groups - 1:
                        break
            else:
                # Fetch the next document's counts meanwhile. A branch here would mispredict.
                later = token
                for _ in range(4):
                    later = min(
                        later + (documents[u64(later)] == documents[u64(token)]), last_token
                    )
                ahead = np.int64(documents[u64(later)]) * width
                for group in range(groups):
                    prefetch(table, ahead + group * size)
                    prefetch(table, ahead + group * size + _LINE)
                    total = add(total, sum_group(row, group))
                    store(memory, running + (group + 1) * LANES, total)

            if token > first:
                before = weight(row, k)
                move(last_row, k, 1)
                gain = weight(row, k) - before
            last_row, returned = row, k
        if first < stop:
            move(last_row, draw(stop - 1, total, returned, gain), 1)
        write_word(word, by_word, of_word, drawn[first:stop], new)
        if first < stop:
            for entry in range(new_bounds[word], new_bounds[word + 1]):
                memory[new_labels[u64(entry)]] = q_of(new_labels[u64(entry)])
    return drawn, (new_bounds, new_labels[: new_bounds[-1]], new_counts[: new_bounds[-1]])
