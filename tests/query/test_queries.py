import pickle

import numpy as np
import pandas as pd
import pytest

import semdist
from semdist.cli import listing
from semdist.errors import SemdistError, UnknownWordsWarning
from tests.support import CORPUS, write_planted, write_text, write_word_pairs


@pytest.mark.filterwarnings("ignore:Call to deprecated `init_sims`")
@pytest.mark.parametrize("name", ["simple", "svd", "topics", "skipgram"])
def test_queries_equal_gensims(whole, name):
    space = semdist.open(whole[1] / "store").space(name)
    vectors = space.to_gensim()
    assert space.vectors.dtype == np.float32
    assert not space.vectors.flags.writeable
    np.testing.assert_array_equal(space["Owl"], vectors["owl"])
    assert space.similarity("owl nest", "Hull, egg!") == pytest.approx(
        vectors.n_similarity(["owl", "nest"], ["hull", "egg"]), abs=1e-5
    )
    for found, expected in [
        (space.neighbors("owl", k=100), vectors.most_similar("owl", topn=100)),
        (
            space.analogy("owl", "hull", "egg", 99),
            vectors.most_similar(["hull", "egg"], ["owl"], 99),
        ),
        (
            space.analogy("owl", "hull", "egg", 99, method="3CosMul"),
            vectors.most_similar_cosmul(["hull", "egg"], ["owl"], 99),
        ),
    ]:
        assert list(found) == ["word", "similarity"]
        assert found["similarity"].is_monotonic_decreasing
        assert dict(found.to_numpy().tolist()) == pytest.approx(dict(expected), 1e-3, 1e-5)


def test_stored_sentences_are_searched_across_parts(whole):
    composed = whole[0].composed("sentences")
    vectors, query = composed.vectors[:], composed.compose("owl nest hull")
    cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    found = composed.neighbors("owl nest hull", k=20)
    np.testing.assert_allclose(found["similarity"], np.sort(cosines)[::-1][:20], atol=1e-5)
    np.testing.assert_allclose(found["similarity"], cosines[found.index], atol=1e-5)
    assert found["text"].tolist() == [composed.texts[row] for row in found.index]


def test_unknown_words_are_never_passed_over_in_silence(whole):
    space = whole[0].space("svd")
    assert "fether" not in space
    for query in space.__getitem__, space.neighbors, space.compose:
        with pytest.raises(
            KeyError, match=r"^'fether' is not in space svd.*Did you mean 'feather'"
        ) as e:
            query("fether")
    assert str(pickle.loads(pickle.dumps(e.value))) == str(e.value)
    with pytest.warns(UnknownWordsWarning, match="'zzz'") as caught:
        np.testing.assert_array_equal(space.compose("owl zzz"), space["owl"])
    assert caught[0].filename == __file__
    with pytest.raises(SemdistError, match="No word of 'zzz yyy'"):
        space.compose("zzz yyy")


def test_mistakes_name_the_nearest_choice(whole):
    build = whole[0]
    space = build.space("svd")
    for mistake, hint in [
        (lambda: build.space("skipgam"), "skipgram"),
        (lambda: build.composed("phrase"), "phrases"),
        (lambda: space.compose("owl egg", model="dilate"), "dilation"),
        (lambda: space.compose("owl egg", model="dilation", lamb=2), "lam"),
        (lambda: space.compose("owl egg", relation="verb-obj"), "verb-object"),
    ]:
        with pytest.raises(SemdistError, match=f"Did you mean '{hint}'"):
            mistake()


def test_a_tree_without_labels_loses_no_word_in_silence(whole):
    with pytest.raises(SemdistError, match="'owl' stands where a label"):
        whole[0].space("svd").compose("((owl nest) (hawk egg))")


def test_a_phrase_has_the_frequency_of_its_concordance(whole):
    build = whole[0]
    tokens = build.concordance("owl", k=1, width=50).iloc[0][:3].str.cat(sep=" ").split()
    phrases = ["Owl, nest", "nest owl", " ".join(tokens[:3]), "owl zzz", "owl"]
    table = build.frequencies(phrases)
    for phrase, row in zip(phrases, table.itertuples(), strict=True):
        uses = build.concordance(phrase, k=None)
        assert (row.count, row.documents) == (len(uses), uses["document"].nunique())
    assert (table["count"] > 0).tolist() == [True, True, True, False, True]
    assert table.iloc[-1].tolist() == build.frequencies("owl").iloc[0].tolist()


def test_what_is_no_text_has_no_frequency(whole):
    for query in lambda: whole[0].frequencies(None), lambda: whole[0].space("svd").compose(np.nan):
        with pytest.raises(SemdistError, match="must be a string"):
            query()
    column = pd.Series(["Owl", "", pd.NaT, "unheard"], index=list("dcba"))
    table = whole[0].frequencies(column)
    assert table.index.equals(column.index)
    owls = whole[0].frequencies("owl")["count"][0]
    np.testing.assert_array_equal(table["count"], [owls, np.nan, np.nan, 0])


def test_a_concordance_lists_every_use_in_the_training_text(whole):
    build = whole[0]
    sentences = [text.split() for text in build.composed("sentences").texts]
    expected = [
        (" ".join(s[max(0, i - 2) : i]), " ".join(s[i + 2 : i + 4]), " ".join(s))
        for s in sentences
        for i in range(len(s))
        if s[i : i + 2] == ["owl", "hawk"]
    ]
    found = build.concordance("Owl, hawk", k=None, width=2)
    assert list(found[["left", "right", "sentence"]].itertuples(index=False)) == expected
    assert set(found["match"]) == {"owl hawk"}
    assert build.concordance("owl hawk", k=3, width=2).equals(found[:3])
    owls = build.concordance("owl", k=None)
    assert len(owls) == build.frequencies("owl")["count"][0]
    assert build.concordance("unheard").empty


def test_a_use_names_its_document(build, tmp_path):
    rows = ["id,title,text", "1,Ships,A sail. A mast.", "2,Birds,Hawks fly. The Owl hunts! Owl"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    found = build('[corpus]\npaths = ["a.csv"]\n[vocabulary]\nmin_count = 1').concordance("owl")
    assert found.to_numpy().tolist() == [
        ["the", "owl", "hunts", "The Owl hunts!", "2", "Birds"],
        ["", "owl", "", "Owl", "2", "Birds"],
    ]


def test_top_contexts_are_an_explicit_vectors_largest_values(whole):
    space = whole[0].space("simple")
    weights = dict(zip(space.contexts, space["owl"], strict=True))
    found = space.top_contexts("owl", k=4)
    assert found["context"].tolist() == sorted(weights, key=weights.get, reverse=True)[:4]
    with pytest.raises(SemdistError, match="not contexts"):
        whole[0].space("svd").top_contexts("owl")


def test_a_zero_vector_is_no_neighbour_and_has_none(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["owl", "hawk", "wren"], ["alone"]]] * 5)
    space = build(CORPUS + '[counts.c]\n[spaces.s]\nmodel = "explicit"\ncounts = "c"').space("s")
    assert space.neighbors("owl")["word"].tolist() == ["hawk", "wren"]
    assert space.analogy("owl", "hawk", "owl", method="3cosmul")["word"].tolist() == ["wren"]
    with pytest.raises(SemdistError, match="is zero"):
        space.neighbors("alone")
    found = space.neighbors(["alone", "owl"])
    assert found["problem"].tolist() == ["zero vector", "", ""]
    assert found["word"].tolist()[1:] == ["hawk", "wren"]


def test_each_recipe_has_its_own_current_build(build, tmp_path):
    write_planted(tmp_path, files=1)
    old = build(CORPUS, "nightly")
    nightly = build(CORPUS + "[counts.c]", "nightly")
    assert semdist.open(tmp_path / "store").id == nightly.id != old.id
    trial = build(CORPUS + "[counts.c]\nwindow = 1", "trial")
    assert semdist.open(tmp_path / "store", recipe="nightly").id == nightly.id
    assert semdist.open(tmp_path / "store", build=old.id).names("counts") == []
    assert trial.artifact("vocabulary").path == nightly.artifact("vocabulary").path
    assert trial.scores.empty
    with pytest.raises(SemdistError, match="several recipes: nightly, trial"):
        semdist.open(tmp_path / "store")


def test_a_model_with_a_smaller_task_is_not_called_the_best(build, tmp_path):
    write_planted(tmp_path, files=1, documents=40)
    write_word_pairs(tmp_path)
    (tmp_path / "few.txt").write_text("owl 1 0\nhawk 1 0\nwren 1 0\nhull 0 1\n")
    made = build(
        f"""{CORPUS}held_out = {{ test = 300 }}
        [spaces]
        few = {{ model = "imported", path = "few.txt" }}
        letters = {{ model = "spelling", dimensions = 8 }}
        [language_models]
        small = {{ model = "ngram", order = 1, max_words = 3 }}
        unigram = {{ model = "ngram", order = 1 }}
        bigram = {{ model = "ngram", order = 2 }}
        [evaluation]
        benchmarks = ["wordsim353"]
        data = "benchmarks"
        """
    )
    scores = {key.model: headline.score for key, headline in made.headlines.items()}
    assert scores["few"] > scores["letters"]
    assert scores["small"] < scores["bigram"] < scores["unigram"]
    (row,) = listing.rows(str(tmp_path / "store"), None)
    assert [score["model"] for score in row["scores"] if score["best"]] == ["letters", "bigram"]
