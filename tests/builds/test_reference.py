"""A night's vectors fit a consumer of the night before, and the reference is an explicit input."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

import semdist
from semdist.builds.graph import build_graph
from semdist.builds.in_order import build_in_order, night_in_order
from semdist.builds.plan import plan
from semdist.errors import SemdistError
from semdist.gate.rollback import roll_back
from semdist.recipe import load_recipe
from semdist.store.prune import Retention, prune
from semdist.store.store import Store
from semdist.vectors.rows import paired_cosines, unit
from tests.support import CORPUS, TOPIC_OF, planted_documents, shrink, write_text

COUNTS = "[gate]\nenabled = false\n[counts]\nnear = { window = 2 }\n"
SVD = CORPUS + COUNTS + '[spaces]\nsvd = { model = "svd", counts = "near", dimensions = 6 }\n'
EVERY = f"""seed = SEED
{CORPUS}{COUNTS}documents = {{ context = "document" }}
[spaces]
simple = {{ model = "explicit", counts = "near" }}
svd = {{ model = "svd", counts = "near", dimensions = 6, center = true }}
lsa = {{ model = "svd", counts = "documents", weighting = "log_entropy", dimensions = 5 }}
nmf = {{ model = "nmf", counts = "near", dimensions = 4, iterations = 6 }}
lda = {{ model = "lda", topics = 4, iterations = 20 }}
skipgram = {{ model = "skipgram", dimensions = 8, sample = 0, epochs = 2 }}
glove = {{ model = "glove", counts = "near", dimensions = 6, epochs = 10 }}
[composed]
sentences = {{ space = "skipgram", units = "sentences", max_units = 20 }}
"""


@pytest.fixture(scope="module")
def nights(tmp_path_factory, serial):
    """A night, the next with more text and other seeds, and that one built with no reference."""
    folder = tmp_path_factory.mktemp("nights")
    path, old = folder / "recipe.toml", planted_documents(80)
    write_text(folder / "corpus/b.txt", old)
    write_text(folder / "corpus/gone.txt", [[["dodo", "auk", "owl"]] * 5])
    path.write_text(EVERY.replace("SEED", "0"))
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        before = night_in_order(load_recipe(path), serial).build
        # Songs become the most frequent, which reorders the words, the contexts and the topics.
        songs = planted_documents(80, 1)[3::4]
        write_text(folder / "corpus/a.txt", [*songs, [["lute", "harp"]] * 5])
        (folder / "corpus/gone.txt").unlink()
        path.write_text(EVERY.replace("SEED", "3"))
        after = night_in_order(load_recipe(path), serial).build
        fresh, _ = build_in_order(load_recipe(path), serial, reference="none")
    return semdist.open(folder / "store", before), semdist.open(folder / "store", after), fresh


def rows(build, name):
    return np.array([build.space(name)[word] for word in TOPIC_OF])


@pytest.mark.parametrize("name", ["svd", "lsa", "skipgram", "glove"])
def test_a_space_is_a_fresh_one_under_the_best_rotation(nights, name):
    shared = [word for word in nights[0].space(name) if word in nights[1].space(name)]
    spaces = [build.space(name) for build in nights]
    np.testing.assert_allclose(*(s.vectors @ s.vectors.T for s in spaces[1:]), atol=1e-4)
    before, after, fresh = (unit(np.array([space[word] for word in shared])) for space in spaces)
    best = orthogonal_procrustes(fresh, before)[1]
    assert (after * before).sum() == pytest.approx(best, 1e-4)
    assert (fresh * before).sum() < 0.999 * best


def test_all_that_lies_on_the_axes_turns_with_them(nights, tmp_path):
    _, after, fresh = nights
    counts = after.counts("near").matrix
    for name in "svd", "simple":
        space = after.space(name)
        np.testing.assert_allclose(
            space.project(counts[[7]].toarray()[0]), space.vectors[7], atol=1e-4
        )
    np.testing.assert_allclose(
        after.space("svd").principal_vectors, fresh.space("svd").vectors, atol=1e-5
    )
    ours, theirs = after.space("lsa"), fresh.space("lsa")
    turned = theirs.fold_in("owl nest hull") @ ours.rotation
    np.testing.assert_allclose(ours.fold_in("owl nest hull"), turned, atol=1e-5)
    turned = theirs.document_vectors[:] @ ours.rotation
    np.testing.assert_allclose(ours.document_vectors[:], turned, atol=1e-5)
    ours, theirs = after.space("skipgram"), fresh.space("skipgram")
    products = (space.input_vectors @ space.output_vectors.T for space in (ours, theirs))
    np.testing.assert_allclose(*products, atol=1e-4)
    after.export(tmp_path / "copy")
    copy = semdist.open(tmp_path / "copy")
    np.testing.assert_array_equal(copy.space("svd").rotation, after.space("svd").rotation)
    np.testing.assert_array_equal(
        *(build.space("simple").project(counts[[7]]).toarray() for build in (copy, after))
    )
    np.testing.assert_allclose(
        copy.composed("sentences").compose("owl nest"), ours["owl"] + ours["nest"], atol=1e-5
    )


@pytest.mark.parametrize("name", ["nmf", "lda"])
def test_topics_keep_their_numbers(nights, name):
    before, after, fresh = (rows(build, name).T for build in nights)
    assert paired_cosines(before, after).min() > 0.9 > paired_cosines(before, fresh).min()


def test_contexts_keep_their_columns(nights):
    before, after, fresh = (build.space("simple") for build in nights)
    moved = {
        old: new for old, new in zip(before.contexts, after.contexts, strict=True) if old != new
    }
    assert moved == {"auk": "lute", "dodo": f"<unused {before.contexts.index('dodo')}>"}
    assert fresh.contexts != after.contexts[:-1]
    columns = [after.contexts.index(context) for context in fresh.contexts]
    np.testing.assert_array_equal(after.vectors[:, columns], fresh.vectors)
    assert nights[1].provenance["unaligned"] == {}


@pytest.fixture
def add(tmp_path):
    def add(number):
        write_text(tmp_path / f"corpus/{number}.txt", planted_documents(20, number))

    add(0)
    return add


def built(summary):
    return {stage["name"] for stage in summary["stages"] if stage["status"] == "built"}


def test_the_reference_is_an_input_that_can_be_named_and_pruned(night, add, tmp_path, serial):
    def build(**options):
        return build_in_order(load_recipe(tmp_path / "recipe.toml"), serial, **options)

    (tmp_path / "recipe.toml").write_text(SVD)
    build()
    add(1)
    first, _ = build()
    assert first.provenance["reference"] is None
    assert night(SVD).status == "unchanged"
    add(2)
    second, _ = build()
    assert second.provenance["reference"] == first.id
    assert night(SVD).status == "unchanged"
    assert not second.artifact("spaces.svd").needs

    more = SVD.replace("svd = ", "renamed = ") + 'letters = { model = "spelling" }'
    (tmp_path / "recipe.toml").write_text(more)
    assert built(build()[1]) == {"spaces.letters"}

    (tmp_path / "recipe.toml").write_text(SVD)
    shutil.rmtree(second.artifact("spaces.svd").folder.url)
    assert build(reference="none")[0].digest("spaces.svd") != second.digest("spaces.svd")
    again, summary = build(reference=first.id)
    assert (again.id, built(summary)) == (second.id, {"spaces.svd"})

    store = Store.at(tmp_path / "store")
    prune(store, first.history, Retention(days=0))
    add(3)
    assert semdist.open(tmp_path / "store", night(SVD).build).provenance["reference"] == second.id
    with pytest.raises(SemdistError, match=f"{first.id} was pruned"):
        build(reference=first.id)


def test_a_night_follows_what_is_current_and_mends_it(night, add, tmp_path):
    first = night(SVD).build
    add(1)
    night(SVD)
    store = Store.at(tmp_path / "store")
    roll_back(store, store.history("recipe"), None)
    (tmp_path / "corpus/1.txt").unlink()
    add(2)
    third = semdist.open(tmp_path / "store", night(SVD).build)
    assert third.provenance["reference"] == first
    shutil.rmtree(third.artifact("spaces.svd").folder.url)
    assert night(SVD).status == "unchanged"
    assert "owl" in semdist.open(tmp_path / "store").space("svd")
    # The next night finds this only when it reads the reference, and then follows the one before.
    vectors = Path(third.artifact("spaces.svd").folder.url, "vectors/00000.npy")
    vectors.write_bytes(vectors.read_bytes()[:-4] + b"junk")
    add(3)
    space = semdist.open(tmp_path / "store", night(SVD).build).artifact("spaces.svd")
    digest = semdist.open(tmp_path / "store", first).digest("spaces.svd")
    assert space.manifest["inputs"]["reference"] == digest
    unaligned = night(SVD + "[nightly]\nalign = false").build
    assert "alignment" not in semdist.open(tmp_path / "store", unaligned).space("svd").info


def test_what_cannot_be_aligned_is_stated(night, add, tmp_path):
    recipe = (
        SVD + 'stems = { model = "stemmed", space = "svd" }\n[composed]\nsum = { space = "stems" }'
    )
    night(recipe)
    (tmp_path / "recipe.toml").write_text(narrow := recipe.replace("= 6", "= 5"))
    reasons = {s.name: s.reason for s in plan(build_graph(load_recipe(tmp_path / "recipe.toml")))}
    assert reasons["spaces.svd"] == "dimensions: 6 → 5; not aligned: it has 5 dimensions, and had 6"
    assert semdist.open(tmp_path / "store", night(narrow).build).provenance["unaligned"] == {
        "spaces.svd": "it has 5 dimensions, and had 6",
        "spaces.stems": "it is made from spaces.svd",
        "composed.sum": "it is made from spaces.stems",
    }


def test_other_vectors_of_the_same_width_are_stated_too(night, add, tmp_path):
    recipe = (
        SVD + 'cbow = { model = "cbow", dimensions = 4, sample = 0, epochs = 1, vectors = "input" }'
        '\n[composed]\nbits = { space = "svd", model = "spatter_code", bits = 8, seed = 1 }'
    )
    night(recipe)
    changed = night(recipe.replace("input", "output").replace("seed = 1", "seed = 2")).build
    assert semdist.open(tmp_path / "store", changed).provenance["unaligned"] == {
        "spaces.cbow": "it has output vectors, and had input vectors",
        "composed.bits": "it has another seed",
    }
