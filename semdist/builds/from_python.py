"""A recipe as a dict, which may hold a DataFrame wherever a recipe file names a table's file."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.files.frames import as_parquet, as_tsv, tsv_name
from semdist.recipe import Recipe, RecipeFile, parse_recipe
from semdist.store.prune import FRAMES
from semdist.store.store import Store
from semdist.vectors.columns import is_batch

# Under these keys a Series is a table of texts. Under any other it is a list.
_TEXT_KEYS = "paths", "dev", "test", "units", "path"


def recipe_from(tables: Mapping[str, Any]) -> Recipe:
    """What a recipe.toml with these tables would be, in the working folder.

    DataFrames are saved in the store under their hashes, since workers read only files.
    """
    path = Path.cwd() / "recipe.toml"
    files: dict[str, bytes] = {}
    names: list[str] = []

    def saved(frame: pd.DataFrame, keys: tuple[str, ...]) -> str:
        if frame.empty:
            raise SemdistError(f"The DataFrame under {'.'.join(keys)} is empty.")
        if keys[0] == "corpus" and keys[-1] != "stop_words":
            name, data = "texts.parquet", as_parquet(frame)
        elif keys[0] == "corpus":
            name, data = "words.txt", frame.to_csv(index=False, header=False).encode()
        else:
            stem = "ratings" if keys[:2] == ("evaluation", "benchmarks") else "table"
            name, data = tsv_name(frame, stem, names), as_tsv(frame)
        name = f"{FRAMES}/{hashlib.sha256(data).hexdigest()[:16]}/{name}"
        files[name] = data
        return (store.root / name).url

    def plain(value: Any, *keys: str) -> Any:
        """As TOML would give it."""
        if keys == ("corpus", "where"):
            return value  # It takes Python's own collections and dates.
        if isinstance(value, pd.Series) and keys[-1] in _TEXT_KEYS:
            value = value.to_frame("text")
        if isinstance(value, pd.DataFrame):
            return saved(value, keys)
        if isinstance(value, Mapping):
            return {key: plain(inner, *keys, str(key)) for key, inner in value.items()}
        if is_batch(value):
            ordered = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [plain(inner, *keys) for inner in ordered]
        if isinstance(value, np.generic):
            return value.item()
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    top = {"store": plain(tables["store"], "store")} if "store" in tables else {}
    store = Store.at(RecipeFile.parse(top, "at the top", path.parent).store)
    if isinstance(tables.get("corpus"), pd.DataFrame | pd.Series):
        tables = {**tables, "corpus": {"paths": tables["corpus"]}}
    recipe = parse_recipe(path, plain(tables))
    for name, data in files.items():
        if not store.root.exists(name):
            store.create()
            store.root.create(name, data)
    return recipe
