"""The surprisal of words as they were written, each of which may be several tokens or none."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from semdist.language.model import Predictor
from semdist.language.sentences import Text
from semdist.text.tokenizer import Tokenizer

Count = Callable[[list[str]], Mapping[str, int]]
"""Gives those of some tokens that occur in the training text, with their counts."""

_BLOCK_CELLS = 2**21
_COLUMNS = {
    **dict.fromkeys(["text", "sentence", "position"], int),
    **dict.fromkeys(["word", "tokens"], str),
    **{"surprisal": float, "unknown": bool, "estimated": bool, "entropy": float, "dropped": str},
}


def token_bits(model: Predictor, text: Text, tokens: list[str], count: Count) -> np.ndarray:
    """The surprisal of each of `tokens`, the words of `text`. NaN if training never saw it.

    The words outside the vocabulary divide the probability of <UNK> by their counts in the
    training text. Those add up to its count, so the probabilities still sum to 1.
    """
    is_word = text.ids != model.words.end
    bits = -np.log2(model.score(text))[is_word]
    outside = np.flatnonzero(text.ids[is_word] == model.words.unknown)
    counts = count(rare := [tokens[index] for index in outside])
    shares = np.array([counts.get(token, np.nan) for token in rare], float)
    bits[outside] -= np.log2(shares / model.words.counts[model.words.unknown])
    return bits


def entropies(model: Predictor, text: Text) -> np.ndarray:
    """For each token, the entropy in bits of the distribution that predicts it."""
    step, blocks = max(1, _BLOCK_CELLS // len(model.words)), [np.empty(0)]
    for piece in text.pieces(step):
        for first in range(0, len(piece.ids), step):
            rows = model.distributions(piece, np.arange(len(piece.ids))[first : first + step])
            logs = np.log2(np.maximum(rows, np.finfo(rows.dtype).tiny))
            blocks.append(-np.einsum("ij,ij->i", rows, logs))
    return np.concatenate(blocks)


def word_surprisals(
    model: Predictor, count: Count, texts: Sequence[str | list[str]], entropy: bool
) -> pd.DataFrame:
    """The table that `LanguageModel.surprisal` describes. `text` is an index into `texts`.

    A text that is a list gets a row for each of its items, whatever that holds.
    """
    rows, sentences = [], []
    tokenizer = Tokenizer.stored(model.artifact.info["tokenizer"])
    for number, (in_text, words) in enumerate(_aligned(tokenizer, texts)):
        sentences += in_text
        sentence_of = [index for index, sentence in enumerate(in_text) for _ in sentence]
        read = sentence = 0
        for position, (word, tokens, dropped) in enumerate(words):
            # A word without tokens belongs to the sentence before it.
            if tokens:
                sentence, read = sentence_of[read], read + len(tokens)
            rows.append((number, sentence, position, word, tokens, dropped))
    frame = pd.DataFrame(rows, columns=[*list(_COLUMNS)[:5], "dropped"])
    lengths = np.array([len(tokens) for tokens in frame["tokens"]], int)
    owners = np.repeat(np.arange(len(frame)), lengths)
    text = model.words.text(sentences)
    is_word = text.ids != model.words.end
    bits = token_bits(model, text, list(chain(*sentences)), count)
    frame["surprisal"] = np.where(lengths, np.bincount(owners, bits, len(frame)), np.nan)
    outside = text.ids[is_word] == model.words.unknown
    frame["unknown"] = np.bincount(owners, outside, len(frame)) > 0
    frame["estimated"] = frame["unknown"] & frame["surprisal"].notna()
    if entropy:
        firsts = np.where(lengths, np.cumsum(lengths) - lengths, -1)
        frame["entropy"] = np.append(entropies(model, text)[is_word], np.nan)[firsts]
    frame["tokens"] = frame["tokens"].map(" ".join)
    columns = {name: kind for name, kind in _COLUMNS.items() if name in frame}
    return frame[list(columns)].astype(columns)


def _aligned(
    tokenizer: Tokenizer, texts: Sequence[str | list[str]]
) -> Iterator[tuple[list[list[str]], list[tuple[str, list[str], str]]]]:
    """For each text: its sentences' tokens, and each word with its tokens and dropped marks."""
    joined = [text if isinstance(text, str) else " ".join(" ".join(text).split()) for text in texts]
    read = tokenizer.sentences(joined)
    lines = [line.split() for line in read.tokens.split("\n")[:-1]]
    firsts = np.searchsorted(read.owners, np.arange(len(texts) + 1)).tolist()
    split = [text.split() if isinstance(text, str) else text for text in texts]
    distinct = list(dict.fromkeys(chain(*split)))
    tokens_of = dict(zip(distinct, tokenizer.tokens_each(distinct), strict=True))
    marks_of = dict(zip(distinct, _dropped(tokenizer, distinct), strict=True))
    for text, words, first, end in zip(texts, split, firsts, firsts[1:], strict=False):
        sentences = lines[first:end]
        by_word, tokens = [tokens_of[word] for word in words], list(chain(*sentences))
        dropped = [marks_of[word] for word in words]
        is_aligned = list(chain(*by_word)) == tokens
        if isinstance(text, list) and not is_aligned:
            sentences = _cut_like(sentences, list(chain(*by_word)))
        elif isinstance(text, str) and (tokenizer.segmenter or not is_aligned):
            if not tokenizer.segmenter:
                message = f"The words of {text!r:.60} do not line up with its tokens"
                warnings.warn(f"{message}, which get a row each.", stacklevel=4)
            words, by_word = tokens, [[token] for token in tokens]
            dropped = [*[""] * (len(tokens) - 1), "".join(dropped)][: len(tokens)]
        yield sentences, list(zip(words, by_word, dropped, strict=True))


def _dropped(tokenizer: Tokenizer, words: list[str]) -> list[str]:
    """The punctuation and symbols of each word that are in none of its tokens."""
    if tokenizer.punctuation == "keep":
        return [""] * len(words)
    lines = replace(tokenizer, punctuation="keep").spelled(words)
    return ["".join(t for t in line.split() if not any(map(str.isalnum, t))) for line in lines]


def _cut_like(sentences: list[list[str]], tokens: list[str]) -> list[list[str]]:
    """Other tokens of the same text, in sentences that end after as many characters."""
    ends = np.cumsum([sum(map(len, sentence)) for sentence in sentences[:-1]])
    bounds = np.searchsorted(np.cumsum([len(token) for token in tokens]), ends, "right").tolist()
    parts = (tokens[a:b] for a, b in zip([0, *bounds], [*bounds, None], strict=True))
    return [part for part in parts if part]
