"""A stored encoder at work. Its graph and tokeniser are data: no code of the model's is run."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from semdist.errors import SemdistError
from semdist.neural.encoders.settings import POOLINGS
from semdist.neural.extra import require_pretrained
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder
from semdist.vectors.rows import unit

GRAPH, TOKENIZER = "model.onnx", "tokenizer.json"
WEIGHTS = "model.onnx_data", "model.onnx.data"
"""What exporters call the file of weights that a graph may have beside it."""
BATCH_TOKENS = 1024
_INPUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}
_POOLED = "sentence_embedding"
_OUTPUTS = _POOLED, "last_hidden_state", "token_embeddings"


class Encoder:
    """Turns texts into vectors.

    where: what messages call it. files: the bytes of GRAPH, TOKENIZER and any WEIGHTS.
    threads: 0 for one on each core. The other arguments come from `read_settings`.
    """

    def __init__(
        self,
        where: str,
        files: Mapping[str, bytes],
        threads: int,
        *,
        pooling: str,
        normalize: bool,
        max_tokens: int,
        lowercase: bool,
        prompt: str,
    ) -> None:
        require_pretrained(where)
        from tokenizers import Tokenizer, Truncation

        self.where, self.max_tokens = where, max_tokens
        self._normalize, self._lowercase, self._prompt = normalize, lowercase, prompt
        with self._explained(f"its {TOKENIZER} cannot be read"):
            tokenizer = Tokenizer.from_str(stated := files[TOKENIZER].decode("utf-8-sig"))
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
            self._tokenizer = tokenizer.compile()
            model = json.loads(stated)["model"]
            name = model.get("unk_token")
            self._unknown = self._tokenizer.token_to_id(name) if name else model.get("unk_id")
        with self._explained(f"ONNX Runtime cannot load its {GRAPH}"):
            self._session = _session(files, threads)
        self._inputs = {
            node.name: np.int32 if node.type == "tensor(int32)" else np.int64
            for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in _OUTPUTS if name in outputs), "")
        if not self._output or self._inputs.keys() - _INPUTS:
            raise SemdistError(
                f"{where} is no sentence encoder: its graph takes {', '.join(self._inputs)} and "
                f"gives {', '.join(outputs)}. Export it for feature extraction, so that it takes "
                "input_ids and gives last_hidden_state."
            )
        self._pool = np.asarray if self._output == _POOLED else POOLINGS[pooling]
        self.dimensions = self._run(np.array([self._ids("a")])).shape[1]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Float32 (texts, dimensions). A text without tokens gets zeros.

        Texts of one length go through together, so none is padded.
        """
        ids = list(map(self._ids, texts))
        by_length = defaultdict(list)
        for row, text in enumerate(ids):
            if text:
                by_length[len(text)].append(row)
        vectors = np.zeros((len(ids), self.dimensions), np.float32)
        for length, rows in by_length.items():
            step = max(1, BATCH_TOKENS // length)
            for batch in (rows[at : at + step] for at in range(0, len(rows), step)):
                vectors[batch] = self._run(np.array([ids[row] for row in batch]))
        return unit(vectors) if self._normalize else vectors

    def knows(self, text: str) -> bool:
        """False if all of a text's words are the unknown token. Such texts have equal vectors."""
        text = text.lower() if self._lowercase else text
        with self._explained(f"its {TOKENIZER} fails on a text"):
            ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        if self._unknown not in ids:
            return bool(ids)
        pieces = (self._tokenizer.id_to_token(id) or "" for id in ids if id != self._unknown)
        return any(map(str.isalnum, "".join(pieces)))

    def truncates(self, text: str) -> bool:
        """Whether a text has more than `max_tokens` tokens, so that only its start is read."""
        return len(self._ids(text, truncation=None)) > self.max_tokens

    def _ids(self, text: str, **options: Any) -> list[int]:
        text = (self._prompt + text).strip()
        with self._explained(f"its {TOKENIZER} fails on a text"):
            return self._tokenizer.encode(text.lower() if self._lowercase else text, **options).ids

    def _run(self, ids: np.ndarray) -> np.ndarray:
        feed = {name: _INPUTS[name](ids).astype(kind) for name, kind in self._inputs.items()}
        with self._explained(f"its {GRAPH} fails on a text of {ids.shape[1]} tokens"):
            return self._pool(self._session.run([self._output], feed)[0].astype(np.float32))

    @contextmanager
    def _explained(self, cause: str) -> Iterator[None]:
        try:
            yield
        # ONNX Runtime's errors share no narrower class.
        except Exception as error:
            raise SemdistError(
                f"{self.where}: {cause} ({str(error).strip()}). Fetch or export the model again."
            ) from None


def _session(files: Mapping[str, bytes], threads: int) -> Any:
    # By default it reports to Microsoft, from the moment that it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # A graph can name files as its weights. It gets those that were hashed, and no others.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    if weights := {name: files[name] for name in WEIGHTS if name in files}:
        sizes = list(map(len, weights.values()))
        options.add_external_initializers_from_files_in_memory(
            list(weights), list(weights.values()), sizes
        )
    return onnxruntime.InferenceSession(files[GRAPH], options, ["CPUExecutionProvider"])


def open_encoder(stored: Artifact) -> Encoder:
    """The encoder in an artifact of `StoredEncoder`. A task gets one thread, and a query all."""
    return _open(stored.root, stored.path)


@lru_cache(2)
def _open(root: Folder, path: str) -> Encoder:
    stored = Artifact.load(root, path)
    files = {name: stored.folder.local(name).read_bytes() for name in stored.manifest["files"]}
    threads = 0 if root.cached else 1
    return Encoder("This build's encoder", files, threads, **stored.settings["settings"])
