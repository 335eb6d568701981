"""The calls that only some kinds of table have, and exports."""

from functools import partial

import pandas as pd

from benchmarks import harness
from benchmarks.calls.case import Race, case, cases_on
from semdist.pipeline.serial import SerialExecutor

TEXT = "the army and the navy defended the coast in the war"
PARSER = f"""
corpus.paths = ["{harness.DATA / "trees" / "gum"}"]
language_models.trigram.model = "ngram"
language_models.parser = {{ model = "syntactic", ngram = "trigram" }}
"""

cases_on(
    lambda build: build.counts("window5"),
    {
        "Counts.count": lambda counts: counts.count("civil", "war"),
        "Counts.top_contexts": lambda counts: counts.top_contexts("war"),
        "Counts.matrix": lambda counts: counts.matrix,
        "Counts.words, Counts.contexts": lambda counts: (counts.words, counts.contexts),
        "Counts.path, Counts.scale": lambda counts: (counts.path, counts.scale),
    },
)
cases_on(lambda build: build.counts("documents"), {"Counts.documents": lambda c: c.documents})
cases_on(
    lambda build: build.space("svd"),
    {
        "SvdSpace.principal_vectors, SvdSpace.rotation": lambda svd: svd.principal_vectors,
        "Space.counts, Space.contexts, Space.info": lambda s: (s.counts, s.contexts, s.info),
        "Space.composer, Space.lexicon": lambda space: (space.composer(), space.lexicon),
    },
)
cases_on(
    lambda build: build.space("lsa"),
    {
        "LsaSpace.fold_in": lambda lsa: lsa.fold_in(TEXT),
        "LsaSpace.similar_documents": lambda lsa: lsa.similar_documents(TEXT),
        "LsaSpace.documents": lambda lsa: lsa.documents,
        "LsaSpace.document_vectors": lambda lsa: lsa.document_vectors[:],
    },
)
cases_on(
    lambda build: build.space("skipgram"),
    {
        "EmbeddingSpace.input_vectors": lambda space: space.input_vectors,
        "EmbeddingSpace.output_vectors": lambda space: space.output_vectors,
        "EmbeddingSpace.summed_vectors": lambda space: space.summed_vectors,
        "EmbeddingSpace.using": lambda space: space.using("output").neighbors("war"),
    },
)
cases_on(
    lambda build: build.space("words"), {"Space.inferred": lambda s: s.inferred(["goverment"])}
)
cases_on(
    lambda build: build.space("topics"),
    {
        "TopicSpace.topics": lambda topics: topics.topics(),
        "TopicSpace.top_words": lambda topics: topics.top_words(3),
        "TopicSpace.top_documents": lambda topics: topics.top_documents(3),
        "TopicSpace.prevalence": lambda topics: topics.prevalence("file"),
        "TopicSpace.documents": lambda topics: topics.documents,
        "TopicSpace.mixtures": lambda topics: topics.mixtures[:],
        "TopicSpace.topic_words": lambda topics: topics.topic_words,
        "TopicSpace.coherence, TopicSpace.alpha": lambda t: (t.coherence(), t.alpha),
    },
)
cases_on(
    lambda build: build.space("eras"),
    {
        "SlicedSpace.slices, SlicedSpace.sizes": lambda eras: (eras.slices, eras.sizes),
        "SlicedSpace.slice": lambda eras: eras.slice(1900).neighbors("power"),
        "SlicedSpace.changes": lambda eras: eras.changes(),
        "SlicedSpace.history": lambda eras: eras.history("power"),
    },
)
cases_on(
    lambda build: build.composed("matrices"),
    {
        "Composed.composer": lambda fitted: fitted.composer,
        "Composed.weights": lambda fitted: fitted.weights(),
        "Composed.observed": lambda fitted: fitted.observed,
    },
)
cases_on(
    lambda build: build.composed("sentiment"),
    {
        "Composed.predict: 1,000 texts": lambda network: network.predict([TEXT] * 1000),
        "Composed.probabilities": lambda network: network.probabilities(TEXT),
        "Composed.training": lambda network: network.training,
    },
)
cases_on(
    lambda build: build.language_model("trigram"),
    {
        "Build.language_model, LanguageModel.next_words": lambda lm: lm.next_words("the united"),
        "LanguageModel.probabilities": lambda lm: lm.probabilities("the united"),
        "LanguageModel.lexicon, LanguageModel.predictor": lambda lm: (lm.lexicon, lm.predictor),
        "LanguageModel.counts": lambda lm: lm.counts(TEXT.split()),
        "LanguageModel.words, LanguageModel.parameters": lambda lm: (lm.words, lm.parameters),
    },
)


@case("CountSpace.project", "one row")
def _(subject):
    build = subject.build
    space, contexts = build.space("svd"), len(build.counts("window5").contexts)
    return lambda: space.project([1] * 100 + [0] * (contexts - 100))


@case("LanguageModel.perplexity", "1,000 sentences")
def _(subject):
    model, texts = subject.build.language_model("trigram"), subject.sentences(1000)
    return lambda: model.perplexity(texts)


@case("LanguageModel.surprisal", "1,000 sentences")
def _(subject):
    model, table = subject.build.language_model("trigram"), {"text": subject.sentences(1000)}
    return lambda: model.surprisal(pd.DataFrame(table), entropy=False)


@case("LanguageModel.surprisal", "20 sentences, with entropy")
def _(subject):
    model, texts = subject.build.language_model("trigram"), subject.sentences(20)
    return lambda: model.surprisal(texts)


@case("LanguageModel.to_arpa", once=True)
def _(subject):
    model = subject.build.language_model("trigram")
    return lambda: model.to_arpa(subject.scratch / "trigram.arpa", overwrite=True)


@case("LanguageModel.parse", once=True)
def _(subject):
    """The stores have no trees, so this builds a parser of its own."""
    (folder := subject.scratch / "parser").mkdir()
    built, _ = harness.build(folder / "recipe.toml", PARSER, SerialExecutor())
    return partial(built.language_model("parser").parse, TEXT)


def race_export(subject, name):
    space, vectors, file = subject.build.space("skipgram"), subject.gensim, subject.scratch / name
    return Race(
        lambda: space.export(file, overwrite=True),
        lambda: vectors.save_word2vec_format(file, binary=file.suffix == ".bin"),
    )


@case("Space.export", "binary", peer="gensim")
def _(subject):
    return race_export(subject, "vectors.bin")


@case("Space.export", "text", peer="gensim", once=True)
def _(subject):
    return race_export(subject, "vectors.txt")


@case("Composed.export")
def _(subject):
    sentences = subject.build.composed("sentences")
    return lambda: sentences.export(subject.scratch / "sentences.parquet", overwrite=True)
