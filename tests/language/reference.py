"""Kneser-Ney, an ARPA reader and a top-down grammar in plain Python, from their definitions."""

import math
from collections import Counter, defaultdict


class KneserNey:
    """events: (context, outcome), where a context is a tuple with its most telling symbol first."""

    def __init__(self, events, outcomes, closed=False):
        self.outcomes, self.closed = outcomes, closed
        plain = Counter(events)
        self.counts = defaultdict(Counter)
        for (context, outcome), count in plain.items():
            self.counts[context][outcome] += count
        longer = {(c[:n], o) for c, o in plain for n in range(1, len(c) + 1)}
        for context, outcome in longer:
            self.counts[context[:-1]][outcome] += 1
        rare = defaultdict(Counter)
        for context, counts in self.counts.items():
            rare[len(context)].update(counts.values())
        self.discounts = {level: self._discounts(n) for level, n in rare.items()}

    @staticmethod
    def _discounts(n):
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            found = [1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
            if min(found) > 0:
                return [0, *found]
        return [0, 0.5, 1, 1.5]

    def __call__(self, context, outcome):
        lower = self(context[:-1], outcome) if context else 1 / self.outcomes
        if not (counts := self.counts.get(context)):
            return lower
        taken = [0] * 4 if self.closed and len(context) == 1 else self.discounts[len(context)]
        rest = sum(taken[min(count, 3)] for count in counts.values())
        return (counts[outcome] - taken[min(counts[outcome], 3)] + rest * lower) / counts.total()


def ngram_events(sentence, words, order):
    tokens = ["<s>", *(word if word in words else "<UNK>" for word in sentence), "</s>"]
    return [(tuple(tokens[:n][::-1][: order - 1]), tokens[n]) for n in range(1, len(tokens))]


class Arpa:
    def __init__(self, text):
        header, *sections, end = text.split("\n\n")
        assert end == "\\end\\\n"
        self.entries = {}
        for order, section in enumerate(sections, 1):
            title, *lines = section.splitlines()
            assert title == f"\\{order}-grams:"
            assert header.splitlines()[order] == f"ngram {order}={len(lines)}"
            for line in lines:
                value, gram, *rest = line.split("\t")
                assert len(rest) == (order < len(sections))
                self.entries[tuple(gram.split(" "))] = float(value), float(*rest or [0])

    def __call__(self, context, word):
        gram = tuple("<unk>" if w == "<UNK>" else w for w in (*context[::-1], word))
        if gram in self.entries:
            return 10 ** self.entries[gram][0]
        return 10 ** self.entries.get(gram[:-1], (0, 0))[1] * self(context[:-1], word)


def perplexity(probabilities):
    return math.exp(-sum(map(math.log, probabilities)) / len(probabilities))
