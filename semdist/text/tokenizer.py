"""Text to tokens, for a batch of documents or for one query."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

import numpy as np

from semdist.text import characters as ch
from semdist.text import forms, markup
from semdist.text.markup import NUMBER, PLACEHOLDER, UNKNOWN
from semdist.text.sentences import sentence_ends
from semdist.text.simple import is_simple, lowered_words
from semdist.text.spacy_models import segment

WHITESPACE = "whitespace"

# These patterns run over spelled-out tokens, each followed by one blank. Each opens with a plain
# character and looks behind afterwards, which lets `re` skip ahead several times faster.
_NUMBER = re.compile(r"\d(?<!\S\d)[\d.,'-]*+(?=\s)")
_FUSED = "cannot", "gonna", "wanna", "gotta"
# Each pattern's key is what a text in lower case must have for it to match.
_CLITICS = {
    "'": re.compile(r"'(?<=\S')(?=(?i:(?:s|re|ve|ll|d|m)(?:'ve)?)\s)"),
    **{tail: re.compile(rf"{tail}(?<=\S{tail})(?=\s)") for tail in ("n't", "N'T")},
    **{w: re.compile(rf"{w[3:]}(?<=(?<!\S)(?i:{w[:3]}){w[3:]})(?=\s)") for w in _FUSED},
}
_LONE_CLITIC = re.compile(r"['’](?<![\w'’].)(?i:s|re|ve|ll|d|m)(?![\w'’-])")
ELIDING = ("ca", "fr", "it")
"""The languages in which an apostrophe parts an elided word from the next: "l'homme"."""
_ELISIONS = {
    1: re.compile(r"'(?<=\w')(?<!(?i:aujourd)')(?=\w)"),
    2: re.compile(
        r"""(?ix) '(?<=[^\W\d]')(?=\w)
        (?<!aujourd')(?<!quelqu')(?<!presqu')(?<!prud')(?<!entr')(?<!-d')  # chef-d'œuvre
        (?<!\bo')(?!s\s|(?<=n')t\s)  # O'Neil's, don't"""
    ),
}
_DOTLESS_I = ("az", "crh", "gag", "tr")
# These are tried only where a sign stands, or a period between letters.
_IN_WORD = re.compile(
    rf"""{NUMBER} | {UNKNOWN}
      | (?<=[lL])·(?=[lL]) | (?<=[\u0591-ת])(?:׳|״(?=[א-ת]))
      | (?<=[a-zA-Z])\+\+(?![^\W\d]|\+) | (?<=\b[a-gjA-GJ])\#(?![\w\#])
      | (?:(?<=\b[^\W\d_])|(?<=\b[^\W\d_]{{2}}))&(?=[^\W\d_]{{1,2}}(?![^\W\d]))
      | \.(?=(?:[a-z\d-]{{1,63}}\.){{0,3}}
          (?:{markup.GENERIC_DOMAINS} | (?<=\w\w\.)(?:{markup.COUNTRY_DOMAINS}))\b)""",
    re.VERBOSE,
)
_BRACKET_ESCAPE = re.compile(r"-(?i:([LR][RSC])B)-")
_BRACKETS = {"LR": "(", "RR": ")", "LS": "[", "RS": "]", "LC": "{", "RC": "}"}
_SPELLINGS = ("’", "'"), ("\u2010", "-"), ("\u2011", "-")
_QUOTES = ("``", '"'), ("''", '"'), ("`", "'"), ("‘", "'"), ("“", '"'), ("”", '"')
BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_BETWEEN_TEXTS = "\x1e"


class Sentences(NamedTuple):
    """The sentences of several texts. Those without a word are left out."""

    texts: list[str]
    tokens: str
    """Each token followed by a space or, if it ends its sentence, by a line break."""
    owners: np.ndarray
    """int64 (sentences,): the index of the text that each came from."""


@dataclass(frozen=True)
class Tokenizer:
    """The rules that a corpus was read by. Its fields are plain JSON values."""

    language: str = "en"
    lowercase: bool = True
    numbers: str = "keep"
    clitics: bool = False
    wrapped: bool = False
    punctuation: str = "drop"
    splitter: str | None = None
    """What finds words in place of the default rules: WHITESPACE, or a language of spaCy's."""
    version: int = 2
    """Version 1 knows no markup, variant forms or signs inside words. Stores hold its words."""

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> "Tokenizer":
        """The tokeniser that an artifact records, which finds the words that it holds."""
        return cls(**{"version": 1, **settings})

    def tokens(self, text: str) -> list[str]:
        """The tokens of all the sentences of `text`."""
        return self.tokens_each([text])[0]

    def tokens_each(self, texts: Sequence[str]) -> list[list[str]]:
        """`tokens` for many texts at once."""
        return list(map(str.split, self.lines(texts)))

    def lines(self, texts: Sequence[str]) -> list[str]:
        """Each text's tokens, with one or more blanks between them."""
        if self.segmenter:
            # A segmenter looks at its context, so it gets one sentence at a time, as in a corpus.
            return [self.sentences([text]).tokens for text in texts]
        if not self._reads_simply:
            return self.spelled(texts)
        are_simple = list(map(is_simple, texts))
        if all(are_simple):
            return self._simple_lines(texts)
        simple = iter(self._simple_lines(list(compress(texts, are_simple))))
        others = iter(self.spelled(list(compress(texts, map(not_, are_simple)))))
        return [next(simple if match else others) for match in are_simple]

    def simple_word(self, text: str) -> str | None:
        """The only token of a text of ASCII letters, unless there is more to do than lower it."""
        if self._reads_simply and text.isalpha() and text.isascii():
            return None if (word := text.lower()) in _FUSED else word
        return None

    @cached_property
    def _reads_simply(self) -> bool:
        """Whether `lowered_words` finds the words of a simple text."""
        is_usual = self.lowercase and self.punctuation == "drop" and self.splitter is None
        return is_usual and self._base_language not in _DOTLESS_I

    def _simple_lines(self, texts: Sequence[str]) -> list[str]:
        return self._respell(lowered_words(texts, _BETWEEN_TEXTS)).split(_BETWEEN_TEXTS)[:-1]

    def spelled(self, texts: Sequence[str]) -> list[str]:
        """Each text's tokens, between spaces. It is not segmented, nor cut into sentences."""
        characters = self._classify(texts)
        inside, _, ends = self._words(characters)
        if self.punctuation == "keep" and self.splitter != WHITESPACE:
            marks = np.flatnonzero(~inside & (characters.classes > ch.LINE))
            inside[marks] = True
            ends = np.sort(np.concatenate([ends, marks + 1]))
        points = self._cased(characters)
        breaks = points == ord(_BETWEEN_TEXTS)
        kept = (inside | breaks).nonzero()[0]
        # A blank follows each token. `np.insert` would take longer than all else on a short text.
        is_kept = np.ones(len(kept) + len(ends), bool)
        is_kept[kept.searchsorted(ends) + np.arange(len(ends))] = False
        written = np.full(len(is_kept), ord(" "), points.dtype)
        written[is_kept] = points[kept]
        spelled = self._respell(ch.decode(written))
        return [line[:-1] for line in spelled.split(_BETWEEN_TEXTS)][: len(texts)]

    def respelled(self, words: Sequence[str]) -> list[str]:
        """Words from elsewhere, each kept whole, in the case and the forms that tokens have."""
        whole = Tokenizer(self.language, self.lowercase, punctuation="keep", splitter=WHITESPACE)
        spelled = whole.spelled(words)
        return [w if PLACEHOLDER.fullmatch(w) else s for w, s in zip(words, spelled, strict=True)]

    def sentences(self, texts: Sequence[str]) -> Sentences:
        """Split and tokenise many texts at once. Takes about 30 bytes for each character."""
        characters = self._classify([self._unwrap(text) for text in texts])
        inside, starts, ends = self._words(characters)
        cuts = self._cuts(characters, starts, ends)
        words_before = np.searchsorted(starts, cuts)
        worded = np.flatnonzero(np.diff(words_before))
        # Passing over the usual blank here spares `strip` a second copy.
        firsts = cuts[worded] + (characters.classes[cuts[worded]] <= ch.LINE)
        spans = zip(firsts.tolist(), cuts[worded + 1].tolist(), strict=True)
        text_starts = cuts[characters.points[cuts] == ord(_BETWEEN_TEXTS)]
        surfaces = [characters.text[start:end].strip() for start, end in spans]
        owners = np.searchsorted(text_starts, cuts[worded], "right")
        if not self.segmenter and self.punctuation == "drop":
            last_ends = ends[words_before[worded + 1] - 1]
            return Sentences(surfaces, self._spell(characters, inside, ends, last_ends), owners)
        lines = self.spelled([self._segmented(surface) for surface in surfaces])
        return Sentences(
            list(compress(surfaces, lines)),
            "".join(f"{line}\n" for line in lines if line),
            owners[np.array([bool(line) for line in lines], bool)],
        )

    def cut(self, text: str) -> tuple[str, str]:
        """Cut the start of a longer text before its last sentence, or else before its last word.

        The first part is empty if the text is one unfinished word. Both may be normalised.
        """
        # Half a tag or address would not be recognised.
        whole = markup.unfinished(text)
        text, waiting = text[:whole], text[whole:]
        # A line break at the very end may be the first half of a blank line.
        body = text.rstrip()
        characters = ch.classify(self._normal(self._unwrap(body) + text[len(body) :]))
        _, starts, ends = self._words(characters)
        if starts.size < 2:
            # Only a word that the rest of the text may continue has to wait for it.
            at = len(characters.text) - 1
            if starts.size and ends[0] >= at - 1:
                at = starts[0]
        else:
            cuts = self._cuts(characters, starts, ends)
            cuts = cuts[(cuts > starts[0]) & (cuts <= starts[-1])]
            blanks = np.flatnonzero(characters.classes[starts[0] : starts[-1]] == ch.SPACE)
            at = cuts[-1] if cuts.size else starts[0] + blanks[-1] if blanks.size else starts[-1]
        return characters.text[1:at], characters.text[at:-1] + waiting

    @property
    def segmenter(self) -> str | None:
        """The spaCy language that finds its words, if one does."""
        return None if self.splitter == WHITESPACE else self.splitter

    @cached_property
    def _base_language(self) -> str:
        return self.language.partition("-")[0]

    def _normal(self, text: str) -> str:
        """The text without markup, and with one spelling for each word."""
        if text.isalnum() and text.isascii():
            return text
        text = text.replace(_BETWEEN_TEXTS, "\n")
        if self.version == 1:
            return forms.composed(text)
        # The tags and addresses of text that is tokenised already stay whole.
        clean = markup.unescape if self.splitter == WHITESPACE else markup.strip_markup
        return forms.folded(clean(text), self._base_language)

    def _segmented(self, text: str) -> str:
        if not self.segmenter:
            return text
        parts = PLACEHOLDER.split(text)
        parts[::2] = [segment(self.segmenter, part) for part in parts[::2]]
        return " ".join(parts)

    def _cased(self, characters: ch.Characters) -> np.ndarray:
        if not self.lowercase:
            return characters.points.copy()
        special = {"İ": "i", "I": "ı"} if self._base_language in _DOTLESS_I else {"İ": "i"}
        return ch.lowered(characters, special if self.version > 1 else {})

    def _classify(self, texts: Sequence[str]) -> ch.Characters:
        joined = unescape_brackets(_BETWEEN_TEXTS.join(map(self._normal, texts)))
        if self.punctuation == "keep":
            for written, read in _QUOTES:
                joined = joined.replace(written, read)
        return ch.classify(joined)

    def _cuts(self, characters: ch.Characters, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        if self.splitter == WHITESPACE:
            return np.flatnonzero(characters.classes == ch.LINE)
        return sentence_ends(characters, starts, ends, self.language)

    def _unwrap(self, text: str) -> str:
        if not self.wrapped:
            return text
        return BLANK_LINE.sub("\u2029", text.replace("\r\n", "\n")).replace("\n", " ")

    def _words(self, characters: ch.Characters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A mask of the characters that are inside words, and where each word starts and ends."""
        classes = characters.classes
        inside = classes >= ch.DIGIT
        if self.splitter == WHITESPACE:
            return self._between_blanks(classes > ch.LINE, inside)
        middle, digit = classes[1:-1], classes == ch.DIGIT
        between = inside[:-2] & inside[2:]
        joins = ((middle == ch.APOSTROPHE) | (middle == ch.JOINER)) & between
        joins |= ((middle == ch.COMMA) | (middle == ch.PERIOD)) & digit[:-2] & digit[2:]
        dotted = (middle == ch.PERIOD) & between & ~joins
        inside[1:-1] |= joins
        if self._base_language == "en":
            # Text that is tokenised already has clitics that stand alone.
            lone = (middle == ch.APOSTROPHE) & ~inside[:-2] & inside[2:]
            for position in (np.flatnonzero(lone) + 1).tolist():
                inside[position] = bool(_LONE_CLITIC.match(characters.text, position))
        if self.version > 1:
            for position in (np.flatnonzero(dotted | (middle == ch.SIGN)) + 1).tolist():
                if found := _IN_WORD.match(characters.text, position):
                    inside[position : found.end()] = True
        edges = np.flatnonzero(inside[1:] != inside[:-1])
        return inside, edges[::2] + 1, edges[1::2] + 1

    def _between_blanks(
        self, inside: np.ndarray, letters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        if self.punctuation == "drop" and edges.size:
            # `letters` is false between tokens, so those stretches stay outside.
            inside[edges[0] :] = np.repeat(
                np.logical_or.reduceat(letters, edges), np.diff(edges, append=inside.size)
            )
            edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        return inside, edges[::2], edges[1::2]

    def _spell(
        self, characters: ch.Characters, inside: np.ndarray, ends: np.ndarray, last_ends: np.ndarray
    ) -> str:
        """Write out the tokens, each followed by a space or, at `last_ends`, by a line break."""
        points = self._cased(characters)
        keep = inside.copy()
        points[ends], keep[ends] = ord(" "), True
        points[last_ends] = ord("\n")
        return self._respell(ch.decode(points[keep]))

    def _respell(self, text: str) -> str:
        """Apply the rules that change tokens, to tokens that are each followed by a blank."""
        for written, read in _SPELLINGS:
            text = text.replace(written, read)
        if self.lowercase:
            text = text if text.isascii() else ch.lower_irregular(text)
            if self.version > 1 and self.splitter != WHITESPACE and "<" in text:
                text = text.replace(NUMBER.lower(), NUMBER).replace(UNKNOWN.lower(), UNKNOWN)
        if self.clitics and self._base_language == "en":
            for hint, clitic in _CLITICS.items():
                if not self.lowercase or hint in text:
                    text = clitic.sub(r" \g<0>", text)
        elif self.clitics and self._base_language in ELIDING:
            text = _ELISIONS[self.version].sub(" ' " if self.punctuation == "keep" else " ", text)
        return _NUMBER.sub(NUMBER, text) if self.numbers == "replace" else text


def unescape_brackets(text: str) -> str:
    """Undo the Penn Treebank's -LRB- and its kin, which tokenised text has too."""
    return _BRACKET_ESCAPE.sub(lambda escape: _BRACKETS[escape[1].upper()], text)
