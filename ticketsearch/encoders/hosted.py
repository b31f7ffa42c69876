"""Models behind an OpenAI-compatible endpoint. The only encoder that sends text off the machine."""

import os
import re
from http.client import responses
from typing import Any

import numpy as np
import openai

from ticketsearch.encoders.base import PROBE_TEXT, Encoder, InputType, summarize_error
from ticketsearch.encoders.endpoints import normalize_endpoint, resolve_credentials
from ticketsearch.errors import ModelError

# OpenAI's limits. A token is at least one byte, so byte limits satisfy them for any tokenizer.
MAX_BATCH_SIZE = 2_048
MAX_INPUT_BYTES = 8_000  # of 8,192 tokens, leaving room for those that a server adds
MAX_REQUEST_BYTES = 300_000
# A text of this length fits every model, so a rejection has another cause.
MIN_TRUNCATED_LENGTH = 64

# The client retries rate limits and server errors, after Retry-After or with exponential backoff.
MAX_RETRIES = 4
TIMEOUT = openai.Timeout(60, connect=5)

_INVALID_INPUT_STATUSES = (400, 413, 422)
_LENGTH_ERROR_PATTERN = re.compile(r"tokens|length|too (long|large)", re.IGNORECASE)


class _InvalidInputError(ModelError):
    """The server rejected a request's inputs, so a smaller request may succeed."""

    is_length_error = False


class HostedEncoder(Encoder):
    """Adapts to a server's limits: a rejected batch is halved, and so is a text that is too long."""

    runtime = "hosted"
    is_symmetric = True

    def __init__(self, name: str, model: str, dimensions: int | None, endpoint: str | None) -> None:
        self.name, self._model, self._requested_dimensions = name, model, dimensions
        self._pinned_endpoint = endpoint
        self._cached_client: tuple[object, openai.OpenAI] | None = None
        self.dimensions = dimensions or len(self._request_embeddings([PROBE_TEXT])[0])

    def get_endpoint(self) -> str:
        return normalize_endpoint(resolve_credentials(self._model, self._pinned_endpoint).url)

    def _encode(self, texts: list[str], input_type: InputType) -> list[Any]:
        # An empty input is rejected.
        texts = [text.encode()[:MAX_INPUT_BYTES].decode(errors="ignore") or " " for text in texts]
        vectors: list[Any] = []
        batch_size, has_truncated = MAX_BATCH_SIZE, False
        while (start := len(vectors)) < len(texts):
            batch = _limit_request_bytes(texts[start : start + batch_size])
            try:
                vectors.extend(self._request_embeddings(batch))
            except _InvalidInputError as error:
                if len(batch) > 1:
                    batch_size = (len(batch) + 1) // 2
                elif error.is_length_error and len(batch[0]) > MIN_TRUNCATED_LENGTH:
                    texts[start], has_truncated = batch[0][: len(batch[0]) // 2], True
                else:
                    raise
            else:
                if has_truncated:  # One text was the cause, so larger batches may succeed again.
                    batch_size = min(2 * batch_size, MAX_BATCH_SIZE)
        return vectors

    def _get_client(self) -> openai.OpenAI:
        credentials = resolve_credentials(self._model, self._pinned_endpoint)
        # A forked process must not share its parent's connections.
        client_key = os.getpid(), credentials
        cached = self._cached_client
        if cached is None or cached[0] != client_key:
            client = openai.OpenAI(
                api_key=credentials.api_key or "none",
                base_url=credentials.url,
                max_retries=MAX_RETRIES,
                timeout=TIMEOUT,
                # A redirect would send the text to a server that the owner did not choose.
                http_client=openai.DefaultHttpxClient(follow_redirects=False),
            )
            cached = self._cached_client = client_key, client
        return cached[1]

    def _request_embeddings(self, texts: list[str]) -> Any:
        """Errors are not chained and quote no response, which may contain `texts` or the API key."""
        client = self._get_client()
        prefix = f"The model {self.name} failed: {client.base_url.host}"
        try:
            response = client.embeddings.create(
                model=self._model, input=texts, dimensions=self._requested_dimensions or openai.omit
            )
            vectors = {item.index: item.embedding for item in response.data}
            return np.array([vectors[index] for index in range(len(texts))], np.float32)
        except openai.APIStatusError as error:
            message = f"{prefix} {_describe_status(error, client, quote_body=texts == [PROBE_TEXT])}."
            if error.status_code not in _INVALID_INPUT_STATUSES:
                raise ModelError(message) from None
            rejection = _InvalidInputError(message)
            rejection.is_length_error = error.status_code == 413 or bool(
                _LENGTH_ERROR_PATTERN.search(error.message)
            )
            raise rejection from None
        except openai.APITimeoutError:
            raise ModelError(f"{prefix} timed out.") from None
        except openai.APIConnectionError:
            hint = ". If it has moved, run `ticketsearch model endpoint`" if self._pinned_endpoint else ""
            raise ModelError(f"{prefix} cannot be reached{hint}.") from None
        except openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError:
            raise ModelError(f"{prefix} did not return one vector for each text.") from None


def _limit_request_bytes(texts: list[str]) -> list[str]:
    """Return the longest prefix of `texts` within MAX_REQUEST_BYTES."""
    byte_counts = np.cumsum([len(text.encode()) for text in texts])
    return texts[: np.searchsorted(byte_counts, MAX_REQUEST_BYTES, side="right")]


def _describe_status(error: openai.APIStatusError, client: openai.OpenAI, *, quote_body: bool) -> str:
    if isinstance(error, openai.AuthenticationError):
        if client.api_key == "none":
            return "needs OPENAI_API_KEY, with OPENAI_BASE_URL unset or set to that server"
        return "refused the key in OPENAI_API_KEY"
    description = f"returned status {error.status_code} {responses.get(error.status_code, '')}".rstrip()
    message = str((error.body.get("message") if isinstance(error.body, dict) else error.body) or "")
    if not (quote_body and message):
        return description
    for secret in filter(None, (client.api_key, client.base_url.password)):
        message = message.replace(secret, "***")
    return f"{description}: {summarize_error(Exception(message))}"
