"""JAX, set up so that a seed decides the weights. Modules named `learning` import it first."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

# A GPU gives other bytes, so which worker took a task would decide them. JAX_PLATFORMS opts in.
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS") or "cpu")
# XLA reads these at its first computation. It splits sums by the number of its threads, so one
# thread gives the same bytes on any number of cores, and a worker keeps to its own core.
os.environ["PJRT_NPROC"] = "1"
os.environ["XLA_FLAGS"] = f"--xla_gpu_deterministic_ops=true {os.environ.get('XLA_FLAGS', '')}"
# Otherwise the first worker takes three quarters of a GPU that others share.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def flatten(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    """The arrays of any nest, such as an optimiser's state, under names for a checkpoint."""
    return {f"{prefix}-{n}": np.asarray(leaf) for n, leaf in enumerate(jax.tree.leaves(tree))}


def restore(prefix: str, like: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `flatten`, into new arrays. like: a nest of that shape, as `jax.eval_shape` gives."""
    leaves, nest = jax.tree.flatten(like)
    found = (arrays[f"{prefix}-{n}"].reshape(leaf.shape) for n, leaf in enumerate(leaves))
    return jax.tree.unflatten(nest, map(jax.numpy.array, found))
