"""Importing this does a worker's slow imports. Local workers are forked after it."""

import gc
from importlib import import_module

_MODULES = "pandas", "scipy.linalg", "scipy.sparse", "semdist.cluster.worker", "semdist.recipe"

gc.disable()
for module in _MODULES:
    import_module(module)
# Numba fills its tables when it loads its first kernel, even from the cache.
import_module("numba.core.registry").cpu_target.target_context.refresh()
# The collector would walk all this in each worker, and so copy the pages that they share.
gc.freeze()
gc.enable()
