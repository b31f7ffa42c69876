"""The registered embedding models, and the choice of the one that a save or search uses."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any, Self
lazy import asyncio

from sqlalchemy import Connection, Integer, cast, select
from sqlalchemy.util import await_

from ticketsearch import encoders
from ticketsearch.database.functions import call_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import InputError, ModelError
from ticketsearch.models import Embedding, EmbeddingModel
from ticketsearch.settings import DEFAULT_DIMENSIONS, DEFAULT_MODEL, get_setting
lazy from ticketsearch.vectors import Vectors

INITIAL_MODEL_ID = 1

SELECT_MODELS = select(
    EmbeddingModel.id,
    EmbeddingModel.name,
    EmbeddingModel.dimensions,
    EmbeddingModel.active,
    EmbeddingModel.revision,
    EmbeddingModel.endpoint,
    EmbeddingModel.probe,
).order_by(EmbeddingModel.active.desc(), EmbeddingModel.id)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model's name and dimensions. The dimensions may be unknown until the model has been loaded."""

    name: str
    dimensions: int | None
    pin: encoders.ModelPin = field(default_factory=encoders.ModelPin, repr=False)

    @property
    def embeds(self) -> bool:
        """False for an external model, whose vectors the caller supplies."""
        return encoders.parse_external_dimensions(self.name) is None

    def load_encoder(self, *, refresh: bool = False) -> encoders.Encoder:
        """Load the model at its pinned revision and endpoint. `refresh` bypasses the cached probe.

        Raises ModelError if that fails, or if its output is not comparable with the stored vectors.
        """
        encoder = encoders.load_encoder(self.name, revision=self.pin.revision, endpoint=self.pin.endpoint)
        encoders.verify_encoder(encoder, self.dimensions, self.pin, refresh=refresh)
        return encoder

    def check_size(self, vectors: Vectors) -> None:
        """Raise InputError unless vectors have this model's dimensions."""
        if self.dimensions not in (None, dimensions := vectors.shape[-1]):
            raise InputError(
                f"The vector has {dimensions} dimensions; the model {self.name} has {self.dimensions}."
            )


@dataclass(frozen=True, kw_only=True)
class Model(ModelSpec):
    """A row of `ticketsearch.models`."""

    id: int
    active: bool

    @classmethod
    def from_row(cls, row: Any) -> Self:
        """Build a model from a row that has the columns of SELECT_MODELS."""
        return cls(
            id=row.id,
            name=row.name,
            dimensions=row.dimensions,
            active=row.active,
            pin=encoders.ModelPin(row.revision, row.endpoint, row.probe),
        )


@dataclass(frozen=True, kw_only=True)
class PendingModel(ModelSpec):
    """A requested model without a row. `register_model` stores it in place of `initial_model`.

    This happens only in a database that has no vectors.
    """

    initial_model: Model


def get_initial_model() -> tuple[str, int | None]:
    """Return the name and dimensions of the model for a new database."""
    name = encoders.normalize_model_name(get_setting("MODEL") or DEFAULT_MODEL)
    return name, get_known_dimensions(name)


def list_models(connection: Connection) -> list[Model]:
    """Return every registered model, the active one first."""
    return [Model.from_row(row) for row in execute_statement(connection, SELECT_MODELS)]


def get_requested_name(model_name: str | None, *, own_vectors: bool) -> str | None:
    """Return the name of the model that `resolve_model` prefers to the active one, if there is any."""
    return model_name or (get_setting("MODEL") if own_vectors else None)


def resolve_model(
    connection: Connection,
    model_name: str | None = None,
    *,
    own_vectors: bool = False,
    models: list[Model] | None = None,
) -> Model | PendingModel:
    """Return the model to save and search with.

    Args:
        model_name: A model to use instead of the active one.
        own_vectors: Whether the caller supplies vectors. TICKETSEARCH_MODEL applies only then,
            and in a database that has no vectors.
        models: The result of `list_models`, if the caller has it already.

    Raises:
        ModelError: No model is active, or the requested one is not registered and vectors exist.
    """
    models = list_models(connection) if models is None else models
    if not models or not models[0].active:
        raise ModelError("This database has no active model; run `ticketsearch model switch NAME`.")
    active_model = models[0]
    if (name := model_name or get_setting("MODEL")) is None or name == active_model.name:
        return active_model
    name = encoders.normalize_model_name(name)
    is_required = model_name is not None or own_vectors
    for model in models:
        if model.name == name:
            return model if is_required else active_model
    if [model.id for model in models] == [INITIAL_MODEL_ID] and not _has_vectors(connection):
        return PendingModel(name=name, dimensions=get_known_dimensions(name), initial_model=active_model)
    if is_required:
        raise _build_mismatch_error(name, active_model)
    return active_model


def get_stored_model(model: Model | PendingModel) -> Model:
    """Return the row that has model's queue items and indexes."""
    return model.initial_model if isinstance(model, PendingModel) else model


def register_model(connection: Connection, model: Model | PendingModel, dimensions: int | None) -> Model:
    """Store a pending model, or a model's unknown dimensions, and return its row.

    Raises ModelError if another model's vectors have been stored in the meantime.
    """
    if isinstance(model, Model) and (model.dimensions is not None or dimensions is None):
        return model
    registration = call_function("register_initial_model", model.name, cast(dimensions, Integer))
    execute_statement(connection, select(registration))
    models = list_models(connection)
    for stored_model in models:
        if stored_model.name == model.name:
            return stored_model
    raise _build_mismatch_error(model.name, models[0])


def pin_model(connection: Connection, model: Model | PendingModel) -> Model:
    """Load and verify the model, record its dimensions and pin unless it has them, and return its row.

    Raises ModelError if it cannot be loaded, or if another process has pinned other weights.
    """
    encoder = run_in_thread(connection, model.load_encoder)
    stored_model = register_model(connection, model, encoder.dimensions)
    if stored_model.pin.probe is None:
        pin = run_in_thread(connection, lambda: encoders.compute_pin(encoder))
        execute_statement(connection, select(call_function("pin_model", model.name, *astuple(pin))))
        stored_model = next(
            (row for row in list_models(connection) if row.id == stored_model.id), stored_model
        )
    if stored_model.pin != model.pin:
        run_in_thread(connection, stored_model.load_encoder)
    return stored_model


def run_in_thread[R](connection: Connection, function: Callable[[], R]) -> R:
    """Call function; in a thread if connection is asynchronous, so that the event loop keeps running."""
    return await_(asyncio.to_thread(function)) if connection.dialect.is_async else function()


def get_known_dimensions(name: str) -> int | None:
    """Return the dimensions of the model name, if they are known without loading it."""
    return DEFAULT_DIMENSIONS if name == DEFAULT_MODEL else encoders.parse_external_dimensions(name)


def _has_vectors(connection: Connection) -> bool:
    # A calibrated model has vectors, even if row-level security hides all of them from this role.
    calibrated = select(EmbeddingModel.id).where(EmbeddingModel.sample_size > 0)
    embedded = select(Embedding.model_id).where(Embedding.embedding.is_not(None))
    return any(execute_statement(connection, query.limit(1)).first() for query in (calibrated, embedded))


def _build_mismatch_error(name: str, active_model: Model) -> ModelError:
    return ModelError(
        f"This database's vectors are those of {active_model.name}, and cannot be compared with those of "
        f"{name}. `ticketsearch model add` adds a second model."
    )
