import csv
import hashlib
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, benchmark_named
from semdist.evaluation.benchmarks.analogies import MSR, solve
from semdist.evaluation.benchmarks.bats import BATS
from semdist.evaluation.benchmarks.polysemy import SCWS
from semdist.evaluation.data import BenchmarkData
from semdist.spaces.in_memory import space_in_memory
from semdist.store import matrix
from semdist.store.folder import Folder
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.lexicon import Lexicon

ZERO = 3


@pytest.fixture(params=[np.asarray, csr_array], ids=["dense", "sparse"])
def space(request, tmp_path, monkeypatch):
    """Twenty random vectors in three parts, for the words w0 to w19. That of w3 is zero."""
    monkeypatch.setattr("semdist.evaluation.benchmarks.analogies.BLOCK_CELLS", 70)
    monkeypatch.setattr("semdist.evaluation.benchmarks.analogies._BATCH_CELLS", 200)
    monkeypatch.setattr("semdist.evaluation.words.HELD_CELLS", 10)
    vectors = np.random.default_rng(0).standard_normal((20, 4), np.float32)
    vectors[ZERO] = 0
    folder, blocks = Folder(str(tmp_path), durable=False), np.split(vectors, [5, 13])
    parts = [matrix.write_part(folder, str(n), request.param(b)) for n, b in enumerate(blocks)]
    layout = matrix.layout(parts, 4, sparse=request.param is csr_array)
    lexicon = Lexicon("test", [f"w{n}" for n in range(20)], Tokenizer())
    return SimpleNamespace(matrix=matrix.Matrix(folder, **layout), lexicon=lexicon, vectors=vectors)


def brute_force(vectors, a, b, c, candidates):
    unit = {n: v / np.linalg.norm(v) for n, v in enumerate(vectors.astype(float)) if v.any()}
    others = [n for n in unit if n < candidates and n not in (a, b, c)]
    return max(others, key=lambda n: unit[n] @ (unit[b] - unit[a] + unit[c]), default=-1)


@pytest.mark.parametrize("candidates", [3, 13, 17, 30_000])
def test_answers_in_blocks_equal_brute_force(space, candidates):
    words = [n for n in range(min(candidates, 20)) if n != ZERO]
    questions = np.random.default_rng(1).choice(words, (150, 3))
    expected = [brute_force(space.vectors, *question, candidates) for question in questions]
    assert solve(space.matrix, questions, candidates).tolist() == expected


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_no_bound_hides_the_best_of_many_candidates(form):
    """Some columns are full and most are not. Each row recurs, and its first copy must win."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((150, 40), np.float32)
    vectors = np.tile(vectors * (random.random((150, 40)) < np.linspace(1, 0, 40) ** 2), (2, 1))
    questions = random.permuted(np.tile(np.arange(12), (60, 1)), axis=1)[:, :3]
    held = space_in_memory("s", [f"w{n}" for n in range(300)], form(vectors)).matrix
    expected = [brute_force(vectors, *question, 290) for question in questions]
    assert solve(held, questions, 290).tolist() == expected


def test_a_bats_item_scores_the_share_of_its_questions_with_any_right_answer(space):
    sections = {
        "I01": {0: [1, 2], 4: [19, 5, 6, 7, 8], 9: [10, 11, 12, 13], 14: [15], 3: [1], 2: [18, 3]},
        "L10": {5: [0, 1, 2, 4, 6], 7: [8, 9, 10, 11, 12], 13: [14, 15, 16, 0]},
    }
    expected = []
    for pairs in sections.values():
        usable = {n for n in range(17) if n != ZERO}
        hits = {word: [] for word in pairs}
        for (a, (b, *_)), (c, answers) in permutations(pairs.items(), 2):
            if {a, b, c} <= usable and usable & set(answers):
                hits[c].append(brute_force(space.vectors, a, b, c, 17) in answers)
        expected += [np.mean(own) if own else np.nan for own in hits.values()]
    assert 0 < np.nanmean(expected) < 1

    bats = replace(BATS, files={f"x/{name}.txt": None for name in sections}, candidates=17)
    texts = (
        "\r\n".join(f"W{word}\t" + "/".join(f"w{n}" for n in own) for word, own in pairs.items())
        for pairs in sections.values()
    )
    items = bats.read([DataFile("f", f"My title here\nword\tanswers\n{t}".encode()) for t in texts])
    predictions = bats.predict(items, space, None)
    np.testing.assert_allclose(predictions, expected)
    scores = {score.subset: score for score in bats.score(items, predictions)}
    assert (scores["all"].score, scores["all"].coverage) == pytest.approx(
        (np.nanmean(expected), 7 / 9)
    )
    assert scores["lexicographic"].score == pytest.approx(np.mean(expected[6:]))
    assert np.isnan(replace(bats, candidates=1).predict(items, space, None)).all()


@pytest.mark.parametrize(
    "text",
    [
        ",type,word1,word2,word3,target\n0,JJ_JJR,good,better,big,bigger\n1,NN_NNS,a,as,b,bs",
        "\ufeffTarget;Type;W1;W2;W3\r\nbigger;jj_jjr;good;better;big\r\nbs;NN_NNS;a;as;b",
        "JJ_JJR good better big bigger\n\nNN_NNS a as b bs\n",
    ],
)
def test_msr_questions_are_read_however_they_are_saved(text):
    items = MSR.read([DataFile("msr.csv", text.encode())])
    assert items.iloc[0, :5].tolist() == ["JJ_JJR", "good", "better", "big", "bigger"]
    assert MSR.subsets(items)["nouns"].tolist() == [False, True]


def test_msr_questions_without_their_types_are_refused():
    with pytest.raises(SemdistError, match="a type such as JJ_JJR"):
        MSR.read([DataFile("msr.csv", b"good\tbetter\tbig\tbigger")])


def test_scws_pairs_of_one_word_tie(space):
    words = [(n, n) for n in range(4, 20)] + [(0, 1), (1, 2)]
    passages = '" <b> w </b> odd\tquote , <b> w </b>'
    rows = (f"{n}\tW{a}\tn\tw{b}\tn\t{passages}\t{n}" for n, (a, b) in enumerate(words))
    items = SCWS.read([DataFile("ratings.txt", "\n".join(rows).encode())])
    assert set(SCWS.predict(items, space, None)[:16]) == {1}
    assert items["subset"].tolist() == 16 * ["same"] + 2 * ["different"]


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("wordsim353-sim", 203),
        ("wordsim353-rel", 252),
        ("rg65", 65),
        ("rw", 2034),
        ("mturk771", 771),
        ("scws", 2003),
        ("msr-analogy", 8000),
        ("bats", 2000),
    ],
)
def test_published_files_are_found_and_read_whole(shared, name, size):
    benchmark, root = benchmark_named(name), shared / "data/eval"
    paths = [root / (benchmark.folder or name) / file for file in benchmark.files]
    files = [DataFile(str(path), path.read_bytes()) for path in paths]
    hashes = [hashlib.sha256(file.data).hexdigest() for file in files]
    assert BenchmarkData.of([name], str(root)).hashes == {name: hashes}

    items = benchmark.read(files)
    assert len(items) == items["item"].nunique() == size
    if "rating" in items:
        options = {"header": None, "quoting": csv.QUOTE_NONE, "keep_default_na": False}
        table = pd.read_csv(paths[0], sep="\t", **options)
        columns = [1, 3, 7] if name == "scws" else [0, 1, 2]
        expected = table[columns].set_axis(["first", "second", "rating"], axis=1)
        pd.testing.assert_frame_equal(items[expected.columns], expected)
