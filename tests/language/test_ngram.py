import gzip
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semdist.errors import SemdistError
from semdist.language.counting import add_up
from semdist.query.language import LanguageModel
from tests.language.reference import Arpa, KneserNey, ngram_events
from tests.language.support import table
from tests.support import shrink, write_text


def reference_of(model, sentences):
    order = model.parameters["order"]
    events = [event for s in sentences for event in ngram_events(s, model.words, order)]
    return KneserNey(events, len(model.words))


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_probabilities_and_the_arpa_file_match_plain_kneser_ney(
    planted, order, tmp_path, monkeypatch
):
    shrink(monkeypatch.setattr)
    build, _, sentences = planted
    model = LanguageModel(
        "own", *map(build.artifact, [f"language_models.order{order}", "vocabulary"])
    )
    reference = reference_of(model, sentences["train"])
    model.to_arpa(tmp_path / "model.arpa.gz")
    arpa = Arpa(gzip.decompress((tmp_path / "model.arpa.gz").read_bytes()).decode())

    sample = sentences["test"][:60] + sentences["train"][:20]
    events = [event for s in sample for event in ngram_events(s, model.words, order)]
    expected = [reference(*event) for event in events]
    assert model.predictor.score(model.predictor.words.text(sample)) == pytest.approx(expected)
    assert [arpa(*event) for event in events] == pytest.approx(expected, rel=1e-5)
    context = ("the", "hawk", "owl", "<s>")[: order - 1]
    assert model.probabilities("Owl, hawk, the") == pytest.approx(
        [reference(context, word) for word in model.words]
    )


def test_the_table_is_counted_in_parts_and_discounts_are_estimated(planted):
    levels = planted[0].language_model("order5").artifact.info["ngrams"]["levels"]
    assert min(level["parts"] for level in levels[1:]) > 2
    assert not levels[2]["fallback"]


def test_a_query_lays_out_only_the_trie_that_it_needs(planted, tmp_path, monkeypatch):
    shrink(monkeypatch.setattr)
    monkeypatch.setenv("SEMDIST_CACHE", str(tmp_path))
    model = LanguageModel(
        "own", *map(planted[0].artifact, ["language_models.order5", "vocabulary"])
    )
    model.next_words("the owl")
    (first,) = tmp_path.rglob("*.trie")
    model.perplexity(map(" ".join, planted[2]["test"]))
    assert 3 * first.stat().st_size < sum(p.stat().st_size for p in tmp_path.rglob("*.trie"))


def test_by_default_new_words_are_expected_about_as_often_as_they_come(planted, build, tmp_path):
    train, test = planted[2]["train"], planted[2]["test"] + planted[2]["dev"]
    write_text(tmp_path / "a.txt", [train])
    model = build('[corpus]\npaths = ["a.txt"]\n' + table("lm", "ngram", order=1))
    seen = {word for sentence in train for word in sentence}
    new = np.mean([word not in seen for sentence in test for word in sentence])
    assert model.language_model("lm").probabilities()[-2] == pytest.approx(new, rel=0.5)


def test_the_vocabulary_is_the_most_frequent_training_words(planted):
    build, _, sentences = planted
    model = build.language_model("order3")
    counts = Counter(word for sentence in sentences["train"] for word in sentence)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    assert model.words == [*ranked[:60], "<UNK>", "</s>"]
    unknown = sum(counts[word] for word in ranked[60:])
    assert model.predictor.words.table["count"].to_pylist()[-2:] == [
        unknown,
        len(sentences["train"]),
    ]
    account = build.provenance["accounts"]["language_models.order3"]
    assert account["words.dropped.unknown"] == unknown


def test_a_tiny_corpus_gets_fallback_discounts_and_its_markers_are_unknown(build, tmp_path):
    (tmp_path / "a.txt").write_text("a <unk>\na\n<s> b\n")
    corpus = '[corpus]\npaths = ["a.txt"]\ntokenizer = "whitespace"\n[vocabulary]\nmin_count = 1\n'
    built = build(corpus + table("five", "ngram", order=5, min_count=1))
    model = built.language_model("five")
    assert model.words == ["a", "b", "<UNK>", "</s>"]
    assert all(level["fallback"] for level in model.artifact.info["ngrams"]["levels"][1:])
    reference = reference_of(model, [["a", "?"], ["a"], ["?", "b"]])
    assert model.probabilities(["a"]) == pytest.approx(
        [reference(("a", "<s>"), word) for word in model.words]
    )
    model.to_arpa(tmp_path / "five.arpa")
    assert "ngram 5=0" in (tmp_path / "five.arpa").read_text()
    assert built.scores.empty
    with pytest.raises(SemdistError, match="none occurs 9 times"):
        build(corpus + table("five", "ngram", min_count=9))


@given(
    st.sampled_from([3, 2**31 - 2]),
    st.lists(st.tuples(*[st.integers(-1, 2)] * 5, st.integers(1, 2**40)), max_size=30),
)
def test_rows_add_up_even_when_they_do_not_fit_one_integer(size, rows):
    spread = {-1: -1, 0: 0, 1: size // 2, 2: size - 1}
    rows = [(*map(spread.get, row[:5]), row[5]) for row in rows]
    expected = Counter()
    for row in rows:
        expected[row[:5]] += row[5]
    *columns, counts = np.array(rows, np.int64).reshape(-1, 6).T
    summed = add_up([column.astype(np.int32) for column in columns], counts, size)
    found = zip(zip(*summed.columns, strict=True), summed.counts, strict=True)
    assert list(found) == sorted(expected.items())
