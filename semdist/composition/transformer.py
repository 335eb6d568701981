"""A space or a `[composed]` table as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from semdist.composition.composers import Model


class TextEncoder(TransformerMixin, BaseEstimator):
    """Turns one column of texts into float32 vectors, by `source.encode`. It learns nothing.

    source: a space or a composed table. A pickle holds the store's address, not its vectors.
    model, parameters: a space's composition function, and a dict of its parameters.
    """

    def __init__(
        self,
        source: Any,
        model: Model | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        self.source = source
        self.model = model
        self.parameters = parameters

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        texts = np.asarray(X)[:, 0] if getattr(X, "shape", ())[1:] == (1,) else X
        return self.source.encode(texts, self.model, skip_unknown=True, **self.parameters or {})

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        width = self.source.composer_of(self.model, **self.parameters or {}).width
        return np.array([f"v{column}" for column in range(width)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags
