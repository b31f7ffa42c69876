"""The choice of the endpoint and the API key for a hosted model."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from ticketsearch.errors import ModelError

OPENAI_ENDPOINT = "https://api.openai.com/v1"
OPENAI_MODEL_PREFIX = "text-embedding-"


class Credentials(NamedTuple):
    """A base URL, which may include a user name and password, and an API key, which may be empty."""

    url: str
    api_key: str


def normalize_endpoint(url: str) -> str:
    """Return `url` as the database stores it: without user name, password, query or trailing slash.

    Raises:
        ModelError: `url` is not an HTTP URL.
    """
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ModelError("The endpoint (OPENAI_BASE_URL) must begin with http:// or https:// and a host.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"


def resolve_credentials(model: str, pinned_endpoint: str | None) -> Credentials:
    """Return where requests for `model` go. `pinned_endpoint` takes precedence over OPENAI_BASE_URL.

    Raises:
        ModelError: The environment variables are missing or malformed.
    """
    url, api_key = (os.environ.get(name, "").strip() for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"))
    if not (api_key.isascii() and api_key.isprintable()):
        raise ModelError("OPENAI_API_KEY must contain only printable ASCII characters.")
    configured_endpoint = url and normalize_endpoint(url)
    if url and pinned_endpoint in (None, configured_endpoint):
        return Credentials(url, api_key)
    if pinned_endpoint not in (None, OPENAI_ENDPOINT):
        # With another OPENAI_BASE_URL, the key belongs to that server.
        return Credentials(pinned_endpoint, "" if url else api_key)
    if not pinned_endpoint and not model.startswith(OPENAI_MODEL_PREFIX):
        raise ModelError(f"The model openai:{model} is not one of OpenAI's, so it needs OPENAI_BASE_URL.")
    if not api_key:
        raise ModelError(
            f"The model openai:{model} needs OPENAI_API_KEY, or OPENAI_BASE_URL for your own server."
        )
    return Credentials(OPENAI_ENDPOINT, api_key)
