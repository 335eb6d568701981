"""A store of one build that may be passed on, since nothing in it gives back the corpus's text."""

from semdist.errors import DamagedError, SemdistError
from semdist.store.artifact import FORMAT, MANIFEST, SHARDS, Artifact, Json
from semdist.store.folder import Folder, Output
from semdist.store.history import History
from semdist.store.store import MARKER, Store

_TEXT_FOLDERS = {
    "texts",
    "documents",
    # A shard's ids follow the order in which its words first occur.
    "ids",
    # Rare sentences can be chained back from runs of three words.
    "ngrams",
    "lexicon",
}
# The settings of counts that say only which words were near each other, the default first.
_PLAIN = {"context": ("window", "sentence"), "positions": ("merged",), "distance": ("flat",)}


def export_build(store: Store, history: History, build: str, target: Folder) -> None:
    """Copy a build, under its own id, to a folder that is new or empty. Checks every file."""
    if target.names() or (target.is_local and target.files()):
        raise SemdistError(f"{target.url} is not empty. Export to a new folder.")
    record, left_out = history.record(build), [SHARDS]
    try:
        artifacts = _artifacts(store, record["stages"])
        telling = _telling(record["stages"], artifacts)
        languages = {
            s["path"] for s in record["stages"] if s["name"].startswith("language_models.")
        }
        for path, artifact in artifacts.items():
            private = _TEXT_FOLDERS | ({"counts", "vectors"} if path in telling else set())
            # A language model's network can recite sentences that it was trained on.
            private |= {"weights"} if path in languages else set()
            left_out += [f"{path}/{name}/" for name in _copy(artifact, target / path, private)]
        copy = Store(target).history(history.recipe)
        copy.add(record, history.sources(build))
        copy.append(lambda _: {"event": "promoted", "build": build})
        # Without this file, what a killed export leaves is no store.
        target.write_json(MARKER, {"format": FORMAT, "left_out": left_out})
    except BaseException:
        target.remove("artifacts")
        target.remove("recipes")
        raise


def _artifacts(store: Store, stages: list[Json]) -> dict[str, Artifact]:
    """By path, the artifacts of these stages and those that they are made of, but no shards."""
    found, pending = {}, list(stages)
    while pending:
        entry = pending.pop()
        if entry["path"] not in found and not entry["path"].startswith(SHARDS):
            found[entry["path"]] = artifact = store.load(entry)
            pending += [{**need, "name": entry["name"]} for need in artifact.manifest["needs"]]
    return found


def _telling(stages: list[Json], artifacts: dict[str, Artifact]) -> set[str]:
    """The paths of the counts and vectors from which text can be worked out.

    Counts that record a context's side, distance, relation or document can be chained into
    sentences, and a sparse space gives its counts back. A sentence's words can be solved for from
    the sum of their vectors.
    """
    paths: set[str] = set()
    placed: set[str] = set()
    for stage in stages:
        artifact = artifacts[stage["path"]]
        if artifact.kind == "counts":
            telling = any(artifact.settings.get(k, own[0]) not in own for k, own in _PLAIN.items())
        else:
            sparse = artifact.info.get("vectors", {}).get("sparse")
            telling = sparse and not placed.isdisjoint(stage["inputs"].values())
        if telling:
            placed.add(stage["name"])
        if telling or artifact.kind == "composed":
            paths.add(stage["path"])
    return paths


def _copy(artifact: Artifact, target: Folder, private: set[str]) -> list[str]:
    """Copy an artifact's manifest and files. Returns the folders that were left out."""
    out, left_out = Output(target.url), set()
    for name, expected in artifact.manifest["files"].items():
        if (folder := name.partition("/")[0]) in private:
            left_out.add(folder)
            continue
        out.create(name, artifact.folder.read(name))
        if out.written[name] != expected:
            raise DamagedError.of(f"{artifact.folder.url}/{name}")
    target.write_json(MANIFEST, artifact.manifest)
    return sorted(left_out)
