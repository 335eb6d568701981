"""Whether a build's headline scores, or their coverage, have fallen."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from semdist.evaluation.paired import Headline, difference
from semdist.evaluation.perplexity import HELD_OUT
from semdist.evaluation.supervised import OWN
from semdist.gate.settings import GateTable
from semdist.gate.verdict import baselines
from semdist.language.model import LanguageModelTable, language_model
from semdist.query.build import Build
from semdist.registry import SPACES
from semdist.spaces.model import SpaceModel, space_model

# The chance that any of a night's scores falls by sampling error alone and is confirmed.
_FALSE_ALARMS = 0.01
# On less text than this, seeds differ more: by over 0.04 for skip-gram on 2M words.
_STEADY_WORDS, _WIDEST_SPREAD = 16e6, 0.05


def score_losses(
    build: Build, trusted: Sequence[Build], gate: GateTable, reseeded: set[str]
) -> Iterator[str]:
    """The reasons to hold `build`. reseeded: the models whose scores may fall, being chance."""
    sigmas = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(len(build.headlines), 1))
    uncovered = set()
    for key, new in build.headlines.items():
        if key not in trusted[-1].headlines:
            continue
        olds = [earlier.headlines[key] for earlier in trusted if key in earlier.headlines]
        for baseline, before in baselines([old.coverage for old in olds]):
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
                    f"from {before:.0%} in {baseline}."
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


def unpaired_scores(build: Build, current: Build) -> Iterator[str]:
    """A note for each score that shares no item with the current build's."""
    for key, new in build.headlines.items():
        old = current.headlines.get(key)
        if key.benchmark in (HELD_OUT, OWN) and old and not difference(new, old).items:
            yield f"{key} was not compared, since its vocabulary or its test has changed."


def _table(build: Build, model: str) -> type[SpaceModel] | type[LanguageModelTable]:
    if model in build.names("language_models"):
        return language_model(build.artifact(f"language_models.{model}").model_name, model)
    return space_class(build, model)


def space_class(build: Build, model: str) -> type[SpaceModel]:
    """The class of a `[spaces]` table, or of the space under a `[composed]` one."""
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
    compared = {
        middle.scores.digest: (f"the median of the last {len(usable)} builds", middle),
        usable[-1].scores.digest: ("the current build", usable[-1]),
    }
    for baseline, old in reversed(compared.values()):
        change = difference(new, old)
        if np.isnan(change.after) and not np.isnan(change.before):
            yield f"{new.key} has no score, since the model gives every item the same answer."
            return
        if -new.sign * change.difference > max(tolerance, sigmas * change.error):
            yield (
                f"{new.key} went to {change.after:.3f}, from {change.before:.3f} in {baseline}, "
                f"on {change.items:,} shared items (95% interval of the change: {change.low:+.3f} "
                f"to {change.high:+.3f})."
            )
            return
