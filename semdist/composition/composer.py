"""A space, a composition function and whatever was fitted for it: all that composes texts."""

import math
import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from semdist.composition.arithmetic import refuse_arithmetic
from semdist.composition.binary import Binary
from semdist.composition.function import Composition, Words
from semdist.composition.functions.additive import Additive
from semdist.composition.phrase import Text
from semdist.composition.relations import STEM_AFFIX, is_affix
from semdist.composition.texts import Texts
from semdist.composition.units import Units
from semdist.composition.unknown_words import rare_length, spelled
from semdist.errors import NotFoundError, SemdistError, UnknownWordsWarning
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows, dense, stack
from semdist.text.tokenizer import Tokenizer
from semdist.text.trees import parse_tree
from semdist.vectors.columns import given_vectors
from semdist.vectors.lexicon import Split, require_text
from semdist.vectors.rows import scaled, spread, unit
from semdist.vectors.words import WordVectors

BATCH_CELLS = 2**20
# Where much of the time goes to each distinct word, a batch is as large as memory allows.
_LARGE_BATCH_CELLS = 2**23
# These give a text of one word that word's vector.
_KEEPING_WORDS = Additive.compose, Binary.compose


class Composer:
    """Composes texts in one space with one function, and with whatever was fitted for it.

    `vectors` and `similarities` take batches, and leave unknown words out without a warning.
    `vector` and `similarity` answer one query, with a warning or an error that says what is amiss.

    >>> composer = space.composer("dilation", lam=8)
    >>> composer.vectors([composer.read("solve problems", "verb-object"), "old person"])
    """

    _fate_of_unknown: ClassVar[str] = "Left out"

    def __init__(
        self, space: WordVectors, function: Composition, fitted: Artifact | None = None
    ) -> None:
        self.space = space
        self.function = function
        self.fitted = fitted
        self._strict = self._searching = False
        self.meaningful: Composer | None = None
        """Set by `searching_texts`: the composer that must find a word in each query."""

    @cached_property
    def state(self) -> Any:
        return self.function.prepare(self.space, self.fitted)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return replace(self.space.lexicon.tokenizer, **self.function.token_rules)

    @property
    def owner(self) -> str:
        """What messages call the source of its vectors."""
        return f"space {self.space.name}"

    @property
    def width(self) -> int:
        """The size of a text's vector."""
        return self.function.width(self.space.matrix.columns)

    @cached_property
    def keeps_words(self) -> bool:
        """Whether a stored word's vector is its row in the space, so that it needs no composing."""
        function, kind = self.function, type(self.function)
        is_plain = kind.compose in _KEEPING_WORDS and kind.cosines is Composition.cosines
        return is_plain and not (function.normalize or function.token_rules)

    @cached_property
    def _adds_rows(self) -> bool:
        """Whether a text's vector is the sum of its words' dense rows, whatever its tree."""
        is_additive = type(self.function).compose is Additive.compose
        return is_additive and self.keeps_words and not self.space.matrix.sparse

    def given_vectors(self, query: object) -> np.ndarray | None:
        """A query as a float32 vector, or a row for each of several. None if it is text."""
        return None if isinstance(query, str) else given_vectors(query, self.width, self.owner)

    def varied(self, parameters: Json) -> "Composer":
        """A copy with other values of tuned parameters, which shares what was prepared."""
        other = copy(self)
        other.function, other.state = self.function.model_copy(update=parameters), self.state
        for name in "keeps_words", "_adds_rows", "_may_invent":
            vars(other).pop(name, None)
        return other

    def strict(self) -> "Composer":
        """A copy whose `similarities` cover no pair in which a text backs off."""
        other = self.varied({})
        other._strict = True
        return other

    def searching_words(self) -> "Composer":
        """For a search of words: itself, or a copy that leaves out words without meaning.

        A hashed vector matches only its own word, and gibberish has n-grams only by chance, so the
        neighbours of either would be a matter of chance.
        """
        spells = self.function.unknown == "spelling"
        if not (spells or self.space.can_infer):
            return self
        hashes = spells and self.space.spelled([]) is None
        other = self.varied({"unknown": "drop"} if hashes else {})
        other._searching = True
        return other

    def searching_texts(self) -> "Composer":
        """For a search of texts, where words without meaning match theirs, but are not enough."""
        if (meaningful := self.searching_words()) is self:
            return self
        other = self.varied({})
        other.meaningful = meaningful
        return other

    def read(self, text: str | Text, relation: str | None = None) -> Text:
        """Tokenise a text or a bracketed tree the way that the corpus was."""
        if isinstance(text, Text):
            return text if relation is None else replace(text, relation=relation)
        require_text(text)
        lexicon = self.space.lexicon
        if "(" in text and (tree := parse_tree(text, self.tokenizer)):
            return Text(tree.tokens, relation, tree.labels, tree.parents)
        if relation is None:
            return Text(lexicon.tokens(text))
        words = (
            [word.lower()] if relation == STEM_AFFIX and is_affix(word) else lexicon.tokens(word)
            for word in text.split()
        )
        return Text([token for tokens in words for token in tokens], relation)

    def split(self, texts: Sequence[str]) -> Sequence[Split]:
        """The tokens that `read` finds in each of many plain texts."""
        return self.space.lexicon.split(texts)

    def read_all(self, texts: Sequence[str | Text] | Texts) -> Texts:
        """`read` for a batch. Plain texts are tokenised together, which is much quicker."""
        if isinstance(texts, Texts):
            return texts
        given = [t if isinstance(t, str) and "(" not in t else self.as_tree(t) for t in texts]
        plain = [text for text in given if isinstance(text, str)]
        split, trees = self.split(plain) if plain else [], {}
        if len(plain) < len(given):
            rest = iter(split)
            split = [next(rest) if isinstance(text, str) else text.tokens for text in given]
            shapes = ((n, text.shape()) for n, text in enumerate(given) if isinstance(text, Text))
            trees = {n: shape for n, shape in shapes if shape}
        return Texts.of(given, split, trees, self.space.lexicon, self.invents)

    def as_tree(self, text: str | Text) -> str | Text:
        """A text that may be a bracketed tree is read. Any other is left for `read_all`."""
        return text if isinstance(text, str) and text.lstrip()[:1] != "(" else self.read(text)

    def is_content(self, texts: Texts) -> np.ndarray:
        """Which of a batch's distinct tokens count as words."""
        if len(words := self.content(texts.tokens)) == len(texts.tokens):
            return np.ones(len(words), bool)
        return np.fromiter(map(set(words).__contains__, texts.tokens), bool, len(texts.tokens))

    def covered(self, texts: Texts) -> np.ndarray:
        """`has_word` for a batch."""
        return texts.having(texts.usable & self.is_content(texts))

    def unknown(self, text: str | Text) -> list[str]:
        """The distinct tokens that get no vector of their own."""
        return list(filterfalse(self.invents, self.space.lexicon.lacking(self.read(text).tokens)))

    def inferred(self, tokens: Sequence[str]) -> list[str]:
        """The distinct tokens that the space lacks, and infers a vector for."""
        if not self.space.can_infer:
            return []
        return list(filter(self._infers, self.space.lexicon.lacking(tokens)))

    def _infers(self, token: str) -> bool:
        return not is_affix(token) and self.space.remembered_infers(token) and self._admits(token)

    def _admits(self, token: str) -> bool:
        return not self._searching or self.space.resembles_words(token)

    def content(self, tokens: Sequence[str]) -> Sequence[str]:
        """The tokens that count as words: a text needs one of them to be known."""
        return tokens

    def has_word(self, text: Text) -> bool:
        """Whether any word of the text gets a vector."""
        words = self.content(text.tokens)
        return self.space.lexicon.has_any(words) or any(map(self.invents, words))

    def vectors(self, texts: Sequence[str | Text] | Texts) -> Rows:
        """Float32, a row for each text, which is zero if it is not covered. May be sparse."""
        covered = self.covered(read := self.read_all(texts))
        if not covered.any():
            return np.zeros((len(covered), self.width), np.float32)
        rows = self._composed(read.take(covered))
        return rows if covered.all() else spread(rows, np.flatnonzero(covered), len(covered))

    def _composed(self, texts: Texts) -> Rows:
        """`vectors` of some texts that are all covered."""
        batches = self._batches(texts, self.function.fixed_size)
        blocks = [self.function.compose(*batch) for batch in batches]
        return stack(blocks) if blocks[1:] else blocks[0]

    def backs_off(self, texts: Sequence[str | Text] | Texts) -> np.ndarray:
        """For each text, whether a simpler model stands in for a fitted one at any step."""
        result = np.zeros(len((read := self.read_all(texts)).given), bool)
        if self.function.may_back_off:
            batches = self._batches(read.take(covered := self.covered(read)))
            result[covered] = np.concatenate([[], *(self.function.backs_off(*b) for b in batches)])
        return result

    def similarities(self, a: Sequence[str | Text], b: Sequence[str | Text]) -> np.ndarray:
        """The cosine of each text of `a` with the same one of `b`; NaN if it is not covered."""
        if len(a) != len(b):
            raise SemdistError(f"{len(a):,} texts cannot be paired with {len(b):,}.")
        return self.cosines(self.read_all([t for pair in zip(a, b, strict=True) for t in pair]))

    def cosines(self, pairs: Texts) -> np.ndarray:
        """`similarities` of texts 0 and 1, of 2 and 3, and so on."""
        each = self.covered(pairs)
        covered = each[::2] & each[1::2]
        batches = self._batches(pairs.take(covered.repeat(2)))
        result = np.full(len(covered), np.nan)
        result[covered] = np.concatenate([[], *(self.function.cosines(*b) for b in batches)])
        if self._strict:
            result[self.backs_off(pairs).reshape(-1, 2).any(axis=1)] = np.nan
        return result

    def require_prose(self, text: str | Text) -> None:
        """Refuse "king - man + woman". A network was trained on texts with their signs."""
        if isinstance(text, str) and not self.function.token_rules:
            refuse_arithmetic(text)

    def checked(self, text: str | Text, relation: str | None = None, stacklevel: int = 4) -> Text:
        """`read`, with warnings for inferred and unknown words, and an error if all are unknown."""
        read, lexicon = self.read(text, relation), self.space.lexicon
        self.require_prose(text)
        if not self.content(read.tokens):
            raise SemdistError(f"{str(text)!r} has no words.")
        if self.meaningful and not self.meaningful.has_word(read):
            return self.meaningful.checked(read)
        if not (lacking := lexicon.lacking(read.tokens)):
            return read
        self.space.warn_inferred(self.inferred(lacking), stacklevel + 1)
        unknown = list(filterfalse(self.invents, lacking))
        if unknown and not self.has_word(read):
            if len(words := self.content(unknown)) == 1:
                raise lexicon.unknown(words[0])
            raise NotFoundError(f"No word of {str(text)!r} is in {lexicon.owner}.")
        if unknown:
            listed = ", ".join(map(repr, unknown))
            message = f"{self._fate_of_unknown}, as not in {lexicon.owner}: {listed}."
            warnings.warn(message, UnknownWordsWarning, stacklevel=stacklevel)
        return read

    def vector(
        self, text: str | Text, relation: str | None = None, stacklevel: int = 4
    ) -> np.ndarray:
        if (row := self._word_row(text, relation)) >= 0:
            return self.space.matrix.row(row).copy()
        read = self.checked(text, relation, stacklevel)
        if self._adds_rows and not self._may_invent:
            rows = [row for row in self.space.lexicon.rows(read.tokens) if row >= 0]
            return np.add.reduce(self.space.matrix.take(rows))
        trees = {0: shape} if (shape := read.shape()) else {}
        texts = Texts.of([read], [read.tokens], trees, self.space.lexicon, self.invents)
        return dense(self._composed(texts))[0]

    def similarity(self, a: str | Text, b: str | Text, relation: str | None = None) -> float:
        if (i := self._word_row(a, relation)) >= 0 and (j := self._word_row(b, relation)) >= 0:
            matrix = self.space.matrix
            u, v = matrix.row(i).astype(np.float64), matrix.row(j).astype(np.float64)
            if scale := math.sqrt(u.dot(u) * v.dot(v)):
                return min(max(float(u.dot(v)) / scale, -1.0), 1.0)
        first, second = self.checked(a, relation), self.checked(b, relation)
        (cosine,) = self.similarities([first], [second])
        if np.isnan(cosine):
            for text, read in (a, first), (b, second):
                if np.isnan(self.similarities([read], [read])[0]):
                    raise self.space.lexicon.zero(text)
            raise SemdistError(
                f"This model gives {str(a)!r} and {str(b)!r} tensors of different orders, which "
                "cannot be compared. Give texts of one length and form."
            )
        return float(cosine)

    def _word_row(self, text: object, relation: str | None) -> int:
        """The row in the space that is this text's vector, or -1."""
        return self.space.lexicon.stored_row(text) if relation is None and self.keeps_words else -1

    def invents(self, token: str) -> bool:
        """Whether a token gets a vector though the space lacks it.

        An affix's is learnt or missing: its spelling tells nothing of what it does.
        """
        if not self._may_invent:
            return False
        if is_affix(token):
            return token in self._affixes
        return self._admits(token) if self.function.unknown == "spelling" else self._infers(token)

    @cached_property
    def _may_invent(self) -> bool:
        return self.function.unknown == "spelling" or self.space.can_infer or bool(self._affixes)

    def known(self, tokens: pa.Array, rows: np.ndarray) -> np.ndarray:
        """Which of a corpus's tokens, with these rows in the space or -1, get a vector."""
        known = rows >= 0
        if self.function.unknown == "spelling" or self.space.can_infer:
            known[~known] = list(map(self.invents, tokens.filter(~known).to_pylist()))
        return known

    def words(self, tokens: Sequence[str], rows: np.ndarray) -> Words:
        """The table for distinct tokens that get a vector, and have these rows in the space."""
        if len(rows) and rows[rows.argmin()] >= 0:
            vectors = self.space.matrix.take(rows)
            vectors = unit(vectors) if self.function.normalize else vectors
            return Words(vectors, tokens, rows, self.state)
        stored, others = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        listed = np.array([tokens[index] in self._affixes for index in others.tolist()], np.bool_)
        affixes, others = others[listed], others[~listed]
        infers = np.array([self._infers(tokens[index]) for index in others.tolist()], np.bool_)
        inferred, invented = others[infers], others[~infers]
        matrix = self.space.matrix
        blocks = [matrix.take(rows[stored])] if len(stored) else []
        if self.fitted and len(affixes):
            indices = [self._affixes[tokens[index]] for index in affixes]
            blocks.append(Matrix.of(self.fitted, "affixes").take(indices))
        if len(inferred):
            blocks.append(self.space.inferred([tokens[index] for index in inferred]))
        if self.function.normalize:
            blocks = list(map(unit, blocks))
        if len(invented):
            blocks.append(self._invented([tokens[index] for index in invented]))
        order = np.concatenate([stored, affixes, inferred, invented])
        return Words(spread(stack(blocks), order, len(rows)), tokens, rows, self.state)

    @cached_property
    def _affixes(self) -> dict[str, int]:
        names = self.fitted.info.get("affix_names", []) if self.fitted else []
        return {name: row for row, name in enumerate(names)}

    @cached_property
    def _rare_length(self) -> float:
        return 1.0 if self.function.normalize else rare_length(self.space.matrix)

    def _invented(self, tokens: list[str]) -> Rows:
        """A space that is made of spellings gives the vectors itself, at their own length."""
        matrix, length = self.space.matrix, self.function.unknown_length
        rows = self.space.spelled(tokens)
        if rows is None:
            rows = spelled(tokens, matrix.columns, matrix.sparse)
            length *= self._rare_length
        elif self.function.normalize:
            rows = unit(rows)
        return scaled(rows, np.full(len(tokens), length, np.float32))

    @cached_property
    def _batch_size(self) -> int:
        """An even number of texts, so that no pair is split."""
        matrix, function = self.space.matrix, self.function
        is_large = function.prepares_words or (function.is_sum and not matrix.sparse)
        cells = _LARGE_BATCH_CELLS if is_large else BATCH_CELLS
        return 2 * max(8, cells // (2 * max(matrix.columns, self.width)))

    def _batches(self, texts: Texts, cut: bool = True) -> Iterator[tuple[Words, Units]]:
        count = len(texts.given)
        size = self._batch_size if cut else max(1, count)
        for first in range(0, count, size):
            batch = texts if count <= size else texts.between(first, first + size)
            tokens, rows, units = batch.used()
            yield self.words(tokens, rows), units
