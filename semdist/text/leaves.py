"""The words of a treebank, as tokens."""

from collections.abc import Sequence
from functools import lru_cache

from semdist.text.markup import ADDRESS
from semdist.text.tokenizer import Tokenizer, unescape_brackets

Leaf = tuple[str, list[str]]
"""A word as it was printed, and its tokens."""

_REMEMBERED = 100_000
_ESCAPES = ("\\/", "/"), ("\\*", "*"), ("``", '"'), ("''", '"')


def read_leaves(words: Sequence[str], tokenizer: Tokenizer) -> list[Leaf]:
    """Undo each word's Penn escapes, and tokenise it as plain text would be. Best given many."""
    simple = list(map(tokenizer.simple_word, words))
    shown = [_unescape(word) for word, token in zip(words, simple, strict=True) if not token]
    others, leaves = zip(shown, tokenizer.spelled(shown), strict=True), []
    for word, token in zip(words, simple, strict=True):
        text, line = (word, token) if token else next(others)
        tokens = line.split()
        if not tokens and ADDRESS.fullmatch(text):
            # It has a place in its tree, so it stays, whole.
            tokens = [text.lower() if tokenizer.lowercase else text]
        leaves.append((text, tokens))
    return leaves


def recall_leaves(words: Sequence[str], tokenizer: Tokenizer) -> list[Leaf]:
    """As `read_leaves`, for the few words of a query, most of which earlier queries had."""
    known = _known(tokenizer)
    # Looked up once, since another thread may empty the table.
    found = {word: known.get(word) for word in words}
    if new := [word for word, leaf in found.items() if not leaf]:
        if len(known) > _REMEMBERED:
            known.clear()
        for word, leaf in zip(new, read_leaves(new, tokenizer), strict=True):
            found[word] = known[word] = leaf
    return list(filter(None, map(found.get, words)))


@lru_cache(maxsize=2)
def _known(tokenizer: Tokenizer) -> dict[str, Leaf]:
    return {}


def _unescape(word: str) -> str:
    if word.isalnum():
        return word
    word = unescape_brackets(" ".join(word.split()))
    for written, read in _ESCAPES:
        word = word.replace(written, read)
    return word
