"""Drawing LDA's first topics from an earlier model."""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.random import bits, unit

u64 = np.uint64


@kernel()
def draw_topics(
    topics: np.ndarray,
    mixture_of: np.ndarray,
    mixtures: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    words: np.ndarray,
    floor: np.ndarray,
    key: np.uint64,
) -> None:
    """Fill `topics[firsts[w] : stops[w]]` for each row w of `words`, with chances in proportion to

        (words[w, k] - floor[k]) mixtures[mixture_of[token], k].

    A word that is nowhere above the floor follows its token's mixture alone. Mixtures are positive.
    """
    count = len(floor)
    labels = np.empty(count, np.uint16)
    weights, sums = np.empty(count, np.float32), np.empty(count, np.float32)
    for word in range(len(words)):
        used = 0
        for k in range(count):
            labels[u64(used)], weights[u64(used)] = k, words[word, k] - floor[k]
            used += words[word, k] > floor[k]
        if not used:
            used, labels[:], weights[:] = count, np.arange(count), 1
        last = -1
        for token in range(firsts[word], stops[word]):
            if mixture_of[u64(token)] != last:
                last, total = mixture_of[u64(token)], np.float32(0)
                for entry in range(used):
                    total += weights[u64(entry)] * mixtures[u64(last), labels[u64(entry)]]
                    sums[u64(entry)] = total
            target, below = unit(bits(key, token)) * sums[used - 1], 0
            for entry in range(used - 1):
                below += sums[u64(entry)] <= target
            topics[u64(token)] = labels[u64(below)]
