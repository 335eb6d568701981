import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit

from semdist.kernels.random import alias_table, below, bits, stream
from semdist.spaces.kernels.cbow import train_windows
from semdist.spaces.kernels.negatives import BATCH, GROUP, LINE, Noise, new_batch
from semdist.spaces.kernels.skipgram import sort_pairs, train_pairs
from semdist.spaces.kernels.windows import subsample
from semdist.spaces.word_blocks import Assignment, assign_by_mass

WORDS, WIDTH, RATE = 9, 40, 1e-3


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any))
def test_an_alias_table_gives_each_slot_its_share(weights):
    weights = np.array(weights, np.float64)
    chance, alias = alias_table(weights)
    shares = (chance + np.bincount(alias, 1 - chance, len(weights))) / len(weights)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=1e-6)


def test_subsampling_and_windows_have_the_right_rates():
    ids = np.tile(np.array([0, 1, -1], np.int32), 40_000)
    keep = np.array([0.25, 1.5], np.float32)
    words, spans = subsample(ids, np.array([0, len(ids)]), keep, 4, stream(1))
    np.testing.assert_allclose(np.bincount(words), [10_000, 40_000], rtol=0.03)
    reach = (spans[:, 1] - np.arange(len(words)) - 1)[:-5]
    np.testing.assert_allclose(np.bincount(reach) / len(reach), [0, *[0.25] * 4], atol=0.01)


@pytest.mark.parametrize("size", [2, 8, 32])
def test_frequent_words_do_not_unbalance_the_blocks(size):
    mass = 1 / np.arange(12, 50_012)
    first, second = assign_by_mass(mass, size, 0), assign_by_mass(mass, size, 1)
    # Assigned by rank alone, the heaviest of 32 blocks has 16% too much.
    assert np.bincount(first, mass).max() < 1.03 * mass.sum() / size
    assert np.mean(first == second) < 2 / size


def test_a_block_that_one_word_overfills_still_has_others_to_draw():
    mass = np.append(1, 1 / np.arange(12, 50_012))
    assert np.bincount(assign_by_mass(mass, 32, 0)).min() > 0.2 * len(mass) / 32


@given(st.lists(st.lists(st.integers(-1, 9), max_size=12), max_size=5), st.sampled_from([1, 2, 4]))
def test_every_pair_lands_in_its_tile_and_none_crosses_a_sentence(sentences, size):
    ids = np.array([word for sentence in sentences for word in sentence], np.int32)
    bounds = np.cumsum([0, *map(len, sentences)])
    rows, columns = (
        Assignment.of(assign_by_mass(np.ones(10), size, seed), size) for seed in (1, 2)
    )
    words, spans = subsample(ids, bounds, np.ones(10, np.float32), 1, stream(0))
    blocks = np.stack([rows.blocks * size, columns.blocks], 1).astype(np.uint32)
    slots = np.stack([rows.slots, columns.slots], 1).astype(np.uint16)
    pairs, starts = sort_pairs(spans, blocks[words], slots[words], size * size)
    found = Counter()
    for block in range(size * size):
        inputs, outputs = (
            np.flatnonzero(rows.blocks == block // size),
            np.flatnonzero(columns.blocks == block % size),
        )
        found.update((inputs[u], outputs[v]) for u, v in pairs[starts[block] : starts[block + 1]])
    expected = Counter()
    for sentence in sentences:
        known = [word for word in sentence if word >= 0]
        for a, b in itertools.pairwise(known):
            expected.update([(a, b), (b, a)])
    assert found == expected


def check_against_the_gradient(train, batches, negative):
    """batches: of (input words, output word). At a small rate, SGD adds up their gradients."""
    model = np.random.default_rng(0).normal(0, 0.4, (2, WORDS, WIDTH)).astype(np.float32)
    (inputs, outputs), key = model, stream(3)
    gradient, loss = np.zeros(model.shape), 0.0
    for number, batch in enumerate(batches):
        first = number * -(-negative // GROUP) * GROUP
        noise = [below(np.uint64(bits(key, first + k)), WORDS) for k in range(negative)]
        for lane, (window, v) in enumerate(batch):
            mean = inputs[window].mean(axis=0)
            for target, label in [(v, 1), *((n, 0) for n in noise if n != v)]:
                error = label - expit(mean @ outputs[target])
                np.add.at(gradient[0], window, error * outputs[target])
                gradient[1, target] += error * mean
                if lane == number % len(batch):
                    loss -= log_expit((2 * label - 1) * mean @ outputs[target])

    trained = model.copy()
    noise = Noise(*alias_table(np.ones(WORDS)), negative, key)
    found = train(*trained, new_batch(WIDTH), noise, RATE, RATE)
    assert found == (pytest.approx(loss, rel=0.03), len(batches))
    limit = 0.03 * np.abs(gradient).max(initial=0)
    np.testing.assert_allclose((trained - model) / RATE, gradient, atol=limit)

    # With AVX2's registers, and then with AVX-512's, which any CPU can mimic, and spaced rows.
    for lines in 0, WIDTH // LINE * LINE:
        again = np.pad(model, [(0, 0), (0, 0), (0, lines)], constant_values=np.nan)
        assert train(*again, new_batch(WIDTH)._replace(lines=lines), noise, RATE, RATE) == found
        assert again[..., :WIDTH].tobytes() == trained.tobytes()


def strided(examples):
    stride = -(-len(examples) // BATCH)
    return [examples[first::stride] for first in range(stride)]


@pytest.mark.parametrize("negative", [1, 5, 7])
@pytest.mark.parametrize("count", [0, 3, 50])
def test_skipgram_follows_the_gradient(negative, count):
    pairs = np.random.default_rng(1).integers(WORDS, size=(count, 2), dtype=np.uint16)
    check_against_the_gradient(
        lambda inputs, outputs, *rest: train_pairs(inputs, outputs, pairs, *rest),
        strided([([u], v) for u, v in pairs]),
        negative,
    )


@pytest.mark.parametrize("negative", [1, 7])
@pytest.mark.parametrize("lengths", [[], [1, 1], [3], [1, 9, 1, 30, 2]])
def test_cbow_follows_the_gradient(negative, lengths):
    ids = np.random.default_rng(1).integers(WORDS, size=sum(lengths), dtype=np.int32)
    words, spans = subsample(ids, np.cumsum([0, *lengths]), np.ones(WORDS, "f4"), 3, stream(0))
    words.flags.writeable = spans.flags.writeable = False
    windows = [[words[n] for n in range(*span) if n != place] for place, span in enumerate(spans)]
    check_against_the_gradient(
        lambda inputs, outputs, *rest: train_windows(inputs, outputs, words, spans, *rest),
        strided([(window, word) for window, word in zip(windows, words, strict=True) if window]),
        negative,
    )
