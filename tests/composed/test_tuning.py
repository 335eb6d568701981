from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import semdist
from semdist.composed.tuning import _Repeating
from semdist.composition.composer import Composer
from semdist.composition.composers import Composers
from semdist.composition.functions.dilation import Dilation
from semdist.composition.functions.weighted import Combined, WeightedAdditive
from semdist.spaces.in_memory import space_in_memory
from tests import harness
from tests.support import CORPUS, TOPIC_OF, write_planted

RECIPE = f"""{CORPUS}
[counts.c]
[spaces.s]
model = "explicit"
counts = "c"
[composed.open]
space = "s"
model = "weighted_additive"
units = "phrases"
[composed.given]
space = "s"
model = "dilation"
lam = 3
[evaluation]
benchmarks = ["ml2010"]
compositions = ["weighted_additive", "dilation"]
data = "benchmarks"
"""
# The file has the head second. People in the development set go by one of the two words alone.
DECISIVE = {"adjectivenouns": 0, "compoundnouns": 1, "verbobjects": 1}


def build_with(folder, executor, test_rating):
    random = np.random.default_rng(0)
    lines = ["participant type ver s1lemma1 s1lemma2 s2lemma1 s2lemma2 rating"]
    for kind, place in DECISIVE.items():
        for _ in range(30):
            words = random.choice(list(TOPIC_OF), 4, replace=False)
            alike = [1 + 6 * (TOPIC_OF[words[n]] == TOPIC_OF[words[n + 2]]) for n in (0, 1)]
            for rater, rating in (1, test_rating(alike, place)), (109, alike[place]):
                lines.append(f"participant{rater} {kind} 0 {' '.join(words)} {rating}")
    file = folder / "benchmarks/ml2010/phrase_similarities.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines))
    return harness.build(folder / "recipe.toml", RECIPE, executor)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_planted(folder := tmp_path_factory.mktemp("tuning"), files=1)
    return folder


@pytest.fixture(scope="module")
def tuned(folder, executor):
    return build_with(folder, executor, lambda alike, place: alike[place])


def test_each_relation_gets_the_parameters_that_its_development_ratings_favour(tuned):
    for composer in tuned.space("s").composer("weighted_additive"), tuned.composed("open").composer:
        by_relation = composer.function.relations
        modifier_leads = {name: own["alpha"] > own["beta"] for name, own in by_relation.items()}
        assert modifier_leads == {"adjective-noun": True, "noun-noun": False, "verb-object": False}


def test_a_space_is_tuned_for_a_thread_that_asks_while_another_opens_it(tuned, folder, monkeypatch):
    build, found = semdist.open(folder / "store", build=tuned.id), []

    def interrupted(composers, *stages):
        monkeypatch.undo()
        found.append(build.space("s").composer("weighted_additive").function)
        composers.look_in(*stages)

    monkeypatch.setattr(Composers, "look_in", interrupted)
    assert build.space("s") is build.space("s")
    assert found == [tuned.space("s").composer("weighted_additive").function]


def test_test_ratings_change_no_parameter(tuned, folder, executor):
    contrary = build_with(folder, executor, lambda alike, place: alike[1 - place])
    assert contrary.digest("evaluation") != tuned.digest("evaluation")
    for stage in "composed.open.fit", "evaluation.spaces.s.dilation.fit":
        assert contrary.digest(stage) == tuned.digest(stage)


@pytest.mark.parametrize("model", ["weighted_additive", "dilation"])
def test_queries_reproduce_the_benchmarks_similarities(tuned, model):
    items = tuned.artifact("evaluation.data").folder.read_table("ml2010.parquet").to_pylist()
    stored = tuned.artifact("evaluation.spaces.s").folder.read_table(
        f"items/ml2010.{model}.parquet"
    )
    space = tuned.space("s")
    trees = {
        "adjective-noun": "(NP (JJ {}) (NN {}))",
        "noun-noun": "(NP (NN {}) (NN {}))",
        "verb-object": "(VP (VB {}) (NP (NN {})))",
    }
    for item, expected in list(zip(items, stored["prediction"].to_pylist(), strict=True))[::9]:
        texts, relation = (item["first"], item["second"]), item["relation"]
        parsed = (trees[relation].format(*text.split()) for text in texts)
        assert space.similarity(*texts, model, relation=relation) == pytest.approx(expected)
        assert space.similarity(*parsed, model) == pytest.approx(expected)


def test_an_option_that_is_not_tuned_keeps_the_tuned_parameters(tuned):
    usual, other = (tuned.space("s").composer("dilation", unknown=u) for u in ("drop", "spelling"))
    assert other.function.relations == usual.function.relations != {}
    assert other.unknown("zork") == []
    assert other.unknown(other.read("owl -ness", "stem-affix")) == ["-ness"]


def test_a_stored_phrase_is_its_own_neighbour_under_a_relation(tuned):
    found = tuned.composed("open").neighbors("owl hawk", 1, relation="adjective-noun")
    assert found.to_numpy().tolist() == [["owl hawk", pytest.approx(1, abs=1e-6)]]


def test_a_given_parameter_is_never_tuned(tuned):
    space = tuned.space("s")
    assert space.composer("dilation").function.relations["adjective-noun"]["stretch"] == "modifier"
    u, v = space["owl"].astype(float), space["hull"].astype(float)
    for found, lam in [
        (tuned.composed("given").compose("owl hull", relation="adjective-noun"), 3),
        (space.compose("owl hull", "dilation", relation="adjective-noun", lam=8), 8),
    ]:
        np.testing.assert_allclose(found, (u @ u) * v + (lam - 1) * (u @ v) * u, rtol=1e-5)


def test_tuning_goes_on_past_a_vector_that_is_not_finite():
    vectors = np.random.default_rng(0).random((4, 100), np.float32)
    vectors[0, 0] = np.nan
    space, sides = space_in_memory("s", list("abcd"), vectors), [["a b", "b c"], ["c d", "d c"]]
    space.matrix = replace(space.matrix, not_finite=1)
    expected, found = (c(space, Dilation()).similarities(*sides) for c in (Composer, _Repeating))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.isfinite(found[1])


@pytest.mark.parametrize("function", [Dilation(), WeightedAdditive(), Combined()])
def test_tuning_sees_the_cosines_that_queries_give_in_a_wide_space(function):
    random = np.random.default_rng(0)
    vectors = random.random((12, 5000), np.float32) * (random.random((12, 5000)) < 0.005)
    vectors *= np.float32(10) ** np.arange(-6, 6, dtype=np.float32)[:, None]
    vectors[0] = 0
    space = space_in_memory("s", list("abcdefghijkl"), csr_array(vectors))
    sides = [[" ".join(random.permutation(space.words)[:2]) for _ in range(20)] for _ in "ab"]
    plain, repeating = Composer(space, function), _Repeating(space, function)
    for parameters in list(function.grid())[1::9]:
        expected, found = (c.varied(parameters).similarities(*sides) for c in (plain, repeating))
        np.testing.assert_allclose(found, expected, atol=1e-6)
        assert (found[expected == 0] == 0).all()
