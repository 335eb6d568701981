"""Reading against gensim, on the same files and the same core, and on one worker against two.

    python -m benchmarks.reading [--copies 8] [--repeats 2]

The dumps are the pages of enwiki-2022, `copies` times over, as one bz2 stream and as one for every
100 pages. The text is part 0 of data/enwiki. The treebanks are data/trees, as they are and in other
shapes. semdist's time is a whole build of the corpus on warm workers: from hashing the file to
stored shards. gensim's is to yield every token, and to store nothing: by `WikiCorpus` without a
dictionary, and by `simple_preprocess` on each line. But for the last ratio every process is held to
one core, which needs Linux. Each time is the best of `repeats`. Exits 1 if a target is missed.
"""

import argparse
import bz2
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from gensim.corpora import WikiCorpus
from gensim.utils import simple_preprocess

from benchmarks.harness import DATA
from benchmarks.peers import timed
from semdist.builds.graph import build_graph
from semdist.builds.progress import Display
from semdist.builds.run import Runner
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.recipe import load_recipe

TARGETS = {"dump": 5, "multistream dump": 5, "text": 3, "two workers": 1.7}


def write_inputs(folder, copies):
    xml = bz2.decompress((DATA / "dumps/enwiki-2022.xml.bz2").read_bytes())
    start, end = xml.index(b"<page>"), xml.rindex(b"</mediawiki>")
    dump, streams, text = folder / "dump.xml.bz2", folder / "streams.xml.bz2", folder / "text.txt"
    dump.write_bytes(bz2.compress(xml[:start] + xml[start:end] * copies + xml[end:]))
    pages = [b"<page>" + page for page in xml[start:end].split(b"<page>")[1:]]
    packed = [bz2.compress(b"".join(pages[at : at + 100])) for at in range(0, len(pages), 100)]
    streams.write_bytes(
        b"".join([bz2.compress(xml[:start]), *packed * copies, bz2.compress(xml[end:])])
    )
    articles = pq.read_table(DATA / "enwiki/part-0.parquet")["text"].to_pylist()
    text.write_text("\n\n".join(articles), encoding="utf-8")
    return dump, streams, text


def write_treebanks(folder):
    """Each treebank's path, by its name in the output."""
    craft, gum, ewt = (
        "\n".join(path.read_text("utf-8") for path in sorted((DATA / "trees").glob(pattern)))
        for pattern in ("craft/*", "gum/*", "ewt/*.conllu")
    )
    trees = [f"(S1{line[1:]}\n" for line in craft.split("\n") if line]
    (folder / "stories").mkdir()
    for at in range(0, len(trees), 20):
        (folder / f"stories/{at}.mrg").write_text("".join(trees[at : at + 20]), "utf-8")
    lists = (f"10 s{n // 20}_{n}\n" + f"-99.5\n{tree}" * 10 for n, tree in enumerate(trees[::3]))
    files = {
        "trees, one a line": craft,
        "trees, indented": gum * 5,
        "trees, 10-best lists": "".join(lists),
        "CoNLL-U": ewt * 10,
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return {name: folder / name for name in files} | {
        "trees, 97 files": DATA / "trees/craft",
        "trees, 20 to a file": folder / "stories",
    }


def ours(executor, path):
    with tempfile.TemporaryDirectory() as folder, Display() as display:
        recipe = Path(folder, "recipe.toml")
        recipe.write_text(f'[corpus]\npaths = ["{path}"]')
        graph = build_graph(load_recipe(recipe))
        graph.prepare()
        with display.stage("corpus") as bar:
            outcome = Runner(graph.store, executor).run("corpus", graph.stages["corpus"], {}, bar)
        return sum(shard["words"] for shard in outcome.artifact.info["shards"])


def wiki_corpus(path):
    return sum(map(len, WikiCorpus(str(path), processes=1, dictionary={}).get_texts()))


def preprocess(path):
    with path.open(encoding="utf-8") as lines:
        return sum(len(simple_preprocess(line)) for line in lines)


def best(repeats, runs):
    """Each run's least seconds. They take turns, so that a slow spell falls on all of them."""
    seconds, words = dict.fromkeys(runs, float("inf")), {}
    for _ in range(repeats):
        for name, run in runs.items():
            taken, words[name] = timed(run)
            seconds[name] = min(seconds[name], taken)
    for name, taken in seconds.items():
        print(f"{name:<28}{taken:7.2f} s {words[name] / taken / 1e6:6.2f}M words/s", flush=True)
    return list(seconds.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--copies", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    measure, cores = partial(best, options.repeats), os.sched_getaffinity(0)
    warming = DATA / "dumps"
    with tempfile.TemporaryDirectory() as folder:
        dump, streams, text = write_inputs(Path(folder), options.copies)
        treebanks = write_treebanks(Path(folder))
        os.sched_setaffinity(0, {min(cores)})
        with connect(ClusterOptions(workers=1)) as one:
            ours(one, warming / "enwiki-*")
            seconds = measure(
                {
                    "dump, WikiCorpus": partial(wiki_corpus, dump),
                    "dump, semdist": partial(ours, one, dump),
                    "multistream dump, semdist": partial(ours, one, streams),
                    "text, simple_preprocess": partial(preprocess, text),
                    "text, semdist": partial(ours, one, text),
                }
            )
            for warm in DATA / "trees/gum", DATA / "trees/ewt":
                ours(one, warm)
            measure({name: partial(ours, one, path) for name, path in treebanks.items()})
        # The process from which workers are forked outlives its cluster, and was held too.
        for process in psutil.Process(), *psutil.Process().children(recursive=True):
            process.cpu_affinity(sorted(cores))
        with connect(ClusterOptions(workers=1)) as one, connect(ClusterOptions(workers=2)) as two:
            for executor in one, two:
                ours(executor, warming / "enwiki-*")
            alone, shared = measure(
                {
                    "dump, one worker": partial(ours, one, dump),
                    "dump, two workers": partial(ours, two, dump),
                }
            )
    peer, single, multiple, text_peer, plain = seconds
    ratios = peer / single, peer / multiple, text_peer / plain, alone / shared
    for (name, target), ratio in zip(TARGETS.items(), ratios, strict=True):
        print(f"{name}: {ratio:.2f} times as fast; the target is {target}")
    return int(any(r < target for r, target in zip(ratios, TARGETS.values(), strict=True)))


if __name__ == "__main__":
    sys.exit(main())
