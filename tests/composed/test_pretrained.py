import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import semdist
from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.neural.encoders.hub import fetch
from tests.encoders import TinyEncoder
from tests.support import CORPUS, TOPIC_OF, unavailable, write_planted

TINY = TinyEncoder([*TOPIC_OF, "Owl", "the", "!", ".", "query", ":"])
TABLE = CORPUS + '[composed.t]\nmodel = "pretrained"\nencoder = "{}"\n'
RECIPE = TABLE.format("models/tiny")
POOLING = "1_Pooling/config.json"
LONG = "Owl hawk, the wren! hull keel"


def modules(*names):
    return {"modules.json": [{"type": f"sentence_transformers.models.{name}"} for name in names]}


@pytest.fixture
def model(tmp_path):
    """The folder of an encoder, beside a small corpus."""
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a.txt").write_text("Owl hawk! The hull, the keel.\n\n" * 5)
    TINY.write(tmp_path / "models/tiny")
    return tmp_path / "models/tiny"


def test_texts_are_stored_searched_scored_and_exported_as_written(build, tmp_path, model):
    pairs = [("Owl hawk!", "owl hawk"), ("zzz qqq", "hull"), ("owl egg", "egg owl"), ("a", "b c")]
    rated = pd.DataFrame(pairs, columns=["first", "second"]).assign(rating=[3, 1, 4, 2])
    rated.to_csv(tmp_path / "rated.csv", index=False)
    (tmp_path / "units.txt").write_text("Owl!\n(NP (NN Owl) (NN egg))\nzzz\n" + "owl " * 70)
    listed = '[composed.u]\nmodel = "pretrained"\nencoder = "./models/tiny"\nunits = "units.txt"\n'
    made = build(f'{RECIPE}units = "sentences"\n{listed}[evaluation]\nbenchmarks = ["rated.csv"]')
    shutil.rmtree(model)
    table = made.composed("t")
    assert table.texts == ["Owl hawk!", "The hull, the keel."] * 5
    np.testing.assert_allclose(table.vectors[:], TINY.means(table.texts), atol=1e-6)
    written = TINY.means(["Owl!", "Owl egg", "zzz", "owl " * 70])
    np.testing.assert_allclose(made.composed("u").vectors[:], written, atol=1e-6)
    assert made.provenance["accounts"]["composed.u"]["texts.truncated"] == 1

    assert table.neighbors("hull, keel.", k=1)["text"].tolist() == ["The hull, the keel."]
    assert table.neighbors(["ጉጉት.", "ጉጉት owl"], k=1)["problem"].tolist() == ["unknown words", ""]
    with pytest.raises(KeyError, match="knows no word"):
        table.neighbors("ጉጉት")
    texts = ["owl - hawk", LONG, "Owl"]
    np.testing.assert_allclose(table.encode(texts), TINY.means(texts), atol=1e-6)
    assert table.compose(["", "owl"])["problem"].tolist() == ["no words", ""]
    first, second = (TINY.means(rated[side]) for side in ("first", "second"))
    cosines = (first * second).sum(1) / np.sqrt((first**2).sum(1) * (second**2).sum(1))
    (score,) = made.scores.query("model == 't' and subset == 'all'").itertuples()
    assert (score.score, score.coverage) == pytest.approx((spearmanr(cosines, rated.rating)[0], 1))

    made.export(tmp_path / "exported")
    exported = semdist.open(tmp_path / "exported").composed("t")
    assert exported.similarity(*pairs[0]) == pytest.approx(cosines[0], abs=1e-6)
    with pytest.warns(UnknownWordsWarning, match="first 64 tokens"):
        exported.compose("owl " * 70)


def test_tasks_share_a_shard_and_sample_as_other_tables_do(build, tmp_path, model, monkeypatch):
    monkeypatch.setattr("semdist.composed.stage.ENCODED_WORDS", 100)
    write_planted(tmp_path, files=1, documents=60)
    sample = 'units = "sentences"\nmax_units = 90\n'
    static = '[spaces.w]\nmodel = "spelling"\n[composed.s]\nspace = "w"\nunknown = "spelling"\n'
    made = build(RECIPE + sample + static + sample)
    table = made.composed("t")
    assert table.texts == made.composed("s").texts
    assert len(table.vectors.parts) > len(made.composed("s").vectors.parts)
    np.testing.assert_allclose(table.vectors[:], TINY.means(table.texts), atol=1e-6)
    assert table.artifact.info["account"]["texts.read"] == sum(
        shard["sentences"] for shard in made.artifact("corpus").info["shards"]
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}},
            TINY.states(LONG)[0],
        ),
        (
            {POOLING: {"pooling_mode": "max"}, **modules("Transformer", "Pooling", "Normalize")},
            TINY.states(LONG).max(axis=0) / np.linalg.norm(TINY.states(LONG).max(axis=0)),
        ),
        (
            {
                "sentence_bert_config.json": {"max_seq_length": 6, "do_lower_case": True},
                "config_sentence_transformers.json": {
                    "prompts": {"q": "query: "},
                    "default_prompt_name": "q",
                },
            },
            TINY.means(["query: owl hawk"])[0],
        ),
    ],
    ids=["cls", "max", "reading"],
)
@pytest.mark.filterwarnings("ignore:The encoder reads only")
def test_a_models_own_settings_are_kept(build, model, settings, expected):
    TINY.write(model, settings, weights="model.onnx_data")
    np.testing.assert_allclose(build(RECIPE).composed("t").compose(LONG), expected, atol=1e-6)


def test_the_key_follows_the_files_and_not_their_place(build, model):
    key = build(RECIPE).artifact("composed.t").key
    model.rename(model.with_name("moved"))
    assert build(TABLE.format("models/moved")).artifact("composed.t").key == key
    other = TinyEncoder(TOPIC_OF, seed=1).write(model.with_name("moved"))
    changed = build(TABLE.format("models/moved")).composed("t")
    np.testing.assert_allclose(changed.compose("owl"), other.means(["owl"])[0], atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: TINY.write(m, modules("Transformer", "Dense")), "has a Dense module"),
        (lambda m: TINY.write(m, modules("Pooling")), "lacks 1_Pooling"),
        (lambda m: TINY.write(m, {POOLING: {"pooling_mode": ["cls", "max"]}}), "by cls and max"),
        (lambda m: TINY.write(m, {POOLING: []}), "not as sentence-transformers writes it"),
        (lambda m: TINY.write(m, output="logits"), "is no sentence encoder.*gives logits"),
        (lambda m: (m / "config.json").write_text("{"), "config.json is not valid JSON"),
        (lambda m: (m / "tokenizer.json").write_text("{}"), "tokenizer.json cannot be read"),
        (lambda m: (m / "onnx/model.onnx").write_text("version 1"), "cannot load its model.onnx"),
        (lambda m: shutil.rmtree(m / "onnx"), "has no onnx/model.onnx.*optimum-cli"),
        (shutil.rmtree, "there is no model in .*models/tiny"),
        # These lie in the working directory, but are not hashed.
        (lambda m: TINY.write(m, weights="other.bin"), "cannot load its model.onnx"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused(build, model, spoil, message, monkeypatch):
    monkeypatch.setattr("semdist.neural.encoders.stage.fetch", lambda *_: pytest.fail("no hub"))
    spoil(model)
    monkeypatch.chdir(model / "onnx" if (model / "onnx").exists() else model.parent)
    with pytest.raises(SemdistError, match=message):
        build(RECIPE)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (RECIPE + 'space = "s"', "takes no `space`"),
        (RECIPE + 'task = "sst"', "takes no `task`"),
        (RECIPE + "normalize = true", "`normalize` is for word vectors"),
        (CORPUS + '[composed.t]\nmodel = "pretrained"', "the key 'encoder' is required"),
        (CORPUS + '[composed.t]\nencoder = "models/tiny"', 'needs model = "pretrained"'),
        (CORPUS + "[composed.t]", "the key 'space' is required"),
    ],
)
def test_mistaken_keys_are_refused(build, recipe, message):
    with pytest.raises(SemdistError, match=message):
        build(recipe)


@pytest.mark.parametrize("name", ["models/tinny", "modles/tiny", "Models/tiny", "tiny", "onnx/old"])
def test_a_mistyped_folder_is_not_sought_on_the_hub(build, model, name, monkeypatch):
    monkeypatch.setattr("semdist.neural.encoders.stage.fetch", lambda *_: pytest.fail("no hub"))
    (model / "onnx/old").mkdir()
    monkeypatch.chdir(model)
    with pytest.raises(SemdistError, match=f"there is no model in .*{name}"):
        build(TABLE.format(name))


def test_it_composes_no_other_space(build, model):
    space = build(CORPUS + '[spaces.s]\nmodel = "spelling"').space("s")
    with pytest.raises(SemdistError, match="table of its own"):
        space.compose("owl hawk", model="pretrained")


def test_without_the_extra_a_store_is_read_but_nothing_is_encoded(build, model, monkeypatch):
    recipe = RECIPE + 'units = "sentences"\n'
    table = build(recipe).composed("t")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert len(table.neighbors(table.vectors[0], k=2)) == 2
    with pytest.raises(SemdistError, match=r"semdist\[pretrained\]"):
        table.compose("owl")
    TinyEncoder(TOPIC_OF).write(model)
    with pytest.raises(SemdistError, match=r"\[composed.t\] encoder.*semdist\[pretrained\]"):
        build(recipe)


@contextmanager
def hub(folder, commit="c" * 40):
    """Serves a folder as the model owner/tiny. Gives its URL, and the requests so far."""
    files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}
    ids = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
    tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": ids[n]} for n in files]
    pages = {
        "/api/models/owner/tiny/revision/main": json.dumps({"id": "owner/tiny", "sha": commit}),
        f"/api/models/owner/tiny/tree/{commit}": json.dumps(tree),
    }
    pages = {path: text.encode() for path, text in pages.items()}
    pages |= {f"/owner/tiny/resolve/{commit}/{name}": data for name, data in files.items()}
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, path := self.path.partition("?")[0]))
            self.send_response(200 if path in pages else 404)
            self.send_header("Content-Length", str(len(page := pages.get(path, b""))))
            self.send_header("ETag", hashlib.sha1(page).hexdigest())
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            return page

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


# In a process of its own, since the hub's library reads HF_ENDPOINT when it is imported.
FROM_THE_HUB = """
from semdist.builds.graph import build_graph
from semdist.builds.in_order import build_in_order
from semdist.errors import SemdistError
from semdist.recipe import load_recipe
for name in "recipe", "again", "misspelt":
    try:
        build_graph(recipe := load_recipe(f"{name}.toml")).prepare()
        print(build_in_order(recipe)[0].id)
    except SemdistError as error:
        print(error)
"""


def test_a_hub_model_is_fetched_once(build, tmp_path, model, monkeypatch):
    (model / "modeling.py").write_text("raise SystemExit")
    recipe = TABLE.format("owner/tiny")
    (tmp_path / "recipe.toml").write_text(recipe)
    (tmp_path / "again.toml").write_text('store = "other"\n' + recipe)
    (tmp_path / "misspelt.toml").write_text(TABLE.format("owner/tinny"))
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env.pop("DO_NOT_TRACK", None)
    with hub(model) as (url, requests):
        env |= {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", FROM_THE_HUB]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, _, refusal = done.stdout.splitlines()
    assert 'encoder = "owner/tinny" is no folder' in refusal
    assert all("/owner/tin" in path for _, path in requests)
    names = sorted(path.rpartition("/")[2] for method, path in requests if method == "GET")
    assert names == ["c" * 40, "config.json", "main", "main", "model.onnx", "tokenizer.json"]

    monkeypatch.setattr("semdist.neural.encoders.stage.fetch", lambda *_: pytest.fail("no hub"))
    assert build(recipe).id == first
    stored = build(recipe + 'units = "sentences"').composed("t")
    np.testing.assert_allclose(stored.vectors[:], TINY.means(stored.texts), atol=1e-6)


def test_the_real_minilm_gives_its_known_cosines(build, model):
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        fetch(name, ["onnx/model.onnx", "*.json"], name)
    except SemdistError as error:
        unavailable(str(error))
    others = ["That is a happy dog", "That is a very happy person", "Today is a sunny day"]
    found = build(TABLE.format(name)).composed("t").similarity("That is a happy person", others)
    assert found["similarity"].tolist() == pytest.approx([0.695, 0.943, 0.257], abs=0.001)
