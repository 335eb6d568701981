"""Makes a corpus several times the size of `data/enwiki`, whose vocabulary keeps growing.

    python -m benchmarks.enlarge FOLDER [--times 10] [--seed 0]

The first copy is the real text. Each other copy keeps the punctuation and the most frequent words,
and respells every other word as one that a new sample of text might have had in its place. So
frequencies follow Zipf's law, the vocabulary Heaps' law, and new pairs of words keep appearing. The
meanings of rarer words are lost, so this corpus measures costs, and not quality.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import DATA

KEPT_WORDS = 1000
# Above this, a word's count is taken for its rate. Below, rates follow a power law.
TAIL_COUNT = 20
SYLLABLES = np.array([c + v for c in "bdfgklmnprstvz" for v in "aeiou"])
CHUNK = r"(?s)^(?P<before>[^\pL\pN]*)(?P<word>.*?)(?P<after>[^\pL\pN]*)$"


def new_ranks(counts, rng):
    """For words in order of falling count, the rank in the whole language of a stand-in for each.

    If rates follow a power law, a word seen c times has a rate drawn from Gamma(c - a), where a is
    Heaps' exponent: the share of words seen once. Most words seen once so rank past all known ones.
    """
    exponent = np.mean(counts == 1)
    rates = np.maximum(rng.gamma(counts - exponent), 1e-15)
    distinct, ties = np.unique(counts, return_counts=True)
    at_least = np.cumsum(ties[::-1])[::-1]
    head = np.interp(rates, distinct - 0.5, at_least)
    tail = np.interp(TAIL_COUNT, distinct - 0.5, at_least) * (rates / TAIL_COUNT) ** -exponent
    ranks = np.maximum(np.where(rates < TAIL_COUNT, tail, head), KEPT_WORDS).astype(np.int64)
    ranks[:KEPT_WORDS] = np.arange(len(ranks[:KEPT_WORDS]))
    return ranks


def spell(ranks, words):
    """The real word of each rank, or past the last one, the rank's digits written as syllables."""
    base, syllables = len(SYLLABLES), []
    rest = ranks
    while rest.any():
        syllables.append(pa.array(np.where(rest > 0, SYLLABLES[rest % base], "")))
        rest = rest // base
    coined = pc.binary_join_element_wise(*syllables, "")
    return pc.if_else(ranks < len(words), words.take(np.minimum(ranks, len(words) - 1)), coined)


def enlarge(sources, folder, times, seed):
    """Write `times` copies of Parquet files with the columns id, title and text."""
    tables = [pq.read_table(source).combine_chunks() for source in sources]
    texts = [
        pc.split_pattern(pc.replace_substring(table["text"].chunk(0), "\n", " \n "), " ")
        for table in tables
    ]
    encoded = pa.chunked_array([text.flatten() for text in texts]).dictionary_encode()
    chunks = encoded.chunk(encoded.num_chunks - 1).dictionary
    uses = sum(np.bincount(part.indices, minlength=len(chunks)) for part in encoded.chunks)
    before, written, after = pc.extract_regex(chunks, CHUNK).flatten()
    capital = pc.match_substring_regex(written, r"^\p{Lu}")
    lowered = pc.utf8_lower(written).dictionary_encode()
    counts = np.bincount(lowered.indices, uses)
    # Punctuation alone has the empty word, which must stay empty.
    counts[pc.equal(lowered.dictionary, "").to_numpy(zero_copy_only=False)] = uses.sum()
    order = np.argsort(-counts, kind="stable")
    words, rank_of = lowered.dictionary.take(order), np.argsort(order)[lowered.indices]

    folder.mkdir(parents=True, exist_ok=True)
    for copy in range(times):
        respelt = chunks
        if copy:
            ranks = new_ranks(counts[order], np.random.default_rng([seed, copy]))
            new = spell(ranks, words).take(rank_of)
            new = pc.if_else(capital, pc.utf8_capitalize(new), new)
            new = pc.if_else(rank_of < KEPT_WORDS, written, new)
            respelt = pc.binary_join_element_wise(before, new, after, "")
        for index, (table, text, part) in enumerate(
            zip(tables, texts, encoded.chunks, strict=True)
        ):
            lists = pa.ListArray.from_arrays(text.offsets, respelt.take(part.indices))
            joined = pc.replace_substring(pc.binary_join(lists, " "), " \n ", "\n")
            ids = pc.binary_join_element_wise(table["id"], str(copy), "-")
            copied = pa.table({"id": ids, "title": table["title"], "text": joined})
            pq.write_table(copied, folder / f"copy-{copy:02}-{index}.parquet", row_group_size=500)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    enlarge(sorted((DATA / "enwiki").glob("*.parquet")), args.folder, args.times, args.seed)


if __name__ == "__main__":
    main()
