"""`whitened` against its definition, word by word and with dense arrays."""

import numpy as np
import pytest
from scipy.linalg import sqrtm

from semdist.errors import SemdistError
from semdist.spaces.untrained.spelling import Spelling
from tests.composition.support import stored_space

WORDS = ["the", "owl", "sail", "hunts", "owls", "mast", "sailing", "hunted", "vole", "sails"]
FAMILIES = [[0], [1, 4], [2, 6, 9], [3, 7], [5], [8]]
TABLE = np.random.default_rng(0).normal(1, [1, 1.5, 2], (len(WORDS), 3))


def pooled(vectors, counts):
    result = vectors.copy()
    for rows in FAMILIES:
        result[rows] += 0.7 * (np.average(vectors[rows], 0, counts[rows] ** 0.5) - vectors[rows])
    return result


def whitened(vectors, counts):
    """In the span of the words, where the covariance has an inverse."""
    centred = vectors - np.average(vectors, 0, counts)
    basis = np.linalg.svd(centred, full_matrices=False)[2][: np.linalg.matrix_rank(centred, 1e-5)]
    covariance = np.cov(centred @ basis.T, rowvar=False, aweights=counts, ddof=0)
    return centred @ basis.T @ np.linalg.inv(sqrtm(covariance)) @ basis / len(basis) ** 0.5


@pytest.mark.parametrize("sparse", [False, True])
def test_a_text_is_the_weighted_sum_of_its_distinct_whitened_words(tmp_path, monkeypatch, sparse):
    monkeypatch.setattr("semdist.composition.fitted.whitened.BATCH_WORDS", 4)
    monkeypatch.setattr("semdist.composition.fitted.whitened._FLOOR", 1e-4)
    space = stored_space(tmp_path, WORDS, TABLE, sparse)
    counts, letters = space.counts + 1, Spelling().vectors(WORDS).astype(float)
    blocks = [whitened(pooled(block, space.counts), counts) for block in (TABLE, letters)]
    words = np.hstack([blocks[0], 0.85 * blocks[1]])
    words *= np.sqrt(np.log((counts.sum() + 1) / counts))[:, None]
    vectors = space.encode(["the owl hunts the vole", "sailing"], "whitened")
    np.testing.assert_allclose(vectors, [words[[0, 1, 3, 8]].sum(axis=0), words[6]], atol=0.02)


def test_without_spelling_and_stems_it_keeps_the_space_s_size(tmp_path):
    space = stored_space(tmp_path, WORDS, TABLE)
    vectors = space.encode(WORDS, "whitened", spelling=0, stem_share=0)
    counts = space.counts + 1
    vectors /= np.sqrt(np.log((counts.sum() + 1) / counts))[:, None]
    np.testing.assert_allclose(np.average(vectors, 0, counts), 0, atol=1e-5)
    np.testing.assert_allclose(np.cov(vectors.T, aweights=counts, ddof=0), np.eye(3) / 3, atol=0.02)


def test_words_that_are_all_alike_leave_nothing_to_whiten(tmp_path):
    space = stored_space(tmp_path, WORDS, np.tile([0.1, 0.7, 0.3], (len(WORDS), 1)))
    assert not space.encode(WORDS, "whitened")[:, :3].any()


def test_a_wide_space_is_refused(tmp_path):
    space = stored_space(tmp_path, WORDS, np.eye(len(WORDS), 5000), sparse=True)
    with pytest.raises(SemdistError, match="up to 4,096 dimensions"):
        space.compose("owl", "whitened")
