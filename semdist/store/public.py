"""Which of a build's files may be passed on. Whatever is not listed here is private.

This is decided from the manifests and the build's record alone, so no code that they name is run.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from semdist.store.artifact import Artifact, Json
from semdist.store.outline import Outline
from semdist.store.words import WORDS_FILE

_WORDS, _VECTORS, _PROJECTION = WORDS_FILE, "vectors/*.npy", "projection/*.npy"
_COUNTS, _MAPS, _PHRASES = "counts/*.parquet", "maps/*", "phrases.parquet"
_AFFIXES, _BENCHMARKS = "affixes/*.npy", "{benchmark}.parquet"
_SPACE = _WORDS, _VECTORS, "rotation.npy"
_WEIGHTED = *_SPACE, "context_totals.npy", "columns.npy"
_EMBEDDING = *_SPACE, "outputs/*.npy"

PUBLIC: dict[str, tuple[str, ...]] = {
    "corpus": (),
    "documents": (),
    "split": ("left_out/*.parquet",),
    # Not ids/, which follow the order in which a shard's words first occur.
    "vocabulary": (_WORDS, "frequencies/*.parquet"),
    "counts": (_WORDS, _COUNTS, "contexts.parquet", "dependencies.parquet", "first_documents.npy"),
    "explicit": (*_WEIGHTED, "contexts.parquet", "positions.npy"),
    "svd": (*_WEIGHTED, _PROJECTION, "offset.npy", "word_statistics.npy"),
    "nmf": (*_WEIGHTED, _PROJECTION, "gram.npy"),
    "encoder": ("*",),
    # Its sample is corpus text.
    "encodings": (),
    "collocations": (_WORDS,),
    **dict.fromkeys(["skipgram", "cbow", "glove"], _EMBEDDING),
    "lda": (*_SPACE, "mixtures/*.npy"),
    "subword": (*_SPACE, "ngrams.parquet", "ngrams/*.npy"),
    "joined": (*_SPACE, "centres/*.npy"),
    # Not the slices: their labels are a field's values, and one may be a single document's words.
    "sliced": _SPACE,
    **dict.fromkeys(["stemmed", "spelling", "distilled", "embeddings", "imported"], _SPACE),
    **dict.fromkeys(["phrases", "texts", "phrase-counts", "examples"], ()),
    "observed": (_VECTORS, _PHRASES),
    # Not uses/, which lists clauses however rare.
    "composition": (_MAPS, _AFFIXES, "components.npy", "whitening/*.npy", "derivations.parquet"),
    "network": (_WORDS, "weights/*.npy", "reduction/*.npy"),
    # A text's words can be solved for from the sum of their vectors.
    **dict.fromkeys(["composed", "index"], ()),
    **dict.fromkeys(["held_out_text", "predictions", "same_words"], ()),
    # A language model, counted or neural, can recite sentences that it was trained on.
    **dict.fromkeys(["ngram", "semantic", "syntactic", "interpolation"], (_WORDS,)),
    **dict.fromkeys(["feedforward", "srn", "gru", "lstm"], (_WORDS,)),
    "benchmarks": (_BENCHMARKS,),
    **dict.fromkeys(["scores", "language_scores"], (_BENCHMARKS, "items/*.parquet")),
    "evaluation": ("scores.parquet",),
}
"""By kind, globs of the files that may leave. The manifest of a listed kind may leave too."""

# Counts with only these settings say no more than which words were near each other.
_PLAIN_VALUES = {"context": ("window", "sentence"), "positions": ("merged",), "distance": ("flat",)}
_PLAIN_KEYS = {"window", "context_words", "sample", "seed"}


def public_files(record: Json, artifacts: Mapping[str, Artifact]) -> dict[str, list[str]]:
    """By path, the files that may leave. An artifact that is not among them is wholly private.

    record: a build's. artifacts: by path, its stages' and those that they are made of.
    A plug-in may add globs as `info["public"]`. Whatever their kinds, a space's words and vectors
    may leave, and so may a language model's words.
    """
    stages = record["stages"]
    named = {s["name"]: artifacts[s["path"]] for s in stages if s["path"] in artifacts}
    by_kind = {
        named[stage].kind: globs
        for section, globs in (("spaces", _SPACE), ("language_models", (_WORDS,)))
        for stage in Outline.of(record).tables(section).values()
        if stage in named
    } | PUBLIC
    withheld = _withheld(stages, named)
    found = {}
    for path, artifact in artifacts.items():
        if artifact.kind not in by_kind and "public" not in artifact.info:
            continue
        globs = {*by_kind.get(artifact.kind, ()), *artifact.info.get("public", ())}
        globs -= withheld.get(path, set())
        items = (
            {f"{name}.parquet" for name in _benchmarks(artifact)} if _BENCHMARKS in globs else ()
        )
        found[path] = [
            name
            for name in artifact.manifest["files"]
            if name in items or any(fnmatchcase(name, glob) for glob in globs)
        ]
    return found


def _benchmarks(artifact: Artifact) -> set[str]:
    """The names of the benchmarks that an artifact has read, or has scores on."""
    scored = {row["benchmark"] for row in artifact.info.get("scores", [])}
    return scored | set(artifact.settings.get("hashes", ()))


def _withheld(stages: list[Json], named: Mapping[str, Artifact]) -> dict[str, set[str]]:
    """By path, the globs that are public for its kind, but give text back under its settings."""
    withheld: dict[str, set[str]] = {}
    for stage in (stage for stage in stages if stage["name"] in named):
        artifact = named[stage["name"]]
        sources = [name for name in stage["inputs"].values() if name in named]
        inputs = [named[name] for name in sources]
        inherited = {glob for name in sources for glob in withheld[name]}
        private = withheld[stage["name"]] = set()
        # A context's side, distance, relation or document lets counts be chained into sentences.
        if artifact.kind == "counts" and not _is_plain(artifact.settings):
            private.add(_COUNTS)
        # A sparse space gives its counts back.
        if artifact.info.get("vectors", {}).get("sparse") and inherited & {_COUNTS, _VECTORS}:
            private.add(_VECTORS)
        # An affix's vector is the mean of a few words'.
        if _VECTORS in inherited:
            private.add(_AFFIXES)
        # The projection has a vector for each document, which gives away a short one's words.
        if any(source.settings.get("context") == "document" for source in inputs):
            private.add(_PROJECTION)
        # A fitted map lists the phrases that it was fitted on, which may be ones seen once.
        if any(a.kind == "phrase-counts" and a.settings["min_count"] < 2 for a in inputs):
            private |= {_PHRASES, _VECTORS}
        if _PHRASES in inherited:
            private.add(_MAPS)
    return {stage["path"]: withheld.get(stage["name"], set()) for stage in stages}


def _is_plain(settings: Json) -> bool:
    return all(k in _PLAIN_KEYS or v in _PLAIN_VALUES.get(k, ()) for k, v in settings.items())
