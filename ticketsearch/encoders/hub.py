"""Access to the Hugging Face Hub, with one-line download errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

from ticketsearch.encoders.base import summarize_error, wrap_errors
from ticketsearch.errors import ModelError

CONFIG_FILES = ("config.json", "modules.json")
# httpcore2 2.19 raises OverflowError when it connects with a timeout of over 2^31 milliseconds.
MAX_TIMEOUT_SECONDS = 2_000_000


def resolve_revision(name: str, revision: str | None) -> str | None:
    """Return the commit of the model `name` at `revision` (by default the latest), or None for a local model.

    It also fails fast if the model cannot be downloaded, where sentence-transformers retries a dozen files.
    """
    if Path(name).is_absolute():
        return None
    for repository_id in _list_repository_ids(name):
        missing = errors.RemoteEntryNotFoundError if repository_id == name else errors.HfHubHTTPError
        for filename in CONFIG_FILES:
            with translate_download_errors(name), suppress(missing):
                return Path(hf_hub_download(repository_id, filename, revision=revision)).parent.name
    return revision


def has_snapshot(name: str, revision: str) -> bool:
    """Return whether the local Hugging Face cache has the model `name` at the commit `revision`."""
    return any(
        isinstance(try_to_load_from_cache(repository_id, filename, revision=revision), str)
        for repository_id in _list_repository_ids(name)
        for filename in CONFIG_FILES
    )


def _list_repository_ids(name: str) -> list[str]:
    """sentence-transformers looks up a name without an owner in its own organization."""
    return [name] if "/" in name else [f"sentence-transformers/{name}", name]


@contextmanager
def translate_download_errors(name: str) -> Iterator[None]:
    """Cap the hub's timeout, and translate any failure to download or load `name` into a ModelError."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    with wrap_errors(f"The model {name} cannot be loaded"):
        try:
            yield
        except Exception as error:
            if cause := _describe_download_error(error):
                raise ModelError(f"The model {name} cannot be downloaded: {cause}.") from error
            raise


def _describe_download_error(error: BaseException | None) -> str | None:
    match error:
        case None:
            return None
        case errors.GatedRepoError():
            return "it is gated; accept its terms and set HF_TOKEN"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return "no directory and no public model on Hugging Face has that name"
        case errors.RevisionNotFoundError():
            return "Hugging Face no longer has the revision that the database is pinned to"
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError():
            return f"Hugging Face returned status {error.response.status_code}"
        case errors.LocalEntryNotFoundError():
            return (
                _describe_download_error(error.__cause__)
                or f"Hugging Face cannot be reached ({summarize_error(error.__cause__ or error)})"
            )
    return _describe_download_error(error.__cause__)
