"""Word analogies, answered by 3CosAdd among the most frequent words."""

from collections.abc import Callable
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
from semdist.store.matrix import Matrix, Rows, dense
from semdist.vectors.rows import lengths, unit

# The cosines of the questions' words with a block of candidates, and the sums that stay in cache.
BLOCK_CELLS = 2**23
_BATCH_CELLS = 2**16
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
    times, width = _products_with(unit(matrix.take(words)))
    step = max(1, BLOCK_CELLS // max(len(words), width))
    for first, part in matrix.blocks():
        stop = min(first + part.shape[0], candidates)
        for start in range(first, stop, step):
            block = part[start - first : min(start + step, stop) - first]
            cosines = times(unit(block))
            # Infinities rule out a question's own words, and those without a direction.
            added, taken = cosines, cosines.copy()
            added[:, lengths(block) == 0] = -np.inf
            asked = np.flatnonzero((words >= start) & (words < start + block.shape[0]))
            added[asked, words[asked] - start], taken[asked, words[asked] - start] = -np.inf, np.inf
            batch = max(1, _BATCH_CELLS // block.shape[0])
            for at in range(0, len(questions), batch):
                a, b, c = word_of[at : at + batch].T
                totals = added[b]
                totals -= taken[a]
                totals += added[c]
                found = totals.argmax(axis=1)
                scores = totals[np.arange(len(found)), found]
                better = np.flatnonzero(scores > best[at : at + batch])
                answers[at + better], best[at + better] = start + found[better], scores[better]
        if stop == candidates:
            break
    return answers


def _products_with(queries: Rows) -> tuple[Callable[[Rows], np.ndarray], int]:
    """What gives (queries, rows) for some rows, and how many of their columns it makes dense.

    The fullest columns of a sparse space have nearly all the work, and BLAS does that far faster
    than a product of two sparse matrices.
    """
    if isinstance(queries, np.ndarray):
        return lambda rows: queries @ rows.T, 0
    uses = np.bincount(queries.indices, minlength=queries.shape[1])
    fullest = np.sort(np.argsort(-uses, kind="stable")[: BLOCK_CELLS // queries.shape[0]])
    head, tail = queries[:, fullest].toarray(), queries.copy()
    tail.data[np.isin(tail.indices, fullest)] = 0
    tail.eliminate_zeros()
    tail = tail.T.tocsr()
    return lambda rows: head @ dense(rows[:, fullest]).T + dense(rows @ tail).T, len(fullest)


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
        rows = items[_WORDS].map(found.__getitem__).to_numpy()
        asked = (rows >= 0).all(axis=1)
        predictions = np.full(len(items), np.nan)
        predictions[asked] = self.answer(space, rows[asked, :3]) == rows[asked, 3]
        return predictions

    def words(self, items: pd.DataFrame) -> set[str]:
        """Those of all questions and answers."""
        return set(items[_WORDS].to_numpy().flat)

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
