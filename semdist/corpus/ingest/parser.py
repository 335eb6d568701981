"""Lemmas, tags and dependencies from a spaCy pipeline. The corpus's tokens stay as they are."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from semdist.corpus.formats.annotated.words import tokenize_words
from semdist.corpus.formats.batches import ANNOTATIONS, SENTENCES, DocumentBatch
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Json
from semdist.text.dependencies import Words, annotations
from semdist.text.spacy_models import pipeline, split
from semdist.text.tokenizer import NUMBER, Tokenizer

# A parser's memory grows with the length of what it is given at once.
MAX_SENTENCE_CHARACTERS = 2_000
_SENTENCES_AT_ONCE = 64

_NUMBER = re.compile(r"\d(?:[\d.,'-]*\d)?")
# Folds a text and its tokens alike, one character for one.
_FOLD = str.maketrans("İıς’‘`\u2010\u2011“”", "iiσ'''--\"\"", "\u0307")


def parsed(
    batch: DocumentBatch, parser: str, tokenizer: Tokenizer, tally: Tally, known: Mapping[int, Json]
) -> DocumentBatch:
    """The batch with annotations for the sentences that have no dependencies of their own.

    known: by row, those that the parser has given before.
    """
    rows = batch.sentences.select(["text", "tokens", *ANNOTATIONS]).to_pylist()
    bare = [at for at, row in enumerate(rows) if row["heads"] is None]
    fitting = [at for at in bare if len(rows[at]["text"]) <= MAX_SENTENCE_CHARACTERS]
    tally.keep("parses", len(fitting))
    tally.drop("parses", "too_long", len(bare) - len(fitting))
    for at in known.keys() & fitting:
        rows[at].update(known[at])
    if new := [rows[at] for at in fitting if at not in known]:
        nlp = pipeline(parser)
        documents = nlp.pipe(_one_sentence_each(nlp, new), batch_size=_SENTENCES_AT_ONCE)
        _annotate(new, documents, tokenizer)
    table = batch.sentences
    for name in ANNOTATIONS:
        column = pa.array([row[name] for row in rows], SENTENCES.field(name).type)
        table = table.set_column(SENTENCES.get_field_index(name), SENTENCES.field(name), column)
    return DocumentBatch(batch.documents, table)


def _one_sentence_each(nlp: Any, rows: list[Json]) -> Iterator[Any]:
    for row in rows:
        document = split(nlp.make_doc, " ".join(row["text"].replace("\u0307", "").split()))
        for token in document[1:]:
            token.is_sent_start = False
        yield document


def _annotate(rows: list[Json], documents: Iterable[Any], tokenizer: Tokenizer) -> None:
    """Give each row the annotations of the spaCy document of its text."""
    numbers: list[tuple[int, int, int]] = []
    names, parsed_rows = [], []
    tokens_before = 0
    for row, document in zip(rows, documents, strict=True):
        starts, ends = _spans(_folded(document.text), row["tokens"])
        words_before = len(numbers)
        for word in document:
            start = tokens_before + bisect_right(ends, word.idx)
            end = tokens_before + bisect_left(starts, word.idx + len(word))
            numbers.append(
                (start, end, -1 if word.head.i == word.i else words_before + word.head.i)
            )
            relation = "root" if word.dep_ == "ROOT" else word.dep_
            names.append((word.lemma_, word.pos_ or word.tag_ or None, relation))
        tokens_before += len(row["tokens"])
        parsed_rows.append(document.has_annotation("DEP"))
    firsts, lasts, heads = np.array(numbers, np.int64).reshape(-1, 3).T
    lemmas, tags, relations = (pa.array([n[at] for n in names], pa.string()) for at in range(3))
    words = Words(firsts, lasts, tokenize_words(lemmas, tokenizer)[1], tags, heads, relations)
    tokens = pa.array([row["tokens"] for row in rows], SENTENCES.field("tokens").type)
    found = pa.table(annotations(tokens, words)).to_pylist()
    for row, columns, is_parsed in zip(rows, found, parsed_rows, strict=True):
        row.update(columns if is_parsed else columns | {"heads": None, "relations": None})


def _spans(text: str, tokens: list[str]) -> tuple[list[int], list[int]]:
    """Where each token starts and ends in a folded text."""
    starts, ends = [], [0]
    for token in tokens:
        if token == NUMBER and (number := _NUMBER.search(text, ends[-1])):
            start, end = number.span()
        else:
            start = text.find(folded := _folded(token), ends[-1])
            start, end = (start, start + len(folded)) if start >= 0 else (ends[-1], ends[-1])
        starts.append(start)
        ends.append(end)
    return starts, ends[1:]


def _folded(text: str) -> str:
    return text.translate(_FOLD).lower().translate(_FOLD)
