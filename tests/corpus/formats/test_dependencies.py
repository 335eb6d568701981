import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semdist import read_corpus
from semdist.errors import SemdistError
from semdist.text.dependencies import Words, annotations, require_trees
from semdist.text.tokenizer import Tokenizer
from tests.corpus.support import tables


def conllu(*rows):
    """Rows of "id form lemma tag head relation"."""
    form = "{0}\t{1}\t{2}\t{3}\t_\t_\t{4}\t{5}\t_\t_\n"
    return "".join(form.format(*row.split()) for row in rows) + "\n"


SENTENCE = conllu(
    "1 U.S. U.S. PROPN 4 nsubj",
    "2-3 doesn't _ _ _ _",
    "2 does do AUX 4 aux",
    "3 n't not PART 4 advmod",
    "4 sell sell VERB 0 root",
    "4.1 ghost ghost NOUN _ _",
    "5 $ $ SYM 4 obj",
    "6 5 5 NUM 5 nummod",
    "7 . . PUNCT 4 punct",
)


def test_dependencies_follow_the_tokens_into_the_shards(build, tmp_path):
    (tmp_path / "a").write_text(f"# newdoc id = d\n# text = U.S. doesn't sell $5.\n{SENTENCE}")
    corpus = build('[corpus]\npaths = "a"\n[vocabulary]\nmin_count = 1').artifact("corpus")
    (row,) = corpus.needs[0].read_table("sentences/00000.parquet").to_pylist()
    words = corpus.needs[0].read_table("dictionary/00000.parquet")["word"].to_pylist()
    assert [words[id] for id in row["tokens"]] == ["u", "s", "does", "n't", "sell", "5"]
    assert row["text"] == "U.S. doesn't sell $5."
    assert row["lemmas"] == ["u", "s", "do", "not", "sell", "5"]
    assert row["tags"] == ["PROPN", "PROPN", "AUX", "PART", "VERB", "NUM"]
    assert row["heads"] == [4, 0, 4, 4, -1, 4]
    assert row["relations"] == ["nsubj", "goeswith", "aux", "advmod", "root", "nummod"]


@pytest.mark.parametrize(
    "broken",
    [
        conllu("1 a a X 2 dep", "2 b b X 1 dep"),
        conllu("1 a a X 9 dep"),
        conllu("2 a a X 0 root"),
        "1\ta\ta\n\n",
        "junk\n\n",
    ],
)
def test_a_broken_sentence_costs_only_itself(tmp_path, broken):
    (tmp_path / "a").write_text(SENTENCE + broken + SENTENCE)
    _, rows, tally = tables(tmp_path / "a")
    assert (len(rows), tally["sentences.dropped.malformed"]) == (2, 1)


def test_blank_lines_too_many_or_too_few(tmp_path):
    for text in SENTENCE.replace("\n", "\n\n") * 2, f"{SENTENCE.strip()}\n" * 2:
        (tmp_path / "a").write_text(text)
        assert [len(line) for line in next(read_corpus(tmp_path)).sentences] == [6, 6]


def test_a_real_treebank(shared):
    path = shared / "data/trees/ewt/en_ewt-ud-dev.conllu"
    documents, rows, tally = tables(path)
    lines = path.read_text().splitlines()
    assert tally["sentences.read"] == len(rows) + tally["sentences.dropped.empty"] == 2001
    assert tally["leaves.read"] == sum(line.split("\t")[0].isdigit() for line in lines)
    assert len(documents) == sum(line.startswith("# newdoc") for line in lines)


@given(st.data(), st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=8))
def test_any_alignment_of_words_and_tokens_gives_a_forest(data, shapes):
    order = data.draw(st.permutations(range(len(shapes))))
    heads = {w: data.draw(st.sampled_from(order[:i] or [-1])) for i, w in enumerate(order)}
    spans, end = [], 0
    for size, shares in shapes:
        start = end - bool(shares and end and size)
        spans.append((start, end := start + size))
    tags, lists = pa.array(["X"] * len(shapes)), pa.list_(pa.string())
    links = np.array([heads[word] for word in sorted(heads)])
    words = Words(*np.array(spans).T, pa.array([[]] * len(shapes), lists), tags, links, tags)
    (found,) = pa.table(annotations(pa.array([["a"] * end], lists), words)).to_pylist()
    require_trees(found["heads"])
    assert found["tags"] == ["X"] * end


@pytest.fixture
def english():
    if not find_spec("en_core_web_sm"):
        reason = "needs spaCy's en_core_web_sm, which .ci/run installs"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return "en_core_web_sm"


def test_a_parser_annotates_on_the_workers_and_changes_no_token(build, executor, tmp_path, english):
    text = "The well-known owls didn’t eat 3 mice."
    (tmp_path / "a.txt").write_text(f"{text}\n{'Owls hunt ' * 300}")
    recipe = f'[corpus]\npaths = "a.txt"\nnumbers = "replace"\nparser = "{english}"'
    corpus = build(recipe, on=executor).artifact("corpus")
    row, long = corpus.needs[0].read_table("sentences/00000.parquet").to_pylist()
    assert row["lemmas"] == ["the", "well-known", "owl", "didn't", "eat", "<NUM>", "mouse"]
    assert row["heads"] == [2, 2, 4, 4, -1, 6, 4]
    assert (row["tags"][2], row["relations"][2]) == ("NOUN", "nsubj")
    assert len(row["tokens"]) == len(Tokenizer().tokens(text))
    assert (long["heads"], corpus.info["account"]["parses.dropped.too_long"]) == (None, 1)


@pytest.mark.parametrize("setting", [{"parser": "no_such_model"}, {"parser": "./no/folder"}])
def test_a_missing_parser_is_named(tmp_path, setting):
    (tmp_path / "a").write_text("Owls hunt.")
    with pytest.raises(SemdistError, match=r"parser.*(no_such_model|no/folder)"):
        read_corpus(tmp_path, **setting)


def test_threads_may_share_the_japanese_tokenizer():
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(Tokenizer("ja", splitter="ja").tokens, ["猫が好きです。" * 40] * 60))
    assert found == [["猫", "が", "好き", "です"] * 40] * 60


def test_japanese_needs_a_tokenizer(shared, tmp_path):
    dump = shared / "data/dumps/jawiki-2022.xml.bz2"
    with pytest.raises(SemdistError, match=r'jawiki-2022.*tokenizer = "ja"'):
        read_corpus(dump, language="en")
    (tmp_path / "a").write_text("猫が好きです。犬も3.5匹いる。", encoding="utf-8")
    expected = [["猫", "が", "好き", "です"], ["犬", "も", "3.5", "匹", "いる"]]
    assert next(read_corpus(tmp_path, tokenizer="ja")).sentences == expected
    assert Tokenizer("ja", splitter="ja").tokens("猫が好きです") == expected[0]
    assert Tokenizer("zh", splitter="zh").tokens("猫有3.5个iPad") == [
        "猫",
        "有",
        "3.5",
        "个",
        "ipad",
    ]
    (tmp_path / "a").write_text("猫 が 好き です 。", encoding="utf-8")
    assert next(read_corpus(tmp_path)).sentences == expected[:1]
