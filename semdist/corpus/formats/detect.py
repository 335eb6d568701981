"""Telling what a file holds from its first bytes."""

import codecs
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, cast

from semdist.corpus.formats.annotated.tagged import find_tag_separator, find_word_column
from semdist.corpus.formats.archives import ZIP_STARTS, is_tar, members, zip_names
from semdist.corpus.formats.delimited import DELIMITERS, find_layout, sheet_layouts
from semdist.corpus.formats.opening import HEAD_BYTES, File, file_name, open_file, peeked, unpacked
from semdist.corpus.formats.rows import (
    cirrus_language,
    find_columns,
    is_cirrus,
    lacks_column,
    parquet_names,
)
from semdist.corpus.formats.subtitles import looks_like_subtitles
from semdist.corpus.formats.wikipedia import is_dump, read_header
from semdist.corpus.settings import ReadingSettings
from semdist.errors import SemdistError
from semdist.files.rows import WORKBOOK_STARTS
from semdist.store.artifact import Json
from semdist.text.tokenizer import WHITESPACE
from semdist.text.trees import looks_like_trees

INDEX = "the index of a multistream dump, which is read without it"
HIDDEN = "a hidden file"
EXCLUDED = "matched by [corpus] exclude"
PAPERWORK = "a README, licence, checksum list or script"
OTHER_JSON = "JSON, but not one object to a line"
OTHER_XML = "XML or SGML"

_PAPERWORK = re.compile(
    r"(?i:\d*_?read_?me.*|(licen[cs]es?|copying|copyright|changelog|contributing|makefile|"
    r"(.*-)?(md5|sha\d+)sums?|checksums?)(\.\w+)*|eval\.log|"
    r".*\.(py|sh|js|css|toml|ya?ml|ini|cfg|cff|bib|dtd|tbl|md5|sha\d+))|"
    r"(.*[-_.])?(README|LICEN[CS]E)([-_.].*)?|(AUTHORS|CHANGES|CITATION|MANIFEST|NOTICE)(\.\w+)?"
)
PACKED_NAME = re.compile(r"(?i).*\.(bz2|t?gz|xz|zstd?|parquet|tar|zip)")
_SUFFIX = re.compile(
    r"(?i).*\.(csv|tsv|jsonl?|ndjson|conll[ux]?|mrg|html?|xml)(\.(bz2|gz|xz|zstd?))?"
)
_BINARY = {
    "an office document or e-book": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "a RAR archive": re.compile(rb"Rar!\x1a\x07"),
    "a 7z archive": re.compile(rb"7z\xbc\xaf"),
    "a PDF document": re.compile(rb"%PDF-"),
}
# The parts by which a zip file is known to be one document, and no archive.
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}
# Under another suffix, such as .docx, .epub or .npz, it is some program's own format.
_ZIP_NAME = re.compile(r"(?i)[^.]*$|.*\.(zip|xls|ods)")
_ODS = b"application/vnd.oasis.opendocument.spreadsheet"
# Office keeps a lock file beside each open document.
_HIDDEN_PATH = re.compile(r"(^|/)(\.(?!\./)|~\$|__MACOSX/)")
_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1A)])
_FORMATS = {
    "wikiextractor": re.compile(r"\s*<doc id="),
    "conllu": re.compile(r"(#.*\n|[^\S\n]*\n)*+(1|1-\d+|0\.1)(\t[^\t\n]*){9}\n?(?!\t)"),
    "jsonl": re.compile(r'\s*\{[^\S\n]*"[^"\n]*"\s*:(?:.*\}[^\S\n]*(?:\n|\Z)|.*\Z|.*\n\s*\{")'),
}
_CONLLU_COMMENT = re.compile(r"\s*# ?(newdoc|sent_id|global\.columns)\b")
_JSON_KEY = re.compile(r'[{,]\s*"([^"\\\n]*)"\s*:')
_UNREAD = {
    "an HTML page": re.compile(r"(?i)\s*(<[?!][^>]*>\s*)*<(!doctype html|html|head|body)\b"),
    OTHER_XML: re.compile(r"(?is)\s*(<\?xml|<!doctype|<\w+ [\w:]+=|<(\w\w+)>.*</\2>|<doc>)"),
    OTHER_JSON: re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*[,\]]'),
    INDEX: re.compile(r"([1-9]\d{2,}:\d+:.+\n){2}"),
    "a server's error message": re.compile(
        r"(?i)\s*(HTTP\S* )?(error( code)?:? )?([45]\d\d\W+)?(forbidden|(page )?not found|"
        r"too many requests|internal server error|bad gateway|service (temporarily )?unavailable|"
        r"gateway time-?out|no healthy upstream|upstream connect error.*|(?<=: )[45]\d\d)\W*\Z"
    ),
    "a Git LFS pointer": re.compile(r"version https://git-lfs"),
    "an RTF document": re.compile(r"\{\\rtf"),
}


@dataclass(frozen=True)
class Kind:
    """What a file holds. Without a format it is to be skipped, for `reason`."""

    format: str | None
    language: str | None = None
    reason: str = ""
    empty: bool = field(default=False, compare=False)
    """Whether it holds nothing but white space."""
    prose: bool = field(default=False, compare=False)
    """Whether it is plain text, and skipped only for its name."""
    compressed: bool = field(default=False, compare=False)
    head_hash: str = field(default="", compare=False)
    """A hash of its first bytes after decompression. Only files that share it can be copies."""
    members: tuple["Member", ...] = ()
    """The files of an archive, in order."""
    overruled: bool = False
    """Whether `exclude`, or the corpus's other files, changed which of those are read."""

    def to_json(self) -> Json:
        members = [{**vars(m), "kind": m.kind.to_json()} for m in self.members]
        return {**vars(self), "members": members}

    @classmethod
    def from_json(cls, fields: Json) -> "Kind":
        members = (Member(**{**m, "kind": cls.from_json(m["kind"])}) for m in fields["members"])
        return cls(**{**fields, "members": tuple(members)})

    @property
    def parts(self) -> set["Kind"]:
        """The kinds of the files that are read: this one, or an archive's."""
        return {m.kind for m in self.members if m.format} if self.members else {self}


@dataclass(frozen=True)
class Member:
    """A file in an archive. sha256: of its decompressed content, if that may be corpus text."""

    path: str
    kind: Kind
    sha256: str = ""

    @property
    def format(self) -> str | None:
        return self.kind.format


def recognize(url: str, named: bool, settings: ReadingSettings) -> Kind:
    """Recognise a file by its head. One that cannot be read is refused if it is `named`."""
    if not named and _HIDDEN_PATH.match(file_name(url)):
        return Kind(None, reason=HIDDEN)
    with open_file(url) as opened, _rereadable(opened) as file:
        format = _archive_format(file)
        kind = _archive(file, format, settings) if format else _recognize(file, named, settings)
        if kind.format == "parquet" and not file.compression:
            names, column = parquet_names(file), settings.text_column
            if "text" not in find_columns(names, column):
                kind = Kind(None, reason=f"Parquet {lacks_column(names, column)}")
    if kind.format is None and named and kind.reason != INDEX:
        raise SemdistError(refusal(url, kind.reason))
    return kind


def refusal(url: str, reason: str) -> str:
    """Why a file that should hold corpus text is not read, and what to do about it."""
    if reason == "empty":
        return f"{url} is empty. If its download or its copy failed, fetch it again."
    if reason == PAPERWORK:
        return f"{url} was read before, and now looks like {reason}. If it is not, rename it."
    if reason in _BINARY or reason.startswith(("Parquet", "a workbook", "an empty")):
        as_text = ""
    elif reason == "binary data":
        as_text = " If it is UTF-16 text, set `encoding = 'utf-16-le'`."
    else:
        as_text = ' If it is plain text, set `format = "text"`.'
    remedy = " If it is damaged, fetch it again; if it is in another format, unpack or convert it."
    return f"{url} is {reason}.{'' if '`text_column`' in reason else remedy}{as_text}"


def head_text(file: File, settings: ReadingSettings) -> str:
    text = file.head.decode(settings.encoding, "replace").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextmanager
def _rereadable(file: File) -> Iterator[File]:
    """A zip file or workbook as one that can seek, since it is opened more than once."""
    if not file.head.startswith((*ZIP_STARTS, *WORKBOOK_STARTS)):
        yield file
        return
    with file.seekable() as stream:
        yield replace(file, compression=None, raw=stream, stream=stream)


def _is_zip(file: File) -> bool:
    return file.head.startswith(ZIP_STARTS) and bool(_ZIP_NAME.match(file_name(file.name)))


def _archive_format(file: File) -> str | None:
    if _is_zip(file):
        return "zip" if _DOCUMENT_PARTS.isdisjoint(zip_names(file)) else None
    return "tar" if is_tar(file.head) else None


def _is_workbook(file: File) -> bool:
    if _is_zip(file):
        return _ODS in file.head or any(n.startswith("xl/workbook.") for n in zip_names(file))
    return file.head.startswith(WORKBOOK_STARTS) and ".xls" in file_name(file.name).lower()


def _archive(file: File, format: str, settings: ReadingSettings) -> Kind:
    listed = tuple(_member(file.name, path, raw, settings) for path, raw in members(file))
    if not listed:
        return Kind(None, reason=f"an empty {format} archive")
    return Kind(format, members=listed, overruled=any(m.kind.reason == EXCLUDED for m in listed))


def _member(archive: str, path: str, raw: BinaryIO, settings: ReadingSettings) -> Member:
    url = f"{archive}/{path}"
    if _HIDDEN_PATH.search(path):
        return Member(path, Kind(None, reason=HIDDEN))
    if settings.excludes(url, archive):
        return Member(path, Kind(None, reason=EXCLUDED))
    with unpacked(url, peeked(raw)[1]) as opened, _rereadable(opened) as file:
        if _archive_format(file):
            raise SemdistError(f"{url} is an archive in an archive. Unpack the outer one.")
        kind = _recognize(file, False, settings)
        if file.stream.seekable():
            file.stream.seek(0)
        return Member(path, kind, content_hash(file) if kind.format or kind.prose else "")


def content_hash(file: File) -> str:
    """The SHA-256 of a file after decompression."""
    return hashlib.file_digest(cast(io.BufferedReader, file.stream), "sha256").hexdigest()


def _recognize(file: File, named: bool, settings: ReadingSettings) -> Kind:
    name = file_name(file.name)
    kind = replace(
        _by_content(file, settings),
        empty=len(file.head) < HEAD_BYTES and not head_text(file, settings).strip(),
        compressed=bool(file.compression),
        head_hash=hashlib.sha256(file.head).hexdigest()[:16],
    )
    # A Perl script is known by its first line, since .pl also ends the names of Polish texts.
    paperwork = _PAPERWORK.fullmatch(name) or file.head.startswith(b"#!/")
    if kind.format in ("text", None, settings.format) and not named and paperwork:
        return replace(kind, format=None, reason=PAPERWORK, prose=kind.format == "text")
    # A failed download must not pass for a small corpus, nor be skipped as a stray file.
    if kind.format in ("text", None) and not file.compression and PACKED_NAME.fullmatch(name):
        found = kind.reason or ("plain text" if file.head else "empty")
        raise SemdistError(
            f"{file.name} is not what its name says: it is {found}. "
            "If a download failed, fetch it again; otherwise rename it."
        )
    return kind


def _by_content(file: File, settings: ReadingSettings) -> Kind:
    head = file.head
    if not head:
        return Kind("text")
    if _is_workbook(file):
        layouts = [layout for layout, _ in sheet_layouts(file, settings.text_column)]
        if any("text" in layout.columns for layout in layouts):
            return Kind("workbook")
        return Kind(None, reason=f"a workbook {layouts[0].lack if layouts else 'without rows'}")
    for reason, magic in _BINARY.items():
        if magic.match(head):
            return Kind(None, reason=reason)
    if head.startswith(b"PAR1\x15"):
        return Kind(settings.format or "parquet")
    if is_dump(head) and settings.format in (None, "wikipedia"):
        return Kind("wikipedia", read_header(file).language)
    text = head_text(file, settings)
    encoded = text.encode(errors="replace")
    if len(encoded) - len(encoded.translate(None, _CONTROLS)) > len(text) / 50:
        # UTF-16 is text under the wrong `encoding`; reading it says so, where skipping would not.
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return Kind(settings.format or "text")
        return Kind(None, reason="binary data")
    if _UNREAD[INDEX].match(text) and settings.format in (None, "wikipedia"):
        return Kind(None, reason=INDEX)
    if is_cirrus(text) and settings.format in (None, "jsonl"):
        return Kind("jsonl", cirrus_language(text))
    if settings.format:
        return Kind(settings.format)
    suffix = _SUFFIX.fullmatch(file_name(file.name))
    return _by_text(text, len(head) < HEAD_BYTES, suffix[1].lower() if suffix else "", settings)


def _annotated(text: str, settings: ReadingSettings) -> str | None:
    """The format of a text whose words stand among times or tags."""
    if looks_like_subtitles(text):
        return "subtitles"
    # In text that is tokenised already, owl_NOUN is meant as one token.
    if settings.tokenizer != WHITESPACE and find_tag_separator(text):
        return "tagged"
    return "vertical" if find_word_column(text) else None


def _by_text(text: str, whole: bool, suffix: str, settings: ReadingSettings) -> Kind:
    column = settings.text_column
    table = partial(find_layout, text, "".join(DELIMITERS.values()), column, suffix in DELIMITERS)
    format = next((format for format, start in _FORMATS.items() if start.match(text)), None)
    if not format and not _CONLLU_COMMENT.match(text) and looks_like_trees(text):
        return Kind("trees")
    if format in (None, "wikiextractor") and (annotated := _annotated(text, settings)):
        # A table of single words is still a table, if its first row names the text column.
        layout = table()
        if not (layout and "text" in layout.columns and layout.skip <= 1):
            return Kind(annotated)
    if format == "jsonl" and (whole or "\n" in text.strip()):
        keys = list(dict.fromkeys(_JSON_KEY.findall(text)))
        if "text" not in find_columns(keys, column):
            return Kind(None, reason=f"JSON Lines {lacks_column(keys, column)}")
    if format or _CONLLU_COMMENT.match(text):
        return Kind(format or "conllu")
    for reason, pattern in _UNREAD.items():
        if pattern.match(text):
            return Kind(None, reason=reason)
    if layout := table():
        if "text" not in layout.columns:
            return Kind(None, reason=f"a CSV or TSV table {layout.lack}")
        tabs = layout.delimiter == "\t" and (len(layout.names) > 1 or suffix == "tsv")
        return Kind("tsv" if tabs else "csv")
    if suffix in ("jsonl", "ndjson", "conllu"):
        # Its first record is malformed, which should cost only itself.
        return Kind("conllu" if suffix == "conllu" else "jsonl")
    return Kind(None, reason=f"{suffix.upper()} by its name") if suffix else Kind("text")
