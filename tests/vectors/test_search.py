import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, layout, write_part
from semdist.vectors import search
from semdist.vectors.search import Best, Search, best_rows


@given(st.integers(0, 10**6), st.integers(1, 12), st.lists(st.integers(0, 40), max_size=4))
def test_the_best_rows_equal_a_full_sort_with_ties_and_gaps(seed, k, cuts):
    random = np.random.default_rng(seed)
    scores = random.choice([*range(-3, 4), np.nan], (40, 3)).astype(np.float32)
    exclude = [random.integers(0, 40, size).tolist() for size in (0, 1, 5)]
    best = Best(k, exclude)
    for start, block in zip([0, *sorted(cuts)], np.split(scores, sorted(cuts)), strict=True):
        best.add(start, block)
    found = best.result()
    for query in range(3):
        allowed = [r for r in range(40) if r not in exclude[query] and scores[r, query] > -9]
        expected = sorted(allowed, key=lambda row: -scores[row, query])[:k]
        assert found.rows[found.queries == query].tolist() == expected
        assert best_rows(scores[:, query], k, exclude[query]).tolist() == expected


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("count", [1, 20])
def test_batches_over_many_blocks_equal_brute_force(monkeypatch, tmp_path, form, count):
    monkeypatch.setattr(search, "BLOCK_CELLS", 64)
    monkeypatch.setattr(search, "BATCH_QUERIES", 8)
    random = np.random.default_rng(0)
    rows = (random.normal(size=(200, 5)) * random.choice([0, 1e-12, 1, 1e6], (200, 1))).astype("f")
    queries = random.normal(size=(count, 5))

    folder = Folder(str(tmp_path))
    parts = [
        write_part(folder, str(n), form(own)) for n, own in enumerate(np.split(rows, [2, 133]))
    ]
    matrix = Matrix(folder, **layout(parts, 5, sparse=form is csr_array))
    found = Search(matrix).nearest_each(queries, 7)
    sizes = np.linalg.norm(rows.astype(float), axis=1)
    cosines = (
        queries @ rows.T / np.linalg.norm(queries, axis=1)[:, None] / np.where(sizes, sizes, np.nan)
    )
    np.testing.assert_allclose(Search(matrix).cosines(queries), cosines, atol=1e-6)
    np.testing.assert_allclose(Search(matrix).cosines_with(queries[0]), cosines[0], atol=1e-6)
    np.testing.assert_array_equal(found.rows.reshape(count, 7), np.argsort(-cosines)[:, :7])
    np.testing.assert_allclose(found.scores, cosines[found.queries, found.rows], atol=1e-6)
