"""The phrase and sentence benchmarks, against pandas and SciPy on the published files."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr, spearmanr

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, benchmark_named
from semdist.evaluation.metrics import agreement_draws, correlation_draws, holm, p_value
from semdist.evaluation.paired import Key
from tests.support import CORPUS, write_planted


def load(shared, name):
    benchmark = benchmark_named(name)
    paths = [shared / "data/eval" / name / file for file in benchmark.files]
    return benchmark, benchmark.read([DataFile(str(p), p.read_bytes()) for p in paths]), paths


def by_subset(benchmark, items, predictions):
    return {score.subset: score for score in benchmark.score(items, predictions)}


@pytest.mark.parametrize(
    ("name", "size", "first", "second", "rating"),
    [
        ("ml2008", 120, "noun verb", "noun landmark", "input"),
        ("gs2011", 199, "subject verb object", "subject landmark object", "input"),
        ("ks2014", 108, "subject1 verb1 object1", "subject2 verb2 object2", "score"),
    ],
)
def test_clauses_correlate_with_every_rating(shared, name, size, first, second, rating):
    benchmark, items, (path,) = load(shared, name)
    table = pd.read_csv(path, sep=r"\s+")
    a, b = (table[side.split()].agg(" ".join, axis=1) for side in (first, second))
    predictions = items["rating"] + np.random.default_rng(0).normal(size=size)
    predictions[:5] = np.nan
    table["model"] = (a + " / " + b).map(dict(zip(items["item"], predictions, strict=True)))
    covered = table.dropna()
    means = covered.groupby("model")[rating].mean()

    scores = by_subset(benchmark, items, predictions.to_numpy())
    assert list(scores) == ["all", "means", "humans"]
    assert scores["all"].score == pytest.approx(spearmanr(covered["model"], covered[rating])[0])
    assert scores["all"].coverage == pytest.approx(1 - 5 / size)
    assert scores["means"].score == pytest.approx(spearmanr(means.index, means)[0])
    assert benchmark.development(items).empty


def test_human_agreement_is_the_published_one(shared):
    benchmark, items, _ = load(shared, "ml2010")
    published = {
        "humans": 0.519,
        "humans/adjective-noun": 0.521,
        "humans/noun-noun": 0.490,
        "humans/verb-object": 0.546,
    }
    scores = by_subset(benchmark, items, np.ones(len(items)))
    for subset, figure in published.items():
        assert scores[subset].score == pytest.approx(figure, abs=0.001)
        assert scores[subset].low < scores[subset].score < scores[subset].high


@pytest.mark.parametrize("slider", [0, 1])
def test_agreement_equals_brute_force(slider):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"item": random.integers(15, size=90), "who": random.integers(6, size=90)})
    table["value"] = (table["item"] // 4 + random.integers(3, size=90)) / 2
    table["value"] += slider * random.random(90)
    # One rater gives every item one rating, and another shares too few.
    table.loc[table["who"] == 5, "value"] = 1
    table.loc[[0, 1], "who"] = 6
    pairs = table.merge(table, on="item").query("who_x != who_y and who_x < 5")
    rhos = [spearmanr(own["value_x"], own["value_y"])[0] for _, own in pairs.groupby("who_x")]
    draws = agreement_draws(*(table[column].to_numpy() for column in ("value", "item", "who")))
    assert draws[0] == pytest.approx(np.mean(rhos))
    assert np.nanmin(draws) < draws[0] < np.nanmax(draws)


@pytest.mark.parametrize(
    ("name", "sizes", "columns", "skip"),
    [("sick", (4927, 500), (1, 2, 3), 1), ("stsbenchmark", (1379, 1500), (5, 6, 4), 0)],
)
def test_sentences_keep_every_row_and_keep_their_splits_apart(shared, name, sizes, columns, skip):
    benchmark, items, paths = load(shared, name)
    test, dev = (
        [line.split("\t") for line in path.read_text("utf-8").split("\n")[skip:-1]]
        for path in paths
    )
    assert (len(test), len(dev)) == sizes
    assert items["item"].is_unique
    for side, column in zip(("first", "second"), columns, strict=False):
        texts = [row[column].strip().strip('"') for row in test + dev]
        assert items[side].str.strip('"').tolist() == texts
    gold = np.array([float(row[columns[2]]) for row in test + dev])
    predictions = gold**2 + np.random.default_rng(0).normal(0, 5, len(gold))
    predictions[len(test)] = np.nan

    scores = by_subset(benchmark, items, predictions)
    tested, tuned = slice(len(test)), slice(len(test) + 1, None)
    assert list(scores) == ["all", "dev", "ranks"]
    assert (scores["all"].metric, scores["all"].coverage) == ("pearson", 1)
    expected = pearsonr(predictions[tested], gold[tested])
    assert scores["all"].score == pytest.approx(expected.statistic)
    assert scores["all"][3:5] == pytest.approx(tuple(expected.confidence_interval()), abs=0.01)
    assert scores["ranks"].score == pytest.approx(spearmanr(predictions[tested], gold[tested])[0])
    development = benchmark.development_score(
        benchmark.development(items), predictions[len(test) :]
    )
    assert development == pytest.approx(pearsonr(predictions[tuned], gold[tuned])[0])
    assert development == pytest.approx(scores["dev"].score)


def test_sentences_saved_again_with_commas_and_quotes_are_the_same(shared):
    benchmark, items, paths = load(shared, "stsbenchmark")
    files = []
    for path in paths:
        lines = path.read_text("utf-8").split("\n")
        csv.writer(file := io.StringIO()).writerows(line.split("\t") for line in lines)
        files.append(DataFile(path.name, file.getvalue().encode()))
    again = benchmark.read(files)
    for column in "first", "second":
        assert again[column].str.strip('"').equals(items[column].str.strip('"'))


def test_the_development_score_of_one_phrase_type_reads_no_test_rating(shared):
    benchmark, items, (path,) = load(shared, "ml2010")
    dev = benchmark.development(items).query("relation == 'noun-noun'")
    assert set(dev) == {"item", "relation", "first", "second", "dev"}
    table = pd.read_csv(path, sep=" ").query("type == 'compoundnouns'")
    table = table[table["participant"].str[11:].astype(int) > 108]
    letters = table.iloc[:, 3:7].sum(axis=1).str.len()
    predictions = (dev["first"] + dev["second"]).str.len().to_numpy(float)
    expected = spearmanr(letters, table["rating"])[0]
    assert benchmark.development_score(dev, predictions) == pytest.approx(expected)
    assert benchmark.development_draws(dev, predictions)[0] == pytest.approx(expected)


def test_one_answer_for_every_item_has_no_pearson():
    ratings = np.arange(7.0)
    assert np.isnan(correlation_draws("pearson", np.full(7, 0.1), ratings, np.arange(7), 0)).all()


def test_p_values_and_their_adjustment():
    assert p_value(np.array([1, *[1] * 975, *[-1] * 24, np.nan])) == pytest.approx(0.05)
    assert p_value(np.zeros(1001)) == 1
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


OWN = """
[counts.near]
[spaces.ppmi]
model = "explicit"
counts = "near"
[composed.stretched]
space = "ppmi"
model = "dilation"
lam = 3
[evaluation]
benchmarks = ["corpus/words.csv", "phrases.csv"]
compositions = ["additive"]
spelling = { harbour = "port" }
"""
PHRASES = [
    ("owl nest", "hawk wing", "verb-object", 7),
    ("sail harbour", "hull mast", "noun-noun", 6),
    ("owl nest", "rice soup", "", 1),
    ("(NP (NN drum) (NN tune))", "the unheard salt and the rice", "", 2),
    ("unheard owl", "hawk wing", "", 5),
    ("U.S. crew sail", "owl perch nest", "subject-verb-object", 3),
]


def test_own_files_are_scored_like_published_benchmarks(build, tmp_path):
    words = sum(map(len, write_planted(tmp_path, files=1)))
    (tmp_path / "corpus/words.csv").write_text("owl;hawk;9\nowl;soup;1\nmast;sail;8\ndrum;egg;2\n")
    table = pd.DataFrame(PHRASES, columns=["first", "second", "relation", "rating"])
    table.to_csv(tmp_path / "phrases.csv", index=False)
    built = build(CORPUS + OWN)

    assert built.provenance["accounts"]["evaluation.data"]["rows of words_csv.kept"] == 4
    assert built.record["corpus"]["words"] == words
    assert set(built.headlines) == {
        Key("ppmi", None, "words.csv"),
        Key("ppmi", "additive", "phrases.csv"),
        Key("stretched", "dilation", "phrases.csv"),
    }
    assert built.headlines[Key("ppmi", None, "words.csv")].predictions["hawk / owl"] == (
        pytest.approx(built.space("ppmi").similarity("owl", "hawk"))
    )
    with pytest.warns(UserWarning, match="unheard"):
        cosines = [
            built.composed("stretched").similarity(
                a.replace("harbour", "port"), b, relation=relation or None
            )
            for a, b, relation, _ in PHRASES[:4]
        ]
    headline = built.headlines[Key("stretched", "dilation", "phrases.csv")]
    assert sorted(headline.predictions.dropna()) == pytest.approx(sorted(cosines))
    assert headline.score == pytest.approx(spearmanr(cosines, table["rating"][:4])[0])
    assert headline.coverage == pytest.approx(4 / 6)

    table.assign(rating=-table["rating"]).to_csv(tmp_path / "phrases.csv", index=False)
    again = build(CORPUS + OWN)
    assert again.headlines[headline.key].score == pytest.approx(-headline.score)
    assert again.compare(built).scores["difference"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ('"gone.csv"', "there is no file .*gone.csv"),
        ('"a/pairs.csv", "b/pairs.csv"', "would have one name in the scores"),
    ],
)
def test_own_files_that_cannot_be_named_are_refused(build, tmp_path, entries, cause):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/pairs.csv").write_text("a,b,1\nc,d,2\ne,f,3")
    with pytest.raises(SemdistError, match=cause):
        build(f"{CORPUS}[evaluation]\nbenchmarks = [{entries}]")
