"""What the process from which local workers and helpers are forked imports first."""

import gc
from importlib import import_module
from multiprocessing import forkserver

# Workers ask this same process for their helpers. Python would have each start one of its own.
forkserver.ensure_running = forkserver._forkserver.ensure_running = lambda: None  # type: ignore
gc.disable()
import_module("semdist.cluster.libraries")
# The collector would walk all this in each worker, and so copy the pages that they share.
gc.freeze()
gc.enable()
