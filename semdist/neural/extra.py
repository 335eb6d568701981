"""Whether networks can be trained here."""

from importlib.util import find_spec

from semdist.errors import SemdistError


def require_extra(where: str) -> None:
    """Refuse the table `where` unless JAX and optax are installed. Imports neither."""
    if not (find_spec("jax") and find_spec("optax")):
        raise SemdistError(
            f"{where} trains a network, which needs JAX and optax. Install semdist with its "
            "`neural` extra, on the client and on every worker: pip install 'semdist[neural]'"
        )
