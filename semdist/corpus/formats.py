"""Telling what a file holds from its first bytes."""

import codecs
import re
from dataclasses import dataclass

from semdist.corpus.archives import is_tar, members
from semdist.corpus.delimited import DELIMITERS, find_layout
from semdist.corpus.files import HEAD_BYTES, File, file_name, open_file
from semdist.corpus.rows import find_columns, lacks_column
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.trees import looks_like_trees
from semdist.corpus.wikipedia import is_dump, read_header
from semdist.errors import SemdistError
from semdist.store.artifact import Json

INDEX = "the index of a multistream dump, which is read without it"

_PAPERWORK = re.compile(
    r"(?i:\d*_?read_?me.*|(licen[cs]es?|copying|copyright|changelog|contributing|makefile|"
    r"(.*-)?(md5|sha\d+)sums?|checksums?)(\.\w+)*|eval\.log|"
    r".*\.(py|sh|js|css|toml|ya?ml|ini|cfg|cff|bib|dtd|tbl|md5|sha\d+))|"
    r"(.*[-_.])?(README|LICEN[CS]E)([-_.].*)?|(AUTHORS|CHANGES|CITATION|MANIFEST|NOTICE)(\.\w+)?"
)
PACKED_NAME = re.compile(r"(?i).*\.(bz2|t?gz|xz|zstd?|parquet|tar)")
_SUFFIX = re.compile(r"(?i).*\.(csv|tsv|jsonl?|ndjson|conll[ux]?|html?|xml)(\.(bz2|gz|xz|zstd?))?")
_BINARY = {
    "a zip archive": re.compile(rb"PK\x03\x04|PK\x05\x06"),
    "a 7z archive": re.compile(rb"7z\xbc\xaf"),
    "a PDF document": re.compile(rb"%PDF-"),
}
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_FORMATS = {
    "wikiextractor": re.compile(r"\s*<doc id="),
    "conllu": re.compile(r"(#.*\n|[^\S\n]*\n)*+(1|1-\d+|0\.1)(\t[^\t\n]*){9}\n?(?!\t)"),
    "jsonl": re.compile(r'\s*\{[^\S\n]*"[^"\n]*"\s*:(?:.*\}[^\S\n]*(?:\n|\Z)|.*\Z|.*\n\s*\{")'),
}
_CONLLU_COMMENT = re.compile(r"\s*# ?(newdoc|sent_id|global\.columns)\b")
_JSON_KEY = re.compile(r'[{,]\s*"([^"\\\n]*)"\s*:')
_UNREAD = {
    "an HTML page": re.compile(r"(?i)\s*(<[?!][^>]*>\s*)*<(!doctype html|html|head|body)\b"),
    "XML or SGML": re.compile(r"(?is)\s*(<\?xml|<!doctype|<\w+ [\w:]+=|<(\w\w+)>.*</\2>|<doc>)"),
    "JSON, but not one object to a line": re.compile(
        r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*[,\]]'
    ),
    INDEX: re.compile(r"([1-9]\d{2,}:\d+:.+\n){2}"),
    "a Git LFS pointer": re.compile(r"version https://git-lfs"),
    "an RTF document": re.compile(r"\{\\rtf"),
}


@dataclass(frozen=True)
class Kind:
    """What a file holds. Without a format it is to be skipped, for `reason`."""

    format: str | None
    language: str | None = None
    reason: str = ""
    members: tuple["Kind", ...] = ()
    """The distinct kinds of the corpus files in a tar archive."""
    skipped: tuple[tuple[str, str], ...] = ()
    """Its other files, and why they are skipped."""

    @classmethod
    def from_json(cls, fields: Json) -> "Kind":
        members = tuple(map(cls.from_json, fields["members"]))
        skipped = tuple((name, reason) for name, reason in fields["skipped"])
        return cls(fields["format"], fields["language"], fields["reason"], members, skipped)


def recognize(url: str, named: bool, settings: ReadingSettings) -> Kind:
    """Recognise a file by its head. One that cannot be read is refused if `named`, else skipped."""
    if not named and file_name(url).startswith("."):
        return Kind(None, reason="a hidden file")
    with open_file(url) as file:
        kind = _archive(file, settings) if is_tar(file.head) else _recognize(file, named, settings)
    if kind.format is None and named and kind.reason != INDEX:
        remedy = (
            "If it is plain text, set"
            if "`text_column`" in kind.reason
            else "Unpack or convert it to a format that semdist reads. If it is plain text, set"
        )
        raise SemdistError(
            f'{url} is {kind.reason}. {remedy} `format = "text"` and its `encoding`.'
        )
    return kind


def recognize_member(member: File, archive: str, settings: ReadingSettings) -> Kind:
    """Recognise a file in an archive as one in a folder would be."""
    if "/." in member.name.removeprefix(archive).replace("/../", "/"):
        return Kind(None, reason="a hidden file")
    if is_tar(member.head):
        raise SemdistError(f"{member.name} is an archive in an archive. Unpack the outer one.")
    return _recognize(member, False, settings)


def head_text(file: File, settings: ReadingSettings) -> str:
    return (
        file.head.decode(settings.encoding, "replace")
        .lstrip("\ufeff")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )


def _archive(file: File, settings: ReadingSettings) -> Kind:
    kinds: dict[Kind, None] = {}
    skipped = []
    for member in members(file):
        if (kind := recognize_member(member, file.name, settings)).format:
            kinds[kind] = None
        else:
            skipped.append((member.name.removeprefix(f"{file.name}/"), kind.reason))
    if not kinds:
        held = "".join(f" ({name} is {reason})" for name, reason in skipped[:1])
        return Kind(None, reason=f"a tar archive with no corpus file{held}")
    return Kind("tar", members=tuple(kinds), skipped=tuple(skipped))


def _recognize(file: File, named: bool, settings: ReadingSettings) -> Kind:
    name = file_name(file.name)
    kind = _by_content(file, settings)
    # A Perl script is known by its first line, since .pl also ends the names of Polish texts.
    paperwork = _PAPERWORK.fullmatch(name) or file.head.startswith(b"#!/")
    if kind.format in ("text", None, settings.format) and not named and paperwork:
        return Kind(None, reason="a README, licence, checksum list or script")
    # A failed download must not pass for a small corpus, nor be skipped as a stray file.
    if kind.format in ("text", None) and not file.compression and PACKED_NAME.fullmatch(name):
        held = kind.reason or ("plain text" if file.head else "empty")
        raise SemdistError(
            f"{file.name} is not what its name says: it is {held}. "
            "If a download failed, fetch it again; otherwise rename it."
        )
    return kind


def _by_content(file: File, settings: ReadingSettings) -> Kind:
    head = file.head
    if not head:
        return Kind("text")
    for reason, magic in _BINARY.items():
        if magic.match(head):
            return Kind(None, reason=reason)
    if head.startswith(b"PAR1\x15"):
        return Kind(settings.format or "parquet")
    if is_dump(head) and settings.format in (None, "wikipedia"):
        return Kind("wikipedia", read_header(file).language)
    text = head_text(file, settings)
    if len(_CONTROL.findall(text)) > len(text) / 50:
        # UTF-16 is text under the wrong `encoding`; reading it says so, where skipping would not.
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return Kind(settings.format or "text")
        return Kind(None, reason="binary data")
    if _UNREAD[INDEX].match(text) and settings.format in (None, "wikipedia"):
        return Kind(None, reason=INDEX)
    if settings.format:
        return Kind(settings.format)
    suffix = _SUFFIX.fullmatch(file_name(file.name))
    return _by_text(text, len(head) < HEAD_BYTES, suffix[1].lower() if suffix else "", settings)


def _by_text(text: str, whole: bool, suffix: str, settings: ReadingSettings) -> Kind:
    column = settings.text_column
    format = next((format for format, start in _FORMATS.items() if start.match(text)), None)
    if format == "jsonl" and (whole or "\n" in text.strip()):
        keys = list(dict.fromkeys(_JSON_KEY.findall(text)))
        if "text" not in find_columns(keys, column):
            return Kind(None, reason=f"JSON Lines {lacks_column(keys, column)}")
    if format or _CONLLU_COMMENT.match(text):
        return Kind(format or "conllu")
    if looks_like_trees(text):
        return Kind("trees")
    for reason, pattern in _UNREAD.items():
        if pattern.match(text):
            return Kind(None, reason=reason)
    if layout := find_layout(text, "".join(DELIMITERS.values()), column, suffix in DELIMITERS):
        if "text" not in layout.columns:
            return Kind(None, reason=f"a CSV or TSV table {lacks_column(layout.names, column)}")
        tabs = layout.delimiter == "\t" and (len(layout.names) > 1 or suffix == "tsv")
        return Kind("tsv" if tabs else "csv")
    if suffix in ("jsonl", "ndjson", "conllu"):
        # Its first record is malformed, which should cost only itself.
        return Kind("conllu" if suffix == "conllu" else "jsonl")
    return Kind(None, reason=f"{suffix.upper()} by its name") if suffix else Kind("text")
