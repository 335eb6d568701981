"""The tokens and counts of collapsed Gibbs sampling for LDA (Griffiths and Steyvers, 2004).

Tokens are sorted by word: word w has the range starts[w] to starts[w + 1] of `documents` (uint32,
rising) and `topics` (uint16). The words' counts are sparse rows: word w has the range bounds[w] to
bounds[w + 1] of `labels` (the topics that it has, uint16) and `counts` (int32).

`lda_dense` and `lda_sparse` draw each token's topic from the same distribution,

    p(k) ∝ (n_dk + alpha_k) q_k,   q_k = (n_wk + beta) / (n_k + all_beta),

and differ in how they hold the documents' counts n_dk.
"""

import math

import numpy as np

from semdist.kernels.compiling import kernel

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]

# `log_rising` looks up the terms of counts below this.
_TABULATED = 32
u64 = np.uint64


@kernel()
def group_by_word(words: np.ndarray, cuts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort tokens by word. Returns `documents` and `starts`.

    words: int32 (tokens,), below `size`. cuts: int64 (n + 1,), the documents' bounds in `words`.
    """
    starts = np.zeros(size + 2, np.int64)
    for word in words:
        starts[word + 2] += 1
    for word in range(size):
        starts[word + 2] += starts[word + 1]
    documents = np.empty(len(words), np.uint32)
    for document in range(len(cuts) - 1):
        for token in range(cuts[document], cuts[document + 1]):
            documents[starts[words[token] + 1]] = document
            starts[words[token] + 1] += 1
    return documents, starts[:-1]


@kernel()
def group_by_document(documents: np.ndarray, topics: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The tokens' topics, sorted by document, so that `cuts` are the documents' bounds."""
    ends, grouped = cuts.copy(), np.empty(len(topics), np.uint16)
    for token, document in enumerate(documents):
        grouped[u64(ends[document])] = topics[token]
        ends[document] += 1
    return grouped


@kernel()
def count_topics(starts: np.ndarray, topics: np.ndarray, count: int) -> Sparse:
    """A sparse row of the counts of `count` topics for each range of tokens between `starts`."""
    bounds = np.zeros(len(starts), np.int64)
    labels, counts = np.empty(len(topics) + 1, np.uint16), np.empty(len(topics) + 1, np.int32)
    row = np.zeros(count, np.int32)
    for index in range(len(starts) - 1):
        own = topics[starts[index] : starts[index + 1]]
        for k in own:
            row[k] += 1
        bounds[index + 1] = pack(row, own, labels, counts, bounds[index])
    return bounds, labels[: bounds[-1]], counts[: bounds[-1]]


@kernel(inline="always")
def pack(
    row: np.ndarray, topics: np.ndarray, labels: np.ndarray, counts: np.ndarray, end: int
) -> int:
    """Move these topics' counts from a dense row to the `end` of sparse ones; return the new end.

    It may write one entry past that, since a branch would mispredict.
    """
    for k in topics:
        labels[u64(end)], counts[u64(end)] = k, row[k]
        end += row[k] > 0
        row[k] = 0
    return end


@kernel()
def empty_rows(words: Sparse, tokens: int, count: int) -> Sparse:
    """Room for the words' counts of `count` topics, once so many tokens have moved."""
    bounds, labels, _ = words
    capacity = min(len(labels) + tokens, (len(bounds) - 1) * count) + 1
    return (
        np.zeros(len(bounds), np.int64),
        np.empty(capacity, np.uint16),
        np.empty(capacity, np.int32),
    )


@kernel(inline="always")
def write_word(word: int, old: Sparse, row: np.ndarray, drawn: np.ndarray, new: Sparse) -> None:
    """Append a word's counts to `new`: its `old` ones if no topic was `drawn`, or else `row`.

    row: its dense counts, which are left as zeros.
    """
    (bounds, labels, counts), (new_bounds, new_labels, new_counts) = old, new
    end = new_bounds[word]
    if not len(drawn):
        for entry in range(bounds[word], bounds[word + 1]):
            new_labels[u64(end)], new_counts[u64(end)] = labels[u64(entry)], counts[u64(entry)]
            end += 1
    elif len(drawn) > len(row):
        end = pack(row, range(len(row)), new_labels, new_counts, end)
    else:
        end = pack(row, labels[bounds[word] : bounds[word + 1]], new_labels, new_counts, end)
        end = pack(row, drawn, new_labels, new_counts, end)
    new_bounds[word + 1] = end


@kernel()
def cooccurrences(firsts: np.ndarray, stops: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """For each row of up to 16 words, how many documents hold each pair.

    firsts, stops: (rows, words), each word's range of `documents`.
    Returns (rows, words, words), in which only the lower triangles and the diagonals are filled.
    """
    rows, words = firsts.shape
    together = np.zeros((rows, words, words), np.int32)
    # For each document, a bit for each word of the row that it holds.
    holds = np.zeros(documents.max() + 1 if len(documents) else 0, np.uint16)
    for row in range(rows):
        for word in range(words):
            for document in documents[firsts[row, word] : stops[row, word]]:
                if not holds[document] >> word:
                    holds[document] |= 1 << word
                    for other in range(word + 1):
                        together[row, word, other] += holds[document] >> other & 1
        for word in range(words):
            for document in documents[firsts[row, word] : stops[row, word]]:
                holds[document] = 0
    return together


@kernel()
def log_rising(labels: np.ndarray, counts: np.ndarray, priors: np.ndarray) -> float:
    """Σ log Γ(n + priors[k]) - log Γ(priors[k]), over two matrices: the k and the n."""
    small = np.zeros((_TABULATED, len(priors)))
    for n in range(1, _TABULATED):
        for k, prior in enumerate(priors):
            is_known = k and prior == priors[k - 1]
            small[n, k] = small[n, k - 1] if is_known else small[n - 1, k] + math.log(prior + n - 1)
    total = 0.0
    for row in range(len(counts)):
        for column in range(counts.shape[1]):
            k, n = labels[row, column], counts[row, column]
            if n < _TABULATED:
                total += small[n, k]
            else:
                total += math.lgamma(priors[k] + n) - math.lgamma(priors[k])
    return total
