"""Model names, word vector files, model pairs, the conversion cache and download errors."""

import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from ticketsearch.encoders import cache, load_encoder, loading, normalize_model_name
from ticketsearch.encoders.manifest import ModelManifest
from ticketsearch.encoders.openvino import launcher
from ticketsearch.errors import InputError, ModelError

GLOVE = "printer 1 0 0\njelszó 0 2 0\nPrinter 9 9 9\n. . . 5 5 5\nvpn 0 0 4\n"
MANIFEST = ModelManifest("some/model", "static")


@pytest.fixture(autouse=True)
def _isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(loading, "_loaded", {})


@pytest.fixture
def _default_hub_settings(monkeypatch):
    """The caller's offline mode and timeouts are meant for the real hub, not for a test's own."""
    for name in [name for name in os.environ if name.startswith("HF_HUB_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def write_vectors(tmp_path):
    def write(content, name="words.txt"):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def list_cache_entries(tmp_path):
    return [path for path in (tmp_path / "models").iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    "content", [GLOVE, "5 3\n" + GLOVE.replace("\n", " \r\n")], ids=["GloVe", "Word2Vec"]
)
def test_static_model_averages_known_words(write_vectors, content):
    encoder = load_encoder(write_vectors(content))
    actual = encoder.encode_documents(["PRINTER!", "printer, jelszo\u0301, unheard-of", "vpn vpn printer"])
    expected = np.array([[1, 0, 0], [1, 2, 0], [1, 0, 8]]) / np.sqrt([[1], [5], [65]])
    assert (encoder.runtime, encoder.dimensions) == ("static", 3)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_static_model_separates_unknown_texts(write_vectors):
    one, same, other = load_encoder(write_vectors("word" + " 1" * 200)).encode_queries(["abc", "abc", "xyz"])
    assert one @ same == pytest.approx(1) and abs(one @ other) < 0.3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "contains no word vectors"),
        ("2 3\n", "contains no word vectors"),
        ("a 1 2\nb 1\n", "Line 2 of"),
        ("a 1 2\nb 1 nan\n", "Line 2 of"),
        ("word\n", "Line 1 of"),
        (b"1 2\nword " + np.ones(2, np.float32).tobytes(), "in text form"),
    ],
)
def test_invalid_word_vectors_are_not_cached(write_vectors, tmp_path, content, cause):
    with pytest.raises(ModelError, match=cause):
        load_encoder(write_vectors(content))
    assert list_cache_entries(tmp_path) == []


def test_pair_selects_model_by_input_type(write_vectors):
    query, document = write_vectors("a 1 0", "query.txt"), write_vectors("a 0 1", "document.txt")
    pair = load_encoder(f"query={query}, document={document}")
    assert pair.name == f"query={query},document={document}"
    assert (pair.encode_queries(["a"]).tolist(), pair.encode_documents(["a"]).tolist()) == (
        [[1, 0]],
        [[0, 1]],
    )
    with pytest.raises(ModelError, match=r"has 2 dimensions, and the document model .* has 3"):
        load_encoder(f"query={query},document={write_vectors(GLOVE)}")


def test_modified_file_invalidates_cache(write_vectors, monkeypatch):
    assert load_encoder(write_vectors("a 1 0")).dimensions == 2
    monkeypatch.setattr(loading, "_loaded", {})
    assert load_encoder(write_vectors("a 1 0 0")).dimensions == 3


def test_concurrent_callers_build_once(tmp_path):
    built, barrier = [], threading.Barrier(4)

    def build(directory):
        built.append(directory)
        return MANIFEST

    def call(_):
        barrier.wait()
        return cache.get_or_build("some/model", [], build)[0]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(call, range(4))) == set(list_cache_entries(tmp_path))
    assert len(built) == 1


def test_interrupted_build_is_discarded(tmp_path):
    def build_interrupted(directory):
        (directory / "half.bin").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.get_or_build("some/model", [], build_interrupted)
    directory, _ = cache.get_or_build("some/model", [], lambda _: MANIFEST)
    assert [path.name for path in directory.iterdir()] == ["manifest.json"]
    assert list_cache_entries(tmp_path) == [directory]


@pytest.mark.usefixtures("_default_hub_settings")
def test_download_error_is_cached(tmp_path, monkeypatch):
    request_paths = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            request_paths.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", str(2**31))  # more than a selector accepts
        for _ in range(2):
            with pytest.raises(
                ModelError, match=r"^The model no/such cannot be downloaded: no directory .*name\.$"
            ):
                load_encoder("no/such")
        hub.shutdown()
    assert (
        request_paths.count("/no/such/resolve/main/config.json") == 1
    )  # the second call failed without a request
    assert list_cache_entries(tmp_path) == []


def test_load_errors(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="no such file or directory"):
        load_encoder(str(tmp_path / "missing"))
    with pytest.raises(ModelError, match="give a vector"):
        load_encoder("external:mine:3").encode_queries(["a"])
    monkeypatch.setenv("TICKETSEARCH_PRECISION", "int4")
    with pytest.raises(ModelError, match="must be int8 or float"):
        load_encoder("some/model")


@pytest.mark.parametrize(
    "name", ["", "a\nb", "external:x", "external:x:0", "openai:", "openai:m:16001", "query=a"]
)
def test_invalid_model_name(name):
    with pytest.raises(InputError):
        load_encoder(name)


def test_model_paths_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    assert (
        normalize_model_name("mine") == normalize_model_name("./mine/") == os.path.realpath(tmp_path / "mine")
    )
    assert normalize_model_name(" owner/model ") == "owner/model"


def test_pinned_revision_selects_its_own_conversion(monkeypatch):
    latest, converted = ["old"], []

    def convert(name, target, revision, directory):
        converted.append(revision or latest[0])
        return ModelManifest(name, "static", revision=converted[-1])

    def get_revision(revision):
        return launcher.get_converted_model("some/model", "encoder", revision)[1].revision

    monkeypatch.setattr(launcher, "_run_converter", convert)
    assert get_revision(None) == "old"
    latest[0] = "new"
    assert [get_revision(revision) for revision in (None, "old", "older", "older")] == ["old"] * 2 + [
        "older"
    ] * 2
    assert converted == ["old", "older"]


@pytest.mark.usefixtures("_default_hub_settings")
def test_converter_exits_with_its_parent(tmp_path):
    """Standard input is at end of file, as after the parent's death. The hub accepts and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        endpoint = f"http://127.0.0.1:{hub.getsockname()[1]}"
        process = subprocess.run(
            [sys.executable, "-m", "ticketsearch.encoders.openvino.convert", "a/b", "encoder", "", tmp_path],
            env=os.environ | {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
    assert (process.returncode, process.stderr) == (1, b"")
    assert not (tmp_path / launcher.ERROR_FILE).exists()
