"""Invented exports in the format of each supported system."""

import json

import pytest

from tests.support.export_files import build_jira_comment, build_jira_issue
from ticketsearch.importing.vocabulary import load_table
from ticketsearch.text.folding import fold_names


def build_document(*nodes):
    return {"type": "doc", "content": [{"type": "paragraph", "content": list(nodes)}]}


def test_jira_rest(read_export):
    fix = "The headset jack was full of dust."
    thread = (
        build_jira_comment(build_document({"type": "text", "text": fix})),
        build_jira_comment("Lovely, I can hear the whole team and the radio.", "user"),
    )
    link = {
        "type": "text",
        "text": "the log",
        "marks": [{"type": "link", "attrs": {"href": "https://example.com/1"}}],
    }
    description = build_document({"type": "text", "text": "See "}, link)
    issues = [
        build_jira_issue(
            "A-1",
            *thread,
            status="Shipped",
            resolution="Our own code",
            description=description,
            components=[{"name": "Audio"}],
        ),
        build_jira_issue("A-2", *thread, resolution="Duplicate"),
        build_jira_issue("A-3", status="With vendor", category="indeterminate", resolution=None),
    ]
    result = read_export({"startAt": 0, "issues": issues})
    assert result.get_outcomes() == [("A-1", "solved", fix), ("A-2", "rejected", None), ("A-3", "open", None)]
    first = result.tickets[0]
    assert (first["description"], first["category"]) == ("See the log (https://example.com/1)", "Audio")
    assert first["created_at"] == "2025-03-04T08:30:00+00:00"


FIX = "Replaced the cable."


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(
            [
                {"id": "I_k", "number": 5, "title": "t", "state": "CLOSED", "stateReason": "COMPLETED",
                 "closed": True, "author": {"login": "u"},
                 "comments": [{"author": {"login": "a"}, "body": FIX}]},
                {"id": "I_l", "number": 6, "title": "t", "state": "CLOSED", "stateReason": "NOT_PLANNED"},
            ],
            [("5", "solved", FIX), ("6", "rejected", None)],
            id="gh",
        ),
        pytest.param(
            '[{"number":1,"title":"t","state":"open"}][{"number":2,"title":"t","state":"open","pull_request":'
            '{"url":"u"}},{"number":3,"title":"t","state":"closed"}]',
            [("1", "open", None), ("3", "solved", None)],
            id="github-pages",
        ),
        pytest.param(
            {"result": [{"number": {"display_value": "INC1", "value": "INC1"}, "short_description": "t",
                         "state": {"display_value": "Closed", "value": "7"},
                         "work_notes": f"2025-03-05 10:00:00 - Desk (Work notes)\nClosing the ticket.\n\n"
                                       f"2025-03-04 10:00:00 - Desk (Work notes)\n{FIX}\n\n"}]},
            [("INC1", "solved", FIX)],
            id="servicenow-journal",
        ),
        pytest.param(
            {"result": [{"number": "RITM1", "cat_item": "x", "short_description": "t", "state": "3"}]},
            [("RITM1", "solved", None)],
            id="servicenow-request",
        ),
        pytest.param(
            {"issue": {"id": 4, "subject": "t", "status": {"id": 5, "name": "Closed"},
                       "journals": [{"user": {"id": 1}, "notes": FIX}, {"user": {"id": 1}, "notes": ""}]}},
            [("4", "solved", FIX)],
            id="redmine",
        ),
        pytest.param(
            {"Ticket": [{"TicketID": 3, "TicketNumber": "2025030410000011", "Title": "t",
                         "State": "closed successful",
                         "Article": [{"SenderType": "agent", "Body": FIX},
                                     {"SenderType": "system", "Body": "We updated the owner."}]}]},
            [("2025030410000011", "solved", FIX)],
            id="znuny",
        ),
        pytest.param(
            [{"id": 9, "entities_id": 0, "name": "t", "status": 6}, {"id": 10, "name": "t", "status": 4}],
            [("9", "solved", None), ("10", "open", None)],
            id="glpi-rest",
        ),
        pytest.param(
            {"tickets": [{"id": 1, "subject": "t", "status": "closed", "tags": ["closed_by_merge"]}]},
            [("1", "rejected", None)],
            id="zendesk-merged",
        ),
        pytest.param(
            "Ticket ID,Subject,Status,Resolution time (in hrs),Resolution status\n"
            "1,t,Waiting on Customer,1:00,Within SLA",
            [("1", "open", None)],
            id="freshdesk-csv",
        ),
        pytest.param(
            f"ID;Titre;Statut;Solution - Solution\n1\u202f234;t;Clos;{FIX}\n2;t;En cours (Attribué);",
            [("1234", "solved", FIX), ("2", "open", None)],
            id="glpi-french",
        ),
        pytest.param(
            "Résumé,Clé de ticket,État,Résolution,Résolue,Commentaire,Commentaire.1\n"
            f"t,A-1,Terminé(e),Terminé,03/févr./25 4:01 PM,Merci !,{FIX}\nt,A-2,Fermée,Ne pas faire,,,",
            [("A-1", "solved", FIX), ("A-2", "rejected", None)],
            id="jira-french",
        ),
        pytest.param(
            "Jegyszám;Tárgy;Állapot\n1;t;sikeresen lezárva\n2;t;automatikus lezárás függőben+\n3;t;törölve",
            [("1", "solved", None), ("2", "open", None), ("3", "rejected", None)],
            id="znuny-hungarian",
        ),
        pytest.param(
            f"#;Thema;Status;Letzte Kommentare\n1;t;Erledigt;{FIX}\n2;t;Abgewiesen;{FIX}",
            [("1", "solved", FIX), ("2", "rejected", None)],
            id="redmine-german",
        ),
        pytest.param(
            f"No.,Problem,Fix,Solved?\n1,t,{FIX},yes\n2,t,,no\n3,t,,",
            [("1", "solved", FIX), ("2", "open", None), ("3", "open", None)],
            id="yes-or-no",
        ),
        pytest.param(
            f"No,Problem,Resolution,Status\n1,t,Fixed,Closed\n2,t,Duplicate,Closed\n3,t,{FIX},Closed",
            [("1", "solved", "Fixed"), ("2", "rejected", None), ("3", "solved", FIX)],
            id="codes-and-solutions",
        ),
        pytest.param(
            f"Azonosító,Tárgy,Megoldás\n1,t,{FIX}\n2,t,",
            [("1", "solved", FIX), ("2", "open", None)],
            id="no-status",
        ),
    ],
)  # fmt: skip
def test_ids_statuses_and_solutions(read_export, content, expected):
    assert read_export(content).get_outcomes() == expected


def test_native_rows_are_verbatim(read_export):
    row = {
        "id": " 1 000", "title": " <b>t</b> ", "description": "a\r\nb", "resolution": "Duplicate",
        "status": "open", "category": "", "created_at": None,
        "resolved_at": "2025-03-04T01:02:03.000456+00:00",
        "attributes": {"fields": {"a": None}, "empty": ""},
    }  # fmt: skip
    assert read_export(json.dumps(row), "a.jsonl")[:2] == ([row], [])


def test_status_names_are_unambiguous():
    solved, rejected, unfinished = (
        fold_names(load_table("statuses")[name]) for name in ("solved", "rejected", "open")
    )
    assert not (solved & rejected or solved & unfinished or rejected & unfinished)


REQUEST = "The link drops."
COMPLETE_TICKETS = {
    "bugzilla-json": {"bugs": [{
        "id": 7, "summary": "t", "status": "VERIFIED", "resolution": "FIXED", "is_open": False, "groups": [],
        "creator": "u", "creation_time": "2025-03-04T09:00:00Z",
        "comments": [{"creator": "u", "text": REQUEST, "is_private": False}, {"creator": "a", "text": FIX}],
    }]},
    "bugzilla-xml": f"""<?xml version="1.0" encoding="UTF-8"?>
        <!DOCTYPE bugzilla SYSTEM "bugzilla.dtd">
        <bugzilla version="5.0"><bug><bug_id>7</bug_id><creation_ts>2025-03-04 10:00:00 +0100</creation_ts>
        <short_desc>t</short_desc><bug_status>RESOLVED</bug_status><resolution>FIXED</resolution>
        <reporter name="U">u</reporter>
        <long_desc isprivate="0"><who name="U">u</who><thetext>{REQUEST}\x1b</thetext></long_desc>
        <long_desc isprivate="0"><who name="A">a</who><thetext>{FIX}</thetext></long_desc>
        </bug></bugzilla>""",
    "jira-xml": f"""<!-- RSS generated by Jira --><rss version="0.92"><channel><title>Jira</title>
        <issue start="0" end="1" total="1"/>
        <item><title>[7] t</title><key id="1">7</key><summary>t</summary>
        <description>{REQUEST}</description><status id="9">Shipped</status><statusCategory id="3" key="done"/>
        <resolution id="-1">Unresolved</resolution><created>Tue, 4 Mar 2025 10:00:00 +0100</created>
        <customfields><customfield id="customfield_1"><customfieldname>Solution</customfieldname>
        <customfieldvalues><customfieldvalue>{FIX}</customfieldvalue></customfieldvalues></customfield>
        </customfields></item></channel></rss>""",
    "jira-names": {
        "names": {"customfield_1": "Resolution notes", "customfield_2": "Summary", "customfield_3": "Number"},
        "issues": [build_jira_issue(
            "7", summary="t", description=REQUEST, created="2025-03-04T09:00:00Z",
            customfield_1=FIX, customfield_2="other", customfield_3=99,
        )],
    },
    "zammad": [{
        "id": 1, "number": "7", "title": "t", "state_id": 4, "group_id": 1, "article_count": 2,
        "created_at": "2025-03-04T09:00:00.000Z",
        "articles": [{"sender": "Customer", "body": REQUEST}, {"sender": "Agent", "body": FIX}],
    }],
    "zammad-search": {"tickets": [1], "assets": {"Ticket": {"1": {
        "id": 1, "number": "7", "title": "t", "state_id": 4, "group_id": 1,
        "created_at": "2025-03-04T09:00:00Z", "description": REQUEST, "note": FIX,
    }}}},
    "azure-devops": {"count": 1, "value": [{"id": 7, "rev": 2, "fields": {
        "System.Title": "t", "System.State": "Closed", "System.Reason": "Verified", "System.History": FIX,
        "System.CreatedDate": "2025-03-04T09:00:00Z", "Microsoft.VSTS.TCM.ReproSteps": REQUEST,
    }}]},
    "topdesk": [{
        "id": "a1", "number": "7", "status": "secondLine", "processingStatus": {"name": "Handed back"},
        "completed": True, "closed": False, "briefDescription": "t", "request": REQUEST,
        "creationDate": "2025-03-04T09:00:00.000+0000",
        "action": f"05-03-2025 10:00 [GMT +1:00] Desk, A: \nClosing.\n\n04-03-2025 11:00 Desk, A:\n{FIX}",
    }],
    "bmc": {"entries": [{"_links": {"self": [{"href": "x"}]}, "values": {
        "Request ID": "000000000000101", "Incident Number": "7", "Description": "t",
        "Detailed Decription": REQUEST,
        "Status": "Resolved", "Status_Reason": "No Further Action Required", "Resolution": FIX,
        "Submit Date": "2025-03-04T09:00:00.000+0000",
    }}]},
    "bmc-csv": "Incident ID*+,Summary*,Notes,Status*,Resolution,Reported Date+\n"
               f"7,t,{REQUEST},Closed,{FIX},2025-03-04 09:00",
    "spanish": "Nº;Asunto;Descripción;Estado;Solución;Fecha de apertura\n"
               f"7;t;{REQUEST};Resuelto;{FIX};4 de marzo de 2025 9:00",
    "jira-portuguese": "Resumo,Chave da item,ID da item,Status,Resolução,Criado,Descrição,Comentário\n"
                       f"t,7,100,Concluído,Itens concluídos,04/mar/25 9:00 AM,{REQUEST},{FIX}",
    "unlisted-date-column": f"ID,Subject,Body,Status,Solution,dt_created\n"
                            f"7,t,{REQUEST},Done,{FIX},2025-03-04 09:00",
}  # fmt: skip


@pytest.mark.parametrize("system", COMPLETE_TICKETS)
def test_every_field_is_found(read_export, system):
    result = read_export(COMPLETE_TICKETS[system])
    assert result.get_outcomes() == [("7", "solved", FIX)]
    [ticket] = result.tickets
    assert (ticket["title"], ticket["description"]) == ("t", REQUEST)
    assert ticket["created_at"] == "2025-03-04T09:00:00+00:00"
    assert "partial reply" not in result.report


def test_custom_field_can_be_mapped_by_id(read_export):
    result = read_export(COMPLETE_TICKETS["jira-names"], columns={"category": "customfield_3"})
    assert result.tickets[0]["category"] == "99"


def test_servicenow_raw_time_is_utc(read_export):
    record = {
        "number": "INC1",
        "short_description": "t",
        "state": {"display_value": "Stängd", "value": "7"},
        "opened_at": {"display_value": "03/04/2025 01:00:00", "value": "2025-03-04 09:00:00"},
    }
    [ticket] = read_export({"result": [record]}, timezone="Europe/Budapest").tickets
    assert (ticket["status"], ticket["created_at"]) == ("solved", "2025-03-04T09:00:00+00:00")


@pytest.mark.parametrize(("is_closed", "expected"), [(True, "solved"), (False, "open")])
def test_redmine_custom_status(read_export, is_closed, expected):
    issue = {"id": 1, "subject": "t", "status": {"name": "Leadva", "is_closed": is_closed}}
    assert read_export({"issues": [issue]}).get_outcomes() == [("1", expected, None)]


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        *[(name, "rejected") for name in (
            "Need Info", "INSUFFICIENT_DATA", "More information required", "Awaiting customer", "Hold",
            "No response from user", "Could not replicate", "Closed due to inactivity",
            "További információ kell",            "Sin respuesta", "Não será feito", "Deferred",
        )],
        *[(name, "solved") for name in ("Information provided", "Unresolved", "Approved")],
    ],
)  # fmt: skip
def test_outcome_of_closed_ticket(read_export, outcome, expected):
    assert read_export([build_jira_issue("A-1", resolution=outcome)]).tickets[0]["status"] == expected


@pytest.mark.parametrize(
    ("status", "category", "expected"),
    [
        ("Needs more info", "", "open"),
        ("Needs more info", "done", "rejected"),
        ("Closed - no reply", "", "rejected"),
    ],
)
def test_stalled_status(read_export, status, category, expected):
    issue = build_jira_issue("A-1", status=status, category=category, resolution=None)
    assert read_export([issue]).tickets[0]["status"] == expected


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"total": 40.0}, "1 of 40 tickets"),
        ({"count": 40, "next_page": "https://example.com/2"}, "1 of 40 tickets"),
        ({"isLast": False}, "more follow"),
        ({"meta": {"has_more": True}}, "more follow"),
        ({"_links": {"next": [{"href": "x"}]}}, "more follow"),
        ({"total": 1, "next_page": None}, None),
        ({"meta": {"has_more": False}, "links": {"next": "https://example.com/2"}}, None),
        ({"end_of_stream": True, "next_page": "https://example.com/2"}, None),
    ],
)
def test_partial_reply_is_reported(read_export, metadata, expected):
    report = read_export({"tickets": [{"id": 1, "subject": "t", "status": "new"}], **metadata}).report
    assert expected in report if expected else "partial reply" not in report


def test_concatenated_pages_are_complete(read_export):
    pages = [{"issues": [build_jira_issue(f"A-{n}")], "total": 2, "isLast": n == 2} for n in (1, 2)]
    assert "partial reply" not in read_export("\n".join(map(json.dumps, pages))).report


def test_truncated_thread_gives_no_solution(read_export):
    comments = [build_jira_comment(FIX)]
    jira = [build_jira_issue("A-1", comment={"comments": comments, "total": 2, "maxResults": 1})]
    zendesk = [{"id": "A-1", "subject": "t", "status": "closed", "comment_count": 2, "comments": comments}]
    for result in (read_export(jira), read_export(zendesk)):
        assert result.get_outcomes() == [("A-1", "solved", None)]
        assert "only part of their comments: 1" in result.report


def test_withheld_comments_are_not_truncation(read_export):
    page = {"comments": [build_jira_comment(FIX)], "total": 2, "maxResults": 2, "startAt": 0}
    assert read_export([build_jira_issue("A-1", comment=page)]).get_outcomes() == [("A-1", "solved", FIX)]


def test_missing_creation_date_is_reported(read_export):
    assert (
        "created_at=COLUMN, with one of 'Luotu'"
        in read_export("ID,Subject,Status,Luotu\n1,t,new,2025-03-04").report
    )
    assert (
        "without a creation date: 1"
        in read_export("ID,Subject,Status,Created\n1,t,new,2025-03-04\n2,t,new,").report
    )
