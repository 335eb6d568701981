"""Token shards: runs of whole documents, each with a dictionary of its own."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.formats.batches import DOCUMENTS, OPTIONAL, SENTENCES, DocumentBatch
from semdist.store.artifact import Json
from semdist.store.folder import Folder

SHARD_WORDS = 1_000_000


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """The n + 1 bounds of n runs of these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def write_shards(out: Folder, batches: Iterable[DocumentBatch]) -> list[Json]:
    """Write a stream of documents as shards, and return each shard's name and sizes."""
    return [_write(out, f"{index:05}", shard) for index, shard in enumerate(_cut(batches))]


def read_shard(folder: Folder, name: str) -> DocumentBatch:
    """The batch that a shard was written from."""
    documents = folder.read_table(f"documents/{name}.parquet").drop_columns(["words", "hash"])
    columns = [
        column for column in (*DOCUMENTS, *OPTIONAL) if column.name in documents.schema.names
    ]
    sentences = folder.read_table(f"sentences/{name}.parquet")
    ids = sentences["tokens"].combine_chunks()
    words = folder.read_table(f"dictionary/{name}.parquet")["word"].combine_chunks()
    tokens = pa.ListArray.from_arrays(ids.offsets, words.take(ids.values))
    sentences = sentences.drop_columns("tokens").append_column("tokens", tokens)
    return DocumentBatch(
        documents.cast(pa.schema(columns)), sentences.select(SENTENCES.names).cast(SENTENCES)
    )


def document_hashes(batch: DocumentBatch) -> tuple[np.ndarray, np.ndarray]:
    """Each document's hash and number of words, as its shard would have them."""
    tokens = batch.sentences["tokens"].combine_chunks()
    bounds = offsets_of(pc.list_value_length(tokens).to_numpy())
    return _hashes(tokens.flatten(), bounds, batch.documents), _document_words(batch)


def file_bounds(pack: Json, shard: str, documents: pa.Table) -> list[int]:
    """The bounds of a pack's files among one shard's documents. pack: its artifact's info."""
    before = sum(other["words"] for other in pack["shards"] if int(other["name"]) < int(shard))
    starts = before + offsets_of(documents["words"].to_numpy())[:-1]
    return np.searchsorted(
        starts, offsets_of(np.array([f["words"] for f in pack["files"]]))
    ).tolist()


def _document_words(batch: DocumentBatch) -> np.ndarray:
    words = offsets_of(pc.list_value_length(batch.sentences["tokens"]).to_numpy())
    return np.diff(words[offsets_of(batch.documents["sentences"].to_numpy())])


def _cut(batches: Iterable[DocumentBatch]) -> Iterator[DocumentBatch]:
    """End a shard with the document that fills it, however the reader batched them."""
    pending: list[DocumentBatch] = []
    room = SHARD_WORDS
    for batch in batches:
        while (words := batch.words) >= room:
            ends = np.cumsum(_document_words(batch))
            count = int(np.searchsorted(ends, room)) + 1
            sentences = int(batch.documents["sentences"].to_numpy()[:count].sum())
            pending.append(DocumentBatch(batch.documents[:count], batch.sentences[:sentences]))
            batch = DocumentBatch(batch.documents[count:], batch.sentences[sentences:])
            yield _join(pending)
            pending, room = [], SHARD_WORDS
        if len(batch.documents):
            pending.append(batch)
            room -= words
    if pending:
        yield _join(pending)


def _join(batches: list[DocumentBatch]) -> DocumentBatch:
    documents = pa.concat_tables((batch.documents for batch in batches), promote_options="default")
    optional = [name for name in OPTIONAL.names if name in documents.schema.names]
    filled = [name for name in optional if documents[name].null_count < len(documents)]
    return DocumentBatch(
        documents.select(DOCUMENTS.names + filled).combine_chunks(),
        pa.concat_tables(batch.sentences for batch in batches).combine_chunks(),
    )


def _hashes(words: pa.Array, bounds: np.ndarray, documents: pa.Table) -> np.ndarray:
    """uint64 (documents,): a hash of each one's characters, and its token and sentence lengths."""
    _, offsets, letters = words.buffers()
    starts = np.frombuffer(offsets, np.int32, len(words) + 1, 4 * words.offset)
    token_lengths, sentence_lengths = (
        np.diff(starts).astype(np.uint8),
        np.diff(bounds).astype("<i4"),
    )
    digests = []
    for first, end in pairwise(offsets_of(documents["sentences"].to_numpy()).tolist()):
        a, b = bounds[first], bounds[end]
        digest = hashlib.sha256(letters[starts[a] : starts[b]])
        digest.update(token_lengths[a:b].data)
        digest.update(sentence_lengths[first:end].data)
        digests.append(digest.digest()[:8])
    return np.frombuffer(b"".join(digests), "<u8")


def _write(out: Folder, name: str, shard: DocumentBatch) -> Json:
    tokens = shard.sentences["tokens"].chunk(0)
    words = tokens.flatten()
    encoded = words.dictionary_encode()
    bounds = offsets_of(pc.list_value_length(tokens).to_numpy())
    ids = pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), encoded.indices)
    sentences = shard.sentences.drop_columns("tokens").append_column("tokens", ids)

    documents = shard.documents.append_column("words", pa.array(_document_words(shard)))
    documents = documents.append_column("hash", pa.array(_hashes(words, bounds, documents)))

    # Nothing filters sentences by value, so statistics would only cost time.
    options = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1 << 16}
    out.write_table(f"sentences/{name}.parquet", sentences, **options)
    out.write_table(f"documents/{name}.parquet", documents)
    out.write_table(f"dictionary/{name}.parquet", pa.table({"word": encoded.dictionary}))
    return {
        "name": name,
        "words": len(encoded),
        "sentences": len(sentences),
        "documents": len(documents),
    }
