"""Calls that mypy must reject. It checks this file, and reports an ignore comment that has become unused."""

from ticketsearch import AsyncTicketRepository, Ticket, TicketRepository


async def make_typos(tickets: TicketRepository, async_tickets: AsyncTicketRepository) -> None:
    tickets.search("vpn", mode="semantik")  # type: ignore[arg-type]
    tickets.search("vpn", status="sloved")  # type: ignore[arg-type]
    tickets.similar("1", status=["open", "sloved"])  # type: ignore[list-item]
    await async_tickets.search("vpn", mode="semantik")  # type: ignore[arg-type]
    Ticket(id="1", titel="vpn", status="open")  # type: ignore[call-arg]
    Ticket(id="1", title="vpn", status="sloved")  # type: ignore[arg-type]
    await async_tickets.search("vpn", status=["open", "solved"], where=Ticket.category == "Network")
