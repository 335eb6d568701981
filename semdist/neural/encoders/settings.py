"""How an encoder reads and pools a text, as the files of sentence-transformers state it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from semdist.errors import SemdistError
from semdist.store.artifact import Json

SETTINGS_FILES = (
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
    "config.json",
)
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
"""From (texts, tokens, dimensions), without padding, to a vector for each text."""
_FLAG = "pooling_mode_"
# BERT's limit serves for a model that states none. Its tokeniser's settings then hold 1e30.
_USUAL_TOKENS, _MOST_TOKENS = 512, 10**6


def read_settings(files: Mapping[str, Any], where: str) -> Json:
    """From those of SETTINGS_FILES that a model has, the keyword arguments of `Encoder`.

    Without any, the mean over tokens is taken, as sentence-transformers does.
    """
    modules = [module["type"].rpartition(".")[2] for module in files.get("modules.json", ())]
    if others := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise _unsupported(where, f"has a {min(others)} module in modules.json")
    if "Pooling" in modules and "1_Pooling/config.json" not in files:
        raise SemdistError(f"{where} lacks 1_Pooling/config.json. Copy that from the model too.")
    pooling, reading, prompts, tokenizer, network = (files.get(n, {}) for n in SETTINGS_FILES[1:])
    flags = (key.removeprefix(_FLAG) for key, on in pooling.items() if _FLAG in key and on)
    flagged = [flag.removesuffix("_tokens").removesuffix("_token") for flag in flags]
    stated = pooling.get("pooling_mode") or flagged or "mean"
    mode = stated if isinstance(stated, str) else " and ".join(stated)
    if mode not in POOLINGS:
        raise _unsupported(where, f"pools by {mode} in 1_Pooling/config.json")
    prompt = prompts["prompts"][name] if (name := prompts.get("default_prompt_name")) else ""
    if prompt and not pooling.get("include_prompt", True):
        raise _unsupported(where, "leaves its prompt out of the pooling")
    limits = tokenizer.get("model_max_length"), network.get("max_position_embeddings")
    limit = min((n for n in limits if n and 0 < n < _MOST_TOKENS), default=_USUAL_TOKENS)
    return {
        "pooling": mode,
        "normalize": "Normalize" in modules,
        "max_tokens": int(reading.get("max_seq_length") or limit),
        "lowercase": bool(reading.get("do_lower_case")),
        "prompt": prompt,
    }


def _unsupported(where: str, cause: str) -> SemdistError:
    return SemdistError(
        f"{where} {cause}, which is not supported. Choose an encoder that is a transformer "
        f"with one of these poolings: {', '.join(POOLINGS)}."
    )
