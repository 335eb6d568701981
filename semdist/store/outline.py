"""What each stage of a build is for, from its recipe and its inputs rather than from its name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from semdist.store.artifact import Json

SECTIONS = "counts", "spaces", "composed", "language_models"
"""A recipe's sections of named tables. The stage SECTION.NAME holds the result of each table."""
SCORES_STAGE = "evaluation"
"""Joins all scores. Its inputs are the stages that scored the models, by each model's name."""
BENCHMARKS_STAGE = "evaluation.data"
"""Holds the items of the benchmarks."""


def stage_entries(record: Json) -> dict[str, Json]:
    """By name, each stage's entry in a build's record: its key, path, digest and inputs."""
    return {entry["name"]: entry for entry in record["stages"]}


@dataclass(frozen=True)
class Outline:
    """The shape of a build, whether it is planned or stored.

    recipe: the resolved recipe. inputs: by stage, in the build's order, the stage in each role.
    """

    recipe: Json
    inputs: Mapping[str, Mapping[str, str]]

    @classmethod
    def of(cls, record: Json) -> "Outline":
        """The outline of a recorded build."""
        return cls(record["recipe"], {stage["name"]: stage["inputs"] for stage in record["stages"]})

    def tables(self, section: str) -> dict[str, str]:
        """By the name of each table in one of SECTIONS, its stage, in the build's order."""
        names = {f"{section}.{name}": name for name in self.recipe.get(section, ())}
        return {names[stage]: stage for stage in self.inputs if stage in names}

    def upstream(self, stages: Iterable[str]) -> set[str]:
        """These stages, if the build has them, and all that they read, however indirectly."""
        found = set(stages) & self.inputs.keys()
        for stage in reversed(list(self.inputs)):
            if stage in found:
                found.update(self.inputs[stage].values())
        return found

    def fits(self, space: str) -> list[str]:
        """The stages that tuned or fitted a composition function for a `[spaces]` table.

        Those of the evaluation come first, so that queries reproduce the space's own scores.
        """
        scores = self.inputs.get(self.inputs.get(SCORES_STAGE, {}).get(space, ""), {})
        compositions = (self.recipe.get("evaluation") or {}).get("compositions", ())
        found = [scores.get(f"fitted.{name}") for name in compositions]
        for table, stage in self.tables("composed").items():
            if self.recipe["composed"][table]["space"] == space:
                found.append(self.inputs[stage].get("fitted"))
        return list(filter(None, found))
