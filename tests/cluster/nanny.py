"""Loaded into a nanny that is a new interpreter, so that its workers share one round of imports."""

import dask

from semdist.cluster import forks

dask.config.set({"distributed.worker.multiprocessing-method": forks.prepare()})
