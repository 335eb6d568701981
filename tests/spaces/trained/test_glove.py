import shutil

import numpy as np
import pytest

from semdist.errors import SemdistError
from semdist.kernels.simd import LANES, padded
from semdist.pipeline.serial import SerialExecutor
from semdist.spaces.kernels import glove as kernel
from semdist.spaces.trained import glove
from tests import harness
from tests.support import CORPUS, TOPIC_OF, Shaped, write_planted, write_text

COUNTS = '[counts.near]\nwindow = 3\ndistance = "harmonic"\n'
TABLE = '[spaces.g]\nmodel = "glove"\ncounts = "near"\n'
RECIPE = CORPUS + COUNTS + TABLE


@pytest.mark.parametrize("size", [1, 8, 21])
def test_steps_match_plain_adagrad(size):
    random, rate, end = np.random.default_rng(size), 0.3, padded(size)
    vectors = random.normal(0, 0.3, (2, 4, size))
    biases, sums = np.zeros((2, 4)), np.ones((2, 2, 4))
    rows = np.zeros((2, 4, end + LANES), np.float32)
    rows[..., :size], rows[..., end + kernel.SQUARE] = vectors, (vectors**2).sum(axis=2)
    rows[..., [end + kernel.BIAS_SUM, end + kernel.VECTOR_SUM]] = 1
    pairs, levels = random.integers(4, size=(2, 60)), random.integers(22_000, 28_000, 60)
    given = (pairs[0] << 40 | pairs[1] << 16 | levels).astype(np.uint64)
    cells = given.copy()
    loss = kernel.train_cells(*rows, cells, kernel.weights_of(10, 0.75), size, rate, np.uint64(1))
    assert sorted(cells) == sorted(given)
    assert (cells != given).mean() > 0.8

    expected = 0
    for cell in cells.tolist():
        both, count = ([0, 1], [cell >> 40, cell >> 16 & 255]), np.exp(cell % 2**16 / 1024 - 24)
        error = vectors[both].prod(axis=0).sum() + biases[both].sum() - np.log(count)
        slope = min(1, count / 10) ** 0.75 * error
        most = error / slope / (vectors[both] ** 2).sum()
        steps = min(rate, most) * slope * vectors[both][::-1]
        vectors[both] -= steps / np.sqrt(sums[0][both])[:, None]
        biases[both] -= slope / np.sqrt(sums[1][both])
        sums[0][both] += (steps**2).mean(axis=1)
        sums[1][both] += slope**2
        expected += slope * error / 2
    assert loss == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(rows[..., :size], vectors, atol=2e-4)
    np.testing.assert_allclose(rows[..., end + kernel.BIAS], biases, atol=2e-4)


def test_levels_keep_a_count_to_a_thousandth():
    counts = np.array([1, 7, 2520, 10**6, 10**15]) * 12
    logs = kernel.levels_of(counts, 2520 * 12) / kernel.STEPS + kernel.LOWEST
    np.testing.assert_allclose(np.exp(logs), counts / (2520 * 12), rtol=1e-3)


@pytest.mark.parametrize("partitions", [1, 8])
def test_dot_products_fit_the_log_counts(tmp_path, partitions):
    write_planted(tmp_path)
    write_text(tmp_path / "corpus/alone.txt", [[["hermit"]] * 5])
    settings = f"dimensions = 40\nx_max = 1\nepochs = 150\npartitions = {partitions}\n"
    text = RECIPE + settings + "learning_rate = 0.2"
    built = harness.build(tmp_path / "r.toml", text, SerialExecutor())[0]
    space, counts = built.space("g"), built.counts("near").matrix.toarray()
    loss = space.info["loss"]["values"]
    assert len(loss) == 150
    assert loss[-1] < loss[0] / 500

    # What the vectors leave of the log counts is a bias for the word plus one for the context.
    word, context = np.nonzero(counts >= 1)
    left = (
        np.log(counts[word, context])
        - (space.input_vectors @ space.output_vectors.T)[word, context]
    )
    biases = np.hstack([np.eye(len(space))[word], np.eye(len(space))[context]])
    assert np.abs(left - biases @ np.linalg.lstsq(biases, left)[0]).mean() < 0.03
    np.testing.assert_array_equal(space.vectors, space.input_vectors + space.output_vectors)
    assert not space["hermit"].any()
    assert all(space[word].any() for word in TOPIC_OF)


def test_a_run_that_resumes_on_changing_workers_gives_a_clusters_bytes(
    build, executor, tmp_path, monkeypatch
):
    write_planted(tmp_path)
    text = RECIPE + 'dimensions = 9\nepochs = 3\npartitions = 8\nvectors = "input"'
    digest = build(text, on=executor).space("g").artifact.digest
    shutil.rmtree(tmp_path / "store/artifacts/glove")
    monkeypatch.setattr(glove, "ROUND_CELLS", 1)
    monkeypatch.setattr("semdist.pipeline.tile_data.MAX_FILES", 1)
    killed = Shaped([3], [1, 1], [2, 2], [1] * 8, kills={"glove": [1]})
    with pytest.raises(InterruptedError):
        build(text, "r", killed)
    assert build(text, "r", killed).space("g").artifact.digest == digest
    assert (killed.rounds, killed.groups) == (4, {1, 2, 4, 8})


def test_a_text_of_100_000_words_with_no_break_trains_to_its_last_word(tmp_path):
    text = ["owl", "hawk", "wren"] * 33_330 + ["mast", "keel"] * 5
    write_text(tmp_path / "corpus/a.txt", [[text]])
    recipe = RECIPE + "dimensions = 4\nepochs = 100"
    space = harness.build(tmp_path / "r.toml", recipe, SerialExecutor())[0].space("g")
    assert space.counts.sum() == 100_000
    # A vector starts with a length of at most 0.25.
    assert np.linalg.norm(space.input_vectors[space.words.index("keel")]) > 0.3


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        (
            "",
            "learning_rate = 1e4\nepochs = 2",
            r"\[spaces.g\] diverged.*Lower learning_rate = 10000",
        ),
        ("", "learning_rate = 30\nepochs = 3", r"\[spaces.g\] diverged.*untrained"),
        ("", "partitions = 1", r"too many of the .* counts. Remove it, or set 2 or more"),
        ('positions = "sides"\n', "", r"\[spaces.g\] needs counts of words with words"),
    ],
)
def test_what_cannot_train_is_refused(build, tmp_path, monkeypatch, counts, settings, message):
    monkeypatch.setattr(glove, "_MOST_CELLS", 300 if "partitions" in settings else 10**6)
    write_planted(tmp_path, files=1)
    with pytest.raises(SemdistError, match=message):
        build(CORPUS + COUNTS + counts + TABLE + "dimensions = 4\n" + settings)
