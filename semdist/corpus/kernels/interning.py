"""A hash table that numbers strings in the order in which it first meets them."""

import numpy as np

from semdist.kernels.compiling import kernel

# FNV-1a, 64 bits.
_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel()
def intern(
    data: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    key_offsets: np.ndarray,
    count: int,
    ids: np.ndarray,
) -> int:
    """Give `ids` each string's number, adding those that are new. Returns the table's new count.

    data, offsets: the strings, laid out as in Arrow. keys, key_offsets: likewise, the `count`
    strings of the table, with room for all the others. slots: -1 where free; a power of two long.
    """
    for string in range(ids.size):
        start, size = offsets[string], offsets[string + 1] - offsets[string]
        hashed = _BASIS
        for at in range(size):
            hashed = (hashed ^ data[start + at]) * _PRIME
        slot = np.int64(hashed >> np.uint64(32) ^ hashed) & slots.size - 1
        while slots[slot] >= 0:
            key, same = key_offsets[slots[slot]], 0
            if key_offsets[slots[slot] + 1] - key == size:
                while same < size and keys[key + same] == data[start + same]:
                    same += 1
                if same == size:
                    break
            slot = slot + 1 & slots.size - 1
        if slots[slot] < 0:
            key = key_offsets[count]
            for at in range(size):
                keys[key + at] = data[start + at]
            slots[slot], key_offsets[count + 1] = count, key + size
            count += 1
        ids[string] = slots[slot]
    return count
