"""The sample that `max_units` takes: the texts with the lowest hashes."""

import hashlib
from collections import Counter

import numpy as np
import pyarrow as pa

from semdist.composed.sources import Listed, Sentences
from semdist.pipeline.job import Task


def _hashes(salt: str, texts: pa.ChunkedArray) -> np.ndarray:
    """A number for each text that more text elsewhere does not change. Repeats get their own."""
    seen: Counter[str] = Counter()
    digests = []
    for text in texts.to_pylist():
        seen[text] += 1
        digests.append(
            hashlib.blake2b(f"{salt} {seen[text]} {text}".encode(), digest_size=8).digest()
        )
    return np.frombuffer(b"".join(digests), "<u8")


def write_hashes(task: Task, source: Sentences | Listed) -> None:
    task.scratch.write_array(f"hashes-{task.index}.npy", _hashes(source.salt, source.texts()))


def read_hashes(task: Task, source: int) -> np.ndarray:
    return task.scratch.read_array(f"hashes-{source}.npy")


def find_limit(size: int, task: Task, sources: int) -> int | None:
    """The hash below which `size` units lie; None if there are no more than that."""
    lowest = np.empty(0, np.uint64)
    for index in range(sources):
        hashes = read_hashes(task, index)
        if len(lowest) > size:
            hashes = hashes[hashes < lowest[size]]
        lowest = np.sort(np.concatenate([lowest, hashes]), kind="stable")[: size + 1]
    return int(lowest[size]) if len(lowest) > size else None
