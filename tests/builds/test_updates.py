"""Under `[nightly] update`, models go on from the current build until a full training is due."""

import shutil
from collections import Counter

import numpy as np
import pytest

import semdist
from semdist.builds.graph import build_graph
from semdist.builds.in_order import build_in_order, night_in_order
from semdist.builds.plan import plan
from semdist.corpus.changes import text_change
from semdist.corpus.training import SHARD_INPUTS
from semdist.recipe import load_recipe
from semdist.vectors.rows import paired_cosines
from tests.gate.texts import prose, shuffled
from tests.support import CORPUS, TOPIC_OF, Shaped, planted_documents, write_text

UPDATE = CORPUS + "[nightly]\nupdate = true\n"
MODELS = f"""{UPDATE}[gate]
enabled = false
[counts.near]
[spaces]
skipgram = {{ model = "skipgram", dimensions = 8, sample = 0, partitions = 2 }}
cbow = {{ model = "cbow", dimensions = 8, sample = 0, phrases = true }}
glove = {{ model = "glove", counts = "near", dimensions = 8, partitions = 2 }}
lda = {{ model = "lda", topics = 4, iterations = 20, partitions = 2 }}
"""
CBOW = '[spaces.s]\nmodel = "cbow"\ndimensions = 4\nsample = 0\nepochs = 1\n'


def test_an_update_keeps_old_words_learns_new_ones_and_resumes(night, tmp_path):
    write_text(tmp_path / "corpus/b.txt", old := planted_documents(100))
    before = semdist.open(tmp_path / "store", night(MODELS).build)
    birds = planted_documents(40, 1)[::4]
    kites = [[["kite" if word == "hawk" else word for word in s] for s in d] for d in birds]
    write_text(tmp_path / "corpus/a.txt", kites)
    write_text(tmp_path / "corpus/b.txt", old[1:])
    after = semdist.open(tmp_path / "store", night(MODELS).build)
    words = [sum(len(s) for d in documents for s in d) for documents in (old, kites, old[:1])]
    for name in after.names("spaces"):
        ours, theirs = after.space(name), before.space(name)
        counted = {"number": 1, "words": words[0], "changed": sum(words[1:]), "since_deletion": 0}
        assert ours.info["updates"] == counted
        rows = (np.array([space[word] for word in TOPIC_OF]) for space in (ours, theirs))
        assert 0.9 < paired_cosines(*rows).mean() < 1, name
        # GloVe learns nothing of words that never meet, so here its neighbours mean little.
        assert name == "glove" or TOPIC_OF.get(ours.neighbors("kite", 1)["word"][0]) == "bird", name
    glove, counts = after.space("glove"), after.counts("near").matrix.toarray()
    biases = after.artifact("spaces.glove.trained").folder.read_array("state.npy")[..., 0]
    fitted = glove.input_vectors @ glove.output_vectors.T + biases[0, :, None] + biases[1]
    errors = np.where(counts >= 10, fitted - np.log(counts.clip(1)), np.nan)
    assert np.nanmean(abs(errors[glove.words.index("kite")])) < 0.3 > np.nanmean(abs(errors))
    topics = after.space("lda").mixtures[len(kites) :], before.space("lda").mixtures[1:]
    assert np.mean(topics[0].argmax(axis=1) == topics[1].argmax(axis=1)) > 0.9

    kinds = "skipgram", "glove", "lda"
    for stage in "spaces.skipgram", "spaces.glove.trained", "spaces.lda":
        shutil.rmtree(after.artifact(stage).folder.url)
    recipe = load_recipe(tmp_path / "recipe.toml")
    killed = Shaped([1, 1], [2])
    for kind in kinds:
        killed.kills = {kind: range(100)}
        with pytest.raises(InterruptedError):
            build_in_order(recipe, killed, reference=before.id)
    killed.kills = {}
    assert build_in_order(recipe, killed, reference=before.id)[0].id == after.id


@pytest.fixture
def tonight(night, tmp_path, serial):
    """Runs a night. Returns what `plan` said of the model, and its number of updates or None."""
    write_text(tmp_path / "corpus/old.txt", planted_documents(40))

    def tonight(text, full=False):
        (tmp_path / "recipe.toml").write_text(text + "[gate]\nenabled = false")
        recipe = load_recipe(tmp_path / "recipe.toml")
        said = plan(build_graph(recipe, full=full))[-1].reason
        if night_in_order(recipe, serial, full=full).status == "unchanged":
            return said, None
        return said, semdist.open(recipe.store).space("s").info.get("updates", {}).get("number", 0)

    return tonight


def test_a_full_training_follows_by_itself_and_the_plan_says_why(tonight, tmp_path):
    def add(documents):
        seed = len(list(tmp_path.glob("corpus/*")))
        write_text(tmp_path / f"corpus/{seed}.txt", planted_documents(documents, seed))

    def check(cause, updates, text=UPDATE + "forget_after = 3\n" + CBOW, **options):
        said, number = tonight(text, **options)
        assert (cause in said, number) == (True, updates), said

    check("new", 0)
    add(8)
    check("update: about", 1)
    check("", None)
    add(8)
    check("which is over max_change = 0.3", 0)
    check("", None, full=True)
    add(1)
    check("update: about", 1)
    check("--full was given", 0, full=True)

    (tmp_path / "corpus/3.txt").unlink()
    check("update", 1)
    # This night counts too, although it builds only another table.
    tonight(UPDATE + "forget_after = 3\n[counts.near]\n" + CBOW)
    add(2)
    check("update", 2)
    check("text was deleted or edited 3 nights ago", 0)
    check("", None)
    check("[vocabulary] has other settings", 0, UPDATE + CBOW + "[vocabulary]\nmin_count = 4\n")


def test_a_corpus_with_where_is_updated_by_the_documents_that_it_selects(night, tmp_path):
    fields = 'path_fields = "{year}.txt"\nwhere = { year = { min = 1900 } }\n'
    recipe = UPDATE.replace("[nightly]", f"{fields}[gate]\nenabled = false\n[nightly]") + CBOW
    write_text(tmp_path / "corpus/1950.txt", planted_documents(20))
    night(recipe)
    write_text(tmp_path / "corpus/1850.txt", planted_documents(20, 1))
    write_text(tmp_path / "corpus/1960.txt", new := planted_documents(2, 2))
    updates = semdist.open(tmp_path / "store", night(recipe).build).space("s").info["updates"]
    assert updates["changed"] == sum(len(sentence) for document in new for sentence in document)


def test_the_gate_holds_junk_and_the_next_update_has_none_of_it(night, tmp_path):
    write_text(tmp_path / "corpus/old.txt", prose(300))
    first = night(UPDATE + CBOW).build
    write_text(tmp_path / "corpus/new.txt", shuffled(prose(40, 1)))
    held = night(UPDATE + CBOW)
    assert "updates" in semdist.open(tmp_path / "store", held.build).space("s").info
    assert any("new.txt" in reason for reason in held.verdict.reasons)
    write_text(tmp_path / "corpus/new.txt", prose(4, 1))
    after = semdist.open(tmp_path / "store", night(UPDATE + CBOW).build)
    assert (after.provenance["reference"], after.space("s").info["updates"]["changed"]) == (
        first,
        400,
    )


def test_a_change_of_text_is_that_of_the_documents_as_multisets(build, tmp_path):
    random, pool, sides = np.random.default_rng(0), planted_documents(30), []
    write_text(tmp_path / "corpus/same.txt", pool[:10])
    for _ in range(2):
        chosen = random.integers(len(pool), size=60)
        write_text(tmp_path / "corpus/other.txt", [pool[number] for number in chosen])
        built = build(CORPUS)
        sides.append((Counter(chosen), {r: built.artifact(s) for r, s in SHARD_INPUTS.items()}))
    (old, before), (new, after) = sides
    words = [sum(len(s) for n in d.elements() for s in pool[n]) for d in (new - old, old - new)]
    assert list(text_change(after, before)) == words
