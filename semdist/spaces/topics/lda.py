"""`lda`: latent Dirichlet allocation, by collapsed Gibbs sampling under block rotation."""

from functools import partial
from math import ceil, log2
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt, model_validator

from semdist.corpus.training import TEXT_INPUTS, training_shards
from semdist.pipeline.cost import Cost, Size, Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.placement import Demand
from semdist.pipeline.reference import REFERENCE
from semdist.pipeline.rotation import rotate
from semdist.pipeline.tally import Tally
from semdist.pipeline.trainer import MAX_PARTITIONS, Partitions, partitions_for
from semdist.settings import Seed
from semdist.spaces.model import (
    SpaceModel,
    loss_curve,
    require_documents,
    require_enough,
    word_cap,
    write_words,
)
from semdist.spaces.topics.blocks import DocumentBlocks, cut_into_blocks
from semdist.spaces.topics.document_counts import MOST_DENSE, footprint
from semdist.spaces.topics.results import write_results
from semdist.spaces.topics.sampler import Sampler
from semdist.spaces.topics.start import EarlierTopics
from semdist.spaces.topics.view import TopicSpace
from semdist.spaces.updating import compare_texts, is_update
from semdist.store.artifact import Artifact, Json
from semdist.store.words import read_column

# By default a tile has about this many tokens. Each also costs a pass over its words' counts.
TILE_TOKENS = 200_000
BLOCK_BYTES = 150_000_000
# A task adds up the first counts of about this many tokens.
TASK_TOKENS = 4_000_000
# The priors are fitted, and a checkpoint is saved, after every so many sweeps of the text.
FIT_EVERY = 20
_CONTENT_SHARE = 0.56
# An update runs this share of the sweeps, but no fewer than so many.
_UPDATE_SWEEPS, _FEWEST_SWEEPS = 0.03, 5

# Past these bounds, a topic's float32 weight could be 0 or infinite.
Prior = Annotated[float, Field(ge=1e-12, le=1e9)]
Priors = Annotated[list[Literal["alpha", "beta"]], AfterValidator(lambda x: sorted(set(x)))]


class Lda(SpaceModel):
    """A content word's vector is p(word | topic) over the topics."""

    kind: ClassVar[str] = "lda"
    version: ClassVar[int] = 5
    update_cost: ClassVar[float] = 0.06
    view = TopicSpace
    seed_spread: ClassVar[float] = 0.08
    least_agreement: ClassVar[float] = 0.4

    topics: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The number of topics, and so the length of a vector."""
    iterations: PositiveInt = 200
    """Sweeps over the text."""
    alpha: Prior = 0.1
    """The prior count of each topic in a document."""
    beta: Prior = 0.1
    """The prior count of each word in a topic."""
    optimize: Priors = Field(default_factory=list)
    """Which of `alpha` and `beta` are fitted to the text, from those values on."""
    max_words: PositiveInt | None = None
    """Model only this many of the most frequent content words."""
    partitions: Partitions | None = None
    """How many cores can sample at once: a power of two. It follows the corpus by default."""
    seed: Seed = 0
    """Decides its random choices."""

    @model_validator(mode="after")
    def _has_sweeps_to_fit(self) -> Self:
        if self.optimize and self.iterations <= FIT_EVERY:
            raise ValueError(
                f"optimize first fits the priors after {FIT_EVERY} sweeps, so it needs more than "
                f"iterations = {self.iterations}."
            )
        return self

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    def follows_reference(self) -> bool:
        return True

    def obstacle(self, previous: Artifact) -> str | None:
        if previous.kind == self.kind and (before := previous.settings["topics"]) != self.topics:
            return f"it has {self.topics:,} topics, and had {before:,}"
        return super().obstacle(previous)

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["vocabulary"]
        size = text.matrix(min(text.rows, self.max_words or text.rows), self.topics)
        tokens = _CONTENT_SHARE * text.words
        blocks = float(footprint(np.array(tokens), np.array(text.documents), self.topics))
        partitions = self.partitions or _partitions(tokens, blocks)
        return Cost(
            size,
            2.5e-7 * text.words + self.iterations * self._seconds(tokens),
            partitions,
            spread=min(blocks, partitions * BLOCK_BYTES),
            stored=4 * self.topics * (size.rows + text.documents),
            scratch=11 * tokens,
            remedy="lower its topics, max_words or partitions",
            certain=False,  # The share of content words is a guess.
        )

    def check(self, name: str, inputs: Sizes) -> None:
        words, text = inputs["vocabulary"], inputs["split"]
        documents = min(text.documents, words.uncut_documents)
        require_documents(name, "topics", self.topics, documents, text.finished)
        self._require_words(name, words, min(words.rows, self.max_words or words.rows))

    def _require_words(self, name: str, vocabulary: Size, words: float) -> None:
        caps = {"its max_words": self.max_words, **word_cap(vocabulary)}
        require_enough(name, "topics", self.topics, words, caps, what="words to model")

    def _seconds(self, tokens: float) -> float:
        """About what one core takes to sample this many."""
        return tokens * (3.5e-8 + 7e-11 * self.topics if self.topics <= MOST_DENSE else 2.5e-7)

    def fit(self, job: Job) -> Json:
        vocabulary = job.inputs["vocabulary"]
        ids = np.flatnonzero(read_column(vocabulary.folder, "content"))[: self.max_words]
        self._require_words(job.name, Size().measured(vocabulary), len(ids))
        job.call("words", partial(write_words, ids=ids), vocabulary.folder)
        tokens = int(read_column(vocabulary.folder, "count")[ids].sum())
        text = vocabulary.info["words"]

        shards, listed = training_shards(job.inputs), job.inputs["corpus"].info["shards"]
        words = np.array([shard.words for shard in shards])
        per_word = np.array(
            [listed[s.index]["documents"] / listed[s.index]["words"] for s in shards]
        )
        sizes = footprint(words * (tokens / text), words * per_word, self.topics)
        partitions = self.partitions or _partitions(tokens, sizes.sum())
        count = partitions * ceil(sizes.sum() / (partitions * BLOCK_BYTES))
        groups = min(partitions, 2 ** ceil(log2(max(1, tokens / TASK_TOKENS))))
        sweeps, priors, earlier = self.iterations, {"alpha": self.alpha, "beta": self.beta}, None
        if reference := job.inputs.get(REFERENCE):
            earlier = EarlierTopics(reference, is_update(job))
            priors |= {key: reference.info[key] for key in self.optimize if key in reference.info}
        if is_update(job):
            compare_texts(job)
            sweeps = min(max(ceil(_UPDATE_SWEEPS * sweeps), _FEWEST_SWEEPS), sweeps)
        blocks = DocumentBlocks(
            job.scratch,
            vocabulary.folder,
            len(ids),
            self.topics,
            partitions,
            count,
            groups,
            self.seed,
            earlier,
        )
        job.releases_gil = True
        tiles, documents = job.shuffle("tile", blocks.write, cut_into_blocks(shards, sizes, count))

        # A document block also holds an int64 for every word, and a word block 6 bytes a count.
        share, starts = partitions / count, partitions * 8 * len(ids)
        size = share * sizes.sum() + starts + 6 * min(tokens / 4, len(ids) * self.topics)
        sampler = Sampler(
            job.scratch,
            partitions,
            blocks,
            sweeps,
            FIT_EVERY,
            priors["alpha"],
            priors["beta"],
            self.optimize,
            Demand(self._seconds(share * tokens), size, streamed=6 * share * tokens + starts),
        )
        job.map("count", partial(sampler.start, tiles), range(groups))
        tiles.folder.remove()
        results = rotate(job, sampler, [()] * sampler.rounds)
        losses = sampler.losses(results)
        return {
            **write_results(job, sampler.after(results), sum(documents)),
            "loss": loss_curve("negative log-likelihood of a token and its topic", "sweep", losses),
            "partitions": partitions,
            "account": Tally.of("words", tokens, stop_or_rare=text - tokens),
        }


def _partitions(tokens: float, size: float) -> int:
    """The default P, for a text of this many tokens and this `footprint`."""
    to_hold_all = 2 ** ceil(log2(max(1, size / BLOCK_BYTES)))
    return min(max(partitions_for(tokens, TILE_TOKENS), to_hold_all), MAX_PARTITIONS)
