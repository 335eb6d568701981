"""Probabilities by interpolated modified Kneser-Ney, from contexts that are laid out as a trie.

p(outcome | context) = share(context, outcome) + rest(context) p(outcome | shorter context)

A share is a discounted relative frequency, and the rest is the context's back-off weight.
"""

from typing import Any, NamedTuple

import numpy as np

from semdist.pipeline.ranges import run_indices

# Fills a context that ends early.
ABSENT = -1


class Trie(NamedTuple):
    """The contexts as nodes, level by level. Node 0 is the empty context, and has every outcome.

    nodes: int64, rising; parent node * size + the symbol that the node adds.
    starts: int64 (nodes + 1,), each node's span in `keys`. rests: float64, for each node.
    keys: int64, rising; node * size + outcome. shares: float64, for each key.
    size: above every symbol.
    """

    nodes: np.ndarray
    starts: np.ndarray
    rests: np.ndarray
    keys: np.ndarray
    shares: np.ndarray
    size: int

    def find(self, contexts: np.ndarray) -> np.ndarray:
        """int64 (k + 1, n): the nodes of the first 0 to k symbols of contexts (k, n), or -1."""
        found = np.full((len(contexts) + 1, contexts.shape[1]), -1, np.int64)
        found[0] = 0
        for level, symbols in enumerate(contexts):
            alive = np.flatnonzero((found[level] >= 0) & (symbols != ABSENT))
            wanted = found[level, alive] * self.size + symbols[alive]
            found[level + 1, alive] = _find(self.nodes, wanted)
        return found

    def probabilities(self, contexts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """float64 (n,), of outcomes (n,) after contexts (k, n)."""
        result = self.shares[outcomes]
        for nodes in self.find(contexts)[1:]:
            seen = np.flatnonzero(nodes >= 0)
            indices = _find(self.keys, nodes[seen] * self.size + outcomes[seen])
            result[seen] *= self.rests[nodes[seen]]
            result[seen] += np.where(indices >= 0, self.shares[indices], 0)
        return result

    def mixtures(self, contexts: np.ndarray) -> tuple[Any, Any]:
        """Each context's distribution as a weighted sum of nodes' shares: `weights @ shares`.

        Returns weights (n, distinct nodes) and shares (distinct nodes, outcomes), both sparse.
        """
        from scipy.sparse import csr_array

        found = self.find(contexts).T
        seen = found >= 0
        rests = np.where(seen, self.rests[found], 1)
        weights = np.ones(found.shape)
        weights[:, :-1] = np.cumprod(rests[:, :0:-1], axis=1)[:, ::-1]
        nodes, columns = np.unique(found[seen], return_inverse=True)
        starts = np.append(0, np.cumsum(seen.sum(axis=1)))
        mixed = csr_array((weights[seen], columns, starts), (len(found), len(nodes)))
        return mixed, self._shares(nodes)

    def distributions(self, contexts: np.ndarray) -> np.ndarray:
        """float64 (n, outcomes), after contexts (k, n)."""
        weights, shares = self.mixtures(contexts)
        return (weights @ shares).toarray()

    def _shares(self, nodes: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        firsts = self.starts[nodes]
        lengths = self.starts[nodes + 1] - firsts
        starts = np.append(0, np.cumsum(lengths))
        indices = run_indices(firsts, lengths)
        outcomes = self.keys[indices] - np.repeat(nodes * self.size, lengths)
        return csr_array((self.shares[indices], outcomes, starts), (len(nodes), self.starts[1]))


def _find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among rising keys, or -1."""
    # In order, the searches share their way through the file.
    order = np.argsort(wanted)
    indices = np.empty(len(wanted), np.int64)
    indices[order] = np.minimum(np.searchsorted(keys, wanted[order]), len(keys) - 1)
    return np.where(keys[indices] == wanted, indices, -1)
