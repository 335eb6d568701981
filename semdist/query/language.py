"""A stored language model, as a notebook sees it."""

import bz2
import gzip
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from semdist.corpus.shards import offsets_of
from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.files.locations import resolve
from semdist.language.arpa import arpa_chunks
from semdist.language.model import Predictor, open_predictor
from semdist.language.ngram import NgramPredictor
from semdist.language.sentences import END, UNKNOWN, Text, Words
from semdist.language.surprisal import word_surprisals
from semdist.language.syntactic import Parser
from semdist.query.stimuli import beside, read_stimuli
from semdist.registry import LANGUAGE_MODELS
from semdist.store.artifact import Artifact, Json
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.columns import cell_text, cells, is_batch
from semdist.vectors.export import created
from semdist.vectors.frequencies import token_counts
from semdist.vectors.lexicon import Lexicon, require_text
from semdist.vectors.search import require_count

Texts = str | Iterable[str]

# These do count, as the end of a sentence.
_STOPS = ".?!。？！।"
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
}


class LanguageModel:
    """The probability of each word, given those before it in its sentence.

    >>> model = semdist.open("store").language_model("trigram")
    >>> model.next_words("the chief operating", k=3)
    """

    def __init__(self, name: str, artifact: Artifact, vocabulary: Artifact) -> None:
        self.name = name
        self.artifact = artifact
        self._vocabulary = vocabulary

    @cached_property
    def predictor(self) -> Predictor:
        LANGUAGE_MODELS.warn_if_changed(self.artifact.settings)
        return open_predictor(self.artifact)

    def __repr__(self) -> str:
        return f"<LanguageModel {self.name}: {self.artifact.model_name}, {len(self.words):,} words>"

    @cached_property
    def words(self) -> list[str]:
        """Most frequent first, and then "<UNK>" and "</s>"."""
        return Words(self.artifact.folder).table["word"].to_pylist()

    @property
    def parameters(self) -> Json:
        """The settings in use, those that were tuned on the development text included."""
        return {**self.artifact.settings, **self.artifact.info.get("parameters", {})}

    @cached_property
    def lexicon(self) -> Lexicon:
        tokenizer = Tokenizer.stored(self.artifact.info["tokenizer"])
        return Lexicon(f"language model {self.name}", tuple(self.words), tokenizer)

    def probabilities(self, prefix: str | Sequence[str] = ()) -> np.ndarray:
        """float64, for each of `words`: that it comes next after this start of a sentence.

        prefix: a text, or a list of words. Unknown ones are read as "<UNK>", with a warning.

        >>> model.probabilities(["chief", "operating"])[model.words.index("officer")]
        """
        return self._following(prefix)

    def next_words(self, prefix: str | Sequence[str] = (), k: int = 10) -> pd.DataFrame:
        """The `k` likeliest next words, "</s>" included but not "<UNK>".

        Columns: word, probability, surprisal (in bits).
        """
        require_count(k)
        probabilities = self._following(prefix)
        order = np.argsort(-probabilities, kind="stable")
        best = order[order != self.predictor.words.unknown][:k]
        return pd.DataFrame(
            {
                "word": [self.words[row] for row in best],
                "probability": probabilities[best],
                "surprisal": -np.log2(probabilities[best]),
            }
        )

    def counts(self, tokens: list[str]) -> dict[str, int]:
        """How often each token occurs in the training text, if it does, in `words` or not."""
        return token_counts(self._vocabulary, tokens)

    def surprisal(
        self,
        texts: Texts | pd.DataFrame,
        *,
        text: Hashable = None,
        word: Hashable = None,
        by: Hashable | list[Hashable] = None,
        order: Hashable = None,
        entropy: bool = True,
    ) -> pd.DataFrame:
        """A row for each written word, which is each item of `text.split()`.

        Columns: text (its index, or its label in a Series), sentence and position (both within
        the text), word (as written), tokens, surprisal (in bits, summed over the tokens), unknown
        (it is not among `words`), estimated (it has its share of <UNK>, by its frequency), entropy
        (in bits, before the word) and dropped (its punctuation, which the model never saw).
        Surprisal is missing for a word that the corpus lacks, and for lone punctuation.

        A DataFrame keeps its columns and its index. Its column `text` has a text in each row. Or
        its column `word` has a word in each: rows that agree in the columns `by` are then read as
        one text, in the `order` of that column. Columns with the usual names need not be given.

        >>> model.surprisal(["The horse raced past the barn fell."])
        >>> model.surprisal(readings, word="word", by="item", order="zone")
        """
        columns = {"text": text, "word": word, "by": by, "order": order}
        if isinstance(texts, pd.DataFrame):
            stimuli = read_stimuli(texts, self.lexicon.tokenizer, **columns)
            measures = word_surprisals(self.predictor, self.counts, stimuli.texts, entropy)
            result = beside(texts, stimuli, measures, self.name)
        elif any(column is not None for column in columns.values()):
            raise SemdistError("`text`, `word`, `by` and `order` name the columns of a DataFrame.")
        else:
            index, listed = _column(texts)
            measures = word_surprisals(self.predictor, self.counts, listed, entropy)
            result = measures.assign(text=index.to_flat_index()[measures["text"].to_numpy()])
            if len(measures) > 2 and not measures["position"].any():
                warnings.warn(
                    "Each text is one word, which was read as the start of a sentence. To read "
                    "the words in context, pass their whole table, as a DataFrame.",
                    stacklevel=2,
                )
        if marks := [m for m in dict.fromkeys("".join(measures["dropped"])) if m not in _STOPS]:
            warnings.warn(
                f"{self.name} was trained without punctuation, so {' '.join(marks[:20])} had no "
                "effect on any surprisal. The column `dropped` shows where they stood.",
                stacklevel=2,
            )
        return result

    def perplexity(self, texts: Texts) -> float:
        """Over every token and each sentence's end, with unknown words as "<UNK>"."""
        read = self.lexicon.tokenizer.sentences(_column(texts)[1])
        sentences = [line.split() for line in read.tokens.split("\n")[:-1]]
        if not sentences:
            raise SemdistError("These texts have no words, and so no perplexity.")
        probabilities = self.predictor.score(self.predictor.words.text(sentences))
        return float(np.exp(-np.log(probabilities).mean()))

    def parse(self, sentence: str) -> str:
        """A `syntactic` model's best parse of one sentence, in brackets, which `compose` takes.

        >>> space.compose(build.language_model("parser").parse("owls hunt voles"), "dilation")
        """
        if not isinstance(self.predictor, Parser):
            raise SemdistError(
                f"Only a syntactic model parses, and {self.name} is {self.artifact.kind}."
            )
        require_text(sentence)
        tokenizer = self.lexicon.tokenizer
        if not (tokens := tokenizer.tokens(sentence)):
            raise SemdistError(f"{sentence!r} has no words.")
        # Numbers stay as they were written, for a space whose corpus kept them.
        written = replace(tokenizer, numbers="keep").tokens(sentence)
        leaves = [leaf.replace("(", "-LRB-").replace(")", "-RRB-") for leaf in written]
        tree = self.predictor.best_parse(self.predictor.words.text([tokens]), leaves)
        if tree is None:
            raise SemdistError(
                f"No parse of {sentence!r:.80} stays in the beam of {self.name}. Give one "
                "sentence at a time, or build it with a smaller `beam`."
            )
        return tree

    def to_arpa(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write an `ngram` model as an ARPA file, compressed if its name ends in .gz or .bz2.

        >>> build.language_model("trigram").to_arpa("trigram.arpa")
        """
        if not isinstance(self.predictor, NgramPredictor):
            raise SemdistError(
                f"Only an ngram model fits an ARPA file, and {self.name} is {self.artifact.kind}."
            )
        url = resolve(path)
        pack = _COMPRESSORS.get(PurePath(url).suffix.lower(), nullcontext)
        with created(url, overwrite) as file, pack(file) as out:
            for chunk in arpa_chunks(self.predictor):
                out.write(chunk)

    def _following(self, prefix: str | Sequence[str]) -> np.ndarray:
        return self.predictor.following(self._sentence(prefix))

    def _sentence(self, prefix: str | Sequence[str]) -> Text:
        """The start of the prefix's last sentence, which may follow a "</s>"."""
        if isinstance(prefix, str):
            prefix = self.lexicon.tokenizer.sentences([prefix.rpartition(END)[2]]).texts[-1:]
        tokens = [token for part in _column(prefix)[1] for token in self._tokens(part)]
        ids = np.array(self.lexicon.rows(tokens), np.int32)
        words = self.predictor.words
        if unknown := dict.fromkeys(t for t, row in zip(tokens, ids, strict=True) if row < 0):
            message = f"Read as {UNKNOWN}, as not in {self.lexicon.owner}: "
            warnings.warn(
                f"{message}{', '.join(map(repr, unknown))}.", UnknownWordsWarning, stacklevel=4
            )
        ids[ids < 0] = words.unknown
        ids = ids[np.flatnonzero(ids == words.end).max(initial=-1) + 1 :]
        return Text(np.append(ids, np.int32(words.end)), offsets_of(np.array([len(ids) + 1])))

    def _tokens(self, text: str) -> list[str]:
        """Words such as <NUM> are themselves, wherever they stand."""
        if self.lexicon.tokenizer.segmenter:
            return self.lexicon.tokens(text)
        return [token for word in text.split() for token in self.lexicon.tokens(word)]


def _column(texts: Texts) -> tuple[pd.Index, list[str]]:
    """The labels and the texts of a column, in which a missing cell is an empty text."""
    index, (column,) = cells(texts if is_batch(texts) else [texts])
    return index, [cell_text(cell) for cell in column]
