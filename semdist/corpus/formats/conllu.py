"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from semdist.corpus.fields import cells_of
from semdist.corpus.formats.batches import Story, groups
from semdist.corpus.formats.passages import record_lines, too_long
from semdist.corpus.formats.rows import find_columns
from semdist.corpus.tally import FileTally
from semdist.files.rows import MAX_RECORD_CHARACTERS
from semdist.store.artifact import Json
from semdist.text.dependencies import Word, annotations
from semdist.text.leaves import Leaf, read_leaves
from semdist.text.tokenizer import Tokenizer

_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s*id\s*=\s*(.*))?")
_COMMENT = re.compile(r"#\s*(meta::|newdoc\s+)?([^=\s][^=]{0,99}?)\s*=\s*(.*)")
_OF_A_SENTENCE = re.compile(r"#\s*(newpar|sent_id|text)\b")
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")
# Ranges such as 3-4 give the spelling of several words, and 8.1 is an empty node.
_NOT_A_WORD = re.compile(r"\d+[-.]\d+\t")
_WORDS_AT_ONCE = 5_000


class _Entry(NamedTuple):
    line: int
    document: Story
    text: str | None
    rows: list[list[str]]
    about: Json
    """Its document's title and fields."""


def read_conllu(
    stream: TextIO, name: str, tokenizer: Tokenizer, tally: FileTally
) -> Iterator[tuple[Story, Json]]:
    """Yield each sentence that has words, after the line and the id of its document."""
    for group in groups(_entries(stream, name), lambda entry: len(entry.rows), _WORDS_AT_ONCE):
        forms = (form for entry in group for row in entry.rows for form in row[1:3])
        read = read_leaves(forms, tokenizer)
        for line, document, text, rows, about in group:
            try:
                sentence, punctuation = _sentence(rows, read)
            except ValueError as error:
                tally.malformed("sentences", f"on line {line:,}, where {error}")
                continue
            tally.keep("leaves", len(rows) - punctuation)
            tally.drop("leaves", "punctuation", punctuation)
            if sentence["tokens"]:
                tally.keep("sentences")
                yield document, {**sentence, **about, "text": text or sentence["text"]}
            else:
                tally.drop("sentences", "empty")


def _entries(stream: TextIO, name: str) -> Iterator[_Entry]:
    document: Story = 0, None
    about: Json | None = None
    for number, lines in _blocks(stream, name):
        text, rows = None, []
        for line in lines:
            if not line.startswith("#"):
                rows += [] if _NOT_A_WORD.match(line) else [line.split("\t")]
            elif match := _NEW_DOCUMENT.match(line):
                if document[0] != number or match[1]:
                    document, about = (number, match[1]), None
            elif match := _TEXT.match(line):
                text = match[1]
        about = about or _about(lines, has_newdoc=bool(document[0]))
        if rows:
            yield _Entry(number, document, text, rows, about)


def _about(lines: list[str], has_newdoc: bool) -> Json:
    """A document's title and fields, from the comments `# key = value` of its first sentence.

    Those from the first `sent_id`, `newpar` or `text` on describe only the sentence, unless their
    keys start with `meta::` or `newdoc`.
    """
    comments, of_document = {}, has_newdoc
    for line in lines:
        of_document = of_document and not _OF_A_SENTENCE.match(line)
        if (found := _COMMENT.match(line)) and (of_document or found[1]):
            comments[found[2]] = found[3]
    roles = {role: list(comments)[at] for role, at in find_columns([*comments], "text").items()}
    names = [n for n in comments if n not in roles.values() and not n.startswith("global.")]
    title = comments[roles["title"]] if "title" in roles else None
    return {"title": title or None, "fields": cells_of(names, map(comments.get, names))}


def _sentence(rows: list[list[str]], read: dict[str, Leaf]) -> tuple[Json, int]:
    """A sentence's columns, and how many of its words have no token."""
    if any(len(row) != 10 for row in rows):
        raise ValueError("a line does not have ten fields between tabs")
    if [row[0] for row in rows] != [str(number + 1) for number in range(len(rows))]:
        raise ValueError("its words are not numbered from 1")
    parsed = any(row[6] != "_" for row in rows)
    if parsed and not all(row[6].isdecimal() for row in rows):
        raise ValueError("a head is not a number")
    tokens: list[str] = []
    words = []
    for row in rows:
        word_tokens, lemma = read[row[1]][1], read[row[2]][1]
        tag = next((tag for tag in row[3:5] if tag != "_"), None)
        span = range(len(tokens), len(tokens) + len(word_tokens))
        head = int(row[6]) - 1 if parsed else -1
        words.append(Word(span, [] if row[2] == "_" else lemma, tag, head, row[7]))
        tokens += word_tokens
    columns = annotations(tokens, words) | ({} if parsed else {"heads": None, "relations": None})
    text = " ".join(read[row[1]][0] for row in rows)
    return {"text": text, "tokens": tokens, **columns}, sum(not word.tokens for word in words)


def _blocks(stream: TextIO, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each sentence's lines, after the number of the first.

    A word numbered 1 or a comment starts one too, so blank lines too few or too many cost nothing.
    """
    lines: list[str] = []
    start = size = last = 0
    blank = False
    for number, line in enumerate(record_lines(stream, name), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            blank = True
            continue
        first = line.partition("\t")[0].partition("-")[0]
        word = int(first) if first.isdecimal() and len(first) < 10 else None
        goes_on = word == last + 1 or _NOT_A_WORD.match(line)
        if last and (line[0] == "#" or word == 1 or (blank and not goes_on)):
            yield start, lines
            lines, size, last = [], 0, 0
        if line[0] != "#" and not _NOT_A_WORD.match(line):
            last = word or last + 1
        start, blank = start if lines else number, False
        lines.append(line)
        size += len(line)
        if size > MAX_RECORD_CHARACTERS:
            raise too_long(name, "sentence")
    if lines:
        yield start, lines
