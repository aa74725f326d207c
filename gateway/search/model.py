"""A sentence embedding model in ONNX form, from a folder or the Hugging Face Hub."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

Vector = NDArray[np.float32]

_TRUNCATION = Truncation(max_length=128)
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def _finder(source: str) -> Callable[[str], Path | None]:
    def in_folder(name: str) -> Path | None:
        path = Path(source, name)
        return path if path.is_file() else None

    def on_hub(name: str) -> Path | None:
        with suppress(RemoteEntryNotFoundError):
            cached = try_to_load_from_cache(source, name)
            if cached is None:
                return Path(hf_hub_download(source, name))
            if isinstance(cached, str):
                return Path(cached)
        return None

    return in_folder if Path(source).is_absolute() else on_hub


class Model:
    """Turns a text into a vector of length 1. Making one, and each use, blocks."""

    def __init__(self, source: str) -> None:
        """`source` is an absolute path or a name on the Hub, whose files are fetched only once."""
        find = _finder(source)
        tokenizer = find("tokenizer.json")
        weights = tokenizer and next(filter(None, map(find, _WEIGHTS)), None)
        if not (tokenizer and weights):
            raise FileNotFoundError("it needs tokenizer.json, and model.onnx or onnx/model.onnx")
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        # The runtime reports to its maker unless this is set before it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.width = len(self.embed("test"))

    def embed(self, text: str) -> Vector:
        # One text at a time: in a batch, a quantized model lets texts shift each other's vectors.
        tokens = self._tokenizer.encode(text, padding=None, truncation=_TRUNCATION)
        ids = np.array([tokens.ids], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        by_token = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        mean: Vector = np.atleast_2d(by_token).mean(axis=0)
        return mean / (np.linalg.norm(mean) or np.float32(1))
