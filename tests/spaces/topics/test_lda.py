import shutil
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.pipeline.placement import placing
from semdist.pipeline.serial import SerialExecutor
from semdist.spaces.topics import document_counts, lda
from semdist.spaces.topics.view import TopicSpace
from tests import harness
from tests.support import (
    CORPUS,
    TOPIC_OF,
    TOPICS,
    Shaped,
    planted_documents,
    shrink,
    write_planted,
    write_text,
)

TABLE = '[spaces.t]\nmodel = "lda"\n'
RECIPE = CORPUS + TABLE
FITTED = 'topics = 4\nalpha = 1\noptimize = ["alpha", "beta"]\n'
PLANTED = 1 / np.arange(3, 13) / (1 / np.arange(3, 13)).sum()


def likeliest(folder, text):
    """Of three seeds, since a chain may end with two planted topics merged."""
    builds = (
        harness.build(folder / "r.toml", f"{text}\nseed = {n}", SerialExecutor())[0]
        for n in (1, 2, 3)
    )
    return min((b.space("t") for b in builds), key=lambda space: space.info["loss"]["values"][-1])


@pytest.fixture(scope="module", params=[(1, 10**8), (4, 10**8), (2, 30_000)], ids=str)
def planted(request, tmp_path_factory):
    """A space, and the content words of its documents. The last case has two rounds an epoch.

    The second holds its counts as a model of many topics does.
    """
    folder, (partitions, block_bytes) = tmp_path_factory.mktemp("lda"), request.param
    documents = [*planted_documents(300), [["the", "of"]], [["owl"]]]
    write_text(folder / "corpus/a.txt", documents)
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        patch.setattr(lda, "BLOCK_BYTES", block_bytes)
        patch.setattr(lda, "FIT_EVERY", 8)
        if partitions == 4:
            patch.setattr(document_counts, "MOST_DENSE", 0)
        text = RECIPE + FITTED + f"iterations = 18\npartitions = {partitions}"
        space = likeliest(folder, text)
    return space, [[w for s in document for w in s if w in TOPIC_OF] for document in documents]


def test_planted_topics_are_recovered(planted):
    space, documents = planted
    assert set(space.words) == set(TOPIC_OF)
    np.testing.assert_allclose(space.topic_words.sum(axis=1), 1, rtol=1e-5)
    assert sum(space.info["topic_tokens"]) == sum(map(len, documents))
    # Documents of one topic, and topics without each other's words, call for smaller priors.
    assert max(*space.alpha, space.info["beta"]) < 0.1
    for name, words in TOPICS.items():
        mixture = space.infer(" ".join(words))
        topic = mixture.argmax()
        assert mixture[topic] == pytest.approx(
            (10 + space.alpha[topic]) / (10 + space.alpha.sum()), abs=1e-3
        )
        found = [space[word][topic] for word in words]
        np.testing.assert_allclose(found, PLANTED, atol=0.03)
        top = space.top_words(topic, k=10)
        assert dict(top.to_numpy()) == dict(zip(words, found, strict=True))
        assert top["probability"].is_monotonic_decreasing
        assert space.topics(k=3)["words"][topic] == list(top["word"][:3])

        best = space.top_documents(topic, k=7)
        assert {TOPIC_OF[w] for row in best["document"] for w in documents[row]} == {name}
        assert list(best["share"]) == sorted(space.mixtures[:, topic], reverse=True)[:7]
        assert list(best["words"]) == [len(documents[row]) for row in best["document"]]


def test_the_loss_is_the_likelihood_of_the_stored_model(planted):
    space, documents = planted
    alpha, beta, loss = space.alpha, space.info["beta"], space.info["loss"]
    lengths, totals = space.documents["words"].to_numpy(), np.array(space.info["topic_tokens"])
    assert list(lengths) == list(map(len, documents))
    by_document = np.rint(space.mixtures[:] * (lengths + alpha.sum())[:, None] - alpha)
    by_word = np.rint(space.topic_words * (totals + 40 * beta)[:, None] - beta)
    np.testing.assert_array_equal(by_document.sum(axis=0), totals)
    np.testing.assert_array_equal(by_word.sum(axis=0), space.counts)

    def polya(counts, prior):
        rows = gammaln(prior.sum()) - gammaln(counts.sum(axis=1) + prior.sum())
        return rows.sum() + (gammaln(counts + prior) - gammaln(prior)).sum()

    likelihood = polya(by_document, alpha) + polya(by_word, np.full(40, beta))
    assert loss["values"][-1] == pytest.approx(-likelihood / totals.sum(), rel=1e-9)
    assert len(loss["values"]) == len(loss["steps"]) == 18
    assert loss["values"][-1] < loss["values"][0] - 1


def test_empty_and_one_word_documents_have_mixtures_that_sum_to_1(planted):
    space, _ = planted
    prior, bird = space.alpha / space.alpha.sum(), space["owl"].argmax()
    np.testing.assert_allclose(space.mixtures[:].sum(axis=1), 1, rtol=1e-6)
    with pytest.warns(UnknownWordsWarning, match="'the', 'zebra'"):
        wordless = [space.mixtures[-2], space.infer(""), space.infer("the zebra")]
    np.testing.assert_allclose(wordless, [prior] * 3, rtol=1e-6)
    one = (space.alpha + np.eye(4)[bird]) / (1 + space.alpha.sum())
    np.testing.assert_allclose([space.mixtures[-1], space.infer("Owl.")], [one] * 2, atol=1e-2)
    table = space.infer(pd.Series([np.nan, "the owl"], ["a", "b"]))
    np.testing.assert_allclose(table.loc[["a", "b"], "v0":"v3"], [prior, space.infer("owl")])
    assert table[["unknown", "problem"]].to_numpy().tolist() == [
        ["", "no modelled words"],
        ["the", ""],
    ]


def test_coherence_is_the_npmi_of_the_top_words_in_the_documents(planted):
    space, documents = planted

    def npmi(a, b):
        p_a, p_b, both = (
            np.mean([set(words) <= set(d) for d in documents]) for words in ([a], [b], [a, b])
        )
        return np.log(both / p_a / p_b) / -np.log(both)

    tops = space.topics(relevance=1)["words"]
    expected = [np.mean([npmi(*pair) for pair in combinations(top, 2)]) for top in tops]
    np.testing.assert_allclose(space.coherence()["npmi"], expected)


def test_held_out_perplexity_is_that_of_the_planted_topics(tmp_path):
    write_planted(tmp_path)
    held_out = planted_documents(80, seed=9)
    write_text(tmp_path / "dev.txt", held_out)
    text = CORPUS + 'held_out = { dev = ["dev.txt"], test = 400 }\n' + TABLE + FITTED
    space = likeliest(tmp_path, text + "iterations = 30")
    dev, test = space.perplexity().itertuples()
    assert (dev.subset, dev.documents, test.subset) == ("dev", 80, "test")
    chance = {word: p for words in TOPICS.values() for word, p in zip(words, PLANTED, strict=True)}
    chances = [[chance[w] for s in document for w in s if w in chance] for document in held_out]
    truth = np.exp(-np.log(np.hstack([c[len(c) // 2 :] for c in chances])).mean())
    assert dev.perplexity == pytest.approx(truth, rel=0.02)
    assert dev.low < truth < dev.high < dev.low + 1
    words = [word for document in held_out for sentence in document for word in sentence]
    assert dev.coverage == pytest.approx(np.mean([word in TOPIC_OF for word in words]))
    assert len(space.mixtures) == 300 - test.documents

    texts = [" ".join(map(" ".join, document)) for document in held_out]
    assert space.perplexity([*texts, None])["perplexity"].item() == pytest.approx(dev.perplexity)
    # The second half is predicted, and never looked at.
    assert space.perplexity("owl hawk wren hull mast sail")["perplexity"].item() > 500
    assert space.perplexity([])["perplexity"].isna().all()


@contextmanager
def short_of_memory(*arguments):
    with placing(*arguments) as place:
        yield lambda demand: place(demand)._replace(spills=True)


@pytest.mark.parametrize("block_bytes", [20_000, 10**8], ids=["many blocks", "P blocks"])
def test_a_run_that_is_killed_and_resumed_on_changing_workers_gives_a_clusters_bytes(
    build, executor, tmp_path, monkeypatch, block_bytes
):
    monkeypatch.setattr(lda, "FIT_EVERY", 2)
    monkeypatch.setattr(lda, "BLOCK_BYTES", block_bytes)
    write_planted(tmp_path)
    text = RECIPE + FITTED + "iterations = 5\npartitions = 4"
    digest = build(text, on=executor).space("t").artifact.digest
    shutil.rmtree(tmp_path / "store/artifacts/lda")
    monkeypatch.setattr(lda, "TASK_TOKENS", 5_000)
    # Each of these has too little memory for the tokens, so a lone one keeps them on disk.
    monkeypatch.setattr("semdist.pipeline.rotation.placing", short_of_memory)
    killed = Shaped([1, 1], [1] * 4, [3], [2, 2], [1], kills={"lda": [1, 3]})
    for _ in range(2):
        with pytest.raises(InterruptedError):
            build(text, "r", killed)
    assert build(text, "r", killed).space("t").artifact.digest == digest
    assert killed.groups == {1, 2, 4}


def test_a_text_of_100_000_words_with_no_break_trains_to_its_last_word(build, tmp_path):
    write_text(tmp_path / "corpus/a.txt", [[["owl"] * 99_995 + ["hawk"] * 5]])
    space = build(RECIPE + "topics = 1\niterations = 2\npartitions = 4").space("t")
    np.testing.assert_allclose(space.topic_words * 100_000.2, [[99_995.1, 5.1]], rtol=1e-6)
    assert space.documents["words"].sum() == 100_000
    np.testing.assert_array_equal(space.mixtures[:], np.ones((len(space.documents), 1)))


def test_too_few_sweeps_to_fit_the_priors_are_refused():
    with pytest.raises(SemdistError, match="needs more than iterations = 3"):
        lda.Lda.parse({"optimize": ["alpha"], "iterations": 3}, "[spaces.t]")


def test_an_earlier_version_lists_its_topics_and_says_what_it_lacks(planted):
    new, _ = planted
    info = {key: new.info[key] for key in ("vectors", "topic_tokens", "tokenizer")}
    old = TopicSpace("old", replace(new.artifact, manifest={**new.artifact.manifest, "info": info}))
    assert old.topics().equals(new.topics())
    assert old.infer("owl hawk").argmax() == new.infer("owl hawk").argmax()
    for ask in old.coherence, old.perplexity, lambda: old.top_documents(0):
        with pytest.raises(SemdistError, match="Build again"):
            ask()
    for topic in 4, -1, "0":
        with pytest.raises(SemdistError, match="numbered 0 to 3"):
            new.top_words(topic)
