"""Each topic's share of each group of documents, with its interval."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, logit, stdtrit

from semdist.corpus.documents import TrainingDocuments
from semdist.corpus.fields import free_name
from semdist.corpus.groups import Edge, Grouping, labels, merged
from semdist.errors import SemdistError
from semdist.store.matrix import Matrix

MAX_ROWS = 5_000_000


def prevalence(
    mixtures: Matrix,
    words: np.ndarray,
    documents: TrainingDocuments,
    by: str,
    edges: Sequence[Edge],
) -> pd.DataFrame:
    """See `TopicSpace.prevalence`. words: each document's weight."""
    grouping, topics = Grouping.of(documents.catalog, by, edges), mixtures.columns
    groups = merged(map(grouping.count, documents.shards))
    if len(groups) * topics > MAX_ROWS:
        raise SemdistError(
            f"by = {by!r} has {len(groups):,} values, which for {topics:,} topics is more than "
            f"{MAX_ROWS:,} rows. Pass `edges` to make periods of them, or choose another field."
        )
    numbers = np.concatenate([grouping.numbers(shard, groups) for shard in documents.shards])
    # With w for the words and x for the shares, the sums of w x, w² x and w² x².
    sums = np.zeros((3, len(groups), topics))
    for start, block in mixtures.blocks():
        own, x = slice(start, start + len(block)), block.astype(np.float64)
        cells = words[own].astype(float), (numbers[own], np.arange(len(x)))
        weights = csr_array(cells, shape=(len(groups), len(x)))
        sums += [weights @ x, weights.power(2) @ x, weights.power(2) @ x**2]
    counts, total, squares = (
        np.bincount(numbers, weights, len(groups))[:, None]
        for weights in (words > 0, words, words.astype(float) ** 2)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        share = sums[0] / total
        spread = (sums[2] - 2 * share * sums[1] + share**2 * squares).clip(0)
        # Documents of unequal length are worth fewer (Kish, 1965).
        worth = np.where(counts > 1, total**2 / squares, np.nan)
        error = np.sqrt(spread * worth / (worth - 1)) / total
        # On the scale of log odds, the interval stays between 0 and 1.
        reach = stdtrit((worth - 1).clip(1), 0.975) * error / (share * (1 - share))
        low, high = expit(logit(share) - reach), expit(logit(share) + reach)
    columns = {
        "topic": np.tile(np.arange(topics), len(groups)),
        "share": share.ravel(),
        "low": low.ravel(),
        "high": high.ravel(),
        "documents": np.repeat(counts.astype(int), topics),
    }
    name = free_name(grouping.field.column, columns)
    return pd.DataFrame({name: labels(groups, edges).repeat(topics).array, **columns})
