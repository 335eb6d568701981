import numpy as np
import pandas as pd
import pytest

from semdist.errors import NotFoundError, SemdistError, UnknownWordsWarning
from semdist.recipe import load_recipe
from tests.language.support import CORPUS, SIMPLE, table
from tests.support import write_text


def bits(model, prefix, word):
    return -np.log2(model.probabilities(prefix)[model.words.index(word)])


@pytest.mark.filterwarnings("ignore:.*without punctuation")
def test_surprisal_has_a_row_for_each_written_word(planted):
    model = planted[0].language_model("product")
    frame = model.surprisal(["The owl — hawk/wren, xyzzy nest. Keel!", "", "(Soup)"])
    assert frame["word"].tolist() == [
        *("The", "owl", "—", "hawk/wren,", "xyzzy", "nest.", "Keel!", "(Soup)")
    ]
    assert frame["text"].tolist() == [0] * 7 + [2]
    assert frame["sentence"].tolist() == [0] * 6 + [1, 0]
    assert frame["unknown"].tolist() == [False] * 4 + [True] + [False] * 3
    expected = [
        bits(model, "", "the"),
        bits(model, "the", "owl"),
        np.nan,
        bits(model, "the owl", "hawk") + bits(model, "the owl hawk", "wren"),
        np.nan,
        bits(model, "the owl hawk wren <UNK>", "nest"),
        bits(model, "", "keel"),
        bits(model, "", "soup"),
    ]
    assert frame["surprisal"].tolist() == pytest.approx(expected, nan_ok=True, rel=1e-5)
    assert model.surprisal([]).columns.equals(frame.columns)
    column = pd.Series({"a": "owl", "b": np.nan, "c": "the keel"})
    assert model.surprisal(column)["text"].tolist() == ["a", "c", "c"]
    assert model.surprisal("...")["surprisal"].isna().all()


def test_clitics_and_numbers_are_read_as_in_the_corpus(build, tmp_path):
    write_text(tmp_path / "a.txt", [[["we", "didn't", "pay", "12", "pounds"]] * 6])
    corpus = '[corpus]\npaths = ["a.txt"]\nclitics = true\nnumbers = "replace"\n'
    model = build(corpus + table("lm", "ngram")).language_model("lm")
    frame = model.surprisal("We didn’t pay 3.50")
    assert frame["tokens"].tolist() == ["we", "did n't", "pay", "<NUM>"]
    assert frame["surprisal"][1] == pytest.approx(
        bits(model, "we", "did") + bits(model, "we did", "n't")
    )
    for prefix in "pay 7", "pay <NUM>", ["pay", "<NUM>"]:
        assert model.next_words(prefix, k=1)["word"].tolist() == ["pounds"]


def test_next_words_are_the_likeliest_and_unknown_ones_are_told(planted):
    model = planted[0].language_model("order3")
    best = model.next_words("owl hawk", k=100)
    assert best["probability"].is_monotonic_decreasing
    assert sorted(best["word"]) == sorted(set(model.words) - {"<UNK>"})
    assert best["surprisal"][0] == pytest.approx(bits(model, "owl hawk", best["word"][0]))
    with pytest.warns(UnknownWordsWarning, match="'xyzzy'") as caught:
        assert (model.probabilities("xyzzy owl") == model.probabilities("<UNK> owl")).all()
    assert caught[0].filename == __file__
    assert (model.probabilities("The keel. Owl") == model.probabilities("owl")).all()
    assert (model.probabilities(["keel", "</s>", "owl"]) == model.probabilities("owl")).all()


def test_mistakes_name_their_cause(planted, tmp_path):
    build = planted[0]
    with pytest.raises(NotFoundError, match="Did you mean 'product'"):
        build.language_model("produkt")
    model = build.language_model("product")
    for call, message in [
        (lambda: model.surprisal(["owl", ["owl"]]), "must be a string"),
        (lambda: model.next_words("owl", k=0), "not a number of rows"),
        (lambda: model.perplexity("?"), "no words"),
        (lambda: model.parse("owl"), "Only a syntactic model"),
        (lambda: model.to_arpa(tmp_path / "a"), "Only an ngram model"),
        (lambda: build.language_model("order1").to_arpa(tmp_path), "is a folder"),
    ]:
        with pytest.raises(SemdistError, match=message):
            call()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (table("a", "trigram"), "Did you mean 'ngram'"),
        (table("a", "ngram", order=6), "order = 6"),
        (table("b", "semantic", ngram="a", space="simple", decay=2), "product overflow"),
        (table("simple", "ngram"), "would be one model in the scores"),
        (table("a", "syntactic", ngram="b"), r"no table \[language_models.b\]"),
        (table("a", "ngram") + table("b", "semantic", ngram="a", space="simpel"), "'simple'"),
        (table("a", "ngram") + table("b", "interpolation", models=["a", "c"]), r"models\[1\]"),
        (table("a", "ngram") + table("b", "interpolation", models=["a", "b"]), "made of itself"),
        (table("b", "interpolation", models=["a", "a"], weights=[1]), "2 models and 1 weights"),
        (
            table("a", "ngram")
            + table("b", "syntactic", ngram="a")
            + table("c", "syntactic", ngram="b"),
            'must name a table with model = "ngram"',
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_tables_that_do_not_fit_are_refused_before_any_work(tables, message, tmp_path):
    (tmp_path / "r.toml").write_text(CORPUS + SIMPLE + tables)
    with pytest.raises(SemdistError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_placeholders_in_the_corpus_and_in_a_query_are_the_model_s_own(build, tmp_path):
    (tmp_path / "a.txt").write_text("the <unk> flew 3 miles\n" * 30)
    corpus = '[corpus]\npaths = ["a.txt"]\nnumbers = "replace"\n'
    model = build(f'{corpus}[language_models.n]\nmodel = "ngram"').language_model("n")
    assert sorted(model.words) == ["</s>", "<NUM>", "<UNK>", "flew", "miles", "the"]
    for prefix, word in [("the <UNK>", "flew"), ("flew <NUM>", "miles"), ("the </s>", "the")]:
        assert model.words[model.probabilities(prefix).argmax()] == word
