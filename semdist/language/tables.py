"""The `[language_models]` tables of a recipe, as settings and as stages."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from semdist.errors import SemdistError
from semdist.language.model import SECTION, LanguageModelTable, predictions_stage
from semdist.language.text import HELD_OUT_TEXT, HeldOutText
from semdist.pipeline.stage import Stage


def language_stages(tables: Mapping[str, LanguageModelTable]) -> dict[str, Stage]:
    """Each model and its predictions, after those that it is built on."""
    models = {f"{SECTION}.{name}": table for name, table in tables.items()}
    stages: dict[str, Stage] = {HELD_OUT_TEXT: HeldOutText()} if tables else {}
    for name in _in_order(models):
        stages[name] = models[name]
        stages[predictions_stage(name)] = models[name].predictions(name)
    return stages


def check_language_models(tables: Mapping[str, LanguageModelTable]) -> None:
    """Refuse tables that do not fit together. Those that they name are known to exist."""
    models = {f"{SECTION}.{name}": table for name, table in tables.items()}
    _in_order(models)
    for name, table in models.items():
        base = table.inputs().get("ngram")
        if base and models[base].kind != "ngram":
            raise SemdistError(
                f'[{name}] ngram must name a table with model = "ngram", and [{base}] has '
                f'model = "{models[base].kind}".'
            )


def _in_order(models: Mapping[str, LanguageModelTable]) -> list[str]:
    sources = {
        n: [s for s in table.inputs().values() if s in models] for n, table in models.items()
    }
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        circle = " and ".join(f"[{name}]" for name in error.args[1][1:])
        raise SemdistError(f"A language model cannot be built on itself, as in {circle}.") from None
