import random
import uuid
from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semdist.corpus.formats.annotated.stories import Annotated, Origin, Story, story_batches
from semdist.corpus.formats.batches import sentence_table
from semdist.corpus.shards import write_shards
from semdist.corpus.tally import FileTally
from semdist.corpus.training import TEXT_INPUTS, Shard, training_shards
from semdist.counts.contexts import Spans
from semdist.counts.stage import CountsTable, count_spans
from semdist.errors import SemdistError
from semdist.pipeline.tally import Tally
from semdist.store.folder import Folder
from tests import harness
from tests.counts import reference
from tests.counts.reference import Token
from tests.counts.support import assert_same_bytes_alone
from tests.support import CORPUS, shrink, write_text

WORDS = [f"w{n}" for n in range(36)]
LISTED = 'context_words = ["w9", ["W2", "w0", "unheard"], "absent"]'
TABLES = {
    "plain": "",
    "wide": "window = 1000",
    "harmonic": 'window = 20\ndistance = "harmonic"\npositions = "sides"',
    "each": f'window = 3\npositions = "each"\n{LISTED}',
    "sampled": 'window = 2\ndistance = "linear"\nsample = 0.003',
    "sentence": 'context = "sentence"',
    "document": 'context = "document"\nsample = 0.01',
    "dependency": 'context = "dependency"\nsample = 0.01',
    "listed-dependency": f'context = "dependency"\n{LISTED}',
}


def phrases(sentence):
    """Spans of one, two and three tokens, in a row for each length."""
    starts = range(0, len(sentence), 2)
    return [(n - 1, i, i + n) for n in (1, 2, 3) for i in starts if i + n <= len(sentence)]


def as_spans(documents):
    spans, offset = [], 0
    for sentence in (sentence for document in documents for sentence in document):
        spans += [(offset + start, offset + end, row) for row, start, end in phrases(sentence)]
        offset += len(sentence)
    return Spans(*np.array(spans).T, 3)


def thin(documents, kept):
    marks = iter(kept.tolist())
    return [[[t._replace(kept=next(marks)) for t in s] for s in d] for d in documents]


def cells(matrix, rows, contexts, scale):
    assert matrix.dtype == np.int64
    assert matrix.has_canonical_format
    found = matrix.tocoo()
    cells = zip(found.row, found.col, found.data.tolist(), strict=True)
    return {(rows[r], contexts[c]): Fraction(n, scale) for r, c, n in cells}


@given(
    st.lists(st.lists(st.sampled_from("abcd?"), min_size=1, max_size=22), min_size=1, max_size=4),
    st.integers(0, 24),
    st.sampled_from(["flat", "harmonic", "linear"]),
    st.sampled_from(["merged", "sides", "each"]),
    st.sampled_from([0.0, 0.05]),
    st.sampled_from([1, 1, 70]),
)
def test_windows_equal_the_reference(
    tmp_path_factory, sentences, window, distance, positions, sample, spacing
):
    if not window and (distance == "linear" or positions == "each"):
        window = 1
    width = {"window": window} if window else {"context": "sentence"}
    table = CountsTable(distance=distance, positions=positions, sample=sample, **width)
    # Ids far apart fall in different words of the kernel's bitmaps.
    words = [f"{letter}{n or ''}" for letter in "abcd" for n in range(spacing)]
    folder = Folder(str(tmp_path_factory.getbasetemp() / uuid.uuid4().hex), durable=False)
    rows = sentence_table({"tokens": pa.array(sentences, pa.list_(pa.string()))})
    story = Story(Origin("a", FileTally()))
    write_shards(
        folder, (batch for _, batch in story_batches([Annotated([story] * len(rows), rows)]))
    )
    shard = Shard(folder, "00000", 0, sum(map(len, sentences)), None, folder)
    ids = [words.index(word) if word != "?" else -1 for word in shard.dictionary().to_pylist()]
    folder.write_array("ids/00000.npy", np.array(ids, np.int32))
    counts = [10**6 if len(word) == 1 else 1 for word in words]
    vocabulary = pa.table({"word": words, "count": counts, "content": [True] * len(words)})
    folder.write_table("words.parquet", vocabulary)

    contexts = table.contexts(folder, {})
    shape = len(words), len(words) * {"merged": 1, "sides": 2, "each": 2 * window}[positions]
    names = contexts.describe(vocabulary, shape[1])["context"].to_numpy()
    text = thin(
        [[list(map(Token, s)) for s in sentences]], contexts.reading.read(shard, Tally())[1]
    )
    found = contexts.of_words([shard], shape, Tally())(0, len(words))
    assert cells(found, words, names, contexts.scale) == reference.count(table, "abcd", text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("semdist.counts.windows._ROOM", 3)
        found = contexts.of_spans(shard, as_spans(text), shape)
    expected = reference.count(table, "abcd", text, phrases)
    assert cells(found, range(3), names, contexts.scale) == expected


def random_sentence(generator, parsed):
    size = generator.choice([1, 2, 4, 5, 6, 7, 9, 19])
    order = generator.sample(range(size), size)
    heads = {place: generator.choice(order[:n]) for n, place in enumerate(order) if n and parsed}
    words = generator.choices([*WORDS, ""], [1 / n for n in range(2, len(WORDS) + 3)], k=size)
    relations = generator.choices(["nsubj", "obj", "nmod:poss"], k=size)
    return [
        Token(words[i] or f"x{generator.randrange(10**9)}", heads.get(i), relations[i])
        for i in range(size)
    ]


def as_conllu(name, document):
    lines = [f"# newdoc id = {name}"]
    for sentence in document:
        for place, token in enumerate(sentence, 1):
            head = 0 if token.head is None else token.head + 1
            lines.append(f"{place}\t{token.word}\t_\tX\t_\t_\t{head}\t{token.relation}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


def shrink_more(patch):
    shrink(patch.setattr)
    patch.setattr("semdist.counts.shuffle.TASK_PAIRS", 25_000)
    patch.setattr("semdist.counts.dependencies._SURVEY_WORDS", 2_000)
    patch.setattr("semdist.counts.documents._LIST_WORDS", 2_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("contexts")


@pytest.fixture(scope="module")
def counted(executor, folder):
    """Every table of TABLES over trees and plain text, and each shard with its documents."""
    generator = random.Random(0)
    documents = [[random_sentence(generator, n < 60) for _ in range(10)] for n in range(70)]
    words = [[[token.word for token in sentence] for sentence in d] for d in documents]
    write_text(folder / "corpus/plain.txt", words[60:])
    trees = "".join(as_conllu(f"d{n}", document) for n, document in enumerate(documents[:60]))
    (folder / "corpus/trees.conllu").write_text(trees)
    recipe = CORPUS + "held_out = { test = 300 }\n"
    recipe += "".join(f"[counts.{name}]\n{text}\n" for name, text in TABLES.items())
    with pytest.MonkeyPatch.context() as patch:
        shrink_more(patch)
        built = harness.build(folder / "recipe.toml", recipe, executor)[0]

    by_text = {tuple(w for s in d for w in s): n for n, d in enumerate(words)}
    shards = []
    for shard in training_shards({role: built.artifact(s) for role, s in TEXT_INPUTS.items()}):
        ids, _, bounds = shard.own_tokens()
        texts = np.split(np.array(shard.dictionary())[ids], bounds[1:-1])
        shards.append((shard, [documents[by_text[tuple(text)]] for text in texts]))
    assert len(shards) > 2
    assert sum(len(own) for _, own in shards) < len(documents)
    return built, shards, documents


@pytest.mark.parametrize("name", TABLES)
def test_stored_counts_and_those_of_spans_equal_the_reference(counted, name):
    built, shards, _ = counted
    counts, table = built.counts(name), CountsTable.of(built.artifact(f"counts.{name}"))
    reading = table.contexts(counts.artifact.folder, counts.artifact.info).reading
    text = [d for shard, own in shards for d in thin(own, reading.read(shard, Tally())[1])]
    expected = reference.count(table, counts.words, text)

    stored = pa.parquet.read_table(counts.path).to_pydict().values()
    found = [
        ((counts.words[word], counts.contexts[context]), Fraction(n, counts.scale))
        for word, context, n in zip(*stored, strict=True)
    ]
    assert sorted(found) == sorted(expected.items())
    assert counts.artifact.info["total"] == sum(expected.values()) * counts.scale
    for axis, file, names in (0, "words", counts.words), (1, "contexts", counts.contexts):
        totals = Counter()
        for cell, weight in expected.items():
            totals[cell[axis]] += weight * counts.scale
        table_totals = counts.artifact.folder.read_table(f"{file}.parquet")["total"].to_pylist()
        assert table_totals == [totals[name] for name in names]
    (word, context), weight = max(expected.items())
    assert counts.count(word, context) == float(weight)
    assert counts.matrix[counts.words.index(word), counts.contexts.index(context)] == float(weight)

    around = sum(count_spans(counts.artifact, shard, *as_spans(own)) for shard, own in shards)
    expected = reference.count(table, counts.words, text, phrases)
    expected = {cell: n for cell, n in expected.items() if cell[1] in counts.contexts}
    assert cells(around, range(3), counts.contexts, counts.scale) == expected


def test_one_worker_gives_the_bytes_of_two(counted, folder, tmp_path, monkeypatch):
    shrink_more(monkeypatch)
    assert_same_bytes_alone(folder, tmp_path)


def test_large_totals_and_cells_stay_exact(counted, build, tmp_path):
    harmonic = counted[0].counts("harmonic")
    assert harmonic.artifact.info["total"] > 2**32
    assert harmonic.matrix.max() * harmonic.scale > 2**24
    write_text(tmp_path / "corpus/a.txt", [[["a", "b"] * 4099]])
    counts = build(CORPUS + '[counts.c]\ncontext = "sentence"').counts("c")
    assert counts.count("a", "b") == 4099**2 != int(np.float32(4099**2))


def test_subsampling_keeps_the_stated_share_and_accounts_for_the_rest(counted):
    built, shards, _ = counted
    counts = built.counts("document")
    uses = built.frequencies(counts.words)["count"].to_numpy()
    ratio = 0.01 * uses.sum() / uses
    chance, kept = np.minimum(ratio**0.5 + ratio, 1), counts.matrix.sum(axis=1)
    assert chance.min() < 0.5 < chance.max() == 1
    assert (abs(kept - uses * chance) <= 4 * np.sqrt(uses * chance * (1 - chance))).all()
    read = sum(shard.words for shard, _ in shards)
    assert built.provenance["accounts"]["counts.document"] == {
        "words.read": read,
        "words.kept": kept.sum(),
        "words.dropped.rare": read - uses.sum(),
        "words.dropped.subsampled": uses.sum() - kept.sum(),
    }


def test_what_has_no_context_is_accounted_for(counted):
    built, shards, documents = counted
    plain = sum(len(d) for _, own in shards for d in own if d in documents[60:])
    account = built.provenance["accounts"]["counts.listed-dependency"]
    assert account["sentences.dropped.unparsed"] == plain
    assert account["context_words.dropped.unknown"] == 2
    assert built.counts("each").contexts[5:8] == ["w9/+3", "W2/-3", "W2/-2"]


def test_documents_are_listed_in_the_order_of_their_columns(counted):
    built, shards, documents = counted
    numbers = [documents.index(document) for _, own in shards for document in own]
    ids = built.counts("document").documents["id"]
    assert [id for id, n in zip(ids, numbers, strict=True) if n < 60] == [
        f"d{n}" for n in numbers if n < 60
    ]
    with pytest.raises(SemdistError, match="no list of documents"):
        _ = built.counts("plain").documents


def test_a_span_may_not_cross_a_sentence(counted):
    built, ((shard, documents), *_), _ = counted
    with pytest.raises(ValueError, match="not inside one sentence"):
        count_spans(built.artifact("counts.plain"), shard, [0], [len(documents[0][0]) + 1], [0], 1)


def test_a_plain_window_keeps_its_released_key_and_only_sampling_needs_a_seed():
    assert CountsTable(seed=3).identity() == {"window": 5}
    assert CountsTable(seed=3, sample=0.1).identity() == {"window": 5, "sample": 0.1, "seed": 3}


def test_a_resolved_table_can_be_read_again():
    table = CountsTable(context="document", sample=0.1)
    assert CountsTable.parse(table.model_dump(), "").identity() == table.identity()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('context = "document"\nwindow = 5', "window means nothing"),
        ('context = "sentence"\ndistance = "linear"', "need a width"),
        ('context = "dependency"', r"CoNLL-U files, or set \[corpus\] parser"),
        ('context = "sentence"', "10,999 contexts on average"),
        ('context_words = "owl"', "should list words"),
        ('context_words = ["owl", "Owl"]', "'owl' twice"),
        ('context_words = ["barn owl"]', "is read as 2 words"),
        ('context_words = ["owls"]', "Did you mean 'owl'"),
    ],
)
def test_a_table_that_cannot_be_counted_is_refused(build, tmp_path, table, message):
    write_text(tmp_path / "corpus/a.txt", [[["owl"] * 11_000]])
    with pytest.raises(SemdistError, match=message):
        build(f"{CORPUS}[counts.c]\n{table}")
