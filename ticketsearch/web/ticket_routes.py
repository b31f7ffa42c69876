"""Saving, reading and deleting tickets."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from ticketsearch.errors import InputError
from ticketsearch.models.ticket import Ticket
from ticketsearch.web import schemas
from ticketsearch.web.service import (
    Service,
    ServiceDependency,
    build_json_response,
    build_not_found_error,
    get_ticket_or_404,
)


class _TicketIdConvertor(PathConvertor):
    # PathConvertor's pattern excludes newlines, so it would parse the id "7\n" as "7".
    regex = "(?s:.+)"


register_url_convertor("ticket_id", _TicketIdConvertor())
router = APIRouter(prefix="/tickets", tags=["tickets"])

DeferParameter = Annotated[
    bool, Query(description="Leave embedding to the worker. Keywords find the ticket at once.")
]


@router.put("/{id:ticket_id}", response_model=schemas.SaveResult)
def save_ticket(
    service: ServiceDependency,
    id: str,
    ticket: schemas.SaveTicketRequest,
    defer: DeferParameter = False,
    model: schemas.ModelName | None = None,
) -> Response:
    """Inserts the ticket, or replaces the one with its id."""
    if ticket.id not in (None, id):
        raise InputError(
            f"The id in the path ({id!r:.80}) differs from that in the body ({ticket.id!r:.80})."
        )
    return _save_tickets(service, [ticket.model_copy(update={"id": id})], defer, model)


@router.post("", response_model=schemas.SaveResult)
def save_tickets(
    service: ServiceDependency,
    tickets: Annotated[list[schemas.BatchTicket], Body(max_length=schemas.MAX_TICKETS, fail_fast=True)],
    defer: DeferParameter = False,
    model: schemas.ModelName | None = None,
) -> Response:
    """Saves a list of tickets. If one is not valid, none is written."""
    return _save_tickets(service, tickets, defer, model)


@router.get("/{id:ticket_id}", response_model=schemas.StoredTicket)
def get_ticket(service: ServiceDependency, id: str) -> Response:
    """The ticket as it is stored."""
    with service.open_repository() as tickets:
        return build_json_response(get_ticket_or_404(tickets, id).to_dict())


@router.delete("/{id:ticket_id}", status_code=204)
def delete_ticket(service: ServiceDependency, id: str) -> None:
    """Removes the ticket with its vectors and labels."""
    with service.open_repository(writable=True) as tickets:
        if not tickets.delete(id):
            raise build_not_found_error(id)


def _save_tickets(
    service: Service,
    bodies: Sequence[schemas.SaveTicketRequest | schemas.BatchTicket],
    defer: bool,
    model: str | None,
) -> Response:
    vectors = [body.vector for body in bodies if body.vector is not None]
    if vectors and len(vectors) < len(bodies):
        raise InputError("Give a vector with every ticket of the list, or with none.")
    new_tickets = [Ticket(**{name: value for name, value in body if name != "vector"}) for body in bodies]
    with service.open_repository(model, writable=True) as tickets:
        return build_json_response(tickets.save_all(new_tickets, vectors or None, defer=defer)._asdict())
