from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from semdist.spaces.topics import inference


class Vectors:
    """Rows of p(word | topic) in memory, as a `Matrix` gives them."""

    def __init__(self, rows):
        self.rows, self.columns = rows, rows.shape[1]

    def __len__(self):
        return len(self.rows)

    def take(self, rows):
        return self.rows[rows]


def plain_mixture(likelihood, tokens, alpha, tolerance=1e-6):
    """CVB0 with a row for each token, in doubles and without momentum."""
    likelihood = likelihood[tokens].astype(float)
    shares = likelihood * alpha / (likelihood @ alpha)[:, None]
    for _ in range(500):
        fresh = likelihood * (alpha + np.maximum(shares.sum(axis=0) - shares, 0))
        step = (fresh / fresh.sum(axis=1, keepdims=True) - shares) / 2
        shares += step
        if np.abs(step.sum(axis=0)).sum() <= tolerance * len(tokens):
            break
    return (alpha + shares.sum(axis=0)) / (alpha.sum() + len(tokens))


@pytest.fixture(scope="module")
def model():
    """Vectors of 12 topics, and texts of many lengths. A tenth of the tokens are unknown."""
    random = np.random.default_rng(0)
    likelihood = np.float32(0.99 * random.dirichlet(np.full(300, 0.05), 12).T + 0.01 / 300)
    bounds = np.cumsum([0, 0, 1, 2, 3, 0, 7, 7, 20, 21, 60, 62, 64, 400])
    rows = np.where(random.random(bounds[-1]) < 0.1, -1, random.integers(300, size=bounds[-1]))
    texts = [text[text >= 0] for text in np.split(rows, bounds[1:-1])]
    return Vectors(likelihood), rows, bounds, texts


@pytest.mark.parametrize(
    "alpha",
    [np.full(12, 0.1), np.full(12, 5.0), np.full(12, 1e-12), np.geomspace(0.005, 1, 12)],
    ids=["default", "large", "least", "fitted"],
)
def test_mixtures_are_those_of_plain_passes_whatever_else_is_in_the_batch(
    model, alpha, monkeypatch
):
    monkeypatch.setattr(inference, "_READ_CELLS", 12 * 100)
    vectors, rows, bounds, texts = model
    monkeypatch.setattr(inference, "_THREAD_CELLS", 0)
    with ThreadPoolExecutor(2) as pool:
        found = inference.mixtures(vectors, alpha, rows, bounds, pool.map)
    expected = [plain_mixture(vectors.rows, text, alpha) for text in texts]
    np.testing.assert_allclose(found, expected, atol=5e-5)
    for mixture, (a, b) in zip(found, pairwise(bounds), strict=True):
        alone = inference.mixtures(vectors, alpha, rows[a:b], np.array([0, b - a]))
        np.testing.assert_array_equal(alone[0], mixture)


def test_perplexity_is_that_of_each_second_half_given_the_first(model, monkeypatch):
    monkeypatch.setattr(inference, "_MIXTURE_CELLS", 12 * 7)
    (vectors, rows, bounds, texts), alpha, chances = model, np.full(12, 0.1), []
    for text in texts:
        mixture = plain_mixture(vectors.rows, text[: len(text) // 2], alpha, 1e-3)
        chances += list(vectors.rows[text[len(text) // 2 :]] @ mixture)
    found = inference.perplexity(inference.complete(vectors, alpha, rows, bounds))
    assert found["perplexity"] == pytest.approx(np.exp(-np.log(chances).mean()), rel=1e-5)
    assert found["coverage"] == pytest.approx((rows >= 0).mean())
    assert found["documents"] == sum(len(text) > 0 for text in texts)
