import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from semdist.errors import SemdistError
from semdist.spaces.buckets import deal
from semdist.spaces.kernels.random import alias_table, below, bits, stream
from semdist.spaces.kernels.skipgram import BATCH, GROUP, bucket_pairs, subsample, train_pairs
from tests.support import CORPUS, TOPIC_OF, write_planted, write_text

RECIPE = CORPUS + '[spaces.s]\nmodel = "skipgram"\ndimensions = 10\nsample = 0\nepochs = 3\n'


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any))
def test_an_alias_table_gives_each_slot_its_share(weights):
    weights = np.array(weights, np.float64)
    chance, alias = alias_table(weights)
    shares = (chance + np.bincount(alias, 1 - chance, len(weights))) / len(weights)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=1e-6)


def test_subsampling_and_windows_have_the_right_rates():
    ids = np.tile(np.array([0, 1, -1], np.int32), 40_000)
    keep = np.array([0.25, 1.5], np.float32)
    words, spans = subsample(ids, np.array([0, len(ids)]), keep, 4, stream(1))
    np.testing.assert_allclose(np.bincount(words), [10_000, 40_000], rtol=0.03)
    reach = (spans[:, 1] - np.arange(len(words)) - 1)[:-5]
    np.testing.assert_allclose(np.bincount(reach) / len(reach), [0, *[0.25] * 4], atol=0.01)


@given(st.lists(st.lists(st.integers(-1, 9), max_size=12), max_size=5), st.sampled_from([1, 2, 4]))
def test_every_pair_lands_in_its_block_and_none_crosses_a_sentence(sentences, size):
    ids = np.array([word for sentence in sentences for word in sentence], np.int32)
    bounds = np.cumsum([0, *map(len, sentences)])
    rows, columns = deal(10, size, 1), deal(10, size, 2)
    text = subsample(ids, bounds, np.ones(10, np.float32), 1, stream(0))
    pairs, starts = bucket_pairs(*text, rows, columns, size)
    found = Counter()
    for block in range(size * size):
        inputs, outputs = (
            np.flatnonzero(rows == block // size),
            np.flatnonzero(columns == block % size),
        )
        found.update((inputs[u], outputs[v]) for u, v in pairs[starts[block] : starts[block + 1]])
    expected = Counter()
    for sentence in sentences:
        known = [word for word in sentence if word >= 0]
        for a, b in itertools.pairwise(known):
            expected.update([(a, b), (b, a)])
    assert found == expected


@pytest.mark.parametrize("negative", [1, 5, 7])
@pytest.mark.parametrize("count", [0, 3, 50])
def test_a_small_step_follows_the_gradient(negative, count):
    random = np.random.default_rng(0)
    inputs, outputs = random.normal(0, 0.5, (2, 9, 24)).astype(np.float32)
    pairs = random.integers(9, size=(count, 2), dtype=np.int32)
    rate, key, stride = 1e-3, stream(3), -(-count // BATCH)

    gradient = np.zeros((2, 9, 24))
    for index, (u, v) in enumerate(pairs):
        first = index % stride * (negative + GROUP)
        noise = [below(np.uint64(bits(key, first + k)), 9) for k in range(negative)]
        for target, label in [(v, 1), *((n, 0) for n in noise if n != v)]:
            error = label - expit(inputs[u] @ outputs[target])
            gradient[0, u] += error * outputs[target]
            gradient[1, target] += error * inputs[u]

    trained = np.array([inputs, outputs])
    train_pairs(*trained, pairs, *alias_table(np.ones(9)), negative, rate, rate, key)
    steps = (trained - [inputs, outputs]) / rate
    np.testing.assert_allclose(steps, gradient, atol=0.03 * np.abs(gradient).max(initial=0))


@pytest.mark.parametrize("partitions", [1, 4])
def test_words_of_one_topic_become_neighbours(build, tmp_path, partitions):
    write_planted(tmp_path)
    space = build(f"{RECIPE}partitions = {partitions}").space("s")
    assert space.vectors.shape == (43, 10)
    for word, topic in TOPIC_OF.items():
        assert {TOPIC_OF.get(other) for other in space.neighbors(word, 5)["word"]} == {topic}


def test_other_vectors_are_chosen_without_training_again(build, tmp_path):
    write_planted(tmp_path)
    built = build(RECIPE + RECIPE.removeprefix(CORPUS).replace(".s]", ".t]") + 'vectors = "sum"')
    plain, summed = built.space("s"), built.space("t")
    assert built.names("spaces") == ["s", "t"]
    assert built.artifact("spaces.t.trained").key == plain.artifact.key
    assert not np.allclose(plain.vectors, plain.output_vectors)
    for space in plain, summed:
        np.testing.assert_array_equal(space.input_vectors, plain.vectors)
        np.testing.assert_array_equal(space.summed_vectors, plain.vectors + plain.output_vectors)
        np.testing.assert_array_equal(
            space.using("output")["owl"], plain.output_vectors[plain.words.index("owl")]
        )
    assert plain.using("sum").neighbors("owl").equals(summed.neighbors("owl"))
    with pytest.raises(SemdistError, match="Did you mean 'output'"):
        plain.using("outputs")


def test_a_ruinous_rate_is_an_error(build, tmp_path):
    write_planted(tmp_path)
    with pytest.raises(SemdistError, match=r"spaces.s\] diverged.*learning_rate"):
        build(RECIPE + "learning_rate = 50.0")


def test_text_without_a_pair_is_refused(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[[word] for word in TOPIC_OF]] * 5)
    with pytest.raises(SemdistError, match="nothing to train on"):
        build(RECIPE)
