"""`multiplicative`: p = u ⊙ v (Mitchell and Lapata, 2010)."""

from typing import ClassVar

import numpy as np

from semdist.composition.binary import Binary


class Multiplicative(Binary):
    rescaled: ClassVar[bool] = True

    def combine(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return u * v
