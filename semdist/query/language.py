"""A stored language model, as a notebook sees it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from semdist.corpus.shards import offsets_of
from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.language.arpa import arpa_chunks
from semdist.language.model import open_predictor
from semdist.language.ngram import NgramPredictor
from semdist.language.syntactic import Parser
from semdist.language.text import UNKNOWN, Text
from semdist.locations import resolve
from semdist.query.lexicon import Lexicon, require_text
from semdist.storage import locate
from semdist.store.artifact import Artifact, Json

Texts = str | Iterable[str]


class LanguageModel:
    """The probability of each word, given those before it in its sentence.

    >>> model = semdist.open("store").language_model("trigram")
    >>> model.next_words("the chief operating", k=3)
    """

    def __init__(self, name: str, artifact: Artifact) -> None:
        self.name = name
        self.artifact = artifact
        self.predictor = open_predictor(artifact)

    def __repr__(self) -> str:
        return f"<LanguageModel {self.name}: {self.artifact.kind}, {len(self.words):,} words>"

    @cached_property
    def words(self) -> list[str]:
        """Most frequent first, and then "<UNK>" and "</s>"."""
        return self.predictor.words.table["word"].to_pylist()

    @property
    def parameters(self) -> Json:
        """The settings in use, those that were tuned on the development text included."""
        return {**self.artifact.settings, **self.artifact.info.get("parameters", {})}

    @cached_property
    def lexicon(self) -> Lexicon:
        tokenizer = Tokenizer(**self.artifact.info["tokenizer"])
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
        if not isinstance(k, int | np.integer) or k < 1:
            raise SemdistError(f"k must be a whole number from 1 up, not {k!r}.")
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

    def surprisal(self, texts: Texts) -> pd.DataFrame:
        """A row for each written word, which is each item of `text.split()`.

        Columns: text (its place in `texts`), sentence and position (both within the text), word
        (as written), tokens, surprisal (in bits, summed over the tokens) and unknown. Surprisal is
        missing for an unknown word, and for punctuation that stands alone and gives no token.

        >>> model.surprisal(["The horse raced past the barn fell."])
        """
        texts = _listed(texts)
        sentences, owners = self._sentences(texts)
        text = self.predictor.words.text(sentences)
        is_word = text.ids != self.predictor.words.end
        bits = -np.log2(self.predictor.score(text))[is_word]
        unknown = text.ids[is_word] == self.predictor.words.unknown
        sentence_of = np.repeat(np.arange(len(sentences)), np.diff(text.bounds) - 1)

        rows, at = [], 0
        firsts = np.searchsorted(owners, np.arange(len(texts) + 1)).tolist()
        for number, written in enumerate(texts):
            tokens = list(chain(*sentences[firsts[number] : firsts[number + 1]]))
            sentence = 0
            for position, (word, own) in enumerate(self._align(written, tokens)):
                span = slice(at, at := at + len(own))
                missing = bool(unknown[span].any())
                value = bits[span].sum() if own and not missing else np.nan
                if own:
                    sentence = sentence_of[span.start] - firsts[number]
                rows.append((number, sentence, position, word, " ".join(own), value, missing))
        columns = {"text": int, "sentence": int, "position": int, "word": str, "tokens": str}
        columns |= {"surprisal": float, "unknown": bool}
        return pd.DataFrame(rows, columns=list(columns)).astype(columns)

    def perplexity(self, texts: Texts) -> float:
        """Over every token and each sentence's end, with unknown words as "<UNK>"."""
        sentences, _ = self._sentences(_listed(texts))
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
        # Numbers stay as they were written, since "<NUM>" would not be read back as one.
        written = replace(tokenizer, numbers="keep").tokens(sentence)
        leaves = [leaf.replace("(", "-LRB-").replace(")", "-RRB-") for leaf in written]
        tree = self.predictor.best_parse(self.predictor.words.text([tokens]), leaves)
        if tree is None:
            raise SemdistError(
                f"No parse of {sentence!r:.80} stays in the beam of {self.name}. Give one "
                "sentence at a time, or build it with a smaller `beam`."
            )
        return tree

    def to_arpa(self, path: str | os.PathLike[str]) -> None:
        """Write an `ngram` model as an ARPA file, compressed if its name ends in .gz or .bz2."""
        if not isinstance(self.predictor, NgramPredictor):
            raise SemdistError(
                f"Only an ngram model fits an ARPA file, and {self.name} is {self.artifact.kind}."
            )
        filesystem, place = locate(resolve(path))
        try:
            with filesystem.open(place, "wb", compression="infer") as file:
                for chunk in arpa_chunks(self.predictor):
                    file.write(chunk)
        except OSError as error:
            raise SemdistError(f"{path} cannot be written: {error.strerror or error}.") from None

    def _following(self, prefix: str | Sequence[str]) -> np.ndarray:
        return self.predictor.following(self._sentence(prefix))

    def _sentence(self, prefix: str | Sequence[str]) -> Text:
        """The start of a sentence. After "</s>", a new one starts."""
        tokens = [token for part in _listed(prefix) for token in self._tokens(part)]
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

    def _sentences(self, texts: list[str]) -> tuple[list[list[str]], np.ndarray]:
        """The tokens of all the sentences, and the text that each is from."""
        read = self.lexicon.tokenizer.sentences(texts)
        return [line.split() for line in read.tokens.split("\n")[:-1]], read.owners

    def _align(self, text: str, tokens: list[str]) -> list[tuple[str, list[str]]]:
        """Each written word with its tokens. In a script without spaces, those are the words."""
        words = text.split()
        own = [line.split() for line in self.lexicon.tokenizer.spelled(words)]
        if self.lexicon.tokenizer.segmenter or list(chain(*own)) != tokens:
            return [(token, [token]) for token in tokens]
        return list(zip(words, own, strict=True))


def _listed(texts: Texts) -> list[str]:
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    for text in listed:
        require_text(text)
    return listed
