"""The gate: whether a new build may become current without anybody looking at it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import NormalDist, median

import numpy as np
import pyarrow as pa

from semdist.errors import DamagedError, NotFoundError
from semdist.evaluation.paired import Headline, difference
from semdist.evaluation.perplexity import HELD_OUT
from semdist.evaluation.supervised import OWN
from semdist.gate import junk, neighbours
from semdist.gate.settings import GateTable
from semdist.language.model import LanguageModelTable, language_model
from semdist.pipeline.tally import Tally
from semdist.query.build import Build
from semdist.registry import SPACES
from semdist.spaces.model import SpaceModel, space_model
from semdist.store.artifact import Artifact
from semdist.store.outline import SECTIONS

# The chance that any of a night's scores falls by sampling error alone and is confirmed.
_FALSE_ALARMS = 0.01
# On less text than this, seeds differ more: by over 0.04 for skip-gram on 2M words.
_STEADY_WORDS, _WIDEST_SPREAD = 16e6, 0.05


@dataclass
class Verdict:
    """The gate's answer. reasons: why the build is held, if it is. notes: what was measured."""

    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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
        verdict.reasons += _corpus_losses(build, trusted, gate)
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
        verdict.reasons += _score_losses(build, trusted, gate, reseeded)
        verdict.notes += _unpaired(build, trusted[-1])
        if finite:
            _check_neighbours(build, trusted, gate, reseeded, verdict)
        _forget_old_probes(trusted)
    verdict.notes += notes
    return verdict


def _references(values: Sequence[float]) -> list[tuple[str, float]]:
    """The current build's value, which is the last, and the median of all."""
    references = [("the current build", values[-1])]
    if len(values) > 1:
        references.append((f"the median of the last {len(values)} builds", median(values)))
    return references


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


def _corpus_losses(build: Build, trusted: Sequence[Build], gate: GateTable) -> Iterator[str]:
    corpora = [side.record["corpus"] for side in (*trusted, build)]
    # An entry that is gone may have been renamed, so those that the two do not share are pooled.
    shared = [entry for entry in corpora[-1]["entries"] if entry in corpora[-2]["entries"]]
    series = {
        f"The corpus entry {entry}": [
            Tally(corpus["entries"][entry]) for corpus in corpora if entry in corpus["entries"]
        ]
        for entry in shared
    }
    if gone := [entry for entry in corpora[-2]["entries"] if entry not in shared]:
        series[f"The corpus entry {', '.join(gone)}, with whatever replaces it,"] = [
            Tally.sum(tally for entry, tally in corpus["entries"].items() if entry not in shared)
            for corpus in corpora[-2:]
        ]
    losses = [loss for name, tallies in series.items() for loss in _losses(name, tallies, gate)]
    # The held-out split and `max_words` can take text away though no entry shrinks.
    totals = [Tally(words=corpus["words"]) for corpus in corpora]
    yield from losses or _losses("The training text", totals, gate)


def _losses(name: str, tallies: Sequence[Tally], gate: GateTable) -> Iterator[str]:
    """tallies: of one part of the corpus, in each trusted build and lastly in the new one."""
    *earlier, latest = tallies
    for reference, before in _references([tally["words"] for tally in earlier]):
        if (words := latest["words"]) < before * (1 - gate.shrink):
            yield (
                f"{name} shrank by {1 - words / before:.0%}: {words:,} words, against "
                f"{before:,.0f} in {reference}."
            )
            break
    # An archive's skipped files are no loss: they are copies, paperwork or excluded.
    for unit in (unit for unit in latest.by_unit() if unit != "files"):
        # Nor are talk and user pages, which only some kinds of Wikipedia dump hold.
        shares = [
            1 - outcome.kept / read
            for outcome in (tally.outcome(unit) for tally in tallies)
            if (read := outcome.read - outcome.dropped.get("namespace", 0))
        ]
        for reference, before in _references(shares[:-1]) if shares[1:] else ():
            if shares[-1] > before + gate.dropped:
                yield (
                    f"{name} dropped {shares[-1]:.0%} of its {unit}, "
                    f"against {before:.0%} in {reference}."
                )
                break


def _score_losses(
    build: Build, trusted: Sequence[Build], gate: GateTable, reseeded: set[str]
) -> Iterator[str]:
    sigmas = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(len(build.headlines), 1))
    uncovered = set()
    for key, new in build.headlines.items():
        if key not in trusted[-1].headlines:
            continue
        olds = [earlier.headlines[key] for earlier in trusted if key in earlier.headlines]
        for reference, before in _references([old.coverage for old in olds]):
            # Most models share a vocabulary, so one loss of coverage is told once.
            loss = key.benchmark, new.coverage
            if (
                before >= gate.min_coverage
                and new.coverage < before - gate.coverage
                and loss not in uncovered
            ):
                uncovered.add(loss)
                yield (
                    f"The coverage of {key} fell to {new.coverage:.0%}, "
                    f"from {before:.0%} in {reference}."
                )
        if key.model not in reseeded:
            if (tolerance := gate.score) is None:
                words = build.record["corpus"]["words"]
                tolerance = seed_tolerance(_table(build, key.model), words)
            if key.benchmark == HELD_OUT:
                # A perplexity has no fixed scale, so it may rise by that share.
                tolerance *= olds[-1].score
            yield from _score_loss(new, olds, tolerance, sigmas, gate.min_coverage)


def seed_tolerance(table: type[SpaceModel] | type[LanguageModelTable], words: int) -> float:
    """How far seeds may move a score. A bootstrap over items cannot see that."""
    if not issubclass(table, SpaceModel) or "seed" not in table.model_fields:
        return table.seed_spread
    sparse_text = SpaceModel.seed_spread * (_STEADY_WORDS / max(words, 1)) ** 0.5
    return max(table.seed_spread, min(sparse_text, _WIDEST_SPREAD))


def _unpaired(build: Build, current: Build) -> Iterator[str]:
    for key, new in build.headlines.items():
        old = current.headlines.get(key)
        if key.benchmark in (HELD_OUT, OWN) and old and not difference(new, old).items:
            yield f"{key} was not compared, since its vocabulary or its test has changed."


def _table(build: Build, model: str) -> type[SpaceModel] | type[LanguageModelTable]:
    if model in build.names("language_models"):
        return language_model(build.artifact(f"language_models.{model}").model_name, model)
    return _model(build, model)


def _model(build: Build, model: str) -> type[SpaceModel]:
    recipe = build.record["recipe"]
    space = recipe["composed"].get(model, {}).get("space", model)
    # A pretrained table has no space.
    return space_model(recipe["spaces"][space]["model"], model) if space else SPACES.base


def _score_loss(
    new: Headline, olds: list[Headline], tolerance: float, sigmas: float, min_coverage: float
) -> Iterator[str]:
    usable = [old for old in olds if old.coverage >= min_coverage and not np.isnan(old.score)]
    if new.coverage < min_coverage or not usable:
        return
    middle = sorted(usable, key=lambda old: old.sign * old.score)[len(usable) // 2]
    references = {
        middle.scores.digest: (f"the median of the last {len(usable)} builds", middle),
        usable[-1].scores.digest: ("the current build", usable[-1]),
    }
    for reference, old in reversed(references.values()):
        change = difference(new, old)
        if np.isnan(change.after) and not np.isnan(change.before):
            yield f"{new.key} has no score, since the model gives every item the same answer."
            return
        if -new.sign * change.difference > max(tolerance, sigmas * change.error):
            yield (
                f"{new.key} went to {change.after:.3f}, from {change.before:.3f} in {reference}, "
                f"on {change.items:,} shared items (95% interval of the change: {change.low:+.3f} "
                f"to {change.high:+.3f})."
            )
            return


def _check_neighbours(
    build: Build, trusted: Sequence[Build], gate: GateTable, reseeded: set[str], verdict: Verdict
) -> None:
    current = trusted[-1]
    for name in build.names("spaces"):
        stage = f"spaces.{name}"
        if name not in current.names("spaces") or build.digest(stage) == current.digest(stage):
            continue
        probes = {
            earlier: table
            for earlier in trusted
            if (table := _probe(earlier, name, earlier is current))
        }
        if current not in probes:
            verdict.notes.append(f"{stage}: too few words are frequent to compare neighbours.")
            continue
        values = neighbours.agreements(build.space(name), list(probes.values()))
        rows = build.space(name).lexicon.rows(probes[current]["word"].to_pylist())
        # A small space may lose one word, although that is over its share.
        if rows.count(-1) > max(1, gate.coverage * len(rows)):
            verdict.reasons.append(
                f"{stage} lacks {rows.count(-1):,} of the current build's {len(rows):,} most "
                "frequent words."
            )
        if np.isnan(values[-1]):
            continue
        verdict.notes.append(
            f"{stage}: neighbours agree {values[-1]:.2f} with the current build's."
        )
        least = _model(build, name).least_agreement if gate.agreement is None else gate.agreement
        pairs = [
            (v, least * _allowance(build, earlier))
            for earlier, v in zip(probes, values, strict=True)
            if not np.isnan(v)
        ]
        measured, thresholds = (_references(column) for column in zip(*pairs, strict=True))
        for (reference, value), (_, threshold) in zip(measured, thresholds, strict=True):
            if value < threshold and name not in reseeded:
                verdict.reasons.append(
                    f"The neighbours of frequent words in {stage} agree only {value:.2f} with "
                    f"{reference}, where 0 is chance and the gate asks for {threshold:.2f}."
                )
                break


def _allowance(build: Build, earlier: Build) -> float:
    """The factor that lowers the least agreement: a build from less text was noisier."""
    share = earlier.record["corpus"]["words"] / build.record["corpus"]["words"]
    return float(np.clip(share**0.5, 0.5, 1))


def _probe(build: Build, space: str, is_current: bool) -> pa.Table | None:
    """A space's probe, which is made while its build is current and outlasts its vectors."""
    if space not in build.names("spaces"):
        return None
    folder, name = build.history.folder / "probes", _probe_name(build, space)
    if not folder.exists(name):
        if not is_current or (table := neighbours.probe(build.space(space))) is None:
            return None
        folder.write_table(name, table)
    return folder.read_table(name)


def _probe_name(build: Build, space: str) -> str:
    return f"{build.digest(f'spaces.{space}')}.parquet"


def _forget_old_probes(trusted: Sequence[Build]) -> None:
    folder = trusted[-1].history.folder / "probes"
    wanted = {_probe_name(build, space) for build in trusted for space in build.names("spaces")}
    for name in set(folder.names()) - wanted:
        folder.remove(name)
