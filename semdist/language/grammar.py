"""A lexicalised top-down grammar, counted from the corpus's trees."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from semdist.composition.heads import category, find_head
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, training_shards
from semdist.errors import SemdistError
from semdist.language.counting import Columns, EventCounter
from semdist.language.sentences import Words
from semdist.pipeline.job import Job, Task
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

# Rarer labels are all read as OTHER. The parser's time and tables grow with these.
MAX_TAGS, MAX_PHRASES = 80, 40
OTHER, ROOT = "X", "ROOT"
_WRAPPERS = ("", "ROOT", "S1", "TOP")


class _Trees(NamedTuple):
    """A shard's trees, node by node in preorder.

    kinds: indices into `names`; -1 for a node that adds nothing. has_tree: for each sentence.
    """

    names: list[str]
    kinds: np.ndarray
    is_tag: np.ndarray
    parents: np.ndarray
    bounds: np.ndarray
    has_tree: np.ndarray


def _read_trees(shard: Shard) -> _Trees:
    table = shard.sentences(["labels", "parents"])
    sizes = pc.list_value_length(table["parents"]).fill_null(0).to_numpy()
    parents = pc.list_flatten(table["parents"]).to_numpy()
    encoded = pc.list_flatten(table["labels"]).combine_chunks().dictionary_encode()
    categories = [category(label) for label in encoded.dictionary.to_pylist()]
    names = sorted(set(categories))
    kinds = np.array([names.index(c) for c in categories], np.int32)[encoded.indices.to_numpy()]

    bounds = offsets_of(sizes[sizes > 0])
    rooted = parents >= 0
    above = np.where(rooted, parents + np.repeat(bounds[:-1], np.diff(bounds)), 0)
    children = np.bincount(above[rooted], minlength=len(parents))
    wrapper = ~rooted & np.isin(kinds, [n for n, name in enumerate(names) if name in _WRAPPERS])
    # Without its traces and punctuation, a phrase often has only one like itself inside.
    doubled = rooted & (children[above] == 1) & (kinds[above] == kinds)
    kinds[(wrapper | doubled) & (children > 0)] = -1
    return _Trees(names, kinds, children == 0, parents, bounds, sizes > 0)


def _count_labels(task: Task, shard: Shard) -> Json:
    trees = _read_trees(shard)

    def counted(kept: np.ndarray) -> dict[str, int]:
        counts = np.bincount(trees.kinds[kept & (trees.kinds >= 0)]).tolist()
        return {name: count for name, count in zip(trees.names, counts, strict=False) if count}

    return {
        "tags": counted(trees.is_tag),
        "phrases": counted(~trees.is_tag),
        "sentences": len(trees.has_tree),
        "trees": int(trees.has_tree.sum()),
    }


def _most_frequent(by_shard: list[dict[str, int]], most: int) -> list[str]:
    counts = sum(map(Counter, by_shard), Counter[str]())
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    return ranked if len(ranked) <= most else list(dict.fromkeys([*ranked[: most - 1], OTHER]))


def _write_heads(tags: int, task: Task, labels: list[str]) -> None:
    """Whether a later child takes over as the head, for `frames.attach`."""
    takes_over = np.ones((len(labels), len(labels) + 1, len(labels)), bool)
    for number, parent in enumerate(labels[tags:], tags):
        takes_over[number, :-1] = [[find_head(parent, (a, b)) for b in labels] for a in labels]
    task.out.write_array("heads.npy", takes_over)


@dataclass(frozen=True)
class _Events:
    """Lists a shard's events for the rules (0) or the lexicon (1). labels: tags, phrases, ROOT."""

    folder: Folder
    labels: list[str]
    tags: int

    def __call__(self, table: int, shard: Shard) -> Columns:
        from semdist.language.kernels.frames import tree_events

        trees, words = _read_trees(shard), Words(self.folder)
        ids = np.array(
            [self._ids(trees.names, self.tags, None), self._ids(trees.names, 0, self.tags)]
        )
        text = words.training_text(shard)
        leaves = np.repeat(trees.has_tree, np.diff(text.bounds)) & (text.ids != words.end)
        events = tree_events(
            ids[trees.is_tag.astype(np.int8), trees.kinds],
            np.array(trees.parents),
            trees.bounds,
            text.ids[leaves],
            self.tags,
            words.end,
            self.folder.read_array("heads.npy"),
        )
        return list(events[table])

    def _ids(self, names: list[str], first: int, end: int | None) -> np.ndarray:
        """Each name's number among some of the labels, and then -1."""
        known = {label: n for n, label in enumerate(self.labels[:-1][first:end], first)}
        return np.array([*(known.get(name, known.get(OTHER, -1)) for name in names), -1], np.int32)


def count_grammar(job: Job, ngram: Artifact) -> Json:
    """Write the tables "rules" and "lexicon" in the vocabulary of the job's `words.parquet`."""
    shards = training_shards(job.inputs)
    by_shard = job.map("labels", _count_labels, shards)
    sentences, trees = (sum(counts[key] for counts in by_shard) for key in ("sentences", "trees"))
    if not trees:
        raise SemdistError(
            f"[{job.name}] counts its grammar from bracketed trees, and the training text has "
            "none. Add a treebank to [corpus] paths."
        )
    tags = _most_frequent([counts["tags"] for counts in by_shard], MAX_TAGS)
    phrases = _most_frequent([counts["phrases"] for counts in by_shard], MAX_PHRASES)
    labels = [*tags, *phrases, ROOT]
    job.call("heads", partial(_write_heads, len(tags)), labels)

    parsed = [shard for shard, counts in zip(shards, by_shard, strict=True) if counts["trees"]]
    events = _Events(Folder(job.out.url), labels, len(tags))
    words = ngram.info["ngrams"]["outcomes"]
    size = max(words, 2 * len(labels))
    rules = EventCounter("rules", partial(events, 0), 5, size, len(labels) + 1, per_word=2.5)
    # The end of a sentence is the last id, and no tag gives it.
    lexicon = EventCounter("lexicon", partial(events, 1), 3, size, words - 1)
    return {
        "labels": labels,
        "tags": len(tags),
        "rules": rules.run(job, parsed),
        "lexicon": lexicon.run(job, parsed),
        "account": Tally.of("sentences", trees, no_tree=sentences - trees),
    }
