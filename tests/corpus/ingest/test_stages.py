import hashlib
import itertools
import os
from collections import Counter

import pytest

import semdist
from semdist.builds.graph import build_graph
from semdist.corpus.formats.detect import Kind
from semdist.corpus.ingest.packs import PACK_BYTES, pack_files
from semdist.corpus.sources import hashes as sources
from semdist.corpus.tally import entry_accounts
from semdist.corpus.training import SHARD_INPUTS, training_shards
from semdist.errors import SemdistError
from semdist.recipe import load_recipe
from tests.support import CORPUS, hashes, planted_documents, write_planted, write_text


def training_documents(build):
    """Each training document's tokens, decoded from the shards."""
    documents = []
    for shard in training_shards({role: build.artifact(s) for role, s in SHARD_INPUTS.items()}):
        ids, _, bounds = shard.own_tokens()
        words = shard.dictionary().take(ids).to_pylist()
        documents += [tuple(words[a:b]) for a, b in itertools.pairwise(bounds)]
    return documents


def flat(documents):
    return [tuple(word for sentence in document for word in sentence) for document in documents]


def test_shards_hold_what_the_readers_give(build, shared):
    paths = [str(shared / "data/dumps/enwiki-tables.xml.bz2")]
    paths += map(str, sorted((shared / "data/trees/gum").iterdir())[:70])
    built = build(f"[corpus]\npaths = {paths}")
    expected = flat(document.sentences for document in semdist.read_corpus(paths))
    assert Counter(training_documents(built)) == Counter(expected)
    assert len(built.artifact("corpus").needs) == 1


def test_the_vocabulary_equals_a_plain_count(build, tmp_path):
    documents = [*planted_documents(300), [["null", "nan", "é", "z", "NA"]] * 5]
    write_text(tmp_path / "corpus/a.txt", documents)
    built = build(CORPUS + "[counts.c]")
    texts = [[word.lower() for word in text] for text in flat(documents)]
    counts = Counter(word for text in texts for word in text)
    frequent = sorted((w for w in counts if counts[w] >= 5), key=lambda w: (-counts[w], w))
    assert built.counts("c").words == frequent
    assert len(built.artifact("vocabulary").info["bounds"]) > 1

    table = built.frequencies([*counts, "Owl", "unheard"]).set_index("word")
    assert table["count"].to_dict() == {**counts, "Owl": counts["owl"], "unheard": 0}
    assert table.loc["owl", "documents"] == sum("owl" in text for text in texts)
    assert table.loc["z", "per_million"] == pytest.approx(5e6 / counts.total())
    assert 10 ** table.loc["z", "zipf"] == pytest.approx(5e9 / counts.total())
    assert (
        build(CORPUS + "[vocabulary]\nmax_size = 7\n[counts.c]").counts("c").words == frequent[:7]
    )


def test_held_out_text_and_its_copies_are_not_trained_on(build, tmp_path):
    documents = planted_documents(200)
    write_text(tmp_path / "corpus/a.txt", documents)
    write_text(tmp_path / "corpus/b.txt", documents[::-1])
    built = build(CORPUS + "held_out = { dev = 1000, test = 500 }")
    trained = Counter(training_documents(built))
    assert set(trained.values()) == {2}
    held = set(flat(documents)) - set(trained)
    account = built.provenance["accounts"]["corpus.held_out"]
    assert 1000 <= account["words.dropped.dev"] < 1300
    assert 500 <= account["words.dropped.test"] < 800
    assert account["words.read"] - account["words.kept"] == 2 * sum(map(len, held))
    owls = sum(text.count("owl") for text in trained.elements())
    assert built.frequencies("owl")["count"].item() == owls


def test_named_files_are_held_out_even_inside_the_corpus_folder(build, tmp_path):
    documents = planted_documents(30)
    write_text(tmp_path / "corpus/a.txt", documents[:22])
    write_text(tmp_path / "corpus/test.txt", documents[20:])
    built = build(CORPUS + 'held_out = { test = "corpus/test.txt" }')
    assert training_documents(built) == flat(documents[:20])


def test_max_words_keeps_a_sample_that_only_grows(build, tmp_path):
    write_planted(tmp_path, files=1)
    small, large = (training_documents(build(f"{CORPUS}max_words = {n}")) for n in (1000, 2000))
    assert 850 < sum(map(len, small)) <= 1000
    assert set(small) < set(large)


def test_holding_out_everything_is_refused(build, tmp_path):
    write_planted(tmp_path, files=1)
    with pytest.raises(SemdistError, match="leaves none to train on"):
        build(CORPUS + "held_out = { dev = 1000000 }")


def test_files_are_known_by_content(build, tmp_path):
    write_planted(tmp_path, documents=10)
    first = build(CORPUS)
    (tmp_path / "corpus/0.txt").rename(tmp_path / "corpus/z.txt")
    assert build(CORPUS).artifact("corpus").path == first.artifact("corpus").path

    write_text(tmp_path / "corpus/new.txt", planted_documents(10, seed=9))
    before = hashes(tmp_path / "store/artifacts/shards")
    build(CORPUS)
    added = hashes(tmp_path / "store/artifacts/shards").keys() - before.keys()
    assert len({name.split("/")[0] for name in added}) == 1


def test_a_files_stat_spares_reading_it_but_hides_no_change(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_CLOCK_TICK_SECONDS", 0)
    (tmp_path / "recipe.toml").write_text(CORPUS)
    file = tmp_path / "corpus/a.txt"
    write_text(file, [[["owl"]]])
    read, hash_file = [], sources.hash_file
    monkeypatch.setattr(sources, "hash_file", lambda url: read.append(url) or hash_file(url))

    def digest():
        graph = build_graph(load_recipe(tmp_path / "recipe.toml"))
        graph.prepare()
        return graph.sources["files"][0]["sha256"]

    assert digest() == digest() == hashlib.sha256(b"owl\n").hexdigest()
    assert len(read) == 1
    stat = file.stat()
    while file.stat().st_ctime == stat.st_ctime:
        write_text(file, [[["elk"]]])
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert digest() == hashlib.sha256(b"elk\n").hexdigest()


def test_a_corpus_folder_may_hold_its_own_recipe_and_store(build, tmp_path):
    write_planted(tmp_path, files=1)
    recipe = '[corpus]\npaths = ["."]'
    first = build(recipe)
    assert build(recipe).id == first.id
    assert [file["path"] for file in first.provenance["files"]] == [str(tmp_path / "corpus/0.txt")]


def test_a_new_small_file_disturbs_one_pack():
    def source(n):
        digest = hashlib.sha256(str(n).encode()).hexdigest()
        return sources.Source(str(n), "", "train", digest, 50_000, Kind("text"))

    files = list(map(source, range(2000)))
    before, after = pack_files(files), pack_files([source(-1), *files[::-1]])
    assert Counter(file for pack in before for file in pack) == Counter(files)
    assert 12 <= len(before) <= 32
    assert max(map(len, before)) * 50_000 <= PACK_BYTES
    assert len(set(before) - set(after)) == 1


def test_every_account_balances(whole):
    for stage, account in whole[0].provenance["accounts"].items():
        for unit in {key.split(".")[0] for key in account}:
            total = sum(n for key, n in account.items() if key.startswith(f"{unit}."))
            assert total == 2 * account[f"{unit}.read"] > 0, (stage, unit)


def test_each_training_entry_has_an_account(build, tmp_path):
    for name, animals in {"a/1.txt": "owls", "a/2.txt": "cats", "b.txt": "foxes"}.items():
        write_text(tmp_path / name, [[[animals, "hunt"]] * 5, [["..."]]])
    write_text(tmp_path / "dev.txt", [[["mice"]]])
    built = build('[corpus]\npaths = ["a", "b.txt"]\nheld_out = { dev = "dev.txt" }')
    one = {"paragraphs.read": 2, "paragraphs.kept": 1, "paragraphs.dropped.empty": 1, "words": 10}
    assert entry_accounts(built.artifact("corpus"), built.provenance) == {
        str(tmp_path / "a"): {key: 2 * count for key, count in one.items()},
        str(tmp_path / "b.txt"): one,
    }


def test_a_users_stop_words_reach_the_vocabulary_and_read_no_file_again(build, tmp_path):
    write_planted(tmp_path, files=1)
    (tmp_path / "corpus/stop list").write_bytes(b"\xef\xbb\xbf# hawk\r\nOWL\r\n\r\nwren\r\n")

    def stops(built):
        words = built.artifact("vocabulary").folder.read_table("words.parquet").to_pylist()
        return {row["word"] for row in words if not row["content"]}

    recipe = '[corpus]\npaths = "corpus/0.txt"\n'
    assert stops(build(recipe)) == {"the", "of", "and"}
    listed = build(recipe + 'stop_words = ["Owl", "wren"]')
    assert stops(listed) == {"owl", "wren"}
    from_file = build(CORPUS + 'stop_words = "corpus/stop list"')
    assert from_file.artifact("vocabulary").path == listed.artifact("vocabulary").path
    assert len(list((tmp_path / "store/artifacts/shards").iterdir())) == 1


def test_a_file_that_changes_after_it_is_hashed_is_refused(tmp_path):
    write_planted(tmp_path, files=1, documents=3)
    (tmp_path / "recipe.toml").write_text(CORPUS)
    graph = build_graph(load_recipe(tmp_path / "recipe.toml"))
    ((_, pack),) = graph.stages["corpus"].packs
    write_text(tmp_path / "corpus/0.txt", [[["other"]]])
    with pytest.raises(SemdistError, match=r"0\.txt changed while it was read"):
        pack.write(graph.store, None)
    assert not hashes(tmp_path / "store")


def test_a_documents_hash_is_that_of_its_tokens_and_sentences(build, tmp_path):
    texts = ["Barn owl hunts", "barn, owl hunts!", "bar nowl hunts", "barn\nowl hunts"]
    (tmp_path / "corpus").write_text("\n\n".join(texts))
    shards = build(CORPUS + "[vocabulary]\nmin_count = 1").artifact("corpus").needs[0]
    first, same, *others = shards.read_table("documents/00000.parquet")["hash"].to_pylist()
    assert first == same
    assert len({first, *others}) == 3


def test_a_language_without_stop_words_is_pointed_out(build, tmp_path):
    write_planted(tmp_path, files=1, documents=5)
    with pytest.warns(UserWarning, match="no stop words for the language 'eng'"):
        build(CORPUS + 'language = "eng"')
