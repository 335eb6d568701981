import html.parser
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from semdist import plots
from semdist.errors import SemdistError
from tests.support import CORPUS, planted_documents, write_text, write_word_pairs

HOSTILE = ["<script>alert(1)</script>", '"><img/src=x>', r"$\frac{a$", "{{7*7}}x"]
RECIPE = f"""{CORPUS}tokenizer = "whitespace"
[spaces.topics]
model = "lda"
topics = 2
iterations = 5
[evaluation]
benchmarks = ["wordsim353"]
data = "benchmarks"
"""


def drawn(plot, *arguments):
    figure = Figure(layout="constrained")
    ax = figure.subplots()
    assert plot(*arguments, ax=ax) is ax
    figure.draw_without_rendering()
    return ax


def test_a_map_of_three_texts_keeps_their_distances(whole):
    space, texts = whole[0].space("svd"), ["owl", "hull", "soup bread"]
    ax = drawn(plots.word_map, space, {"_birds": texts[:1], "$": texts[1:]})
    points = np.vstack([dots.get_offsets() for dots in ax.collections])
    vectors = np.array([space.compose(text) for text in texts])
    expected = pdist(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    np.testing.assert_allclose(pdist(points), expected, atol=1e-4)
    assert [text.get_text() for text in ax.texts if text.get_text()] == texts
    assert len(ax.get_legend().get_texts()) == 2
    with pytest.raises(KeyError, match="'fether' is not"):
        plots.word_map(space, ["owl", "fether"])


def test_plots_show_the_stored_figures(whole):
    build = whole[0]
    space, texts = build.space("simple"), ["owl", "hawk nest", "hull"]
    cosines = [[space.similarity(a, b) for b in texts] for a in texts]
    np.testing.assert_allclose(
        drawn(plots.heatmap, space, texts).images[0].get_array(), cosines, atol=1e-5
    )

    ax, scores = drawn(plots.scores, build), build.scores.query("subset == 'all'")
    assert ax.lines[0].get_xdata().tolist() == scores["score"].tolist()
    ends = [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()]
    assert ends == scores[["low", "high"]].to_numpy().tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == scores["model"].tolist()

    dots = drawn(plots.ratings, build, "svd", "wordsim353").collections[0].get_offsets()
    assert len(dots) == 66
    assert dots[0].tolist() == pytest.approx([9, build.space("svd").similarity("owl", "wren")])

    bars = drawn(plots.topics, build.space("topics")).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(100)
    curve = drawn(plots.loss, build.space("skipgram")).lines[0]
    assert curve.get_ydata().tolist() == build.space("skipgram").info["loss"]["values"]
    for mistake, cause in [
        (lambda: plots.loss(space), "recorded no loss"),
        (lambda: plots.topics(space), "no topics"),
        (lambda: plots.scores(build, "wordsim"), "Did you mean 'wordsim353'"),
        (lambda: plots.ratings(build, "svdd", "wordsim353"), "Did you mean 'svd'"),
    ]:
        with pytest.raises(SemdistError, match=cause):
            mistake()


def test_figures_own_up_to_low_coverage_and_quote_what_they_draw(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", planted_documents(10))
    random, rows = np.random.default_rng(0), []
    for a, b in combinations(["owl", "hawk", "nest", "hull", "keel"], 2):
        pair = f"{a} unseen words here", f"{b} {a} other unseen things"
        rows += [(*pair, rating, "x" if a == "owl" else "y") for rating in random.random(3)]
    rows.append(("never seen", "owl", 1, "y"))
    ratings = pd.DataFrame(rows, columns=["first", "second", "rating", "kind"])
    ratings.to_csv(tmp_path / "mine.csv", index=False)
    built = build(
        f"""{CORPUS}[counts.near]
        [spaces]
        raw = {{ model = "explicit", counts = "near" }}
        [composed]
        hashed = {{ space = "raw", unknown = "spelling" }}
        [evaluation]
        compositions = ["additive"]
        benchmarks = [{{ path = "mine.csv", by = "kind" }}]"""
    )
    scores = built.scores.set_index(["model", "subset"])
    assert scores.loc[("raw", "all"), "coverage"] == 10 / 11
    for model in "raw", "hashed":
        shares = scores["token_coverage"][model][["all", "x", "y"]]
        assert shares.tolist() == pytest.approx([31 / 93, 12 / 36, 19 / 57])

    ax = drawn(plots.scores, built)
    assert ax.get_yticklabels()[0].get_text() == "raw, additive (33% of tokens)"
    assert drawn(plots.history, built).get_legend().get_texts()[-1].get_text().endswith("under 80%")
    ax = drawn(plots.ratings, built, "raw", "mine.csv")
    rho = spearmanr(*ax.collections[0].get_offsets().T)[0]
    assert rho == pytest.approx(scores["score"]["raw", "means"])
    assert f"spearman_of_means {rho:.3f}\n10 of 11 pairs\nlow coverage: 33% of" in ax.get_title()


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data} "


def test_the_report_compares_builds_and_keeps_corpus_text_as_text(build, tmp_path):
    write_word_pairs(tmp_path)
    documents = [[*document, HOSTILE, HOSTILE] for document in planted_documents(30)]
    write_text(tmp_path / "corpus/<b>.txt", documents)
    old, new = build(RECIPE), build(RECIPE.replace("topics = 2", "topics = 4"))
    assert (old.previous(), new.previous().id) == (None, old.id)
    new.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert all(word in page.text for word in HOSTILE)
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:image/svg+xml")) for link in page.links)
    before, after = (side.scores["score"][0] for side in (old, new))
    row = rf"{after:.3f} .*{before:.3f} +{re.escape(f'{after - before:+.3f}')}"
    assert re.search(row, page.text.replace("\n", " "))
    order = ["Status: current", f"{after:.3f}", "spaces.topics.topics", "Dropped", "Seconds"]
    assert sorted(order, key=page.text.index) == order
    rare = new.artifact("vocabulary").info["account"]["words.dropped.rare"]
    assert f"rare: {rare}" in page.text

    space = new.space("topics")
    for summary in Page(new._repr_html_()), Page(space._repr_html_()):
        assert not summary.tags & {"script", "img"}
        assert f"{len(space)} " in summary.text
    assert HOSTILE[0] in summary.text
    drawn(plots.heatmap, space, HOSTILE)
    drawn(plots.topics, space)
    assert drawn(plots.history, old).lines[0].get_ydata().tolist() == [before, after]
