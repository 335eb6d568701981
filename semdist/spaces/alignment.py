"""Turning a space onto the axes that it had in the reference build (orthogonal Procrustes)."""

from collections.abc import Callable, Sequence
from copy import copy
from fnmatch import fnmatchcase
from functools import lru_cache, partial

import numpy as np
import pyarrow.compute as pc

from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import REFERENCE
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder, Output
from semdist.store.matrix import Matrix
from semdist.store.words import read_words
from semdist.vectors.rows import procrustes, unit

ROTATION = "rotation.npy"
ANCHORS = 10_000
"""How many of the most frequent shared words decide the rotation."""


def reference_rows(reference: Artifact, words: Folder) -> np.ndarray:
    """The reference's row for each word of a finished artifact, or -1."""
    return _remembered_rows(reference.folder, words)


def _rows_in(reference: Folder, words: Folder) -> np.ndarray:
    return pc.index_in(read_words(words), read_words(reference)).fill_null(-1).to_numpy()


_remembered_rows = lru_cache(4)(_rows_in)


def other_dimensions(now: int, before: int) -> str | None:
    return None if now == before else f"it has {now:,} dimensions, and had {before:,}"


def fit_rotated(
    job: Job, fit: Callable[[Job], Json], globs: Sequence[str], names: Sequence[str]
) -> Json:
    """Fit a space in scratch, and store it with the arrays that match `globs` rotated.

    names: the matrices whose sum is brought close to the reference's.
    """
    draft = copy(job)
    draft.out = Output((job.scratch / "unrotated").url)
    info, source = fit(draft), Folder(draft.out.url)
    reference = job.inputs[REFERENCE]
    matrices = [Matrix(source, **info[n], name=n) for n in names if n in reference.info]
    found = job.call("find rotation", partial(_find_rotation, matrices), reference)
    store = partial(_store_file, source, () if "obstacle" in found else globs)
    job.map("rotate", store, sorted(draft.out.written))
    return {**info, "alignment": found}


def _find_rotation(matrices: list[Matrix], task: Task, reference: Artifact) -> Json:
    """Write the rotation that brings their sum nearest to the reference. Returns how near."""
    vectors, target = matrices[0], Matrix.of(reference)
    if obstacle := other_dimensions(vectors.columns, target.columns):
        return {"obstacle": obstacle}
    if vectors.not_finite or target.not_finite:
        return {"obstacle": "some vectors are not finite"}
    # Scratch files may be made anew under their names, so this is not remembered.
    rows = _rows_in(reference.folder, vectors.folder)
    if not len(anchors := np.flatnonzero(rows >= 0)[:ANCHORS]):
        return {"obstacle": "they share no word"}
    ours = unit(sum(matrix.take(anchors) for matrix in matrices))
    theirs = unit(sum(Matrix.of(reference, m.name).take(rows[anchors]) for m in matrices))
    u, v, products = procrustes(ours.astype(np.float64), theirs)
    task.out.write_array(ROTATION, (u @ v.T).astype(np.float32))
    return {"words": len(anchors), "cosine": products / len(anchors)}


def _store_file(source: Folder, globs: Sequence[str], task: Task, name: str) -> None:
    if any(fnmatchcase(name, glob) for glob in globs):
        array = source.read_array(name)
        rotated = array @ task.out.read_array(ROTATION)
        task.out.write_array(name, rotated.astype(array.dtype, copy=False))
    else:
        task.out.create(name, source.read(name))
