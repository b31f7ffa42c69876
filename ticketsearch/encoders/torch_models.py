"""Models run on PyTorch by sentence-transformers: the reference for conversion, and its fallback."""

import json
import os
import re
import threading
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
lazy import torch
lazy from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer
lazy from sentence_transformers.base.modules import Transformer
lazy from sentence_transformers.util import load_file_path

from ticketsearch.encoders.base import (
    INPUT_TYPES,
    MAX_RERANKER_TOKENS,
    MAX_TOKENS,
    Encoder,
    InputType,
    Reranker,
    wrap_errors,
)
from ticketsearch.encoders.hub import resolve_revision, translate_download_errors

_E5_NAME_PATTERN = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?![a-z]|[-_]instruct)", re.IGNORECASE)
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}
# ColBERT's query length. At this scale, differences in MaxSim are of the order of a cross-encoder's logits.
LATE_INTERACTION_SCALE = 32


class _TorchModel:
    runtime = "sentence-transformers"

    def __init__(
        self, name: str, device: str, model_class: type[Any], revision: str | None, max_tokens: int
    ) -> None:
        with wrap_errors(f"TICKETSEARCH_DEVICE is {device!r}, which PyTorch cannot use"):
            torch.zeros(1, device=device)  # fails before the weights are downloaded
        self.name, self.revision = name, resolve_revision(name, revision)
        with translate_download_errors(name):
            self.model = model_class(
                name, device=device, revision=self.revision, model_kwargs={"dtype": torch.float32}
            ).eval()
        for module in self.model.modules():
            if isinstance(module, Transformer):
                module.max_seq_length = min(module.max_seq_length or max_tokens, max_tokens)
        self._lock = threading.Lock()  # Each call mutates the tokenizer's options.
        self._pid = os.getpid()

    def _get_lock(self) -> threading.Lock:
        if self._pid != os.getpid():
            # After a fork, PyTorch would wait for the parent's worker threads.
            torch.set_num_threads(1)
            self._lock, self._pid = threading.Lock(), os.getpid()
        return self._lock


class TorchEncoder(_TorchModel, Encoder):
    def __init__(self, name: str, device: str = "cpu", revision: str | None = None) -> None:
        super().__init__(name, device, SentenceTransformer, revision, MAX_TOKENS)
        self.prompts = {input_type: self._get_prompt(input_type) for input_type in INPUT_TYPES}
        # The E5 models need prefixes that their configuration files omit.
        if not any(self.prompts.values()) and _E5_NAME_PATTERN.search(Path(name).name):
            self.prompts = {"query": "query: ", "document": "passage: "}
        self.dimensions = len(self._encode(["size"], "document")[0])

    def _get_prompt(self, input_type: InputType) -> str:
        names = [*_PROMPT_NAMES[input_type], self.model.default_prompt_name]
        return next(filter(None, map(self.model.prompts.get, names)), "")

    def _encode(self, texts: list[str], input_type: InputType) -> Any:
        encode = self.model.encode_query if input_type == "query" else self.model.encode_document
        with self._get_lock():
            return encode(texts, prompt=self.prompts[input_type], show_progress_bar=False)


class TorchReranker(_TorchModel, Reranker):
    def __init__(self, name: str, device: str = "cpu", revision: str | None = None) -> None:
        super().__init__(name, device, CrossEncoder, revision, MAX_RERANKER_TOKENS)

    def _score(self, query: str, texts: list[str]) -> ArrayLike:
        pairs = [(query, text) for text in texts]
        with self._get_lock():
            logits: ArrayLike = self.model.predict(
                pairs, activation_fn=torch.nn.Identity(), show_progress_bar=False
            )
        return logits


class LateInteractionReranker(_TorchModel, Reranker):
    """A ColBERT model. A score is the mean, over the query's tokens, of their best cosine in the text."""

    def __init__(self, name: str, device: str = "cpu", revision: str | None = None) -> None:
        super().__init__(name, device, MultiVectorEncoder, revision, MAX_RERANKER_TOKENS)
        self.model.similarity_fn_name = "meanmaxsim"

    def _score(self, query: str, texts: list[str]) -> ArrayLike:
        with self._get_lock():
            query_vectors = self.model.encode_query([query], show_progress_bar=False)
            text_vectors = self.model.encode_document(texts, show_progress_bar=False)
        scores: ArrayLike = (
            LATE_INTERACTION_SCALE * self.model.similarity(query_vectors, text_vectors).cpu().numpy()
        )
        return scores


def load_torch_reranker(name: str, device: str = "cpu", revision: str | None = None) -> Reranker:
    """Load a cross-encoder or a late-interaction model, according to its configuration files."""
    revision = resolve_revision(name, revision)
    reranker_class = LateInteractionReranker if is_late_interaction(name, revision) else TorchReranker
    return reranker_class(name, device, revision)


def is_late_interaction(name: str, revision: str | None) -> bool:
    """Recognize the formats of sentence-transformers, PyLate and Stanford's ColBERT."""
    for filename in ("config_sentence_transformers.json", "config.json"):
        with translate_download_errors(name):
            if path := load_file_path(name, filename, revision=revision):
                config = json.loads(Path(path).read_bytes())
                if config.get("model_type") in ("MultiVectorEncoder", "ColBERT") or "HF_ColBERT" in (
                    config.get("architectures") or ()
                ):
                    return True
    return False
