"""The keys of a `[composed]` table, and the stages that it stands for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from semdist.composed.examples import Examples
from semdist.composed.fitting import fit_stage, fitting_stages
from semdist.composed.index import SearchIndex
from semdist.composed.listings import Phrases, TextFile
from semdist.composed.stage import ComposedVectors
from semdist.composed.training import training_stages
from semdist.composition.function import Composition
from semdist.errors import SemdistError
from semdist.evaluation.custom.files import OwnFile, TaskFile, TextsFile
from semdist.evaluation.data import BenchmarkData, is_file
from semdist.files.locations import resolve
from semdist.neural.encoders.stage import StoredEncoder
from semdist.pipeline.stage import Stage
from semdist.settings import Settings


class ComposedTable(Settings):
    """The keys of a `[composed]` table, beside the parameters of its model."""

    space: str | None = None
    """The name of a `[spaces]` table. Every model but `pretrained` needs one."""
    model: str = "additive"
    """The composition function."""
    encoder: str | None = Field(None, min_length=1)
    """For `pretrained`: a sentence encoder's name on the Hugging Face hub, or its folder."""
    task: str | TaskFile | None = None
    """What a network is trained on: "sst", "sick", "stsbenchmark" or a file of labelled texts.

    To name its columns, write `{ path = "reviews.csv", text = "review", label = 3 }`.
    """
    units: str | TextsFile | None = None
    """"sentences", "phrases", or a file with a text or tree on each line. Without it, none.

    Of a CSV or TSV table or a workbook, the column `text` is read, or the one that you name:
    `{ path = "stimuli.xlsx", text = "{adjective} {noun}" }`.
    """
    min_count: PositiveInt = 5
    """How often a phrase must occur."""
    max_units: PositiveInt | None = None
    """Store only a hashed sample of this many units."""
    index: bool = False
    """Also store compact codes, by which `neighbors` is approximate and much faster."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.model != "pretrained":
            if self.encoder:
                raise ValueError('an `encoder` needs model = "pretrained".')
            if self.space is None:
                raise ValueError("the key 'space' is required.")
        elif not self.encoder:
            raise ValueError("the key 'encoder' is required: a hub name or a folder.")
        elif self.space is not None or self.task:
            key = "task" if self.task else "space"
            raise ValueError(f"pretrained uses its encoder as it is, so it takes no `{key}`.")
        return self

    def file(self, base: Path) -> str | None:
        """Where the file of texts lies, if `units` names one."""
        if self.units is None or self.units in ("sentences", "phrases"):
            return None
        return resolve(OwnFile.of(self.units).path, base)

    def locations(self, base: Path, data: str | None) -> list[str]:
        """The files that it reads, which a corpus must leave out. data: the benchmarks' folder."""
        found = [self.file(base)]
        if self.task:
            task = OwnFile.of(self.task).path
            found.append(resolve(task, base) if is_file(self.task) else data and f"{data}/{task}")
        return list(filter(None, found))

    def stages(
        self,
        table: str,
        function: Composition,
        base: Path,
        models: Mapping[str, Mapping[str, str]],
        data: BenchmarkData | None,
    ) -> dict[str, Stage]:
        """The stages of `[composed.TABLE]`, each after its inputs.

        base: the recipe's folder. models: the spaces' inputs. data: the benchmarks to tune on.
        """
        name = f"composed.{table}"
        if self.units and not function.fixed_size:
            raise SemdistError(
                f"[{name}] {self.model} gives tensors, too large to store. Remove `units`."
            )
        fit, listing = fit_stage(name), f"{name}.units"
        space = f"spaces.{self.space}"
        stages: dict[str, Stage]
        if self.encoder:
            space = f"{name}.encoder"
            stages = {space: StoredEncoder(name=self.encoder, where=f"[{name}] encoder")}
        elif not self.task:
            named = (f"{name}.data", data) if data else None
            stages = fitting_stages(name, self.model, function, space, models, named)
        elif function.reads == "examples":
            examples = Examples.of(self.task, base, data.folder if data else None, f"[{name}]")
            stages = training_stages(table, self.model, function, space, examples)
        else:
            raise SemdistError(
                f"[{name}] {self.model} is no network, so it takes no `task`. Remove that, or "
                'choose a model such as "tree_lstm".'
            )
        if self.units == "phrases":
            stages[listing] = Phrases(min_count=self.min_count)
        elif file := self.file(base):
            columns = self.units.named if isinstance(self.units, OwnFile) else {}
            stages[listing] = TextFile.at(file, columns, function.token_rules, f"[{name}]")
        stages[name] = ComposedVectors(
            space=space,
            model=self.model,
            parameters=function.stated(),
            fitted=fit if fit in stages else None,
            sentences=self.units == "sentences",
            listing=listing if listing in stages else None,
            max_units=self.max_units,
        )
        if self.index:
            if not self.units:
                raise SemdistError(f'[{name}] has no texts to index. Add units = "sentences".')
            stages[f"{name}.index"] = SearchIndex(composed=name)
        return stages
