"""For the process that workers are forked from, so that it alone has to load the kernels."""

from benchmarks.simulation import models

models.install()
