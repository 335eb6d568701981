"""Queries of spaces and composed tables, against gensim's `KeyedVectors` on the same vectors.

gensim has no call for texts, so its side is the quickest loop that a user could write: split at
blanks, and take `get_mean_vector`. That loses each word beside a punctuation mark, so two cases
also time the loop with gensim's tokeniser.
"""

from functools import partial

import numpy as np
import pandas as pd
from gensim.utils import simple_preprocess

from benchmarks.calls.case import Race, case, each, python
from semdist import Text

SINGLE, BATCH, PAIRS, SENTENCES = 100, 1000, 5000, 20_000
PRIVATE_MEMORY = """
import re, sys, threading, time
import semdist

def watch():
    while True:
        seen.append(int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]))
        time.sleep(0.005)

seen = []
threading.Thread(target=watch, daemon=True).start()
table = semdist.open(sys.argv[1]).composed("sentences")
table.neighbors(["the ship sank"] * 100)
print(f"{len(table):,} texts, in at most {max(seen) / 1024:,.0f} MB of private memory")
"""


def space_of(subject, name="skipgram"):
    return subject.build.space(name)


def sentences_of(subject, count):
    """Sentences of which gensim's loop finds a word, since it would fail on the others."""
    known = subject.gensim.key_to_index.keys()
    texts = subject.sentences(count + count // 4)
    texts = [text for text in texts if not known.isdisjoint(text.lower().split())]
    # `compose` refuses what looks like a broken tree, or like arithmetic.
    return [text for text in texts if text[0] != "(" and " - " not in text][:count]


def means(subject, texts, split=lambda text: text.lower().split()):
    mean = subject.gensim.get_mean_vector
    return lambda: np.array([mean(split(text), pre_normalize=False) for text in texts])


def same_hits(found, expected):
    """found: one table, or one for each query."""
    found = pd.concat(found) if isinstance(found, list) else found
    words, cosines = zip(*(hit for hits in expected for hit in hits), strict=True)
    np.testing.assert_allclose(found["similarity"], cosines, atol=1e-5)
    return f"{np.mean(found['word'] == list(words)):.1%} of the words are gensim's"


def same_cosines(found, expected):
    same_numbers(found["similarity"], expected)


def same_means(found, expected):
    same_numbers(np.divide(found, 2), expected)


def same_numbers(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@case("Space.neighbors", "one word", peer="gensim")
def _(subject):
    words = subject.words(SINGLE)
    theirs = each(subject.gensim.most_similar, words)
    return Race(each(space_of(subject).neighbors, words), theirs, SINGLE, same_hits)


@case("Space.neighbors", "1,000 words", peer="gensim")
def _(subject):
    words = subject.words(BATCH)
    ours = partial(space_of(subject).neighbors, words)
    return Race(ours, each(subject.gensim.most_similar, words), check=same_hits)


@case("Space.neighbors", "one word, in a sparse space")
def _(subject):
    return Race(each(space_of(subject, "ppmi").neighbors, subject.words(5)), calls=5)


@case("Space.neighbors", "one misspelt word, in a subword space")
def _(subject):
    space = space_of(subject, "words")
    slips = [word[:-1] + "q" for word in space.words[:BATCH] if len(word) > 6 and word.isalpha()]
    return Race(each(space.neighbors, slips[:20]), calls=20)


def race_analogies(subject, method, peer):
    a, b, c = (subject.words(SINGLE, seed) for seed in range(3))
    ours = each(partial(space_of(subject).analogy, method=method), a, b, c)
    return Race(ours, each(lambda a, b, c: peer([b, c], [a]), a, b, c), SINGLE, same_hits)


@case("Space.analogy", "one", peer="gensim")
def _(subject):
    return race_analogies(subject, "3cosadd", subject.gensim.most_similar)


@case("Space.analogy", "one, by 3CosMul", peer="gensim")
def _(subject):
    return race_analogies(subject, "3cosmul", subject.gensim.most_similar_cosmul)


@case("Space.similarity", "one pair", peer="gensim", target=0.5)
def _(subject):
    a, b = subject.words(BATCH), subject.words(BATCH, 1)
    ours = each(space_of(subject).similarity, a, b)
    return Race(ours, each(subject.gensim.similarity, a, b), BATCH, same_numbers)


@case("Space.similarity", "5,000 pairs", peer="gensim", target=5)
def _(subject):
    a, b = subject.words(PAIRS), subject.words(PAIRS, 1)
    ours = partial(space_of(subject).similarity, a, b)
    return Race(ours, each(subject.gensim.similarity, a, b), check=same_cosines)


@case("Space.similarity", "5,000 pairs, as Series with capitals", peer="gensim", target=5)
def _(subject):
    a, b = (pd.Series(subject.words(PAIRS, seed)).str.capitalize() for seed in range(2))
    vectors = subject.gensim

    def similarity(a, b):
        a, b = a.lower(), b.lower()
        return vectors.similarity(a, b) if a in vectors and b in vectors else np.nan

    return Race(partial(space_of(subject).similarity, a, b), each(similarity, a, b))


@case("Space.similarity", "5,000 pairs of phrases", peer="gensim", target=5)
def _(subject):
    words = [subject.words(PAIRS, seed) for seed in range(4)]
    a, b = (list(map("{} {}".format, *side)) for side in (words[:2], words[2:]))
    vectors = subject.gensim
    theirs = each(lambda a, b: vectors.n_similarity(a.split(), b.split()), a, b)
    return Race(partial(space_of(subject).similarity, a, b), theirs)


@case("Space.compose", "one sentence", peer="gensim", target=0.5)
def _(subject):
    texts = sentences_of(subject, BATCH)
    return Race(each(space_of(subject).compose, texts), means(subject, texts), len(texts))


@case("Space.compose", "one phrase of two words", peer="gensim", target=0.5)
def _(subject):
    texts = list(map("{} {}".format, subject.words(BATCH), subject.words(BATCH, 1)))
    return Race(each(space_of(subject).compose, texts), means(subject, texts), BATCH, same_means)


def race_sentences(subject, call, **options):
    texts = sentences_of(subject, SENTENCES)
    return Race(partial(call, texts, skip_unknown=True, **options), means(subject, texts))


@case("Space.compose", "20,000 sentences", peer="gensim", target=5)
def _(subject):
    return race_sentences(subject, space_of(subject).compose)


@case("Space.encode", "20,000 sentences", peer="gensim", target=5)
def _(subject):
    return race_sentences(subject, space_of(subject).encode)


@case("Space.encode", "20,000 sentences, by sif", peer="gensim", target=5)
def _(subject):
    return race_sentences(subject, space_of(subject).encode, model="sif")


@case("Space.encode", "20,000 sentences, against gensim's tokeniser too", peer="gensim", target=5)
def _(subject):
    texts = [text for text in sentences_of(subject, SENTENCES) if simple_preprocess(text)]
    ours = partial(space_of(subject).encode, texts, skip_unknown=True)
    return Race(ours, means(subject, texts, simple_preprocess))


@case("Space.compose", "one sentence, against gensim's tokeniser too", peer="gensim", target=0.5)
def _(subject):
    texts = [text for text in sentences_of(subject, BATCH) if simple_preprocess(text)]
    theirs = means(subject, texts, simple_preprocess)
    return Race(each(space_of(subject).compose, texts), theirs, len(texts))


# These do much more than gensim's mean, which only gives their times a scale.
@case("Space.encode", "20,000 sentences, by whitened", peer="gensim")
def _(subject):
    return race_sentences(subject, space_of(subject).encode, model="whitened")


@case("Space.encode", "20,000 sentences, by multiplicative", peer="gensim")
def _(subject):
    return race_sentences(subject, space_of(subject).encode, model="multiplicative")


@case("Space.encode", "20,000 sentences, in a subword space", peer="gensim")
def _(subject):
    return race_sentences(subject, space_of(subject, "words").encode)


@case("Composed.encode", "20,000 sentences", peer="gensim", target=5)
def _(subject):
    return race_sentences(subject, subject.build.composed("sentences").encode)


@case("Space.to_sklearn, Composed.to_sklearn", "1,000 sentences", peer="gensim")
def _(subject):
    texts, space = sentences_of(subject, BATCH), space_of(subject)
    return Race(lambda: space.to_sklearn().transform(texts), means(subject, texts))


@case("Space.compose, semdist.Text", "1,000 trees, by dilation")
def _(subject):
    triples = list(zip(*(subject.words(BATCH, seed) for seed in range(3)), strict=True))
    space = space_of(subject)
    return lambda: space.compose([Text(words, heads=[1, -1, 1]) for words in triples], "dilation")


@case("Space.pairwise, Composed.pairwise", "1,000 words", peer="gensim")
def _(subject):
    words, vectors = subject.words(BATCH), subject.gensim

    def theirs():
        rows = vectors[words]
        return [vectors.cosine_similarities(row, rows) for row in rows]

    return Race(partial(space_of(subject).pairwise, words), theirs, check=same_numbers)


@case("Space.typicality", "1,000 members")
def _(subject):
    category, *members = subject.words(BATCH + 1)
    return partial(space_of(subject).typicality, category, members)


@case("Space.top_contexts", "one word")
def _(subject):
    return Race(each(space_of(subject, "ppmi").top_contexts, subject.words(SINGLE)), calls=SINGLE)


@case("Space.words", "one word's vector, after `in`", peer="gensim", target=0.5)
def _(subject):
    def found_in(vectors):
        return lambda: [vectors[word] for word in words if word in vectors]

    words = subject.words(PAIRS)
    return Race(found_in(space_of(subject)), found_in(subject.gensim), PAIRS, same_numbers)


@case("Space.vectors, Space.to_gensim")
def _(subject):
    return space_of(subject).to_gensim


@case("Composed.compose, Composed.similarity", "one pair of sentences")
def _(subject):
    texts, table = sentences_of(subject, 2 * SINGLE), subject.build.composed("sentences")
    return Race(each(table.similarity, texts[::2], texts[1::2]), calls=SINGLE)


@case("Composed.texts")
def _(subject):
    return lambda: subject.build.composed("sentences").texts


def searches(subject, name, **options):
    search = partial(subject.build.composed(name).neighbors, **options)
    return Race(each(search, sentences_of(subject, 10)), calls=10)


@case("Composed.neighbors", "one sentence")
def _(subject):
    return searches(subject, "sentences")


@case("Composed.neighbors", "one sentence, with `where`")
def _(subject):
    titles = subject.build.composed("sentences").neighbors("the war", 20)["title"].tolist()
    return searches(subject, "sentences", where={"title": titles})


@case("Composed.neighbors", "one sentence, by the index")
def _(subject):
    return searches(subject, "indexed")


@case("Composed.neighbors", "100 sentences, in a new process")
def _(subject):
    subject.build.composed("sentences")
    return Race(partial(python, "-c", PRIVATE_MEMORY, subject.store), check=str.strip)


@case("Composed.neighbors", "100 sentences")
def _(subject):
    table = subject.build.composed("sentences")
    return partial(table.neighbors, sentences_of(subject, SINGLE), skip_unknown=True)
