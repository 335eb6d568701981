"""An artifact's table of words: a row for each word, in the order of the ids or of the vectors.

Every such table has the column `word`. docs/store.md lists the others, by kind of artifact.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from semdist.store.artifact import Artifact
from semdist.store.folder import Folder

WORDS_FILE = "words.parquet"


def write_word_table(folder: Folder, table: pa.Table) -> None:
    folder.write_table(WORDS_FILE, table)


def read_word_table(folder: Folder, *columns: str) -> pa.Table:
    """These columns, or all of them if none is named."""
    return folder.read_table(WORDS_FILE, list(columns) or None)


def read_words(folder: Folder) -> pa.Array:
    return read_word_table(folder, "word")["word"].combine_chunks()


def read_column(folder: Folder, column: str) -> np.ndarray:
    """A column of numbers or flags, such as `count` or `content`."""
    return read_word_table(folder, column)[column].to_numpy()


def all_counts(vocabulary: Artifact) -> Iterator[pa.Table]:
    """Part by part, each `word` of the training text with its `count`, however rare it is."""
    for part in range(len(vocabulary.info["bounds"]) + 1):
        yield vocabulary.folder.read_table(f"frequencies/{part:05}.parquet", ["word", "count"])
