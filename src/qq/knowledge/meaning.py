"""Search by meaning, with a small embedding model that runs on this machine."""

import itertools
import os
from pathlib import Path

from qq.core.errors import QQError
from qq.knowledge.index import Index, Passage

try:
    import huggingface_hub
    import numpy
    import onnxruntime
    import tokenizers
    from numpy.typing import NDArray
except ImportError:
    raise QQError("--meaning needs qq's `meaning` extra. See docs/guide/search.md.") from None

MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model.onnx", "tokenizer.json")
_MOST_TOKENS = 256  # what the model was trained on


def model_folder() -> Path:
    """Returns the operator's own copy of the model, or else the hub's, downloaded once."""
    if own := os.environ.get("QQ_SEARCH_MODEL"):
        return Path(own)
    try:
        downloaded = [huggingface_hub.hf_hub_download(MODEL, name) for name in _FILES]
    except OSError as error:
        raise QQError(f"{MODEL} cannot be downloaded: {error}") from None
    return Path(downloaded[-1]).parent


class _Embedder:
    def __init__(self, folder: Path) -> None:
        model, tokenizer = (folder / name for name in _FILES)
        if not (model.is_file() and tokenizer.is_file()):
            raise QQError(f"QQ_SEARCH_MODEL must be a folder with {' and '.join(_FILES)}.")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer)).compile()
        self._session = onnxruntime.InferenceSession(model)

    def embed(self, text: str) -> NDArray[numpy.float32]:
        """Returns a vector of length 1, so that a dot product is a similarity."""
        cut = tokenizers.Truncation(max_length=_MOST_TOKENS)
        tokens = self._tokenizer.encode(text[: 20 * _MOST_TOKENS], padding=None, truncation=cut)
        ids = numpy.array([tokens.ids], dtype=numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return numpy.asarray(mean / numpy.linalg.norm(mean), dtype=numpy.float32)


def nearest(index: Index, query: str, limit: int) -> list[Passage]:
    """Returns the passages that are nearest to `query`, embedding those that are new."""
    embedder = _Embedder(model_folder())
    wanted = embedder.embed(query)
    similarity = {}
    for id, stored in index.vectors().items():
        if stored is None:
            passage = index.passage(id)
            stored = embedder.embed(f"{passage.title}\n{passage.text}").tobytes()
            index.store_vector(id, stored)
        similarity[id] = float(numpy.frombuffer(stored, dtype=numpy.float32) @ wanted)
    best = sorted(similarity, key=similarity.__getitem__, reverse=True)
    return list(map(index.passage, itertools.islice(best, limit)))
