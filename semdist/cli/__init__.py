"""The command line. Results go to standard output, and progress and mistakes to standard error."""

import gc
import logging
import signal
import sys
import warnings

from typer import Typer

from semdist.cli import building, corpora, history, results  # noqa: F401  (they add commands)
from semdist.cli.commands import app
from semdist.errors import SemdistError


def main(app: Typer = app) -> None:
    # At its default, the collector walks Prefect's and Dask's modules over and over as they load.
    gc.set_threshold(100_000)
    warnings.formatwarning = lambda message, *where, **more: f"Warning: {message}\n"
    # This handler follows `sys.stderr`, which progress bars redirect so as to print above them.
    logging.getLogger("semdist").addHandler(logging.lastResort or logging.StreamHandler())
    # Unwinding closes the cluster and frees the lease, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app()
    except (SemdistError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        # While exit handlers run, a further signal ends the process, with no traceback.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        # Otherwise the collector walks every object once more on the way out.
        gc.freeze()
