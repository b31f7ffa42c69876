"""Replacing a model's pin: the revision, endpoint and probe that the database records."""

from dataclasses import asdict, replace

from sqlalchemy import Connection, Engine, delete, func, update

from ticketsearch import encoders
from ticketsearch.admin.model_switch import get_model
from ticketsearch.database import migration_runner
from ticketsearch.database.statements import execute_statement, translate_errors
from ticketsearch.errors import InputError
from ticketsearch.models import Embedding, EmbeddingModel, QueryEmbedding
from ticketsearch.repositories import embedding_models
from ticketsearch.repositories.embedding_models import Model


def set_endpoint(engine: Engine, url: str, name: str | None = None) -> Model:
    """Send a hosted model's texts to `url` from now on, after verifying that it serves the same weights.

    Args:
        engine: The database, as its owner.
        url: The base URL, as in OPENAI_BASE_URL.
        name: The model; by default the active one.

    Raises:
        InputError: The database has no such model, or it is not hosted.
        ModelError: The server cannot be used, or its vectors differ from the stored probe.
    """
    with migration_runner.connect_checked(engine) as connection:
        model = _get_encodable_model(connection, name)
        pin = encoders.compute_pin(
            replace(model, pin=replace(model.pin, endpoint=encoders.normalize_endpoint(url))).load_encoder(
                refresh=True
            )
        )
        if pin.endpoint is None:
            raise InputError(f"The model {model.name} is not hosted, so it has no endpoint.")
        return _store_pin(connection, model, replace(pin, probe=model.pin.probe or pin.probe))


def reset_model(engine: Engine, name: str | None = None, endpoint: str | None = None) -> Model:
    """Accept a model's current weights: pin them, discard its vectors, and queue every ticket.

    Args:
        engine: The database, as its owner.
        name: The model; by default the active one.
        endpoint: A new base URL for a hosted model.

    Raises:
        InputError: The database has no such model, or it is external.
        ModelError: The model cannot be loaded, or its dimensions have changed.
    """
    with migration_runner.connect_checked(engine) as connection:
        model = _get_encodable_model(connection, name)
    endpoint = encoders.normalize_endpoint(endpoint) if endpoint else model.pin.endpoint
    encoder = replace(model, pin=replace(model.pin, endpoint=endpoint, probe=None)).load_encoder()
    pin = encoders.compute_pin(encoder, refresh=True)
    requeue = update(Embedding).where(Embedding.model_id == model.id)
    with translate_errors(), engine.begin() as connection:
        now = connection.scalar(func.now())
        execute_statement(
            connection, requeue.values(embedding=None, queued_at=now, due_at=now, attempts=None, error=None)
        )
        execute_statement(connection, delete(QueryEmbedding).where(QueryEmbedding.model_id == model.id))
        return _store_pin(connection, model, pin, sample_size=0)


def _get_encodable_model(connection: Connection, name: str | None) -> Model:
    model = get_model(connection, name) if name else embedding_models.list_models(connection)[0]
    if not model.embeds:
        raise InputError(f"The model {model.name} is external, so it has no pin.")
    return model


def _store_pin(connection: Connection, model: Model, pin: encoders.ModelPin, **other_values: int) -> Model:
    statement = update(EmbeddingModel).where(EmbeddingModel.id == model.id)
    execute_statement(connection, statement.values(**asdict(pin), **other_values))
    return replace(model, pin=pin)
