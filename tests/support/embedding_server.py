"""An OpenAI-compatible embeddings endpoint on loopback, whose vectors are hashed bags of words.

with EmbeddingServer(fail_on="POISON") as server:
    os.environ.update(server.environment)
    load_encoder("openai:words:16").encode_documents(["a b"])  # [compute_word_vector("a b", 16)]
"""

import base64
import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from ticketsearch.encoders.base import PROBE_TEXT

KEY = "sk-test-0123456789abcdef"


def compute_word_vector(text, dimensions, model="words"):
    """Return a unit vector. Texts that share words are similar, and each `model` has its own vector space."""
    total = np.zeros(dimensions)
    for word in re.findall(r"\w+", text.lower()) or [""]:
        total += (
            np.frombuffer(hashlib.shake_128(f"{model} {word}".encode()).digest(dimensions), np.int8) + 0.5
        )
    return (total / np.linalg.norm(total)).astype(np.float32)


class EmbeddingServer(ThreadingHTTPServer):
    """Enforces OpenAI's limits, counting the worst case of one token per byte.

    Attributes, which can be changed while the server runs:
        fail_on: A request that contains this word is rejected with status 400.
        delay: The seconds to sleep before each response.
        replies: Queued (status, headers, body) responses, sent instead of vectors.
        requests: The body of each request received.
        weights: A suffix for the model name, which simulates other weights under the same name.
        max_batch_size: The input limit of text-embeddings-inference, which it reports with status 413.
        max_input_bytes: The context limit of vLLM, which it reports with status 400.

    A request for PROBE_TEXT goes to `probe_requests` and `probe_replies` instead, and has no delay.
    """

    def __init__(self, *, dimensions=16, fail_on=None, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reset()
        self.dimensions, self.fail_on, self.delay = dimensions, fail_on, delay
        self.environment = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "OPENAI_API_KEY": KEY,
        }

    def reset(self):
        self.replies, self.requests, self.probe_replies, self.probe_requests = [], [], [], []
        self.fail_on, self.delay, self.weights = None, 0, ""
        self.max_batch_size, self.max_input_bytes = 2048, 8192

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def build_response(self, authorization, request):
        is_probe = request["input"] == [PROBE_TEXT]
        (self.probe_requests if is_probe else self.requests).append(request)
        time.sleep(0 if is_probe else self.delay)
        if replies := self.probe_replies if is_probe else self.replies:
            return replies.pop(0)
        if authorization != f"Bearer {KEY}":
            return build_error_reply(401, f"Incorrect API key provided: {authorization}")
        texts = request["input"]
        sizes = [len(text.encode()) for text in texts]
        if len(texts) > self.max_batch_size:
            return build_error_reply(
                413, f"batch size {len(texts)} > maximum allowed batch size {self.max_batch_size}"
            )
        if max(sizes, default=0) > self.max_input_bytes:
            return build_error_reply(
                400, f"This model's maximum context length is {self.max_input_bytes} tokens."
            )
        if not min(sizes, default=0) or sum(sizes) > 300_000:
            return build_error_reply(400, "The input is empty or over a limit")
        if self.fail_on and any(self.fail_on in text for text in texts):
            return build_error_reply(400, f"The input was refused: {texts}")
        data = []
        for index, text in enumerate(texts):
            vector = compute_word_vector(
                text, request.get("dimensions", self.dimensions), request["model"] + self.weights
            )
            use_base64 = request.get("encoding_format") == "base64"
            embedding = base64.b64encode(vector.tobytes()).decode() if use_base64 else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": embedding})
        # Reversed, because the API guarantees an index and not an order.
        return 200, {}, {"object": "list", "model": request["model"], "data": data[::-1]}


def build_error_reply(status, message, headers=None):
    return status, headers or {}, {"error": {"message": message}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the caller was killed
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers, response = self.server.build_response(self.headers["Authorization"], request)
        body = json.dumps(response).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
