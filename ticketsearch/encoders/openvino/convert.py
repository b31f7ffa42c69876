"""Converts a sentence-transformers model and validates the result against the float32 original.

Usage: python -m ticketsearch.encoders.openvino.convert NAME TARGET REVISION OUTPUT_DIRECTORY
"""

import gc
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
lazy from sentence_transformers.base.modules import Router
lazy from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding

from ticketsearch.encoders.base import INPUT_TYPES, InputType, summarize_error
from ticketsearch.encoders.hub import resolve_revision
from ticketsearch.encoders.manifest import ConversionTarget, ModelManifest, Runtime
from ticketsearch.encoders.openvino import optimization
from ticketsearch.encoders.openvino.bpe_merges import drop_unreachable_merges
from ticketsearch.encoders.openvino.launcher import ERROR_FILE
from ticketsearch.encoders.openvino.network import Network, TextInput, build_inputs, tokenize
from ticketsearch.encoders.openvino.partial_tokenizer import save_vocabulary
from ticketsearch.encoders.openvino.runtime import FLOAT32_CONFIG, get_core, ov
from ticketsearch.encoders.openvino.sample_texts import CALIBRATION_TEXTS, VALIDATION_TEXTS
from ticketsearch.encoders.static import StaticModel
from ticketsearch.encoders.torch_models import TorchEncoder, TorchReranker, is_late_interaction
from ticketsearch.errors import ModelError
from ticketsearch.vectors import normalize_vectors
lazy from ticketsearch.encoders.openvino.tracing import trace_model

# The minimum cosine similarity to the float32 output, over all validation texts.
MIN_COSINE = {"openvino": 0.999, "openvino-int8": 0.997, "static": 0.999}


@dataclass
class TracedNetwork:
    """A traced graph with the reference data for compiling it, so that the PyTorch model can be freed."""

    subdirectory: str
    graph: ov.Model
    first_token_only: bool
    calibration_inputs: Sequence[TextInput]
    validation_inputs: Sequence[TextInput]
    expected_outputs: Any


def convert_model(
    name: str, target: ConversionTarget, revision: str | None, directory: Path
) -> ModelManifest:
    """Convert the model `name` into the empty `directory`.

    An unsupported model yields a manifest with the runtime "sentence-transformers" and no other files.

    Raises:
        ModelError: The model cannot be downloaded or loaded.
    """
    revision = resolve_revision(name, revision)
    if target == "reranker" and is_late_interaction(name, revision):
        return ModelManifest(name, "sentence-transformers", revision=revision)
    try:
        manifest, networks = (_trace_reranker if target == "reranker" else _trace_encoder)(
            name, revision, directory
        )
        gc.collect()  # Frees the PyTorch model, which is most of the memory.
        for network in networks:
            manifest.runtime, float32 = _compile_network(network, directory, int8=target == "encoder-int8")
            if float32:
                manifest.float32_subdirectories.append(network.subdirectory)
    except OSError, MemoryError, ModelError:
        raise  # Possibly transient, so not cached as a conversion failure.
    except Exception as error:
        shutil.rmtree(directory)
        directory.mkdir()
        return ModelManifest(
            name, "sentence-transformers", conversion_error=summarize_error(error), revision=revision
        )
    manifest.revision = revision
    return manifest


def _trace_encoder(
    name: str, revision: str | None, directory: Path
) -> tuple[ModelManifest, list[TracedNetwork]]:
    original = TorchEncoder(name, revision=revision)
    model, prompts = original.model, original.prompts
    has_router = isinstance(model[0], Router)
    poolings = [module for module in model.modules() if isinstance(module, Pooling)]
    first_token_only = all(pooling.pooling_mode == "cls" for pooling in poolings)
    subdirectories: dict[InputType, str] = {task: task if has_router else "shared" for task in INPUT_TYPES}

    networks = []
    for subdirectory in dict.fromkeys(subdirectories.values()):
        (output_directory := directory / subdirectory).mkdir()
        # One input type per distinct prompt.
        tasks = list(
            {prompts[task]: task for task in INPUT_TYPES if subdirectories[task] == subdirectory}.values()
        )
        expected = np.concatenate(
            [original.encode([text], task) for task in tasks for text in VALIDATION_TEXTS]
        )
        validation = [prompts[task] + text for task in tasks for text in VALIDATION_TEXTS]
        if isinstance(model[0], StaticEmbedding):
            model[0].tokenizer.save(str(output_directory / "tokenizer.json"), pretty=False)
            model[0].embedding.weight.detach().float().numpy().tofile(output_directory / "embeddings.bin")
            _validate_outputs(
                StaticModel(output_directory, original.dimensions).run(validation), expected, "static"
            )
            continue
        calibration = [prompts[task] + text for task in tasks for text in CALIBRATION_TEXTS]
        task = tasks[0]
        features = model.preprocess([VALIDATION_TEXTS[1]] * 2, prompt=prompts[task], task=task)
        graph = trace_model(model, features, "sentence_embedding", task=task)
        _save_preprocessing(
            model[0].sub_modules[task][0] if has_router else model[0], graph, output_directory
        )
        networks.append(
            TracedNetwork(subdirectory, graph, first_token_only, calibration, validation, expected)
        )
    return ModelManifest(name, "static", original.dimensions, prompts, subdirectories), networks


def _trace_reranker(
    name: str, revision: str | None, directory: Path
) -> tuple[ModelManifest, list[TracedNetwork]]:
    original = TorchReranker(name, revision=revision)
    pairs = [(query, text) for query in VALIDATION_TEXTS[1:3] for text in VALIDATION_TEXTS]
    # The logits of all pairs are compared as one vector.
    expected = np.array([[original.score(query, [text])[0] for query, text in pairs]])
    graph = trace_model(original.model, original.model.preprocess(pairs[:1] * 2), "scores")
    _save_preprocessing(original.model[0], graph, directory)
    return ModelManifest(name, "openvino"), [TracedNetwork(".", graph, True, pairs[:1], pairs, expected)]


def _save_preprocessing(transformer: Any, graph: ov.Model, directory: Path) -> None:
    """Save the tokenizer and the token embeddings, which map texts to the graph's inputs."""
    np.save(directory / "embeddings.npy", optimization.extract_token_embeddings(graph))
    tokenizer = transformer.tokenizer.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(transformer.max_seq_length, direction=transformer.tokenizer.truncation_side)
    tokenizer.save(str(directory / "tokenizer.json"), pretty=False)


def _compile_network(traced: TracedNetwork, model_directory: Path, int8: bool) -> tuple[Runtime, bool]:
    """Save the fastest variant that passes validation. Returns its runtime and whether it needs float32."""
    directory = model_directory / traced.subdirectory
    if bpe_tokenizer := drop_unreachable_merges(directory / "tokenizer.json"):
        save_vocabulary(directory, bpe_tokenizer)
    for runtime, graph, float32 in _generate_variants(traced, directory, int8):
        try:
            blob = get_core().compile_model(graph, "CPU", FLOAT32_CONFIG if float32 else {}).export_model()
            (directory / "network.blob").write_bytes(blob.getbuffer())
            with closing(Network(directory, float32=float32)) as network:
                _validate_outputs(network.run(traced.validation_inputs), traced.expected_outputs, runtime)
        except (RuntimeError, ValueError) as error:
            last_error = summarize_error(error)
        else:
            return runtime, float32
    raise ValueError(last_error)


def _generate_variants(
    traced: TracedNetwork, directory: Path, int8: bool
) -> Iterator[tuple[Runtime, ov.Model, bool]]:
    """Yield (runtime, graph, force float32), fastest first."""
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    embeddings = np.load(directory / "embeddings.npy", mmap_mode="r")
    samples = [
        build_inputs([tokenize(tokenizer, text)], embeddings, len(traced.graph.inputs))
        for text in traced.calibration_inputs
    ]
    del tokenizer
    try:
        optimized = optimization.optimize_graph(traced.graph, samples[0], traced.first_token_only)
    except RuntimeError:
        pass  # OpenVINO rejects a rewrite that does not apply to this architecture.
    else:
        if int8:
            yield "openvino-int8", optimization.quantize_graph(optimized, samples), False
        yield "openvino", optimized, False
    yield "openvino", traced.graph, False
    yield "openvino", traced.graph, True


def _validate_outputs(actual: Any, expected: Any, runtime: Runtime) -> None:
    actual = normalize_vectors(np.reshape(actual, expected.shape))
    cosine = np.vecdot(actual, normalize_vectors(expected)).min()
    if cosine < MIN_COSINE[runtime]:
        raise ValueError(f"the output has cosine {cosine:.4f} to the original's, below {MIN_COSINE[runtime]}")


def exit_with_parent() -> None:
    """End this process as soon as the parent's end of standard input is closed."""

    def wait_for_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()


def main(name: str, target: Any, revision: str, output_directory: str) -> None:
    exit_with_parent()
    directory = Path(output_directory)
    try:
        convert_model(name, target, revision or None, directory).write(directory)
    except ModelError as error:
        (directory / ERROR_FILE).write_text(str(error), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
