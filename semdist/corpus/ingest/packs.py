"""What one task reads: a file, a pack of small files, or a piece of a large file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import groupby

from semdist.corpus.formats.batches import DocumentBatch
from semdist.corpus.ingest.earlier import UNREADABLE, Copier, Earlier, Parses, StoredFile
from semdist.corpus.ingest.pieces import Piece, Unpacked, pieces_of
from semdist.corpus.ingest.reader import Input, Reader
from semdist.corpus.shards import write_shards
from semdist.corpus.sources.hashes import READING_VERSION, Source
from semdist.errors import SemdistError
from semdist.files.access import with_retries
from semdist.pipeline.job import describe
from semdist.store.artifact import Artifact, Json, Spec
from semdist.store.folder import Output
from semdist.store.store import Store

PACK_BYTES = 8 * 2**20
# Up to this many files each get a task, so that a new file leaves the others' shards as they are.
UNPACKED_FILES = 64


@dataclass(frozen=True)
class Pack:
    """The input of one reading task, which becomes one artifact of shards.

    It is whole files in the order of their hashes, or one `piece` of one file.
    """

    sources: tuple[Source, ...]
    reader: Reader
    piece: Piece | None = None

    def __str__(self) -> str:
        names = describe([source.url for source in self.sources])
        return (
            f"{names}, piece {self.piece.index + 1} of {self.piece.count}" if self.piece else names
        )

    @cached_property
    def spec(self) -> Spec:
        settings = {
            "files": [[source.sha256, source.kind.format] for source in self.sources],
            "piece": asdict(self.piece) if self.piece else None,
            **self.reader.identity([source.kind for source in self.sources]),
        }
        return Spec("shards", READING_VERSION, settings, {})

    @property
    def size(self) -> float:
        return sum(source.size for source in self.sources) / (self.piece.count if self.piece else 1)

    def stored(self, earlier: Earlier) -> dict[str, StoredFile]:
        """By URL, those of its files that an earlier pack has."""
        if self.piece:
            return {}
        identities = {kind: self.reader.identity([kind]) for kind in {s.kind for s in self.sources}}
        found = {s.url: earlier.file(s, identities[s.kind]) for s in self.sources}
        return {url: file for url, file in found.items() if file}

    def unread(self, earlier: Earlier) -> list[Source]:
        stored = self.stored(earlier)
        return [source for source in self.sources if source.url not in stored]

    def write(
        self,
        store: Store,
        unpacked: Unpacked | None,
        stored: Mapping[str, StoredFile] = {},
        parses: Parses | None = None,
    ) -> None:
        """Read the files, and seal their shards as an artifact, unless that is done.

        stored, parses: what to copy from an earlier build, which gives the same bytes sooner.
        """
        path, finished = store.slot(self.spec)
        if finished:
            return
        self.reader.require_versions()
        out = Output((store.root / path).url)
        files: list[Json] = []
        reader, copier = replace(self.reader, parses=parses), Copier()
        unread = [source for source in self.sources if source.url not in stored]

        def batches() -> Iterator[DocumentBatch]:
            files.clear()
            for is_stored, run in groupby(self.sources, lambda source: source.url in stored):
                if is_stored:
                    for source in run:
                        yield from copier.batches(stored[source.url])
                        files.append(stored[source.url].info)
                    continue
                inputs = (Input.at(source.url, source.kind) for source in run)
                words = 0
                for input, batch in (
                    reader.read_piece(self.sources[0], self.piece, unpacked)
                    if self.piece
                    else reader.read_all(inputs)
                ):
                    if batch:
                        words += batch.words
                        yield batch
                    else:
                        fault = input.tally.first_fault
                        files.append({"account": dict(input.tally), "words": words, "fault": fault})
                        words = 0

        try:
            shards = with_retries(self.sources[0].url, lambda: write_shards(out, batches()))
        except (SemdistError, FileNotFoundError) as error:
            self._require_unchanged(unread, store, out)
            if stored and isinstance(error, UNREADABLE):
                return self.write(store, unpacked, {}, parses)
            raise
        # A piece does not hash its whole file. The corpus stage does that once, where it must.
        self._require_unchanged(unread, store, out, quick=bool(self.piece))
        Artifact.seal(store.root, path, self.spec, out.written, {"shards": shards, "files": files})

    def _require_unchanged(
        self, sources: list[Source], store: Store, out: Output, quick: bool = False
    ) -> None:
        for source in sources:
            if not source.is_unchanged(quick):
                # These shards come from other bytes than the key says, so nobody may resume them.
                if not store.find(self.spec):
                    out.remove()
                raise SemdistError(f"{source.url} changed while it was read. Build again.")


def packs_of(sources: Sequence[Source], reader: Reader) -> list[Pack]:
    packs = []
    for group in pack_files(sources):
        pieces = pieces_of(group[0], reader.settings.encoding) if len(group) == 1 else []
        packs += [Pack(group, reader, piece) for piece in pieces] or [Pack(group, reader)]
    return packs


def pack_files(sources: Sequence[Source]) -> list[tuple[Source, ...]]:
    """Group files by the leading bits of their hashes, so that a new file disturbs one group."""
    ordered = sorted(sources, key=lambda source: source.sha256)
    if len(ordered) <= UNPACKED_FILES:
        return [(source,) for source in ordered]
    large = [(source,) for source in ordered if source.size > PACK_BYTES // 8]
    small = [source for source in ordered if source.size <= PACK_BYTES // 8]
    return sorted([*large, *_halve(small, 255)], key=lambda group: group[0].sha256)


def _halve(sources: list[Source], bit: int) -> Iterator[tuple[Source, ...]]:
    if bit < 0 or sum(source.size for source in sources) <= PACK_BYTES:
        if sources:
            yield tuple(sources)
        return
    for side in 0, 1:
        yield from _halve(
            [s for s in sources if int(s.sha256 or "0", 16) >> bit & 1 == side], bit - 1
        )
