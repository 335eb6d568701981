"""A stage: settings, the stages that it reads, and the job that makes its artifact."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from semdist.pipeline.cost import Cost, Size, Sizes
from semdist.pipeline.job import Job
from semdist.registry.plugins import Version, is_plugin, reference_to, version_of
from semdist.settings import Settings
from semdist.store.artifact import Artifact, Json, Spec
from semdist.store.store import Store


class Stage(Settings):
    """One step of a build, which makes one artifact in the store from those of earlier stages.

    A subclass's fields are its settings, and for a recipe's table also that table's keys.

    kind: names the class's artifacts in the store.
    version: raise it whenever the same settings and inputs would give other bytes.
    inputs(): names the stages that it reads.
    run(job): writes its files. This is the only method that a subclass must have.
    estimate(inputs), check(name, inputs): give `semdist plan` its cost and its limits.
    follows_reference(), obstacle(previous), update_cost: how it follows a reference build.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    update_cost: ClassVar[float] = 0
    """For a model that can be updated: about what share of a full training's time that takes."""

    def inputs(self) -> dict[str, str]:
        """The name of the stage that fills each role, such as {"counts": "counts.window5"}."""
        return {}

    def follows_reference(self) -> bool:
        """Whether `job.inputs` has the role REFERENCE, if the reference build has this table."""
        return False

    def obstacle(self, previous: Artifact) -> str | None:
        """Why its vectors cannot keep the axes of `previous`, its artifact in the reference build.

        The stage then gets no reference, and the build's result gives this reason.
        """
        return None

    def identity(self) -> Json:
        """The settings that enter the key.

        A setting named like an input's role only points at that input, whose content is hashed
        instead. So renaming a table rebuilds nothing.
        """
        return self.model_dump(mode="json", exclude=set(self.inputs()))

    def versions(self) -> dict[str, Version]:
        """By name, the version of each composition function, benchmark or plug-in that it runs."""
        cls = type(self)
        return {reference_to(cls): version_of(cls)} if is_plugin(cls) else {}

    def raised_versions(self) -> Json:
        """Those of `versions` that are past 1, for the key.

        A stage whose readers run the same code also returns this in its statistics. That changes
        its digest, and so their keys, even if its own files come out the same.
        """
        raised = {name: version for name, version in self.versions().items() if version != 1}
        return {"versions": raised} if raised else {}

    @classmethod
    def model_name(cls) -> str:
        """What a recipe's `model` calls this class: its kind, or a plug-in's reference."""
        return reference_to(cls) if is_plugin(cls) else cls.kind

    def spec(self, inputs: Mapping[str, Artifact]) -> Spec:
        digests = {role: artifact.digest for role, artifact in inputs.items()}
        named = {"plugin": self.model_name()} if is_plugin(type(self)) else {}
        settings = self.identity() | self.raised_versions() | named
        return Spec(self.kind, self.version, settings, digests)

    def explain(self, store: Store, before: Json) -> str:
        """For a plan: how the settings differ from those `before`, which a new stage lacks."""
        old = before.get("versions", {})
        if before and (names := [n for n, v in self.versions().items() if v != old.get(n, 1)]):
            return f"a new version of {', '.join(names)}"
        return ", ".join(
            f"{key}: {before[key]} → {value}" if not isinstance(value, dict) else f"{key} changed"
            for key, value in self.identity().items()
            if key in before and before[key] != value
        )

    def estimate(self, inputs: Sizes) -> Cost:
        """For a plan: what `run` will take. By default that is unknown, and counts as nothing."""
        return Cost(next(iter(inputs.values()), Size()))

    def check(self, name: str, inputs: Sizes) -> None:
        """Raise SemdistError if the stage `name` cannot be made from inputs of these sizes.

        While a size is only estimated, the error is shown as a warning. See also `Refusal`.
        """

    def check_input(self, name: str, role: str, artifact: Artifact) -> None:
        """Raise SemdistError if this input is of no use. Its other inputs may be hours away."""

    def finished_tasks(self, job: Job) -> int:
        """How many tasks a new try would skip. While that grows, lost workers end no run."""
        return job.finished_tasks()

    @abstractmethod
    def run(self, job: Job) -> Json:
        """Write the artifact's files through `job`, and return statistics for its manifest."""
