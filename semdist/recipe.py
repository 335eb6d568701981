"""A recipe file as typed, validated settings. Loading one reads nothing but its plug-ins."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any

from pydantic import Field

from semdist.cluster.options import ClusterOptions
from semdist.composed.config import ComposedTable
from semdist.composition.function import Composition, composition_model
from semdist.composition.functions.blockwise import Blockwise
from semdist.corpus.config import CorpusTable
from semdist.corpus.vocabulary import Vocabulary
from semdist.counts.stage import CountsTable
from semdist.errors import SemdistError, suggest
from semdist.files.locations import resolve
from semdist.gate.settings import GateTable
from semdist.language.config import check_language_models
from semdist.language.model import LanguageModelTable, predictions_stage
from semdist.pipeline.order import inputs_first
from semdist.pipeline.reference import NightlyTable
from semdist.registry import BENCHMARKS, COMPOSITIONS, LANGUAGE_MODELS, SPACES
from semdist.registry.names import Registry
from semdist.registry.plugins import is_reference
from semdist.scoring.config import EvaluationTable
from semdist.settings import Location, Seed, Settings, require_known_keys
from semdist.spaces.model import SpaceModel
from semdist.store.artifact import Json
from semdist.store.outline import SECTIONS, Outline
from semdist.store.prune import Retention


class RecipeFile(Settings):
    """A recipe's top level."""

    store: Location = Field(default="store", validate_default=True)
    """A folder, relative to the recipe, or an fsspec URL."""
    name: str | None = None
    """Recipes that share a store share its artifacts, but each name has its own current build.

    The file's stem by default.
    """
    seed: Seed = 0
    """Decides every random choice. A table that makes any may set its own."""
    corpus: Json = Field(default_factory=dict)
    vocabulary: Json = Field(default_factory=dict)
    counts: Json = Field(default_factory=dict)
    spaces: Json = Field(default_factory=dict)
    composed: Json = Field(default_factory=dict)
    language_models: Json = Field(default_factory=dict)
    evaluation: Json | None = None
    cluster: Json = Field(default_factory=dict)
    nightly: Json = Field(default_factory=dict)
    gate: Json = Field(default_factory=dict)
    retention: Json | None = None


@dataclass(frozen=True)
class Recipe:
    """A recipe whose tables are checked, each as the settings or the stage that it describes."""

    path: Path
    name: str
    store: str
    seed: int
    corpus: CorpusTable
    vocabulary: Vocabulary
    counts: dict[str, CountsTable]
    spaces: dict[str, SpaceModel]
    composed: dict[str, tuple[ComposedTable, Composition]]
    language_models: dict[str, LanguageModelTable]
    evaluation: EvaluationTable | None
    cluster: ClusterOptions
    nightly: NightlyTable
    gate: GateTable
    retention: Retention | None

    def resolved(self) -> Json:
        """Every setting that decides the result, defaults included, in the shape of the file."""
        return {
            "name": self.name,
            "seed": self.seed,
            "corpus": self.corpus.model_dump(),
            "vocabulary": self.vocabulary.model_dump(),
            "counts": {name: table.model_dump() for name, table in self.counts.items()},
            "spaces": {
                name: {"model": s.model_name(), **s.model_dump()} for name, s in self.spaces.items()
            },
            "composed": {
                name: {**table.model_dump(), **function.stated()}
                for name, (table, function) in self.composed.items()
            },
            "language_models": {
                name: {"model": m.model_name(), **m.model_dump()}
                for name, m in self.language_models.items()
            },
            "evaluation": self.evaluation.model_dump() if self.evaluation else None,
            "nightly": self.nightly.model_dump(),
        }


def load_recipe(file: str | os.PathLike[str], edit: Callable[[Json], Json] = dict) -> Recipe:
    """Read and check a recipe file. edit: changes its tables before they are checked."""
    path = Path(resolve(file))
    try:
        return parse_recipe(path, edit(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
    except OSError as error:
        raise SemdistError(f"The recipe {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SemdistError(f"The recipe {file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SemdistError(f"The recipe {file} is not valid TOML: {error}.") from None
    except SemdistError as error:
        raise SemdistError(f"{file}: {error}") from None


def parse_recipe(path: Path, document: Json) -> Recipe:
    """The recipe that a file at `path` would be, if it held these tables."""
    base = path.parent
    top = RecipeFile.parse(document, "at the top", base)
    name = path.stem if top.name is None else top.name
    if not re.fullmatch(r"[^./\\:\0][^/\\:\0]*", name):
        raise SemdistError(f"name = {name!r} cannot name a folder. Set `name` to one that can.")
    _load_plugins(top, base)
    recipe = Recipe(
        path,
        name,
        top.store,
        top.seed,
        CorpusTable.parse(top.corpus, "[corpus]", base),
        Vocabulary.parse(top.vocabulary, "[vocabulary]"),
        {
            n: CountsTable.parse({"seed": top.seed, **t}, where)
            for n, t, where in _tables("counts", top.counts)
        },
        inputs_first(
            {
                n: _model(SPACES, t, where, top.seed, base)
                for n, t, where in _tables("spaces", top.spaces)
            },
            "spaces.",
        ),
        {n: _composed(t, where, top.seed) for n, t, where in _tables("composed", top.composed)},
        {
            n: _model(LANGUAGE_MODELS, t, where, top.seed, base)
            for n, t, where in _tables("language_models", top.language_models)
        },
        None
        if top.evaluation is None
        else EvaluationTable.parse(top.evaluation, "[evaluation]", base),
        ClusterOptions.parse(top.cluster, "[cluster]"),
        NightlyTable.parse(top.nightly, "[nightly]"),
        GateTable.parse(top.gate, "[gate]"),
        None if top.retention is None else Retention.parse(top.retention, "[retention]"),
    )
    _check_references(recipe)
    check_language_models(recipe.language_models, recipe.spaces)
    return recipe


def _load_plugins(top: RecipeFile, base: Path) -> None:
    """Import each "package.module:Class" that the recipe has in place of a name."""
    for registry, where, table, key in (
        (SPACES, "[spaces]", top.spaces, "model"),
        (COMPOSITIONS, "[composed]", top.composed, "model"),
        (BENCHMARKS, "[composed]", top.composed, "task"),
        (LANGUAGE_MODELS, "[language_models]", top.language_models, "model"),
        (COMPOSITIONS, "[evaluation]", top.evaluation, "compositions"),
        (BENCHMARKS, "[evaluation]", top.evaluation, "benchmarks"),
    ):
        for name in filter(is_reference, _values(table, key)):
            try:
                registry.load(name, name, str(base))
            except SemdistError as error:
                raise SemdistError(f"{where} {key}: {error}") from None


def _values(table: Any, key: str) -> Iterator[Any]:
    """What a key holds or lists, in a table or in any table inside it."""
    for name, value in table.items() if isinstance(table, dict) else ():
        if name == key:
            yield from value if isinstance(value, list) else [value]
        yield from _values(value, key)


def _tables(section: str, tables: Mapping[str, Any]) -> list[tuple[str, Json, str]]:
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise SemdistError(
                f"[{section}] {name}: these tables need a name, as in [{section}.main]."
            )
        if not re.fullmatch(r"[\w-]+", name):
            raise SemdistError(f"[{section}]: the name {name!r} may have letters, digits, _ and -.")
    return [(name, dict(table), f"[{section}.{name}]") for name, table in tables.items()]


def _model(registry: Registry, table: Json, where: str, seed: int, base: Path) -> Any:
    if "model" not in table:
        models = [registry.get(name, where) for name in registry.built_in]
        require_known_keys(table, {"model"}.union(*(model.model_fields for model in models)), where)
        raise SemdistError(f"{where}: the key 'model' is required: {', '.join(registry.built_in)}.")
    model = registry.get(table.pop("model"), where)
    seeded = {"seed": seed, **table} if "seed" in model.model_fields else table
    return model.parse(seeded, where, base)


def _composed(table: Json, where: str, seed: int) -> tuple[ComposedTable, Composition]:
    function = composition_model(table.get("model", "additive"), where)
    require_known_keys(table, [*ComposedTable.model_fields, *function.model_fields], where)
    table_keys, parameters = (
        {key: value for key, value in {"seed": seed, **table}.items() if key in owner.model_fields}
        for owner in (ComposedTable, function)
    )
    return ComposedTable.parse(table_keys, where), function.parse(parameters, where)


def _check_references(recipe: Recipe) -> None:
    reads = {
        **{f"spaces.{name}": space.inputs() for name, space in recipe.spaces.items()},
        **{f"language_models.{name}": m.inputs() for name, m in recipe.language_models.items()},
        **{
            f"composed.{name}": {} if table.encoder else {"space": f"spaces.{table.space}"}
            for name, (table, _) in recipe.composed.items()
        },
    }
    outline = Outline(recipe.resolved(), {**{f"counts.{n}": {} for n in recipe.counts}, **reads})
    models = outline.tables("language_models").values()
    known = {*outline.inputs, *map(predictions_stage, models)}
    for (reader, inputs), section in product(reads.items(), SECTIONS):
        for role, target in inputs.items():
            if target not in known and (name := target.removeprefix(f"{section}.")) != target:
                raise SemdistError(
                    f'[{reader}] {role} = "{name}", but there is no table [{target}]. '
                    + suggest(name, outline.tables(section))
                )
    for name, (table, function) in recipe.composed.items():
        if isinstance(function, Blockwise) and table.space:
            members = getattr(recipe.spaces[table.space], "spaces", ())
            function.require_members(members, f"[composed.{name}] blocks")
    for one, other in combinations(("spaces", "composed", "language_models"), 2):
        for name in getattr(recipe, one).keys() & getattr(recipe, other).keys():
            raise SemdistError(
                f"[{one}.{name}] and [{other}.{name}] would be one model in the scores. Rename one."
            )
