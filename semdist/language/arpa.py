"""An n-gram model in the ARPA text format, which KenLM, SRILM and Kaldi read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.language.ngram import NgramPredictor

_LINES = 500_000
# The format's stand-in for the logarithm of 0.
_NEVER = -99


def arpa_chunks(model: NgramPredictor) -> Iterator[bytes | memoryview]:
    """The file, as runs of UTF-8 lines. Holds one part of the table at a time."""
    table, words = model.table, model.words
    # The start of a sentence gets an id of its own here.
    spellings = pa.array([*words.table["word"].to_pylist()[:-2], "<unk>", "</s>", "<s>"])
    sizes = [len(spellings), *(level["rows"] for level in table.levels[1:])]
    header = "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
    yield f"\\data\\\n{header}\n\\1-grams:\n".encode()
    ids = np.arange(len(words), dtype=np.int32)
    yield _lines(model, spellings, ids[None])
    rest = f"\t{np.log10(table.rests(np.array([[words.end]]))[0]):.7g}" if table.depth else ""
    yield f"{_NEVER}\t<s>{rest}\n".encode()
    for level in range(1, table.depth + 1):
        yield f"\n\\{level + 1}-grams:\n".encode()
        for rows in table.parts(level):
            grams = np.array([rows.columns[-1], *rows.columns[:-1]])
            for first in range(0, grams.shape[1], _LINES):
                yield _lines(model, spellings, grams[:, first : first + _LINES])
    yield b"\n\\end\\\n"


def _lines(model: NgramPredictor, spellings: pa.Array, grams: np.ndarray) -> memoryview:
    """A line for each of the n-grams (order, n), which run from their last word to the first."""
    end = model.words.end
    first = np.where(grams[-1] == end, end + 1, grams[-1]) if len(grams) > 1 else grams[0]
    fields = [_printed(np.log10(model.table.probabilities(grams[1:], grams[0]))), "\t"]
    fields.append(spellings.take(first))
    for ids in grams[-2::-1]:
        fields += [" ", spellings.take(ids)]
    if len(grams) <= model.table.depth:
        # Nothing follows the end of a sentence, whose id would find the contexts of its start.
        rests = np.where(grams[0] == end, 1, model.table.rests(grams))
        fields += ["\t", _printed(np.log10(rests))]
    lines = pc.binary_join_element_wise(*fields, "\n", "")
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _printed(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(np.float32)).cast(pa.string())
