"""The tokens of many words at once. Each distinct word is tokenised once, and then looked up."""

import threading
from array import array
from itertools import accumulate

import numpy as np
import pyarrow as pa

from semdist.text.leaves import read_leaves
from semdist.text.tokenizer import Tokenizer

# What a table has room for. A full one is replaced by an empty one.
_WORDS, _BYTES = 1 << 19, 1 << 23

# A treebank's thousands of small files share their thread's table.
_thread = threading.local()


def tokenize_words(words: pa.StringArray, tokenizer: Tokenizer) -> tuple[pa.Array, pa.ListArray]:
    """Each word as it was printed, and its tokens."""
    _, offsets, letters = words.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(words) + 1, 4 * words.offset).copy()
    data = np.frombuffer(letters.to_pybytes(), np.uint8)
    # It is put back only afterwards, since an interrupt would leave it half updated.
    table = vars(_thread).pop("table", None)
    if not table or table.tokenizer != tokenizer or not table.has_room(len(words), len(data)):
        table = _Table(tokenizer, max(_WORDS, 2 * len(words)), max(_BYTES, 2 * len(data)))
    found = table.look_up(data, bounds)
    _thread.table = table
    return found


class _Table:
    """The words that were met so far, with their texts and tokens in Arrow's layout."""

    def __init__(self, tokenizer: Tokenizer, words: int, size: int) -> None:
        self.tokenizer, self._count = tokenizer, 0
        self._slots = np.full(1 << words.bit_length(), -1, np.int32)
        self._keys, self._key_offsets = np.empty(size, np.uint8), np.zeros(words + 1, np.int32)
        self._texts, self._tokens, self._token_bounds = _Strings(), _Strings(), array("i", [0])

    def has_room(self, words: int, size: int) -> bool:
        used = int(self._key_offsets[self._count])
        return self._count + words < len(self._key_offsets) and used + size <= len(self._keys)

    def look_up(self, data: np.ndarray, offsets: np.ndarray) -> tuple[pa.Array, pa.ListArray]:
        from semdist.corpus.kernels.interning import intern

        ids, known = np.empty(len(offsets) - 1, np.int32), self._count
        self._count = intern(data, offsets, self._slots, self._keys, self._key_offsets, known, ids)
        if self._count > known:
            buffers = pa.py_buffer(self._key_offsets[known:]), pa.py_buffer(self._keys)
            new = pa.StringArray.from_buffers(self._count - known, *buffers)
            leaves = read_leaves(new.to_numpy(zero_copy_only=False).tolist(), self.tokenizer)
            self._texts.extend([text for text, _ in leaves])
            self._tokens.extend([token for _, tokens in leaves for token in tokens])
            _extend(self._token_bounds, [len(tokens) for _, tokens in leaves])
        bounds = np.frombuffer(self._token_bounds, np.int32)
        tokens, indices = pa.ListArray.from_arrays(bounds, self._tokens.view()), pa.array(ids)
        return self._texts.view().take(indices), tokens.take(indices)


class _Strings:
    """A list of strings that grows in place, while no `view` of it is alive."""

    def __init__(self) -> None:
        self._offsets, self._data = array("i", [0]), bytearray()

    def extend(self, strings: list[str]) -> None:
        encoded = [string.encode() for string in strings]
        self._data += b"".join(encoded)
        _extend(self._offsets, list(map(len, encoded)))

    def view(self) -> pa.StringArray:
        buffers = pa.py_buffer(self._offsets), pa.py_buffer(self._data)
        return pa.StringArray.from_buffers(len(self._offsets) - 1, *buffers)


def _extend(bounds: "array[int]", lengths: list[int]) -> None:
    bounds.extend(accumulate(lengths, initial=bounds.pop()))
