"""The `[corpus]` table, and the stages that it stands for."""

import datetime
import io
import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from semdist.corpus.documents import DOCUMENTS_STAGE
from semdist.corpus.formats.detect import Kind
from semdist.corpus.ingest.catalog import ListDocuments
from semdist.corpus.ingest.earlier import Earlier
from semdist.corpus.ingest.reader import Reader
from semdist.corpus.ingest.stage import Corpus, empty_corpus
from semdist.corpus.names import path_values
from semdist.corpus.settings import ReadingSettings, listed
from semdist.corpus.sources.hashes import Found, HashCache, Source, find_files
from semdist.corpus.sources.selection import file_account
from semdist.corpus.sources.unfinished import UNFINISHED, is_partial
from semdist.corpus.split import Split
from semdist.corpus.where import as_json
from semdist.errors import SemdistError, UnreadableError
from semdist.files.access import decode, read_bytes
from semdist.files.locations import resolve
from semdist.pipeline.job import describe
from semdist.pipeline.stage import Stage
from semdist.settings import Location, Settings
from semdist.store.artifact import Json
from semdist.store.store import Store
from semdist.text.stopwords import stop_words
from semdist.text.tokenizer import Tokenizer

Paths = Annotated[list[Location], Field(min_length=1), BeforeValidator(listed)]


class HeldOut(Settings):
    dev: NonNegativeInt | Paths = 0
    """For tuning: at least this many words, in whole documents; or a list of paths."""
    test: NonNegativeInt | Paths = 0
    """The same, for testing."""


class CorpusTable(ReadingSettings):
    paths: Annotated[list[Location], BeforeValidator(listed)] = Field(default_factory=list)
    """Files, folders, globs or fsspec URLs. Required, unless `wikipedia` is set."""
    wikipedia: str | None = None
    """A wiki whose articles to download, such as "simplewiki". `paths` may add to it."""
    wikipedia_date: str | None = None
    """The date of its dump, such as 2026-09-01. By default, the newest that is complete."""
    wikipedia_mirror: str = "https://dumps.wikimedia.org"
    """The base URL of a server with Wikimedia's Content File Exports or its legacy dumps."""
    wikipedia_contact: str | None = Field(default=None, pattern=r"^[ -~]+$")
    """An e-mail address or a web page for the user agent, without which Wikimedia may refuse."""
    stop_words: list[str] | Location | None = None
    """Words, or a UTF-8 file of them, in place of the language's. A change reads no file again."""
    where: dict[str, Any] | None = None
    """Train only on documents with these fields: each a value, a list, or `min` and `max`."""
    held_out: HeldOut = Field(default_factory=HeldOut)
    """Text that nothing is trained on, counted in or composed from."""
    max_words: PositiveInt | None = None
    """Train on a hashed sample of whole documents, of at most this many words."""

    @field_validator("where", mode="before")
    @classmethod
    def _where(cls, where: Any) -> Json | None:
        return None if where is None else as_json(where) or None

    @field_validator("wikipedia")
    @classmethod
    def _wiki(cls, wiki: str | None) -> str | None:
        if wiki is not None and not re.fullmatch(r"[a-z\d_]+wik[a-z]+", wiki.lower()):
            raise ValueError(f"'{wiki}' is not a wiki's name, such as 'simplewiki' or 'dewiki'.")
        return wiki and wiki.lower()

    @field_validator("wikipedia_date", mode="before")
    @classmethod
    def _date(cls, date: Any) -> str | None:
        try:
            return date and datetime.date.fromisoformat(str(date)).strftime("%Y%m%d")
        except ValueError:
            raise ValueError(f"'{date}' is not a date such as 2026-09-01.") from None

    @field_validator("wikipedia_mirror")
    @classmethod
    def _mirror(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[\w.\[\]:-]*[\w\]](/\S*)?", resolve(url)):
            raise ValueError(f"'{url}' is not an http:// or https:// URL.")
        return resolve(url)

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.paths and not self.wikipedia:
            raise ValueError("the key 'paths' is required, unless `wikipedia` names a wiki.")
        if self.wikipedia_date and not self.wikipedia:
            raise ValueError("`wikipedia_date` needs `wikipedia`, the name of the wiki.")
        return self

    def stages(
        self,
        store: Store,
        cache: HashCache,
        ignored: Collection[str],
        download: bool,
        record_before: Json,
        earlier: Earlier,
        nightly: bool,
    ) -> tuple[dict[str, Stage], Json]:
        """Find and hash the files. Returns the stages, and the list of files for a build's record.

        ignored: paths that are never part of the corpus, such as the store and the recipe.
        download: whether to fetch a dump that the store lacks. If not, the stages cannot run.
        record_before, earlier: that list of the current build, or an empty one, and its shards.
        nightly: whether files that are changing wait. The list has them as "waiting".
        """
        held_out = dict(self.held_out)
        entries = [
            (path, role)
            for role, paths in held_out.items()
            if isinstance(paths, list)
            for path in paths
        ]
        entries += [(path, "train") for path in self.paths]
        ignored = [*ignored, self.stop_words] if isinstance(self.stop_words, str) else ignored
        read_before = _read_before(record_before)
        found, skipped = find_files(entries, self, cache, ignored, read_before, nightly)
        before = list(map(_source, record_before.get("files", ())))
        sources = _sources(found, cache, before)
        waiting = {url: False for url, why in skipped.items() if why == UNFINISHED}
        kept = self._stand_ins([s for s in before if s.url in waiting], sources)
        waiting |= {source.url: True for source in kept}
        sources += kept
        skipped = {url: why for url, why in skipped.items() if not waiting.get(url)}
        record: Json = {"skipped": skipped}
        if waiting:
            record["waiting"] = [
                {"path": url, "earlier_text_kept": waiting[url]} for url in waiting
            ]
        if self.wikipedia:
            # Other builds need not wait for an HTTP client to load.
            from semdist.corpus.sources.downloads import Wikipedia

            where = self.wikipedia_date, self.wikipedia_mirror, self.wikipedia_contact
            dumps, record["wikipedia"] = Wikipedia(
                self.wikipedia, *where, store, cache, download
            ).sources()
            sources += dumps
        training = [source for source in sources if source.role == "train"]
        if not any(source.size for source in training):
            raise empty_corpus(training)
        reader = Reader.of(self, [(source.url, source.kind) for source in sources])
        stops = None if self.stop_words is None else _stop_list(self.stop_words, reader.tokenizer)
        if stops is None and not stop_words(language := reader.tokenizer.language):
            warnings.warn(
                f"There are no stop words for the language '{language}', so every word counts as "
                "a content word. Give its two-letter code, or set [corpus] stop_words.",
                stacklevel=1,
            )
        words = {role: size for role, size in held_out.items() if isinstance(size, int)}
        corpus = Corpus(sources=sources, reader=reader, stop_words=stops, earlier=earlier)
        _require_stored(kept, corpus)
        listing = ListDocuments(corpus=corpus, paths=[path for path, _ in entries])
        if self.path_fields:
            _require_matches(self.path_fields, listing)
        stages: dict[str, Stage] = {
            "corpus": corpus,
            DOCUMENTS_STAGE: listing,
            "corpus.held_out": Split(**words, max_words=self.max_words, where=self.where),
        }
        files = [_record(source) for source in sources]
        tally = file_account((source.kind for source in sources), skipped)
        return stages, {"files": files, **record, "account": dict(tally)}

    def _stand_ins(self, earlier: list[Source], sources: list[Source]) -> list[Source]:
        """Of the earlier versions of unfinished files, those whose text `sources` would lack."""

        def content(source: Source) -> tuple[str, ...]:
            return source.sha256, *path_values(self.path_fields, source.url).values()

        present = set(map(content, sources if earlier else ()))
        return [s for s in earlier if content(s) not in present and not is_partial(s.url, s.entry)]


def _sources(found: list[Found], cache: HashCache, before: list[Source]) -> list[Source]:
    """Text stays with the entry that had it, which would else seem to shrink when it is copied."""
    had = {(source.sha256, source.entry) for source in before}
    sources = []
    for file in found:
        source = cache.source(file)
        entries = (e for e in (file.entry, *file.copied_in) if (source.sha256, e) in had)
        sources.append(replace(source, entry=next(entries, file.entry)))
    return sources


def _require_stored(kept: list[Source], corpus: Corpus) -> None:
    """A file that is being written again stays as it was, if its documents can be copied."""
    unread = {s.url for _, pack in corpus.packs if kept for s in pack.unread(corpus.earlier)}
    reasons = [
        f"{source.url} is {UNFINISHED}, and its earlier text cannot stand in for it. The next "
        "night reads it, if it is finished by then."
        for source in kept
        if source.url in unread or source.kind.format in ("tar", "zip")
    ]
    if reasons:
        raise UnreadableError(reasons)


def _require_matches(pattern: str, listing: ListDocuments) -> None:
    unmatched = [file.name for file in listing.files.values() if not file.fields]
    if len(unmatched) == len(listing.files):
        raise SemdistError(
            f'[corpus] path_fields = "{pattern}" matches none of the files, which are '
            f"{describe(unmatched)}. It must match the end of a path, with the suffix."
        )
    if unmatched:
        warnings.warn(
            f'[corpus] path_fields = "{pattern}" does not match {describe(unmatched)}, whose '
            "documents get no fields from it.",
            stacklevel=1,
        )


def _record(source: Source) -> Json:
    members = {m.path: m.sha256 for m in source.kind.members if m.format}
    return {
        "path": source.url,
        "entry": source.entry,
        "role": source.role,
        "format": source.kind.format,
        "bytes": source.size,
        "sha256": source.sha256,
        **({"members": members} if members else {}),
    }


def _source(file: Json) -> Source:
    """The reverse of `_record`."""
    kind = Kind(file["format"])
    return Source(file["path"], file["entry"], file["role"], file["sha256"], file["bytes"], kind)


def _read_before(record: Json) -> dict[str, str]:
    """The SHA-256 of each file and member of an archive that a build read, by its URL."""
    hashes = {}
    for file in record.get("files", ()):
        members = file.get("members", {}).items()
        hashes[file["path"]] = file["sha256"]
        hashes |= {f"{file['path']}/{path}": sha256 for path, sha256 in members}
    return hashes


def _stop_list(given: list[str] | str, tokenizer: Tokenizer) -> list[str]:
    """The user's stop words as the corpus's tokens. In a file, "#" starts a line of comment."""
    if isinstance(given, str):
        try:
            lines = io.StringIO(decode(given, read_bytes(given)), newline=None).read().split("\n")
        except FileNotFoundError:
            raise SemdistError(
                f"[corpus] stop_words is a list or a file, and there is no file {given}."
            ) from None
        given = [line for line in lines if not line.startswith("#")]
    return sorted({token for line in tokenizer.spelled(given) for token in line.split()})
