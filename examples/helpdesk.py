"""A small ticketing application with tenants, which keeps its own table and ticketsearch in one transaction.

Run `python examples/helpdesk.py`. In production, run `ticketsearch worker` beside the application.
"""

import asyncio
from datetime import UTC, datetime

from sqlalchemy import DateTime, Text, cast, event, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, object_session

from ticketsearch import AsyncTicketRepository, Hit, Ticket, TicketRepository, connect_async

ID_PREFIX = "CASE-"


class Base(DeclarativeBase):
    pass


class Case(Base):
    """The application's own record. The listeners below copy every change to its ticket."""

    __tablename__ = "example_cases"

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str] = mapped_column(index=True)
    problem: Mapped[str]
    solution: Mapped[str | None]
    opened_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), default=lambda: datetime.now(UTC))

    @property
    def ticket_id(self) -> str:
        return f"{ID_PREFIX}{self.id}"


def get_repository(case: Case) -> TicketRepository:
    """Return a repository in the transaction of case. Flush events are synchronous in an AsyncSession too."""
    session = object_session(case)
    assert session is not None
    return TicketRepository(session)


@event.listens_for(Case, "after_insert")
@event.listens_for(Case, "after_update")
def save_ticket(_mapper: object, _connection: object, case: Case) -> None:
    ticket = Ticket(
        id=case.ticket_id,
        title=case.problem,
        resolution=case.solution,
        status="solved" if case.solution else "open",
        created_at=case.opened_at,
    )
    get_repository(case).save(ticket, defer=True)  # keywords find it at once; the worker adds the vector


@event.listens_for(Case, "after_delete")
def delete_ticket(_mapper: object, _connection: object, case: Case) -> None:
    get_repository(case).delete(case.ticket_id)


async def open_case(session: AsyncSession, tenant: str, problem: str) -> tuple[str, list[Hit]]:
    """Store a new case, and return its ticket's id with the tenant's solved tickets that may help."""
    case = Case(tenant=tenant, problem=problem)
    session.add(case)
    await session.flush()
    tenant_ticket_ids = select(ID_PREFIX + cast(Case.id, Text)).where(Case.tenant == tenant)
    hits = await AsyncTicketRepository(session).search(problem, k=3, where=Ticket.id.in_(tenant_ticket_ids))
    return case.ticket_id, hits


async def main() -> None:
    engine = connect_async()
    # Nothing is committed, so running the example does not change your database.
    async with AsyncSession(engine) as session:
        await (await session.connection()).run_sync(Base.metadata.create_all)
        problem = "Nem érhető el a hálózati nyomtató"
        own_case = Case(tenant="Alfa Kft.", problem=problem)
        other_case = Case(tenant="Béta Zrt.", problem=problem, solution="Kicseréltük a kábelt.")
        duplicate = Case(tenant="Alfa Kft.", problem=problem, solution="Újraindítottuk.")
        session.add_all([own_case, other_case, duplicate])
        await session.flush()
        own_case.solution = "A nyomtató fix IP-címet kapott."
        await session.delete(duplicate)

        _, hits = await open_case(
            session, "Alfa Kft.", "Nem tudok nyomtatni, hálózati csatlakozási gond van."
        )
        for hit in hits:
            print(hit.ticket.id, hit.ticket.resolution)
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(main())
