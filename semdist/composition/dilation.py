"""`dilation`: p = (u·u) v + (lam - 1) (u·v) u (Mitchell and Lapata, 2010)."""

from typing import ClassVar

import numpy as np

from semdist.composition.binary import Binary


class Dilation(Binary):
    lam: float = 8.0
    """The factor by which the head is stretched along its modifier."""

    rescaled: ClassVar[bool] = True

    def combine(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        uu = np.einsum("ij,ij->i", u, u)[:, None]
        uv = np.einsum("ij,ij->i", u, v)[:, None]
        return uu * v + (self.lam - 1) * uv * u
