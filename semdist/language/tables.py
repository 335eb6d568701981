"""The `[language_models]` tables of a recipe, as settings and as stages."""

from collections.abc import Mapping
from typing import TypeVar

from semdist.errors import SemdistError
from semdist.language.model import SECTION, LanguageModelTable, predictions_stage
from semdist.language.text import HELD_OUT_TEXT, HeldOutText
from semdist.neural.extra import require_extra
from semdist.pipeline.stage import Stage

T = TypeVar("T")

NETWORKS = ("feedforward", "srn", "gru", "lstm")
# For a setting that names a language model, the kinds that it may name.
_KINDS = {"ngram": ("ngram",), "language_model": NETWORKS}


def with_language_stages(
    others: Mapping[str, Stage], tables: Mapping[str, LanguageModelTable]
) -> dict[str, Stage]:
    """`others`, and each model with its predictions. Every stage follows its inputs."""
    stages = {**others, HELD_OUT_TEXT: HeldOutText()} if tables else dict(others)
    for name, table in _named(SECTION, tables).items():
        if table.kind in NETWORKS:
            require_extra(f"[{name}]")
        stages |= {name: table, predictions_stage(name): table.predictions(name)}
    return _inputs_first(stages)


def check_language_models(
    tables: Mapping[str, LanguageModelTable], spaces: Mapping[str, Stage]
) -> None:
    """Refuse tables that do not fit together. Those that they name are known to exist."""
    models = _inputs_first({**_named("spaces", spaces), **_named(SECTION, tables)})
    for name, table in models.items():
        for key, source in table.inputs().items():
            if key in _KINDS and models[source].kind not in _KINDS[key]:
                wanted = " or ".join(f'"{kind}"' for kind in _KINDS[key])
                raise SemdistError(
                    f"[{name}] {key} must name a table with model = {wanted}, and [{source}] has "
                    f'model = "{models[source].kind}".'
                )


def _named(section: str, tables: Mapping[str, T]) -> dict[str, T]:
    return {f"{section}.{name}": table for name, table in tables.items()}


def _inputs_first(stages: Mapping[str, Stage]) -> dict[str, Stage]:
    """The stages in their order, except that each follows those of them that it reads."""
    ordered: dict[str, Stage] = {}

    def add(name: str, *readers: str) -> None:
        if name in readers:
            circle = " and ".join(f"[{own}]" for own in readers[: readers.index(name) + 1])
            raise SemdistError(f"A language model cannot be built on itself, as in {circle}.")
        if name in stages and name not in ordered:
            for source in stages[name].inputs().values():
                add(source, name, *readers)
            ordered[name] = stages[name]

    for name in stages:
        add(name)
    return ordered
