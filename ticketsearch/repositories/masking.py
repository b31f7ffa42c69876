"""Copies of tickets and hits for display, with secrets masked by the SQL function `mask_secrets`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Text, func, select
from sqlalchemy.orm import Session

from ticketsearch.database.functions import bind_text_array, call_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.models.hit import Hit
from ticketsearch.models.ticket import FIELDS, Ticket
from ticketsearch.repositories.tickets import get_connection

TEXT_FIELDS = ("title", "description", "resolution")


def mask_texts(session: Session, texts: Sequence[str]) -> list[str]:
    """Return `texts` with passwords, PINs, keys and tokens masked, in one round trip."""
    if not texts:
        return []
    rows = (
        func.unnest(bind_text_array(texts)).table_valued("text", with_ordinality="ordinal").render_derived()
    )
    statement = select(call_function("mask_secrets", rows.c.text, returns=Text)).order_by(rows.c.ordinal)
    return list(execute_statement(get_connection(session), statement).scalars())


def mask_tickets(session: Session, tickets: Sequence[Ticket], max_length: int | None = None) -> list[Ticket]:
    """Return copies of `tickets` whose text fields and attributes are masked. Never save the copies.

    Each string is first truncated to `max_length`, which bounds the time where only excerpts are shown.
    """
    texts: dict[str, str] = {}
    for ticket in tickets:
        _copy_ticket(ticket, lambda text: texts.setdefault(text, text[:max_length]))
    masked_texts = dict(zip(texts, mask_texts(session, list(texts.values())), strict=True))
    return [_copy_ticket(ticket, masked_texts.__getitem__) for ticket in tickets]


def mask_hits(session: Session, hits: Sequence[Hit], max_length: int | None = None) -> list[Hit]:
    """Return `hits` with masked copies of their tickets."""
    tickets = mask_tickets(session, [hit.ticket for hit in hits], max_length)
    return [replace(hit, ticket=ticket) for hit, ticket in zip(hits, tickets, strict=True)]


def _copy_ticket(ticket: Ticket, transform: Callable[[str], str]) -> Ticket:
    fields = {name: getattr(ticket, name) for name in FIELDS}
    for name in TEXT_FIELDS:
        fields[name] = fields[name] and transform(fields[name])
    fields["attributes"] = _transform_json(fields["attributes"], "", transform)
    return Ticket(**fields)


def _transform_json(value: Any, key: str, transform: Callable[[str], str]) -> Any:
    """A string is transformed together with its key, which may be its label, as in {"Password": "..."}."""
    match value:
        case dict():
            return {name: _transform_json(item, name, transform) for name, item in value.items()}
        case list():
            return [_transform_json(item, key, transform) for item in value]
        case str():
            label = f"{key}: "
            labeled = transform(label + value)
            return labeled[len(label) :] if labeled.startswith(label) else labeled
    return value
