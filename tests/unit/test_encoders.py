"""Converted transformers, against sentence-transformers' own output in float32."""

import json
import logging
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
lazy import torch
lazy from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer
lazy from sentence_transformers.sentence_transformer.modules import StaticEmbedding

from tests.support import tiny_models
from ticketsearch.demo import load_demo_tickets
from ticketsearch.encoders import MAX_TOKENS, cache, load_encoder, load_reranker, loading
from ticketsearch.encoders.base import MAX_RERANKER_TOKENS
from ticketsearch.encoders.converted import ConvertedEncoder
from ticketsearch.encoders.openvino import convert, launcher, optimization
from ticketsearch.encoders.openvino.bpe_merges import drop_unreachable_merges
from ticketsearch.encoders.openvino.launcher import find_converted_model
from ticketsearch.encoders.openvino.network import build_inputs
from ticketsearch.encoders.openvino.runtime import FLOAT32_CONFIG, get_core
from ticketsearch.errors import InputError, ModelError
from ticketsearch.settings import DEFAULT_MODEL

TEXTS = [f"{ticket.title}\n{ticket.description}" for ticket in load_demo_tickets()[::6]]
TEXTS += ["vpn", "wifi", "[SEP] 🖨️ ", " ".join(TEXTS)]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def isolated_cache(model_directory, monkeypatch):
    """Converts in this process, so that PyTorch is imported only once."""
    monkeypatch.setattr(cache, "get_cache_directory", lambda: model_directory / "ticketsearch")
    monkeypatch.setattr(launcher, "_run_converter", convert.convert_model)
    monkeypatch.setattr(loading, "_loaded", {})


@pytest.fixture(scope="module")
def bert_path(model_directory):
    return tiny_models.save_encoder(model_directory / "my-e5-small")


@pytest.fixture
def bert(bert_path, isolated_cache):
    return load_encoder(bert_path)


@pytest.fixture(scope="module")
def modernbert(model_directory):
    tokens = dict.fromkeys(["bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"], 1)
    prompts = {"query": "find: ", "passage": "ticket: "}
    return tiny_models.save_encoder(
        model_directory / "modern",
        "modernbert",
        "cls",
        prompts,
        local_attention=16,
        num_hidden_layers=2,
        **tokens,
    )


@pytest.fixture
def run_python(model_directory):
    """Runs a program in a new process, on the tests' cache."""

    def run(program, *arguments, **environment):
        command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
        environment = os.environ | {"XDG_CACHE_HOME": str(model_directory)} | environment
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert process.returncode == 0, process.stderr
        return process

    return run


def encode_reference(name, texts, prompt="", **options):
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
    limit = {"text": {"max_length": MAX_TOKENS}}
    return model.encode(
        texts, prompt=prompt, normalize_embeddings=True, batch_size=1, processing_kwargs=limit, **options
    )


def assert_vectors_match(actual, expected, min_cosine=0.999):
    """Assert that each vector is close to its own reference, and closer than to any other."""
    assert actual.dtype == np.float32
    assert np.linalg.norm(actual, axis=1) == pytest.approx(1, abs=1e-6)
    assert np.vecdot(actual, expected).min() >= min_cosine
    assert (actual @ expected.T).argmax(1).tolist() == list(range(len(actual)))


def test_default_model_matches_reference():
    encoder = load_encoder(DEFAULT_MODEL)
    assert encoder.runtime.startswith("openvino")
    actual, expected = encoder.encode_documents(TEXTS), encode_reference(DEFAULT_MODEL, TEXTS)
    assert_vectors_match(actual, expected, 0.997)
    assert np.vecdot(actual, expected).mean() >= 0.999
    assert_vectors_match(np.concatenate([encoder.encode_queries([text]) for text in TEXTS]), actual, 0.9999)


def test_e5_prefixes(bert):
    assert (bert.runtime, bert.dimensions) == ("openvino", tiny_models.HIDDEN_SIZE)
    assert_vectors_match(bert.encode_queries(TEXTS), encode_reference(bert.name, TEXTS, "query: "))
    assert_vectors_match(bert.encode_documents(TEXTS), encode_reference(bert.name, TEXTS, "passage: "))
    assert bert.encode_queries(["vpn"])[0] @ encode_reference(bert.name, ["vpn"])[0] < 0.99


def test_int8_with_model_prompts(modernbert, isolated_cache, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_PRECISION", "int8")
    encoder = load_encoder(modernbert)
    assert encoder.runtime.startswith("openvino")  # float, on a processor whose 8-bit sums overflow
    assert_vectors_match(encoder.encode_queries(TEXTS), encode_reference(modernbert, TEXTS, "find: "), 0.997)
    assert_vectors_match(
        encoder.encode_documents(TEXTS), encode_reference(modernbert, TEXTS, "ticket: "), 0.997
    )


def test_optimizations_preserve_output(modernbert, tmp_path):
    """Conversion silently skips an optimization that fails validation, so it is tested directly."""
    _, [traced] = convert._trace_encoder(modernbert, None, tmp_path)
    tokenizer, embeddings = (
        Tokenizer.from_file(str(tmp_path / "shared/tokenizer.json")),
        np.load(tmp_path / "shared/embeddings.npy"),
    )
    samples = [build_inputs([tokenizer.encode(text)], embeddings, 2) for text in TEXTS]
    optimized = optimization.optimize_graph(traced.graph, samples[0], first_token_only=True)
    quantized = optimization.quantize_graph(optimized, samples)

    def run_graph(graph, **settings):
        run = get_core().compile_model(graph, "CPU", FLOAT32_CONFIG | settings)
        return np.concatenate([run(sample)[0] for sample in samples])

    def count_nodes(graph, kind):
        return sum(node.get_type_name() == kind for node in graph.get_ops())

    assert run_graph(optimized) == pytest.approx(run_graph(traced.graph), abs=1e-4)
    # With LP_TRANSFORMS_MODE off the rounding is simulated, which every processor does alike.
    assert run_graph(quantized, LP_TRANSFORMS_MODE=False) == pytest.approx(run_graph(traced.graph), abs=0.15)
    assert count_nodes(optimized, "ScaledDotProductAttention") < count_nodes(
        traced.graph, "ScaledDotProductAttention"
    )
    assert count_nodes(quantized, "FakeQuantize") >= 4


def test_dual_encoder(isolated_cache, tmp_path):
    encoder = load_encoder(name := tiny_models.save_dual_encoder(tmp_path / "towers"))
    assert encoder.runtime == "openvino"
    assert_vectors_match(encoder.encode_queries(TEXTS), encode_reference(name, TEXTS, task="query"))
    assert_vectors_match(encoder.encode_documents(TEXTS), encode_reference(name, TEXTS, task="document"))


def test_untraceable_model_falls_back_to_torch(isolated_cache, tmp_path):
    """Excluding the prompt from pooling needs data-dependent control flow, which cannot be exported."""
    name = tiny_models.save_encoder(
        tmp_path / "model", prompts={"query": "find this: "}, include_prompt=False
    )
    encoder = load_encoder(name)
    assert encoder.runtime == "sentence-transformers"
    assert_vectors_match(encoder.encode_queries(TEXTS), encode_reference(name, TEXTS, "find this: "))
    assert_vectors_match(encoder.encode_documents(TEXTS), encode_reference(name, TEXTS))


def test_model2vec_model(isolated_cache, tmp_path):
    rows = np.random.default_rng(0).standard_normal((tiny_models.VOCABULARY_SIZE, 12), np.float32)
    tokenizer = tiny_models.train_tokenizer()
    encoder = load_encoder(tiny_models.save_modules(tmp_path, [StaticEmbedding(tokenizer, rows)]))
    means = np.array([rows[tokenizer.encode(text, add_special_tokens=False).ids].mean(0) for text in TEXTS])
    assert encoder.runtime == "static"
    assert_vectors_match(
        encoder.encode_queries(TEXTS), means / np.linalg.norm(means, axis=1, keepdims=True), 0.99999
    )


def test_reranker_matches_reference(isolated_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_RERANKER", name := tiny_models.save_reranker(tmp_path))
    original = CrossEncoder(
        name, device="cpu", max_length=MAX_RERANKER_TOKENS, activation_fn=torch.nn.Identity()
    )
    assert load_reranker().runtime == "openvino"
    for query in ("printer", TEXTS[-1]):
        expected = original.predict([(query, text) for text in TEXTS])
        assert np.ptp(expected) > 0.1
        assert load_reranker().score(query, TEXTS) == pytest.approx(expected, abs=0.02)
    assert load_reranker().score("printer", []) == []


def test_late_interaction_reranker_matches_numpy_maxsim(isolated_cache, tmp_path):
    name, texts = (
        tiny_models.save_late_interaction_model(tmp_path / "colbert"),
        ["vpn", "printer jam", "wifi"],
    )
    original = MultiVectorEncoder(name, device="cpu")
    query = np.asarray(original.encode_query(["printer jam"])[0])
    expected = [32 * (query @ np.asarray(text).T).max(1).mean() for text in original.encode_document(texts)]
    assert np.argmax(expected) == 1
    assert load_reranker(name).score("printer jam", texts) == pytest.approx(expected, abs=1e-3)


def test_failed_validation_falls_back_to_torch(bert_path, isolated_cache, tmp_path, monkeypatch, caplog):
    extract = optimization.extract_token_embeddings
    monkeypatch.setattr(optimization, "extract_token_embeddings", lambda graph: extract(graph)[::-1])
    monkeypatch.setattr(cache, "get_cache_directory", lambda: tmp_path)
    with caplog.at_level(logging.INFO, "ticketsearch"):
        encoder = load_encoder(bert_path)
    first, second = (record.message for record in caplog.records if record.name == "ticketsearch")
    assert "Converting the model" in first and "cannot be converted" in second and "cosine" in second
    assert encoder.runtime == "sentence-transformers"
    assert [path.name for path in tmp_path.glob("models/*/*")] == ["manifest.json"]
    assert_vectors_match(
        encoder.encode_queries(TEXTS), encode_reference(bert_path, TEXTS, "query: "), 0.99999
    )


def test_sensitive_model_runs_in_float32(isolated_cache, tmp_path, monkeypatch):
    monkeypatch.setitem(convert.MIN_COSINE, "openvino", 0.999999)
    encoder = load_encoder(
        name := tiny_models.save_encoder(tmp_path / "model", "mpnet", initializer_range=0.2)
    )
    assert encoder.runtime == "openvino"
    assert_vectors_match(encoder.encode_queries(TEXTS), encode_reference(name, TEXTS), 0.999999)


def test_device_setting_selects_torch(bert_path, isolated_cache, monkeypatch):
    for device in ("abacus", "cuda:99"):
        monkeypatch.setenv("TICKETSEARCH_DEVICE", device)
        for load_model in (load_encoder, load_reranker):
            with pytest.raises(ModelError, match=rf"^TICKETSEARCH_DEVICE is '{device}', which .*: \w.*\.$"):
                load_model(bert_path)
    monkeypatch.setenv("TICKETSEARCH_DEVICE", "cpu")
    assert load_encoder(bert_path).runtime == "sentence-transformers"


@settings(max_examples=15)
@given(texts=st.lists(st.text(max_size=6) | st.sampled_from(TEXTS), min_size=2, max_size=40))
def test_output_is_independent_of_batch(bert, texts):
    unbatched = np.concatenate([bert.encode_documents([text]) for text in texts])
    assert np.vecdot(bert.encode_documents(texts), unbatched).min() > 0.9999


def test_short_lived_encoder_needs_no_complete_tokenizer(bert, tmp_path):
    directory, manifest = find_converted_model(bert.name, "encoder")
    shutil.copytree(directory, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer.json"))
    encoder = ConvertedEncoder(tmp_path / "model", manifest, is_short_lived=True)
    np.testing.assert_allclose(encoder.encode_queries(TEXTS[:1]), bert.encode_queries(TEXTS[:1]), atol=1e-6)


def test_edge_case_inputs(bert):
    assert bert.encode_queries([]).shape == (0, bert.dimensions)
    assert bert.encode_queries(["", "\0", "\ud800"] * 400).shape == (1200, bert.dimensions)
    log, start = bert.encode_documents(["error 17 " * 250_000, "error 17 " * MAX_TOKENS])
    assert log @ start > 0.99999
    for invalid in ("a text", [None]):
        with pytest.raises(InputError, match="list of strings"):
            bert.encode_queries(invalid)


def test_thread_safety(bert):
    expected = bert.encode_queries(TEXTS)
    jobs = [slice(index % len(TEXTS), index % len(TEXTS) + 1 + index % 3) for index in range(100)]
    with ThreadPoolExecutor(8) as pool:
        for job, actual in zip(
            jobs, pool.map(lambda job: bert.encode_queries(TEXTS[job]), jobs), strict=True
        ):
            assert_vectors_match(actual, expected[job], 0.9999)


def test_warm_start_needs_no_torch_or_network(bert, run_python):
    program = """
        import os, sys
        events = []
        watched = "socket.", "subprocess."
        sys.addaudithook(lambda event, _: event.startswith(watched) and events.append(event))
        from ticketsearch.encoders import load_encoder
        print(load_encoder(sys.argv[1]).encode_queries(["vpn"])[0].tolist())
        assert not events and not {"torch", "transformers", "huggingface_hub", "openai"} & set(sys.modules)
        assert os.environ["OPENVINO_TELEMETRY_OPTOUT"] == os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
    """
    process = run_python(program, bert.name, OPENVINO_TELEMETRY_OPTOUT="", HF_HUB_DISABLE_TELEMETRY="")
    assert json.loads(process.stdout) == pytest.approx(bert.encode_queries(["vpn"])[0], abs=1e-3)
    assert process.stderr == ""


def test_fork_during_inference(bert, run_python):
    program = """
        import os, signal, sys, threading
        from ticketsearch.encoders import load_encoder
        encoder = load_encoder(sys.argv[1])
        texts = ["vpn", "the printer is broken " * 40] * 4
        expected = encoder.encode_queries(texts)

        def check():
            assert (encoder.encode_queries(texts) * expected).sum(1).min() > 0.9999
            assert encoder.encode_queries(texts[1:2])[0] @ expected[1] > 0.9999

        def encode_until_stopped():
            while not stop.is_set():
                check()

        stop = threading.Event()
        (thread := threading.Thread(target=encode_until_stopped, daemon=True)).start()
        for number in range(3):
            if not (child := os.fork()):
                signal.alarm(30)
                if number:
                    check()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        assert thread.is_alive()
        stop.set()
        thread.join()
        check()
    """
    assert run_python(program, bert.name, PYTHONWARNINGS="ignore::DeprecationWarning").stderr == ""


@given(text=st.text("abc", max_size=30))
def test_merge_pruning_preserves_tokens(pruned_tokenizers, text):
    before, after = pruned_tokenizers
    assert after.encode(text).ids == before.encode(text).ids


@pytest.fixture(scope="module")
def pruned_tokenizers(model_directory):
    """A tokenizer with every split of every token in random order, before and after pruning."""
    random = np.random.default_rng(0)
    words = sorted({"".join(random.choice(list("abc"), size)) for size in range(1, 6) for _ in range(40)})
    splits = [[word[:at], word[at:]] for word in words for at in range(1, len(word))]
    merges = random.permutation([pair for pair in splits if set(pair) <= set(words)]).tolist()
    model = {"type": "BPE", "vocab": {word: index for index, word in enumerate(words)}, "merges": merges}
    (path := model_directory / "merges.json").write_text(json.dumps({"model": model}))
    before = Tokenizer.from_file(str(path))
    drop_unreachable_merges(path)
    assert len(json.loads(path.read_text())["model"]["merges"]) < len(words) < len(merges) / 2
    return before, Tokenizer.from_file(str(path))
