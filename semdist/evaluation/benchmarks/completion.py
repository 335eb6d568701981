"""Sentence completion: which of five words fills a gap best."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.composition.phrase import Text
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import Benchmark, DataFile, pins
from semdist.evaluation.metrics import accuracy_score
from semdist.evaluation.scores import Score
from semdist.files.access import decode
from semdist.language.model import Predictor
from semdist.language.surprisal import Count
from semdist.spaces.space import Space
from semdist.text.tokenizer import Tokenizer

_LETTERS = "abcde"
_LINE = re.compile(r"\s*(\d+)([a-eA-E])\)(.*)\[([^\]]+)\](.*)")
# Scores that differ only by rounding are a tie.
_TIE = 1e-9


@dataclass(frozen=True)
class Completion(Benchmark):
    """Sentences with a gap, and five candidates for it.

    A question is covered if the model can score all five. A tie shares the credit.
    An item has the words `before` and `after` its gap, its `candidates`, and the `answer`'s index.
    """

    composes: ClassVar[bool] = True
    task_items: ClassVar[int] = 130
    text_columns: ClassVar[tuple[str, ...]] = ("before", "after")

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        questions, answers = map(_read_lines, files)
        rows = []
        for number, lines in sorted(questions.items()):
            if sorted(lines) != list(_LETTERS):
                raise SemdistError(f"{files[0].url}: question {number} needs the lines a to e.")
            if len(answers.get(number, {})) != 1:
                raise SemdistError(f"{files[1].url}: question {number} needs one answer.")
            before, _, after = lines["a"]
            candidates = [lines[letter][1] for letter in _LETTERS]
            (answer,) = answers[number]
            rows.append((str(number), before, after, candidates, _LETTERS.index(answer)))
        items = pd.DataFrame(rows, columns=["item", "before", "after", "candidates", "answer"])
        return items.assign(dev=np.arange(len(items)) < len(items) // 2)

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        """The candidate that is most like the rest of the sentence, composed."""
        assert composer
        tokens = space.lexicon.tokenizer.tokens
        rests = [Text(tokens(text)) for text in items["before"] + " " + items["after"]]
        words = [Text(tokens(word)) for candidates in items["candidates"] for word in candidates]
        cosines = composer.similarities(words, [rest for rest in rests for _ in _LETTERS])
        cosines[[bool(composer.unknown(word)) for word in words]] = np.nan
        return _credit(items, cosines)

    def choose(
        self, items: pd.DataFrame, cosines: Callable[[list[str], list[str]], np.ndarray]
    ) -> np.ndarray:
        """As `predict`, for a model that takes texts as they are written. cosines: row by row."""
        rests = (items["before"] + " " + items["after"]).str.strip().repeat(len(_LETTERS))
        return _credit(items, cosines(items["candidates"].explode().tolist(), rests.tolist()))

    def complete(self, items: pd.DataFrame, model: Predictor, count: Count) -> np.ndarray:
        """As `predict`, for a language model: the candidate that makes the likeliest sentence.

        A candidate outside its vocabulary has the probability of <UNK>, times its share of the
        training words that were read as <UNK>. count: gives words' counts in the training text.
        """
        tokens = Tokenizer.stored(model.artifact.info["tokenizer"]).tokens
        candidates = [[tokens(word) for word in five] for five in items["candidates"]]
        counts = count([token for five in candidates for word in five for token in word])
        known = set(model.words.table["word"].to_pylist())
        unknown = model.words.counts[model.words.unknown]
        covered = [all(word and counts.keys() >= set(word) for word in five) for five in candidates]
        sentences, shares = [], []
        for index in np.flatnonzero(covered):
            before, after = tokens(items["before"].iloc[index]), tokens(items["after"].iloc[index])
            for word in candidates[index]:
                sentences.append([*before, *word, *after])
                shares.append(sum(np.log(counts[t] / unknown) for t in word if t not in known))
        text = model.words.text(sentences)
        scores = np.full(len(items) * len(_LETTERS), np.nan)
        likelihoods = np.add.reduceat(np.log(model.score(text)), text.bounds[:-1])
        scores[np.repeat(covered, len(_LETTERS))] = likelihoods + shares
        return _credit(items, scores)

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"dev": items["dev"].to_numpy(), "test": ~items["dev"].to_numpy()}

    def score_subset(self, subset: str, items: pd.DataFrame, predictions: np.ndarray) -> Score:
        return accuracy_score(subset, predictions)


def _read_lines(file: DataFile) -> dict[int, dict[str, tuple[str, str, str]]]:
    """By question and letter: the words before the brackets, in them, and after them."""
    questions: dict[int, dict[str, tuple[str, str, str]]] = {}
    for number, line in enumerate(re.split(r"\r*\n|\r", decode(file.url, file.data)), 1):
        if match := _LINE.fullmatch(line):
            before, word, after = (part.strip() for part in match.groups()[2:])
            questions.setdefault(int(match[1]), {})[match[2].lower()] = before, word, after
        elif line.strip() and questions:
            raise SemdistError(
                f"{file.url}, line {number}: expected a line like '1a) We took no [pains] to hide "
                f"it .', not {line.strip()!r}."
            )
    if not questions:
        raise SemdistError(f"{file.url} has no line like '1a) We took no [pains] to hide it .'")
    return questions


def _credit(items: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    scores = scores.reshape(len(items), len(_LETTERS))
    best = scores >= scores.max(axis=1, keepdims=True) - _TIE
    right = best[np.arange(len(items)), items["answer"].to_numpy()]
    return right / np.where(best.any(axis=1), best.sum(axis=1), np.nan)


_SOURCE = (
    "https://raw.githubusercontent.com/tianran/vecdcs/481dcbea42ff3f77a5ec647e63e47188a4c0d84c/"
    "acl2016_eval/sentence_completion/MSR_Sentence_Completion_Challenge_V1/Data"
)
# Zweig and Burges (2011)
MSR = Completion(
    pins(
        _SOURCE,
        {
            "Holmes.machine_format.questions.txt": (
                "c60b3e46429e29a028bc94f6b974848a19170ab9176907a0991ffb29ff837ae8"
            ),
            "Holmes.machine_format.answers.txt": (
                "f36470289b08dc0d95a0d30e71b0b6904dc2fc2f5a4e058b680601170bf391e3"
            ),
        },
    )
)
