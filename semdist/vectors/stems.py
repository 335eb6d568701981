"""Families of English words, which share a stem (Porter, 1980)."""

from collections.abc import Iterable

import numpy as np

from semdist.store.matrix import Rows


def can_stem(language: str) -> bool:
    return language.lower().partition("-")[0] == "en"


def stem_families(words: Iterable[str]) -> np.ndarray:
    """The number of each word's family, counted in the order of their first words."""
    from gensim.parsing.porter import PorterStemmer

    stem, numbers = PorterStemmer().stem, dict[str, int]()
    return np.array([numbers.setdefault(stem(word), len(numbers)) for word in words], np.int32)


def family_means(families: np.ndarray, counts: np.ndarray) -> Rows:
    """Sparse (families, words): each word's share in its family's mean, by its count's root."""
    from scipy.sparse import csr_array

    roots = np.sqrt(np.maximum(counts, 1))
    shares = roots / np.bincount(families, roots)[families]
    return csr_array((shares, (families, np.arange(len(families)))))
