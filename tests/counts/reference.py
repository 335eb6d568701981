"""Contexts and weightings in plain Python, straight from their definitions."""

import math
from collections import Counter
from fractions import Fraction
from functools import cache
from typing import NamedTuple


class Token(NamedTuple):
    """head: a place in the sentence, or None. kept: whether subsampling left it."""

    word: str
    head: int | None = None
    relation: str = ""
    kept: bool = True


def contexts_of(table, names, sentence, start, end, document):
    """The contexts of `sentence[start:end]` and their weights. names: each context word's name."""
    if table.context == "document":
        yield str(document), 1
    elif table.context == "dependency":
        for place, other in enumerate(sentence):
            if other.kept and other.word in names and not start <= place < end:
                if other.head is not None and start <= other.head < end:
                    yield f"{names[other.word]}/{other.relation}", 1
                for own in sentence[start:end]:
                    if own.head == place:
                        yield f"{names[other.word]}/{own.relation}-1", 1
    else:
        width = table.window if table.context == "window" else len(sentence)
        for side, sign, others in (
            ("left", -1, sentence[:start][::-1]),
            ("right", 1, sentence[end:]),
        ):
            for d, other in enumerate([other for other in others if other.kept][:width], 1):
                if other.word in names:
                    suffix = {"merged": "", "sides": f"/{side}", "each": f"/{sign * d:+}"}
                    yield (
                        names[other.word] + suffix[table.positions],
                        weight(table.distance, d, width),
                    )


@cache
def weight(distance, d, width):
    if distance == "harmonic":
        # Past 16 places, the nearest multiple of 1/720,720.
        return Fraction(1, d) if d <= 16 else Fraction(int(720720 / d + 0.5), 720720)
    return Fraction(width - d + 1, width) if distance == "linear" else 1


def count(table, words, documents, spans=None):
    """By (row, context). spans: from a sentence, each (row, start, end); by default its words."""

    def own_words(sentence):
        return [(t.word, i, i + 1) for i, t in enumerate(sentence) if t.kept and t.word in words]

    entries = [[e] if isinstance(e, str) else e for e in table.context_words or words]
    names = {form.lower(): forms[0] for forms in entries for form in forms if form.lower() in words}
    cells = Counter()
    for number, document in enumerate(documents):
        for sentence in document:
            for row, start, end in (spans or own_words)(sentence):
                for context, n in contexts_of(table, names, sentence, start, end, number):
                    cells[row, context] += n
    return cells


def weigh(row, totals, weighting, smoothing=1.0, shift=1.0):
    """A row of counts as weights, given the columns' totals."""
    whole, smoothed = sum(row), sum(total**smoothing for total in totals)
    shares = [n / whole for n in row if n]
    entropy = -sum(share * math.log(share) for share in shares)

    def cell(n, total):
        ratio = n / whole / (total**smoothing / smoothed)
        pmi = math.log(ratio / shift)
        return {
            "count": n,
            "probability": n / whole,
            "ratio": ratio,
            "pmi": pmi,
            "ppmi": max(pmi, 0),
            "plmi": n * max(pmi, 0),
            "plog": math.log(1 + n),
            "tfidf": n * math.log(len(row) / len(shares)),
            "log_entropy": math.log(1 + n) * (1 - entropy / math.log(max(len(row), 2))),
        }[weighting]

    return [cell(n, total) if n else 0 for n, total in zip(row, totals, strict=True)]
