import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

MEANINGS = [("car", "automobile"), ("rain", "weather"), ("money", "invoice")]


@pytest.fixture
def model_folder(tmp_path):
    """A real ONNX model, so small that it knows only that each pair of MEANINGS is one thing."""
    vocabulary = ["?", *(word for pair in MEANINGS for word in pair)]
    table = np.vstack([np.zeros(3), np.eye(3).repeat(2, axis=0)]).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, None, 3])],
        [numpy_helper.from_array(table, "table")],
    )
    folder = tmp_path / "model"
    folder.mkdir()
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    ids = {word: number for number, word in enumerate(vocabulary)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": "?"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
