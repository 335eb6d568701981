"""Sampling one tile of LDA from a list of each document's topics. See `lda` for the arrays.

A token's weights are split in two, as in SparseLDA: n_dk q_k, over the document's list, and
alpha_k q_k, whose sums are kept up to date as q changes. So a draw's cost follows the length of
that list, and hardly grows with the number of topics.
"""

from typing import Any

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.random import bits, unit
from semdist.kernels.simd import (
    LANES,
    add,
    count_below,
    load,
    multiply,
    prefetch,
    splat,
    store,
    subtract,
)
from semdist.kernels.single_lanes import (
    SEARCHED,
    bump,
    first_equal,
    gather,
    last_lane,
    put,
    sums_and_total,
    tally_at,
    tally_below,
)
from semdist.spaces.kernels.lda import Sparse, empty_rows, pack, write_word

# Weights are summed in groups of four sets of lanes.
_GROUP = 4 * LANES
# The priors' weights have a sum for every so many topics.
_RANGE = 128
u64 = np.uint64
f32 = np.float32


@kernel()
def list_topics(
    topics: np.ndarray, cuts: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first four arguments of `sample_topics`, from tokens in the order of their documents."""
    firsts, sizes = np.zeros(len(cuts), np.int64), np.empty(len(cuts) - 1, np.int64)
    for document in range(len(sizes)):
        most = min(cuts[document + 1] - cuts[document], count)
        firsts[document + 1] = firsts[document] + -(-most // LANES) * LANES
    listed = np.zeros(firsts[-1] + SEARCHED, np.uint16)
    uses, row = np.zeros(len(listed), np.uint16), np.zeros(count, np.int32)
    for document in range(len(sizes)):
        own = topics[cuts[document] : cuts[document + 1]]
        for k in own:
            row[k] += 1
        sizes[document] = pack(row, own, listed, uses, firsts[document]) - firsts[document]
    return firsts, sizes, listed, uses


@kernel(error_model="numpy")
def sample_topics(
    firsts: np.ndarray,
    sizes: np.ndarray,
    listed: np.ndarray,
    uses: np.ndarray,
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

    Document d has sizes[d] topics in `listed`, and their counts in `uses`, from firsts[d] on, which
    is a multiple of LANES. Both are uint16. Room for more follows, where `uses` is zero, and the
    arrays end with SEARCHED spare entries. They, `sizes` and `totals` are updated in place.
    """
    count, smooth, all_smooth = len(totals), f32(beta), f32(all_beta)
    (bounds, labels, counts), drawn = by_word, np.empty(len(topics), np.uint16)
    new_bounds, new_labels, new_counts = new = empty_rows(by_word, len(topics), count)
    ranges = -(-count // _RANGE)
    q, prior = np.zeros(ranges * _RANGE, f32), np.zeros(ranges * _RANGE, f32)
    weights, choices = np.zeros(len(q) + _GROUP, f32), np.zeros(_RANGE, f32)
    running, of_word = np.zeros(len(q) // 4 + LANES, f32), np.zeros(count, np.int32)
    # Sums of alpha_k q_k: over each range, and last over all. Doubles keep them from drifting.
    prior_sums = np.zeros(ranges + 1)

    def refresh(k: Any) -> None:
        fresh = (f32(of_word[u64(k)]) + smooth) / (f32(totals[u64(k)]) + all_smooth)
        change = alpha[u64(k)] * (np.float64(fresh) - q[u64(k)])
        q[u64(k)] = fresh
        prior_sums[u64(k) // u64(_RANGE)] += change
        prior_sums[u64(ranges)] += change

    def move(k: Any, step: int) -> None:
        of_word[u64(k)] += step
        totals[u64(k)] += step
        refresh(k)

    def find(base: int, size: int, k: Any) -> int:
        """A topic's place in a list, or at least `size`."""
        place = 0
        while True:
            found = first_equal(listed, base + place, k)
            place += found
            if found < SEARCHED or place >= size:
                return place

    def clear_weights(at: int) -> None:
        """Whole groups are summed, so a list's last one must hold nothing of an earlier list."""
        for level in range(4):
            store(weights, at + level * LANES, splat(0.0))

    def accumulate(values: np.ndarray, size: int) -> Any:
        """Each lane's sum. `running` gets those that come before each group."""
        total = splat(0.0)
        for group in range((size + _GROUP - 1) // _GROUP):
            at = group * _GROUP
            low = add(load(values, at), load(values, at + LANES))
            high = add(load(values, at + 2 * LANES), load(values, at + 3 * LANES))
            total = add(total, add(low, high))
            store(running, (group + 1) * LANES, total)
        return total

    def locate(values: np.ndarray, size: int, total: Any, point: f32) -> int:
        """A point of the sum falls in a lane, then in a group of that lane, then at a level."""
        across, target = sums_and_total(total)[0], splat(point)
        lane = min(count_below(across, target), LANES - 1)
        target, tally = subtract(target, subtract(across, total)), splat(0.0)
        for group in range(1, (size + _GROUP - 1) // _GROUP):
            tally = tally_below(tally, load(running, group * LANES), target)
        group = tally_at(tally, lane)
        sums, tally = load(running, group * LANES), splat(0.0)
        for level in range(3):
            sums = add(sums, load(values, group * _GROUP + level * LANES))
            tally = tally_below(tally, sums, target)
        # Rounding can reach the padding.
        return min(group * _GROUP + tally_at(tally, lane) * LANES + lane, size - 1)

    def choose(size: int, random: np.uint64) -> int:
        total = accumulate(choices, size)
        return locate(choices, size, total, unit(random) * last_lane(sums_and_total(total)[1]))

    def draw_from_prior(random: np.uint64) -> Any:
        for index in range(_RANGE):
            choices[index] = 0
        for index in range(ranges):
            choices[index] = max(prior_sums[index], 0)
        low = choose(ranges, random) * _RANGE
        for at in range(0, _RANGE, LANES):
            store(choices, at, multiply(load(prior, low + at), load(q, low + at)))
        return min(low + choose(_RANGE, random >> u64(32)), count - 1)

    for topic in range(count):
        prior[topic] = alpha[topic]
        refresh(topic)
    for word in range(len(starts) - 1):
        first, stop = starts[word], starts[word + 1]
        if first < stop:
            for entry in range(bounds[word], bounds[word + 1]):
                of_word[labels[u64(entry)]] = counts[u64(entry)]
                refresh(labels[u64(entry)])
        last_base = -1
        for token in range(first, stop):
            document, old = documents[u64(token)], np.int64(topics[u64(token)])
            base, size = firsts[document], sizes[document]
            ahead = firsts[documents[u64(min(token + 2, len(documents) - 1))]]
            for line in range(0, 128, 32):
                prefetch(listed, ahead + line)
                prefetch(uses, ahead + line)
            move(old, -1)
            # If the document repeats the word, all its other weights still hold.
            if base != last_base:
                at = 0
                while at < size:
                    own = gather(q, listed, base + at)
                    store(weights, at, multiply(load(uses, base + at), own))
                    at += LANES
                clear_weights(at)
            place = find(base, size, old)
            bump(uses, base + place, -1)
            put(weights, place, f32(uses[u64(base + place)]) * q[u64(old)])
            if not uses[u64(base + place)]:
                size -= 1
                listed[u64(base + place)] = listed[u64(base + size)]
                uses[u64(base + place)], uses[u64(base + size)] = uses[u64(base + size)], 0
                put(weights, place, weights[u64(size)])
                put(weights, size, 0)

            total = accumulate(weights, size)
            mass, random = last_lane(sums_and_total(total)[1]), bits(key, token)
            point = unit(random) * (mass + f32(max(prior_sums[u64(ranges)], 0)))
            if point < mass:
                place = locate(weights, size, total, point)
                k = np.int64(listed[u64(base + place)])
            else:
                k = draw_from_prior(bits(random, 1))
                place = min(find(base, size, k), size)
                listed[u64(base + place)] = k
                if place == size:
                    if not size % _GROUP:
                        clear_weights(size)
                    size += 1
            move(k, 1)
            bump(uses, base + place, 1)
            put(weights, place, f32(uses[u64(base + place)]) * q[u64(k)])
            drawn[u64(token)], sizes[document], last_base = k, size, base
        write_word(word, by_word, of_word, drawn[first:stop], new)
        if first < stop:
            for entry in range(new_bounds[word], new_bounds[word + 1]):
                refresh(new_labels[u64(entry)])
    return drawn, (new_bounds, new_labels[: new_bounds[-1]], new_counts[: new_bounds[-1]])
