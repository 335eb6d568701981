"""`semdist.evaluate` and `compare_models`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import pearsonr, spearmanr

import semdist
from semdist.errors import SemdistError


@pytest.mark.parametrize("name", ["svd", "simple", "words", "functions", "encoded", "recursive"])
def test_the_scores_are_the_stored_ones(every_kind, name):
    build, folder = every_kind
    expected = build.scores[build.scores["model"] == name]
    expected = expected[~expected["benchmark"].str.startswith(("activations/", "labelled"))]
    entries = [folder / b if "." in b else b for b in expected["benchmark"].unique()]
    model = build.space(name) if name in build.names("spaces") else build.composed(name)
    found = semdist.evaluate(model, entries, folder / "benchmarks")
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_exact=True)


def test_gensims_vectors_and_a_function_score_as_their_space_does(every_kind):
    build, folder = every_kind
    space, data = build.space("svd"), folder / "benchmarks"

    def lookup(words):
        return [space[word] if word in space else np.full(6, np.nan) for word in words]

    vectors = space.to_gensim()
    vectors.add_vectors(["uncounted"], np.zeros((1, 6), np.float32))
    for model, names, options in (
        (vectors, ["wordsim353", "google-analogy", "ml2010"], {}),
        (lookup, ["wordsim353", "google-analogy"], {"candidates": ["zzz", *space.words]}),
    ):
        found = semdist.evaluate(model, names, data, **options)
        expected = semdist.evaluate(space, names, data)
        pd.testing.assert_frame_equal(found.drop(columns="model"), expected.drop(columns="model"))
    for model, name, cause in (
        (lookup, "lazaridou2013", "needs word vectors"),
        (build.composed("recursive"), "labelled", "are in build.scores"),
        (space, pd.DataFrame(), "is empty"),
        (lambda texts: np.ones(3), "wordsim353", r"not the shape \(3,\)"),
        (build, "wordsim353", "not a Build"),
        (space, "wordsim", "Did you mean 'wordsim353'"),
        (space, "sst", "Only a network"),
    ):
        with pytest.raises(SemdistError, match=cause):
            semdist.evaluate(model, name, data)


def test_a_function_completes_sentences_as_the_table_that_it_calls(every_kind):
    build, folder = every_kind
    table, name = build.composed("dilated"), "msr-sentence-completion"
    found = semdist.evaluate(table.composer.vectors, name, folder / "benchmarks")
    stored = build.scores.query("model == 'dilated' and benchmark == @name")
    assert found["score"].tolist() == stored["score"].tolist()


def test_a_function_answers_analogies_among_the_benchmarks_own_words(tmp_path):
    (tmp_path / "google-analogy").mkdir()
    questions = ": family\nMan King Woman Queen\nman woman king boy\nman king zzz queen\n"
    (tmp_path / "google-analogy/questions-words.txt").write_text(questions)
    vectors = {"man": [1, 0, 0], "king": [1, 0, 1], "woman": [0, 1, 0], "queen": [0, 1, 1]}
    vectors |= {"boy": [2, 1, 0], "zzz": [np.nan, 0, 0]}

    def encode(words):
        return [vectors[word.lower()] for word in words]

    row = semdist.evaluate(encode, "google-analogy", tmp_path).iloc[0]
    assert row[["metric", "score", "coverage"]].tolist() == ["closed_accuracy", 0.5, 2 / 3]


def test_a_row_of_nan_scores_as_a_row_of_zeros_on_hypernyms(tmp_path):
    (tmp_path / "hyperlex").mkdir()
    rows = [f"{a} {b} N hyp-1 {n} {n}" for n, (a, b) in enumerate(combinations("abcde", 2))]
    header = "WORD1 WORD2 POS TYPE AVG_SCORE AVG_SCORE_0_10"
    (tmp_path / "hyperlex/hyperlex-all.txt").write_text("\n".join([header, *rows]))

    def scores(missing):
        def encode(words):
            return [[missing] * 2, *np.random.default_rng(0).normal(size=(len(words) - 1, 2))]

        return semdist.evaluate(encode, "hyperlex", tmp_path)

    pd.testing.assert_frame_equal(scores(np.nan), scores(0))


@pytest.mark.parametrize(
    ("metric", "oracle", "kind"),
    [("spearman", spearmanr, np.array), ("pearson", pearsonr, csr_array)],
)
def test_a_function_on_a_dataframe_with_subsets_agrees_with_scipy(metric, oracle, kind):
    random = np.random.default_rng(0)
    vectors = {f"text {letter}": random.normal(size=5) for letter in "abcdefghijklm"}
    vectors["text m"] *= 0
    pairs = [random.choice(list(vectors), 2, replace=False) for _ in range(60)]
    ratings = pd.DataFrame(pairs, columns=["left", "right"]).assign(
        alike=random.random(60), group=["young", "Young", "all"] * 20
    )

    def encode(texts):
        return kind(np.stack([vectors[text] for text in texts]))

    found = semdist.evaluate(encode, ratings, metric=metric, by="group").set_index("subset")
    known = ratings[~ratings[["left", "right"]].eq("text m").any(axis=1)]
    for subset, rows in (
        ("all", known),
        ("young", known[known["group"] != "all"]),
        ("group/all", known[known["group"] == "all"]),
    ):
        a, b = (np.stack(rows[side].map(vectors)) for side in ("left", "right"))
        cosines = (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
        assert found.loc[subset, "metric"] == metric
        assert found.loc[subset, "score"] == pytest.approx(oracle(cosines, rows["alike"])[0], 1e-5)
    named = ratings.copy()
    named.attrs["name"] = "pilot study"
    names = semdist.evaluate(encode, [ratings[:9], named[:9], ratings[9:18]], by="group")[
        "benchmark"
    ]
    assert names.unique().tolist() == ["ratings.tsv", "pilot-study.tsv", "ratings-2.tsv"]
    assert 0.5 < found.loc["all", "coverage"] < 1


def test_two_models_are_compared_on_the_items_that_both_cover(every_kind):
    build, _ = every_kind
    row = build.compare_models("svd", "outside").set_index("benchmark").loc["wordsim353"]
    ours, theirs = (build.predictions(name, "wordsim353") for name in ("svd", "outside"))
    shared = ours["prediction"].notna() & theirs["prediction"].notna()
    a, b = (spearmanr(s["prediction"][shared], s["rating"][shared])[0] for s in (ours, theirs))
    assert row[["score", "other_score", "difference"]].tolist() == pytest.approx([a, b, a - b])
    assert row["items"] == shared.sum()
    assert row["low"] < a - b < row["high"]
    assert set(build.compare_models("dilated", "svd")["other_composition"]) == {"additive"}
    with pytest.raises(KeyError, match="Did you mean 'svd'"):
        build.compare_models("svd", "sv")


def test_tuned_compositions_score_a_files_metric_and_subsets_as_stored(build, tmp_path):
    words = ["owl", "hawk", "wren", "ship", "mast", "sail"]
    random = np.random.default_rng(0)
    (tmp_path / "text.txt").write_text(" ".join(random.choice(words, 200)))
    phrases = map(" ".join, zip(words, np.roll(words, 1), strict=True))
    pairs = pd.DataFrame(combinations(phrases, 2), columns=["first", "second"]).assign(
        rating=random.random(15), kind=["x", "y", "z"] * 5, split=["test"] * 10 + ["dev"] * 5
    )
    pairs.to_csv(path := tmp_path / "mine.csv", index=False)
    built = build(
        """corpus = { paths = "text.txt", language = "en" }
        counts.near = { window = 1 }
        spaces.raw = { model = "explicit", counts = "near", weighting = "ratio" }
        composed.product = { space = "raw", model = "multiplicative" }
        evaluation.compositions = ["dilation"]
        evaluation.benchmarks = [{ path = "mine.csv", metric = "pearson", by = "kind" }]"""
    )
    for model, options in (
        (built.composed("product"), {}),
        (built.space("raw"), {"composition": "dilation"}),
    ):
        stored = built.scores[built.scores["model"] == model.name].reset_index(drop=True)
        found = semdist.evaluate(model, path, metric="pearson", by="kind", **options)
        pd.testing.assert_frame_equal(found, stored, check_exact=True)
        assert stored["subset"].tolist() == ["all", "dev", "ranks", "x", "y", "z"]
    (row,) = built.compare_models("raw", "product").itertuples()
    assert (row.metric, row.score) == ("pearson", pytest.approx(stored["score"][0]))
