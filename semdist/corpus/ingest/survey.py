"""The size of a corpus that is not read yet, guessed from the start of a few of its files."""

import io
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.formats.batches import DocumentBatch
from semdist.corpus.formats.detect import PACKED_NAME, Kind
from semdist.corpus.formats.opening import File, open_file, reading_corpus
from semdist.corpus.formats.rows import text_bytes
from semdist.corpus.ingest.reader import Reader, chosen_members
from semdist.corpus.ingest.stage import Corpus
from semdist.corpus.sources.hashes import Found, Source
from semdist.corpus.tally import FileTally
from semdist.files.access import with_retries
from semdist.pipeline.cost import Cost, Size
from semdist.store.artifact import Json
from semdist.store.store import Store

UNITS = "words", "sentences", "documents"
# A sample has a word for every 60 bytes of the files, within these bounds.
_LEAST_WORDS, _MOST_WORDS = 150_000, 500_000
_FEWEST_FILES, _MOST_FILES = 4, 200
# How far a file is unpacked beyond its sample, in stored bytes and in unpacked ones.
_SKIM_STORED, _SKIM_UNPACKED = 2**21, 2**26
# For a dump that is not downloaded yet: what a byte of English Wikipedia's holds.
_DUMP_BYTE = {"words": 0.2, "sentences": 0.01, "documents": 0.0003}
_ENGLISH = Size(words=500_000, distinct=40_000, exponent=0.62)
# The share of words seen once is Heaps' exponent where the sample ends. It rises with more text.
_RISE, _STEEPEST = 1.25, 0.75
_WORD_SECONDS = {"wikipedia": 1.4e-6, "trees": 1.2e-6, "conllu": 1.6e-6}
_TEXT_SECONDS, _SEGMENT_SECONDS, _PARSE_SECONDS = 0.7e-6, 1e-5, 1.2e-4
_WORD_BYTES = 5.5

Seen = Counter[str]
"""A guess at some UNITS, with the "sampled" words and the bytes of "text" that it rests on."""
Form = tuple[str | None, bool]


@dataclass
class Survey:
    """The size of a corpus, counted where it is in the store and guessed where it is not.

    read, unread: the UNITS of those two parts.
    sample: the size of the sampled text.
    aside: how many of all the words are in held-out files.
    seconds, tasks, download: what it will take to read the rest.
    """

    read: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    sample: Size = _ENGLISH
    aside: float = 0
    seconds: float = 0
    tasks: int = 0
    download: int = 0

    @classmethod
    def of(cls, shards: Iterable[Json]) -> Self:
        """That of these stored shards."""
        found = cls()
        for shard in shards:
            found.read.update({unit: shard[unit] for unit in UNITS})
            found.aside += shard["words"] * (shard["role"] != "train")
        return found

    def cost(self) -> Cost:
        """The corpus stage's."""
        words, sentences, documents = (max(self.read[u] + self.unread[u], 1) for u in UNITS)
        size = Size(
            words, sentences, documents, self.sample.cut(words).distinct, self.sample.exponent
        )
        return Cost(
            replace(size, aside=self.aside / words),
            self.seconds,
            self.tasks,
            stored=self.download + self.unread["words"] * _WORD_BYTES,
            remedy="name fewer files in [corpus] paths",
        )


def survey(corpus: Corpus, store: Store) -> Survey:
    """Count what the store has of a corpus, and sample its files for the rest."""
    packs = [(role, pack, store.find(pack.spec)) for role, pack in corpus.packs]
    found = Survey.of(
        shard | {"role": role} for role, _, read in packs if read for shard in read.info["shards"]
    )
    found.download = corpus.absent_bytes
    found.sample, per_byte = _sample_all(corpus)
    extra = _PARSE_SECONDS * bool(corpus.reader.settings.parser)
    extra += _SEGMENT_SECONDS * bool(corpus.reader.tokenizer.segmenter)
    for pack in (pack for _, pack, artifact in packs if not artifact):
        found.tasks += 1
        stored = pack.stored(corpus.earlier)
        for source in pack.sources:
            rates = per_byte[_form(source)] if source.sha256 else _DUMP_BYTE
            share = source.size / (pack.piece.count if pack.piece else 1)
            found.unread.update({unit: share * rates[unit] for unit in UNITS})
            found.aside += share * rates["words"] * (source.role != "train")
            each = _WORD_SECONDS.get(str(source.kind.format), _TEXT_SECONDS) + extra
            found.seconds += (
                share * rates["words"] * (_TEXT_SECONDS if source.url in stored else each)
            )
    return found


def guess_words(files: Sequence[Found], reader: Reader) -> float:
    """About how many words some files have, without the cost of hashing them."""
    sources = [
        Source(file.match.url, file.entry, file.role, "", file.match.info["size"] or 0, file.kind)
        for file in files
    ]
    sources.sort(key=lambda source: -source.size)
    alike = [
        [s for s in sources if _form(s) == form] for form in dict.fromkeys(map(_form, sources))
    ]
    return sum(
        _sample(reader, some, _LEAST_WORDS, [])["words"] * sum(source.size for source in some)
        for some in alike
    )


def _sample_all(corpus: Corpus) -> tuple[Size, dict[Form, dict[str, float]]]:
    """The size of a sample of the files, and the UNITS in a byte of each form of file."""
    reader = corpus.reader
    present = [source for source in corpus.sources if source.sha256]
    # The hash serves as a random number: the larger a file, the likelier it comes early.
    present.sort(key=lambda source: int(source.sha256, 16) / max(source.size, 1))
    wanted = min(max(sum(s.size for s in present) / 60, _LEAST_WORDS), _MOST_WORDS)
    tokens: list[pa.Array] = []
    per_byte = {
        form: _sample(reader, [s for s in present if _form(s) == form], wanted, tokens)
        for form in dict.fromkeys(map(_form, present))
    }
    if not tokens:
        return _ENGLISH, per_byte
    counts = pc.value_counts(pa.chunked_array(tokens)).field("counts").to_numpy()
    exponent = min(_RISE * float((counts == 1).mean()), _STEEPEST)
    return Size(words=int(counts.sum()), distinct=len(counts), exponent=exponent), per_byte


def _form(source: Source) -> Form:
    """Files of one format, all packed or all plain, have about as many words in a byte."""
    return source.kind.format, bool(PACKED_NAME.fullmatch(source.url))


def _sample(
    reader: Reader, sources: Sequence[Source], wanted: float, tokens: list[pa.Array]
) -> dict[str, float]:
    """The UNITS in a byte of these files. Adds about `wanted` of their words to `tokens`."""
    whole: Counter[str] = Counter()
    total, size, left = max(sum(source.size for source in sources), 1), 0, wanted
    for source in sources[:_MOST_FILES]:
        most = wanted * max(source.size / total, 1 / _FEWEST_FILES)
        seen = with_retries(source.url, partial(_guess, reader, source, most, tokens))
        whole.update(seen)
        size += source.size
        if (left := left - seen["sampled"]) <= 0:
            break
    return {unit: whole[unit] / max(size, 1) for unit in UNITS}


def _guess(reader: Reader, source: Source, most: float, tokens: list[pa.Array]) -> Seen:
    """What a whole file holds, by its first `most` words."""
    with reading_corpus(), open_file(source.url) as file:
        seen = _start(reader, file, source.kind, most, tokens)
        return _scaled(seen, source.size / max(file.raw.tell(), 1))


def _start(reader: Reader, file: File, kind: Kind, most: float, tokens: list[pa.Array]) -> Seen:
    """What a file holds up to where this leaves `file.raw`, by its first `most` words."""
    seen: Seen = Counter()
    if kind.format == "parquet":
        # It is read out of order, but says how much text it has.
        with file.seekable() as stream:
            table = replace(file, compression=None, raw=stream)
            if _fill(seen, reader.read_open(table, kind, FileTally()), most, tokens):
                size = text_bytes(table, reader.settings.text_column)
                seen = _scaled(seen, max(size / seen["text"], 1))
            stream.seek(0, io.SEEK_END)
        return seen
    if kind.format == "workbook":
        # It is read whole, so the file's position does not tell how far the sample got.
        most = math.inf
    if kind.members:
        for member, member_kind in chosen_members(file, kind, FileTally()):
            seen.update(_start(reader, member, member_kind, most - seen["sampled"], tokens))
            if seen["sampled"] >= most:
                # A zip file is read in place, and not through `file.stream`.
                return seen if kind.format == "zip" else _scaled(seen, _skim(file))
        return seen
    # Dropping the batches would close the stream.
    batches = reader.read_open(file, kind, FileTally())
    return _scaled(seen, _skim(file)) if _fill(seen, batches, most, tokens) else seen


def _fill(
    seen: Seen, batches: Iterable[DocumentBatch], most: float, tokens: list[pa.Array]
) -> bool:
    """Add batches to `seen` and `tokens` until they have `most` words. Says whether they do."""
    for batch in batches:
        tokens.append(batch.sentences["tokens"].combine_chunks().flatten())
        seen.update(
            sampled=len(tokens[-1]),
            words=len(tokens[-1]),
            sentences=len(batch.sentences),
            documents=len(batch.documents),
            text=pc.sum(pc.binary_length(batch.sentences["text"])).as_py(),
        )
        if seen["sampled"] >= most:
            return True
    return False


def _skim(file: File) -> float:
    """Unpack more of a file, and say by what factor that multiplies the bytes that it has given.

    The start alone would mislead: a decompressor reads ahead, and a start compresses worst.
    """
    given, end = file.stream.tell(), file.raw.tell() + _SKIM_STORED
    while file.raw.tell() < end and file.stream.tell() < given + _SKIM_UNPACKED:
        if not file.stream.read(1 << 16):
            break
    return file.stream.tell() / given


def _scaled(seen: Seen, factor: float) -> Seen:
    return Counter({name: count * (factor if name in UNITS else 1) for name, count in seen.items()})
