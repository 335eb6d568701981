"""Whether the text that a build adds is junk: repeated passages, or words in no order.

It compares a sample of the added text with one of the current build's, so it needs no model and
no benchmark.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.gate.additions import additions, file_names
from semdist.gate.samples import PASSAGE, Sample, samples
from semdist.query.build import Build
from semdist.store.words import read_word_table
from semdist.text.tokenizer import NUMBER

# Less text than this is never held as junk.
_MIN_WORDS = 300

# The words in an n-gram. A shorter sentence is an n-gram too, if it has `_SHORTEST_SENTENCE`.
_NGRAM, _SHORTEST_SENTENCE = 5, 3
# An n-gram is repeated if the sample has this many copies, and the added text has this many times
# what the current build would lead one to expect.
_COPIES, _SURPRISE = 10, 3
# A passage is in no order if its word pairs have under this share of the usual advantage over
# shuffled ones. It is judged only if the current build knows this share of its words.
_ADVANTAGE, _KNOWN = 0.2, 0.7

# The shares of a file's added text that may be repeated, and in no order. Files with more hold a
# build once their junk is `_CORPUS_SHARE` of the training text.
_REPEATED_SHARE, _UNORDERED_SHARE, _CORPUS_SHARE = 0.25, 0.1, 0.01
# Less repetition is a "flood" if its n-grams have `_FLOOD_COPIES` in such a file. In other files
# they need `_MIXED_COPIES`, and `_MIXED_RATE` for each added word: real text has stock phrases.
_FLOOD_COPIES, _MIXED_COPIES, _MIXED_RATE = 100, 200, 2e-4
# A flood holds a build if it gives two words this share of all their uses, and the current build
# has one of them often enough for it to have neighbours to lose.
_FLOODED_SHARE, _ESTABLISHED_COUNT = 1 / 3, 20

_VOCABULARY_WORDS = 200_000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def check(build: Build, current: Build) -> tuple[list[str], list[str]]:
    """The reasons to hold `build` for the text that it adds to `current`, and what was measured."""
    added = additions(build, current)
    if (words := sum(addition.words for addition in added)) < _MIN_WORDS:
        return [], []
    new, old = samples((build, added), (current, additions(current, None)))
    has_only_letters = pc.match_substring_regex(new.dictionary, r"^\PN*\pL\PN*$")
    is_word = np.array(pc.and_not(has_only_letters, pc.equal(new.dictionary, NUMBER.lower())))
    counts = _counts(current, new.dictionary)
    copies = _copies(new, old, is_word)
    unordered, false_alarms = _unordered(new, old, is_word, counts > 0)
    repeated, unordered = copies > 0, unordered & (copies == 0)

    least = max(_MIN_WORDS, _CORPUS_SHARE * build.record["corpus"]["words"])
    repetitive = _in_files_beyond(new, repeated, _REPEATED_SHARE)
    shuffled = _in_files_beyond(new, unordered, _UNORDERED_SHARE + 2 * false_alarms)
    reasons = []
    if new.weights[repetitive].sum() >= least:
        reasons.append(_describe(build, new, copies * repetitive, "repeats itself"))
    else:
        mixed = max(_MIXED_COPIES, _MIXED_RATE * new.weights.sum())
        flood = copies >= np.where(repetitive, _FLOOD_COPIES, mixed)
        reasons += _flooded_words(build, new, flood, is_word, counts)
    if new.weights[shuffled].sum() >= least:
        reasons.append(_describe(build, new, shuffled, "has its words in no order, as if shuffled"))
    shares = (np.average(junk, weights=new.weights) for junk in (repeated, unordered))
    note = "Of {:,} added words, {:.1%} are repeated and {:.1%} are in no order."
    return reasons, [note.format(words, *shares)]


def _in_files_beyond(new: Sample, junk: np.ndarray, limit: float) -> np.ndarray:
    """The tokens of `junk` in files where it is over this share of the added text."""
    shares = new.words_by_file(junk) / new.words_by_file()
    return junk & new.files.isin(shares.index[shares > limit])


def _files(new: Sample, junk: np.ndarray) -> list[str]:
    """Those with any junk, the most first."""
    words = new.words_by_file(junk)
    return list(words[words > 0].sort_values(ascending=False).index)


def _describe(build: Build, new: Sample, degree: np.ndarray, fault: str) -> str:
    """degree: for each token, how bad it is, or 0. The worst sentence is quoted."""
    files, words = _files(new, degree > 0), new.weights[degree > 0].sum()
    return (
        f"{words / new.words_by_file()[files].sum():.0%} of the new text in "
        f"{file_names(build, files)} {fault}: about {words:,.0f} words, such as "
        f"{new.quote(int(np.argmax(degree * (1 + (new.lengths > 0)))))}."
    )


def _flooded_words(
    build: Build, new: Sample, flood: np.ndarray, is_word: np.ndarray, counts: np.ndarray
) -> list[str]:
    """Even a small flood gives a word new neighbours, if it is a large part of that word's uses."""
    added = np.bincount(new.ids, new.weights, len(counts))
    shares = np.bincount(new.ids, new.weights * flood, len(counts)) / (counts + added).clip(min=1)
    flooded = np.flatnonzero(is_word & (shares >= _FLOODED_SHARE))
    if len(flooded) < 2 or counts[flooded].max() < _ESTABLISHED_COUNT:
        return []
    word = flooded[np.argmax(counts[flooded])]
    uses = flood & (new.ids == word)
    start = int(np.argmax(uses))
    while start and flood[start - 1] and not new.lengths[start]:
        start -= 1
    return [
        f"The new text in {file_names(build, _files(new, uses))} repeats passages such as "
        f"{new.quote(start)}, which make {shares[word]:.0%} of all uses of "
        f"'{new.dictionary[word]}'."
    ]


def _counts(build: Build, dictionary: pa.Array) -> np.ndarray:
    """How often a build has each word; 0 for a rare one."""
    table = read_word_table(build.artifact("vocabulary").folder, "word", "count")
    table = table[:_VOCABULARY_WORDS]
    ids = pc.index_in(pc.utf8_lower(table["word"]), dictionary).fill_null(len(dictionary))
    return np.bincount(ids.to_numpy(), table["count"].to_numpy(), len(dictionary) + 1)[:-1]


def _ngrams(sample: Sample, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hash and the length of the n-gram that starts at each of the `counted` tokens.

    N-grams skip all other tokens. They run over the ends of sentences, except that a short
    sentence is one n-gram.
    """
    sentences = np.cumsum(sample.lengths > 0)[counted]
    sizes = np.bincount(sentences)[sentences]
    is_first = np.diff(sentences, prepend=-1) > 0
    lengths = np.where(is_first & (sizes >= _SHORTEST_SENTENCE), sizes.clip(max=_NGRAM), _NGRAM)
    ids = np.pad(sample.ids[counted] + 1, (0, _NGRAM)).astype(np.uint64)
    hashes = np.zeros(len(lengths), np.uint64)
    for offset in range(_NGRAM):
        hashes = (hashes + ids[offset : offset + len(hashes)] * (offset < lengths)) * _MULTIPLIER
    return hashes, lengths


def _copies(new: Sample, old: Sample, is_word: np.ndarray) -> np.ndarray:
    """For each added token, the estimated copies of the most repeated n-gram over it, or 0."""
    # Numbers, marks and one-off codes tell the lines of a template apart, so n-grams skip them.
    recurring_words = is_word & (np.bincount(np.concatenate([new.ids, old.ids])) > 1)
    in_new, in_old = recurring_words[new.ids], recurring_words[old.ids]
    hashes, lengths = _ngrams(new, in_new)
    distinct, which, seen = np.unique(hashes, return_inverse=True, return_counts=True)
    copies = np.bincount(which, new.weights[in_new])
    before = pd.Series(old.weights[in_old]).groupby(_ngrams(old, in_old)[0], sort=False).sum()
    # Edited documents bring back the copies that they had, and growth brings more at that rate.
    growth = max(1, new.weights.sum() / old.weights.sum())
    expected = growth * before.reindex(distinct, fill_value=0).to_numpy()
    starting = (copies * (seen >= _COPIES) * (copies > _SURPRISE * expected))[which]
    # Entry n is for the nth word, counted from 1.
    covering = np.zeros(1 + len(hashes) + _NGRAM)
    for offset in range(_NGRAM):
        window = covering[1 + offset : 1 + offset + len(hashes)]
        np.maximum(window, starting * (offset < lengths), out=window)
    # A skipped token is repeated if the words on both sides of it are.
    latest_word = np.cumsum(in_new)
    return np.minimum(covering[latest_word], covering[latest_word + ~in_new])


def _unordered(
    new: Sample, old: Sample, is_word: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, float]:
    """Which added tokens are in passages without word order, and the test's false-alarm rate.

    That rate is measured on the current build's text, and is a half if that is too short to tell.
    A pair of adjacent words scores its smoothed PMI in four fifths of the current build's sample.
    A passage's advantage is its mean score, less that of the same words with random successors.
    """
    size, random = len(is_word), np.random.default_rng(0)
    held_out = np.arange(len(old.ids)) // (5 * PASSAGE) % 5 == 4
    if not held_out.any():
        return np.zeros(len(new.ids), bool), 0.5
    training = old.ids[~held_out].astype(np.int64)
    pairs = pd.Series(training[:-1] * size + training[1:]).value_counts(sort=False)
    counts = np.bincount(training, minlength=size)
    known = is_word & (known | (counts > 0))

    def scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        seen = pairs.reindex(first.astype(np.int64) * size + second, fill_value=0).to_numpy()
        expected = counts[first] * counts[second] / len(training)
        return np.log((seen + 0.5) / (expected + 0.5))

    def advantages(ids: np.ndarray) -> np.ndarray:
        """By passage; NaN for one in another language, or of little but numbers."""
        gains = scores(ids, np.roll(ids, -1)) - scores(ids, random.permutation(ids))
        passages = np.arange(len(ids)) // PASSAGE
        judged = np.bincount(passages, known[ids]) >= _KNOWN * PASSAGE
        return np.where(judged, np.bincount(passages, gains) / PASSAGE, np.nan)

    honest = advantages(old.ids[held_out])
    if not len(honest := honest[~np.isnan(honest)]):
        return np.zeros(len(new.ids), bool), 0.5
    threshold = _ADVANTAGE * np.median(honest)
    unordered = np.repeat(advantages(new.ids) < threshold, PASSAGE)[: len(new.ids)]
    return unordered, float(np.mean(honest < threshold))
