"""The stage that copies an encoder into the store, from where workers and queries read it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

import pyarrow as pa
from pydantic import Field

from semdist.corpus.sources.hashes import HashCache
from semdist.errors import SemdistError
from semdist.files.access import decode, hash_file, locate, read_bytes, with_retries
from semdist.files.locations import resolve
from semdist.neural.encoders.encoder import GRAPH, TOKENIZER, WEIGHTS, Encoder
from semdist.neural.encoders.hub import fetch, is_hub_name
from semdist.neural.encoders.settings import SETTINGS_FILES, read_settings
from semdist.neural.extra import require_pretrained
from semdist.pipeline.cost import Cost, Size, Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.stage import Stage
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.words import write_word_table
from semdist.text.tokenizer import Tokenizer

_GRAPH_FOLDERS = "onnx/", ""
_FETCHED = TOKENIZER, *SETTINGS_FILES, *(f + n for f in _GRAPH_FOLDERS for n in (GRAPH, *WEIGHTS))
_USUAL_DIMENSIONS = 384


class StoredEncoder(Stage):
    """An encoder's files, under a key that hashes them. Only the client reads their source.

    It is stored as a space without words, so it is composed with and scored as spaces are.

    name: a hub name or a folder, as the recipe has it. where: that key, for messages.
    found: what `located` finds out.
    """

    kind: ClassVar[str] = "encoder"

    name: str
    where: str
    found: Json = Field(default_factory=dict)

    def located(self, base: Path, hashes: HashCache) -> Self:
        """A copy that knows the model's files and settings. base: the recipe's folder."""
        if is_hub_name(self.name, base):
            # So the store keeps to the commit that it first got, and needs no hub after that.
            found = hashes.recall(f"encoder {self.version} {self.name}", self._from_hub)
        else:
            folder = resolve(self.name, base)
            found = {"folder": folder, **self._describe(folder, hashes.sha256)}
        return self.model_copy(update={"found": found})

    def identity(self) -> Json:
        return {key: self.found[key] for key in ("sha256", "settings", "bytes")}

    def explain(self, store: object, before: Json) -> str:
        return "the model's files or settings changed" if before else ""

    def obstacle(self, previous: Artifact) -> str | None:
        return None if previous.settings == self.identity() else "its encoder is another model"

    def estimate(self, inputs: Sizes) -> Cost:
        size = self.found["bytes"]
        return Cost(Size().matrix(1, self.found["dimensions"]), 1, 1, stored=size)

    def check(self, name: str, inputs: Sizes) -> None:
        require_pretrained(self._named)

    def run(self, job: Job) -> Json:
        folder = self.found.get("folder") or self._fetch(self.found["commit"])
        files = {_stored_name(path): read_bytes(f"{folder}/{path}") for path in self.found["paths"]}
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        if hashes != self.found["sha256"]:
            raise SemdistError(f"{self._named}: {folder} changed while it was read. Build again.")
        dimensions = Encoder(self._named, files, 1, **self.found["settings"]).dimensions
        for name, data in files.items():
            job.out.create(name, data)
        columns = pa.schema({"word": pa.string(), "count": pa.int64()})
        write_word_table(job.out, columns.empty_table())
        return {"vectors": matrix.layout([], dimensions), "tokenizer": asdict(Tokenizer())}

    @property
    def _named(self) -> str:
        return f'{self.where} = "{self.name}"'

    def _fetch(self, commit: str = "") -> Path:
        require_pretrained(self._named)
        name = f"{self.name.partition('@')[0]}@{commit}" if commit else self.name
        return fetch(name, _FETCHED, self._named)

    def _from_hub(self) -> Json:
        folder = self._fetch()
        return {"commit": folder.name, **self._describe(str(folder), lambda u: hash_file(u)[0])}

    def _describe(self, folder: str, hash_of: Callable[[str], str]) -> Json:
        sizes = {path: size for path in _FETCHED if (size := _size(f"{folder}/{path}"))}
        if not sizes:
            raise SemdistError(
                f"{self._named}: there is no model in {folder}. Name a folder with {GRAPH} and "
                f'{TOKENIZER}, or a model on the hub, such as "Xenova/all-MiniLM-L6-v2".'
            )
        prefix = next((f for f in _GRAPH_FOLDERS if f + GRAPH in sizes), None)
        if prefix is None or TOKENIZER not in sizes:
            lacking = f"onnx/{GRAPH} or {GRAPH}" if prefix is None else TOKENIZER
            raise SemdistError(
                f"{self._named} has no {lacking}. Choose a model that has been exported to ONNX, "
                "or export it: optimum-cli export onnx --task feature-extraction -m MODEL FOLDER"
            )
        paths = [p for p in (TOKENIZER, *(prefix + n for n in (GRAPH, *WEIGHTS))) if p in sizes]
        stated = {name: _read_json(f"{folder}/{name}") for name in SETTINGS_FILES if name in sizes}
        try:
            settings = read_settings(stated, self._named)
            dimensions = int(stated.get("config.json", {}).get("hidden_size", _USUAL_DIMENSIONS))
        except (AttributeError, LookupError, TypeError) as error:
            raise SemdistError(
                f"{self._named}: one of {', '.join(stated)} is not as sentence-transformers "
                f"writes it ({error!r}). Fetch or export the model again."
            ) from None
        return {
            "paths": paths,
            "sha256": {_stored_name(path): hash_of(f"{folder}/{path}") for path in paths},
            "bytes": sum(sizes[path] for path in paths),
            "settings": settings,
            "dimensions": dimensions,
        }


def encoding_cost(encoder: Size, words: float, size: Size) -> Cost:
    """For a plan: what an encoder takes for texts of so many words, whose vectors have `size`."""
    weights = encoder.settings["bytes"]
    # A token meets each weight once, and a word of running text is about 1.4 tokens.
    seconds = 4e-12 * weights * words
    return Cost(size, seconds, held=3 * weights, certain=False, stored=size.bytes)


def _stored_name(path: str) -> str:
    return path.rpartition("/")[2]


def _size(url: str) -> int:
    """0 for a missing file."""
    filesystem, path = locate(url)
    try:
        return with_retries(url, partial(filesystem.size, path))
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _read_json(url: str) -> Json:
    try:
        return json.loads(decode(url, read_bytes(url)))
    except json.JSONDecodeError as error:
        raise SemdistError(f"{url} is not valid JSON ({error}). Fetch the model again.") from None
