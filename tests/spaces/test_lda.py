from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln

from semdist.spaces.kernels.lda import add_counts, sample_topics
from semdist.spaces.kernels.random import stream
from semdist.spaces.kernels.simd import padded
from tests.support import CORPUS, TOPIC_OF, TOPICS, write_planted, write_text

RECIPE = CORPUS + '[spaces.t]\nmodel = "lda"\n'


def tables(words, owners, topics, count):
    by_document = np.zeros((owners.max() + 1, padded(count)), np.uint16)
    by_word = np.zeros((words.max() + 1, count), np.int32)
    add_counts(by_document, owners, topics)
    add_counts(by_word, words, topics)
    return by_document, by_word, by_word.sum(axis=0, dtype=np.int64)


def test_the_chain_visits_each_state_as_often_as_the_posterior_says():
    words, owners = np.array([0, 0, 1], np.int32), np.array([0, 1, 0], np.int32)
    alpha, beta, count, sweeps = 0.5, 0.3, 3, 40_000
    exact = np.empty((count,) * 3)
    for state in product(range(count), repeat=3):
        by_document, by_word, totals = tables(words, owners, np.array(state, np.uint16), count)
        terms = gammaln(by_document + alpha), gammaln(by_word + beta), -gammaln(totals + 2 * beta)
        exact[state] = np.exp(sum(term.sum() for term in terms))

    topics, starts, visits = np.zeros(3, np.uint16), np.array([0, 2, 3]), np.zeros(exact.shape)
    counts = tables(words, owners, topics, count)
    for sweep in range(sweeps):
        sample_topics(*counts, starts, owners, topics, alpha, beta, 2 * beta, stream(sweep))
        visits[tuple(topics)] += 1
    np.testing.assert_allclose(visits / sweeps, exact / exact.sum(), atol=0.005)
    for kept, recounted in zip(counts, tables(words, owners, topics, count), strict=True):
        np.testing.assert_array_equal(kept, recounted)


@pytest.mark.parametrize("count", [1, 8, 9, 43])
def test_a_draw_follows_the_conditional_in_every_lane(count):
    random = np.random.default_rng(count)
    document, word, other = random.integers(0, 6, (3, count))
    weights = (document + 0.2) * (word + 0.1) / (word + other + 5)
    start = np.eye(count, dtype=np.int64)[0]
    draws = []
    for trial in range(15_000):
        by_document = np.pad(document + start, (0, padded(count) - count)).astype(np.uint16)[None]
        topics = np.zeros(1, np.uint16)
        counts = by_document, (word + start).astype(np.int32)[None], word + other + start
        token = np.array([0, 1]), np.zeros(1, np.int32), topics
        sample_topics(*counts, *token, 0.2, 0.1, 5.0, stream(trial))
        draws.append(topics[0])
    shares = np.bincount(draws, minlength=count) / len(draws)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.012)


@pytest.mark.parametrize("partitions", [1, 4])
def test_planted_topics_are_recovered(build, tmp_path, partitions):
    sentences = write_planted(tmp_path)
    settings = f"topics = 4\niterations = 30\npartitions = {partitions}"
    space = build(RECIPE + settings).space("t")
    assert set(space.words) == set(TOPIC_OF)
    np.testing.assert_allclose(space.topic_words.sum(axis=1), 1, rtol=1e-5)
    assert sum(space.info["topic_tokens"]) == sum(w in TOPIC_OF for s in sentences for w in s)

    planted = 1 / np.arange(3, 13) / (1 / np.arange(3, 13)).sum()
    for words in TOPICS.values():
        mixture = space.infer(" ".join(words))
        assert mixture.sum() == pytest.approx(1)
        assert mixture.max() == pytest.approx(10.1 / 10.4, abs=1e-3)
        found = [space[word][mixture.argmax()] for word in words]
        np.testing.assert_allclose(found, planted, atol=0.03)
        top = space.top_words(mixture.argmax(), k=10)
        assert dict(top.to_numpy()) == dict(zip(words, found, strict=True))
        assert top["probability"].is_monotonic_decreasing
        assert space.topics(k=3)["words"][mixture.argmax()] == list(top["word"][:3])


def test_a_sentence_past_the_range_of_a_documents_counts_loses_no_token(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["owl"] * 69_000 + ["hawk"] * 1000]])
    space = build(RECIPE + "topics = 1\niterations = 2\npartitions = 2").space("t")
    np.testing.assert_allclose(space.topic_words, [[69 / 70, 1 / 70]], rtol=1e-4)
