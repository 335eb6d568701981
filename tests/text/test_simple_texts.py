import numpy as np
import pytest

from semdist.text.leaves import read_leaves
from semdist.text.tokenizer import Tokenizer

WORDS = "Can", "not", "gonna", "n't", "'S", "-lrb-", "com", "http"
PIECES = [*"aI19  ..,,''’--–“!\"()/:;%Éßÿ×", *WORDS]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"version": 1},
        {"clitics": True, "numbers": "replace"},
        {"clitics": True, "language": "fr"},
        {"language": "tr"},
        {"lowercase": False},
    ],
    ids=str,
)
def test_simple_texts_get_the_tokens_that_the_full_rules_give(options):
    random, tokenizer = np.random.default_rng(0), Tokenizer(**options)
    texts = ["Cannot", "http://a.b", "a-lrb-b"]
    texts += ["".join(random.choice(PIECES, size)) for size in random.integers(0, 9, 1500)]
    expected = [line.split() for line in tokenizer.spelled(texts)]
    assert tokenizer.tokens_each(texts) == expected
    for text, tokens in zip(texts, expected, strict=True):
        assert tokenizer.simple_word(text) in (None, " ".join(tokens))


def test_simple_leaves_keep_their_places_among_the_others():
    leaves = read_leaves(["Owl", "-LRB-", "Cannot", "1\\/2", "a"], Tokenizer(clitics=True))
    assert [text for text, _ in leaves] == ["Owl", "(", "Cannot", "1/2", "a"]
    assert [tokens for _, tokens in leaves] == [["owl"], [], ["can", "not"], ["1", "2"], ["a"]]
