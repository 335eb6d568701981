import hashlib

import numpy as np
import pytest

from semdist.composition.text import read_text
from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile
from semdist.evaluation.data import published_files
from semdist.evaluation.labelled import LABELLED
from semdist.evaluation.labelled_files import read_labelled
from semdist.evaluation.sentence_pairs import SICK
from semdist.evaluation.sst import SST

TEXTS = ["a fine film", 'dull, "very" dull', "I liked it", "no; never again"]
LABELS = ["pos", "neg", "pos", "neg"]
CLEAN = (
    'text,label\na fine film,pos\n"dull, ""very"" dull",neg\nI liked it,pos\nno; never again,neg\n'
)
TABBED = "".join(f"{label}\t{text}\n" for text, label in zip(TEXTS, LABELS, strict=True))


def read(text):
    return read_labelled(DataFile("mine", text if isinstance(text, bytes) else text.encode()))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy reviews,\r\n,\r\n" + CLEAN.replace("\n", "\r\n").replace("text,l", "TEXT, L"),
        CLEAN.replace("it,pos", "it, POS ") + ",\ntext,label\nunread yet,\n,pos\n",
        'id;Sentence;Class\r1;a fine film;pos\r2;dull, "very" dull;neg\r3;I liked it;pos\r'
        '4;"no; never again";neg',
        TABBED,
        "verdict\treview\n" + TABBED,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_examples(text):
    table = read(text)
    assert table["first"].tolist() == TEXTS
    assert table["label"].tolist() == LABELS
    assert sum(table.attrs["dropped"].values()) == 2 * ("unread" in text)


@pytest.mark.parametrize(
    ("text", "labels", "kind"),
    [
        ("text,label\na b,1\nc d,0.0\n", [1, 0], "i"),
        ("text,label\na b,1\nc d,0.5\n", [1, 0.5], "f"),
        ("text,rating (1-7)\na b,1\nc d,7\n", [1, 7], "f"),
        ("sentence_A;sentence_B;relatedness_score\na b;c;4,5\nd;e;1\n", [4.5, 1], "f"),
        ("a b\tc d\t1\ne f\tg h\t0\n", [1, 0], "i"),
        ("\ufeff(3 (2 a)\r\n  (3 gem))\r\n\r\n(0 dud)\r\n", [3, 0], "i"),
        ("(-1 dud)\n(1 (0 a) (1 gem))\n", [-1, 1], "i"),
        ("text,label\n# 1 film,1\nc d,-\ne,0\n", [1, 0], "i"),
        ("text,label\na,+\nb,-\n", ["+", "-"], "O"),
    ],
)
def test_labels_are_classes_or_ratings(text, labels, kind):
    table = read(text)
    assert (table["label"].tolist(), table["label"].dtype.kind) == (labels, kind)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither a table nor labelled trees"),
        ("just some\nlines of text\n", "neither a table nor labelled trees"),
        ("text,label\na, b,pos\n", "line 2: 3 cells stand in 2 columns"),
        ("text,label,score\na,pos,1\n", "not clear which of 'text', 'label', 'score'"),
        ("text,rating\na,1\nb,high\n", "line 3: 'high' is not a number"),
        ("text,label\n" + "a,0.5\n" * 9 + "b,?\n", r"line 11: '\?' is not a number"),
        ("text,label,split\na,1,eval\n", "line 2: the split is train, dev or test"),
        ("1\ta b\t1\n2\tc d\t0\n", "not clear which columns hold what"),
        ("(3 (2 a) (3 gem))\n(1 (2 a) (1 dud)\n", "line 2: expected a labelled tree"),
        ("text,label\na,1\nb,0\n", "too few different examples"),
        ("text,label\n" + "".join(f"t{n},1\n" for n in range(20)), "have one label"),
        (b"PK\x03\x04", "is a workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(SemdistError, match=f"mine.*{cause}"):
        LABELLED.examples([DataFile("mine", text if isinstance(text, bytes) else text.encode())])


def test_among_plain_texts_one_that_only_starts_like_a_tree_is_plain():
    table = read("text,label\n((SPOILERS)) dull,0\n(S (A so) (B dull)),0\na,1\nb,1\nc,1\n")
    first, second = (read_text(text, Tokenizer(punctuation="keep")) for text in table["first"][:2])
    assert (str(first), first.shape()) == ("( ( spoilers ) ) dull", None)
    assert (str(second), second.parents) == ("so dull", [-1, 0, 0])


def test_the_split_ignores_the_order_of_rows_and_never_parts_repeats():
    rows = [f"text {n},other {n},{n % 3}" for n in range(100)]
    rows += [f"OTHER {n},text {n},{n % 3}" for n in range(100)]
    splits = []
    for order in rows, np.random.default_rng(0).permutation(rows):
        file = DataFile("mine", "\n".join(["first,second,label", *order]).encode())
        table = LABELLED.examples([file])
        splits.append(set(zip(table["first"].str[-2:], table["split"], strict=True)))
        assert table["split"].value_counts().to_dict() == {"train": 160, "dev": 20, "test": 20}
    assert splits[0] == splits[1]
    assert len(splits[0]) == 100


def test_an_items_id_depends_on_texts_that_an_export_lacks():
    def ids(training):
        rows = [*(f"{training} {n},{n % 2}," for n in range(20)), "a guess,1,test"]
        items = LABELLED.read([DataFile("mine", "\n".join(["text,label,split", *rows]).encode())])
        return items["item"][items["first"] == "a guess"].item()

    assert ids("one") == ids("one") != ids("other")


def test_the_published_tasks_have_their_published_sizes(shared):
    folder, sizes = str(shared / "data/eval"), {}
    for name, benchmark in ("sick", SICK), ("sst", SST):
        files = published_files(name, benchmark.all_files(), folder)
        hashes = [hashlib.sha256(file.data).hexdigest() for file in files]
        assert hashes == [pin.sha256 for pin in benchmark.all_files().values()]
        examples = benchmark.examples(files)
        sizes[name] = examples["split"].value_counts().to_dict()
    assert sizes == {
        "sick": {"train": 4500, "dev": 500},
        "sst": {"train": 8544, "dev": 1101, "test": 2210},
    }
    assert ((examples["split"] == "test") & (examples["label"] != 2)).sum() == 1821
