"""Ranks chunks by meaning. It needs the `embeddings` extra, and every call blocks."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from tianshu_tui.knowledge.search.store import CANDIDATES, ChunkHit

MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model_quantized.onnx"
_DIMENSIONS = 384
_CHARACTERS = 700  # Only a chunk's start is embedded, because the time grows with the length.

TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), _DIMENSIONS, _WEIGHTS)


class Embeddings:
    def __init__(self, models: Path) -> None:
        """Downloads the model the first time. fastembed's own download would print over the app."""
        folder = models / MODEL
        if not (done := folder / "complete").exists():
            logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
            with warnings.catch_warnings(action="ignore"):
                disable_progress_bars()
                snapshot_download(MODEL, local_dir=folder, allow_patterns=["*.json", _WEIGHTS], token=False)
            done.touch()
        self._model = TextEmbedding(MODEL, str(models), threads=1, specific_model_path=str(folder))
        self.set_candidates([])

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        # One at a time, because a batch is padded to its longest text.
        vectors = self._model.embed([text[:_CHARACTERS] for text in texts], batch_size=1)
        return [vector.astype(numpy.float32).tobytes() for vector in vectors]

    def set_candidates(self, vectors: Sequence[tuple[ChunkHit, bytes]]) -> None:
        """Makes these the chunks that `nearest` chooses from."""
        matrix = numpy.frombuffer(b"".join(vector for _, vector in vectors), numpy.float32).reshape(-1, _DIMENSIONS)
        self._candidates = [hit for hit, _ in vectors], matrix

    def nearest(self, query: str) -> list[ChunkHit]:
        hits, matrix = self._candidates
        similarity = matrix @ numpy.frombuffer(self.embed([query])[0], numpy.float32)
        return [hits[at] for at in numpy.argsort(-similarity)[:CANDIDATES]]
