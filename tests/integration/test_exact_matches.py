"""Ids, identifiers, variants, typos, operators and comments, in hybrid and in keyword mode.

Unless a test says otherwise, the expected ticket has the lowest cosine, so only its text can rank it first.
"""

import re

import pytest
from sqlalchemy import text

from tests.support.samples import capture_plans, get_ids, make_ticket

QUERY_VECTOR = (1, 0, 0)
MODES = ("hybrid", "keyword")
LOG = " ".join(f"worker {index % 7} handled the request in time" for index in range(300))

# The query, the text that it must find, and the similar texts that must rank lower.
IDENTIFIERS = [
    ("172.16.9.30", "ping to 172.16.9.30:8080 fails", ["172.16.30.9", "172.16.9.301", "1.172.16.9.30"]),
    ("a 192.168.7.2-es gép", "a 192.168.7.2-t nem érem el", ["gép 192.168.2.7"]),
    ("web-stage-07", "on web-stage-07.example.org", ["web-stage-01 07", "old-web-stage-07"]),
    (
        "eva.toth@example.org",
        "for <Eva.Toth@example.org>.",
        ["x.eva.toth@example.org", "toth.eva@example.org"],
    ),
    ("/srv/data/out", "cannot write /srv/data/out", ["/srv/out/data", "/srv/data/output"]),
    (r"\\files\scans", r"open \\FILES\Scans now", ["scans files"]),
    ("7.4.2", "since v7.4.2.", ["7.2.4", "7.4.2.1", "17.4.2"]),
    ("crash with BUS_ADRALN", "code 1 (BUS_ADRALN)", ["crash with the bus"]),
    ("getRemoteHostName", "at getRemoteHostName()", ["get remote host name"]),
    ("error 8024402c", "error 0x8024402C", ["error 8024"]),
    ("0xC000021A", "stop c000021a", ["0xC000021B"]),
    ("KB 4023057", "KB4023057", ["KB 4023058"]),
    ("KB3125574", "KB 3125574", ["KB3125575"]),
    ("Brother L2350 jams", "L2350DW", ["Brother L23500 jams"]),
    ("EHOSTUNREACH", "connect EHOSTUNREACH", ["EHOSTUNKNOWN"]),
]


def search(tickets, query, mode, k=10, **options):
    return tickets.search(query, k, mode=mode, vector=QUERY_VECTOR, **options)


def save_titles(tickets, titles):
    """Save tickets with equal cosines. Each title is also the id."""
    tickets.save_all([make_ticket(title, title) for title in titles], [QUERY_VECTOR] * len(titles))


def save_identifier_tickets(tickets):
    for index, (_, match, distractors) in enumerate(IDENTIFIERS):
        fields = [
            {"description": f"{LOG} {match} {LOG}"},
            {"description": LOG, "resolution": match},
            {"attributes": {"comments": [LOG, match]}},
        ][index % 3]
        tickets.save(make_ticket(f"match {index}", "Something is wrong", **fields), (1, 1, 0))
        save_titles(tickets, [f"See {distractor} here" for distractor in distractors])


def test_identifier_ranks_first_in_any_field(tickets):
    save_identifier_tickets(tickets)
    for index, (query, _, _) in enumerate(IDENTIFIERS):
        for mode in MODES:
            [hit] = search(tickets, query, mode, 1)
            assert (hit.ticket.id, hit.strong) == (f"match {index}", True), (query, mode)


def test_identifier_is_found_beyond_the_limit_on_weighted_terms(tickets):
    log = " ".join(f"n{index}" for index in range(17000))
    tickets.save(make_ticket("log", description=f"{log} SEGV_ACCERR"), (1, 1, 0))
    save_titles(tickets, ["Printer"])
    assert get_ids(search(tickets, "SEGV_ACCERR", "hybrid", 1)) == ["log"]


def test_pasted_text_is_boosted_by_codes_but_not_by_contact_details(tickets):
    contact = "kim@example.org +36 30 5550123 www.example.org"
    tickets.save(make_ticket("code", description=f"{LOG} 0x8024402c"), QUERY_VECTOR)
    tickets.save(make_ticket("sender", description=f"{LOG} {contact}"), QUERY_VECTOR)
    save_titles(tickets, ["The update stops"])
    hits = search(tickets, f"The update stops\nwith 0x8024402c every time\n{contact}", "hybrid")
    assert get_ids(hits) == ["code", "The update stops", "sender"]


def test_ticket_id_ranks_first_whatever_its_status(tickets):
    statuses = {
        "SR-905": "open",
        "REQ0007731": "rejected",
        "512": "open",
        "5": "open",
        "old:OPS-33": "solved",
    }
    for ticket_id, status in statuses.items():
        tickets.save(make_ticket(ticket_id, "Broken chair", status=status, category="office"), (-1, 0, 0))
    save_titles(tickets, ["SR-905 again", "Disk has 512 GB"])
    expected = {
        **dict.fromkeys(["SR-905", "sr-905", "SR 905", "#905", "lásd az SR-905-öt", '"SR-905"'], "SR-905"),
        **dict.fromkeys(["req0007731", "#7731", "7731"], "REQ0007731"),
        **dict.fromkeys(["512", "#512"], "512"),
        "ops-33": "old:OPS-33",
        "disk #5": "Disk has 512 GB",
        "disk 512": "Disk has 512 GB",
        "905": "SR-905 again",
    }
    for mode in MODES:
        assert {query: get_ids(search(tickets, query, mode, 1))[0] for query in expected} == expected
    for options in ({"category": "other"}, {"exclude": "SR-905"}, {"attributes": {"site": "x"}}):
        assert "SR-905" not in get_ids(search(tickets, "SR-905", "hybrid", **options))
    assert "SR-905" not in get_ids(search(tickets, "SR-905", "semantic"))
    assert "SR-905" not in get_ids(tickets.similar("SR-905 again"))


@pytest.mark.one_server("Citus cannot update a distribution column")
def test_changed_id_is_found(tickets, session):
    tickets.save(make_ticket("A-100"))
    session.execute(text("UPDATE ticketsearch.tickets SET id = 'B-200'"))
    assert get_ids(tickets.search("#200", mode="keyword")) == ["B-200"]
    assert tickets.search("#100", mode="keyword") == []


def test_variants_and_typos_find_the_collections_word(tickets):
    expected = {
        "wifi": "Wi-Fi is down",
        "e-mail": "No email arrives",
        "kártya": "Elveszett a belépőkártyám",
        "szerver": "Meleg a szerverterem",
        "fiók": "Megtelt a postafiókom",
        "hálózatikábel": "Szakadt a kábel",
        "porjector": "The projector flickers",
        "keybaord stuck": "Keyboard is broken",
        "calender": "The calendar is empty",
        "exel": "Excel hangs",
        "bilentyűzet": "Ragad a billentyűzetem",
    }
    save_titles(tickets, [*expected.values(), "A kárt bejelentettem", "Lejárt a szerződés", "Wide server"])
    for mode in MODES:
        assert {query: get_ids(search(tickets, query, mode, 1))[0] for query in expected} == expected
    passages = ["Elveszett a belépőkártyám", "L2350DW", "The projector"]
    assert tickets.matching_words("kártya L2350 porjector", passages) == [
        ["belépőkártyám"],
        ["L2350DW"],
        ["projector"],
    ]


def test_typo_correction_uses_only_existing_tickets(tickets, session):
    def analyze_query(query):
        return session.execute(text("SELECT * FROM ticketsearch.analyze_query(:q)"), {"q": query}).one()

    save_titles(tickets, ["Project Falcon", "Falcon again", "Mouse", "House"])
    tickets.refresh_statistics(force=True)
    assert analyze_query("falocn, mouse -house").keyword_text == "Falcon, mouse"
    assert analyze_query("falocn") == ("Falcon", "falocn Falcon")
    assert analyze_query("falocn\nmouse").keyword_text == "falocn\nmouse"
    tickets.delete_all(["Project Falcon", "Falcon again"])
    assert analyze_query("falocn") == ("falocn", "falocn")


@pytest.mark.one_server("roles are tested on one server")
def test_row_level_security_hides_ids_identifiers_and_corrections(tickets, session):
    tickets.save_all(
        [
            make_ticket("HR-100", "Project Falcon on 10.9.8.7", category="hidden"),
            make_ticket("HR-101", "Project Falcon", category="hidden"),
            make_ticket("IT-102", "Projector", category="visible"),
        ]
    )
    for statement in (  # rolled back with the session
        "CREATE ROLE exact_match_reader IN ROLE pg_read_all_data",
        "ALTER TABLE ticketsearch.tickets ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY visible ON ticketsearch.tickets USING (category = 'visible')",
        "SET LOCAL ROLE exact_match_reader",
    ):
        session.execute(text("SET CONSTRAINTS ALL IMMEDIATE"))
        session.execute(text(statement))
    for query in ("HR-100", "#100", "10.9.8.7", '"project falcon"', "falocn"):
        assert tickets.search(query, mode="keyword") == []
    assert session.scalar(
        text("SELECT keyword_text FROM ticketsearch.analyze_query('falocn porjector')")
    ) == ("falocn Projector")


def test_operators_apply_only_to_typed_queries(tickets):
    titles = {
        "phrase": "Upload says: Disk is <b>FULL</b>!",
        "scattered": "Full backup is on disk",
        "teams": "Teamsben a disk",
        "word": "Word disk",
        "wordpress": "Wordpress disk",
    }
    tickets.save_all([make_ticket(key, title) for key, title in titles.items()], [QUERY_VECTOR] * 5)
    tickets.save(make_ticket("fields", "Disk", description="is full"), QUERY_VECTOR)
    all_ids = {*titles, "fields"}
    expected = {
        '"disk is full"': {"phrase"},
        "backup „disk is full”": {"phrase"},
        '"disk" "full backup"': {"scattered"},
        '"full is disk"': set(),
        "disk -teams": all_ids - {"teams"},
        "disk -word -backup": all_ids - {"word", "scattered"},
        'disk -"is full"': all_ids - {"phrase", "fields"},
        "disk - teams": all_ids,
        "disk -5": all_ids,
        'Upload failed\n"disk is full" -teams': all_ids,
        '12:00:01 upload "disk is full" -teams': all_ids,
    }
    for mode in MODES:
        assert {query: set(get_ids(search(tickets, query, mode))) for query in expected} == expected
    assert get_ids(tickets.search("-backup", mode="keyword")) == ["scattered"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"comments": ["Thanks", "<p>The Veeam job hangs</p>"]},
        {"comments": {"nodes": [{"body": "The Veeam job hangs", "author": {"name": "printer"}}]}},
        {"Napló": "The Veeam job hangs", "comment_keys": ["Napló"], "notes": "printer"},
        {"work_notes": "The Veeam job hangs", "site": "printer"},
    ],
)
def test_comments_are_searchable_at_low_weight(tickets, attributes):
    tickets.save(make_ticket("comment", "Server is slow"), (1, 0.4, 0))
    tickets.save(make_ticket("comment", "Server is slow", attributes=attributes))
    save_titles(tickets, ["Print job is stuck"])
    for mode in MODES:
        assert get_ids(search(tickets, "veeam job", mode, 1)) == ["comment"]
    assert "comment" not in get_ids(tickets.search("printer", mode="keyword"))
    save_titles(tickets, ["Veeam job fails"])
    for mode in MODES:
        assert get_ids(search(tickets, "veeam job", mode, 1)) == ["Veeam job fails"]


@pytest.mark.one_server("the shards' plans are checked separately")
def test_exact_matches_use_the_index_in_a_large_collection(tickets, session):
    session.execute(
        text("""
            INSERT INTO ticketsearch.tickets (id, title, status)
            SELECT 'T-' || n,
                format('disk %s full 172.16.%s.%s', CASE WHEN n > 3 THEN 'teams' END, n % 9, n / 40),
                'solved'
            FROM generate_series(1, 1600) AS n
        """)
    )
    save_identifier_tickets(tickets)
    tickets.refresh_statistics(force=True)
    session.commit()
    session.execute(text("ANALYZE"))
    for index, (query, _, _) in enumerate(IDENTIFIERS):
        assert get_ids(search(tickets, query, "hybrid", 1)) == [f"match {index}"]
    for query in ('"disk full"', "disk -teams"):
        assert sorted(get_ids(search(tickets, query, "hybrid", 3))) == ["T-1", "T-2", "T-3"]
    for query in ("#905", "172.16.9.30", '"disk full"', "tesma", "hanlded"):
        plans = capture_plans(session, search, tickets, query, "hybrid")
        assert "keywords_terms" in plans
        assert not re.search(r"Seq Scan on keywords c\b", plans), query
