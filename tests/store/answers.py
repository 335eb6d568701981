"""The documented queries that are put to a released store, which holds its release's answers.

A store is asked only what it has an answer to. So add questions freely, under new names, but never
change or remove one.
"""

import pandas as pd

import semdist

TREE_NETWORKS = "mv_rnn", "rntn", "tree_lstm"
CLAUSE = "the grey owl hunt the wild egg"
TREE = "(S (NP (JJ grey) (NN owl)) (VP (VB hunt) (NP (NN egg))))"


def questions(folder):
    """By name, the functions that query the store in `folder`."""
    build = semdist.open(folder / "store")
    earlier = semdist.open(folder / "store", build=(folder / "earlier.txt").read_text())
    return of_build(build, earlier) | of_single_tables(build) | of_tables(build)


def of_tables(build):
    asked = {}
    for section, open_table, of_table in [
        ("counts", build.counts, of_counts),
        ("spaces", build.space, of_space),
        ("composed", build.composed, of_composed),
        ("language_models", build.language_model, of_language_model),
    ]:
        for name in build.names(section):
            asked |= of_table(name, open_table(name))
    return asked


def of_build(build, earlier):
    return {
        "id": lambda: build.id,
        "frequencies": lambda: build.frequencies(["owl", "hull"]),
        "scores": lambda: build.scores,
        "differences": lambda: build.compare(earlier).scores,
        "files": lambda: [file["sha256"] for file in build.provenance["files"]],
        "concordance": lambda: build.concordance("grey owl", k=3),
        "history": lambda: build.score_history()[["build", "status"]].drop_duplicates(),
        "predictions": lambda: build.predictions("svd", "ml2010", "additive")["prediction"],
    }


def of_single_tables(build):
    """What only some kinds of model answer."""
    near, space, composed = build.counts("near"), build.space, build.composed
    return {
        "count": lambda: near.count("owl", "hawk"),
        "counts": lambda: [near.words, near.contexts, near.matrix.toarray()],
        "parquet": lambda: pd.read_parquet(near.path).sum(),
        "singular values": lambda: space("svd").info["singular_values"],
        "projections": lambda: [
            space(name).project(near.matrix.toarray()[1]) for name in ("simple", "svd", "nmf")
        ],
        "output vectors": lambda: [space(name).output_vectors for name in ("skipgram", "glove")],
        "a phrase": lambda: space("names")["north sea"],
        "spelled": lambda: composed("sif").compose("owl owlet"),
        "documents": lambda: [space("lsa").documents, space("lsa").document_vectors[:]],
        "folded in": lambda: space("lsa").fold_in(CLAUSE),
        "mixtures": lambda: [space("topics").mixtures[:], space("topics").documents],
        "inferred": lambda: space("topics").infer("owl nest hull"),
        "topic scores": lambda: [space("topics").coherence(), space("topics").perplexity()],
        "weights": lambda: [composed("matrices").weights(), composed("functions").observed[0]],
        "an affix": lambda: composed("functions").compose("bold -ness", relation="stem-affix"),
        "sentiments": lambda: [composed(name).probabilities(TREE) for name in TREE_NETWORKS],
        "a class": lambda: composed("lstm_states").predict(CLAUSE),
        "a rating": lambda: composed("gru_states").predict(CLAUSE, "the old keel"),
        "training": lambda: composed("recursive").training,
        "a parse": lambda: build.language_model("parser").parse(CLAUSE),
        "all documents": lambda: build.documents[["id", "title", "words"]].astype(str),
        "an inferred word": lambda: space("words")["huntt"],
        "changes": lambda: space("files").changes(["owl", "hull"])[["word", "distance", "count"]],
        "a slice": lambda: space("files").slice(space("files").slices[0]).vectors,
    }


def of_counts(name, counts):
    return {f"counts.{name}": lambda: [counts.contexts, counts.matrix.toarray()]}


def of_space(name, space):
    return {
        name: lambda: [
            space.words,
            space.vectors,
            space.neighbors("owl", k=3),
            space.analogy("owl", "hull", "hawk", k=3),
            space.similarity("owl nest", "hawk egg", model="multiplicative"),
            space.compose("owl nest hull", model="dilation"),
            space.compose("owl hull", model="dilation", lam=3, relation="verb-object"),
            space.compose("(VP (VB sail) (NP (NN cargo)))", model="dilation", lam=3),
        ]
    }


def of_composed(name, composed):
    def plain():
        found = [composed.compose("owl nest"), composed.similarity("owl egg", "hull keel")]
        if len(composed):
            nearest = composed.neighbors("owl nest", k=3)["similarity"]
            found += [composed.texts[:5], composed.vectors[:5], nearest]
        return found

    other = TREE.replace("owl", "hawk")
    return {name: plain, f"composed.{name}": lambda: composed.similarity(TREE, other)}


def of_language_model(name, model):
    return {
        f"language_models.{name}": lambda: [
            model.words,
            model.probabilities(["the", "grey", "owl", "hunt"]),
            model.surprisal([CLAUSE, "the unheard keel"])["surprisal"],
        ]
    }


def answer(question):
    """As a flat list of JSON values."""
    return _flat(question())


def _flat(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.to_numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [cell for part in value for cell in _flat(part)]
    if isinstance(value, float):
        return [float(f"{value:.7g}") if value == value else None]
    return [value]
