"""One corpus file, or a piece of one, as batches of tokenised documents."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, groupby

import pyarrow as pa

from semdist.corpus.formats import wikitext
from semdist.corpus.formats.annotated.stories import Origin, story_batches
from semdist.corpus.formats.annotated.tagged import read_tagged
from semdist.corpus.formats.archives import members
from semdist.corpus.formats.batches import DocumentBatch, text_batches
from semdist.corpus.formats.delimited import read_delimited, read_workbook
from semdist.corpus.formats.detect import Kind, head_text
from semdist.corpus.formats.extractor import read_extracted
from semdist.corpus.formats.opening import (
    File,
    explained,
    open_file,
    peeked,
    reading_corpus,
    unpacked,
)
from semdist.corpus.formats.passages import Passage, as_prose, bounded, plain_chunks, read_plain
from semdist.corpus.formats.rows import read_json_lines, read_parquet
from semdist.corpus.formats.subtitles import read_subtitles
from semdist.corpus.formats.wikipedia import Chunks, Header, read_dump, read_header, whole_chunks
from semdist.corpus.formats.wrapping import Wrapping
from semdist.corpus.ingest.earlier import Parses
from semdist.corpus.ingest.parser import parsed
from semdist.corpus.ingest.pieces import Piece, Unpacked
from semdist.corpus.names import TABLES, as_utf8
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.sources.hashes import Source
from semdist.corpus.sources.selection import drop_reason
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Json, fingerprint
from semdist.text import spacy_models
from semdist.text.scripts import UNSPACED_LANGUAGES, require_spaces, unspaced
from semdist.text.tokenizer import ELIDING, WHITESPACE, Tokenizer

_PLAIN_UNITS = {"line": "lines", "paragraph": "paragraphs", "file": "texts"}
_ARCHIVES = {"tar", "zip"}
_TREEBANKS = {"trees", "conllu"}
# A dump's pieces are small, and each also reads the header, so they must not fetch far ahead.
_DUMP_READ_AHEAD = 2**18


def chosen_members(archive: File, kind: Kind, tally: Tally) -> Iterator[tuple[File, Kind]]:
    """Open in turn the members that are to be read, and count the others as dropped."""
    # If the archive has changed since it was recognised, its hash shows that afterwards.
    for (path, raw), member in zip(members(archive), kind.members, strict=False):
        if not member.format:
            tally.drop("files", drop_reason(member.kind.reason))
            continue
        with unpacked(f"{archive.name}/{path}", peeked(raw)[1]) as file:
            yield file, member.kind


@dataclass(eq=False)
class Input(Origin):
    """A file that is to be read. Its faults are explained inside `opened`."""

    kind: Kind
    opened: AbstractContextManager[File]

    @classmethod
    def at(cls, url: str, kind: Kind) -> "Input":
        return cls(url, FileTally(), kind, open_file(url))


Events = Iterator[tuple[Input, DocumentBatch | None]]
"""Each file with each of its batches, and then with None, once its tally is complete."""


@contextmanager
def _opened(member: File) -> Iterator[File]:
    with explained(member.name):
        yield member


@dataclass(frozen=True)
class Reader:
    """Reads a corpus's files into tokens.

    versions: those of spaCy and its models, if used.
    assumes_english: whether neither the settings nor a file name the language.
    parses: those of an earlier build, which spare the parser the documents that it has seen.
    """

    settings: ReadingSettings
    tokenizer: Tokenizer
    versions: dict[str, str]
    assumes_english: bool
    parses: Parses | None = None

    @classmethod
    def of(cls, settings: ReadingSettings, files: Sequence[tuple[str, Kind]]) -> "Reader":
        """The reader of a corpus, whose files decide what `settings` leave open."""
        kinds = [(name, part) for name, kind in files for part in kind.parts]
        languages = sorted({kind.language for _, kind in kinds if kind.language})
        if settings.language is None and len(languages) > 1:
            raise SemdistError(
                f"The dumps are in several languages ({', '.join(languages)}). "
                "Set `language` to the one whose stop words and abbreviations apply."
            )
        segmenter = None if settings.tokenizer == WHITESPACE else settings.tokenizer
        for name, kind in kinds:
            language = (kind.language or "").partition("-")[0]
            if language in UNSPACED_LANGUAGES and not segmenter:
                raise unspaced(name, language)
            if kind.format == "wikipedia" and settings.tokenizer == WHITESPACE:
                raise SemdistError(f'{name} is not tokenised. Leave out tokenizer = "whitespace".')
        treebank = any(kind.format in _TREEBANKS for _, kind in kinds)
        language = settings.language or next(iter(languages), segmenter or "en")
        clitics = treebank or language.partition("-")[0] in ELIDING
        tokenizer = Tokenizer(
            language=language,
            lowercase=settings.lowercase,
            numbers=settings.numbers,
            clitics=clitics if settings.clitics is None else settings.clitics,
            wrapped=bool(settings.wrapped),
            punctuation=settings.punctuation,
            splitter=settings.tokenizer,
        )
        versions = spacy_models.versions(segmenter, settings.parser)
        return cls(settings, tokenizer, versions, not (settings.language or languages or segmenter))

    @property
    def wrapped(self) -> bool | None:
        """Whether lines run on, or None to judge each text. Tokenised text has whole sentences."""
        tokenised = self.settings.tokenizer == WHITESPACE
        return bool(self.settings.wrapped) if tokenised else self.settings.wrapped

    def without_parser(self) -> "Reader":
        """For a look at the files: a parser would take minutes, and changes no token."""
        return replace(self, settings=self.settings.model_copy(update={"parser": None}))

    def identity(self, kinds: Sequence[Kind]) -> Json:
        """The settings that decide the shards of files of these kinds."""
        formats = {part.format for kind in kinds for part in (kind, *kind.parts)}
        chosen = [
            [m.format or drop_reason(m.kind.reason) for m in kind.members]
            for kind in kinds
            if kind.overruled
        ]
        return {
            "tokenizer": asdict(self.tokenizer),
            "encoding": self.settings.encoding,
            "wrapped": self.settings.wrapped,
            "document": self.settings.document if "text" in formats else None,
            "text_column": self.settings.text_column if formats & {*_ARCHIVES, *TABLES} else None,
            "members": self.settings.format if formats & _ARCHIVES else None,
            "parser": bool(self.settings.parser),
            "versions": self.versions,
            **({"wikitext": wikitext.VERSION} if "wikipedia" in formats else {}),
            **({"chosen_members": fingerprint(chosen)} if chosen else {}),
        }

    def require_versions(self) -> None:
        """Refuse to work on a machine whose models are not those that the key names."""
        found = spacy_models.versions(self.tokenizer.segmenter, self.settings.parser)
        if found != self.versions:
            raise SemdistError(
                f"A worker has {found}, and the client {self.versions}. Install the same on both."
            )

    def read(self, url: str, kind: Kind, tally: FileTally) -> Iterator[DocumentBatch]:
        """Stream one file, as batches that depend on its content alone. Counts into `tally`."""
        return (b for _, b in self.read_all([Input(url, tally, kind, open_file(url))]) if b)

    def read_all(self, inputs: Iterable[Input]) -> Events:
        """Stream several files, which is quicker than one by one for small files of a treebank."""
        with reading_corpus():
            for input, batch in self._each(inputs):
                yield input, batch and self._parsed(batch, input.tally)

    def read_open(self, file: File, kind: Kind, tally: FileTally) -> Iterator[DocumentBatch]:
        """As `read`, for a file that is open, and without the parser."""
        return (b for _, b in self._each([Input(file.name, tally, kind, nullcontext(file))]) if b)

    def _each(self, inputs: Iterable[Input]) -> Events:
        for format, alike in groupby(inputs, lambda input: input.kind.format):
            read = partial(self._together, format) if format in _TREEBANKS else self._in_turn
            for input, batch in read(alike):
                if not batch and not input.kind.members:
                    input.tally.require_sound(input.name)
                yield input, batch

    def _in_turn(self, inputs: Iterable[Input]) -> Events:
        for input in inputs:
            with input.opened as file:
                batches = (self._members if input.kind.members else self._batches)(file, input)
                yield from ((input, batch) for batch in batches)
            yield input, None

    def _together(self, format: str | None, inputs: Iterable[Input]) -> Events:
        from semdist.corpus.formats.annotated import conllu, lines, penn  # These load Numba.

        begun: deque[Input] = deque()

        def chunks() -> lines.Chunks:
            for input in inputs:
                begun.append(input)
                with input.opened as file, file.text(self.settings.encoding) as text:
                    yield from ((input, chunk) for chunk in lines.line_chunks(text))

        read = penn.read_trees if format == "trees" else conllu.read_conllu
        for origin, batch in story_batches(read(chunks(), self.tokenizer)):
            while begun[0] is not origin:
                yield begun.popleft(), None
            yield begun[0], batch
        yield from ((input, None) for input in begun)

    def _members(self, archive: File, input: Input) -> Iterator[DocumentBatch]:
        chosen = chosen_members(archive, input.kind, input.tally)
        inputs = (Input(file.name, FileTally(), kind, _opened(file)) for file, kind in chosen)
        for member, batch in self._each(inputs):
            if batch:
                path = as_utf8(member.name.removeprefix(f"{archive.name}/"))
                paths = pa.repeat(path, len(batch.documents))
                yield replace(batch, documents=batch.documents.append_column("member", paths))
            else:
                input.tally.update(member.tally)
                input.tally.keep("files")

    def read_piece(self, source: Source, piece: Piece, copy: Unpacked | None) -> Events:
        """Stream a piece of a file. Whether it is sound shows only in the sum of the tallies."""
        input = Input.at(source.url, source.kind)
        if source.kind.format == "wikipedia":
            input.opened = open_file(source.url, _DUMP_READ_AHEAD)
        with reading_corpus(), input.opened as file:
            for batch in self._piece(file, source, piece, copy, input.tally):
                yield input, self._parsed(batch, input.tally)
        yield input, None

    def _piece(
        self, file: File, source: Source, piece: Piece, copy: Unpacked | None, tally: FileTally
    ) -> Iterator[DocumentBatch]:
        url, first = source.url, piece.index == 0
        if source.kind.format == "wikipedia":
            chunks = piece.chunks(file, source.size, copy)
            yield from self._pages(chunks, url, read_header(file), tally)
        elif source.kind.format == "parquet":
            rows = read_parquet(file, self.settings.text_column, piece.row_groups)
            yield from self._texts(rows, url, "rows", tally, first)
        else:
            # The file's start decides for every piece whether it is wrapped.
            with file.text(self.settings.encoding) as text:
                start = next(plain_chunks(text, Tally()), "")
            with piece.paragraphs(file, source.size).text(self.settings.encoding) as text:
                yield from self._plain(start, plain_chunks(text, tally, first), url, tally, first)

    def _parsed(self, batch: DocumentBatch, tally: Tally) -> DocumentBatch:
        if not (parser := self.settings.parser):
            return batch
        known = self.parses.find(batch) if self.parses else {}
        return parsed(batch, parser, self.tokenizer, tally, known)

    def _batches(self, file: File, input: Input) -> Iterator[DocumentBatch]:
        name, format, tally = input.name, input.kind.format, input.tally
        column = self.settings.text_column
        assert format
        if format == "wikipedia":
            yield from self._pages(whole_chunks(file), name, read_header(file), tally)
            return
        if format == "parquet":
            yield from self._texts(read_parquet(file, column), name, "rows", tally)
            return
        if format == "workbook":
            yield from self._texts(read_workbook(file, column, tally), name, "rows", tally)
            return
        head = head_text(file, self.settings)
        with file.text(self.settings.encoding) as text:
            if format in ("vertical", "tagged"):
                sentences = read_tagged(text, input, head, format, self.tokenizer)
                yield from (batch for _, batch in story_batches(sentences))
            elif format == "subtitles":
                yield from self._texts(read_subtitles(text, name, head), name, "transcripts", tally)
            elif format == "wikiextractor":
                yield from self._texts(read_extracted(text, name, tally), name, "pages", tally)
            elif format == "jsonl":
                rows = read_json_lines(text, name, column, tally)
                yield from self._texts(rows, name, "rows", tally)
            elif format == "text":
                chunks = plain_chunks(text, tally)
                start = next(chunks, "")
                yield from self._plain(start, chain([start], chunks), name, tally)
            else:
                rows = read_delimited(text, name, head, format, column, tally)
                yield from self._texts(rows, name, "rows", tally)

    def _plain(
        self, start: str, chunks: Iterable[str], name: str, tally: Tally, check: bool = True
    ) -> Iterator[DocumentBatch]:
        """Read the `chunks` of a text file whose first chunk is `start`."""
        document = self.settings.document
        if document != "line" and (wrapping := Wrapping.of(start, self.wrapped)):
            chunks = wrapping.unwrap(chunks)
        passages = read_plain(chunks, name, replace(self.tokenizer, wrapped=False), document)
        return self._texts(passages, name, _PLAIN_UNITS[document], tally, check)

    def _pages(
        self, chunks: Chunks, name: str, header: Header, tally: FileTally
    ) -> Iterator[DocumentBatch]:
        pages = read_dump(chunks, name, header, tally)
        return self._texts(pages, name, "pages", tally, check=not header.language)

    def _texts(
        self, passages: Iterable[Passage], name: str, unit: str, tally: Tally, check: bool = True
    ) -> Iterator[DocumentBatch]:
        """check: whether to refuse text in a script without spaces between words."""
        # Lines that run on are joined before the tokenizer sees them.
        tokenizer = replace(self.tokenizer, wrapped=False)
        if unit == "rows":
            passages = (as_prose(row, self.wrapped, tally) for row in passages)
        parts = passages
        if unit not in _PLAIN_UNITS.values():  # Those are cut as they are read.
            parts = (part for passage in passages for part in bounded(passage, tokenizer, name))
        for index, batch in enumerate(text_batches(parts, tokenizer, unit, tally)):
            if index == 0 and check and not tokenizer.splitter:
                require_spaces(name, batch.sentences["tokens"].chunk(0).flatten())
            yield batch
