"""Choosing the composer for a model, with whatever a build tuned or fitted for it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from semdist.composition.composer import Composer
from semdist.composition.function import Composition, composition_model, composition_of
from semdist.composition.functions.callback import Callback
from semdist.composition.pretrained import EncoderComposer, Pretrained
from semdist.errors import SemdistError
from semdist.registry import COMPOSITIONS
from semdist.store.artifact import Artifact, Json
from semdist.vectors.words import WordVectors

Model: TypeAlias = str | Composition | type[Composition] | Callable[[np.ndarray, np.ndarray], Any]
"""What a query takes as `model`: a name, a class or its instance, or a function of two vectors."""
_KEPT_COMPOSERS = 16


def composer_for(space: WordVectors, function: Composition, fitted: Artifact | None) -> Composer:
    """What reads texts and finds their words' vectors for this function."""
    if isinstance(function, Pretrained):
        return EncoderComposer(space, function)
    if function.reads != "examples":
        return Composer(space, function, fitted)
    # Most queries use no network, and need not wait for these imports.
    from semdist.composition.networks.composer import NetworkComposer

    return NetworkComposer(space, function, fitted)


def parameters_of(model: Model) -> list[str]:
    """The names of the parameters that a model takes."""
    if isinstance(model, Composition):
        model = type(model)
    elif not isinstance(model, type):
        model = Composition if callable(model) else composition_model(model)
    return list(getattr(model, "model_fields", ()))


class Composers:
    """One space's composers. A build tells it where their tuned and fitted parameters are."""

    def __init__(self, space: WordVectors) -> None:
        self._space = space
        self._fits: Sequence[Callable[[], Artifact]] = ()
        self._kept: dict[tuple[type, str], Composer] = {}
        self._named: dict[str, Composer] = {}

    def __getstate__(self) -> Json:
        """With the fits' artifacts in place of the build that loads them."""
        return {**vars(self), "_fits": [load() for load in self._fits], "_kept": {}, "_named": {}}

    def __setstate__(self, state: Json) -> None:
        vars(self).update(state, _fits=[lambda fit=fit: fit for fit in state["_fits"]])

    def look_in(self, fits: Sequence[Callable[[], Artifact]]) -> None:
        """fits: each loads the artifact of a stage that tuned or fitted. The first is preferred."""
        self._fits = fits
        self._named.clear()

    def get(self, model: Model, parameters: Json) -> Composer:
        """With what a stage tuned or fitted for these parameters, if any did."""
        if isinstance(model, str) and not parameters and model in COMPOSITIONS.built_in:
            # Checking parameters takes longer than a query on two words.
            if model not in self._named:
                self._named[model] = self._chosen(model, parameters)
            return self._named[model]
        return self._chosen(model, parameters)

    def _chosen(self, model: Model, parameters: Json) -> Composer:
        if isinstance(model, Composition):
            return self.get(type(model), model.model_dump(exclude_unset=True) | parameters)
        if isinstance(model, type):
            model = COMPOSITIONS.accept(model)
        elif callable(model):
            return Composer(self._space, Callback.parse({**parameters, "function": model}, "model"))
        function = composition_model(model).parse(parameters, model)
        key = type(function), json.dumps([bool(parameters), function.stated()])
        if (composer := self._kept.get(key)) is None:
            if len(self._kept) >= _KEPT_COMPOSERS:
                self._kept.clear()
            fitted = self._find(function, any_fit=function.needs_fit and not parameters)
            if fitted:
                function = composition_of(fitted.info["function"])
            elif function.tunable and (fitted := self._tuned(function)):
                function = composition_of(fitted.info["function"]).model_copy(
                    update=function.stated()
                )
            elif function.needs_fit:
                raise SemdistError(
                    f"This build has no {model} that was fitted on space {self._space.name}"
                    f"{' with these parameters' if parameters else ''}. Add a [composed] table "
                    f'with model = "{model}" to the recipe, and build again.'
                )
            if fitted:
                COMPOSITIONS.warn_if_changed(fitted.settings)
            composer = self._kept[key] = composer_for(self._space, function, fitted)
        return composer

    def _fits_of(self, function: Composition) -> list[Artifact]:
        fits = (load() for load in self._fits)
        return [fit for fit in fits if COMPOSITIONS.is_name(fit.settings["model"], type(function))]

    def _tuned(self, function: Composition) -> Artifact | None:
        """A tuning under other options, such as `unknown`, and at best the same `normalize`."""
        tuned = [fit for fit in self._fits_of(function) if "tuned" in fit.info]
        tuned.sort(key=lambda fit: fit.settings["parameters"]["normalize"] != function.normalize)
        return next(iter(tuned), None)

    def _find(self, function: Composition, any_fit: bool) -> Artifact | None:
        fits = self._fits_of(function)
        alike = [fit for fit in fits if fit.settings["parameters"] == function.stated()]
        return next(iter(alike + fits if any_fit else alike), None)
