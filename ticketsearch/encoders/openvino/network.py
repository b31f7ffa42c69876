"""Inference on a converted transformer, using only `tokenizers` and OpenVINO."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from ticketsearch.encoders.openvino.runtime import FLOAT32_CONFIG, ModelBlob, block_forks, ov
lazy from ticketsearch.encoders.openvino.partial_tokenizer import build_partial_tokenizer

type TextInput = str | tuple[str, str]
type NetworkInputs = list[NDArray[Any]]

# Larger batches are no faster per token, and leave cores idle at the end of a call.
BATCH_TOKENS = 192
# The number of texts that a pending fork may have to wait for.
MAX_CHUNK_SIZE = 512


class Network:
    """A compiled transformer. A batch holds texts of equal token count, so nothing is padded.

    With `is_short_lived`, it loads in the background and tokenizes single texts with a partial vocabulary.
    """

    def __init__(self, directory: Path, *, float32: bool, is_short_lived: bool = False) -> None:
        self._directory, self._is_short_lived = directory, is_short_lived
        blob = np.memmap(directory / "network.blob", np.uint8, "c")
        self._embeddings = np.asarray(np.load(directory / "embeddings.npy", mmap_mode="r"))
        precision = FLOAT32_CONFIG if float32 else {}
        self._latency_model = ModelBlob(blob, {"PERFORMANCE_HINT": "LATENCY", **precision})
        self._throughput_model = ModelBlob(blob, {"PERFORMANCE_HINT": "THROUGHPUT", **precision})
        # Each load takes a few tenths of a second, and only the tokenizer's holds the GIL.
        self._preloader = threading.Thread(target=self._preload_model)
        self._preloader.start()
        if not is_short_lived:
            try:
                _ = self._tokenizer
            finally:
                self._preloader.join()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self._directory / "tokenizer.json"))

    def _preload_model(self) -> None:
        with suppress(RuntimeError), block_forks():  # The first `run` raises the same error.
            self._latency_model.load()

    def run(self, texts: Sequence[TextInput]) -> list[NDArray[np.float32]]:
        """Return the model's output for each text or text pair."""
        self._preloader.join()
        outputs = []
        for chunk in batched(texts, MAX_CHUNK_SIZE, strict=False):
            with block_forks() as other_thread_count:
                if len(chunk) == 1 and not other_thread_count:
                    outputs += self._run_single(chunk[0])
                else:
                    outputs += self._run_parallel(chunk)
        return outputs

    def close(self) -> None:
        self._latency_model.unload()
        self._throughput_model.unload()

    def _run_single(self, text: TextInput) -> list[NDArray[np.float32]]:
        """Run one text on all cores."""
        model = self._latency_model.load()
        tokenizer = None
        if self._is_short_lived and isinstance(text, str):
            tokenizer = build_partial_tokenizer(self._directory, text)
        inputs = build_inputs(
            [tokenize(tokenizer or self._tokenizer, text)], self._embeddings, len(model.inputs)
        )
        return list(model.create_infer_request().infer(inputs)[0])

    def _run_parallel(self, texts: Sequence[TextInput]) -> list[NDArray[np.float32]]:
        """Run one batch per core asynchronously, while this thread tokenizes the next batch."""
        model = self._throughput_model.load()
        max_pending = 4 * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        outputs: dict[int, Any] = {}
        pending: deque[tuple[list[int], ov.InferRequest]] = deque()

        def collect_oldest() -> None:
            indexes, request = pending.popleft()
            request.wait()
            outputs.update(zip(indexes, request.get_output_tensor().data.copy(), strict=True))

        try:
            for batch in self._generate_batches(texts):
                pending.append((list(batch), model.create_infer_request()))
                pending[-1][1].start_async(
                    build_inputs(list(batch.values()), self._embeddings, len(model.inputs))
                )
                if len(pending) >= max_pending:
                    collect_oldest()
            while pending:
                collect_oldest()
        finally:
            pending.clear()
        return [outputs[index] for index in range(len(texts))]

    def _generate_batches(self, texts: Sequence[TextInput]) -> Iterator[dict[int, Encoding]]:
        """Yield {text index: encoding} batches. The shortest come last, so that the cores finish together."""
        by_length: defaultdict[int, dict[int, Encoding]] = defaultdict(dict)
        for index, text in enumerate(texts):
            length = len(encoding := tokenize(self._tokenizer, text))
            by_length[length][index] = encoding
            if length * len(by_length[length]) >= BATCH_TOKENS:
                yield by_length.pop(length)
        for length in sorted(by_length, reverse=True):
            yield by_length[length]


def tokenize(tokenizer: Tokenizer, text: TextInput) -> Encoding:
    # The batch methods start a thread pool, and then print a warning at every fork.
    return tokenizer.encode(text) if isinstance(text, str) else tokenizer.encode(*text)


def build_inputs(
    encodings: Sequence[Encoding], embeddings: NDArray[np.float16], input_count: int
) -> NetworkInputs:
    """Return the token ids, the token type ids if `input_count` is 3, and the token embeddings."""
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    type_ids = [np.array([encoding.type_ids for encoding in encodings], np.int64)] if input_count == 3 else []
    return [ids, *type_ids, embeddings[ids].astype(np.float32)]
