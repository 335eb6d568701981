"""Surprisal for experiments: rare words, entropy, tables of stimuli and reading times."""

import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import semdist
from semdist.errors import SemdistError
from tests.language.support import table

TEXTS = ["The owl, hawk nest. Keel of hull!", "Soup and bread"]
WORDS = pd.DataFrame(
    [(n, zone, word) for n, text in enumerate(TEXTS) for zone, word in enumerate(text.split(), 1)],
    columns=["item", "zone", "word"],
)
pytestmark = pytest.mark.filterwarnings("ignore:.*without punctuation")


@pytest.fixture(scope="module")
def model(planted):
    return planted[0].language_model("order3")


def test_rare_words_divide_the_unknown_word_by_their_counts(planted, model):
    counts = Counter(word for sentence in planted[2]["train"] for word in sentence)
    frame = model.surprisal([f"the {word}" for word in [*counts, "xyzzy"]], entropy=False)
    frame = frame.query("position == 1").set_index("word")
    chances, following = 2 ** -frame["surprisal"], model.probabilities("the")
    rare = sorted(counts.keys() - set(model.words))
    assert sorted(frame.index[frame["estimated"]]) == rare != []
    shares = np.array([counts[word] for word in rare]) / sum(counts[word] for word in rare)
    np.testing.assert_allclose(chances[rare], following[-2] * shares)
    assert chances.sum() + following[-1] == pytest.approx(1)
    assert frame["unknown"]["xyzzy"]
    assert np.isnan(chances["xyzzy"])


@pytest.mark.parametrize("name", ["trigram", "semantic", "lstm"])
def test_entropy_is_that_of_the_distribution_before_the_word(every_kind, name, monkeypatch):
    model = every_kind[0].language_model(name)
    monkeypatch.setattr("semdist.language.surprisal._BLOCK_CELLS", 2 * len(model.words))
    chances = map(model.probabilities, ["", "the", "the owl", "the owl hawk nest", ""])
    expected = [-(p * np.log2(p)).sum() for p in chances]
    found = model.surprisal("The owl hawk/nest egg. Keel —")["entropy"]
    assert found.tolist() == pytest.approx([*expected, np.nan], rel=1e-5, nan_ok=True)


def test_a_table_keeps_its_rows_and_its_words_are_read_in_context(model):
    plain = model.surprisal(TEXTS)
    words = WORDS.assign(expected=plain["surprisal"], surprisal="mine")
    readings = pd.concat([words.assign(subject=name) for name in "ab"], ignore_index=True)
    shuffled = readings.sample(frac=1, random_state=0)
    renamed = shuffled.rename(columns={"item": "a", "zone": "b", "word": "c"})
    for frame, columns in [
        (shuffled, {}),
        (renamed, {"word": "c", "by": "a", "order": 2}),
        (shuffled.set_index(["item", "zone"]), {}),
        (readings.drop(columns="zone"), {}),
        (shuffled.rename(columns={"item": "condition"}).assign(item=1), {}),
        (words.assign(sentence=[TEXTS[n] for n in words["item"]]).drop(columns="item"), {}),
    ]:
        found = model.surprisal(frame, **columns)
        pd.testing.assert_frame_equal(found[frame.columns], frame)
        np.testing.assert_allclose(found["surprisal_order3"], frame["expected"])

    sentences = pd.DataFrame({"word": ["hawk", "bread"], "Sentence": TEXTS}, index=["x", "y"])
    found = model.surprisal(sentences)
    assert found.index.tolist() == ["x"] * 7 + ["y"] * 3
    assert found["word_order3"].tolist() == WORDS["word"].tolist()
    np.testing.assert_allclose(found["surprisal"], plain["surprisal"])
    assert model.surprisal(WORDS[:0]).empty


def test_what_would_mislead_is_told_or_refused(model):
    with pytest.warns(UserWarning, match='without punctuation, so " , — had'):
        frame = model.surprisal("“Owl,” — didn't pay 3.50.")
    assert frame["dropped"].tolist() == ['","', "—", "", "", "."]
    with pytest.warns(UserWarning, match="pass their whole table"):
        model.surprisal(WORDS["word"])
    with pytest.warns(UserWarning, match="skips a position"):
        model.surprisal(WORDS.drop(index=2))
    with pytest.warns(UserWarning, match="without a text are left out: 1"):
        model.surprisal(pd.DataFrame({"text": [*TEXTS, None]}))
    for frame, cause in [
        (WORDS.drop(columns="item"), "'The' and 'Soup' have the same position"),
        (WORDS.assign(item=range(10)), "has no context"),
        (WORDS[["word"]].sort_values("word"), "alphabetical"),
        (WORDS.assign(zone=WORDS["zone"].replace(3, np.nan)), "no number in row 3"),
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), "which of 'a', 'b' holds the texts"),
    ]:
        with pytest.raises(SemdistError, match=cause):
            model.surprisal(frame)


def test_the_command_reads_files_as_saved_and_writes_no_formula(
    planted, model, semdist_cli, tmp_path
):
    expected = model.surprisal(TEXTS)["surprisal"].to_numpy()
    command = ["surprisal", planted[1] / "store", "--model", "order3"]
    rows = WORDS.assign(note=["=1+1", "-2", "007", "NA", "@x"] * 2)[::-1]
    saved = "\ufeffStudy 1\r\n" + rows.to_csv(sep=";", index=False, lineterminator="\r\n") + ";;;"
    (tmp_path / "words.csv").write_bytes(saved.encode())
    done = semdist_cli(*command, "words.csv", "-o", "out.csv")
    assert "by = 'item'; order = 'zone'" in done.stderr
    found = pd.read_csv(tmp_path / "out.csv", dtype={"note": str}, keep_default_na=False)[::-1]
    assert found["note"].tolist() == ["'=1+1", "-2", "007", "NA", "'@x"] * 2
    np.testing.assert_allclose(found["surprisal"], expected)
    (tmp_path / "lines.txt").write_text("\n".join(TEXTS))
    printed = pd.read_csv(io.StringIO(semdist_cli(*command, "lines.txt").stdout), sep="\t")
    np.testing.assert_allclose(printed["surprisal"], expected)
    (tmp_path / "blank.csv").write_text("sentence,,\nSoup and bread,,\n")
    semdist_cli(*command, "blank.csv", "-o", "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet"))[:3] == ["sentence", "", "_2"]


def test_reading_times_gain_what_two_regressions_say(planted, build, tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(words).capitalize() + "." for words in planted[2]["test"][:40]]
    stories = [" ".join([*texts[:20], "Xyzzy owl."]), " ".join(texts[20:])]
    words = planted[0].language_model("order2").surprisal(stories, entropy=False)
    words["meanItemRT"] = random.normal(300 + 5 * words["surprisal"].fillna(0), 10)
    rows = words.assign(item=words["text"], zone=words["position"] + 1).sort_values("word")
    (folder := tmp_path / "naturalstories").mkdir()
    rows.to_csv(folder / "processed_wordinfo.tsv", sep="\t", index=False)
    recipe = f"""corpus.paths = ['{planted[1]}/corpus']
        spaces.letters = {{ model = "spelling", dimensions = 4 }}
        evaluation = {{ benchmarks = ["naturalstories"], data = "." }}
        """
    built = build(recipe + table("lm", "ngram", order=2, max_words=60, min_count=1))
    found = semdist.evaluate(built.language_model("lm"), "naturalstories", tmp_path)
    pd.testing.assert_frame_equal(found, built.scores)

    counts = Counter(word for sentence in planted[2]["train"] for word in sentence)
    frequency = np.log(words["tokens"].map(dict(counts)))
    own = np.column_stack([words["word"].str.len(), frequency, words["surprisal"]])
    both = np.column_stack([np.ones(len(own)), own, np.roll(own, 1, axis=0)])
    kept = ~np.isnan(both).any(axis=1) & (words["position"] > 0)
    base, full = (
        np.linalg.lstsq(design, words["meanItemRT"][kept])[1][0]
        for design in (np.delete(both[kept], [3, 6], axis=1), both[kept])
    )
    (row,) = found.itertuples()
    assert (row.score, row.coverage) == pytest.approx((50 * np.log(base / full), kept.mean()))
    assert 0 < row.low < row.score < row.high
    with pytest.raises(SemdistError, match="only a language model"):
        build(recipe)
    with pytest.raises(SemdistError, match="Only a language model"):
        semdist.evaluate(built.space("letters"), "naturalstories", tmp_path)
