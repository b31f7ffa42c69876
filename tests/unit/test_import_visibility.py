"""Restricted, internal and deleted content."""

import json

import pytest

from tests.support.export_files import build_jira_comment, build_jira_issue

SECRET = "Reset the vault password to tulip77."
PUBLIC_FIX = "Cleared the cache."
TICKET = {"id": 1, "subject": "t", "status": "closed"}


def build_bugzilla_xml(content):
    fields = "<bug_id>1</bug_id><short_desc>t</short_desc><bug_status>RESOLVED</bug_status>"
    return f"<bugzilla><bug>{fields}{content}</bug></bugzilla>"


RESTRICTED = build_jira_comment(SECRET, id="5", visibility={"type": "group", "value": "admins"})


@pytest.mark.parametrize(
    "content",
    [
        [build_jira_issue("1", RESTRICTED) | {"renderedFields": {"comment": {"comments": [RESTRICTED]}}}],
        [TICKET | {"journals": [{"notes": SECRET, "private_notes": True}]}],
        build_bugzilla_xml(
            '<long_desc isprivate="0"><thetext>It is locked.</thetext></long_desc>'
            f'<long_desc isprivate="1"><thetext>{SECRET}</thetext></long_desc>'
        ),
        "<rss><channel><item><title>t</title><key>1</key><summary>t</summary><status>Done</status>"
        f'<comments><comment rolelevel="Administrators">{SECRET}</comment></comments></item></channel></rss>',
    ],
    ids=["jira", "redmine", "bugzilla-xml", "jira-xml"],
)
def test_restricted_comment(read_export, content):
    result = read_export(content)
    assert result.get_outcomes() == [("1", "solved", None)]
    assert "tulip77" not in json.dumps(result.tickets)
    assert "Restricted comments: 1 left out" in result.report

    [included] = read_export(content, include_restricted=True).tickets
    assert (included["resolution"], included["attributes"]["resolution_internal"]) == (SECRET, True)


def test_restricted_first_comment_is_not_the_description(read_export):
    result = read_export(
        build_bugzilla_xml(f'<long_desc isprivate="1"><thetext>{SECRET}</thetext></long_desc>')
    )
    assert result.get_outcomes() == [("1", "solved", None)]
    assert "tulip77" not in json.dumps(result.tickets)


@pytest.mark.parametrize(
    "content",
    [
        [build_jira_issue("1", security={"name": "Payroll"}), build_jira_issue("2", security=None)],
        [TICKET | {"is_private": True}, TICKET | {"id": 2, "is_private": False}],
        "#,Subject,Status,Private\n1,t,Closed,Yes\n2,t,Closed,No",
        "Issue key,Summary,Status,Security Level\n1,t,Done,Payroll\n2,t,Done,",
        {"bugs": [
            {"id": n, "summary": "t", "status": "RESOLVED", "is_open": False, "groups": groups}
            for n, groups in [(1, ["security"]), (2, [])]
        ]},
    ],
    ids=["jira", "redmine", "redmine-csv", "jira-csv", "bugzilla"],
)  # fmt: skip
def test_restricted_ticket(read_export, content):
    result = read_export(content)
    assert result.get_outcomes() == [("2", "solved", None)]
    assert "private tickets: 1 left out" in result.report
    assert len(read_export(content, include_restricted=True).tickets) == 2


@pytest.mark.parametrize("flag", [{"is_deleted": 1}, {"deleted": True}, {"status": "deleted"}])
def test_deleted_ticket(read_export, flag):
    result = read_export([TICKET | flag, TICKET | {"id": 2, "is_deleted": 0}], include_restricted=True)
    assert result.get_outcomes() == [("2", "solved", None)]
    assert "deleted: 1 left out" in result.report


@pytest.mark.parametrize(
    ("fields", "is_internal"),
    [
        ({"comments": [{"body": PUBLIC_FIX, "public": False}]}, True),
        ({"conversations": [{"body_text": PUBLIC_FIX, "private": True}]}, True),
        ({"Article": [{"Body": PUBLIC_FIX, "SenderType": "agent", "IsVisibleForCustomer": "0"}]}, True),
        ({"comment": {"comments": [{"body": PUBLIC_FIX, "jsdPublic": False}]}}, True),
        ({"work_notes": PUBLIC_FIX}, True),
        ({"comments_and_work_notes": f"2025-03-04 10:00:00 - Desk (Work notes)\n{PUBLIC_FIX}"}, True),
        (
            {"comments_and_work_notes": f"2025-03-04 10:00:00 - Desk (Additional comments)\n{PUBLIC_FIX}"},
            False,
        ),
        ({"comments": [{"body": PUBLIC_FIX, "public": True}, {"body": "Closing.", "public": False}]}, False),
        ({"close_notes": PUBLIC_FIX, "work_notes": SECRET}, False),
    ],
)
def test_internal_solution_is_marked(read_export, fields, is_internal):
    [ticket] = read_export([TICKET | fields]).tickets
    assert ticket["resolution"] == PUBLIC_FIX
    assert ticket["attributes"].get("resolution_internal", False) is is_internal
