"""What a space shows of itself in a notebook."""

from collections.abc import Sequence

import numpy as np

from semdist.files.html import render
from semdist.vectors.words import WordVectors


def space_html(space: WordVectors) -> str:
    samples = neighbors_by_word(space, sample_words(space.words, 5))
    return render("space", space=space, samples=samples)


def sample_words(words: Sequence[str], count: int) -> list[str]:
    """A few words from a list by frequency: neither the commonest, if it is long, nor rare ones."""
    last = min(len(words), 3000)
    ranks = np.geomspace(max(1, last / 15), max(1, last), count).astype(int) - 1
    return [words[rank] for rank in np.unique(ranks)] if words else []


def neighbors_by_word(space: WordVectors, words: list[str], k: int = 8) -> dict[str, list[str]]:
    """The neighbours of those `words` that have any."""
    if space.artifact.folder.is_left_out("vectors/"):
        return {}
    asked = {w: row for w in words if (row := space.lexicon.find(w)) >= 0 and space[w].any()}
    rows = list(asked.values())
    found = space.search.nearest_each(space.matrix.take(rows), k, [[row] for row in rows])
    return {
        word: [space.words[row] for row in nearest]
        for query, word in enumerate(asked)
        if len(nearest := found.rows[found.queries == query])
    }
