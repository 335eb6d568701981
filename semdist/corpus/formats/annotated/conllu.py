"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.fields import cells_of
from semdist.corpus.formats.annotated.lines import Chunks, Lines, strings, whole_records
from semdist.corpus.formats.annotated.stories import Annotated, Sentences, Story
from semdist.corpus.formats.annotated.words import tokenize_words
from semdist.corpus.formats.passages import too_long
from semdist.corpus.formats.rows import find_columns
from semdist.corpus.kernels import conllu as kernels
from semdist.corpus.kernels.conllu import DEPREL, FORM, HEAD, LEMMA, UPOS, XPOS
from semdist.corpus.kernels.lines import STARTS
from semdist.errors import SemdistError
from semdist.files.rows import MAX_RECORD_CHARACTERS
from semdist.text.dependencies import CYCLE, NO_SUCH_HEAD, Words, annotations, levels
from semdist.text.tokenizer import Tokenizer

_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s*id\s*=\s*(.*))?")
_COMMENT = re.compile(r"#\s*(meta::|newdoc\s+)?([^=\s][^=]{0,99}?)\s*=\s*(.*)")
_OF_A_SENTENCE = re.compile(r"#\s*(newpar|sent_id|text)\b")
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")
_FIELDS = 10


def read_conllu(chunks: Chunks, tokenizer: Tokenizer) -> Iterator[Annotated]:
    """Yield the sentences that have words."""
    story = None
    for lines in whole_records(chunks, _find_roles, MAX_RECORD_CHARACTERS, _too_long):
        stories, texts = _read_comments(lines, story)
        story, rows = stories[-1], _Rows(lines)
        if sound := rows.keep_sound().tolist():
            sentences = _sentences(rows, [stories[at] for at in sound], tokenizer)
            given = pa.array([texts[at] for at in sound], pa.string())
            sentences.columns["text"] = pc.coalesce(given, sentences.columns["text"])
            yield sentences.with_tokens("sentences")


def _find_roles(lines: Lines) -> None:
    kernels.find_roles(
        lines.data, lines.starts, lines.ends, lines.numbers, lines.opens, lines.kinds, lines.roles
    )


def _too_long(lines: Lines, first: int) -> SemdistError:
    record = "line" if lines.sizes.max() > MAX_RECORD_CHARACTERS else "sentence"
    return too_long(lines.origin(first).name, record)


def _read_comments(lines: Lines, story: Story | None) -> tuple[list[Story], list[str | None]]:
    """Each sentence's story, and its text if a comment gives it. story: that of the one before."""
    firsts = np.flatnonzero(lines.roles == STARTS)
    commented = np.flatnonzero(lines.kinds == kernels.COMMENT)
    comments = lines.texts(commented).to_pylist()
    bounds = pairwise([*np.searchsorted(commented, firsts).tolist(), len(comments)])
    stories, texts = [], []
    places = zip(lines.files[firsts].tolist(), lines.numbers[firsts].tolist(), bounds, strict=True)
    for file, number, (start, end) in places:
        origin, text, new = lines.origins[file], None, None
        for comment in comments[start:end]:
            if match := _NEW_DOCUMENT.match(comment):
                new = Story(origin, number, match[1]) if match[1] or not new else new
            elif match := _TEXT.match(comment):
                text = match[1] or None
        if new or not story or story.origin is not origin:
            story = _described(new or Story(origin), comments[start:end])
        stories.append(story)
        texts.append(text)
    return stories, texts


def _described(story: Story, lines: list[str]) -> Story:
    """With its title and fields, from the comments `# key = value` of its first sentence.

    Those from the first `sent_id`, `newpar` or `text` on describe only the sentence, unless their
    keys start with `meta::` or `newdoc`.
    """
    comments, of_document = {}, bool(story.line)
    for line in lines:
        of_document = of_document and not _OF_A_SENTENCE.match(line)
        if (found := _COMMENT.match(line)) and (of_document or found[1]):
            comments[found[2]] = found[3]
    roles = {role: list(comments)[at] for role, at in find_columns([*comments], "text").items()}
    names = [n for n in comments if n not in roles.values() and not n.startswith("global.")]
    title = comments[roles["title"]] if "title" in roles else None
    return story._replace(title=title or None, fields=cells_of(names, map(comments.get, names)))


class _Rows:
    """The lines of words, cut into fields. `owners` has each one's sentence."""

    def __init__(self, lines: Lines) -> None:
        is_first, words = lines.roles == STARTS, np.flatnonzero(lines.kinds == kernels.WORD)
        self._lines, self.data = lines, lines.data
        self.owners = np.cumsum(is_first)[words] - 1
        self.edges = np.zeros((_FIELDS, len(words)), np.int64)
        self.values = np.empty((3, len(words)), np.int64)
        kernels.find_fields(
            lines.data, lines.starts[words], lines.ends[words], self.edges, self.values
        )

    def texts(self, field: int) -> pa.Array:
        return strings(self.data, self.edges[field], self.edges[field + 1] - 1)

    def lack(self, field: int) -> np.ndarray:
        """Which have only an underscore there."""
        starts, ends = self.edges[field], self.edges[field + 1] - 1
        return (ends - starts == 1) & (self.data[starts] == ord("_"))

    def parsed(self) -> np.ndarray:
        """Which are in a sentence that has heads."""
        return np.bincount(self.owners, ~self.lack(HEAD))[self.owners] > 0

    def keep_sound(self) -> np.ndarray:
        """Drop the rows of malformed sentences, and return the indices of the other sentences."""
        (fields, ids, heads), owners = self.values, self.owners
        sizes = np.bincount(owners)
        firsts = (np.cumsum(sizes) - sizes)[owners]
        in_range = heads <= sizes[owners]
        links = np.where((heads > 0) & in_range, firsts + heads - 1, -1)
        checks = {
            "a line does not have ten fields between tabs": fields != _FIELDS,
            "its words are not numbered from 1": ids != np.arange(len(ids)) - firsts + 1,
            "a head is not a number": (heads < 0) & self.parsed(),
            NO_SUCH_HEAD: ~in_range,
            CYCLE: levels(links) < 0,
        }
        faults: dict[int, str] = {}
        for fault, failed in checks.items():
            faults = dict.fromkeys(owners[failed].tolist(), fault) | faults
        if faults:
            first_lines = np.flatnonzero(self._lines.roles == STARTS)
            for sentence, fault in sorted(faults.items()):
                self._lines.malformed("sentences", first_lines[sentence], fault)
            sizes[list(faults)] = 0
            kept = sizes[owners] > 0
            self.owners = owners[kept]
            self.edges, self.values = (a.compress(kept, axis=1) for a in (self.edges, self.values))
        return np.flatnonzero(sizes)


def _sentences(rows: _Rows, stories: list[Story], tokenizer: Tokenizer) -> Sentences:
    """Sound sentences, with their annotations."""
    _, ids, heads = rows.values
    everyone, firsts = np.arange(len(ids)), np.flatnonzero(ids == 1)
    sentences = Sentences(stories, rows.texts(FORM), np.append(firsts, len(ids)), tokenizer)
    tag = np.where(rows.lack(UPOS), XPOS, UPOS)
    tags = strings(rows.data, rows.edges[tag, everyone], rows.edges[tag + 1, everyone] - 1)
    words = Words(
        starts=sentences.offsets[:-1],
        ends=sentences.offsets[1:],
        lemmas=_without(tokenize_words(rows.texts(LEMMA), tokenizer)[1], rows.lack(LEMMA)),
        tags=_without(tags, rows.lack(UPOS) & rows.lack(XPOS)),
        heads=np.where(heads > 0, everyone - ids + heads, -1),
        relations=rows.texts(DEPREL),
    )
    columns = sentences.columns
    columns |= annotations(columns["tokens"], words)
    unparsed = ~rows.parsed()[firsts]
    columns |= {name: _without(columns[name], unparsed) for name in ("heads", "relations")}
    return sentences


def _without(values: pa.Array, missing: np.ndarray) -> pa.Array:
    return values.take(pa.array(np.arange(len(values)), mask=missing)) if missing.any() else values
