"""LDA's Gibbs sampler under block rotation: rows are blocks of documents, and columns of words.

The tiles of a step share only the topics' totals. Each word block carries every document block's
change to those totals, as of when the two last met. So a tile needs nothing but its own two blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import fsum, lgamma
from typing import NamedTuple

import numpy as np

from semdist.pipeline.job import Task
from semdist.pipeline.placement import Demand
from semdist.pipeline.shuffle import Shuffle
from semdist.pipeline.threads import map_in_threads
from semdist.pipeline.trainer import Tile, Trainer
from semdist.spaces.topics import priors
from semdist.spaces.topics.blocks import (
    SAMPLE,
    Counts,
    DocumentBlocks,
    TileTokens,
    TokensOnDisk,
    frozen,
)
from semdist.spaces.topics.document_counts import DocumentCounts, count_passages
from semdist.spaces.word_blocks import part_rows
from semdist.store.artifact import Json
from semdist.store.folder import Folder


class _Start(NamedTuple):
    """The priors of a round, the topics' totals as it began, and the key of its random numbers."""

    alpha: np.ndarray
    beta: float
    totals: np.ndarray
    key: np.uint64


class _DocumentBlock(NamedTuple):
    """Its passages' counts of topics, its tokens, and a histogram of the passages' `lengths`.

    change: what it has added to the topics' totals in this round.
    sweeps: for each sweep so far, its terms of the likelihood, and its `change` by then.
    """

    counts: DocumentCounts
    tiles: list[TileTokens] | TokensOnDisk
    lengths: np.ndarray
    start: _Start
    change: np.ndarray
    sweeps: tuple[tuple[list[float], np.ndarray], ...] = ()


class _WordBlock(NamedTuple):
    """Its words' sparse counts of topics.

    changes: each document block's `change` when they last met. totals: the topics', given those.
    """

    bounds: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    changes: np.ndarray
    totals: np.ndarray


@dataclass(frozen=True)
class Sampler(Trainer[_DocumentBlock, _WordBlock]):
    """Draws every token's topic again in each of `epochs` passes over the text.

    A round holds P document blocks. If those are the whole text, it runs `fit_every` epochs.
    Otherwise it runs one sweep, and an epoch takes several rounds.
    optimize: which of the priors `alpha` and `beta` are fitted after every `fit_every` epochs.
    needs: those of each round.
    """

    text: DocumentBlocks
    epochs: int
    fit_every: int
    alpha: float | list[float]
    beta: float
    optimize: Sequence[str]
    needs: Demand

    @property
    def _rounds_per_epoch(self) -> int:
        return self.text.count // self.partitions

    @property
    def _sweeps_per_round(self) -> int:
        return self.fit_every if self._rounds_per_epoch == 1 else 1

    @property
    def rounds(self) -> int:
        return -(-self.epochs // self._sweeps_per_round) * self._rounds_per_epoch

    def _epochs_before(self, round: int) -> int:
        return round // self._rounds_per_epoch * self._sweeps_per_round

    def sweeps(self, round: int) -> int:
        return min(self._sweeps_per_round, self.epochs - self._epochs_before(round))

    def demand(self, round: int) -> Demand:
        return self.needs

    def groups_in(self, round: int) -> int:
        """How many groups saved a checkpoint. Number -1 is that of the start."""
        return self.groups[round] if round >= 0 else self.text.first_groups

    def checkpoint(self, round: int) -> Folder:
        return super().checkpoint(round) if round >= 0 else self.scratch / "round--1"

    def last_round_of(self, block: int, before: int) -> int:
        """The last round before `before` that samples a document block; negative if none does."""
        return before - 1 - (before - 1 - block // self.partitions) % self._rounds_per_epoch

    def _document_blocks(self, round: int, group: int) -> range:
        return self.blocks_in(round, round % self._rounds_per_epoch * self.groups[round] + group)

    def _fits_after(self, round: int) -> Sequence[str]:
        """The priors that are fitted once this round's epoch is over."""
        done = self._epochs_before(round) + self._sweeps_per_round
        return self.optimize if 0 < done < self.epochs and done % self.fit_every == 0 else ()

    def start(self, tiles: Shuffle, _: Task, group: int) -> None:
        """Add up the tiles' first counts for a group of word blocks, as checkpoint -1."""
        from scipy.sparse import csr_array

        slots, size = self.text.slots, self.partitions // self.text.first_groups
        total = csr_array((size * slots, self.text.topics), dtype=np.int32)
        for word, topic, tokens in tiles.arrays(group):
            total += csr_array((tokens, (word, topic)), total.shape)
        blocks = (total[first : first + slots] for first in range(0, size * slots, slots))
        counts = [Counts.of(b.indptr, b.indices.astype(np.uint16), b.data) for b in blocks]
        self._save_words(-1, group, counts)

    def load(self, round: int, group: int) -> tuple[list[_DocumentBlock], list[_WordBlock]]:
        from semdist.kernels.random import stream

        text, previous = self.text, round - self._rounds_per_epoch
        if previous >= 0 and not group:
            text.sampled_in(previous - 1).remove()
        totals, size = self.totals(round - 1), self.partitions // self.groups_in(round - 1)
        start = _Start(*self._next_priors(round, totals), totals, stream(text.seed, SAMPLE, round))

        def documents(block: int) -> _DocumentBlock:
            (passages, topics), cuts = text.tokens(previous, block), text.read("cuts", block)
            counts = count_passages(passages, topics, cuts, text.topics)
            tiles = [
                TileTokens(at - at[0], passages[at[0] : at[-1]], topics[at[0] : at[-1]])
                for at in text.read("starts", block)
            ]
            held = TokensOnDisk(tiles) if self.spills and self.groups[round] == 1 else tiles
            return _DocumentBlock(
                counts, held, priors.histogram(np.diff(cuts)), start, np.zeros_like(totals)
            )

        def words(block: int) -> _WordBlock:
            file, piece = divmod(block, size)
            slot, labels, counts = self.checkpoint(round - 1).read_arrays(f"words-{file}", piece)
            bounds = np.searchsorted(slot, np.arange(text.slots + 1, dtype=np.int32))
            changes = np.zeros((self.partitions, text.topics), np.int32)
            return _WordBlock(bounds, labels, counts, changes, totals)

        return (
            map_in_threads(documents, self._document_blocks(round, group)),
            map_in_threads(words, self.blocks_in(round, group)),
        )

    def _from_groups(self, folder: Folder, name: str, round: int) -> list[np.ndarray]:
        """The array that each of a round's groups saved under this name."""
        count = self.groups_in(round)
        return map_in_threads(
            folder.read_array, [f"{name}-{g}-of-{count}.npy" for g in range(count)]
        )

    def _save_for_group(
        self, folder: Folder, name: str, round: int, group: int, array: np.ndarray
    ) -> None:
        folder.write_array(f"{name}-{group}-of-{self.groups_in(round)}.npy", array)

    def totals(self, round: int) -> np.ndarray:
        """Each topic's tokens after a round."""
        return np.sum(self._from_groups(self.checkpoint(round), "totals", round), axis=0)

    def priors_of(self, round: int) -> tuple[np.ndarray, float]:
        """The alpha and beta that a finished round sampled with."""
        if round < 0:
            return np.full(self.text.topics, self.alpha), self.beta
        saved = self.checkpoint(round).read_array("priors.npy")
        return saved[1:].copy(), float(saved[0])

    def _next_priors(self, round: int, totals: np.ndarray) -> tuple[np.ndarray, float]:
        """The alpha and beta for a round that is starting."""
        alpha, beta = self.priors_of(round - 1)
        fitted = () if round % self._rounds_per_epoch else self._fits_after(round - 1)
        if "alpha" in fitted:
            epoch = range(round - self._rounds_per_epoch, round)
            uses, lengths = (
                priors.merged(
                    saved
                    for r in epoch
                    for saved in self._from_groups(self.text.sampled_in(r), name, r)
                )
                for name in ("uses", "lengths")
            )
            alpha = priors.fit_alpha(alpha, uses, lengths)
        if "beta" in fitted:
            counts = priors.merged(self._from_groups(self.checkpoint(round - 1), "uses", round - 1))
            beta = priors.fit_beta(beta, counts, totals, self.text.words)
        return alpha, beta

    def train(
        self, tile: Tile, row: _DocumentBlock, column: _WordBlock, _: np.ndarray
    ) -> tuple[_DocumentBlock, _WordBlock]:
        from semdist.kernels.random import bits

        (alpha, beta, _totals, key), tokens = row.start, row.tiles[tile.column]
        elsewhere = column.totals - column.changes[tile.row]
        totals = elsewhere + row.change
        drawn, (bounds, labels, counts) = row.counts.sample(
            totals,
            tuple(frozen(*column[:3])),
            *frozen(*tokens, alpha),
            beta,
            beta * self.text.words,
            np.uint64(bits(key, tile.step * self.partitions + tile.row)),
        )
        row.tiles[tile.column] = tokens._replace(topics=drawn)
        row = row._replace(change=totals - elsewhere)
        column.changes[tile.row] = row.change
        if (tile.step + 1) % self.partitions == 0:
            sweep = self._likelihood(tile.round, row, counts), row.change
            row = row._replace(sweeps=(*row.sweeps, sweep))
        return row, _WordBlock(bounds, labels, counts, column.changes, totals)

    def _likelihood(self, round: int, row: _DocumentBlock, word_counts: np.ndarray) -> list[float]:
        """Two blocks' terms of log p(words, topics). Those of the words come as an epoch ends."""
        from semdist.spaces.kernels.lda import log_rising

        alpha, beta, *_ = row.start
        terms = [
            log_rising(*frozen(*row.counts.cells(), alpha)),
            -priors.log_gain(row.lengths, alpha.sum()),
        ]
        if (round + 1) % self._rounds_per_epoch == 0:
            terms.append(priors.log_gain(priors.histogram(word_counts), beta))
        return terms

    def save(self, last: Tile, rows: list[_DocumentBlock], columns: list[_WordBlock]) -> list[Json]:
        round, _, row, column = last
        folder, checkpoint = self.text.sampled_in(round), self.checkpoint(round)
        numbers, (alpha, beta, totals, _) = self._document_blocks(round, row), rows[0].start

        def save_topics(i: int) -> None:
            topics = np.concatenate([rows[i].tiles[j].topics for j in range(self.partitions)])
            folder.write_array(f"topics-{numbers[i]}.npy", topics)

        map_in_threads(save_topics, range(len(rows)))
        if "alpha" in self._fits_after(round):
            uses = map_in_threads(lambda block: priors.topic_uses(*block.counts.cells()), rows)
            for name, histograms in ("uses", uses), ("lengths", [b.lengths for b in rows]):
                self._save_for_group(folder, name, round, row, priors.merged(histograms))
        if "beta" in self._fits_after(round):
            uses = [priors.histogram(block.counts) for block in columns]
            self._save_for_group(checkpoint, "uses", round, column, priors.merged(uses))
        if not row:
            checkpoint.write_array("priors.npy", np.append(beta, alpha))
        self._save_words(
            round, column, map_in_threads(lambda block: Counts.of(*block[:3]), columns)
        )

        shares: list[Json] = []
        for sweep in zip(*(block.sweeps for block in rows), strict=True):
            shares.append({"terms": [term for terms, _ in sweep for term in terms]})
            if (round + 1) % self._rounds_per_epoch == 0:
                share = sum((change for _, change in sweep), totals * (row == 0))
                shares[-1] |= {"totals": share.tolist(), "beta": beta}
        return shares

    def _save_words(self, round: int, group: int, blocks: list[Counts]) -> None:
        """Write a piece for each word block, or at the end for each part of the stored vectors."""
        folder, width = self.checkpoint(round), self.text.topics
        totals = sum(np.bincount(counts.topic, counts.tokens, width) for counts in blocks)
        self._save_for_group(folder, "totals", round, group, np.asarray(totals, np.int64))
        pieces = self._by_part(group, blocks) if round == self.rounds - 1 else blocks
        folder.write_pieces(f"words-{group}", map(Counts._asdict, pieces))

    def _by_part(self, group: int, blocks: list[Counts]) -> list[Counts]:
        """A group's counts, with ids in place of slots, cut as the stored vectors will be."""
        block_of_word, step, parts = self.text.block_of_word(), part_rows(self.text.topics), []
        for block, counts in zip(self.blocks_in(self.rounds - 1, group), blocks, strict=True):
            ids = np.flatnonzero(block_of_word == block).astype(np.int32)
            counts = counts._replace(word=ids[counts.word])
            bounds = np.searchsorted(counts.word, range(0, self.text.words + step, step))
            parts.append([counts.take(slice(a, b)) for a, b in pairwise(bounds)])
        return [Counts.joined(part) for part in zip(*parts, strict=True)]

    def losses(self, results: Sequence[Json]) -> list[float]:
        """-log p(words, topics) for each token, after each epoch. results: of whole epochs."""
        losses, size = [], self._rounds_per_epoch
        for first in range(0, len(results), size):
            groups = [
                group for result in results[first : first + size] for group in result["saved"]
            ]
            for shares in zip(*groups, strict=True):
                totals = np.sum([share["totals"] for share in shares if "totals" in share], axis=0)
                prior = shares[-1]["beta"] * self.text.words
                terms = [term for share in shares for term in share["terms"]]
                terms += [lgamma(prior) - lgamma(total + prior) for total in totals.tolist()]
                # An exact sum, since the order of the terms depends on the number of groups.
                losses.append(-fsum(terms) / int(totals.sum()))
        return losses

    def review(self, results: Sequence[Json]) -> str:
        size = self._rounds_per_epoch
        end = len(results) // size * size
        return f"loss {self.losses(results[end - size : end])[-1]:.4f}" if end else ""
