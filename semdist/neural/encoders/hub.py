"""Models on the Hugging Face hub. No other module contacts it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from semdist.errors import SemdistError

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")


def is_hub_name(name: str, base: Path) -> bool:
    """Whether it is OWNER/MODEL, with or without @REVISION, and no path in the folder `base`.

    A misspelt folder is not sent to the hub. So OWNER may be no folder there, nor nearly the name
    of one that holds MODEL, and the whole may be no folder in the working directory.
    """
    if not _NAME.fullmatch(name):
        return False
    owner, _, model = name.partition("/")
    if (base / owner).is_dir() or Path(name).is_dir():
        return False
    holders = [folder.parent.name.lower() for folder in base.glob(f"*/{model}")]
    return not get_close_matches(owner.lower(), holders, cutoff=0.75)


def fetch(name: str, files: Sequence[str], where: str) -> Path:
    """A folder, named by its commit, with those of `files` that the model has.

    It lies in Hugging Face's cache. The hub is asked only for a model that is not there.
    """
    # The library reads this when it is first imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    model, _, revision = name.partition("@")

    def snapshot(cached: bool) -> Path:
        folder = snapshot_download(
            model, revision=revision or None, allow_patterns=list(files), local_files_only=cached
        )
        return Path(folder)

    try:
        with suppress(LocalEntryNotFoundError, CachedRepoTreeNotFoundError):
            # Without the list of a model's files, another program's partial copy would pass.
            get_cached_repo_tree(model, revision=revision or None)
            return snapshot(cached=True)
        return snapshot(cached=False)
    # Its HTTP library's errors come through too.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SemdistError(
            f"{where} is no folder beside the recipe, and cannot be fetched from the Hugging Face "
            f"hub ({type(error).__name__}: {cause}). Check the name and the connection, set "
            "HF_TOKEN for a private model, or name a folder that holds the model."
        ) from None
