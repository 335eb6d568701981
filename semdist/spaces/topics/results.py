"""What is stored of LDA's last sample: vectors, mixtures, coherence and held-out perplexity."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from semdist.corpus.training import Shard, left_out_name
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.spaces import word_blocks
from semdist.spaces.model import write_matrix
from semdist.spaces.topics import inference
from semdist.spaces.topics.blocks import Counts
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
    job.call("top words", results.rank_words, results.parts)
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


def npmi(together: np.ndarray, documents: int) -> list[float | None]:
    """Each topic's mean over its pairs of words, given the kernel's `cooccurrences`.

    A word that no document holds is padding. A topic without a pair gets None.
    """
    first, second = np.tril_indices(together.shape[1], -1)
    alone, both = together.diagonal(0, 1, 2) / documents, together[:, first, second] / documents
    by_chance = alone[:, first] * alone[:, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(both / by_chance) / -np.log(both)
    sums = np.select([by_chance == 0, both == 0, both == 1], [0, -1, 1], scores).sum(axis=1)
    pairs = np.count_nonzero(by_chance, axis=1)
    return [
        total / n if n else None for total, n in zip(sums.tolist(), pairs.tolist(), strict=True)
    ]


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

    def rank_words(self, task: Task, parts: int) -> None:
        """Note each topic's likeliest words, among those with a token in it, padded with -1."""
        top = _top(Counts.joined([task.scratch.read_arrays(f"top-{p}", 0) for p in range(parts)]))
        words = np.full((len(self.alpha), TOP_WORDS), -1)
        words[top.topic, _ranks(top.topic)] = top.word
        task.scratch.write_array("top.npy", words)

    def write_mixtures(self, task: Task, block: int) -> list[matrix.Part]:
        """It also counts the top words' pairs in the block's documents, for `coherence`."""
        from semdist.spaces.kernels.lda import cooccurrences, count_topics, group_by_document

        sampler, blocks = self.sampler, self.sampler.text
        passages, topics = blocks.tokens(sampler.last_round_of(block, sampler.rounds), block)
        cuts, firsts = blocks.read("cuts", block), blocks.read("firsts", block)
        topics, starts = group_by_document(passages, topics, cuts), cuts[firsts]
        parts: list[matrix.Part] = []
        step = word_blocks.part_rows(blocks.topics)
        for first in range(0, len(starts) - 1, step):
            own = starts[first : first + step + 1]
            documents, labels, counts = Counts.of(*count_topics(own, topics, blocks.topics))
            rows = np.tile(self.alpha.astype(np.float32), (len(own) - 1, 1))
            rows[documents, labels] += counts
            rows /= rows.sum(axis=1, keepdims=True)
            parts.append(
                matrix.write_part(task.out, f"{block:05}-{len(parts):03}", rows, "mixtures")
            )

        words, tiles = task.scratch.read_array("top.npy"), blocks.read("starts", block)
        tile, slot = blocks.block_of_word()[words], words // blocks.partitions
        ranges = (np.where(words >= 0, tiles[tile, slot + end], 0) for end in (0, 1))
        document_of = np.repeat(np.arange(len(firsts) - 1, dtype=np.uint32), np.diff(firsts))
        together = cooccurrences(*ranges, document_of[passages])
        task.scratch.write_array(f"together-{block}.npy", together)
        return parts

    def coherence(self, task: Task, documents: int) -> list[float | None]:
        blocks = range(self.sampler.text.count)
        together = sum(task.scratch.read_array(f"together-{block}.npy") for block in blocks)
        return npmi(np.asarray(together), documents)

    def score(self, vectors: Json, split: Folder, task: Task, shards: list[Shard]) -> Json:
        blocks = self.sampler.text
        words = read_words(blocks.vocabulary)
        words = words.filter(read_column(blocks.vocabulary, "content"))[: blocks.words]
        documents: dict[str, list[np.ndarray]] = {role: [] for role in _ROLES}
        for shard in shards:
            left_out = split.read_table(left_out_name(shard.index))
            if held := left_out.filter(pc.field("role").isin(_ROLES)).to_pylist():
                ids, _, bounds = shard.own_tokens()
                rows = pc.index_in(shard.dictionary(), words).fill_null(-1).to_numpy()
                for document in held:
                    first, end = bounds[document["document"] :][:2]
                    documents[document["role"]].append(rows[ids[first:end]])
        stored = matrix.Matrix(Folder(task.out.url), **vectors)
        sums = {}
        for role, texts in documents.items():
            bounds = np.cumsum([0, *map(len, texts)])
            tokens = np.concatenate([np.empty(0, np.int64), *texts])
            sums[role] = inference.complete(stored, self.alpha, tokens, bounds).tolist()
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
    return ranked.take(_ranks(ranked.topic) < TOP_WORDS)


def _ranks(topics: np.ndarray) -> np.ndarray:
    """Each of these sorted topics' place among its equals."""
    return np.arange(len(topics)) - np.searchsorted(topics, topics)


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
        role: inference.perplexity(np.sum([task[role] for task in sums], axis=0)) for role in roles
    }
