"""Words' character n-grams, in which `<` and `>` mark a word's start and its end."""

import hashlib
from collections.abc import Sequence
from itertools import repeat

import numpy as np
import pandas as pd

from semdist.store.matrix import Rows
from semdist.vectors.rows import scaled

_CHARACTER_BITS = 21


def ngram_table(words: Sequence[str], shortest: int, longest: int) -> tuple[list[str], Rows]:
    """The distinct n-grams of some words, and sparse float32 (words, n-grams) of 0 and 1."""
    from scipy.sparse import csr_array

    text = "".join([f"<{word}>" for word in words])
    characters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    sizes = np.array(list(map(len, words)), np.int32) + 2
    owners, ends = np.repeat(np.arange(len(words), dtype=np.int32), sizes), np.cumsum(sizes)
    starts, ids = np.arange(len(text)), np.zeros(len(text), np.int64)
    ngrams, rows, columns = list[str](), [], []
    for n in range(1, longest + 1):
        # An n-gram is numbered by the number of its first n - 1 characters, and its last one.
        fits = starts + n <= ends[owners[starts]]
        starts = starts[fits]
        ids, distinct = pd.factorize(ids[fits] << _CHARACTER_BITS | characters[starts + n - 1])
        if n >= shortest:
            rows.append(owners[starts])
            columns.append((len(ngrams) + ids).astype(np.int32))
            places = np.empty(len(distinct), np.int64)
            places[ids] = starts
            ngrams += [text[at : at + n] for at in places.tolist()]
    cells = np.concatenate(rows), np.concatenate(columns)
    table = csr_array((np.ones(len(cells[0]), bool), cells), shape=(len(words), len(ngrams)))
    return ngrams, table.astype(np.float32)


def hashed_spellings(words: Sequence[str], dimensions: int, shortest: int, longest: int) -> Rows:
    """Sparse float32 rows: each of a word's n-grams, and the word itself, adds ±1 to one column."""
    ngrams, table = ngram_table(words, shortest, longest)
    apart = np.array([not shortest <= len(word) + 2 <= longest for word in words], np.float32)
    wholes = scaled(_hashed([f"<{word}>" for word in words], dimensions), apart)
    return table @ _hashed(ngrams, dimensions) + wholes


def _hashed(strings: Sequence[str], dimensions: int) -> Rows:
    from scipy.sparse import csr_array

    digests = (hashlib.blake2b(s.encode(errors="replace"), digest_size=7).digest() for s in strings)
    codes = np.array([int.from_bytes(digest, "little") for digest in digests], np.int64)
    signs, bounds = (2 * (codes & 1) - 1).astype(np.float32), np.arange(len(codes) + 1)
    return csr_array((signs, (codes >> 1) % dimensions, bounds), shape=(len(codes), dimensions))


class NgramIndex:
    """A list of n-grams, and which of them any word has."""

    def __init__(self, listed: Sequence[str], shortest: int, longest: int) -> None:
        self._rows = dict(zip(listed, range(len(listed)), strict=True))
        self._shortest, self._longest = shortest, longest

    def covers(self, word: str) -> bool:
        """Whether over half of a word's characters lie in listed n-grams.

        One or two n-grams of a longer string match by chance, and say nothing of its meaning.
        """
        # A listed n-gram's shorter parts are in at least as many words, and so are listed too.
        marked, n = f"<{word}>", self._shortest
        starts = [at for at in range(len(marked) - n + 1) if marked[at : at + n] in self._rows]
        covered = {at + offset for at in starts for offset in range(n)} - {0, len(marked) - 1}
        return 2 * len(covered) > len(word)

    def features(self, words: Sequence[str]) -> Rows:
        """Sparse float32 (words, listed n-grams). A row has length 1, unless it is empty."""
        from scipy.sparse import csr_array

        ngrams, table = ngram_table(words, self._shortest, self._longest)
        rows = np.fromiter(map(self._rows.get, ngrams, repeat(-1)), np.int32, len(ngrams))
        table = table[:, rows >= 0]
        arrays = table.data, rows[rows >= 0][table.indices], table.indptr
        table = csr_array(arrays, shape=(len(words), len(self._rows))).sorted_indices()
        return scaled(table, 1 / np.sqrt(np.diff(table.indptr).clip(1), dtype=np.float32))
