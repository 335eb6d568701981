"""What is stored of LDA's last sample: vectors, mixtures, coherence and held-out perplexity."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from semdist.corpus.training import Shard
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.spaces import word_blocks
from semdist.spaces.model import write_matrix
from semdist.spaces.topics import inference
from semdist.spaces.topics.blocks import Counts, TileTokens
from semdist.spaces.topics.sampler import Sampler
from semdist.store import matrix
from semdist.store.artifact import Json
from semdist.store.folder import Folder
from semdist.store.words import read_column, read_words

TOP_WORDS = 10
TASK_HELD_OUT_WORDS = 200_000
_ROLES = "dev", "test"


def write_results(job: Job, sampler: Sampler, documents: int) -> Json:
    blocks, last = sampler.text, sampler.rounds - 1
    (alpha, beta), totals = sampler.priors_of(last), sampler.totals(last)
    results = _Results(sampler, alpha, beta, totals)
    vectors = write_matrix(job, results.vectors, range(results.parts), blocks.topics)
    mixtures = job.map("mixtures", results.write_mixtures, range(blocks.count))
    return {
        "vectors": vectors,
        "mixtures": matrix.layout([part for parts in mixtures for part in parts], blocks.topics),
        "alpha": alpha.tolist(),
        "beta": beta,
        "topic_tokens": totals.tolist(),
        "coherence": job.call("coherence", results.coherence, documents),
        "perplexity": _score_held_out(job, results, vectors),
    }


def npmi(together: np.ndarray, documents: int) -> float | None:
    """The mean over pairs of words, given how many documents hold both; (words, words)."""
    first, second = np.triu_indices(len(together), 1)
    if not len(first):
        return None
    alone, both = together.diagonal() / documents, together[first, second] / documents
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(both / (alone[first] * alone[second])) / -np.log(both)
    return float(np.select([both == 0, both == 1], [-1, 1], scores).mean())


@dataclass(frozen=True)
class _Results:
    """The tasks that store a finished sample, given its priors and each topic's tokens."""

    sampler: Sampler
    alpha: np.ndarray
    beta: float
    totals: np.ndarray

    @property
    def parts(self) -> int:
        return -(-self.sampler.text.words // word_blocks.part_rows(self.sampler.text.topics))

    def vectors(self, task: Task, part: int) -> np.ndarray:
        """A part of p(word | topic). It also notes the part's top words, for `coherence`."""
        sampler, words = self.sampler, self.sampler.text.words
        runs = [(f"words-{group}", range(part, part + 1)) for group in range(sampler.groups[-1])]
        pieces = sampler.checkpoint(sampler.rounds - 1).read_pieces(runs)
        counts = Counts.joined([[array.to_numpy() for array in piece] for (piece,) in pieces])
        size = word_blocks.part_rows(sampler.text.topics)
        first, mass = part * size, self.totals + words * self.beta
        rows = np.empty((min(size, words - first), len(mass)), np.float32)
        rows[:] = (self.beta / mass).astype(np.float32)
        rows[counts.word - first, counts.topic] = (counts.tokens + self.beta) / mass[counts.topic]
        task.scratch.write_pieces(f"top-{part}", [_top(counts)._asdict()])
        return rows

    def _top_words(self, scratch: Folder) -> list[np.ndarray]:
        """Each topic's likeliest words, among those that have any token in it."""
        top = _top(Counts.joined([scratch.read_arrays(f"top-{p}", 0) for p in range(self.parts)]))
        return np.split(top.word, np.searchsorted(top.topic, np.arange(1, len(self.alpha))))

    def write_mixtures(self, task: Task, block: int) -> list[matrix.Part]:
        sampler, blocks = self.sampler, self.sampler.text
        parts: list[matrix.Part] = []
        counts, tiles, _ = blocks.load(sampler.last_round_of(block, sampler.rounds), block)
        firsts, step = blocks.read("firsts", block), word_blocks.part_rows(blocks.topics)
        for start in range(0, len(firsts) - 1, step):
            bounds = firsts[start : start + step + 1]
            passages = counts[bounds[0] : bounds[-1], : blocks.topics].astype(np.float32)
            if len(passages) >= len(bounds):
                passages = np.add.reduceat(passages, bounds[:-1] - bounds[0])
            passages += self.alpha
            passages /= passages.sum(axis=1, keepdims=True)
            name = f"{block:05}-{len(parts):03}"
            parts.append(matrix.write_part(task.out, name, passages, "mixtures"))
        task.scratch.write_array(f"together-{block}.npy", self._cooccurrences(task, tiles, firsts))
        return parts

    def _cooccurrences(self, task: Task, tiles: list[TileTokens], firsts: np.ndarray) -> np.ndarray:
        """How many of a block's documents hold each pair of each topic's top words."""
        blocks, block_of_word = self.sampler.text, self.sampler.text.block_of_word()
        document_of = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
        together = np.zeros((blocks.topics, TOP_WORDS, TOP_WORDS), np.int64)
        for topic, words in enumerate(self._top_words(task.scratch)):
            holds = np.zeros((TOP_WORDS, len(firsts) - 1), np.float32)
            for row, word in zip(holds, words.tolist(), strict=False):
                (starts, passages, _), slot = tiles[block_of_word[word]], word // blocks.partitions
                row[document_of[passages[starts[slot] : starts[slot + 1]]]] = 1
            together[topic] = holds @ holds.T
        return together

    def coherence(self, task: Task, documents: int) -> list[float | None]:
        blocks = range(self.sampler.text.count)
        together = sum(task.scratch.read_array(f"together-{block}.npy") for block in blocks)
        return [
            npmi(pairs[: len(words), : len(words)], documents)
            for pairs, words in zip(
                np.asarray(together), self._top_words(task.scratch), strict=True
            )
        ]

    def score(self, vectors: Json, split: Folder, task: Task, shards: list[Shard]) -> Json:
        blocks = self.sampler.text
        words = read_words(blocks.vocabulary)
        words = words.filter(read_column(blocks.vocabulary, "content"))[: blocks.words]
        documents: dict[str, list[np.ndarray]] = {role: [] for role in _ROLES}
        for shard in shards:
            left_out = split.read_table(f"left_out/{shard.index:05}.parquet")
            if held := left_out.filter(pc.field("role").isin(_ROLES)).to_pylist():
                ids, _, bounds = shard.own_tokens()
                rows = pc.index_in(shard.dictionary(), words).fill_null(-1).to_numpy()
                for document in held:
                    first, end = bounds[document["document"] :][:2]
                    documents[document["role"]].append(rows[ids[first:end]])
        stored = matrix.Matrix(Folder(task.out.url), **vectors)
        # A batch's words are few enough for their vectors to be held.
        most = 16 * word_blocks.PART_CELLS / blocks.topics
        sums = {}
        for role, texts in documents.items():
            batches = pairwise(cut([len(text) for text in texts], most))
            sums[role] = [
                inference.complete(stored, self.alpha, texts[a:b]).tolist() for a, b in batches
            ]
        return sums


def _top(counts: Counts) -> Counts:
    """The TOP_WORDS highest counts of each topic, by topic. The lower id wins a tie."""
    # Ranking all the counts is slow. A sort of plain keys finds each topic's lowest top count.
    keys = np.sort((counts.topic.astype(np.int64) << 32) - counts.tokens)
    firsts = np.searchsorted(keys, (np.arange(int(counts.topic.max(initial=0)) + 2) << 32) - 2**31)
    if len(keys):
        floors = -keys[np.minimum(firsts[:-1] + TOP_WORDS, firsts[1:]) - 1] % 2**32
        counts = counts.take(counts.tokens >= floors[counts.topic])
    ranked = counts.take(np.lexsort((counts.word, -counts.tokens, counts.topic)))
    ranks = np.arange(len(ranked.topic)) - np.searchsorted(ranked.topic, ranked.topic)
    return ranked.take(ranks < TOP_WORDS)


def _score_held_out(job: Job, results: _Results, vectors: Json) -> Json:
    corpus, split = job.inputs["corpus"], job.inputs["split"]
    roles = [role for role in _ROLES if f"documents.dropped.{role}" in split.info["account"]]
    if not roles:
        return {}
    folders, shards = corpus.needs, []
    for index, (shard, kept) in enumerate(
        zip(corpus.info["shards"], split.info["training_words"], strict=True)
    ):
        if left := shard["words"] - kept:
            shards.append(Shard(folders[shard["need"]], shard["name"], index, left, None, None))
    bounds = cut([shard.words for shard in shards], TASK_HELD_OUT_WORDS)
    score = partial(results.score, vectors, split.folder)
    sums = job.map("perplexity", score, [shards[a:b] for a, b in pairwise(bounds)])
    return {
        role: inference.perplexity(np.sum([row for task in sums for row in task[role]], axis=0))
        for role in roles
    }
