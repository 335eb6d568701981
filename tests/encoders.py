"""A tiny sentence encoder in the files of a real one, and the same arithmetic in NumPy."""

import json
import re

import numpy as np

SPECIAL = ["[UNK]", "[CLS]", "[SEP]"]
POSITIONS = 64


class TinyEncoder:
    """A token's state is tanh(its vector + its position's). It tells capitals apart."""

    def __init__(self, words, dimensions=8, seed=0):
        random = np.random.default_rng(seed)
        self.ids = {token: id for id, token in enumerate([*SPECIAL, *words])}
        self.table = random.normal(0, 0.5, (len(self.ids), dimensions)).astype(np.float32)
        self.positions = random.normal(0, 0.05, (POSITIONS + 1, dimensions)).astype(np.float32)

    def states(self, text, max_tokens=POSITIONS):
        ids = [self.ids.get(token, 0) for token in re.findall(r"\w+|[^\w\s]+", text)]
        ids = [1, *ids[: max_tokens - 2], 2]
        return np.tanh(self.table[ids] + self.positions[1 : len(ids) + 1])

    def means(self, texts):
        return np.array([self.states(text).mean(axis=0) for text in texts])

    def write(self, folder, settings=(), output="last_hidden_state", weights=None):
        """settings: the JSON of more files, by name. weights: a file for the word vectors."""
        import onnx
        from onnx import helper, numpy_helper

        def tensor(name, kind, *more):
            return helper.make_tensor_value_info(name, kind, ["texts", "tokens", *more])

        constants = {"table": self.table, "positions": self.positions, "axis": np.array(1)}
        graph = helper.make_graph(
            [
                helper.make_node("Gather", ["table", "input_ids"], ["words"]),
                helper.make_node("CumSum", ["attention_mask", "axis"], ["places"]),
                helper.make_node("Gather", ["positions", "places"], ["offsets"]),
                helper.make_node("Add", ["words", "offsets"], ["sums"]),
                helper.make_node("Tanh", ["sums"], [output]),
            ],
            "tiny",
            [tensor(name, onnx.TensorProto.INT64) for name in ("input_ids", "attention_mask")],
            [tensor(output, onnx.TensorProto.FLOAT, self.table.shape[1])],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
        (folder / "onnx").mkdir(parents=True, exist_ok=True)
        apart = {"save_as_external_data": bool(weights), "location": weights, "size_threshold": 99}
        onnx.save(model, folder / "onnx/model.onnx", **apart)
        files = {
            "tokenizer.json": self._tokenizer(),
            "config.json": {"max_position_embeddings": POSITIONS},
            **dict(settings),
        }
        for name, value in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(value))
        return self

    def _tokenizer(self):
        """With a length and a padding of its own, which the model's settings overrule."""
        cut = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
        padding = {"strategy": {"Fixed": 30}, "direction": "Right", "pad_to_multiple_of": None}
        return {
            "version": "1.0",
            "truncation": cut,
            "padding": padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"},
            "added_tokens": [],
            "normalizer": None,
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "decoder": None,
            "model": {"type": "WordLevel", "vocab": self.ids, "unk_token": "[UNK]"},
        }
