"""The `[language_models]` tables of a recipe, as settings and as stages."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from semdist.errors import SemdistError
from semdist.language.model import SECTION, LanguageModelTable, predictions_stage
from semdist.language.sentences import HELD_OUT_TEXT, HeldOutText
from semdist.neural.extra import require_neural
from semdist.pipeline.order import inputs_first
from semdist.pipeline.stage import Stage

T = TypeVar("T")

NETWORKS = ("feedforward", "srn", "gru", "lstm")
# For a setting that names a language model, the kinds that it may name.
_KINDS = {"ngram": ("ngram",), "language_model": NETWORKS}
# Spaces whose axes have no positive direction. Whether `pmi` or a file has one depends on the data.
_SIGNED = ("svd", "skipgram", "cbow", "glove", "embeddings", "spelling", "subword", "distilled")


def with_language_stages(
    others: Mapping[str, Stage], tables: Mapping[str, LanguageModelTable]
) -> dict[str, Stage]:
    """`others`, and each model with its predictions. Every stage follows its inputs."""
    stages = {**_word_checks(tables), **others}
    if tables:
        stages[HELD_OUT_TEXT] = HeldOutText()
    for name, table in _named(SECTION, tables).items():
        if table.kind in NETWORKS:
            require_neural(f"[{name}]")
        stages |= {name: table, predictions_stage(name): table.predictions(name)}
    return inputs_first(stages)


def check_language_models(
    tables: Mapping[str, LanguageModelTable], spaces: Mapping[str, Stage]
) -> None:
    """Refuse tables that do not fit together. Those that they name are known to exist."""
    models = inputs_first({**_named("spaces", spaces), **_named(SECTION, tables)})
    for name, table in models.items():
        for key, source in table.inputs().items():
            if key in _KINDS and models[source].kind not in _KINDS[key]:
                wanted = " or ".join(f'"{kind}"' for kind in _KINDS[key])
                raise SemdistError(
                    f"[{name}] {key} must name a table with model = {wanted}, and [{source}] has "
                    f'model = "{models[source].kind}".'
                )
        if table.kind == "semantic" and _signed(space := table.inputs()["space"], models):
            raise SemdistError(
                f"[{name}] reads vectors as probabilities, and {space} has negative values. Use "
                'an explicit space with weighting = "ratio", or lda.'
            )


def _signed(name: str, models: Mapping[str, Stage]) -> bool:
    """Whether a space has negative values on any corpus. A single axis may have none."""
    space = models[name]
    if space.kind not in ("joined", "stemmed", "sliced"):
        return space.kind in _SIGNED and getattr(space, "dimensions", None) != 1
    members = [member for member in space.inputs().values() if member in models]
    # Only dense members are centred.
    centred = ("lda", "nmf") if getattr(space, "center", False) else ()
    return any(_signed(member, models) or models[member].kind in centred for member in members)


def _word_checks(tables: Mapping[str, LanguageModelTable]) -> dict[str, Stage]:
    """A stage for each interpolation whose members limit their words differently."""
    if not tables:
        return {}
    # Models are loaded only for the recipes that have them.
    from semdist.language.interpolation import Interpolation, SameWords
    from semdist.language.vocabulary import OwnVocabulary

    models = _named(SECTION, tables)

    def limits(name: str) -> Iterator[tuple[int, int]]:
        if isinstance(table := models[name], OwnVocabulary):
            yield table.max_words, table.min_count
            return
        for source in table.inputs().values():
            if source in models:
                yield from limits(source)

    checks: dict[str, Stage] = {}
    for name, table in models.items():
        if isinstance(table, Interpolation):
            by_member = {member: next(limits(f"{SECTION}.{member}")) for member in table.models}
            if len(set(by_member.values())) > 1:
                checks[f"{name}.words"] = SameWords(table=name, limits=by_member)
    return checks


def _named(section: str, tables: Mapping[str, T]) -> dict[str, T]:
    return {f"{section}.{name}": table for name, table in tables.items()}
