"""Filters by the application's own tables, lists of values, paging, and searches as statements."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import Column, Integer, MetaData, Table, Text, and_, event, insert, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

from tests.support.postgres import run_sql, supports_hnsw
from tests.support.samples import generate_vectors, get_ids, make_ticket
from ticketsearch import (
    AsyncTicketRepository,
    DatabaseError,
    InputError,
    Ticket,
    TicketRepository,
    connect,
    connect_async,
    index,
    top_k_search,
)

TICKET_COUNT = 1500
VECTORS = generate_vectors(TICKET_COUNT, 16)
IDS = [f"T{number:04}" for number in range(TICKET_COUNT)]
[QUERY] = generate_vectors(1, 16, seed=1)
WORDS = ["nyomtató", "Árvíz", "vpn", "jelszó", "laptop", "outlook", "toner"]

cases = Table("cases", MetaData(), Column("ticket_id", Text, primary_key=True), Column("tenant", Integer))


@pytest.fixture(scope="module")
def indexed_url(cluster):
    """A database with 20 tenants, and the index on if pgvector supports it. Tests only read it."""
    with cluster.create_database("external:test:16") as url:
        engine = connect(url)
        with Session(engine) as session, session.begin():
            stored = [
                make_ticket(
                    ticket_id,
                    f"{WORDS[number % 7]} {WORDS[number % 5]} hiba",
                    category=("a", "O'Brien %s", 'c",{', None)[number % 4],
                    attributes={"floor": number % 5},
                )
                for number, ticket_id in enumerate(IDS)
            ]
            TicketRepository(session).save_all(stored, VECTORS)
        with engine.begin() as connection:
            cases.create(connection)
            connection.execute(insert(cases).values([(IDS[n], n % 20) for n in range(TICKET_COUNT)]))
        if supports_hnsw(engine):
            index.enable(engine)
        engine.dispose()
        yield url


@pytest.fixture
def url(indexed_url):
    return indexed_url


def belongs_to(tenant):
    return Ticket.id.in_(select(cases.c.ticket_id).where(cases.c.tenant == tenant))


def find_expected_ids(numbers, k):
    numbers = list(numbers)
    return [key for key, _ in top_k_search(VECTORS[numbers], [IDS[n] for n in numbers], QUERY, k)]


def test_where_gives_every_tenant_its_own_top_k(tickets):
    for tenant in range(20):
        hits = tickets.search(QUERY, 5, mode="semantic", where=belongs_to(tenant))
        assert get_ids(hits) == find_expected_ids(range(tenant, TICKET_COUNT, 20), 5)
    joined = and_(cases.c.ticket_id == Ticket.id, cases.c.tenant == 19)
    assert get_ids(tickets.search(QUERY, 5, mode="semantic", where=joined)) == get_ids(hits)


@pytest.mark.parametrize("mode", ["hybrid", "semantic", "keyword"])
@pytest.mark.parametrize("tenant_count", [1, 18])  # below and above the threshold for id lookups
def test_where_gives_k_hits_in_every_mode(tickets, mode, tenant_count):
    condition = Ticket.id.in_(select(cases.c.ticket_id).where(cases.c.tenant < tenant_count))
    for hits in (
        tickets.search("hiba", 60, vector=QUERY, mode=mode, where=condition),
        tickets.similar("T0001", 60, mode=mode, where=condition),
    ):
        assert len(hits) == 60 and all(int(key[1:]) % 20 < tenant_count for key in get_ids(hits))


def test_where_scores_like_the_equivalent_category(tickets):
    options = {"vector": QUERY, "exact": True}
    by_condition = tickets.search("ÁRVÍZ", where=Ticket.category == "O'Brien %s", **options)
    by_category = tickets.search("ÁRVÍZ", category="O'Brien %s", **options)
    assert [hit.to_dict() for hit in by_condition] == [hit.to_dict() for hit in by_category]
    assert by_condition[0].keyword_match > 0


def test_lists_of_values_match_numpy(tickets):
    numbers = st.lists(st.integers(0, TICKET_COUNT - 1), max_size=30)
    categories = ["a", "O'Brien %s", 'c",{']
    nearest = find_expected_ids(range(TICKET_COUNT), 30)

    @given(
        st.none() | st.lists(st.sampled_from(categories), max_size=3),
        st.none() | st.lists(st.integers(0, 4), max_size=3),
        st.none() | numbers,
        st.integers(0, 30),
    )
    def check_search(category, floors, included, excluded_count):
        excluded = nearest[:excluded_count]
        hits = tickets.search(
            QUERY,
            mode="semantic",
            exact=True,
            category=category,
            attributes=floors and [{"floor": floor} for floor in floors],
            ids=included and [IDS[number] for number in included],
            exclude=excluded,
        )
        matching = [
            number
            for number in (range(TICKET_COUNT) if included is None else set(included))
            if (category is None or [*categories, None][number % 4] in category)
            and (floors is None or number % 5 in floors)
            and IDS[number] not in excluded
        ]
        assert get_ids(hits) == find_expected_ids(matching, 10)

    check_search()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": True}, "SQLAlchemy condition"),
        ({"where": "tenant = 1"}, "SQLAlchemy condition"),
        ({"where": cases.c.tenant == 1}, "does not join"),
        ({"ids": [1]}, "ids must be text"),
        ({"category": ["a", None]}, "category must be text"),
        ({"attributes": ["a"]}, "must be a dict"),
        ({"offset": -1}, "offset must"),
    ],
)
def test_invalid_filter_keeps_transaction_usable(tickets, options, message):
    with pytest.raises(InputError, match=message):
        tickets.search(QUERY, **options)
    assert tickets.count() == TICKET_COUNT


def test_sql_takes_single_values_and_lists(url):
    def search(arguments, source=""):
        return run_sql(
            url, f"SELECT s.id FROM {source} ticketsearch.search('hiba', k => 2000, {arguments}) AS s"
        )

    single = search("category => 'a', exclude => 'T0000'")
    assert len(single) == TICKET_COUNT // 4 - 1
    typed = "(VALUES ('a'::text, 'T0000'::varchar)) AS v (category, id),"
    assert search("category => v.category, exclude => v.id", typed) == single
    assert search("categories => '{a,none}', exclude_ids => '{T0000}'") == single
    assert search("ids => '{}'") == []
    assert sorted(search("ids => '{T0001,T0002,none}'")) == [("T0001",), ("T0002",)]


@pytest.mark.parametrize("mode", ["hybrid", "semantic", "keyword"])
def test_largest_k_and_offset(tickets, mode):
    options = {"vector": QUERY, "mode": mode}
    assert len(tickets.search("hiba", 2**31 - 1, offset=1, **options)) == TICKET_COUNT - 1
    assert tickets.search("hiba", 2**31 - 1, offset=2**40, **options) == []


@pytest.mark.parametrize("mode", ["hybrid", "semantic", "keyword"])
def test_pages_have_no_repeat_or_gap(tickets, mode):
    options = {"vector": QUERY, "mode": mode}
    pages = [tickets.search("vpn toner", 20, offset=offset, **options) for offset in range(0, 200, 20)]
    paged_ids = [key for page in pages for key in get_ids(page)]
    assert len(set(paged_ids)) == 200
    assert paged_ids == get_ids(tickets.search("vpn toner", 200, **options))


def test_missing_table_in_where_is_not_a_schema_error(tickets):
    missing = Table("missing", MetaData(), Column("ticket_id", Text))
    with pytest.raises(DatabaseError, match='refused: relation "missing"'):
        tickets.search(QUERY, where=Ticket.id.in_(select(missing.c.ticket_id)))


def test_search_with_a_vector_is_one_statement(tickets, engine):
    tickets.count()  # the first use of an engine checks the schema
    statements = []
    event.listen(engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    assert tickets.search("hiba", vector=QUERY, where=and_(belongs_to(3), Ticket.title != "secret'"))
    assert len(statements) == 1 and "secret" not in statements[0]


def test_select_hits_joins_in_any_session(tickets, engine):
    expected = tickets.search("vpn", 5, vector=QUERY, where=belongs_to(3))
    hits = tickets.select_hits("vpn", 5, vector=QUERY, where=belongs_to(3)).subquery()
    statement = (
        select(Ticket.id, cases.c.tenant, hits.c.score)
        .join_from(hits, Ticket, Ticket.id == hits.c.id)
        .join(cases, cases.c.ticket_id == hits.c.id)
        .order_by(hits.c.score.desc())
    )
    with engine.connect() as other_connection:
        rows = other_connection.execute(statement).all()
    assert rows == [(hit.ticket.id, 3, pytest.approx(hit.score)) for hit in expected]


def test_select_hits_has_the_columns_of_the_sql_type(tickets, session):
    columns = session.connection().exec_driver_sql("SELECT (NULL::ticketsearch.hit).*").keys()
    assert list(session.execute(tickets.select_hits(QUERY)).keys()) == list(columns)


def test_async_session(url):
    async def search():
        engine = connect_async(url)
        async with AsyncSession(engine) as session:
            tickets = AsyncTicketRepository(session)
            statement = await tickets.select_hits(QUERY, 5, mode="semantic", where=belongs_to(3))
            selected_ids = (await session.scalars(statement)).all()
            [hits] = await tickets.search_many(["vpn"], where=belongs_to(3))
        await engine.dispose()
        return selected_ids, hits

    selected_ids, hits = asyncio.run(search())
    assert selected_ids == find_expected_ids(range(3, TICKET_COUNT, 20), 5)
    assert {int(key[1:]) % 20 for key in get_ids(hits)} == {3}
