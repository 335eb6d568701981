"""Sentences' lemmas, tags and dependencies, carried over from their words to their tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

NO_SUCH_HEAD = "a head is not a word of the sentence"
CYCLE = "its heads form a cycle"


class Words(NamedTuple):
    """The words of some sentences, as a treebank or a parser has them.

    starts, ends: the range of the tokens that overlap each. lemmas: a list of tokens for each.
    heads: the index of each one's head, or -1 for a root. All indices run on over the sentences.
    """

    starts: np.ndarray
    ends: np.ndarray
    lemmas: pa.ListArray
    tags: pa.Array
    heads: np.ndarray
    relations: pa.Array


def levels(heads: np.ndarray) -> np.ndarray:
    """Each word's distance from a root, or -1 if its heads lead into a cycle."""
    # Each round doubles the steps taken. The last entry, which -1 selects, is above every root.
    above = np.append(heads, -1)
    steps = (above >= 0).astype(np.int64)
    for _ in range(len(heads).bit_length()):
        if above.max() < 0:
            break
        steps, above = steps + steps[above], above[above]
    return np.where(above < 0, steps, -1)[:-1]


def require_trees(heads: Sequence[int]) -> None:
    """Raises ValueError unless one sentence's heads make trees."""
    if not all(-1 <= head < len(heads) for head in heads):
        raise ValueError(NO_SUCH_HEAD)
    in_order = all(head < word for word, head in enumerate(heads))
    if not in_order and levels(np.array(heads, np.int64)).min() < 0:
        raise ValueError(CYCLE)


def annotations(tokens: pa.ListArray, words: Words) -> dict[str, pa.ListArray]:
    """The columns `lemmas`, `tags`, `heads` and `relations`, for words whose heads make trees.

    A token of several words stands for the one nearest the root. Of a word's several tokens the
    first stands for it, and the others are `goeswith`. The dependents of a word without a token
    pass to its head.
    """
    bounds, flat = tokens.offsets.to_numpy(), tokens.values
    count, sizes = len(words.heads), np.maximum(words.ends - words.starts, 0)
    # Every pair of a word and a token that overlap. The word -1 stands for none.
    pair_words = np.repeat(np.arange(count), sizes)
    pair_tokens = np.arange(len(pair_words)) + (words.starts + sizes - sizes.cumsum())[pair_words]
    overlaps = np.bincount(pair_tokens, minlength=len(flat))
    nearest = np.full(len(flat), count * count)
    np.minimum.at(nearest, pair_tokens, levels(words.heads)[pair_words] * count + pair_words)
    owners = np.where(overlaps > 0, nearest % max(count, 1), -1)
    starts, sizes, heads = (np.append(a, -1) for a in (words.starts, sizes, words.heads))

    # The word that stands for each: itself, or else its nearest ancestor with a token.
    stand_ins = np.where(sizes > 0, np.arange(count + 1), heads)
    for _ in range(count.bit_length()):
        stand_ins = stand_ins[stand_ins]
    places = np.arange(len(flat)) - starts[owners]
    token_heads = starts[np.where(places == 0, stand_ins[heads[owners]], owners)]
    sentence_starts = np.repeat(bounds[:-1], np.diff(bounds))

    lemma_bounds = words.lemmas.offsets.to_numpy()
    has_lemma = (overlaps == 1) & (np.append(np.diff(lemma_bounds), 0) == sizes)[owners]
    lemmas = np.where(has_lemma, len(flat) + lemma_bounds[owners] + places, np.arange(len(flat)))
    relations = pa.concat_arrays([words.relations, pa.array(["goeswith"], pa.string())])
    values = {
        "lemmas": pa.concat_arrays([flat, words.lemmas.values]).take(lemmas),
        "tags": words.tags.take(pa.array(owners, mask=owners < 0)),
        "heads": pa.array(np.maximum(token_heads - sentence_starts, -1).astype(np.int32)),
        "relations": relations.take(pa.array(np.where(places, count, owners), mask=owners < 0)),
    }
    return {name: pa.ListArray.from_arrays(tokens.offsets, v) for name, v in values.items()}
