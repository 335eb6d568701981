"""Word frequencies, from the vocabulary's table of all the training text's words."""

from bisect import bisect_right

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.store.artifact import Artifact
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.columns import cell_text, cells, is_batch
from semdist.vectors.lexicon import require_text


def typed_word(cell: object) -> str:
    """A cell's text, or nothing if it is no text."""
    try:
        return cell_text(cell)
    except SemdistError:
        return ""


def token_counts(vocabulary: Artifact, tokens: list[str]) -> dict[str, int]:
    """How often each of some tokens occurs in the training text, if it does."""
    return {token: count for token, (count, _) in _stored(vocabulary, tokens).items() if count}


def _stored(vocabulary: Artifact, tokens: list[str]) -> dict[str, tuple[int, int]]:
    """The count and the number of documents of those tokens that occur."""
    spellings, found = sorted(set(tokens)), {}
    for part in {bisect_right(vocabulary.info["bounds"], word) for word in spellings}:
        name = f"frequencies/{part:05}.parquet"
        rows = vocabulary.folder.read_rows(name, [("word", "in", spellings)]).to_pylist()
        found.update({row["word"]: (row["count"], row["documents"]) for row in rows})
    return found


def frequencies(vocabulary: Artifact, query: object) -> pd.DataFrame:
    """A phrase gets missing values, since only the corpus itself can tell its frequency."""
    if not is_batch(query):
        require_text(query)
    index, (given,) = cells(query if is_batch(query) else [query])
    words = list(map(typed_word, given))
    tokenizer = Tokenizer.stored(vocabulary.info["tokenizer"])
    tokens = [" ".join(tokenizer.tokens(word)) for word in words]
    found = _stored(vocabulary, [*words, *tokens])

    def look_up(word: str, token: str) -> tuple[float, float]:
        # The tokeniser drops punctuation, so that a lone mark is a word which never occurs.
        if word in found or (word and " " not in token):
            return found.get(word, found.get(token, (0, 0)))
        if not word and not is_batch(query):
            raise SemdistError("An empty text has no frequency.")
        return np.nan, np.nan

    pairs = list(map(look_up, words, tokens))
    counts, documents = np.array(pairs, None if pairs else np.int64).reshape(-1, 2).T
    per_million = counts * 1e6 / vocabulary.info["words"]
    columns = {
        "word": given,
        "count": counts,
        "per_million": per_million,
        "zipf": np.log10(np.where(counts > 0, per_million, np.nan)) + 3,
        "documents": documents,
    }
    return pd.DataFrame(columns, index)
