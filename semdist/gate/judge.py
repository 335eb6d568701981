"""The gate: whether a new build may become current without anybody looking at it."""

from collections.abc import Iterator, Sequence
from functools import cache

from semdist.errors import DamagedError, NotFoundError
from semdist.gate import junk
from semdist.gate.agreement import check_agreement, forget_old_probes
from semdist.gate.corpus import corpus_losses
from semdist.gate.scores import score_losses, unpaired_scores
from semdist.gate.settings import GateTable
from semdist.gate.verdict import Verdict
from semdist.query.build import Build
from semdist.store.artifact import Artifact
from semdist.store.outline import SECTIONS


def judge(build: Build, trusted: Sequence[Build], gate: GateTable, *, deep: bool = True) -> Verdict:
    """Compare a build with the current one, which ends `trusted`, and with the median of those.

    deep: whether to compare scores and neighbours, which needs the earlier builds' artifacts.
    """
    if not gate.enabled:
        return Verdict(notes=["The gate is off."])
    verdict = Verdict(list(_not_finite(build)))
    finite = not verdict.reasons
    notes: list[str] = []
    if trusted:
        verdict.reasons += corpus_losses(build, trusted, gate)
    if trusted and gate.junk and build.digest("corpus") != trusted[-1].digest("corpus"):
        try:
            reasons, notes = junk.check(build, trusted[-1])
        except (DamagedError, NotFoundError) as error:
            if deep:
                raise
            reasons = [
                "Its new text cannot be checked for junk, since the current build's is damaged. "
                f"If that text is sound, promote this build. {error}"
            ]
        verdict.reasons += reasons
    if trusted and deep:
        # A model that only has another seed differs by chance alone, so it holds no build.
        reseeded = _reseeded(build, trusted[-1])
        verdict.reasons += score_losses(build, trusted, gate, reseeded)
        verdict.notes += unpaired_scores(build, trusted[-1])
        if finite:
            check_agreement(build, trusted, gate, reseeded, verdict)
        forget_old_probes(trusted)
    verdict.notes += notes
    return verdict


def _not_finite(build: Build) -> Iterator[str]:
    for section in "spaces", "composed":
        for name in build.names(section):
            if count := build.artifact(f"{section}.{name}").info["vectors"]["not_finite"]:
                yield f"{section}.{name} has {count:,} vectors that are not finite."


def _reseeded(build: Build, current: Build) -> set[str]:
    """The models that differ from the current build's in seeds alone, or not at all."""

    @cache
    def alike(new: str, old: str) -> bool:
        # A composed table without units has the same content over any space and any weights.
        if build.digest(new) == current.digest(old) and build.artifact(new).kind != "composed":
            return True
        ours, theirs = build.inputs(new), current.inputs(old)
        return (
            _unseeded(build.artifact(new)) == _unseeded(current.artifact(old))
            and ours.keys() == theirs.keys()
            and all(alike(ours[role], theirs[role]) for role in ours)
        )

    return {
        name
        for section in set(SECTIONS) - {"counts"}
        for name in build.names(section)
        if name in current.names(section) and alike(f"{section}.{name}", f"{section}.{name}")
    }


def _unseeded(artifact: Artifact) -> tuple[str, int, object]:
    def without_seeds(value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {key: without_seeds(inner) for key, inner in value.items() if key != "seed"}

    return artifact.kind, artifact.manifest["version"], without_seeds(artifact.settings)
