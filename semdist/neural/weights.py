"""A network's weights: named arrays, each stored as one .npy file."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from semdist.store.folder import Folder


def write_arrays(folder: Folder, prefix: str, arrays: Mapping[str, Any]) -> list[str]:
    """Write `prefix`/NAME.npy for each array, of NumPy or JAX. Returns the names."""
    for name, array in arrays.items():
        folder.write_array(f"{prefix}/{name}.npy", np.asarray(array))
    return sorted(arrays)


def read_arrays(folder: Folder, prefix: str, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The read-only arrays that `write_arrays` wrote. One without axes comes back with one."""
    return {name: folder.read_array(f"{prefix}/{name}.npy") for name in names}
