"""`semdist.evaluate`: scoring any model in this process, as the scoring stage would."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.composed.affixes import lists_derivations
from semdist.composition.composer import Composer
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, benchmark_named
from semdist.evaluation.custom.files import PairsFile
from semdist.evaluation.data import has_phrases, is_file, name_of, published_files, respelled
from semdist.evaluation.scores import SCORES, Score
from semdist.evaluation.supervised import OWN, needs_network
from semdist.files.access import read_bytes
from semdist.files.frames import as_tsv, tsv_name
from semdist.files.locations import resolve
from semdist.query.composed import Composed
from semdist.query.language import LanguageModel
from semdist.scoring.encoded import Encoder, encoded_scores
from semdist.scoring.stage import composers_to_score, score_row, scored
from semdist.spaces.in_memory import space_in_memory
from semdist.spaces.space import Space
from semdist.vectors.columns import cell_text, is_batch

_Entry = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]
_Stored = Space | Composed | LanguageModel
_Scored = Iterator[tuple[str | None, list[Score]]]


def evaluate(
    model: Any,
    benchmark: _Entry | Sequence[_Entry],
    data: str | os.PathLike[str] | None = None,
    *,
    composition: str | Sequence[str] | None = None,
    candidates: Iterable[str] | None = None,
    spelling: Mapping[str, str] | None = None,
    **columns: Any,
) -> pd.DataFrame:
    """Score a model here and now. Returns rows like those of `build.scores`, and stores nothing.

    `model` is a space, a composed table, a language model, gensim's vectors, or a function from a
    list of texts to an array with a row for each. A row of zeros or NaN marks an unknown text.

    `benchmark` is a name, a file or DataFrame of rated pairs, or a list of those. `data` is a
    folder with a subfolder for each named one, which is otherwise downloaded once. `columns` are
    the keys of a recipe's entry for a file: first, second, rating, rater, metric, by and so on.
    `composition` names the functions with which word vectors compose; by default "additive".
    `candidates` are the words, most frequent first, among which a function answers analogies.
    Without them it chooses among the benchmark's own words, as the metric "closed_accuracy".

    >>> semdist.evaluate(build.space("svd"), "simlex999")
    >>> semdist.evaluate(encoder.encode, ratings, rating="mean", by="condition")
    """
    model = _usable(model)
    if not isinstance(data, str | os.PathLike | None):
        raise SemdistError("`data` is a folder of benchmarks. Pass your ratings as `benchmark`.")
    folder = None if data is None else resolve(data)
    if composition is not None and not isinstance(model, Space):
        raise SemdistError("`composition` is for word vectors. This model composes by itself.")
    functions: Any = composition if is_batch(composition) else [composition or "additive"]
    if not all(isinstance(function, str) for function in functions):
        raise SemdistError('`composition` is a name, such as "dilation", or a list of names.')
    if candidates is not None and (isinstance(model, Space) or not is_batch(candidates)):
        raise SemdistError("`candidates` is a list of words, for a model that has no vocabulary.")
    words = None if candidates is None else list(dict.fromkeys(map(cell_text, candidates)))
    label = model.name if isinstance(model, _Stored) else getattr(model, "__name__", "")
    rows, frames = [], list[str]()
    for entry in benchmark if isinstance(benchmark, list | tuple) else [benchmark]:
        name, items, phrasal = _read(entry, folder, columns, frames)
        items = respelled(items, spelling or {})
        for function, scores in _scores(model, name, items, phrasal, functions, words):
            rows += [{"model": label or "function", **score_row(name, function, s)} for s in scores]
    return pa.Table.from_pylist(rows, SCORES).to_pandas()


def _usable(model: Any) -> _Stored | Encoder:
    if hasattr(vectors := getattr(model, "wv", model), "index_to_key"):
        words = list(map(str, vectors.index_to_key))
        held = np.asarray(vectors.vectors[: len(words)], np.float32)
        # Words that were added later have no count.
        counts = np.pad(vectors.expandos.get("count", []), (0, len(words)))[: len(words)]
        return space_in_memory("gensim", words, held, counts.astype(np.int64))
    if isinstance(model, _Stored) or callable(model):
        # A SentenceTransformer can be called, but takes texts only in its `encode`.
        return model if isinstance(model, _Stored) else getattr(model, "encode", model)
    raise SemdistError(
        "`model` is a space, a composed table, a language model, gensim's vectors or a function "
        f'from texts to vectors, not a {type(model).__name__}. Pass build.space("NAME"), or a '
        "method such as model.encode or vectorizer.transform."
    )


def _read(
    entry: Any, folder: str | None, columns: Mapping[str, Any], frames: list[str]
) -> tuple[str, pd.DataFrame, bool]:
    """A benchmark's name and items, and whether those need composing. frames: for `tsv_name`."""
    if isinstance(entry, Mapping):
        columns = {**columns, **entry}
        entry = columns.pop("path", None)
    if isinstance(entry, str) and not is_file(entry) and not (columns and os.path.isfile(entry)):
        published = benchmark_named(entry, "benchmark")
        if entry == OWN:
            raise SemdistError(
                f"The scores on {OWN}, a network's own task, are in build.scores. For other "
                "texts, call the table's `predict`."
            )
        if columns:
            raise SemdistError(
                f"`{next(iter(columns))}` is no option for {entry}. Columns and a metric are for "
                "a file or DataFrame of your own."
            )
        items = published.read(published_files(entry, published.files, folder))
        return entry, items, published.composes
    if isinstance(entry, pd.DataFrame):
        if entry.empty:
            raise SemdistError("The DataFrame of ratings is empty.")
        path, file = tsv_name(entry, "ratings", frames), DataFile("The DataFrame", as_tsv(entry))
    elif isinstance(entry, str | os.PathLike):
        try:
            file = DataFile(path := resolve(entry), read_bytes(path))
        except FileNotFoundError:
            raise SemdistError(f"There is no file {path}.") from None
    else:
        raise SemdistError(
            f"`benchmark` is a name, a file or a DataFrame, not a {type(entry).__name__}."
        )
    own = PairsFile.parse({**columns, "path": path}, "evaluate")
    items = benchmark_named(name_of(own)).read([file._replace(named=own.named)])
    return name_of(own), items, has_phrases(items)


def _scores(
    model: Any,
    name: str,
    items: pd.DataFrame,
    phrasal: bool,
    functions: Sequence[str],
    candidates: list[str] | None,
) -> _Scored:
    """Each composition function's name, or None, with its scores."""
    benchmark = benchmark_named(name)
    if isinstance(model, LanguageModel):
        if not (complete := getattr(benchmark, "complete", None)):
            raise SemdistError(
                f"{name} needs vectors. A language model answers naturalstories and "
                "msr-sentence-completion."
            )
        yield None, benchmark.score(items, complete(items, model.predictor, model.counts))
        return
    if not benchmark.scores_vectors:
        raise SemdistError(
            f'Only a language model can answer {name}: build.language_model("NAME").'
        )
    is_table = isinstance(model, Composed)
    if needs_network(name) and not (is_table and getattr(model.composer, "task", None) == name):
        raise SemdistError(f"Only a network that was trained for {name} can answer it.")
    # Such a vector, for a context or an affix, is nothing that a network could read.
    makes_up_vectors = benchmark.also_uncomposed or lists_derivations(name)
    composers: dict[str | None, Composer | None]
    if isinstance(model, Space):
        space = model
        chosen = composers_to_score(benchmark, phrasal, functions, is_table=False)
        composers = {f: space.composer(f) if f else None for f in chosen}
    elif is_table and phrasal and (type(model.composer) is Composer or not makes_up_vectors):
        space, composers = model.space, {model.artifact.info["function"]["model"]: model.composer}
    else:
        encode = model.composer.vectors if is_table else model
        yield None, encoded_scores(encode, name, items, candidates)
        return
    for function, composer in composers.items():
        yield function, scored(benchmark, items, space, composer).scores
