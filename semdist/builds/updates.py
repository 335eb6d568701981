"""Whether a model is updated tonight or trained in full, and why."""

from collections.abc import Mapping

from semdist.builds.graph import Graph
from semdist.corpus.changes import Change, text_change
from semdist.corpus.documents import DOCUMENTS_STAGE
from semdist.corpus.training import SHARD_INPUTS
from semdist.spaces.updating import Updates
from semdist.store.artifact import Artifact, Json
from semdist.store.outline import stage_entries

FULL = "full training: "
# These settings follow the corpus's files, so they change on every night with new text.
_FILE_LISTS = ("corpus", "files"), (DOCUMENTS_STAGE, "files")


def why_retrain(graph: Graph, previous: Artifact) -> str | None:
    """Why an updated model must be trained in full, even if its text has not changed."""
    if not (updates := Updates.of(previous)).number:
        return None
    reference = graph.reference
    if reference.full or not reference.settings.update:
        return FULL + ("--full was given" if reference.full else "[nightly] update is off")
    if updates.since_deletion is not None:
        nights = updates.since_deletion + reference.idle_nights(graph.history) + 1
        if nights >= reference.settings.forget_after:
            return f"{FULL}text was deleted or edited {nights} night{'s' * (nights > 1)} ago"
    return None


def choose_training(
    graph: Graph, name: str, text: Mapping[str, Artifact], record: Json, entry: Json
) -> tuple[bool, str]:
    """Whether to update the stage `name` from its `entry` in the reference's `record`, and why.

    text: tonight's SHARD_INPUTS. A plan may lack them, and then goes by the files' sizes.
    """
    settings, entries = graph.reference.settings, stage_entries(record)
    previous = graph.store.load(entry)
    if graph.reference.full:
        return False, f"{FULL}--full was given"
    if changed := _changed_settings(graph, name, entries, entry):
        return False, f"{FULL}[{changed}] has other settings, or another version"
    if reason := why_retrain(graph, previous):
        return False, reason
    updates, words = Updates.of(previous), record["corpus"]["words"]
    if exact := len(text) == len(SHARD_INPUTS):
        earlier = {role: graph.store.load(entries[s]) for role, s in SHARD_INPUTS.items()}
        added, deleted = _measure(graph, text, earlier)
    else:
        added, deleted = (round(words * share) for share in _changed_files(graph, record["id"]))
    share = updates.after(words, added, deleted).share
    amount = f"{share:.1%} of the text has changed since the last full training"
    limit = f"max_change = {settings.max_change:g}"
    must_forget = deleted and not settings.forget_after
    if share <= settings.max_change and not must_forget:
        return True, f"update: {'' if exact else 'about '}{amount}"
    # A file that was replaced may still hold most of its documents.
    if deleted and not exact:
        unless = "deleted or edited text" if must_forget else f"more changes than {limit}"
        return True, f"update, or a full training if the replaced files have {unless}"
    if must_forget:
        return False, f"{FULL}text was deleted or edited"
    return False, f"{FULL}{'' if exact else 'about '}{amount}, which is over {limit}"


def _changed_settings(
    graph: Graph, name: str, entries: Mapping[str, Json], entry: Json
) -> str | None:
    """A table that the stage is made from, or its own, that differs from the reference's."""
    stage, made = graph.stages[name], graph.store.load(entry).manifest
    spec = stage.spec({})
    ours, theirs = (
        {key: value for key, value in settings.items() if (name, key) not in _FILE_LISTS}
        for settings in (spec.settings, made["settings"])
    )
    if (spec.kind, spec.version, ours) != (made["kind"], made["version"], theirs):
        return "corpus" if name.startswith("corpus.") else graph.table_of(name)
    for role, source in stage.inputs().items():
        if changed := _changed_settings(graph, source, entries, entries[entry["inputs"][role]]):
            return changed
    return None


def _measure(graph: Graph, text: Mapping[str, Artifact], earlier: Mapping[str, Artifact]) -> Change:
    """The words added and deleted. They are counted once for all of a graph's models."""
    key = tuple(artifact.digest for artifact in (*text.values(), *earlier.values()))
    if key not in (changes := graph.reference.changes):
        changes[key] = text_change(text, earlier)
    return changes[key]


def _changed_files(graph: Graph, build: str) -> tuple[float, float]:
    """The bytes of the training files that are new, and that are gone, as shares of a build's."""
    new, old = (
        {file["sha256"]: file["bytes"] for file in sources["files"] if file["role"] == "train"}
        for sources in (graph.sources, graph.history.sources(build))
    )
    added, gone = (sum(a[key] for key in a.keys() - b.keys()) for a, b in ((new, old), (old, new)))
    return added / sum(old.values()), gone / sum(old.values())
