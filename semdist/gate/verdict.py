"""The gate's answer, and the earlier values that each of its checks compares with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Verdict:
    """The gate's answer. reasons: why the build is held, if it is. notes: what was measured."""

    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def baselines(values: Sequence[float]) -> list[tuple[str, float]]:
    """The current build's value, which is the last, and the median of all, each with its name."""
    named = [("the current build", values[-1])]
    if len(values) > 1:
        named.append((f"the median of the last {len(values)} builds", median(values)))
    return named
