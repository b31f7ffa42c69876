"""The demo: invented tickets, in a database of their own on the embedded server."""

import hashlib
import tomllib
from pathlib import Path
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from ticketsearch import encoders
from ticketsearch.database.engines import connect_embedded
from ticketsearch.database.statements import translate_errors
from ticketsearch.models.ticket import Ticket
from ticketsearch.repositories.embedding_models import get_initial_model
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.settings import DEFAULT_MODEL

DEMO_QUERY = "Nem tudok nyomtatni, hálózati csatlakozási gond van."


def load_demo_tickets() -> list[Ticket]:
    rows = tomllib.loads(Path(__file__).with_name("tickets.toml").read_text(encoding="utf-8"))["tickets"]
    return [
        Ticket(id=f"DEMO-{number}", attributes={"invented": True}, **{"status": "solved", **row})
        for number, row in enumerate(rows, 1)
    ]


def create_demo_engine(**engine_options: Any) -> Engine:
    """The demo's database, filled. Each model gets its own."""
    model, _ = get_initial_model()
    if encoders.parse_external_dimensions(model):
        model = DEFAULT_MODEL
    suffix = "" if model == DEFAULT_MODEL else f"_{hashlib.sha256(model.encode()).hexdigest()[:8]}"
    engine = connect_embedded(f"demo{suffix}", **engine_options)
    encoders.load_encoder(model)  # saving would only log its failure
    with translate_errors(), Session(engine) as session, session.begin():
        TicketRepository(session, model).save_all(load_demo_tickets())
    return engine
