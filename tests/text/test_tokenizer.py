import json
import re
import subprocess
import sys
import unicodedata
from dataclasses import asdict

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from semdist.text.sentences import moses_prefixes
from semdist.text.stopwords import stop_words
from semdist.text.tokenizer import Tokenizer

PIECES = [*"aBz09 .,'’-!?\n\"(_éΣİⅣ。語\x1e\0😀", "e\u0301", "कि", "n't", "'s", "Mr.", ". "]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
tokenizers = st.builds(
    Tokenizer,
    lowercase=st.booleans(),
    numbers=st.sampled_from(["keep", "replace"]),
    clitics=st.booleans(),
    wrapped=st.booleans(),
    splitter=st.sampled_from([None, "whitespace"]),
)


def by_regular_expression(text):
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("İ", "I")
    marks = "".join(c for c in set(text) if unicodedata.category(c)[0] == "M")
    letter = rf"(?:[^\W_]|[{marks}a])"
    clitic = r"(?<![\w'])'(?i:s|re|ve|ll|d|m)(?![\w'-])"
    word = rf"{clitic}|{letter}+(?:(?:['-]|(?<=\d)[.,](?=\d)){letter}+)*"
    return [token.lower() for token in re.findall(word, text)]


@given(texts)
def test_tokens_match_a_regular_expression(text):
    assert Tokenizer().tokens(text) == by_regular_expression(text)


def test_every_letter_is_lowered_as_python_lowers_it():
    letters = [c for c in map(chr, range(0x20000)) if c.isalnum() and c.lower() != c]
    expected = [unicodedata.normalize("NFC", c).lower() for c in letters]
    assert Tokenizer(version=1).tokens(" ".join(letters)) == expected
    for letter, small, token in zip(letters, expected, Tokenizer().spelled(letters), strict=True):
        assert letter in "İĿ" or token in (small, unicodedata.normalize("NFKC", small))


@given(st.lists(texts, max_size=5), tokenizers)
@example(["a", ". a", "語。", "a. (", "B"], Tokenizer())
def test_a_text_reads_the_same_in_a_batch_alone_and_as_a_query(batch, tokenizer):
    surfaces, lines, owners = tokenizer.sentences(batch)
    rows = list(zip(surfaces, lines.splitlines(), owners, strict=True))
    for i, text in enumerate(batch):
        own = [(surface, line) for surface, line, owner in rows if owner == i]
        alone = tokenizer.sentences([text])
        assert own == list(zip(alone.texts, alone.tokens.splitlines(), strict=True))
        assert [token for _, line in own for token in line.split(" ")] == tokenizer.tokens(text)


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({}, "co\xadoperate, well\u2011known -- 'quoted' ❤\ufe0f", "cooperate well-known quoted"),
        ({}, "1,200 3.14 a.b 5, 6.", "1,200 3.14 a b 5 6"),
        ({}, "John 's owl -LRB- a bird -rrb-", "john 's owl a bird"),
        ({"punctuation": "keep"}, "“Owls,” (he's 3.5%)...", '" owls , " ( he\'s 3.5 % ) . . .'),
        ({"splitter": "whitespace"}, "The U.S. , <unk> New_York -LRB-", "the u.s. <unk> new_york"),
        ({"splitter": "whitespace", "punctuation": "keep"}, "a -- -LRB- b", "a -- ( b"),
        ({"clitics": True, "language": "fr"}, "L’homme d'aujourd'hui", "l homme d aujourd'hui"),
        ({"clitics": True, "language": "de"}, "Geht's cannot", "geht's cannot"),
        ({"lowercase": False}, "Barn OWL", "Barn OWL"),
        ({"numbers": "replace"}, "3.14 1990-91 2nd B52 7", "<NUM> <NUM> 2nd b52 <NUM>"),
        ({"clitics": True}, "He didn’t, can't; I'd've", "he did n't ca n't i 'd 've"),
        ({"clitics": True}, "CANNOT scannot o'clock owls'", "can not scannot o'clock owls"),
        ({"clitics": True}, "John 's did n't the letter 's'", "john 's did n't the letter s"),
        ({"clitics": True, "lowercase": False}, "DON'T Ann'S", "DO N'T Ann 'S"),
        ({"clitics": True, "numbers": "replace"}, "the 1990's", "the <NUM> 's"),
    ],
)
def test_token_rules(settings, text, expected):
    assert Tokenizer(**settings).tokens(text) == expected.split()


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Dr. J. R. Hartley paid $3.50 to Acme Inc. on Jan. 5.|He left!|Why?|Nobody knows."),
        ("en", '"Stop!" he said.|"No."|(She went.)|See No. 5, e.g. Fig. 2.'),
        ("en", "The U.S. Army left the U.S.|It said no.|Then it came back."),
        ("en", "mr. opel sold.|nobody bought."),
        ("en", "Tokens are apart .|So are these . . .|And those. :)"),
        ("de", "Er kam z. B. am 3. Oktober.|Sie blieb bis 1990.|Dann ging sie."),
        ("tr", "Prof. Dr. Ak 2. Dünya Savaşı ile II. Mehmet'i yazdı.|Yıl 1990.|Bitti."),
        ("cs", "Byl 28. Října doma.|Spal."),
        ("el", "Πού είναι;|Εδώ."),
        ("en", "He was 28.|Owls; Mice."),
        ("hi", "यह किताब है।|वह घर है।"),
        ("xx", "Not English, Mr.|Opel."),
    ],
)
def test_sentence_ends(language, marked):
    assert Tokenizer(language).sentences([marked.replace("|", " ")]).texts == marked.split("|")


def test_wrapped_lines_run_on_until_a_blank_one():
    text = "Owls hunt\r\nat night\n \nMice hide"
    assert Tokenizer().sentences([text]).texts == ["Owls hunt", "at night", "Mice hide"]
    assert Tokenizer(wrapped=True).sentences([text]).texts == ["Owls hunt at night", "Mice hide"]


def test_a_tokenizer_survives_json():
    tokenizer = Tokenizer("de", False, "replace", True, True, "keep", "ja")
    assert Tokenizer(**json.loads(json.dumps(asdict(tokenizer)))) == tokenizer


def test_abbreviations_are_those_that_sacremoses_gives():
    from sacremoses.corpus import NonbreakingPrefixes

    moses = NonbreakingPrefixes()
    for code in set(moses.available_langs.values()):
        assert moses_prefixes(code) == list(moses.words(code))
    assert moses_prefixes("xx") == []


def test_queries_import_nothing_heavy():
    code = (
        "import sys; from semdist.text.trees import Tokenizer; Tokenizer().tokens('An. Owl');"
        "print(*{'numba', 'dask', 'prefect', 'pyarrow', 'sacremoses', 'spacy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_stop_words_are_function_words_of_their_own_language():
    assert {"the", "of", "didn't", "n't", "'s"} <= stop_words("en") == stop_words("en-GB")
    assert not {"new", "old", "use", "small", "number", "system", "computer"} & stop_words("en")
    assert "und" in stop_words("de")
    assert "the" not in stop_words("de")
    assert stop_words("xx") == frozenset()
