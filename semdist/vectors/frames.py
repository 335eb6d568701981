"""The table of a search's answers, which takes as long to make as a small search does to run."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# pandas 3 can take a table's columns as they are. Earlier versions have no public way to.
_TAKES_BLOCKS = int(pd.__version__.partition(".")[0]) >= 3
if _TAKES_BLOCKS:
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

_FIRST, _SECOND = np.array([0]), np.array([1])
_STRING = pa.large_string()


@cache
def _header() -> tuple[pd.Index, Any]:
    """The names of the columns, and pandas's type for text if that is held by Arrow."""
    names = pd.Index(["word", "similarity"])
    is_arrow = _TAKES_BLOCKS and getattr(names.dtype, "storage", "") == "pyarrow"
    return names, names.dtype if is_arrow else None


def nearest_words(words: list[str], scores: np.ndarray) -> pd.DataFrame:
    """`pd.DataFrame({"word": words, "similarity": scores})`, several times as fast."""
    names, text = _header()
    if text is None or not words:
        return pd.DataFrame({"word": words, "similarity": scores})
    column = pd.arrays.ArrowStringArray(pa.array(words, _STRING), dtype=text)  # type: ignore[call-arg]
    blocks = [(column, _FIRST), (scores[None], _SECOND)]
    index = pd.RangeIndex.from_range(range(len(words)))
    # Arrow's arrays never change, so a view of the names is as good as a copy.
    return create_dataframe_from_blocks(blocks, index, names.view())
