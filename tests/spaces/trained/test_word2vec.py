from math import log

import numpy as np
import pytest

from semdist.builds.progress import Bar
from semdist.errors import SemdistError
from tests.support import CORPUS, TOPIC_OF, Shaped, write_planted, write_text

BOTH = pytest.mark.parametrize("model", ["skipgram", "cbow"])


def recipe(model="skipgram", **settings):
    settings = {"dimensions": 10, "sample": 0, "epochs": 3, **settings}
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return f'{CORPUS}[spaces.s]\nmodel = "{model}"\n{lines}'


@pytest.mark.parametrize(
    "text", [recipe(partitions=1), recipe(partitions=4), recipe("cbow")], ids=len
)
def test_words_of_one_topic_become_neighbours_as_the_loss_falls(build, tmp_path, text):
    write_planted(tmp_path)
    space = build(text).space("s")
    assert space.vectors.shape == (43, 10)
    for word, topic in TOPIC_OF.items():
        assert {TOPIC_OF.get(other) for other in space.neighbors(word, 5)["word"]} == {topic}
    loss = space.info["loss"]
    assert (loss["unit"], loss["steps"]) == ("epoch", [1, 2, 3])
    assert 0 < loss["values"][-1] < loss["values"][0] < 6 * log(2)


def test_workers_and_threads_that_come_and_go_change_no_byte(build, tmp_path, monkeypatch):
    write_planted(tmp_path)
    text = recipe(partitions=4, epochs=2)
    digest = build('store = "other"\n' + text).digest("spaces.s")
    monkeypatch.setattr("semdist.spaces.word_blocks.FILE_BYTES", 1_500)
    monkeypatch.setattr("semdist.pipeline.tile_data.MAX_FILES", 1)
    changing = Shaped([3], [1, 1], [2, 2], [1], [1] * 4, [4])
    assert build(text, on=changing).digest("spaces.s") == digest
    assert changing.groups == {1, 2, 4}


@BOTH
def test_an_interrupted_run_goes_on_with_more_workers_to_the_same_bytes(
    build, executor, tmp_path, monkeypatch, model
):
    def note(bar, text):
        notes.append(text)
        if text.startswith("epoch 2") and len(set(notes)) == len(notes):
            raise KeyboardInterrupt

    def begin(bar, step, total, done=0):
        resumed[step] = done / total
        plain(bar, step, total, done)

    write_planted(tmp_path)
    text = recipe(model) + "partitions = 4" * (model == "skipgram")
    whole = build('store = "other"\n' + text)
    notes, resumed, plain = [], {}, Bar.begin
    monkeypatch.setattr(Bar, "note", note)
    monkeypatch.setattr(Bar, "begin", begin)
    with pytest.raises(KeyboardInterrupt):
        build(text)
    assert build(text, on=executor).digest("spaces.s") == whole.digest("spaces.s")
    assert resumed["train"] >= 1 / 3
    assert notes[-1] == f"epoch 3 of 3, loss {whole.space('s').info['loss']['values'][-1]:.3f}"


@BOTH
def test_a_sentence_of_100_000_words_trains_to_its_last(build, tmp_path, model):
    words = np.random.default_rng(0).choice(list(TOPIC_OF), 99_000).tolist()
    ending = ["castor", "gemini", "pollux", "gemini"] * 250
    write_text(tmp_path / "corpus/a.txt", [[words + ending]])
    space = build(recipe(model, window=1)).space("s")
    assert space.info["account"]["words.kept"] == 3 * 100_000
    assert space.neighbors("castor", 1)["word"][0] == "pollux"
    assert space.similarity("castor", "pollux") > 0.9


def test_other_vectors_are_chosen_without_training_again(build, tmp_path):
    write_planted(tmp_path)
    built = build(
        recipe() + recipe().removeprefix(CORPUS).replace(".s]", ".t]") + 'vectors = "sum"'
    )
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
    assert summed.using("sum") is summed
    assert plain.using("sum").neighbors("owl").equals(summed.neighbors("owl"))
    with pytest.raises(SemdistError, match="Did you mean 'output'"):
        plain.using("outputs")


@BOTH
@pytest.mark.parametrize("rate", [1.0, 1e30])
def test_a_ruinous_rate_is_an_error(build, tmp_path, model, rate):
    write_planted(tmp_path)
    with pytest.raises(SemdistError, match=r"spaces.s\] diverged.*learning_rate"):
        build(recipe(model, learning_rate=rate, vectors='"sum"'))


@BOTH
def test_text_without_a_pair_is_refused(build, tmp_path, model):
    write_text(tmp_path / "corpus/a.txt", [[[word] for word in TOPIC_OF]] * 5)
    with pytest.raises(SemdistError, match="nothing to train on"):
        build(recipe(model, epochs=1))


def test_cbow_refuses_a_model_that_no_worker_can_hold(build, executor, tmp_path, monkeypatch):
    write_planted(tmp_path)
    monkeypatch.setattr("semdist.spaces.trained.cbow._COPIES", 10**9)
    with pytest.raises(SemdistError, match=r"needs at least 3.4 TB.*--memory.*skipgram"):
        build(recipe("cbow"), on=executor)
