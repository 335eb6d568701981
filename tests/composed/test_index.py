import os

import faiss
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import semdist
from semdist.composed import writing
from semdist.composed.index import SearchIndex
from semdist.errors import DamagedError, SemdistError
from semdist.pipeline.cost import Size
from semdist.vectors import index
from semdist.vectors.codes import Quantizer

TEXTS = 3000
RECIPE = """
[corpus]
paths = ["texts.csv"]
[spaces.letters]
model = "spelling"
dimensions = 50
[composed.sentences]
space = "letters"
units = "sentences"
"""


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """Sentences on 30 topics, for a table of several parts, stretches and row groups."""
    monkeypatch.setattr(writing, "PART_BYTES", 2**18)
    monkeypatch.setattr(index, "RESCORED", 100)
    monkeypatch.setattr(index, "_STRETCH_ROWS", 1500)
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("bcdfghklmnpqrstv"), 6)) for _ in range(600)])
    texts = [" ".join(random.choice(words[n % 30 :: 30], 6)) for n in range(TEXTS)]
    pd.DataFrame({"text": texts, "year": np.arange(TEXTS) % 7}).to_csv(tmp_path / "texts.csv")
    return texts


def test_an_index_is_added_to_a_table_and_finds_what_brute_force_does(texts, build, tmp_path):
    plain, built = build(RECIPE), build(f"{RECIPE}index = true")
    assert built.artifact("composed.sentences").path == plain.artifact("composed.sentences").path
    table = built.composed("sentences")
    vectors = table.vectors[:].astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, rows = texts[::150], np.arange(TEXTS)
    for options, allowed in [
        ({}, rows),
        ({"where": {"year": 3}}, rows[3::7]),
        ({"among": rows[-300:]}, rows[-300:]),
        ({"among": [5, 2900]}, rows[[5, 2900]]),
    ]:
        found = table.neighbors(queries, 5, **options)
        cosines = vectors[::150] @ vectors.T
        np.testing.assert_allclose(found["similarity"], cosines[found.index, found["row"]], 0, 1e-6)
        best = allowed[np.argsort(-cosines[:, allowed])[:, :5]]
        assert np.mean(found["row"].to_numpy() == best.ravel()) >= 0.95
        assert found["row"].isin(allowed).all()
        assert found["text"].tolist() == [texts[row] for row in found["row"]]
        single = table.neighbors(queries[3], 5, **options)
        assert single.index.tolist() == found.loc[3, "row"].tolist()
        assert table.neighbors(queries, 5, exact=True, **options)["row"].tolist() == [*best.flat]
    assert len(table.neighbors(queries[0], 2 * TEXTS)) == TEXTS

    # The codes can be read without faiss: each half of a byte names the nearest centroid.
    folder = built.artifact("composed.sentences.index").folder
    quantizer, (name, size) = Quantizer.read(folder), table.vectors.parts[0]
    codes = np.load(f"{folder.url}/codes/{name}.npy")
    turned = ((vectors[:size] - quantizer.mean) @ quantizer.rotation).reshape(size, -1, 1, 2)
    nearest = ((turned - quantizer.centroids) ** 2).sum(axis=3).argmin(axis=2)
    assert np.mean(np.dstack([codes & 15, codes >> 4]).reshape(size, -1) == nearest) > 0.999

    with open(table.vectors.url_of(0), "r+b") as file:
        file.seek(-4 * 50 * size, os.SEEK_END)
        file.write(b"oops")
    with pytest.raises(DamagedError, match=f"{name}.npy"):
        table.neighbors(texts[0])


def test_a_remote_search_reads_the_codes_and_the_rescored_rows(texts, build, tmp_path, monkeypatch):
    expected = build(f"{RECIPE}index = true").composed("sentences").neighbors(texts[0])
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    MemoryFileSystem().put(str(tmp_path / "store"), "/store", recursive=True)
    table, sizes = semdist.open("memory://store").composed("sentences"), []
    read, download = MemoryFileSystem.cat_file, MemoryFileSystem.get_file

    def cat_file(self, path, *arguments, **options):
        data = read(self, path, *arguments, **options)
        sizes.append(len(data) * (f"{table.artifact.path}/vectors" in path))
        return data

    def get_file(self, path, *arguments):
        assert f"{table.artifact.path}/vectors" not in path
        download(self, path, *arguments)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", cat_file)
    monkeypatch.setattr(MemoryFileSystem, "get_file", get_file)
    pd.testing.assert_frame_equal(table.neighbors(texts[0]), expected)
    assert sum(sizes) == index.RESCORED * 4 * 50


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (2000, 40)])
def test_codes_are_the_same_on_any_threads(shape):
    vectors, made = np.random.default_rng(0).normal(size=shape).astype(np.float32), []
    before = faiss.omp_get_max_threads()
    for threads in 1, 3:
        faiss.omp_set_num_threads(threads)
        quantizer = Quantizer.fit(vectors)
        made.append([array.tobytes() for array in (*quantizer, quantizer.encode(vectors))])
    faiss.omp_set_num_threads(before)
    assert made[0] == made[1]


def test_what_cannot_be_indexed_is_refused(texts, build):
    with pytest.raises(SemdistError, match="no texts to index"):
        build(RECIPE.replace('units = "sentences"', "index = true"))
    for size in Size().matrix(100, 50, cells=100), Size().matrix(100, 5000):
        with pytest.raises(SemdistError, match="index = true takes dense vectors"):
            SearchIndex(composed="composed.wide").check("index", {"composed": size})
