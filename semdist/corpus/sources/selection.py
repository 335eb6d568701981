"""Which of the files that a recipe matches are read, which are skipped, and which are refused.

The members of an archive follow the same rules as the files of a folder.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from semdist.corpus.formats.detect import (
    EXCLUDED,
    HIDDEN,
    INDEX,
    OTHER_JSON,
    OTHER_XML,
    PAPERWORK,
    Kind,
    refusal,
)
from semdist.corpus.formats.opening import file_name
from semdist.corpus.names import path_values
from semdist.corpus.sources.unfinished import UNFINISHED
from semdist.errors import UnreadableError
from semdist.pipeline.tally import Tally

COPY = "a copy of "

_COMPRESSION = re.compile(r"(?i)\.(bz2|gz|xz|zstd?)$")
_RECORD_SUFFIXES = {".jsonl", ".ndjson", ".csv", ".tsv", ".conllu", ".parquet"}
_TEXT_SUFFIXES = {".txt", ".text", ".mrg", ".ptb", ".psd", ".tree", ".trees", ".srt", ".vtt"}
# Under these names, a sound file is as likely to describe a corpus as to be one.
_MAYBE_DATA = {".json": "JSON", ".xml": OTHER_XML, ".xlsx": "a workbook", ".ods": "a workbook"}
_OTHER_DATA = re.compile(f"`text_column`|{OTHER_JSON}")
# The names that paperwork shares with articles. README and readme are always paperwork.
_TITLE = re.compile(
    r"(Readme.*|[Ll]icen[cs]es?|[Cc](opying|opyright|hangelog|ontributing|hecksums?)|Makefile\.txt)"
    r"(\.\w+)*"
)


@dataclass(frozen=True)
class Candidate:
    """A file or a member of an archive, with the entry of the recipe that matched it.

    sha256, content_hash: hash it as it is stored, and after decompression. Both may be slow.
    archive: for a member, a hash of its archive's content.
    """

    url: str
    entry: str
    role: str
    kind: Kind
    sha256: Callable[[], str]
    content_hash: Callable[[], str]
    archive: str = ""


def select(
    candidates: Sequence[Candidate], read_before: Mapping[str, str], path_fields: str | None
) -> list[Kind]:
    """Each candidate's final kind, which has no format if it is to be skipped.

    read_before: the SHA-256 of each file that the current build read, by its URL.
    path_fields: identical files are no copies if this pattern gives them different fields.
    """
    texts = [c for c in candidates if c.kind.format == "text" and not c.kind.empty]
    suffixes = {(c.entry, _suffix(c.url)) for c in texts}
    candidates = [_recover_article(c, suffixes) for c in candidates]
    shapes = {(c.entry, _shape(c.url)) for c in candidates if c.kind.format and not c.kind.empty}
    refused = {
        c.url: c.kind.reason or "empty" for c in candidates if _is_loss(c, shapes, read_before)
    }
    if refused:
        strays = [url for url, reason in refused.items() if _OTHER_DATA.search(reason)]
        raise UnreadableError([refusal(url, why) for url, why in refused.items()], strays)
    originals = _originals(candidates, path_fields) | _exported_workbooks(candidates)
    return [
        Kind(None, reason=f"{COPY}{originals[index]}") if index in originals else candidate.kind
        for index, candidate in enumerate(candidates)
    ]


def file_account(kinds: Iterable[Kind], skipped: Mapping[str, str]) -> Tally:
    """What became of the files, given the kinds of those read. An archive counts as its members."""
    tally = Tally()
    for kind in kinds:
        tally.keep("files", sum(bool(member.format) for member in kind.members) or 1)
    for reason in skipped.values():
        tally.drop("files", drop_reason(reason))
    return tally


def drop_reason(reason: str) -> str:
    """The name in a tally for the reason that a file is skipped."""
    named = {EXCLUDED: "excluded", UNFINISHED: "unfinished"}
    return "copy" if reason.startswith(COPY) else named.get(reason, "not_corpus")


def _recover_article(file: Candidate, suffixes: set[tuple[str, str]]) -> Candidate:
    """Take plain text with a name like License.txt for an article, among others with its suffix."""
    name = file_name(file.url)
    among_articles = (file.entry, _suffix(name)) in suffixes or name.lower() == "copyright.txt"
    if file.kind.prose and among_articles and _TITLE.fullmatch(name):
        return replace(file, kind=replace(file.kind, format="text", reason=""))
    return file


def _is_loss(file: Candidate, shapes: set[tuple[str, str]], read_before: Mapping[str, str]) -> bool:
    """Whether a file gives no text, although it was read before or is named like corpus data."""
    kind, suffix = file.kind, _suffix(file.url)
    if kind.reason == EXCLUDED or (kind.format and not kind.empty):
        return False
    if kind.format:
        emptied = file.url in read_before and read_before[file.url] != file.sha256()
        return emptied or suffix in _RECORD_SUFFIXES or suffix in _MAYBE_DATA
    if file.url in read_before:
        return True
    if kind.reason in (HIDDEN, PAPERWORK, INDEX):
        return False
    return (
        suffix in _RECORD_SUFFIXES | _TEXT_SUFFIXES
        or (suffix in _MAYBE_DATA and not kind.reason.startswith(_MAYBE_DATA[suffix]))
        or (not suffix and bool(_COMPRESSION.search(file.url)))
        or (file.entry, _shape(file.url)) in shapes
    )


def _suffix(url: str) -> str:
    """Such as ".jsonl" for day.JSONL.gz, and "" for wiki_07."""
    _, dot, suffix = _COMPRESSION.sub("", file_name(url)).rpartition(".")
    return dot and f".{suffix.lower()}"


def _shape(url: str) -> str:
    """What the names in a series of files share: their suffix, or else all but their numbers."""
    return re.sub(r"\d+", "0", _suffix(url) or file_name(url))


def _originals(candidates: Sequence[Candidate], path_fields: str | None) -> dict[int, str]:
    """For the index of each copy, the URL of the file with that content which is read.

    Its name gives its documents their ids and titles, so earlier builds have no say in this.
    """

    def precedence(index: int) -> tuple[object, ...]:
        file = candidates[index]
        return (
            # These decide the shards.
            file.role == "train",
            file.archive,
            file.kind.format == "text",
            index if file.archive else 0,
            file.sha256() if file.kind.compressed else "",
            # These only choose a name: "owls.txt" before "old/owls.txt" and "owls (1).txt".
            entries.index(file.entry),
            file.url.count("/"),
            len(file.url),
        )

    entries = list(dict.fromkeys(file.entry for file in candidates))
    kept: dict[tuple[str, ...], dict[str, str]] = {}
    originals = {}
    hashes = _hashes_of_possible_copies(candidates)
    for index in sorted(hashes, key=precedence):
        file = candidates[index]
        by_role = kept.setdefault((hashes[index], *path_values(path_fields, file.url).values()), {})
        # Held-out text is never trained on, but one text may serve both as dev and as test.
        if file.role in by_role or (by_role and file.role == "train"):
            originals[index] = by_role.get(file.role) or next(iter(by_role.values()))
        else:
            by_role[file.role] = file.url
    return originals


def _exported_workbooks(candidates: Sequence[Candidate]) -> dict[int, str]:
    """For the index of each workbook like owls.xlsx that lies beside owls.csv, that file's URL."""

    def stem(file: Candidate) -> tuple[str, str]:
        return file.entry, _COMPRESSION.sub("", file.url).rpartition(".")[0] or file.url

    exports = {stem(c): c.url for c in candidates if c.kind.format in ("csv", "tsv")}
    return {
        index: exports[stem(file)]
        for index, file in enumerate(candidates)
        if file.kind.format == "workbook" and stem(file) in exports
    }


def _hashes_of_possible_copies(candidates: Sequence[Candidate]) -> dict[int, str]:
    """Hash only files that start alike, and decompress only those whose stored bytes differ."""
    by_head = defaultdict(list)
    for index, file in enumerate(candidates):
        if file.kind.format and not file.kind.empty:
            by_head[file.kind.head_hash].append(index)
    hashes: dict[int, str] = {}
    for group in (group for group in by_head.values() if len(group) > 1):
        hashes |= {index: candidates[index].sha256() for index in group}
        if len({hashes[index] for index in group}) > 1:
            hashes |= {index: candidates[index].content_hash() for index in group}
    return hashes
