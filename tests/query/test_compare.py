import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from semdist.query import markdown
from tests.support import CORPUS, planted_documents, write_text, write_word_pairs

RECIPE = """
[counts.c]
[spaces.ppmi]
model = "explicit"
counts = "c"
[spaces.svd]
model = "svd"
counts = "c"
dimensions = 4
iterations = 0
[spaces.skipgram]
model = "skipgram"
dimensions = 8
sample = 0
"""
SCORED = '[evaluation]\nbenchmarks = ["wordsim353"]\ndata = "benchmarks"\n'


def test_swapped_words_head_the_changes_in_every_kind_of_space(build, tmp_path):
    write_word_pairs(tmp_path)
    write_text(tmp_path / "corpus/a.txt", planted_documents(200, 1))
    old = build(CORPUS + RECIPE + SCORED)
    twin = build("seed = 1\n" + CORPUS + RECIPE, "twin")
    swap = {"owl": "mast", "mast": "owl", "harp": "lyre"}
    documents = [[[swap.get(w, w) for w in s] for s in d] for d in planted_documents(200, 2)]
    write_text(tmp_path / "later/a.txt", documents)
    new = build(f'store = "other"\nseed = 2\n[corpus]\npaths = ["later"]{RECIPE}{SCORED}', "later")

    comparison = new.compare(old)
    for changes in comparison.changes, new.compare(old, twin=twin).changes:
        heads = changes.groupby("space").head(2)
        assert heads.groupby("space")["word"].agg(set).tolist() == [{"owl", "mast"}] * 3
    ranking = comparison.changes
    assert ranking["moved"].sum() <= 12
    assert twin.compare(old).changes["moved"].sum() <= 3
    shared = set(old.space("svd").words) & set(new.space("svd").words)
    assert ranking.groupby("space")["word"].agg(set).tolist() == [shared] * 3
    asked = new.compare(old, words=iter(["okapi", "harp", "hull", "OWL"])).changes
    asked = asked[asked["space"] == "svd"].set_index("word")
    assert asked["problem"].to_dict() == {
        "OWL": "",
        "hull": "",
        "okapi": "unknown word",
        "harp": "too rare",
    }
    assert asked.loc["harp", "count_before"] == old.frequencies("harp")["count"].item()
    whole = ranking[ranking["space"] == "svd"].set_index("word")
    assert asked.iloc[:2].to_numpy().tolist() == whole.loc[["owl", "hull"]].to_numpy().tolist()
    assert (comparison.gained["word"].tolist(), comparison.lost["word"].tolist()) == (
        ["lyre"],
        ["harp"],
    )
    assert "| owl | skipgram |" in comparison.to_markdown()

    items = new.artifact("evaluation.data").folder.read_table("wordsim353.parquet").to_pandas()[:-1]
    after, before = (
        np.array(
            [side.space("svd").similarity(*pair) for pair in items[["first", "second"]].to_numpy()]
        )
        for side in (new, old)
    )

    def change(after, before, rating):
        return stats.spearmanr(after, rating).statistic - stats.spearmanr(before, rating).statistic

    sample = after, before, items["rating"].to_numpy()
    expected = stats.bootstrap(
        sample, change, paired=True, n_resamples=800, method="percentile", rng=0
    )
    row = comparison.scores.set_index("model").loc["svd"]
    assert (row["difference"], row["items"]) == (pytest.approx(change(*sample)), 66)
    assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval, abs=0.05)


@pytest.mark.parametrize(
    "text", ["<img src=x>", "a|b", "[x](http://y)", "*a* _b_ `c` ~~d~~", "&amp; \\", "new_york"]
)
def test_text_in_a_markdown_table_stays_text(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.table(["h"], [[text]]))
    cell = [token for token in tokens if token.type == "inline"][-1]
    assert [(child.type, child.content) for child in cell.children] == [("text", text)]
