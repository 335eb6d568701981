"""Distributional semantics in batch: word, topic, phrase and sentence vectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semdist import plots
    from semdist.composition.phrase import Text
    from semdist.corpus.reading import read_corpus
    from semdist.evaluation.custom.activations import explain_activations
    from semdist.flows.session import build
    from semdist.query.build import open_build as open
    from semdist.scoring.direct import evaluate

__all__ = ["Text", "build", "evaluate", "explain_activations", "open", "plots", "read_corpus"]

# Every worker imports this package, so it loads nothing until asked.
_EXPORTS = {
    "Text": ("semdist.composition.phrase", "Text"),
    "build": ("semdist.flows.session", "build"),
    "evaluate": ("semdist.scoring.direct", "evaluate"),
    "explain_activations": ("semdist.evaluation.custom.activations", "explain_activations"),
    "open": ("semdist.query.build", "open_build"),
    "read_corpus": ("semdist.corpus.reading", "read_corpus"),
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("semdist.plots")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'semdist' has no attribute '{name}'")
    module, attribute = _EXPORTS[name]
    return getattr(import_module(module), attribute)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
