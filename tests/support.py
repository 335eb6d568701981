"""Small corpora with planted structure, and sizes small enough to cut them into many parts."""

import gc
import hashlib
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import cloudpickle
import numpy as np
import pytest

from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline import threads
from semdist.pipeline.serial import Finished, SerialExecutor

TOPICS = {
    "bird": ["owl", "hawk", "wren", "crow", "nest", "wing", "beak", "feather", "egg", "perch"],
    "ship": ["hull", "mast", "sail", "deck", "anchor", "keel", "port", "crew", "cargo", "tide"],
    "food": ["bread", "soup", "salt", "oven", "rice", "bean", "stew", "flour", "spoon", "onion"],
    "song": ["tune", "drum", "choir", "chord", "flute", "verse", "harp", "tempo", "band", "hymn"],
}
TOPIC_OF = {word: topic for topic, words in TOPICS.items() for word in words}
STOP_WORDS = ["the", "of", "and"]

SMALL_SIZES = {
    "semdist.corpus.shards.SHARD_WORDS": 2_000,
    "semdist.corpus.ingest.pieces.UNPACKED_BYTES": 5_000,
    "semdist.corpus.ingest.catalog.TASK_DOCUMENTS": 150,
    "semdist.corpus.sources.unfinished.QUIET_SECONDS": 0,
    "semdist.corpus.vocabulary.TASK_WORDS": 3_000,
    "semdist.corpus.vocabulary.TASKS_PER_RANGE": 2,
    "semdist.counts.shuffle.TASK_PAIRS": 60_000,
    "semdist.counts.shuffle.RANGE_CELLS": 700,
    "semdist.language.backoff.TRIE_ROWS": 1_500,
    "semdist.language.counting.TASK_SYMBOLS": 20_000,
    "semdist.language.neural.batches.PART_TOKENS": 6_000,
    "semdist.language.neural.batches.SAMPLED_WORDS": 24,
    "semdist.language.neural.batches.TASK_WORDS": 5_000,
    "semdist.language.sentences.PIECE_WORDS": 1_000,
    "semdist.store.lease.RENEW_SECONDS": 0.2,
    "semdist.store.lease.EXPIRY_SECONDS": 2.0,
    "semdist.spaces.counted.sketch.SUM_PANELS": 4,
    "semdist.spaces.word_blocks.PART_CELLS": 200,
    "semdist.spaces.sliced.comparing.BATCH_CELLS": 6_000,
    "semdist.spaces.sliced.model.RANGE_BYTES": 100_000,
    "semdist.spaces.sliced.model.TASK_WORDS": 6_000,
    "semdist.spaces.sliced.model.WORD_USES": 400,
    "semdist.spaces.topics.lda.FIT_EVERY": 10,
    "semdist.composed.writing.BATCH_CELLS": 1_000,
    "semdist.composed.writing.PART_BYTES": 8_000,
    "semdist.composed.stage.SUM_WORDS": 5_000,
    "semdist.composed.phrase_counts.TASK_WORDS": 3_000,
    "semdist.composed.phrase_counts.RANGE_WORDS": 3_000,
    "semdist.composed.observed.TASK_WORDS": 3_000,
    "semdist.composed.observed.RANGE_CELLS": 20_000,
    "semdist.composition.fitted.full_additive.TASK_EXAMPLES": 400,
}


def unavailable(reason):
    """Skip a test that lacks something from outside, except in CI, which must have it."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def collect_rarely():
    """At its default, the collector takes a good part of importing and of compiling kernels."""
    gc.set_threshold(20_000)


def shrink(assign=setattr):
    collect_rarely()
    for name, value in SMALL_SIZES.items():
        module, _, constant = name.rpartition(".")
        assign(import_module(module), constant, value)


@contextmanager
def small_cluster(workers):
    """Workers of one thread each, which exchange their data as separate machines do."""
    with ExitStack() as stack:
        with patch("semdist.cluster.client.MAX_THREADS", 1):
            executor = stack.enter_context(connect(ClusterOptions(workers=workers)))
        executor._client.run(shrink)
        yield executor


class Pickling(SerialExecutor):
    """Tasks run in this process, but they and their results travel as they would to a worker."""

    def submit(self, label, function, **about):
        done = super().submit(label, pickle.loads(cloudpickle.dumps(function)))
        return Finished(pickle.loads(cloudpickle.dumps(done.result)))


class Shaped(Pickling):
    """Runs tasks here, with the threads of made-up workers that change with each round of training.

    shapes: for the rounds in turn, each worker's threads. kills: by kind of stage, the rounds, as
    counted here, that are cut off once they have saved.
    """

    def __init__(self, *shapes, kills=None):
        super().__init__()
        self.shapes, self.kills, self.rounds, self.groups = shapes, kills or {}, 0, set()

    def threads(self):
        return {
            f"w{n}": count for n, count in enumerate(self.shapes[self.rounds % len(self.shapes)])
        }

    def run_gang(self, label, plan, meanwhile):
        calls, listeners = plan(), {}
        together = threading.Barrier(len(calls), timeout=60)

        def run(member):
            def listen(*callbacks):
                listeners[member] = callbacks
                with threads.waiting():
                    together.wait()

            def send(other, message):
                listeners[other][0](message)

            function = pickle.loads(cloudpickle.dumps(calls[member].function))
            try:
                return function(SimpleNamespace(member=member, listen=listen, send=send))
            except Exception as error:
                for _, fail in listeners.values():
                    fail(error)
                raise

        with (
            pytest.MonkeyPatch.context() as patched,
            self._libraries.limit(limits=1, user_api="blas"),
            ThreadPoolExecutor(len(calls)) as pool,
        ):
            patched.setattr(threads._cores, "count", max(self.threads().values()))
            results = list(pool.map(run, range(len(calls))))
        self.groups.add(sum(map(len, results)))
        self.rounds += 1
        if self.rounds - 1 in self.kills.get(label.partition(" ")[0], ()):
            raise InterruptedError
        meanwhile()
        return pickle.loads(pickle.dumps(results))


def planted_documents(count, seed=0):
    """Documents of one topic each, with stop words and words that occur once, as token lists."""
    random = np.random.default_rng(seed)
    chances = np.array([*(1 / np.arange(3, 13)), 0.1, 0.1, 0.1, 0.02])
    documents = []
    for number in range(count):
        words = [*list(TOPICS.values())[number % len(TOPICS)], *STOP_WORDS, ""]
        sentences = (
            random.choice(words, random.integers(1, 14), p=chances / chances.sum()).tolist()
            for _ in range(random.integers(2, 12))
        )
        documents.append([[w or f"rare{random.integers(10**9)}" for w in s] for s in sentences])
    return documents


def write_text(path, documents):
    lines = ("\n".join(" ".join(sentence) for sentence in document) for document in documents)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(lines) + "\n", encoding="utf-8")


def write_planted(folder, files=3, documents=100):
    """Writes `folder`/corpus, and returns all its sentences."""
    sentences = []
    for file in range(files):
        written = planted_documents(documents, file)
        write_text(folder / "corpus" / f"{file}.txt", written)
        sentences += [sentence for document in written for sentence in document]
    return sentences


def write_word_pairs(folder):
    """A stand-in for WordSim-353 that rates words of one topic as alike."""
    words = [words[n] for words in TOPICS.values() for n in (0, 1, 2)]
    rows = [
        f"{a}\t{b}\t{9 if TOPIC_OF[a] == TOPIC_OF[b] else 1}" for a in words for b in words if a < b
    ]
    path = folder / "benchmarks" / "wordsim353" / "combined.tab"
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(["Word 1\tWord 2\tHuman (mean)", *rows, "owl\tunheard\t5"]))


CORPUS = '[corpus]\npaths = ["corpus"]\n'
SMALL_RECIPE = """
[corpus]
paths = ["corpus"]
held_out = { dev = 300, test = 300 }
[counts.near]
window = 2
[spaces.simple]
model = "explicit"
counts = "near"
weighting = "ratio"
contexts = 30
[spaces.svd]
model = "svd"
counts = "near"
dimensions = 6
iterations = 1
[spaces.topics]
model = "lda"
topics = 4
iterations = 15
partitions = 2
[spaces.skipgram]
model = "skipgram"
dimensions = 12
sample = 0
epochs = 2
partitions = 4
[composed.sentences]
space = "skipgram"
units = "sentences"
[composed.phrases]
space = "simple"
model = "multiplicative"
units = "phrases"
[evaluation]
benchmarks = ["wordsim353"]
data = "benchmarks"
"""


def hashes(folder):
    """The hash of every visible file under a folder, by relative path."""
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {str(f.relative_to(folder)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
