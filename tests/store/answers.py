"""What the documented queries answer on a released store. Its release recorded the same."""

import pandas as pd

import semdist


def answers(store, earlier):
    build = semdist.open(store)
    counts, topics = build.counts("near"), build.space("topics")
    found = {
        "id": build.id,
        "frequencies": build.frequencies(["owl", "hull"]),
        "scores": build.scores,
        "differences": build.compare(semdist.open(store, build=earlier)).scores,
        "files": [file["sha256"] for file in build.provenance["files"]],
        "count": counts.count("owl", "hawk"),
        "counts": [counts.words, counts.contexts, counts.matrix.toarray()],
        "parquet": pd.read_parquet(counts.path).sum(),
        "topics": [topics.topic_words, topics.infer("owl nest hull")],
        "singular values": build.space("svd").info["singular_values"],
    }
    for name in "simple", "svd", "topics", "skipgram":
        space = build.space(name)
        found[name] = [
            space.words,
            space.vectors,
            space.neighbors("owl", k=3),
            space.analogy("owl", "hull", "hawk", k=3),
            space.similarity("owl nest", "hawk egg", model="multiplicative"),
            space.compose("owl nest hull", model="dilation"),
            space.compose("owl hull", model="dilation", lam=3, relation="verb-object"),
            space.compose("(VP (VB sail) (NP (NN cargo)))", model="dilation", lam=3),
        ]
    for name in "sentences", "phrases", "dilated":
        composed = build.composed(name)
        found[name] = [composed.compose("owl nest"), composed.similarity("owl egg", "hull keel")]
        if name != "dilated":
            nearest = composed.neighbors("owl nest", k=3)["similarity"]
            found[name] += [composed.texts[:5], composed.vectors[:5], nearest]
    return {name: _flat(value) for name, value in found.items()}


def _flat(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.to_numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [cell for part in value for cell in _flat(part)]
    return [value if value == value else None]
