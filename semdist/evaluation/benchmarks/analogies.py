"""Word analogies, answered by 3CosAdd among the most frequent words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.evaluation.benchmark import Benchmark, DataFile, Pin, item_ids, pins
from semdist.evaluation.metrics import accuracy_score
from semdist.evaluation.scores import Score
from semdist.evaluation.words import find_rows
from semdist.spaces.space import Space
from semdist.store.matrix import Matrix, Rows
from semdist.vectors.rows import lengths, unit

# The cosines of the questions' words with a block of candidates, and the sums that stay in cache.
BLOCK_CELLS = 2**22
_BATCH_CELLS = 2**17
# So many candidates share one upper bound.
_RUN = 32
# The questions' words are made dense in the columns that over this share of them have.
_FULL, _FULL_CELLS = 0.08, 2**23
_WORDS = ["a", "b", "c", "answer"]
_PARTS_OF_SPEECH = {"JJ": "adjectives", "NN": "nouns", "VB": "verbs"}


def solve(matrix: Matrix, questions: np.ndarray, candidates: int) -> np.ndarray:
    """For rows (a, b, c), the other row below `candidates` that is nearest to b − a + c, or -1.

    Questions share few words, so each word's cosines are computed once and then added.
    """
    answers, best = np.full(len(questions), -1), np.full(len(questions), -np.inf, np.float32)
    if not len(questions):
        return answers
    words, word_of = np.unique(questions, return_inverse=True)
    pairs, pair_of = np.unique(word_of[:, :2] @ [len(words), 1], return_inverse=True)
    a, b = np.divmod(pairs, len(words))
    cosines_with = _cosines_with(unit(matrix.take(words)))
    step = max(1, BLOCK_CELLS // max(len(words), len(pairs)))
    for start, block in _blocks(matrix, candidates, step):
        size = block.shape[0]
        # Infinities rule out a question's own words, and those without a direction.
        cosines = np.full((len(words), -(-size // _RUN) * _RUN), -np.inf, np.float32)
        cosines[:, :size], length = cosines_with(block)
        cosines[:, np.flatnonzero(length == 0)] = -np.inf
        asked = np.flatnonzero((words >= start) & (words < start + size))
        cosines[asked, words[asked] - start] = -np.inf
        taken = cosines[a]
        taken[taken == -np.inf] = np.inf
        for better, found in _improve(best, cosines[b] - taken, pair_of, cosines, word_of[:, 2]):
            answers[better] = start + found
    return answers


def _blocks(matrix: Matrix, rows: int, step: int) -> Iterator[tuple[int, Rows]]:
    """The first `rows`, at most `step` at a time, with the number of each block's first."""
    for index, first in enumerate(matrix.starts[:-1][matrix.starts[:-1] < rows].tolist()):
        part = matrix.part(index)
        stop = min(part.shape[0], rows - first)
        for start in range(0, stop, step):
            yield first + start, part[start : min(start + step, stop)]


def _improve(
    best: np.ndarray, x: np.ndarray, x_of: np.ndarray, y: np.ndarray, y_of: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Raise each of `best` to the maximum of x[x_of] + y[y_of]. Yields which rose, and where.

    No sum in a run of columns exceeds that of its two maxima, so few runs need to be added up.
    """
    x, y = (rows.reshape(len(rows), -1, _RUN) for rows in (x, y))
    x_tops, y_tops = _tops(x), _tops(y)
    batch = max(1, _BATCH_CELLS // max(x.shape[1:]))
    for at in range(0, len(best), batch):
        i, j, floors = x_of[at : at + batch], y_of[at : at + batch], best[at : at + batch]
        bounds = x_tops[i] + y_tops[j]
        runs = bounds.argmax(axis=1)
        reached = np.maximum(floors, _tops(x[i, runs] + y[j, runs]))
        rows, runs = np.divmod(np.flatnonzero(bounds >= reached[:, None]), bounds.shape[1])
        bounds[rows, runs] = _tops(x[i[rows], runs] + y[j[rows], runs])
        better = np.flatnonzero(bounds.max(axis=1) > floors)
        runs = bounds[better].argmax(axis=1)
        floors[better] = bounds[better, runs]
        yield at + better, runs * _RUN + (x[i[better], runs] + y[j[better], runs]).argmax(axis=1)


def _tops(runs: np.ndarray) -> np.ndarray:
    """`runs.max(axis=-1)`, in a third of the time that it takes over so short an axis."""
    starts = np.arange(0, runs.size, _RUN)
    return np.maximum.reduceat(runs.ravel(), starts).reshape(runs.shape[:-1])


def _cosines_with(queries: Rows) -> Callable[[Rows], tuple[np.ndarray, np.ndarray]]:
    """What gives the cosines (queries, rows) of some rows with unit queries, and their lengths."""
    if isinstance(queries, np.ndarray):
        return lambda rows: (queries @ unit(rows).T, lengths(rows))
    from semdist.evaluation.kernels import split_product
    from semdist.spaces.kernels.svd import add_product, from_strips, to_strips

    count, tail = queries.shape[0], queries.T.tocsr()
    uses = np.diff(tail.indptr)
    full = np.argsort(-uses, kind="stable")[: _FULL_CELLS // count]
    full = np.sort(full[uses[full] > _FULL * count])
    places, strips = np.full(len(uses), -1, np.int32), to_strips(tail[full].toarray())
    places[full] = np.arange(len(full))

    def cosines(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        arrays, out = _arrays(rows), np.zeros((rows.shape[0], count), np.float32)
        head = tuple(map(np.zeros_like, arrays))
        length = split_product(arrays, places, _arrays(tail), head, out)
        add_product(sums := to_strips(out), *head, strips)
        return from_strips(sums, count).T, length

    return cosines


def _arrays(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ends, columns = (np.asarray(a, np.int32).view(np.uint32) for a in (rows.indptr, rows.indices))
    return ends, columns, rows.data


@dataclass(frozen=True)
class Analogies(Benchmark):
    """Questions "a is to b as c is to what?", covered if all four words are candidates."""

    candidates: int | None = 30_000
    """How many of the most frequent words may be asked about, or given as answers; None for all."""

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        sections = []

        def question(fields: list[str]) -> tuple[str, ...] | None:
            fields = list(filter(None, fields))
            if fields[0].startswith(":"):
                sections.append("".join(fields).removeprefix(":").lower())
                return None
            if len(fields) != 4 or not sections:
                raise ValueError(fields)
            return sections[-1], *fields

        rows = files[0].rows(question, "four words under a ': section' line")
        items = pd.DataFrame(rows, columns=["section", *_WORDS])
        return items.assign(item=item_ids(map(" ".join, rows)))

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        """1 for a right answer and 0 for a wrong one."""
        found = self.find(space, self.words(items))
        rows = np.array([list(map(found.__getitem__, items[w].tolist())) for w in _WORDS], int).T
        asked = (rows >= 0).all(axis=1)
        predictions = np.full(len(items), np.nan)
        predictions[asked] = self.answer(space, rows[asked, :3]) == rows[asked, 3]
        return predictions

    def words(self, items: pd.DataFrame) -> set[str]:
        """Those of all questions and answers."""
        return {word for column in _WORDS for word in items[column].unique().tolist()}

    def find(self, space: Space, words: set[str]) -> dict[str, int]:
        """Each word's row; -1 unless it is a candidate with a direction."""
        distinct = list(words)
        rows = find_rows(space, distinct)
        rows[rows >= (self.candidates or np.inf)] = -1
        return dict(zip(distinct, rows.tolist(), strict=True))

    def answer(self, space: Space, questions: np.ndarray) -> np.ndarray:
        return solve(space.matrix, questions, self.candidates or len(space.matrix))

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        syntactic = items["section"].str.startswith("gram").to_numpy(bool)
        return {"semantic": ~syntactic, "syntactic": syntactic}

    def score_subset(self, subset: str, items: pd.DataFrame, predictions: np.ndarray) -> Score:
        return accuracy_score(subset, predictions)


@dataclass(frozen=True)
class MsrAnalogies(Analogies):
    """Analogies of inflection. A question's section is its pair of Penn tags, like "JJ_JJR"."""

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        def question(fields: list[str]) -> tuple[str, ...]:
            tags, a, b, c, answer = list(filter(None, fields))[-5:]
            if tags.upper()[:2] not in _PARTS_OF_SPEECH:
                raise ValueError(fields)
            return tags.upper(), a, b, c, answer

        columns = "type", *(f"w(ord)?[ _]?{n}" for n in (1, 2, 3)), "target|answer"
        rows = files[0].rows(question, "a type such as JJ_JJR, and four words", columns)
        items = pd.DataFrame(rows, columns=["section", *_WORDS])
        return items.assign(item=item_ids(map(" ".join, rows)))

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        tags = items["section"].str[:2].to_numpy()
        return {name: tags == tag for tag, name in _PARTS_OF_SPEECH.items()}


@dataclass(frozen=True)
class PhraseAnalogies(Analogies):
    """Analogies between names of several words, for spaces whose phrases were joined."""

    folder: ClassVar[str | None] = "google-analogy"

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        sections = items["section"]
        return {name: (sections == name).to_numpy(bool) for name in sections.unique()}


_WORD2VEC = (
    "https://raw.githubusercontent.com/tmikolov/word2vec/20c129af10659f7c50e86e3be406df663beff438"
)

# Mikolov, Chen, Corrado and Dean (2013)
GOOGLE = Analogies(
    pins(
        _WORD2VEC,
        {"questions-words.txt": "8c29b3332afc46f3fb8be04cb5297bf96f39aa7131272dff57869b4485b22a36"},
    )
)
# Mikolov, Yih and Zweig (2013)
MSR = MsrAnalogies(
    {
        "msr.csv": Pin(
            "https://raw.githubusercontent.com/vecto-ai/word-benchmarks/"
            "9b61d0e067e2e68af22160d09450f82d9544cd70/word-analogy/monolingual/en/msr.csv",
            "1f20d6f2ff22bcc6cb03148ac39c82cf9327befa4c15bb034a44ac91a74f1d44",
        )
    }
)
# Mikolov, Sutskever, Chen, Corrado and Dean (2013). Few names are among the 30,000 most frequent
# words, so every word is a candidate.
GOOGLE_PHRASES = PhraseAnalogies(
    pins(
        _WORD2VEC,
        {
            "questions-phrases.txt": (
                "55cfc0894d0fe6cf974d106da3e09b5fb2fa6125b6ddc633d06e298dc5aa7901"
            )
        },
    ),
    candidates=None,
)
