"""Sliced spaces, topics by field and their plots, on a corpus where `owl` goes to sea in 1900."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit, logit

import semdist
from semdist import plots
from semdist.errors import SemdistError
from semdist.spaces.kernels.change import compare_slices
from semdist.spaces.sliced.uses import _evenly
from semdist.vectors.rows import paired_cosines
from tests import harness
from tests.support import CORPUS, TOPICS, hashes, planted_documents, shrink

SHIPS = next(words for words in TOPICS.values() if "mast" in words)
BIRDS = next(words for words in TOPICS.values() if "owl" in words)
# Birds and ships have `owl` among their contexts, so only the rest are used as before.
OTHERS = [word for words in TOPICS.values() for word in words[:5] if words not in (SHIPS, BIRDS)]
SHARED = f"""{CORPUS}held_out = {{ dev = 200 }}
[counts.near]
[spaces]
svd = {{ model = "svd", counts = "near", dimensions = 6 }}
"""


def sliced(keys, name="eras"):
    return f'{name} = {{ model = "sliced", space = "svd", {keys} }}\n'


RECIPE = (
    SHARED
    + sliced('by = "Year", edges = [1700, 1850, 1900, 1950]')
    + sliced('by = "party"', "parties")
    + 'topics = { model = "lda", topics = 4, iterations = 10, partitions = 2 }\n'
)


def write_corpus(folder, seed=0):
    random, rows = np.random.default_rng(seed), []
    for number, document in enumerate(planted_documents(400, seed)):
        year = int(random.integers(1800, 2000))
        swap = {"owl": BIRDS[1], "mast": "owl"} if year >= 1900 else {}
        text = " ".join(" ".join(swap.get(w, w) for w in s).capitalize() + "." for s in document)
        text += " Dodo hull." * (year < 1850 and number % 4 == 0) + " Comet hull." * 12 * (
            number < 4
        )
        rows.append((number, year, random.choice(["$Whig$", "Tory"]), f"{year}-03-04", text))
    table = pd.DataFrame(rows, columns=["id", "year", "party", "day", "text"])
    table["year"] = table["year"].astype("Int64").mask(table["id"] % 40 == 39)
    (folder / "corpus").mkdir(exist_ok=True)
    table.to_csv(folder / "corpus/speeches.csv", index=False)


@pytest.fixture(scope="module")
def built(tmp_path_factory, serial):
    write_corpus(folder := tmp_path_factory.mktemp("eras"))
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        return harness.build(folder / "recipe.toml", RECIPE, serial)[0]


def test_a_changed_word_heads_the_ranking_with_its_time_and_counts(built):
    eras = built.space("eras")
    changes = eras.changes()
    assert sorted(changes["word"]) == sorted(eras.words)
    early, late = (
        built.frequencies("owl", where={"year": years})["count"].item()
        for years in ({"max": 1899}, {"min": 1900})
    )
    top = changes.loc[0, ["word", "moved", "start", "end", "count", "other_count", "problem"]]
    assert top.tolist() == ["owl", True, 1900, 1950, late, early, ""]
    assert not changes.set_index("word")["moved"][OTHERS].any()
    # The parties were drawn by chance.
    assert built.space("parties").changes()["moved"].sum() <= 1

    asked = eras.changes(pd.Series(["okapi", "dodo", "comet", "hull", "Owl", None, "hull"]))
    assert asked[["word", "problem"]].to_numpy().tolist() == [
        ["Owl", ""],
        ["hull", ""],
        ["okapi", "unknown word"],
        ["dodo", "too rare"],
        ["comet", "too few documents"],
    ]
    assert asked["distance"].isna().tolist() == [False, False, True, True, True]
    assert eras.changes("owl").equals(changes[:1])
    assert eras.changes([]).empty


def test_each_slice_is_a_space_on_the_shared_axes_with_exact_counts(built):
    eras, svd = built.space("eras"), built.space("svd")
    documents = built.documents.query("held_out.isna()")
    assert eras.slices == [1700, 1850, 1900, 1950]
    periods = pd.cut(documents["year"], [*eras.slices, 2000], right=False)
    assert eras.sizes["words"].tolist() == documents.groupby(periods)["words"].sum().tolist()
    account, undated = eras.info["account"], documents[documents["year"].isna()]
    assert account["documents.dropped.no_value"] == len(undated) > 0
    assert account["words.dropped.no_value"] == undated["words"].sum()
    assert account["words.read"] == documents["words"].sum()

    late = pickle.loads(pickle.dumps(eras.slice("1950")))
    counts = built.frequencies(eras.words, where={"year": {"min": 1950}}).query("count >= 10")
    assert dict(zip(late.words, late.counts, strict=True)) == dict(counts[["word", "count"]].values)
    assert set(late.neighbors("owl", 3)["word"]) <= set(SHIPS)
    assert set(eras.slice(1850).neighbors("owl", 3)["word"]) <= set(BIRDS)
    assert min(paired_cosines(*(np.array([s[w] for w in OTHERS]) for s in (late, svd)))) > 0.98
    history = eras.history("dodo", 2)
    assert (history["count"] > 0).tolist() == [True, False, False, False]
    assert list(map(len, history["neighbors"])) == [2, 0, 0, 0]
    with pytest.raises(SemdistError, match=r"no slice 1901\. It has '1700', '1850'"):
        eras.slice(1901)


def test_workers_give_the_same_bytes_and_a_new_night_keeps_the_axes(
    built, build, executor, serial, tmp_path
):
    write_corpus(tmp_path)
    recipe = RECIPE[: RECIPE.index("parties")]
    first = build(recipe, on=executor)
    assert hashes(first.space("eras").artifact.folder.url) == hashes(
        built.space("eras").artifact.folder.url
    )
    write_corpus(tmp_path, seed=1)
    harness.night(tmp_path / "recipe.toml", recipe, serial)
    nights = [semdist.open(tmp_path / "store", build=id) for id in first.history.in_order()]
    shared, own = (
        paired_cosines(*(np.array([space_of(night)[word] for word in OTHERS]) for night in nights))
        for space_of in (lambda b: b.space("svd"), lambda b: b.space("eras").slice(1900))
    )
    assert shared.mean() > 0.95
    np.testing.assert_allclose(own, shared, atol=0.03)


def test_an_export_has_the_shared_vectors_and_no_field(built, tmp_path):
    built.export(tmp_path / "copy")
    copy = semdist.open(tmp_path / "copy").space("parties")
    assert np.array_equal(copy["owl"], built.space("svd")["owl"])
    with pytest.raises(SemdistError, match="export"):
        copy.changes()
    files = [path for path in (tmp_path / "copy").rglob("*") if path.is_file()]
    assert not [path for path in files if b"Whig" in path.read_bytes() or "slices" in path.parts]


def test_dates_make_periods_and_bad_slices_are_refused(build, tmp_path, monkeypatch):
    write_corpus(tmp_path)
    days = build(SHARED + sliced('by = "day", edges = [1900-01-01, "1950-06"]')).space("eras")
    assert days.slices == list(pd.to_datetime(["1800-03-04", "1900-01-01", "1950-06-01"]))
    assert days.slice(date(1900, 1, 1)).words != days.slice("1950-06").words
    monkeypatch.setattr("semdist.spaces.sliced.model.MAX_SLICES", 100)
    for keys, message in {
        'by = "decade"': r"\[spaces.eras\] by: the documents have no field 'decade'",
        'by = "year"': "more than 100 values.*`edges`",
        'by = "year", edges = [2500]': "year is only 1800 to 1999. Put `edges` within",
        'by = "year", edges = [1900, 1850]': "must rise",
        'by = "party", edges = [1900]': "party is text",
    }.items():
        with pytest.raises(SemdistError, match=message):
            build(SHARED + sliced(keys))


def test_an_unknown_field_is_refused_before_the_shared_space_is_made(build, tmp_path):
    write_corpus(tmp_path)
    with pytest.raises(SemdistError, match="no field 'decade'"):
        build(SHARED + sliced('by = "decade"'))
    assert not (tmp_path / "store/artifacts/svd").exists()


def test_a_sample_of_uses_is_even_and_its_weights_give_the_counts_back():
    bounds, random = np.array([0, 7, 8, 18]), np.random.default_rng(0)
    draws = [_evenly(bounds, np.array([3, 5, 4]), random) for _ in range(600)]
    assert {len(set(chosen)) for chosen, _ in draws} == {8}
    totals = np.bincount(*map(np.concatenate, zip(*draws, strict=True))) / len(draws)
    np.testing.assert_allclose(totals, 1, atol=0.15)
    np.testing.assert_allclose(np.add.reduceat(totals, bounds[:-1]), np.diff(bounds), rtol=1e-6)


def test_few_words_pass_the_floor_by_chance_though_documents_differ():
    random, words, sizes = np.random.default_rng(0), 1500, [6, 20, 10]
    weights = random.lognormal(size=(words * sum(sizes), 1))
    contexts = random.normal(3, [1, 1, 1, 3], (len(weights), 4))
    contexts[6:26] += 8
    documents = np.hstack([weights * contexts, weights, weights]).astype(np.float32)
    cells, allowed = np.cumsum([0, *sizes * words]), np.repeat([[True], [False]], 3 * words, 1)
    keys = random.integers(2**63, size=words).astype(np.uint64)
    sums, _, spans, floors = compare_slices(
        documents, cells, np.arange(words + 1) * 3, allowed, keys
    )
    assert (spans[0].tolist(), floors[0, 1] < 1) == ([1, 2], True)
    assert 0 < (floors[1:, 1] < 1).mean() < 0.02
    inside, whole = (np.average(contexts[s], 0, weights[s, 0]) for s in (slice(6, 26), slice(36)))
    np.testing.assert_allclose(sums[1, :4] / sums[1, 4], inside - whole, rtol=1e-4)


def test_prevalence_is_the_share_of_words_with_a_bootstraps_interval(built):
    topics = built.space("topics")
    table, documents = topics.prevalence(by="day", edges=[1900]), topics.documents
    assert table["day"].tolist() == [1800] * 4 + [1900] * 4
    late = (documents["day"].dt.year >= 1900).to_numpy()
    sample = topics.mixtures[:][late, 2], documents["words"].to_numpy()[late]

    def log_odds(shares, words, axis=0):
        return logit(np.average(shares, axis, words))

    expected = stats.bootstrap(sample, log_odds, paired=True, method="basic", rng=0)
    assert table["share"][6] == pytest.approx(expit(log_odds(*sample)))
    interval = table.loc[6, ["low", "high"]].tolist()
    assert interval == pytest.approx(expit(expected.confidence_interval), abs=0.01)
    years = topics.prevalence(by="year").query("topic == 0")
    assert years["year"].isna().tolist() == [False] * (len(years) - 1) + [True]
    assert years["documents"].sum() == (documents["words"] > 0).sum()
    assert years["low"].isna().tolist() == (years["documents"] < 2).tolist()


def test_topics_are_labelled_by_relevance(built):
    topics = built.space("topics")
    likelihood = topics.topic_words.astype(float)
    lift = likelihood / (topics.topics()["share"].to_numpy() @ likelihood)
    scores = 0.6 * np.log(likelihood) + 0.4 * np.log(lift)
    for own, words in zip(scores, topics.topics(12)["words"], strict=True):
        assert own[topics.lexicon.rows(words)] == pytest.approx(-np.sort(-own)[:12], abs=1e-5)
    assert topics.topics(12)["words"].tolist() != topics.topics(12, relevance=1)["words"].tolist()


def test_the_plots_draw_the_slices_own_figures(built):
    eras, topics = built.space("eras"), built.space("topics")
    path, groups, similar, shares = Figure().subplots(4)
    texts = {text.get_text() for text in plots.word_path(eras, "owl", 2, ax=path).texts}
    assert {"1900 – 1949", *eras.history("owl", 2)["neighbors"].sum()} <= texts
    plots.word_path(built.space("parties"), "owl", ax=groups)
    assert r"\$Whig\$" in [text.get_text() for text in groups.texts]
    plots.similarity_over_time(eras, "owl", ["hull", "dodo"], ax=similar)
    cosines = [eras.slice(label).similarity("owl", "hull") for label in eras.slices]
    assert similar.lines[0].get_ydata() == pytest.approx(cosines, abs=1e-5)
    plots.topics_over_time(topics, "year", [1], edges=[1900], ax=shares)
    expected = topics.prevalence("year", edges=[1900]).query("topic == 1")[:2]
    assert shares.lines[0].get_xydata() == pytest.approx(
        expected[["year", "share"]].to_numpy(float) * [1, 100]
    )
    with pytest.raises(SemdistError, match="'dodo' is too rare to plot"):
        plots.word_path(eras, "dodo")
    with pytest.raises(SemdistError, match="has no slices"):
        plots.word_path(topics, "owl")
