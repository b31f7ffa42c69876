"""Hosted models, through the official client, against an endpoint on loopback."""

import logging
import traceback

import numpy as np
import pytest

from tests.support.embedding_server import KEY, EmbeddingServer, build_error_reply, compute_word_vector
from ticketsearch.encoders import endpoints, hosted, load_encoder, loading
from ticketsearch.errors import ModelError

RETRY_HEADERS = {"Retry-After-Ms": "1"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(loading, "_loaded", {})
    with EmbeddingServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def get_error_message(name="openai:words:8"):
    with pytest.raises(ModelError) as caught:
        load_encoder(name).encode_queries(["a text"])
    assert "\n" not in str(caught.value)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_vectors_keep_input_order(server):
    texts = ["nyomtató hiba", "vpn", "mail is slow"]
    actual = load_encoder("openai:large:3072").encode_documents(texts)
    assert actual == pytest.approx(
        np.array([compute_word_vector(text, 3072, "large") for text in texts]), abs=1e-6
    )
    assert len(server.requests) == 1


def test_dimensions_are_detected(server):
    encoder = load_encoder("openai:nomic-embed-text:v1.5")
    assert encoder.dimensions == encoder.encode_queries(["a"]).shape[1] == 16
    assert [
        (request["model"], "dimensions" in request) for request in server.probe_requests + server.requests
    ] == [("nomic-embed-text:v1.5", False)] * 2


def test_request_size_limits(server):
    encoder = load_encoder("openai:words:4")
    many = encoder.encode_documents([f"w{number}" for number in range(2050)])
    assert many[-1] == pytest.approx(compute_word_vector("w2049", 4), abs=1e-6)
    assert (
        len(encoder.encode_documents([f"{number:03}" + "ő" * 20_000 for number in range(40)] + ["", " "]))
        == 42
    )
    assert [len(request["input"]) for request in server.requests] == [2048, 2, 37, 4]


def test_equal_texts_are_sent_once(server):
    vectors = load_encoder("openai:words:8").encode_documents(["a", "b", "a"])
    assert vectors == pytest.approx(np.array([compute_word_vector(text, 8) for text in "aba"]), abs=1e-6)
    assert server.requests[0]["input"] == ["a", "b"]


@pytest.mark.parametrize(("max_batch_size", "max_request_count"), [(32, 60), (2048, 35)])
def test_server_limits_are_discovered(server, max_batch_size, max_request_count):
    server.max_batch_size, server.max_input_bytes = max_batch_size, 512
    texts = [f"ticket {number}" for number in range(600)]
    texts[100] = "vpn " * 500
    vectors = load_encoder("openai:words:8").encode_documents(texts)
    assert vectors == pytest.approx(np.array([compute_word_vector(text, 8) for text in texts]), abs=1e-6)
    assert len(server.requests) <= max_request_count


@pytest.mark.parametrize("status", [200, 400, 404, 422, 500])
def test_errors_and_logs_omit_input_text(server, caplog, status):
    text = "confidential"
    body = {"error": {"message": text}, "data": [{"index": 0, "embedding": [text]}]}
    server.replies += [(status, RETRY_HEADERS, body)] * (hosted.MAX_RETRIES + 1)
    with caplog.at_level(logging.DEBUG), pytest.raises(ModelError) as caught:
        load_encoder("openai:words:8").encode_documents([text])
    assert text not in caplog.text + "".join(traceback.format_exception(caught.value))


def test_redirects_are_not_followed(server):
    with EmbeddingServer() as other:
        location = other.environment["OPENAI_BASE_URL"] + "/embeddings"
        server.replies.append((307, {"Location": location}, {}))
        assert "status 307" in get_error_message()
    assert other.requests == []


@pytest.mark.parametrize(
    ("configured_url", "pinned_endpoint", "expected"),
    [
        (" ", None, (endpoints.OPENAI_ENDPOINT, KEY)),
        ("", "http://a.test/v1", ("http://a.test/v1", KEY)),
        ("http://b.test/v1", "http://a.test/v1", ("http://a.test/v1", "")),
        ("http://user:pw@A.test/v1/", "http://a.test/v1", ("http://user:pw@A.test/v1/", KEY)),
    ],
)
def test_credentials_resolution(monkeypatch, configured_url, pinned_endpoint, expected):
    monkeypatch.setenv("OPENAI_BASE_URL", configured_url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert endpoints.resolve_credentials("text-embedding-3-small", pinned_endpoint) == expected


def test_rate_limit_is_retried(server):
    server.replies += [
        build_error_reply(429, "Slow down", RETRY_HEADERS),
        build_error_reply(503, "Busy", RETRY_HEADERS),
    ]
    assert load_encoder("openai:words:8").encode_queries(["a"])[0] == pytest.approx(
        compute_word_vector("a", 8), abs=1e-6
    )
    assert len(server.requests) == 3
    server.replies += [build_error_reply(429, "Slow down", RETRY_HEADERS)] * (hosted.MAX_RETRIES + 1)
    assert (
        get_error_message()
        == "The model openai:words:8 failed: 127.0.0.1 returned status 429 Too Many Requests."
    )


def test_errors_omit_api_key(server, monkeypatch):
    server.probe_replies.append(build_error_reply(404, f"No such model for {KEY}\nin two lines"))
    assert get_error_message("openai:words").endswith("status 404 Not Found: No such model for ***.")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}-old")
    assert get_error_message().endswith("refused the key in OPENAI_API_KEY.")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    assert "printable ASCII" in get_error_message()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"data": []}, "one vector for each"),
        ({"data": [{"index": 1, "embedding": [1] * 8}]}, "one vector for each text"),
        ({"data": [{"index": 0, "embedding": [1, 2]}]}, r"shape \(1, 2\); expected \(1, 8\)"),
        ({"data": [{"index": 0, "embedding": [0] * 8}]}, "all zeros"),
    ],
)
def test_invalid_response(server, answer, cause):
    server.replies.append((200, {}, answer))
    with pytest.raises(ModelError, match=cause):
        load_encoder("openai:words:8").encode_queries(["a text"])


def test_connection_error(server, monkeypatch):
    monkeypatch.setattr(hosted, "MAX_RETRIES", 0)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://user:{KEY}@127.0.0.1:{server.server_port}/v1")
    server.shutdown()
    server.server_close()
    assert get_error_message().endswith("127.0.0.1 cannot be reached.")


def test_custom_endpoint_needs_no_api_key(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.replies.append((200, {}, {"data": [{"index": 0, "embedding": [3, 4]}]}))
    assert load_encoder("openai:words:2").encode_queries(["a"])[0] == pytest.approx([0.6, 0.8])


def test_missing_endpoint_sends_no_request(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", f"127.0.0.1:{server.server_port}")
    assert "must begin with http" in get_error_message()
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    monkeypatch.setattr(hosted.openai, "OpenAI", None)
    assert "needs OPENAI_API_KEY" in get_error_message("openai:text-embedding-3-small:8")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "needs OPENAI_BASE_URL" in get_error_message("openai:nomic-embed-text:8")
    assert server.requests == []
