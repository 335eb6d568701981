"""Writes the keys in docs/recipes.md from the settings classes: `python docs/recipes.py`."""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from semdist.cluster.options import ClusterOptions
from semdist.composed.config import ComposedTable
from semdist.composition.binary import Tuned
from semdist.corpus.config import CorpusTable
from semdist.corpus.vocabulary import Vocabulary
from semdist.counts.stage import CountsTable
from semdist.gate.settings import GateTable
from semdist.pipeline.reference import NightlyTable
from semdist.recipe import RecipeFile
from semdist.registry import COMPOSITIONS, LANGUAGE_MODELS, SPACES
from semdist.registry.names import Registry
from semdist.scoring.config import EvaluationTable
from semdist.settings import Settings
from semdist.store.prune import Retention

PAGE = Path(__file__).with_name("recipes.md")
MARK = "<!-- recipes.py writes the rest of this page, from the settings' docstrings. -->\n"

Table = type[Settings]

# Each table of a recipe: its own keys, its models, and what is said above them.
TABLES: dict[str, tuple[Table | None, Registry | None, str]] = {
    "corpus": (
        CorpusTable,
        None,
        "See [Corpora](corpora.md) and [Tokens and sentences](tokens.md).",
    ),
    "vocabulary": (Vocabulary, None, ""),
    "counts.NAME": (CountsTable, None, "[Counts](models.md#counts) explains the contexts."),
    "spaces.NAME": (None, SPACES, "[Models](models.md) explains the spaces."),
    "composed.NAME": (
        ComposedTable,
        COMPOSITIONS,
        "[Composition](composition.md) explains the models, and how their parameters are tuned.\n"
        "Stored `phrases` are pairs of adjacent content words. Among the `units`, a text with no\n"
        "known word or a zero vector is left out, and counted in the build's accounts. A vector\n"
        "takes 4 bytes a dimension: about 4 GB for the sentences of 65M words, at 300.",
    ),
    "language_models.NAME": (
        None,
        LANGUAGE_MODELS,
        "[Language models](language-models.md) explains the models.",
    ),
    "evaluation": (
        EvaluationTable,
        None,
        "[Benchmarks](benchmarks.md) lists them. Without this table no benchmark is downloaded,\n"
        "and only language models are scored, on the held-out text.",
    ),
    "cluster": (ClusterOptions, None, "See [Clusters](clusters.md)."),
    "nightly": (NightlyTable, None, "What a [nightly run](nightly.md) keeps of the current build."),
    "gate": (GateTable, None, "When a [nightly run](nightly.md) holds a build back."),
    "retention": (
        Retention,
        None,
        "With this table, a nightly run also [prunes](history.md#pruning).",
    ),
}
_HEADER = "| Key | Default | Takes | Meaning |\n|---|---|---|---|"
_TYPES = {"string": "text", "object": "table", "array": "list", "boolean": "`true`, `false`"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def page() -> str:
    """The page as it should be. Raises LookupError for a key that has no docstring."""
    head = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return head + MARK + "".join(f"\n{part}\n" for part in _parts() if part)


def _parts() -> Iterator[str]:
    tables = {name.removesuffix(".NAME") for name in TABLES}
    yield "## Top level"
    yield _table(RecipeFile, [key for key in RecipeFile.model_fields if key not in tables])
    for name, (table, registry, text) in TABLES.items():
        yield f"## `[{name}]`"
        yield text
        if table:
            # A subclass's own keys, such as `paths`, matter more than those that it inherits.
            keys = sorted(table.model_fields, key=lambda key: _owner(table, key) is not table)
            yield _table(table, keys)
        if registry:
            yield from _models(registry)


def _models(registry: Registry) -> Iterator[str]:
    """A heading for each set of models that share keys, so that every key stands once."""
    models: dict[str, Table] = {name: registry.get(name, "") for name in registry.built_in}
    yield f"`model` is one of {_names(models)}."
    yield "A model takes the keys under every heading that names it. Of two rows, the later holds."
    groups: dict[tuple[str, ...], dict[str, None]] = {}
    for model in models.values():
        for key in model.model_fields:
            owner = _owner(model, key)
            heirs = tuple(name for name, other in models.items() if issubclass(other, owner))
            groups.setdefault(heirs, {}).setdefault(_row(model, key))
    for heirs in sorted(groups, key=lambda names: (list(models).index(names[0]), -len(names))):
        yield f"### {f'Every {registry.what}' if len(heirs) == len(models) else _names(heirs)}"
        yield "\n".join([_HEADER, *groups[heirs]])


def _table(table: Table, keys: list[str]) -> str:
    return "\n".join([_HEADER, *(_row(table, key) for key in keys)])


def _row(table: Table, key: str, prefix: str = "") -> str:
    field = table.model_fields[key]
    name = prefix + (field.alias or key)
    if inspect.isclass(inner := field.annotation) and issubclass(inner, Settings):
        rows = (_row(inner, own, f"{name}.") for own in inner.model_fields)
        return "\n".join([f"| `{name}` | | table | {_meaning(table, key)} |", *rows])
    schema = _schemas(table)[field.alias or key]
    return f"| `{name}` | {_default(table, key)} | {_takes(schema)} | {_meaning(table, key)} |"


def _owner(table: Table, key: str) -> type:
    """The class that declares a key."""
    return next(base for base in table.__mro__ if key in inspect.get_annotations(base))


def _meaning(table: Table, key: str) -> str:
    owner = _owner(table, key)
    for field, following in pairwise(_body(owner)):
        match field, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name == key:
                return _markdown(text)
    raise LookupError(f"{owner.__module__}: {owner.__name__}.{key} needs a docstring.")


@cache
def _body(owner: type) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(owner)).body[0].body


@cache
def _schemas(table: Table) -> dict[str, Any]:
    return table.model_json_schema()["properties"]


def _markdown(text: str) -> str:
    # Outside code, a browser would take <UNK> for a tag.
    parts = " ".join(text.split()).split("`")
    parts[::2] = [part.replace("<", r"\<").replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts).replace("|", r"\|")


def _default(table: Table, key: str) -> str:
    field = table.model_fields[key]
    if field.is_required():
        return "required"
    if key == "seed" and table is not RecipeFile:
        return "the recipe's"
    if (value := field.get_default(call_default_factory=True)) is None:
        return "unset"
    tuned = issubclass(table, Tuned) and key in next(table.grid())
    return f"{'tuned, or else ' * tuned}`{json.dumps(value)}`"


def _takes(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_takes(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "$ref" in schema:
        return "table"
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(value)}`" for value in schema["enum"])
    # A bound that only keeps an integer within a machine word is no limit to a user.
    bounds = [
        f"{sign} {schema[bound]:,.8g}"
        for bound, sign in _BOUNDS.items()
        if schema.get(bound, 2**31) < 2**31
    ]
    return f"{_TYPES.get(schema['type'], schema['type'])} {', '.join(bounds)}".strip()


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
