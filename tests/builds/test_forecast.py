import bz2
import gzip
import json
import pickle
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, product

import psutil
import pyarrow.parquet as pq
import pytest

from semdist.builds.forecast import forecast
from semdist.builds.graph import build_graph
from semdist.builds.plan import plan
from semdist.builds.progress import Display
from semdist.builds.run import Runner
from semdist.cli.planning import show
from semdist.cluster.client import capacity
from semdist.cluster.options import ClusterOptions
from semdist.errors import SemdistError
from semdist.pipeline.cost import Capacity, Cost, Size, amount, duration, require_memory
from semdist.pipeline.stage import Stage
from semdist.recipe import load_recipe
from semdist.spaces.trained.skipgram import SkipGram
from semdist.store.store import Store
from tests import harness
from tests.servers import free_port
from tests.support import write_planted

MODELS = """
[counts.near]
[spaces.simple]
model = "explicit"
counts = "near"
weighting = "ratio"
contexts = 2000
[spaces.svd]
model = "svd"
counts = "near"
dimensions = 20
[composed.sentences]
space = "svd"
units = "sentences"
"""


def foretold(folder, paths, tables="", workers=2, memory=4e9):
    (path := folder / "recipe.toml").write_text(f"[corpus]\npaths = ['{paths}']\n{tables}")
    graph = build_graph(load_recipe(path), download=False)
    return forecast(graph, plan(graph), Capacity(workers, memory))


@pytest.fixture(scope="module")
def articles(shared):
    rows = pq.ParquetFile(shared / "data/enwiki/part-0.parquet").iter_batches(200)
    return next(islice(rows, 1))


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl.bz2", "a.parquet"])
def test_words_are_guessed_from_a_files_start(tmp_path, articles, name):
    texts = articles["text"].to_pylist()
    if name == "a.parquet":
        with pq.ParquetWriter(tmp_path / name, articles.schema, compression="zstd") as writer:
            writer.write(articles)
    else:
        # What stands beside the text must not be taken for words.
        rows = (json.dumps({"text": text, "html": text[::-1]}) for text in texts)
        data = ("\n".join(rows) if "jsonl" in name else "\n\n".join(texts)).encode()
        pack = {"gz": lambda b: gzip.compress(b, 1), "bz2": lambda b: bz2.compress(b, 1)}
        (tmp_path / name).write_bytes(pack.get(name.rpartition(".")[2], bytes)(data))
    words = sum(len(text.split()) for text in texts)
    assert words > 400_000
    assert foretold(tmp_path, name).words == pytest.approx(words, rel=0.3)
    assert not (tmp_path / "store").exists()


def test_sizes_are_within_a_factor_of_two_of_a_real_build(tmp_path, articles, serial):
    (tmp_path / "a.txt").write_text("\n\n".join(articles["text"].to_pylist()))
    ahead = foretold(tmp_path, "a.txt", MODELS)
    recipe = tmp_path / "recipe.toml"
    built = harness.build(recipe, recipe.read_text(), serial)[0]
    ratios = {"words": ahead.costs["vocabulary"].size.rows / len(built.space("svd").words)}
    ratios["cells"] = ahead.costs["counts.near"].size.cells / built.counts("near").matrix.nnz
    for name in "spaces.simple", "spaces.svd", "composed.sentences":
        files = built.artifact(name).manifest["files"].values()
        ratios[name] = ahead.costs[name].stored / sum(file["bytes"] for file in files)
    assert {name: ratio for name, ratio in ratios.items() if not 0.5 < ratio < 2} == {}


def test_what_is_stored_costs_nothing_and_is_known_exactly(tmp_path, build):
    write_planted(tmp_path)
    words = len(build("[corpus]\npaths = ['corpus']\n[counts.near]").counts("near").words)
    ahead = foretold(tmp_path, "corpus", "[counts.near]\n[spaces.s]\nmodel = 'skipgram'")
    assert list(ahead.costs) == ["spaces.s"]
    assert ahead.costs["spaces.s"].stored == 2 * 4 * 300 * words


@pytest.fixture(scope="module")
def wikipedia(shared, tmp_path_factory):
    tables = MODELS + "[spaces.c]\nmodel = 'cbow'\n[spaces.s]\nmodel = 'skipgram'"
    return foretold(tmp_path_factory.mktemp("wikipedia"), shared / "data/enwiki", tables)


def test_the_size_of_65m_words_is_foreseen(wikipedia):
    assert wikipedia.words == pytest.approx(65.2e6, rel=0.1)
    assert wikipedia.costs["vocabulary"].size.rows == pytest.approx(179_736, rel=0.3)
    assert wikipedia.costs["counts.near"].size.cells == pytest.approx(77.9e6, rel=0.2)


def test_a_model_too_large_for_a_worker_is_only_warned_of_before_its_words_are_counted(
    tmp_path, shared
):
    tables = "[spaces.s]\nmodel = 'skipgram'\ndimensions = 20_000"
    ahead = replace(foretold(tmp_path, shared / "data/enwiki", tables), room=1e15)
    (warning,) = ahead.check()
    assert re.search(r"will stop: \[spaces.s\] needs .* or --workers, .* dimensions", warning)
    assert replace(ahead, capacity=Capacity(32, 4e9)).check() == []


@pytest.fixture(scope="module")
def counted(tmp_path_factory, serial):
    """A folder whose store knows a text of 30,000 words, each of which occurs twice."""
    folder = tmp_path_factory.mktemp("counted")
    words = ["".join(letters) for letters in islice(product("bdfgklmnprstvz", repeat=4), 30_000)]
    lines = (" ".join(words[start : start + 20]) for start in range(0, len(words), 20))
    (folder / "a.txt").write_text("\n\n".join(f"{line} {line}" for line in lines))
    harness.build(folder / "recipe.toml", f"[corpus]\npaths = ['a.txt']\n{EVERY_WORD}", serial)
    return folder


EVERY_WORD = "[vocabulary]\nmin_count = 1\n"
SPACE = "[counts.w]\n[spaces.s]\nmodel = "
PPMI = SPACE + "'explicit'\ncounts = 'w'\n"
LSTM = "[language_models.l]\nmodel = 'lstm'\nmin_count = 1\n"
SEMANTIC = """
[language_models.t]
model = "ngram"
min_count = 1
[language_models.m]
model = "semantic"
ngram = "t"
space = "s"
"""


@pytest.mark.parametrize(
    ("tables", "remedy"),
    [
        (SPACE + "'skipgram'\ndimensions = 3000\npartitions = 2", "partitions above 2"),
        (SPACE + "'skipgram'\ndimensions = 1400\npartitions = 1", "partitions above 1"),
        (LSTM + "max_words = 32_000\ndimensions = 1024", "max_words or dimensions"),
    ],
)
def test_what_is_known_to_kill_a_worker_of_1gb_is_refused(counted, tables, remedy):
    ahead = foretold(counted, "a.txt", EVERY_WORD + tables, 1, 1e9)
    with pytest.raises(SemdistError, match=f"needs at least .* Raise --memory, or .*{remedy}"):
        ahead.check()


def test_each_worker_needs_room_for_its_share_of_the_blocks():
    """Skip-gram on 300,000 words finishes on two workers of 1 GB, in 16 blocks."""
    text = {"vocabulary": Size(words=3e6, rows=300_000)}
    require_memory("spaces.s", SkipGram(partitions=16).estimate(text), Capacity(2, 1e9))
    costs = SkipGram(dimensions=700, partitions=16).estimate(text)
    with pytest.raises(SemdistError, match=r"at least 1.1 GB .* Raise --memory or --workers"):
        require_memory("spaces.s", costs, Capacity(2, 1e9))
    with pytest.raises(SemdistError, match=r"at least 1,090 MB .* has 1,080 MB"):
        require_memory("spaces.s", costs, Capacity(2, 1.08e9))
    require_memory("spaces.s", costs, Capacity(4, 1e9))


def test_smaller_blocks_let_a_model_through():
    text = {"vocabulary": Size(words=1.32e6, rows=264_000)}
    assert SkipGram(partitions=2).estimate(text).least_memory(2) > 1e9
    assert SkipGram(partitions=16).estimate(text).least_memory(2) < 1e9


def test_a_run_stops_as_its_words_are_counted_and_before_any_model_starts(
    tmp_path, serial, monkeypatch
):
    write_planted(tmp_path, files=1)
    monkeypatch.setattr(serial, "memory", lambda: 3e8)
    text = f"[corpus]\npaths = ['corpus']\n{SPACE}'skipgram'\ndimensions = 5\nvectors = 'sum'"
    with pytest.raises(SemdistError, match=r"^\[spaces.s\] needs at least"):
        harness.build(tmp_path / "recipe.toml", text, serial)
    steps = plan(build_graph(load_recipe(tmp_path / "recipe.toml")))
    assert [step.name for step in steps if step.artifact][-1] == "vocabulary"


def test_a_size_that_is_called_exact_is_that_of_the_result(tmp_path, build):
    write_planted(tmp_path, files=1)
    corpus = "[corpus]\npaths = ['corpus']\n"
    build(corpus)
    options = "", "positions = 'each'", "context = 'sentence'", "context_words = ['owl', 'zz']"
    options += "context = 'document'", "sample = 1e-3\npositions = 'sides'"
    tables = "".join(f"[counts.c{n}]\n{option}\n" for n, option in enumerate(options))
    sizes = {name: cost.size for name, cost in foretold(tmp_path, "corpus", tables).costs.items()}
    built = build(corpus + tables)
    assert [name for name, size in sizes.items() if not size.exact] == ["counts.c4"]
    for name, size in sizes.items():
        assert not size.exact or [size.rows, size.columns] == built.artifact(name).info["shape"]


def test_what_a_worker_can_spill_is_not_refused_but_warned_of(counted, capsys):
    tables = SPACE + "'skipgram'\ndimensions = 3000\npartitions = 8"
    foretold(counted, "a.txt", EVERY_WORD + tables)
    for memory, warned in ("1GB", True), ("3GB", False):
        show(counted / "recipe.toml", workers=1, memory=memory)
        assert ("[spaces.s] may not fit" in capsys.readouterr().out) == warned


def test_a_language_model_has_words_of_its_own(counted):
    tables = f"[vocabulary]\nmax_size = 10\n{LSTM}max_words = 3000"
    assert foretold(counted, "a.txt", tables).costs["language_models.l"].size.rows == 3000


@pytest.mark.parametrize(
    ("held_out", "tuned", "cells"),
    [("", False, 0), ("test = 100", False, 3000 * 2000), ("dev = 100", True, 3000 * 2000)],
)
def test_a_semantic_model_costs_what_its_held_out_text_calls_for(counted, held_out, tuned, cells):
    ngram = SEMANTIC.replace("min_count = 1", "min_count = 1\nmax_words = 3000")
    tables = f"held_out = {{{held_out}}}\n{EVERY_WORD}{PPMI}contexts = 2000{ngram}"
    cost = foretold(counted, "a.txt", tables).costs["language_models.m"]
    assert (cost.seconds > 0, cost.held) == (tuned, 4 * cells)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("held_out = {dev = 40_000, test = 20_000}", "takes all 60,000 words"),
        (f"{EVERY_WORD}{SPACE}'cbow'\ndimensions = 30_001", r"the 30,000 words .* add text\.$"),
        (f"{EVERY_WORD}{SPACE}'nmf'\ncounts = 'w'\ndimensions = 40_000", "Lower dimensions, or"),
        (f"{EVERY_WORD}{SPACE}'svd'\ncounts = 'w'\ndimensions = 30_001", r"30,000 .* add text\.$"),
        (f"{EVERY_WORD}{PPMI}[spaces.t]\nmodel = 'stemmed'\nspace = 's'", "limit is 4,096"),
        (f"{EVERY_WORD}[counts.w]\nwindow = 2000\npositions = 'each'", "120,000,000 contexts"),
    ],
)
def test_a_limit_is_refused_once_the_sizes_are_known_and_warned_of_before(
    counted, tmp_path, tables, message
):
    with pytest.raises(SemdistError, match=message):
        foretold(counted, "a.txt", tables).check()
    warnings = foretold(tmp_path, counted / "a.txt", tables).check()
    assert any(re.search(message, warning) for warning in warnings)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[counts.w]\ncontext = 'dependency'", "no dependency joins"),
        (PPMI.replace("]", "]\ncontext = 'document'", 1) + "contexts = 9", "chooses among words"),
        (f"{EVERY_WORD}max_size = 100\n{SPACE}'cbow'", r"the 100 words .* raise .* max_size\.$"),
        (f"{EVERY_WORD}{SPACE}'lda'\ntopics = 500\nmax_words = 100", r"raise its max_words\.$"),
        (f"{EVERY_WORD}{SPACE}'svd'\ncounts = 'w'\ncontexts = 100", "raise its `contexts`"),
        (f"{SPACE}'glove'\ncounts = 'x'\n[counts.x]\npositions = 'sides'", "words with words"),
    ],
)
def test_what_the_recipe_alone_decides_is_refused_before_the_corpus_is_read(
    counted, tmp_path, tables, message
):
    with pytest.raises(SemdistError, match=message):
        foretold(tmp_path, counted / "a.txt", tables).check()


@pytest.mark.parametrize(
    "tables",
    [
        PPMI + SEMANTIC,
        # Its blocks depend on how many pairs of words the counts have.
        SPACE + "'glove'\ncounts = 'w'\ndimensions = 1400",
        # Every word occurs twice, which the vocabulary's size does not tell.
        LSTM.replace("min_count = 1", "min_count = 3") + "max_words = 30_000\ndimensions = 1024",
    ],
)
def test_a_size_that_the_vocabulary_leaves_open_is_only_warned_of(counted, tables):
    warnings = foretold(counted, "a.txt", EVERY_WORD + tables, 1, 7e8).check()
    assert any("will stop: [" in warning for warning in warnings)


def test_held_out_files_are_no_training_text(counted, tmp_path):
    (tmp_path / "b.txt").write_text("The owl flew.\n" * 100)
    stored, fresh = counted, tmp_path
    for folder in stored, fresh:
        ahead = foretold(folder, tmp_path / "b.txt", f"held_out = {{test = '{counted}/a.txt'}}")
        assert ahead.costs["vocabulary"].size.words == pytest.approx(300, rel=0.2)


def test_a_dull_start_does_not_refuse_a_text_for_too_few_words(counted, tmp_path):
    text = "the owl flew\n" * 150_000 + (counted / "a.txt").read_text()
    (tmp_path / "b.txt").write_text(text)
    ahead = foretold(tmp_path, "b.txt", f"{EVERY_WORD}{SPACE}'cbow'")
    assert ahead.costs["vocabulary"].size.rows < 10
    ahead.check()


def test_imported_vectors_have_their_files_width_and_a_text_encoding(counted, tmp_path):
    (tmp_path / "v.txt").write_text("owl" + " 1" * 25)
    tables = f"{SPACE}'imported'\npath = '{tmp_path}/v.txt'"
    assert foretold(counted, "a.txt", tables).costs["spaces.s"].size.columns == 25
    with pytest.raises(SemdistError, match="'hex' is not a text encoding"):
        foretold(counted, "a.txt", tables + "\nencoding = 'hex'")


def test_a_full_disk_is_warned_of_by_the_largest_stage(wikipedia):
    assert replace(wikipedia, room=1.1 * wikipedia.disk).check() == []
    (warning,) = replace(wikipedia, room=0.9 * wikipedia.disk).check()
    assert re.search(r"\[spaces.s\] takes .* dimensions", warning)


def seeds(count, more=""):
    return "".join(f"[spaces.s{n}]\nmodel = 'skipgram'\nseed = {n}\n{more}\n" for n in range(count))


def test_models_that_train_side_by_side_add_up_as_far_as_memory_allows(tmp_path, shared):
    one, three = (foretold(tmp_path, shared / "data/enwiki", seeds(n)) for n in (1, 3))
    model = one.costs["spaces.s0"]
    assert three.peak_memory == pytest.approx(one.peak_memory + 2 * model.resident(2))
    assert three.disk == pytest.approx(one.disk + 2 * (model.stored + model.scratch))
    cramped = replace(three, capacity=Capacity(2, one.peak_memory))
    assert cramped.peak_memory == one.peak_memory
    assert cramped.disk == pytest.approx(one.disk + 2 * model.stored)


def test_a_training_that_two_tables_share_counts_once(tmp_path, shared):
    tables = seeds(1), seeds(1) + "[spaces.out]\nmodel = 'skipgram'\nvectors = 'output'"
    one, both = (foretold(tmp_path, shared / "data/enwiki", text) for text in tables)
    assert both.seconds == pytest.approx(one.seconds, rel=0.1)
    assert both.peak_memory == one.peak_memory


@pytest.mark.parametrize(("memory", "most"), [(3e9, 1), (5e9, 2), (7e9, 3)])
def test_stages_wait_for_each_others_memory(tmp_path, monkeypatch, serial, memory, most):
    entered, counts, crowd = [], [], threading.Barrier(most, timeout=60)

    class Holding(Stage):
        kind = "holding"
        number: int

        def estimate(self, inputs):
            return Cost(Size(), held=2e9)

        def run(self, job):
            entered.append(self.number)
            crowd.wait()
            time.sleep(0.02)
            counts.append(len(entered))
            crowd.wait()
            entered.remove(self.number)
            return {}

    monkeypatch.setattr(serial, "memory", lambda: memory)
    (store := Store.at(str(tmp_path))).create()
    runner = Runner(store, serial)
    with ThreadPoolExecutor(6) as threads, Display() as display:

        def run(number):
            with display.stage(str(number)) as progress:
                return runner.run(str(number), Holding(number=number), {}, progress).status

        assert set(threads.map(run, range(6))) == {"built"}
    assert max(counts) == most


def test_flags_say_what_to_assume_of_a_remote_cluster(semdist_cli, tmp_path):
    write_planted(tmp_path)
    cluster = "[cluster]\nclass = 'dask_jobqueue.SLURMCluster'\nworkers = 64"
    (tmp_path / "recipe.toml").write_text(f"[corpus]\npaths = ['corpus']\n{cluster}")
    assert "on 5000 workers" in semdist_cli("plan", "recipe.toml", "--workers", 5000).stdout
    assert "on 64 workers" in semdist_cli("plan", "recipe.toml", "--memory", "4GB").stdout


def test_a_local_worker_has_no_more_memory_than_the_machine():
    assert 0 < capacity(ClusterOptions(memory="900TB")).memory <= psutil.virtual_memory().total


def test_local_workers_pool_their_memory():
    shared = capacity(ClusterOptions(workers=2, memory="1GB"))
    require_memory("spaces.s", Cost(Size(), held=1.5e9), shared)
    with pytest.raises(
        SemdistError, match=r"2.2 GB of memory on a machine, whose 2 cores have 2 GB"
    ):
        require_memory("spaces.s", Cost(Size(), held=1.95e9), shared)


def test_a_resumed_build_has_the_room_that_it_already_fills(tmp_path):
    write_planted(tmp_path)
    for name in "artifacts/svd/begun/part", "scratch/svd-begun/tile", "artifacts/svd/done/part":
        (path := tmp_path / "store" / name).parent.mkdir(parents=True)
        with path.open("wb") as hollow:
            hollow.truncate(10**12)
    (path.parent / "manifest.json").touch()
    room = foretold(tmp_path, "corpus").room - shutil.disk_usage(tmp_path).free
    assert room == pytest.approx(2e12, rel=0.01)


def test_packed_and_plain_files_are_sampled_apart(tmp_path, articles):
    text = "\n\n".join(articles["text"].to_pylist())
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/plain.txt").write_text(text)
    for copy in range(12):
        (tmp_path / f"corpus/{copy}.txt.gz").write_bytes(
            gzip.compress(f"{copy} {text[:400_000]}".encode(), 1, mtime=0)
        )
    words = len(text.split()) + 12 * len(text[:400_000].split())
    assert foretold(tmp_path, "corpus").words == pytest.approx(words, rel=0.3)


def test_plan_prints_its_estimate_and_refuses_as_a_build_does(semdist_cli, tmp_path, counted):
    tables = f"{EVERY_WORD}[spaces.c]\nmodel = 'cbow'\ndimensions = 4000"
    text = f"store = '{counted}/store'\n[corpus]\npaths = ['{counted}/a.txt']\n{tables}"
    (tmp_path / "recipe.toml").write_text(text)
    planned = semdist_cli("plan", "recipe.toml", "--workers", 1, "--memory", "1GB", status=2)
    assert re.search(r"on 1 worker: time .+, memory .+ GB a worker, disk .+B", planned.stdout)
    assert re.search(r"\[spaces.c\] needs at least .* which has 1 GB.*dimensions", planned.stderr)
    # It is refused before any server is asked for.
    away = {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    built = semdist_cli("build", "recipe.toml", "--workers", 1, "--memory", "1GB", status=2, **away)
    assert built.stderr == planned.stderr


def test_a_task_is_not_sent_its_inputs_manifests(whole):
    counts = whole[0].artifact(f"counts.{whole[0].names('counts')[0]}")
    sent = pickle.dumps(counts)
    assert b"sha256" not in sent
    assert pickle.loads(sent) == counts


def test_amounts_and_durations_have_two_digits():
    sizes = 5e5, 1.26e6, 9.99e8, 3.45e10, 1.234e15
    assert list(map(amount, sizes)) == ["<1 MB", "1.3 MB", "1 GB", "34 GB", "1,200 TB"]
    assert list(map(duration, (0.1, 119, 1234, 9e4, 9e6))) == [
        "1 s",
        "119 s",
        "21 min",
        "25 h",
        "100 days",
    ]
