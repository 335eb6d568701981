"""Text with a tag on each word: vertical files such as CoNLL-2003, and word/TAG lines.

Only the words and their division into sentences and documents are read.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import unescape
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from semdist.corpus.formats.annotated.stories import Annotated, Origin, Sentences, Story
from semdist.corpus.formats.batches import groups
from semdist.corpus.formats.passages import record_lines
from semdist.text.tokenizer import Tokenizer

_WORDS_AT_ONCE = 5_000
_REMEMBERED = 100_000
_SAMPLE_LINES = 500
_SAMPLE_WORDS = 300
_MOST_SPACES = 12
_STOPS = set(".!?。\uff01\uff1f।؟")
_PUNCTUATION = _STOPS | set(",;،、\uff0c")

# A line of a vertical file that holds no word.
_MARK = re.compile(
    r"</?(?!unk>)[A-Za-z][\w.:-]*(\s[^\t]*)?/?>$|<[?!][^\t]*>$|-DOCSTART-"
    r"|# ?[\w.]+ ?= |# id |#(begin|end) document"
    r"|(?i:(word|token|form)s?\s(pos|tag|lemma|label)s?\b)"
)
_NEW_DOCUMENT = re.compile(r"<(doc|text|article)[\s>]|-DOCSTART-|#begin document|# ?newdoc")
_SENTENCE_MARK = re.compile(r"</?(s|sentence)[\s>]")
_BLOCK_MARK = re.compile(r"</?(s|sentence|p|head|doc|text|article)[\s>]")
_ID = re.compile(r"""\sid=["']([^"']*)""")
_CHUNK_TAG = re.compile(r"[BI]-[A-Za-z]{2}[\w-]*")
_PART_OF_SPEECH = re.compile(r"NN[PS]?|V[BV][DGNPZ]?|VVFIN|DT|JJ|PRP|NOUN|VERB|DET|PROPN")
_TAG = re.compile(r"[A-Z][^a-z]*|[BIES]-.*|\W+")


class Columns(NamedTuple):
    """A vertical file's layout: what separates its fields, and which of them is the word."""

    delimiter: str | None
    word: int


def find_word_column(head: str) -> Columns | None:
    """The layout of a file with a token on each line, or None if it is something else."""
    # Most prose is ruled out at little cost.
    if head.count(" ") > _MOST_SPACES * (head.count("\n") + 1) and "<" not in head:
        return None
    lines = [line.strip() for line in head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    words = [line for line in lines if line and not _MARK.match(line)]
    delimiter = "\t" if 2 * sum("\t" in line for line in words) > len(words) else None
    rows = [line.split(delimiter) for line in words]
    if len(rows) < 2:
        return None
    width = Counter(map(len, rows)).most_common(1)[0][0]
    even = [row for row in rows if len(row) == width]
    # The head may end inside the last row.
    if len(even) < 0.9 * (len(rows) - 1) or len(even) < 2:
        return None
    columns = list(zip(*even, strict=True))
    # A word's number, and the name of its document, may stand before it.
    varied = (n for n, cells in enumerate(columns) if len(set(cells[:5])) > 1)
    word = next((n for n in varied if not _most(columns[n], r"[\d.-]*\d")), None)
    if word is None or not _most(columns[word], r"(?!.*</)\S{1,60}"):
        return None
    others = [cells for cells in columns[word + 1 :] if not _most(cells, r"[\d.,]*\d")]
    tags = {cell for cells in others if _most(cells, _TAG.pattern) for cell in cells}
    # Neither a list of word counts, nor prose whose lines are equally long.
    if (width > word + 1 and not others) or (width > 1 and not delimiter and not tags):
        return None
    marks = list(filter(_MARK.match, lines))
    is_running_text = (
        sum(cell in _PUNCTUATION for cell in columns[word]) > 0.02 * len(even)
        or any(map(_SENTENCE_MARK.match, marks))
        # WikiExtractor's articles have titles, and may have no other words.
        or any(_NEW_DOCUMENT.match(mark) and (others or " title=" not in mark) for mark in marks)
        or any(2 * cells.count("O") > len(cells) > 3 for cells in others)
        or any(map(_CHUNK_TAG.fullmatch, tags))
        or sum(bool(_PART_OF_SPEECH.fullmatch(tag)) for tag in tags) > 1
    )
    return Columns(delimiter, word) if is_running_text else None


def find_tag_separator(head: str) -> str | None:
    """What joins nearly every word to a tag, as in owl/NN, owl_NN or owl|NN."""
    tokens = head.split(None, _SAMPLE_WORDS)[:_SAMPLE_WORDS]
    if 3 * sum(map("".join(tokens).count, "/_|")) < len(tokens):
        return None
    # The Penn Treebank puts brackets around chunks, and rules between paragraphs.
    tokens = [token for token in tokens if token.strip("[]=") and not _MARK.match(token)]
    for separator in "/_|":
        pairs = [_untag(token, separator) for token in tokens if separator in token[1:-1]]
        if len(pairs) < max(2, 0.9 * (len(tokens) - 1)):
            continue
        words, tags = zip(*pairs, strict=True)
        # Paths, dates, units and names_like_this have neither tagged commas nor such tags.
        if not _PUNCTUATION.isdisjoint(words) and _most(tags, r"\D.{0,19}"):
            return separator
        if any(_PART_OF_SPEECH.fullmatch(tag.upper()) or _CHUNK_TAG.fullmatch(tag) for tag in tags):
            return separator
        if _most(tags, _TAG.pattern) and not _most(words, r"[^a-z]+"):
            return separator
    return None


def read_tagged(
    stream: TextIO, origin: Origin, head: str, format: str, tokenizer: Tokenizer
) -> Iterator[Annotated]:
    """Yield the sentences that have words."""
    lines = (line.strip().lstrip("\ufeff") for line in record_lines(stream, origin.name))
    sentences = (_vertical if format == "vertical" else _horizontal)(lines, head, origin)
    for group in groups(sentences, lambda sentence: len(sentence[1]) + 1, _WORDS_AT_ONCE):
        words = pa.array([word for _, words in group for word in words], pa.string())
        bounds = np.cumsum([0, *(len(words) for _, words in group)])
        # Marks and blank lines make many empty sentences, so only the leaves are counted.
        yield Sentences([story for story, _ in group], words, bounds, tokenizer).with_tokens(None)


def _vertical(lines: Iterable[str], head: str, origin: Origin) -> Iterator[tuple[Story, list[str]]]:
    delimiter, column = find_word_column(head) or Columns("\t" if "\t" in head else None, 0)
    # Blank lines that are much rarer than full stops divide paragraphs, and not sentences.
    sample = [line.split(delimiter)[column : column + 1] for line in head.strip().split("\n")]
    stops = sum(not _STOPS.isdisjoint(word) for word in sample)
    blanks = sum(not line.strip() for line in head.strip().split("\n"))
    marked = bool(_SENTENCE_MARK.search(head)) or 2 * blanks >= stops > 0
    document = Story(origin)
    words: list[str] = []
    for number, line in enumerate(lines, 1):
        if line and not _MARK.match(line):
            if word := line.split(delimiter)[column : column + 1]:
                words.append(unescape(word[0]))
            else:
                origin.tally.malformed("leaves", f"on line {number:,}, which has too few fields")
            ends = len(words) >= _WORDS_AT_ONCE or (not marked and not _STOPS.isdisjoint(word))
        else:
            ends = not line.startswith("<") or bool(_BLOCK_MARK.match(line))
        if ends:
            yield document, words
            words = []
        if line.startswith(("<", "-", "#")) and _NEW_DOCUMENT.match(line):
            document = Story(origin, number, found[1] if (found := _ID.search(line)) else None)
    yield document, words


def _horizontal(
    lines: Iterable[str], head: str, origin: Origin
) -> Iterator[tuple[Story, list[str]]]:
    separator = find_tag_separator(head) or "/"

    @lru_cache(maxsize=_REMEMBERED)
    def word_in(token: str) -> str | None:
        is_word = token.strip("[]=") and not _MARK.match(token)
        return _untag(token, separator)[0] if is_word else None

    def words_of(line: str) -> list[str]:
        return [word for word in map(word_in, line.split()) if word is not None]

    sample = list(filter(None, map(words_of, head.split("\n"))))
    stops = sum(word in _STOPS for words in sample for word in words)
    # Otherwise its lines are wrapped, or are whole paragraphs, and full stops end its sentences.
    by_line = not stops or len(sample) / 2 < stops < 2 * len(sample)
    words: list[str] = []
    for line in lines:
        for word in [] if _MARK.match(line) and line.count("<") == 1 else words_of(line):
            words.append(word)
            if len(words) >= _WORDS_AT_ONCE or (not by_line and word in _STOPS):
                yield Story(origin), words
                words = []
        if by_line:
            yield Story(origin), words
            words = []
    yield Story(origin), words


def _untag(token: str, separator: str) -> tuple[str, str]:
    """A word and its tag. The word may hold a slash, as in 1/2/CD, or be followed by its lemma."""
    *parts, tag = token.split(separator)
    if len(parts) == 2 and (separator == "|" or (parts[1].isupper() and not tag.isupper())):
        return parts[0], parts[1]
    return (separator.join(parts), tag) if parts else (token, "")


def _most(cells: tuple[str, ...], pattern: str) -> bool:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) >= 0.9 * len(cells)
