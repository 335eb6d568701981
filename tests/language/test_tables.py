"""Language models that cannot fit together are refused before any is trained, and no others."""

import pytest

from semdist.errors import SemdistError
from semdist.language.ngram import Ngram
from semdist.recipe import load_recipe
from tests.language.support import CORPUS, SIMPLE, table
from tests.support import write_planted

SVD = '[spaces.svd]\nmodel = "svd"\ncounts = "near"\n[spaces.lda]\nmodel = "lda"\n'


@pytest.mark.parametrize(
    ("space", "signed"),
    [
        ('model = "embeddings"\nlanguage_model = "net"', True),
        ('model = "skipgram"', True),
        ('model = "stemmed"\nspace = "svd"', True),
        ('model = "subword"\nspace = "lda"', True),
        ('model = "distilled"\nteacher = "./encoder"', True),
        ('model = "sliced"\nspace = "svd"\nby = "year"', True),
        ('model = "sliced"\nspace = "lda"\nby = "year"', False),
        ('model = "joined"\nspaces = { simple = 1, svd = 1 }', True),
        ('model = "joined"\nspaces = { simple = 1, lda = 1 }\ncenter = true', True),
        ('model = "joined"\nspaces = { simple = 1, lda = 1 }', False),
        ('model = "joined"\nspaces = { simple = 1 }\ncenter = true', False),
        ('model = "svd"\ncounts = "near"\ndimensions = 1', False),
        ('model = "explicit"\ncounts = "near"\nweighting = "pmi"', False),
    ],
)
def test_a_space_that_must_be_signed_is_refused_with_the_recipe(tmp_path, space, signed):
    models = table("a", "ngram") + table("b", "semantic", ngram="a", space="own")
    path = tmp_path / "r.toml"
    path.write_text(f"{CORPUS}{SIMPLE}{SVD}{models}{table('net', 'gru')}[spaces.own]\n{space}")
    if not signed:
        assert load_recipe(path).language_models["b"].space == "own"
        return
    with pytest.raises(SemdistError, match=r"spaces\.own has negative values"):
        load_recipe(path)


def mixture(**limits):
    return (
        '[corpus]\npaths = ["corpus"]\n'
        + SIMPLE
        + table("a", "ngram")
        + table("b", "ngram", **limits)
        + table("c", "semantic", ngram="b", space="simple")
        + table("both", "interpolation", models=["a", "c"])
    )


@pytest.mark.parametrize("limits", [{"max_words": 9}, {"min_count": 10**6}])
def test_different_words_are_refused_without_training(build, tmp_path, monkeypatch, limits):
    write_planted(tmp_path, files=1)
    monkeypatch.setattr(Ngram, "run", lambda self, job: {})
    with pytest.raises(SemdistError, match=r"both\]: a and c have different vocabularies"):
        build(mixture(**limits))


def test_limits_that_do_not_bind_may_differ(build, tmp_path):
    write_planted(tmp_path, files=1)
    built = build(mixture(max_words=30_000))
    assert sorted(built.names("language_models")) == ["a", "b", "both", "c"]
    assert built.language_model("both").probabilities("owl").sum() == pytest.approx(1)
