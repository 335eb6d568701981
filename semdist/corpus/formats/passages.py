"""Running text in pieces of bounded size."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from semdist.corpus.fields import Cell
from semdist.corpus.formats.gutenberg import NOTICE_GAP, names_gutenberg, without_notices
from semdist.corpus.formats.wrapping import Wrapping
from semdist.corpus.settings import DocumentUnit
from semdist.errors import SemdistError
from semdist.files.rows import MAX_RECORD_CHARACTERS
from semdist.pipeline.tally import Tally
from semdist.text.tokenizer import BLANK_LINE, Tokenizer

MAX_CHARACTERS = 1_000_000
_ROW_END = 1_000


class Passage(NamedTuple):
    """The text of a page, row or paragraph, or one piece of a long one."""

    text: str
    id: str | None = None
    title: str | None = None
    continues: bool = False
    """Whether it goes on from the passage before."""
    fields: tuple[Cell, ...] = ()


def bounded(passage: Passage, tokenizer: Tokenizer, name: str) -> Iterator[Passage]:
    """Cut a passage at sentence ends, into pieces under twice MAX_CHARACTERS."""
    if len(passage.text) <= MAX_CHARACTERS:
        yield passage
        return
    rest, continues = "", passage.continues
    for start in range(0, len(passage.text), MAX_CHARACTERS):
        piece, rest = _cut(rest + passage.text[start : start + MAX_CHARACTERS], tokenizer, name)
        yield passage._replace(text=piece, continues=continues)
        continues = True
    yield passage._replace(text=rest, continues=True)


def as_prose(row: Passage, wrapped: bool | None, tally: Tally) -> Passage:
    """A table's row without Gutenberg's notices, and with its lines joined if they are wrapped."""
    if "\n" not in (text := row.text):
        return row
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    # A row holds one book at most, so its ends tell.
    if names_gutenberg(text[:_ROW_END]) or names_gutenberg(text[-_ROW_END:]):
        text = without_notices(text, tally)
    wrapping = Wrapping.of(text, wrapped)
    return row._replace(text="".join(wrapping.unwrap([text])) if wrapping else text)


def plain_chunks(stream: TextIO, tally: Tally, at_start: bool = True) -> Iterator[str]:
    """A text file without Gutenberg's notices, in chunks that end between lines where they can."""
    rest = ""
    while chunk := rest + stream.read(MAX_CHARACTERS // 4):
        # A notice is recognised only if it lies in one chunk.
        while names_gutenberg(chunk[-2 * NOTICE_GAP :]) and len(chunk) < MAX_CHARACTERS:
            if not (more := stream.read(NOTICE_GAP)):
                break
            chunk += more
        is_last = len(chunk) - len(rest) < MAX_CHARACTERS // 4
        end = len(chunk) if is_last else chunk.rfind("\n", -NOTICE_GAP) + 1 or len(chunk)
        chunk, rest = chunk[:end], chunk[end:]
        yield without_notices(chunk, tally, at_start)
        at_start = False


def read_plain(
    chunks: Iterable[str], name: str, tokenizer: Tokenizer, document: DocumentUnit
) -> Iterator[Passage]:
    """Yield a text's lines, the stretches between its blank lines, or all of it."""
    rest, continues = "", False
    for chunk in chunks:
        rest += chunk
        if document != "file":
            *texts, rest = rest.split("\n") if document == "line" else BLANK_LINE.split(rest)
            for text in texts:
                if text.strip():
                    yield Passage(text, continues=continues)
                continues = False
        if len(rest) > MAX_CHARACTERS:
            piece, rest = _cut(rest, tokenizer, name)
            yield Passage(piece, continues=continues)
            continues = True
    if rest.strip():
        yield Passage(rest, continues=continues)


def record_lines(stream: TextIO, name: str) -> Iterator[str]:
    """The lines of a file whose records are held whole."""
    while line := stream.readline(MAX_RECORD_CHARACTERS + 1):
        if len(line) > MAX_RECORD_CHARACTERS:
            raise too_long(name, "line")
        yield line


def too_long(name: str, record: str) -> SemdistError:
    return SemdistError(
        f"{name} has a {record} of over {MAX_RECORD_CHARACTERS:,} characters. "
        "Split it, or save the text as plain text or Parquet."
    )


def _cut(text: str, tokenizer: Tokenizer, name: str) -> tuple[str, str]:
    piece, rest = tokenizer.cut(text)
    if len(rest) > MAX_CHARACTERS:
        # The last sentence is itself too long to hold.
        more, rest = tokenizer.cut(rest)
        piece += more
    if len(rest) > MAX_CHARACTERS:
        raise SemdistError(
            f"{name} has a word of over {MAX_CHARACTERS:,} characters. Check that it is text."
        )
    return piece, rest
