"""The mixtures and the perplexity of new texts, beside tomotopy's `infer` at its defaults.

tomotopy gets the texts tokenised, and a model of as many topics, briefly trained on those texts. It
copies its model for each text, so it is given no more than 10,000 other words of the space.
"""

from benchmarks.calls.case import Race, case, each


def prepared(subject, count, length):
    """The space, `count` texts of `length` sentences, and tomotopy's `infer` of chosen ones."""
    import tomotopy

    space, sentences = subject.build.space("topics"), subject.sentences(count * length)
    texts = [
        " ".join(sentences[first : first + length]) for first in range(0, len(sentences), length)
    ]
    known = set(space.words)
    tokens = [[word for word in space.lexicon.tokens(text) if word in known] for text in texts]
    model = tomotopy.LDAModel(k=len(space.alpha), alpha=space.alpha.tolist(), eta=0.1, seed=0)
    for words in *tokens, list(space.words[:10_000]):
        model.add_doc(words)
    model.train(5, workers=1)

    def infer(chosen):
        return model.infer([model.make_doc(tokens[n]) for n in chosen if tokens[n]])

    return space, texts, infer


def batch(subject, count, length):
    space, texts, theirs = prepared(subject, count, length)
    return Race(lambda: space.infer(texts), lambda: theirs(range(len(texts))))


@case("TopicSpace.infer", "1,000 documents of 5 sentences", peer="tomotopy", target=3)
def _(subject):
    return batch(subject, 1000, 5)


@case("TopicSpace.infer", "200 single sentences", peer="tomotopy", target=3)
def _(subject):
    return batch(subject, 200, 1)


@case("TopicSpace.infer", "30 documents of 100 sentences", peer="tomotopy", target=3)
def _(subject):
    return batch(subject, 30, 100)


@case("TopicSpace.infer", "one document", peer="tomotopy")
def _(subject):
    space, texts, theirs = prepared(subject, 100, 5)
    return Race(each(space.infer, texts[:20]), each(theirs, [[n] for n in range(20)]), calls=20)


@case("TopicSpace.perplexity", "100 documents of 10 sentences", peer="tomotopy")
def _(subject):
    space, texts, theirs = prepared(subject, 100, 10)
    return Race(lambda: space.perplexity(texts), lambda: theirs(range(len(texts))))
