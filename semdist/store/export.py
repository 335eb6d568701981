"""A store of one build that may be passed on, since nothing in it gives back the corpus's text."""

from semdist.errors import DamagedError, SemdistError
from semdist.store.artifact import FORMAT, MANIFEST, Artifact, Json
from semdist.store.folder import Folder, Output
from semdist.store.history import History
from semdist.store.store import MARKER, Store

_SHARDS = "artifacts/shards/"
_TEXT_FOLDERS = {
    "texts",
    "documents",
    # A shard's ids follow the order in which its words first occur.
    "ids",
    # Rare sentences can be chained back from runs of three words.
    "ngrams",
    "lexicon",
}


def export_build(store: Store, history: History, build: str, target: Folder) -> None:
    """Copy a build, under its own id, to a folder that is new or empty. Checks every file."""
    if target.names() or (target.is_local and target.files()):
        raise SemdistError(f"{target.url} is not empty. Export to a new folder.")
    record, left_out = history.record(build), [_SHARDS]
    try:
        for path, artifact in _artifacts(store, record["stages"]).items():
            left_out += [f"{path}/{folder}/" for folder in _copy(artifact, target / path)]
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
        if entry["path"] not in found and not entry["path"].startswith(_SHARDS):
            found[entry["path"]] = artifact = store.load(entry)
            pending += [{**need, "name": entry["name"]} for need in artifact.manifest["needs"]]
    return found


def _copy(artifact: Artifact, target: Folder) -> list[str]:
    """Copy an artifact's manifest and files. Returns the folders that were left out."""
    # A sentence's words can be solved for from the sum of their vectors.
    private = _TEXT_FOLDERS | ({"vectors"} if artifact.kind == "composed" else set())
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
