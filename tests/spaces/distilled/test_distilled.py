import shutil
import sys

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power, orthogonal_procrustes
from scipy.sparse import csr_array

from semdist.builds.in_order import build_in_order
from semdist.errors import SemdistError
from semdist.recipe import load_recipe
from semdist.spaces.distilled.student import RATES, TEMPERATURE, Student
from semdist.store.matrix import Matrix
from tests.encoders import TinyEncoder
from tests.support import CORPUS, STOP_WORDS, TOPIC_OF, planted_documents, write_planted, write_text

TEACHER = TinyEncoder([*TOPIC_OF, *STOP_WORDS], dimensions=12)
# Words count for more or less in a sentence, which their directions alone do not show.
TEACHER.table[1:3] = 0
TEACHER.table[3:] *= np.random.default_rng(0).choice([0.3, 1.5], (len(TEACHER.table) - 3, 1))
RECIPE = CORPUS + '[spaces.d]\nmodel = "distilled"\nteacher = "teacher"\n'


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture
def sentences(tmp_path):
    TEACHER.write(tmp_path / "teacher")
    return write_planted(tmp_path, files=2, documents=60)


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    student = Student(unit(random.normal(size=(7, 4))), random.normal(size=7), np.arange(7) // 2, 5)
    for name in RATES:
        first = getattr(student, name)
        setattr(student, name, first + random.normal(0, 0.2, first.shape))
    counts = random.integers(0, 3, (6, 7)) * (np.arange(7) != 3)
    batch = csr_array(counts.astype(float)), unit(random.normal(size=(6, 5)))
    loss, gradients = student.gradients(*batch)
    for name, (rows, gradient) in gradients.items():
        before = getattr(student, name)
        step = random.normal(0, 1e-3, before.shape)
        losses = []
        for sign in 1, -1:
            setattr(student, name, before + sign * step)
            losses.append(student.gradients(*batch)[0])
        setattr(student, name, before)
        expected = np.vdot(gradient, step if rows is None else step[rows]) / TEMPERATURE
        assert (losses[0] - losses[1]) / 2 == pytest.approx(expected, rel=0.01), name
    assert loss > 0


def test_words_start_from_both_sources_whitened_symmetrically(build, sentences, tmp_path):
    outside = {word: np.sin(n * np.arange(1, 4)) + 1 for n, word in enumerate(list(TOPIC_OF)[:30])}
    lines = (" ".join(map(str, [word, *vector])) for word, vector in outside.items())
    (tmp_path / "outside.txt").write_text("\n".join(lines))
    other = '[spaces.o]\nmodel = "imported"\npath = "outside.txt"'
    space = build(f'{RECIPE}epochs = 0\nspace = "o"\nspace_weight = 0.5\n{other}').space("d")
    shares = np.sqrt(space.counts) / np.sqrt(space.counts).sum()
    known = np.array([word in outside for word in space])
    own = unit(np.array([outside[word] for word in space if word in outside]))
    taught = unit(TEACHER.means(space.words))
    joined = np.zeros((len(space), 15))
    joined[:, :12] = unit(taught - shares @ taught)
    joined[known, 12:] = 0.5 * unit(own - np.average(own, 0, shares[known]))
    moments = (joined.T * shares) @ joined
    moments += 0.01 * np.trace(moments) / 15 * np.eye(15)
    weights = 0.002 / (0.002 + space.counts / space.counts.sum())
    expected = unit(joined @ fractional_matrix_power(moments, -0.25)) * weights[:, None]
    np.testing.assert_allclose(space.vectors, expected, atol=1e-4)


def test_sums_follow_the_teacher_on_new_sentences(build, sentences, monkeypatch):
    monkeypatch.setattr("semdist.spaces.distilled.student.BATCH", 64)
    texts = [" ".join(s) for document in planted_documents(30, 9) for s in document if s[3:]]
    theirs = unit(TEACHER.means(texts))
    theirs, pairs = unit(theirs - theirs.mean(axis=0)), np.triu_indices(len(texts), 1)
    untaught = build(RECIPE + "epochs = 0")
    monkeypatch.setattr("semdist.spaces.distilled.encodings.open_encoder", pytest.fail)
    taught = build(RECIPE + "epochs = 20\nseed = 1\ndimensions = 11")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    def agreement(made):
        ours = unit(made.space("d").encode(texts, skip_unknown=True))
        return np.corrcoef((ours @ ours.T)[pairs], (theirs @ theirs.T)[pairs])[0, 1]

    assert agreement(untaught) < 0.8 < 0.9 < agreement(taught)
    assert taught.space("d").vectors.shape == (len(TOPIC_OF) + len(STOP_WORDS), 11)
    losses = taught.space("d").info["loss"]["values"]
    assert losses[-1] < losses[0] / 2


def test_the_teacher_reads_distinct_training_sentences_and_short_ones_first(
    build, sentences, tmp_path, monkeypatch
):
    monkeypatch.setattr("semdist.spaces.distilled.encodings.TASK_WORDS", 2_000)
    monkeypatch.setattr("semdist.spaces.distilled.encodings.TASK_TEXTS", 30)
    best, long = list(TOPIC_OF)[:10], [list(TOPIC_OF)[n:] for n in range(5)]
    write_text(tmp_path / "corpus/more.txt", [[best] * 300, long])
    write_text(tmp_path / "aside.txt", [[best[n:] + best[:n] for n in range(1, 10)]])
    recipe = RECIPE.replace(CORPUS, CORPUS + 'held_out = { test = ["aside.txt"] }\n')
    made = build(recipe + "sentences = 100")
    encodings, words = made.artifact("spaces.d.encodings"), made.space("d").words
    sample = encodings.folder.read_table("sample.parquet").to_pydict()
    assert len(set(sample["text"])) == 100
    assert set(sample["text"]) <= set(map(" ".join, [*sentences, best]))
    for text, ids in zip(sample["text"], sample["ids"], strict=True):
        assert ids == [words.index(word) if word in words else -1 for word in text.split()]
    stored = Matrix.of(encodings, "sentences")[:]
    np.testing.assert_allclose(stored, TEACHER.means(sample["text"]), atol=1e-6)


@pytest.mark.parametrize("text", ["owl", "owl hawk", "owl " * 200])
def test_a_corpus_with_nothing_to_compare_keeps_finite_vectors(build, tmp_path, text):
    TEACHER.write(tmp_path / "teacher")
    write_text(tmp_path / "corpus/a.txt", [[[text]] * 5])
    assert np.isfinite(build(RECIPE).space("d").vectors).all()


def test_words_that_the_teacher_cannot_read_are_no_synonyms(build, tmp_path):
    TEACHER.write(tmp_path / "teacher")
    foreign = [["ጉጉት", "መርከብ"]] * 5
    write_text(tmp_path / "corpus/a.txt", [foreign])
    with pytest.raises(SemdistError, match=r"\[spaces.d\] teacher knows only 0%"):
        build(RECIPE)
    known = list(TOPIC_OF)[:6]
    write_text(tmp_path / "corpus/b.txt", [[["ጉጉት", *known[n:]] for n in range(5)] * 5])
    made = build(RECIPE)
    space = made.space("d")
    assert {word for word in space if not space[word].any()} == set(foreign[0])
    assert made.artifact("spaces.d.encodings").info["unknown_words"] == 2


def test_workers_give_the_same_bytes(build, sentences, executor):
    recipe = RECIPE + '[composed.t]\nmodel = "pretrained"\nencoder = "teacher"\nunits = "sentences"'
    here, there = build(recipe), build('store = "other"\n' + recipe, on=executor)
    for stage in "spaces.d.encodings", "spaces.d", "composed.t":
        assert here.digest(stage) == there.digest(stage)


def test_it_is_aligned_last_and_another_encoder_is_reported(build, sentences, tmp_path):
    table = '[composed.t]\nmodel = "pretrained"\nencoder = "teacher"'
    before = build(f"{RECIPE}dimensions = 8\n{table}")
    shutil.rmtree(tmp_path / "teacher")
    TinyEncoder([*TOPIC_OF, *STOP_WORDS], dimensions=10, seed=1).write(tmp_path / "teacher")
    recipe = load_recipe(tmp_path / "recipe.toml")
    fresh = build_in_order(recipe, reference="none")[0]
    after, summary = build_in_order(recipe, reference=before.id)
    old, free, turned = (made.space("d").vectors for made in (before, fresh, after))
    np.testing.assert_allclose(
        turned, free @ orthogonal_procrustes(unit(free), unit(old))[0], atol=1e-4
    )
    assert summary["unaligned"] == {"composed.t": "its encoder is another model"}
