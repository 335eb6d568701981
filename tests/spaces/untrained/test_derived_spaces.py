"""`joined`, `stemmed` and `spelling`, and `blockwise` composition, against plain NumPy."""

import numpy as np
import pytest

from semdist.errors import SemdistError
from semdist.recipe import load_recipe
from semdist.spaces.untrained.spelling import Spelling
from tests import harness
from tests.support import CORPUS, planted_documents, shrink, write_text

RECIPE = """
[spaces.all]
model = "joined"
spaces = { wide = 0.5, few = 2, letters = 1 }
[spaces.wide]
model = "explicit"
counts = "near"
[spaces.few]
model = "imported"
path = "few.txt"
[spaces.letters]
model = "spelling"
dimensions = 16
[spaces.centred]
model = "joined"
spaces = { letters = 3, few = 1 }
center = true
[spaces.even]
model = "joined"
spaces = { few = 2, wide = 0.5 }
normalize = true
[spaces.weighed]
model = "joined"
spaces = { letters = 0.5, few = 2 }
weigh_by = "few"
[spaces.stems]
model = "stemmed"
space = "centred"
share = 0.25
[spaces.sparse_stems]
model = "stemmed"
space = "wide"
share = 0.25
[counts.near]
[composed.mixed]
space = "all"
model = "blockwise"
units = "phrases"
blocks.wide = { model = "multiplicative" }
blocks.few = { model = "weighted_additive", alpha = 1, beta = 1, relations.verb-object.beta = 3 }
"""
FEW = {"sail": [1, 0, 2], "owl": [0, 3, 4], "unheard": [1, 1, 1], "nest": [-1, 2, 0]}


@pytest.fixture(scope="module")
def built(executor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("derived")
    forms = [["sailing", "mast", "sails", "tide", "sailing"]] * 5
    write_text(folder / "corpus/0.txt", [*planted_documents(40), forms])
    lines = (" ".join(map(str, [word, *vector])) for word, vector in FEW.items())
    (folder / "few.txt").write_text("4 3\n" + "\n".join(lines) + "\n")
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        patch.setattr("semdist.spaces.derived.PART_CELLS", 400)
        return harness.build(folder / "recipe.toml", CORPUS + RECIPE, executor)[0]


def unit(vector):
    return vector / np.linalg.norm(vector)


def block(space, words, weight, center):
    vectors = space.vectors - center * space.vectors.mean(axis=0)
    vectors = weight * vectors / np.linalg.norm(vectors, axis=1).mean()
    rows = dict(zip(space.words, vectors, strict=True))
    return np.array([rows.get(word, 0 * vectors[0]) for word in words])


@pytest.mark.parametrize(
    ("name", "weights", "center"),
    [("all", {"wide": 0.5, "few": 2, "letters": 1}, 0), ("centred", {"letters": 3, "few": 1}, 1)],
)
def test_a_joined_space_is_its_scaled_members_end_to_end(built, name, weights, center):
    joined = built.space(name)
    assert joined.words == built.space("wide").words
    assert len(joined.matrix.parts) > 1
    assert joined.matrix.sparse == ("wide" in weights)
    blocks = [block(built.space(m), joined.words, w, center) for m, w in weights.items()]
    np.testing.assert_allclose(joined.vectors, np.hstack(blocks), atol=1e-5)


@pytest.mark.parametrize(("name", "source"), [("stems", "centred"), ("sparse_stems", "wide")])
def test_only_words_with_one_stem_move_together(built, name, source):
    stemmed, source = built.space(name), built.space(source)
    family = [source.words.index(word) for word in ("sail", "sails", "sailing")]
    expected = np.array(source.vectors)
    mean = np.average(expected[family], axis=0, weights=np.sqrt(source.counts[family]))
    expected[family] = 0.75 * expected[family] + 0.25 * mean
    np.testing.assert_allclose(stemmed.vectors, expected, atol=1e-5)


def test_spelling_cosines_are_those_of_the_sets_of_ngrams():
    owl, owls, rice = Spelling(dimensions=4096, shortest=3, longest=3).vectors(
        ["owl", "owls", "ríce"]
    )
    # <ow owl wl> <owl> against <ow owl wls ls> <owls>
    assert (owl @ owls, owl @ rice, rice @ rice) == pytest.approx((2 / 20**0.5, 0, 1))


@pytest.mark.parametrize("name", ["letters", "centred", "all"])
def test_an_unknown_word_gets_the_spelling_block_that_a_known_one_has(built, name):
    space = built.space(name)
    columns = slice(-16, None) if name == "all" else slice(16)
    hawk, hawks = (space.compose(word, unknown="spelling") for word in ("hawk", "hawks"))
    letters = Spelling(dimensions=16).vectors(["hawk", "hawks", "owl"])
    scale = np.linalg.norm((hawk - space["owl"])[columns]) / np.linalg.norm(letters[0] - letters[2])
    np.testing.assert_allclose(
        (hawks - hawk)[columns], scale * np.diff(letters[:2].T).T[0], atol=1e-5
    )
    assert not np.delete(hawks, columns).any()


def test_blockwise_averages_the_cosines_of_its_members(built):
    wide, letters, few = built.space("wide"), built.space("letters"), built.space("few")

    def blocks(verb, noun, beta):
        return np.concatenate(
            [
                0.5 * unit(wide[verb] * wide[noun]),
                2 * unit(beta * few[verb] + few[noun]),
                unit(letters[verb] + letters[noun]),
            ]
        )

    mixed = built.composed("mixed")
    expected = unit(blocks("owl", "nest", 3)) @ unit(blocks("nest", "owl", 3))
    assert mixed.similarity("owl nest", "nest owl", relation="verb-object") == pytest.approx(
        expected
    )
    stored = mixed.vectors[mixed.texts.index("owl nest")]
    np.testing.assert_allclose(stored, blocks("owl", "nest", 1), atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("letters = 3", "stems = 3", "is made of itself: centred, in stems, in centred"),
        ("letters = 3", "leters = 3", r"no table \[spaces.leters\]. Did you mean 'letters'"),
        ("blocks.wide", "blocks.wid", "no member 'wid'. Did you mean 'wide'"),
        ('space = "all"', 'space = "few"', "It is not a joined space"),
        ('"multiplicative"', '"sif"', "blocks.wide: sif needs a whole space"),
        ("alpha = 1", "normalize = true", "normalize is for whole words"),
        ("dimensions = 16", "shortest = 5", "shortest = 5 is above longest = 4"),
    ],
)
def test_mistakes_are_found_before_anything_is_built(tmp_path, old, new, cause):
    (tmp_path / "r.toml").write_text(CORPUS + RECIPE.replace(old, new))
    with pytest.raises(SemdistError, match=cause):
        load_recipe(tmp_path / "r.toml")


def test_normalize_gives_every_word_the_same_weights(built):
    joined, wide = built.space("even"), built.space("wide")
    expected = np.hstack([2 * unit(np.array(FEW["owl"])), 0.5 * unit(wide["owl"])])
    np.testing.assert_allclose(joined["owl"], expected, atol=1e-6)


def test_one_members_lengths_weigh_the_other_blocks(built):
    joined, letters = built.space("weighed"), built.space("letters")
    mean = np.linalg.norm(list(FEW.values()), axis=1).mean()
    expected = np.hstack([0.5 * 5 * letters["owl"], 2 * np.array(FEW["owl"])]) / mean
    np.testing.assert_allclose(joined["owl"], expected, atol=1e-6)
    np.testing.assert_allclose(joined["mast"], [*0.5 * letters["mast"], 0, 0, 0], atol=1e-6)
