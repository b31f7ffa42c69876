"""Settings, read from the environment on every call."""

import os
from pathlib import Path

lazy import platformdirs

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
DEFAULT_DIMENSIONS = 384
DEFAULT_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"


def get_setting(name: str) -> str | None:
    """Return the environment variable TICKETSEARCH_<name>, or None if it is unset or blank."""
    return os.environ.get(f"TICKETSEARCH_{name}", "").strip() or None


def get_data_directory() -> Path:
    """Return the embedded server's directory: TICKETSEARCH_HOME, or the platform's default."""
    return Path(get_setting("HOME") or platformdirs.user_data_path("ticketsearch")).expanduser().resolve()


def get_cache_directory() -> Path:
    """Return the directory for downloads and converted models, all of which can be recreated."""
    return platformdirs.user_cache_path("ticketsearch")
