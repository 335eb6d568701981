import re
from itertools import product

import numpy as np
import pytest

import semdist
from semdist.gate import neighbours
from semdist.gate.scores import seed_tolerance
from semdist.spaces.model import space_model
from semdist.store import curation, matrix
from semdist.store.folder import Folder
from semdist.store.store import Store
from tests.corpus.support import tar
from tests.gate.texts import shuffled
from tests.support import CORPUS, planted_documents, write_text

DOCUMENTS = planted_documents(120)
SPACE = CORPUS + '[spaces.s]\nmodel = "skipgram"\ndimensions = 10\nsample = 0\nepochs = 4\n'
SCORED = '[evaluation]\nbenchmarks = ["wordsim353"]\ndata = "benchmarks"\n'


@pytest.fixture
def corpus(tmp_path):
    def write(documents, name="corpus/a.txt"):
        write_text(tmp_path / name, documents)

    write(DOCUMENTS)
    return write


@pytest.fixture
def history(tmp_path):
    return Store.at(tmp_path / "store").history("recipe")


@pytest.mark.parametrize(
    ("documents", "setting", "cause", "score_falls"),
    [
        (DOCUMENTS[::3], "", r"entry corpus shrank by 6\d%", False),
        (shuffled(DOCUMENTS), "", "neighbours of frequent words in spaces.s agree only", True),
        (DOCUMENTS, "learning_rate = 1e-7\n", "neighbours of frequent words", True),
    ],
    ids=["a third", "shuffled", "ruinous"],
)
def test_a_bad_build_is_held_with_benchmarks_and_without(
    night, corpus, tmp_path, documents, setting, cause, score_falls
):
    recipes = {"scored": SCORED, "unscored": ""}
    good = {name: night(SPACE + more, name).build for name, more in recipes.items()}
    corpus(documents)
    for name, more in recipes.items():
        decision = night(SPACE + setting + more, name)
        reasons = "\n".join(decision.verdict.reasons)
        assert decision.status == "held"
        assert re.search(cause, reasons)
        if score_falls:
            assert ("s on wordsim353 went to" in reasons) == bool(more)
        assert semdist.open(tmp_path / "store", recipe=name).id == good[name]
        assert "owl" in semdist.open(tmp_path / "store", decision.build).space("s")


def test_other_seeds_and_a_doubled_corpus_pass(night, corpus):
    """Each night also has one new document, or the gate would not even look at a new seed."""
    nights = [(seed, DOCUMENTS + planted_documents(1, seed)) for seed in range(11)]
    for seed, documents in [*nights, (0, DOCUMENTS + planted_documents(120, 99))]:
        corpus(documents)
        for name, more in ("scored", SCORED), ("unscored", ""):
            decision = night(f"seed = {seed}\n{SPACE}{more}", name)
            assert (decision.status, decision.verdict.reasons) == ("promoted", [])
    assert re.search(r"neighbours agree (0\.9|1)", decision.verdict.notes[0])


def test_a_seed_alone_holds_not_even_a_model_that_is_all_noise(night, corpus):
    joined = '[spaces.t]\nmodel = "joined"\nspaces = { s = 1.0 }\n'
    for seed in 0, 1:
        decision = night(f"seed = {seed}\n{SPACE}learning_rate = 1e-7\n{joined}{SCORED}")
    assert decision.status == "promoted"
    assert abs(float(re.search(r"agree (\S+)", decision.verdict.notes[0])[1])) < 0.2


def test_small_losses_do_not_add_up_and_promote_resets_the_reference(night, corpus, history):
    sentences = [[["owl", "hawk", "wren"]]] * 1000
    statuses = []
    for size in 1000, 970, 940, 910:
        corpus(sentences[:size])
        statuses.append((decision := night(CORPUS)).status)
    assert statuses == ["promoted"] * 3 + ["held"]
    assert "against 2,910 in the median of the last 3 builds" in decision.verdict.reasons[0]
    assert curation.promote(history, None) == decision.build
    corpus(sentences[:880])
    assert night(CORPUS).status == "promoted"


def test_a_held_or_rolled_back_build_is_not_promoted_the_next_night(night, corpus, history):
    first = night(CORPUS).build
    assert night(CORPUS).status == "unchanged"
    corpus(DOCUMENTS * 2)
    second = night(CORPUS).build
    assert curation.roll_back(history, None) == (second, first)
    for _ in range(2):
        decision = night(CORPUS)
        assert (decision.status, history.current()) == ("held", first)
        assert "was rolled back" in decision.verdict.reasons[0]

    corpus(DOCUMENTS[:60])
    assert [night(CORPUS).status for _ in range(2)] == ["held", "held"]
    assert night(CORPUS + "[gate]\nshrink = 0.6").status == "promoted"


def test_one_small_entry_is_watched_apart_from_a_large_one(night, corpus, tmp_path):
    def recipe(small):
        return f'[corpus]\npaths = ["corpus", "{small}"]\n'

    corpus(DOCUMENTS[:4], "may.txt")
    night(recipe("may.txt"))
    (tmp_path / "may.txt").rename(tmp_path / "june.txt")
    corpus(DOCUMENTS[:5], "june.txt")
    assert night(recipe("june.txt")).status == "promoted"
    corpus(DOCUMENTS[:2], "june.txt")
    assert "entry june.txt shrank" in night(recipe("june.txt")).verdict.reasons[0]
    corpus([*DOCUMENTS[:5], *[[["..."]]] * 5], "june.txt")
    assert "june.txt dropped 50% of its paragraphs" in night(recipe("june.txt")).verdict.reasons[0]
    assert "june.txt, with whatever replaces it, shrank by 100%" in night(CORPUS).verdict.reasons[0]


def test_an_archive_may_gain_copies_and_paperwork(night, corpus, tmp_path):
    files = {"b.txt": b"Owls hunt."}
    (tmp_path / "corpus/more.tar").write_bytes(tar(files))
    night(CORPUS)
    files |= {"backup/b.txt": files["b.txt"], "README": b"Read me.", "c.txt": b"Mice hide."}
    (tmp_path / "corpus/more.tar").write_bytes(tar(files))
    decision = night(CORPUS)
    assert (decision.status, decision.verdict.reasons) == ("promoted", [])


def test_coverage_that_falls_holds_and_low_coverage_does_not(night, corpus, tmp_path):
    no_neighbours = "[gate]\nagreement = -1\n"
    night(SPACE + SCORED)
    (reason,) = night(f"{SPACE}{SCORED}{no_neighbours}[vocabulary]\nmax_size = 12").verdict.reasons[
        :1
    ]
    assert "coverage of s on wordsim353 fell to" in reason

    with (tmp_path / "benchmarks/wordsim353/combined.tab").open("a") as file:
        file.writelines(f"\nowl\tunheard{n}\t5" for n in range(100))
    night(SPACE + SCORED, "sparse")
    ruined = f"{SPACE}learning_rate = 1e-7\n{SCORED}{no_neighbours}"
    assert night(ruined, "sparse").status == "promoted"


def test_vectors_that_are_not_finite_hold_even_a_first_build(night, corpus, tmp_path):
    overflow = '[composed.c]\nspace = "s"\nmodel = "dilation"\nlam = 1e60\nunits = "phrases"'
    decision = night(SPACE + overflow)
    assert re.fullmatch(
        r"composed.c has \d+ vectors that are not finite.", *decision.verdict.reasons
    )
    with pytest.raises(KeyError, match="no current build"):
        semdist.open(tmp_path / "store")
    rows = np.array([[1, np.nan], [3e38, 3e38], [np.inf, -np.inf]], np.float32)
    assert matrix.write_part(Folder(str(tmp_path)), "part", rows) == ("part", 3, 2)


@pytest.mark.parametrize("name", ["simple", "skipgram"])
def test_agreement_equals_counting_pairs(whole, monkeypatch, name):
    monkeypatch.setattr(neighbours, "_BLOCK", 16)
    old, new = whole[0].space("svd"), whole[0].space(name)
    gaps, signs = [], []
    for word in old.words:
        was, now = (dict(side.neighbors(word, 99).to_numpy().tolist()) for side in (old, new))
        for near, other in product(list(was)[:4], list(was)[4:]):
            gaps.append(was[near] - was[other])
            signs.append(np.sign(now[near] - now[other]))
    probe = neighbours.probe(old)
    assert neighbours.agreements(new, [probe]) == pytest.approx(
        [np.average(signs, weights=gaps)], abs=0.02
    )
    assert neighbours.agreements(new, [neighbours.probe(new)]) == pytest.approx([1])


def test_a_vocabulary_that_collapses_is_held_without_benchmarks(night, corpus):
    night(SPACE)
    (reason,) = night(SPACE + "[vocabulary]\nmax_size = 25\n[gate]\nagreement = 0").verdict.reasons
    assert re.match(r"spaces.s lacks \d+ of the current build's", reason)


def test_a_damaged_current_build_keeps_out_no_whole_one(night, corpus, tmp_path):
    night(SPACE)
    next(tmp_path.glob("store/artifacts/skipgram/*/vectors/*.npy")).unlink()
    corpus(DOCUMENTS[:30])
    assert night(SPACE).status == "held"
    corpus(DOCUMENTS + planted_documents(2, 7))
    decision = night(SPACE)
    assert decision.status == "promoted"
    assert "by its corpus alone" in decision.verdict.notes[0]


def test_seeds_get_more_room_on_little_text_but_only_where_there_are_any():
    def limits(model):
        table = space_model(model)
        return [round(seed_tolerance(table, words), 3) for words in (0, 2e6, 4e6, 16e6, 1e9)]

    assert limits("skipgram") == limits("svd") == [0.05, 0.05, 0.04, 0.02, 0.02]
    assert limits("explicit") == [0.02] * 5
    assert limits("lda") == [0.08] * 5
