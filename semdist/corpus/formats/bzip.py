"""Decompressing a bz2 file from any of its blocks.

A block holds up to 900 kB and depends on no other. It starts at any bit, with a 48-bit mark, and
carries a checksum of its content. Another mark ends each stream. So a single stream and many
streams are cut alike, and no index is needed.

indexed_bzip2 decodes several times as fast as libbz2, but is given only one block at a time. Given
a file, it takes a stream whose header is damaged for trailing bytes, and drops all that follows.
"""

import atexit
import bz2
import io
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import BinaryIO

import indexed_bzip2
import numpy as np

_BLOCK, _END = 0x314159265359, 0x177245385090
_MARK_BITS, _CHECKSUM_BITS = 48, 32
_WINDOW_BYTES = 1 << 16
# Even random bytes compress to about 905 kB a block.
_MAX_BLOCK_BYTES = 1 << 21
# A mark's bits may occur inside a block by chance, about once in 30 TB.
_MAX_FALSE_MARKS = 2
_NEXT_STREAM = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)|\Z")
# Wherever a mark starts, one of the file's pairs of bytes starts in its first 16 bits. By the value
# of such a pair: the marks that it may be part of, and how many of their bits come before it.
_CLUES: dict[int, list[tuple[int, int]]] = defaultdict(list)
for _kind, _before in product((_BLOCK, _END), range(16)):
    _CLUES[_kind >> _MARK_BITS - 16 - _before & 0xFFFF].append((_kind, _before))
_IS_CLUE = np.zeros(1 << 16, bool)
_IS_CLUE[list(_CLUES)] = True

# indexed_bzip2 aborts the process if Python exits while a daemon thread is in it, so the exit waits
# for that block. So does a fork, whose child could otherwise never take the lock.
_DECODING = threading.RLock()
atexit.register(_DECODING.acquire)
os.register_at_fork(
    before=_DECODING.acquire, after_in_parent=_DECODING.release, after_in_child=_DECODING.release
)


def blocks(raw: BinaryIO, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield each block from the byte `start`, where `raw` stands: its first byte and its content.

    Raises OSError for damage, but for that of a block at the very start, which cannot
    be told from a false mark. Whoever reads the block before that one finds it out.
    """
    scan = _Scan(raw, start)
    if not start and (scan.mark(0) or (0, 0))[0] != 8 * len(b"BZh9"):
        raise _Damage("its first bz2 block is damaged")
    unproven = _MAX_FALSE_MARKS if start else 0
    # The checksum of the stream's blocks so far, if it was read from its start.
    combined = None if start else 0
    while mark := scan.mark(0):
        bit, kind = mark
        try:
            content, used = (b"", _end(scan, bit, combined)) if kind == _END else _block(scan, bit)
        except _Damage:
            if not unproven:
                raise
            unproven, used = unproven - 1, 1
        else:
            if kind == _END:
                combined = 0
            else:
                if combined is not None:
                    rotated = (combined << 1 | combined >> 31) & 0xFFFFFFFF
                    combined = rotated ^ scan.bits(bit + _MARK_BITS, _CHECKSUM_BITS)
                yield bit // 8, content
            unproven = 0
        scan.advance(used)


class _Damage(OSError):
    pass


def _block(scan: "_Scan", bit: int) -> tuple[bytes, int]:
    """A block's content, by way of a stream that holds it alone, and the marks that it spans."""
    for used in range(1, _MAX_FALSE_MARKS + 2):
        if not (following := scan.mark(used)):
            break
        size = following[0] - bit
        if size < _MARK_BITS + _CHECKSUM_BITS:
            continue
        # The checksum of a stream of one block is that block's.
        ending = _END << _CHECKSUM_BITS | scan.bits(bit + _MARK_BITS, _CHECKSUM_BITS)
        whole, rest = divmod(size, 8)
        ending |= scan.bits(bit + 8 * whole, rest) << _MARK_BITS + _CHECKSUM_BITS
        rest += _MARK_BITS + _CHECKSUM_BITS
        stream = b"BZh9" + scan.shifted(bit, whole) + (ending << -rest % 8).to_bytes(-(-rest // 8))
        try:
            # indexed_bzip2 lacks the randomised blocks of old compressors, such as Hadoop's.
            if scan.bits(bit + _MARK_BITS + _CHECKSUM_BITS, 1):
                return bz2.decompress(stream), used
            with _DECODING, indexed_bzip2.open(io.BytesIO(stream), parallelization=1) as decoded:
                return decoded.read(), used
        except (OSError, RuntimeError, ValueError):
            continue
    raise _Damage(f"the bz2 block at byte {bit // 8:,} is damaged")


def _end(scan: "_Scan", bit: int, combined: int | None) -> int:
    """Check a stream's checksum, and that the file ends with it or another follows at once."""
    after = -(-(bit + _MARK_BITS + _CHECKSUM_BITS) // 8)
    following = scan.take(after - 1, 11)
    ends_well = following and _NEXT_STREAM.match(following, 1)
    if not ends_well or combined not in (None, scan.bits(bit + _MARK_BITS, _CHECKSUM_BITS)):
        raise _Damage(f"the bz2 stream that ends at byte {after:,} is damaged")
    return 1


class _Scan:
    """The marks of a file from some byte on, and its bytes from the first of those marks."""

    def __init__(self, raw: BinaryIO, start: int) -> None:
        self._raw, self._start, self._data = raw, start, b""
        self._marks: list[tuple[int, int]] = []

    def mark(self, index: int) -> tuple[int, int] | None:
        """The bit at which a coming mark starts, and which one it is."""
        while len(self._marks) <= index:
            if len(self._data) > (index + 1) * _MAX_BLOCK_BYTES + _WINDOW_BYTES:
                raise OSError(f"no bz2 block follows byte {self._start:,}")
            if not self._read():
                return None
        return self._marks[index]

    def advance(self, marks: int) -> None:
        passed = self._marks[marks - 1][0] // 8 - self._start
        del self._marks[:marks]
        self._start, self._data = self._start + passed, self._data[passed:]

    def take(self, start: int, size: int) -> bytes:
        while len(self._data) < start - self._start + size and self._read():
            pass
        return self._data[start - self._start : start - self._start + size]

    def bits(self, bit: int, size: int) -> int:
        end = bit + size
        data = self._data[bit // 8 - self._start : -(-end // 8) - self._start]
        return int.from_bytes(data) >> -end % 8 & (1 << size) - 1

    def shifted(self, bit: int, size: int) -> bytes:
        """`size` bytes from any bit on."""
        pairs = np.ndarray(size, ">u2", self._data, bit // 8 - self._start, strides=(1,))
        return (pairs >> 8 - bit % 8).astype(np.uint8).tobytes()

    def _read(self) -> bool:
        seen = len(self._data)
        self._data = data = self._data + self._raw.read(_WINDOW_BYTES)
        found = []
        first = max(seen - 6, 0)
        pairs = np.frombuffer(data, ">u2", (len(data) - first) // 2, first)
        for index in np.flatnonzero(_IS_CLUE.take(pairs)).tolist():
            for kind, before in _CLUES[int(pairs[index])]:
                start = 8 * (first + 2 * index) - before
                bit, end = 8 * self._start + start, start + _MARK_BITS
                is_new = start >= 0 and 8 * seen < end <= 8 * len(data)
                if is_new and self.bits(bit, _MARK_BITS) == kind:
                    found.append((bit, kind))
        self._marks += sorted(found)
        return len(data) > seen
