"""Whether the optional libraries for networks are installed."""

from importlib.util import find_spec

from semdist.errors import SemdistError


def require_neural(where: str) -> None:
    """Refuse the table `where` unless JAX and optax are installed. Imports neither."""
    if not (find_spec("jax") and find_spec("optax")):
        raise SemdistError(
            f"{where} trains a network, which needs JAX and optax. Install semdist with its "
            "`neural` extra, on the client and on every worker: pip install 'semdist[neural]'"
        )


def require_pretrained(where: str) -> None:
    """Refuse the encoder `where` unless its libraries are installed. Imports none of them."""
    if not all(map(find_spec, ["onnxruntime", "tokenizers", "huggingface_hub"])):
        raise SemdistError(
            f"{where} needs ONNX Runtime and Hugging Face's libraries. Install semdist with its "
            "`pretrained` extra, here and on every worker: pip install 'semdist[pretrained]'"
        )
