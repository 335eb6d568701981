from collections import Counter
from copy import deepcopy
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import gammaln
from scipy.stats import chisquare, dirichlet_multinomial

from semdist.spaces.kernels.lda import count_topics
from semdist.spaces.topics.blocks import Counts, frozen
from semdist.spaces.topics.document_counts import DenseCounts, SparseCounts
from semdist.spaces.topics.priors import fit_alpha, fit_beta, histogram, topic_uses


def tally(rows, topics, shape):
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (rows, topics), 1)
    return counts


def counted(kind, owners, topics, count):
    cuts = np.cumsum([0, *np.bincount(owners)])
    return kind.of(*frozen(owners, topics, cuts), count)


def sweep(by_document, totals, by_word, starts, owners, topics, alpha, beta, all_beta, seed):
    words, tokens = tuple(frozen(*by_word)), frozen(starts, owners, topics, alpha)
    key = np.uint64((seed + 1) * 0x2545F4914F6CDD1D % 2**64)
    return by_document.sample(totals, words, *tokens, beta, all_beta, key)


def assert_fits(visits, chances):
    """By a chi-squared test, with the rare outcomes pooled."""
    expected = chances / chances.sum() * visits.sum()
    pools = np.where(expected < 10, -1, np.arange(len(expected))) + 1
    seen, expected = (np.bincount(pools, own) for own in (visits, expected))
    assert chisquare(seen[expected > 0], expected[expected > 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "live"),
    [(DenseCounts, [0, 1, 2]), (DenseCounts, [5, 130, 299]), (SparseCounts, [5, 130, 299])],
    ids=["3 topics", "300 topics", "sparse"],
)
def test_the_chain_visits_each_state_as_often_as_the_posterior_says(kind, live):
    # Three tokens in a row share a word and a document, so every short cut is taken.
    words, owners = np.array([0, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 0], np.uint32)
    count, starts, beta = live[-1] + 1, np.array([0, 4, 5]), 0.6
    alpha = np.full(count, 1e-12)
    alpha[live] = 0.5, 0.9, 1.4
    states = list(product(live, repeat=5))
    exact = []
    for state in states:
        by_document, by_word = (tally(rows, state, (2, count))[:, live] for rows in (owners, words))
        terms = by_document + alpha[live], by_word + beta
        exact.append(
            sum(gammaln(t).sum() for t in terms) - gammaln(by_word.sum(0) + 2 * beta).sum()
        )

    topics, visits = np.full(5, live[0], np.uint16), Counter()
    by_document = counted(kind, owners, topics, count)
    totals, by_word = np.bincount(topics, minlength=count), count_topics(starts, topics, count)
    for seed in range(30_000):
        topics, by_word = sweep(
            by_document, totals, by_word, starts, owners, topics, alpha, beta, 2 * beta, seed
        )
        if seed % 6 == 0:
            visits[tuple(topics.tolist())] += 1
    assert visits.keys() <= set(states)
    assert_fits(np.array([visits[state] for state in states]), np.exp(exact))


@pytest.mark.parametrize(
    ("kind", "count"),
    [*((DenseCounts, count) for count in (2, 9, 100, 129, 1024)), (SparseCounts, 700)],
)
def test_a_draw_follows_the_conditional_at_every_place(kind, count):
    random = np.random.default_rng(count)
    document, word, other = random.integers(0, 6, (3, count))
    alpha = random.random(count) + 0.1
    start, draws = np.eye(1, count, dtype=np.int64)[0], []
    topics = np.repeat(np.arange(count, dtype=np.uint16), document + start)
    row = counted(kind, np.zeros(len(topics), np.uint32), topics, count)
    by_word = np.array([0, count]), np.arange(count, dtype=np.uint16), np.int32(word + start)
    token = np.array([0, 1]), np.zeros(1, np.uint32), np.zeros(1, np.uint16)
    for seed in range(10_000):
        totals = word + other + start
        draws.append(sweep(deepcopy(row), totals, by_word, *token, alpha, 0.1, 5.0, seed)[0][0])
    weights = (document + alpha) * (word + 0.1) / (word + other + 5)
    assert_fits(np.bincount(draws, minlength=count), weights)


@pytest.mark.parametrize("kind", [DenseCounts, SparseCounts])
@pytest.mark.parametrize("count", [2, 43, 300])
def test_all_counts_keep_in_step_with_the_topics(kind, count):
    random = np.random.default_rng(count)
    sizes = np.array([0, 700, 1, 0, 5, 60, 2])
    words, starts = np.repeat(np.arange(7), sizes), np.cumsum([0, *sizes])
    owners = np.concatenate([np.sort(random.integers(9, size=n, dtype=np.uint32)) for n in sizes])
    topics = random.integers(count, size=len(words), dtype=np.uint16)
    # Other blocks' tokens are in the words' counts too.
    elsewhere = random.integers(count, size=21, dtype=np.uint16)
    others = tally(np.arange(21) // 3, elsewhere, (7, count))
    every = np.append(words, np.arange(21) // 3)
    by_word = count_topics(
        starts + 3 * np.arange(8),
        np.append(topics, elsewhere)[np.argsort(every, stable=True)],
        count,
    )
    by_document = counted(kind, owners, topics, count)
    totals = np.bincount(topics, minlength=count) + others.sum(axis=0)
    for seed in range(3):
        topics, by_word = sweep(
            by_document, totals, by_word, starts, owners, topics, np.ones(count), 0.1, 0.7, seed
        )
    expected, kept = tally(words, topics, (7, count)) + others, Counts.of(*by_word)
    np.testing.assert_array_equal(kept.tokens, expected[kept.word, kept.topic])
    assert len(kept.tokens) == np.count_nonzero(expected)
    np.testing.assert_array_equal(totals, expected.sum(axis=0))
    labels, counts = by_document.cells()
    if kind is SparseCounts:
        rows = np.searchsorted(by_document.firsts, np.flatnonzero(counts), "right") - 1
    else:
        rows = np.nonzero(counts)[0]
    held = zip(rows, labels[counts > 0], counts[counts > 0], strict=True)
    uses = Counter(zip(owners, topics, strict=True))
    assert sorted(held) == sorted((*cell, n) for cell, n in uses.items())


def test_a_list_that_grows_while_a_word_repeats_takes_no_weights_from_a_longer_one():
    # The word is once in a document that uses every topic, and then 100 times in another.
    owners = np.repeat(np.uint32([0, 1, 0]), [1, 100, 60_000])
    topics = np.append(np.zeros(101, np.uint16), np.arange(60_000, dtype=np.uint16) % 300)
    starts, totals = np.array([0, 101]), np.full(300, 10**6)
    tile = count_topics(starts, topics, 300), starts, owners[:101], topics[:101]
    by_document = counted(SparseCounts, owners, topics, 300)
    drawn, _ = sweep(by_document, totals, *tile, np.full(300, 10.0), 1e3, 1e3, 0)
    # The priors make all topics about as likely, and 100 even draws give 85 distinct ones.
    assert len(set(drawn[1:])) > 70


def test_fitted_priors_are_those_of_greatest_likelihood():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 60, 300)
    counts = random.multinomial(lengths, random.dirichlet([0.05, 0.2, 0.6, 0.1], 300))

    def best(size):
        def loss(logs):
            prior = np.broadcast_to(np.exp(logs), 4)
            return -dirichlet_multinomial.logpmf(counts, prior, lengths).sum()

        return np.exp(minimize(loss, np.zeros(size)).x)

    uses = topic_uses(*DenseCounts(counts.astype(np.uint16), 4).cells())
    alpha = fit_alpha(np.full(4, 0.1), uses, histogram(lengths))
    np.testing.assert_allclose(alpha, best(4), rtol=0.01)
    beta = fit_beta(0.1, histogram(counts[counts > 0]), lengths, 4)
    assert beta == pytest.approx(best(1)[0], rel=0.01)
