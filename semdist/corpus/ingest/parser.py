"""Lemmas, tags and dependencies from a spaCy pipeline. The corpus's tokens stay as they are."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from semdist.corpus.formats.batches import ANNOTATIONS, SENTENCES, DocumentBatch
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Json
from semdist.text.dependencies import Word, annotations
from semdist.text.leaves import read_leaves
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
        for row, document in zip(new, documents, strict=True):
            row.update(_aligned(document, row["tokens"], tokenizer))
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


def _aligned(document: Any, tokens: list[str], tokenizer: Tokenizer) -> Json:
    text = _folded(document.text)
    starts, ends = [], [0]
    for token in tokens:
        if token == NUMBER and (number := _NUMBER.search(text, ends[-1])):
            start, end = number.span()
        else:
            start = text.find(folded := _folded(token), ends[-1])
            start, end = (start, start + len(folded)) if start >= 0 else (ends[-1], ends[-1])
        starts.append(start)
        ends.append(end)
    del ends[0]
    lemmas = read_leaves([word.lemma_ for word in document], tokenizer)
    words = [
        Word(
            range(bisect_right(ends, word.idx), bisect_left(starts, word.idx + len(word))),
            lemmas[word.lemma_][1],
            word.pos_ or word.tag_ or None,
            -1 if word.head.i == word.i else word.head.i,
            "root" if word.dep_ == "ROOT" else word.dep_,
        )
        for word in document
    ]
    unparsed = {} if document.has_annotation("DEP") else {"heads": None, "relations": None}
    return annotations(tokens, words) | unparsed


def _folded(text: str) -> str:
    return text.translate(_FOLD).lower().translate(_FOLD)
