"""Random treebanks, against plain parsers that take one record at a time."""

import random
import re
from collections import Counter

import pytest

from semdist.corpus.formats.annotated import lines, stories, words
from semdist.corpus.formats.detect import Kind
from semdist.corpus.ingest.reader import Input, Reader
from semdist.corpus.settings import ReadingSettings
from semdist.text.leaves import recall_leaves
from semdist.text.tokenizer import Tokenizer
from semdist.text.trees import Tree, parse_tree
from tests.corpus.support import tables

TOKENIZER = Tokenizer(clitics=True)
WORDS = ["owl", "Mice", "U.S.", "a b", ",", "-LRB-", "été", "сова", "*", "*T*", "*T*-12", "*T*-"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(lines, "_LEAST_CHARACTERS", 300)
    monkeypatch.setattr(stories, "_BATCH_WORDS", 50)
    monkeypatch.setattr(words, "_WORDS", 8)
    monkeypatch.setattr(words, "_BYTES", 8)
    vars(words._thread).clear()
    yield
    vars(words._thread).clear()


def leaf(word):
    return recall_leaves([word], TOKENIZER)[0]


def random_tree(rng, depth=1):
    if rng.random() < 0.25 * depth:
        tagged = f"({rng.choice(['NN', 'NN', 'É', '-NONE-', 'ID'])} {rng.choice(WORDS)})"
        return tagged if rng.random() < 0.9 else f"{rng.choice(WORDS)} (X a)"
    children = (random_tree(rng, depth + 1) for _ in range(rng.randint(1, 3)))
    return f"({rng.choice(['NP', 'VP-1'])} {' '.join(children)})"


def descend(pieces, printed):
    """The pruned nodes, as (label, token or children), of the bracket that was just opened."""
    label, *first = pieces.pop(0).split(None, 1) or [""]
    if first and pieces[0] == ")":
        pieces.pop(0)
        if label in ("-NONE-", "ID") or re.fullmatch(r"\*[A-Z]+\*(-\d+)?", first[0]):
            return []
        printed.append(leaf(first[0])[0])
        nodes = [(label, token) for token in leaf(first[0])[1]]
        return [(label, nodes)] if len(nodes) > 1 else nodes
    pieces[:0] = first
    children = []
    while (piece := pieces.pop(0)) != ")":
        if piece == "(":
            children += descend(pieces, printed)
        elif piece.strip():
            printed.append(leaf(piece)[0])
            children += [(label, token) for token in leaf(piece)[1]]
    return [(label, children)] if children else []


def reference_tree(text):
    printed, row = [], {"tokens": [], "labels": [], "parents": []}

    def visit(nodes, parent):
        for label, rest in nodes:
            row["labels"].append(label)
            row["parents"].append(parent)
            if isinstance(rest, str):
                row["tokens"].append(rest)
            else:
                visit(rest, len(row["labels"]) - 1)

    visit(descend(re.split("([()])", text)[2:], printed), -1)
    return {"text": " ".join(printed), **row}


LAYOUTS = {
    "one a line": lambda tree, number: f"{tree}\n",
    "indented, from Windows": lambda tree, number: tree.replace(" (", " \r\n\u2003 (") + "\r\n\r\n",
    "not indented": lambda tree, number: tree.replace(" (", "\n(") + "\n",
    "joined, with their marks": lambda tree, number: f"\ufeff{tree}\n% (\n",
    "n-best": lambda tree, number: f"3 s_{number}\n-1.5\t-2e+1\n{tree}\n" + "-9\n(S1 (X b))\n" * 2,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_trees_match_a_recursive_parser(tmp_path, layout):
    rng = random.Random(layout)
    trees = [f"(S1 {random_tree(rng)})" for _ in range(80)]
    broken = rng.sample(range(len(trees)), 8)
    written = [tree[:-1] if number in broken else tree for number, tree in enumerate(trees)]
    (tmp_path / "a").write_bytes("".join(map(LAYOUTS[layout], written, range(80))).encode())
    sound = [tree for number, tree in enumerate(trees) if number not in broken]
    expected = {tree: row for tree in sound if (row := reference_tree(tree))["tokens"]}
    documents, rows, tally = tables(tmp_path / "a", "trees")
    assert rows.select(range(4)).to_pylist() == [expected[t] for t in sound if t in expected]
    assert (len(documents), tally["trees.dropped.malformed"]) == (1, 8)
    assert tally["trees.dropped.empty"] == len(sound) - len(rows)
    assert tally.get("trees.dropped.alternative", 0) == 160 * (layout == "n-best")
    for tree, row in expected.items():
        assert parse_tree(tree, TOKENIZER) == Tree(row["tokens"], row["labels"], row["parents"])


def random_sentence(rng):
    """Rows of form, lemma, UPOS, XPOS, head and relation."""
    order = rng.sample(range(1, (size := rng.randint(1, 7)) + 1), size)
    heads = {word: rng.choice(order[:at] or [0]) for at, word in enumerate(order)}
    if rng.random() < 0.1:
        heads[order[0]] = rng.randint(1, size + 1)
    elif rng.random() < 0.2:
        heads = dict.fromkeys(order, "_")
    choices = WORDS, [*WORDS, "_"], ["N", "_"], ["nn", "_"]
    return [[*map(rng.choice, choices), heads[word], f"r{word}"] for word in sorted(order)]


def reference_sentence(rows):
    """None if its heads make no tree."""
    tokens = [leaf(row[0])[1] for row in rows]
    found = {name: [] for name in ("tokens", "lemmas", "tags", "heads", "relations")}
    for word, (_, lemma, upos, xpos, head, relation) in enumerate(rows):
        ancestors = []
        while head not in (0, "_"):
            if head > len(rows) or head - 1 in ancestors:
                return None
            ancestors.append(head - 1)
            head = rows[head - 1][4]
        governor = next((sum(map(len, tokens[:a])) for a in ancestors if tokens[a]), -1)
        own, lemmas = tokens[word], [] if lemma == "_" else leaf(lemma)[1]
        found["heads"] += [governor, *[len(found["tokens"])] * len(own)][: len(own)]
        found["relations"] += [relation, *["goeswith"] * len(own)][: len(own)]
        found["tags"] += [next((tag for tag in (upos, xpos) if tag != "_"), None)] * len(own)
        found["lemmas"] += lemmas if len(lemmas) == len(own) else own
        found["tokens"] += own
    return found | ({"heads": None, "relations": None} if rows[0][4] == "_" else {})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("between", ["\n", ""])
def test_conllu_matches_a_plain_parser(tmp_path, newline, between):
    rng = random.Random(newline + between)
    text, expected, sizes, malformed = "", [], Counter(), 0
    for number in range(100):
        rows, given = random_sentence(rng), rng.choice([None, f"Sentence {number}."])
        text += f"# newdoc id = d{number // 9}\n" * (number % 9 == 0)
        text += f"# text = {given}\n" * bool(given)
        for id, (form, lemma, upos, xpos, head, relation) in enumerate(rows, 1):
            text += f"{id}\t{form}\t{lemma}\t{upos}\t{xpos}\t_\t{head}\t{relation}\t_\t_\n"
            text += rng.choice(["", "", f"{id}.1\tx" + "\t_" * 8 + "\n"])
        text += between
        malformed += not (row := reference_sentence(rows))
        if row and row["tokens"]:
            expected.append({"text": given or " ".join(leaf(r[0])[0] for r in rows), **row})
            sizes[f"d{number // 9}"] += 1
        elif malformed == 10:
            break
    (tmp_path / "a").write_text(text, "utf-8", newline=newline)
    documents, rows, tally = tables(tmp_path / "a", "conllu")
    assert rows.drop_columns(["labels", "parents"]).to_pylist() == expected
    assert [(d["id"], d["sentences"]) for d in documents.to_pylist()] == list(sizes.items())
    assert tally["sentences.dropped.malformed"] == malformed


ROW = "{}\towl\towl\tN\t_\t_\t0\troot\t_\t_\n"
# Whole records, and then what would run on into the next file, or take the last one's for its own.
ENDS = {
    "trees": ["(S1 (X a) (. .))\n" * 9, "2 a_1\n(S (X b))", "(S1 (X c", " (X d))", "# e", "\n"],
    "conllu": [f"{ROW.format(1)}\n" * 4, "# newdoc id = a", ROW.format(1), ROW.format(2), "\n"],
}


@pytest.mark.parametrize("format", ENDS)
def test_files_read_together_give_what_each_gives_alone(tmp_path, format):
    rng, kind, (whole, *ends) = random.Random(0), Kind(format), ENDS[format]
    paths = [tmp_path / str(number) for number in range(40)]
    for path in paths:
        text = f"{rng.choice(ends)}\n{whole * rng.randint(1, 4)}{rng.choice(ends)}"
        path.write_text(rng.choices([text, "\n", ""], [8, 1, 1])[0])
    reader = Reader.of(ReadingSettings(), [("a", kind)])

    def read(paths):
        found, rows = [], ([], [])
        for input, batch in reader.read_all(Input.at(str(path), kind) for path in paths):
            if batch:
                rows[0].extend(batch.documents.to_pylist())
                rows[1].extend(batch.sentences.to_pylist())
            else:
                found.append((input.name, rows, dict(input.tally), input.tally.first_fault))
                rows = [], []
        return found

    assert read(paths) == [file for path in paths for file in read([path])]
