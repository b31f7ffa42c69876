"""The repository together with an application's mapped classes and flush events."""

import asyncio

import pytest
from sqlalchemy import ForeignKey, event, exc, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from tests.support.postgres import run_psql, run_sql
from tests.support.samples import get_ids, make_ticket, read_code_blocks
from ticketsearch import AsyncTicketRepository, Ticket, TicketRepository, connect_async

pytestmark = [
    pytest.mark.one_server("a local table has a foreign key to tickets"),
    pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning"),
]
VECTOR = (1, 0, 0)


class Base(DeclarativeBase):
    pass


class Case(Base):
    __tablename__ = "cases"

    id: Mapped[int] = mapped_column(primary_key=True)
    ticket_id: Mapped[str | None] = mapped_column(ForeignKey(Ticket.id))
    ticket: Mapped[Ticket | None] = relationship(Ticket)


@pytest.fixture(autouse=True)
def _cases_table(engine):
    Base.metadata.create_all(engine)


def list_related_ids(session):
    return session.scalars(select(Case.ticket_id).order_by(Case.id)).all()


def test_saved_found_and_loaded_instances_of_one_ticket_can_be_related(tickets, session):
    tickets.save(saved := make_ticket("1", "printer"), VECTOR)
    [first_hit], [second_hit] = tickets.search(VECTOR), tickets.search("printer")
    instances = [saved, first_hit.ticket, second_hit.ticket, session.get(Ticket, "1")]
    session.add_all([Case(ticket=instance) for instance in instances])
    session.commit()
    assert list_related_ids(session) == ["1"] * 4
    assert [instance.title for instance in instances] == ["printer"] * 4


def test_relating_writes_only_the_assigned_fields(tickets, session):
    tickets.save(make_ticket("1", "old title"), VECTOR)
    stale = tickets.get("1")
    tickets.save(make_ticket("1", "new title"), VECTOR)
    stale.category = "assigned"
    session.add(Case(ticket=stale))
    session.flush()
    assert (tickets.get("1").title, tickets.get("1").category) == ("new title", "assigned")


def test_ticket_without_a_row_is_inserted(tickets, session):
    tickets.save(ticket := make_ticket("1"), VECTOR)
    session.rollback()
    session.add(Case(ticket=ticket))
    copy = tickets.get("1")
    copy.id = "2"
    session.add(copy)
    assert [stored.id for stored in tickets.all()] == ["1", "2"]
    session.expunge_all()
    session.add(make_ticket("1"))
    with pytest.raises(exc.IntegrityError):
        session.flush()


def test_hits_outlive_their_session(engine):
    with Session(engine) as session, session.begin():
        tickets = TicketRepository(session)
        tickets.save(make_ticket("1", "printer"), VECTOR)
        [hit] = tickets.search(VECTOR)
    assert hit.ticket.title == "printer"


@pytest.mark.parametrize("relate_first", [False, True])
def test_save_and_relate_in_before_flush(tickets, session, relate_first):
    @event.listens_for(session, "before_flush")
    def create_tickets(*_):
        for case in [instance for instance in session.new if isinstance(instance, Case)]:
            ticket = make_ticket(f"C{case.id}")
            if relate_first:
                case.ticket = ticket
            tickets.save(ticket, VECTOR)
            case.ticket = ticket

    session.add_all([Case(id=1), Case(id=2)])
    session.commit()
    assert list_related_ids(session) == get_ids(tickets.search(VECTOR)) == ["C1", "C2"]


def test_save_in_after_flush_and_after_insert(tickets, session):
    @event.listens_for(session, "after_flush")
    def store_vectors(*_):
        for instance in session.new:
            if isinstance(instance, Ticket):
                tickets.save(instance, VECTOR)

    def create_ticket(_mapper, _connection, case):
        tickets.save(make_ticket(f"C{case.id}"), VECTOR)

    event.listen(Case, "after_insert", create_ticket)
    try:
        session.add_all([Case(id=1), added := make_ticket("added")])
        assert get_ids(tickets.search(VECTOR)) == ["C1", "added"]
    finally:
        event.remove(Case, "after_insert", create_ticket)
    session.rollback()
    assert added not in session and tickets.count() == 0


def test_save_loop_leaves_other_loaded_tickets_alone(tickets, session, engine):
    tickets.save_all([make_ticket(str(number)) for number in range(20)], defer=True)
    loaded = session.scalars(select(Ticket)).all()
    statements = []
    event.listen(engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    for ticket in loaded:
        tickets.save(ticket, defer=True)
    assert not [statement for statement in statements if "FROM ticketsearch.tickets" in statement]
    tickets.delete("3")
    assert session.get(Ticket, "3") is None


def test_async_session_relates_and_refreshes(url):
    async def relate():
        engine = connect_async(url)
        async with AsyncSession(engine) as session:
            tickets = AsyncTicketRepository(session)
            await tickets.save(make_ticket("1", "old"), VECTOR)
            [hit] = await tickets.search(VECTOR)
            session.add(case := Case(ticket=hit.ticket))
            await tickets.save(make_ticket("1", "new", created_at="2026-03-01"), VECTOR)
            values = case.ticket_id, case.ticket.title, case.ticket.created_at.isoformat()
        await engine.dispose()
        return values

    assert asyncio.run(relate()) == ("1", "new", "2026-03-01T00:00:00+00:00")


def test_documented_trigger_copies_every_write(tickets, url):
    [recipe] = read_code_blocks("docs/applications.md", "sql")
    assert run_psql(url, recipe) == [["CASE-1", "Új tápkábel."]]
    run_sql(url, "DELETE FROM helpdesk_cases WHERE tenant = 'alfa'")
    assert [(ticket.id, ticket.status) for ticket in tickets.all()] == [("CASE-2", "solved")]
