import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import distribution
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.decomposition import NMF

from semdist.errors import SemdistError
from semdist.pipeline.serial import SerialExecutor
from semdist.spaces.counted.panels import write_panel
from semdist.spaces.counted.tiles import WORDS, Tiles, write_tiles
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, dense
from tests import harness
from tests.counts import reference
from tests.counts.support import assert_same_bytes_alone
from tests.support import CORPUS, STOP_WORDS, shrink, write_planted, write_text

RECIPE = CORPUS + '[counts.c]\n[spaces.s]\ncounts = "c"\n'
SVD = 'model = "svd"\ndimensions = 7\niterations = 1\n'
SPACES = {
    "plmi": ("near", 'model = "explicit"\nweighting = "plmi"\nsmoothing = 0.75\nshift = 1.5'),
    "simple": ("near", 'model = "explicit"\nweighting = "ratio"\ncontexts = 9'),
    "whitened": ("near", SVD + "exponent = 0.0\ncore = 25\ncenter = true"),
    "narrow": ("near", SVD + 'exponent = 0.5\nweighting = "plog"\ncontexts = 20'),
    "pca": ("near", SVD + "exponent = 1.0\ncenter = true"),
    "lsa": ("documents", SVD + 'weighting = "log_entropy"'),
    "lsa-pca": ("documents", SVD + "center = true\nsmoothing = 0.75"),
    "nmf": ("near", 'model = "nmf"\ndimensions = 5\niterations = 8'),
}


def shrink_more(patch):
    shrink(patch.setattr)
    # Small enough to split a stored range of words.
    patch.setattr("semdist.spaces.counted.tiles.PANEL_CELLS", 800)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("count-spaces")


@pytest.fixture(scope="module")
def built(executor, folder):
    write_planted(folder, documents=20)
    recipe = CORPUS + '[counts.near]\nwindow = 3\ndistance = "linear"\npositions = "sides"\n'
    recipe += '[counts.documents]\ncontext = "document"\n'
    for name, (counts, table) in SPACES.items():
        recipe += f'[spaces.{name}]\ncounts = "{counts}"\n{table}\n'
    with pytest.MonkeyPatch.context() as patch:
        shrink_more(patch)
        return harness.build(folder / "recipe.toml", recipe, executor)[0]


def weighted(built, name, rows=None):
    """The dense matrix that a space starts from, or other rows weighted like it."""
    counts, settings = built.counts(SPACES[name][0]), built.space(name).artifact.settings
    matrix = counts.matrix.toarray()
    formula = [settings[key] for key in ("weighting", "smoothing", "shift")]
    totals = matrix.sum(axis=0).tolist()
    rows = matrix if rows is None else rows
    full = np.array([reference.weigh(row, totals, *formula) for row in rows.tolist()])
    if "core" in settings:
        return full[
            :, sorted(sorted(range(len(totals)), key=lambda c: -totals[c])[: settings["core"]])
        ]
    if not settings["contexts"]:
        return full
    content = [c.partition("/")[0] not in STOP_WORDS for c in counts.contexts]
    ranked = sorted(np.flatnonzero(content), key=lambda column: -totals[column])
    return full[:, sorted(ranked[: settings["contexts"]])]


def test_one_worker_gives_the_bytes_of_two(built, folder, tmp_path, monkeypatch):
    shrink_more(monkeypatch)
    assert_same_bytes_alone(folder, tmp_path)


def test_threads_share_one_copy_of_a_remote_matrix(monkeypatch):
    random, scratch = np.random.default_rng(0), Folder(f"memory://{uuid.uuid4().hex}")
    bounds = [0, 3, 30, 31, 70]
    matrix = random.random((70, 70), np.float32) * (random.random((70, 70)) < 0.2)
    dense, spans = random.random((70, 5), np.float32), [slice(*s) for s in pairwise(bounds)]
    for panel, rows in enumerate(spans):
        row = [csr_array(matrix[rows, columns]) for columns in spans]
        write_tiles(scratch, WORDS, panel, [(t.indptr, t.indices, t.data) for t in row])
        write_panel(scratch / "dense", panel, dense[rows])
    reads, read = Counter(), Folder.read
    monkeypatch.setattr(Folder, "read", lambda f, name: reads.update([name]) or read(f, name))
    # The first panel stays in memory, and the others go to disk.
    monkeypatch.setattr("semdist.spaces.counted.panels.KEPT_BYTES", 1000)
    multiply = partial(Tiles((bounds, bounds), 1).multiply, scratch, WORDS)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda panel: multiply(panel, scratch / "dense", 5), range(4)))
    np.testing.assert_allclose(np.vstack(found), matrix @ dense, rtol=1e-5)
    assert list(reads.values()) == [1] * 8

    # Short tasks must not leave a thread each, to wait for the copy's end.
    before = threading.active_count()
    for _ in range(50):
        multiply(0, scratch / "dense", 5)
    assert threading.active_count() < before + 10
    assert reads["0.npy"] == 1


@pytest.mark.parametrize("name", ["plmi", "simple"])
def test_explicit_vectors_follow_the_formula(built, name):
    np.testing.assert_allclose(built.space(name).vectors, weighted(built, name), 1e-6, 1e-7)


@pytest.mark.parametrize("name", ["whitened", "narrow", "pca", "lsa", "lsa-pca"])
def test_svd_over_several_panels_equals_a_dense_solver(built, name):
    space, matrix = built.space(name), weighted(built, name)
    settings = space.artifact.settings
    assert len(space.matrix.parts) > 1
    core = slice(settings.get("core"))
    means = matrix[core].mean(axis=0) * settings["center"]
    u, values, vt = np.linalg.svd(matrix[core] - means)
    axes = vt[:7].T * np.sign((u[:, :7] * space.vectors[core]).sum(axis=0))
    axes *= values[:7] ** (settings["exponent"] - 1)
    np.testing.assert_allclose(space.info["singular_values"], values[:7], rtol=1e-5)
    np.testing.assert_allclose(space.vectors, (matrix - means) @ axes, atol=2e-3)
    frequent = np.arange(1.0, len(space) + 1) ** -int(settings["center"])
    assert (frequent[core] @ space.vectors[core] > -1e-4).all()

    rows = built.counts(SPACES[name][0]).matrix.toarray()
    new = rows[:-3] + 2 * rows[3:]
    expected = (weighted(built, name, new) - means) @ axes
    np.testing.assert_allclose(space.project(new), expected, atol=4e-3)


@pytest.mark.parametrize("name", SPACES)
def test_a_words_own_row_projects_to_its_vector(built, name):
    space, rows = built.space(name), built.counts(SPACES[name][0]).matrix
    np.testing.assert_allclose(dense(space.project(rows)), space.vectors, atol=1e-4)
    np.testing.assert_allclose(space.project(rows[[5]].toarray()[0]), space.vectors[5], atol=1e-4)
    assert space.project(rows[:0]).shape == (0, space.matrix.columns)


@pytest.mark.parametrize("row", [[1, 2], "owl", [-1] * 86, [np.nan] * 86])
def test_only_rows_of_counts_are_projected(built, row):
    assert len(built.counts("near").contexts) == 86
    with pytest.raises(SemdistError, match=r"projects rows of 86 counts|finite, and not negative"):
        built.space("pca").project(row)


@pytest.mark.parametrize("name", ["lsa", "lsa-pca"])
def test_a_document_folds_in_to_its_stored_vector(built, name):
    space, counts = built.space(name), built.counts("documents")
    scales = np.array(space.info["singular_values"]) ** space.artifact.settings["exponent"]
    expected = weighted(built, name).T @ (space.vectors / scales)
    assert len(space.document_vectors.parts) > 1
    np.testing.assert_allclose(space.document_vectors[:], expected, atol=1e-3)

    text = " ".join(np.repeat(counts.words, counts.matrix[:, [17]].toarray()[:, 0]))
    np.testing.assert_allclose(space.fold_in(text), expected[17], atol=1e-3)
    nearest = space.similar_documents(text, k=2)
    assert nearest.index[0] == 17
    assert nearest.iloc[0].tolist() == [*counts.documents.iloc[17], pytest.approx(1)]


def test_nmf_fits_as_well_as_scikit_learn_and_reports_its_true_loss(built):
    space, matrix = built.space("nmf"), weighted(built, "nmf")
    w, h = space.vectors, Matrix.of(space.artifact, "projection")[:]
    assert min(w.min(), h.min()) == 0
    np.testing.assert_allclose(np.linalg.norm(h, axis=0), 1, 1e-5)
    error, losses = np.linalg.norm(matrix - w @ h.T), space.info["loss"]["values"]
    assert error <= 1.001 * NMF(5, random_state=0, max_iter=1000).fit(matrix).reconstruction_err_
    assert losses[-1] == pytest.approx(error / np.linalg.norm(matrix), rel=1e-3)
    assert (np.diff(losses) < 1e-6).all()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('model = "nmf"\nweighting = "pmi"', "negative cells"),
        ('model = "svd"\ncore = 100', "cannot span 300 dimensions"),
        ('model = "svd"\ncore = 300', "rarer words out of every document"),
        ('model = "svd"\ncontexts = 1', "chooses among words"),
        (
            'model = "svd"\ndimensions = 2',
            r"needs 5 or more documents, and the training text has 1\.",
        ),
        ('model = "nmf"\ndimensions = 1\nweighting = "tfidf"', "every weighted count is 0"),
    ],
)
def test_a_space_that_cannot_be_made_is_refused(build, tmp_path, table, message):
    write_text(tmp_path / "corpus/a.txt", [[["owl", "hawk"]] * 5])
    with pytest.raises(SemdistError, match=message):
        build(RECIPE.replace("[counts.c]", '[counts.c]\ncontext = "document"') + table)


def test_nmf_of_a_matrix_of_lower_rank_is_exact_and_stops(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["hub", word] for word in "bcdef"]] * 5)
    space = build(RECIPE + 'model = "nmf"\ndimensions = 4\nweighting = "count"').space("s")
    assert space.info["loss"]["values"][-1] < 1e-2
    assert space.info["converged"]
    assert space.similarity("b", "c") == pytest.approx(1)


def test_svd_of_a_matrix_of_lower_rank_has_zero_dimensions(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["hub", word] for word in "bcdef"]] * 5)
    space = build(RECIPE + 'model = "svd"\ndimensions = 4').space("s")
    assert np.count_nonzero(space.info["singular_values"]) == 2
    assert not space.vectors[:, 2:].any()
    assert space.similarity("b", "c") == pytest.approx(1)


@pytest.fixture(scope="module")
def real_text(tmp_path_factory):
    """Builds tables over the 1,200 most frequent words of gensim's news sample, in large parts."""
    text = distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor")
    head = f"[corpus]\npaths = ['{text}']\nformat = 'text'\n"
    head += "[vocabulary]\nmax_size = 1200\n[counts.c]\n"
    path = tmp_path_factory.mktemp("real-text") / "recipe.toml"
    return lambda tables: harness.build(path, head + tables, SerialExecutor())[0]


@pytest.mark.parametrize(
    ("table", "error"),
    [("", 0.01), ("center = true", 0.01), ('weighting = "count"', 1e-3)],
)
def test_svd_of_real_text_agrees_with_a_dense_solver(real_text, table, error):
    """PPMI takes the shifted iteration, and the steep spectrum of raw counts the plain one."""
    recipe = f'[spaces.s]\nmodel = "svd"\ncounts = "c"\ndimensions = 60\n{table}\n'
    recipe += '[spaces.full]\nmodel = "explicit"\ncounts = "c"\n' + table * ("count" in table)
    built = real_text(recipe)
    full = built.space("full").vectors.astype(np.float64)
    full -= full.mean(axis=0) * ("center" in table)
    exact = np.sqrt(np.linalg.eigvalsh(full.T @ full)[::-1][:60])
    np.testing.assert_allclose(built.space("s").info["singular_values"], exact, error)
    rows = built.counts("c").matrix[::50]
    np.testing.assert_allclose(
        built.space("s").project(rows), built.space("s").vectors[::50], atol=1e-4
    )


def test_a_word_without_contexts_has_no_direction_even_when_centred(tmp_path):
    sentences = [["the", "owl", "hawk", "wren"], ["the", "owl", "crow"], ["the"], ["hermit"]]
    write_text(tmp_path / "corpus/a.txt", [sentences] * 5)
    recipe = RECIPE + 'model = "svd"\ndimensions = 2\ncenter = true\nweighting = "count"\n'
    recipe += '[spaces.two]\nmodel = "explicit"\ncounts = "c"\ncontexts = 2'
    built = harness.build(tmp_path / "recipe.toml", recipe, SerialExecutor())[0]
    space = built.space("s")
    assert [word for word in space if not space[word].any()] == ["hermit"]
    np.testing.assert_allclose(space.project(built.counts("c").matrix), space.vectors, atol=1e-5)
    # Where the contexts are words, the vocabulary ranks them.
    assert built.space("two").contexts == ["owl", "crow"]


def test_counts_without_a_pair_are_refused(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["owl"], ["hawk"]]] * 5)
    with pytest.raises(SemdistError, match="no two words of the vocabulary share a sentence"):
        build(RECIPE + 'model = "explicit"')
