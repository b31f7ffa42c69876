"""Recurring problems and outages, through Python, the command and HTTP."""

import json
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from benchmarks.trends import measure_labelled, replay_outages
from tests.support.samples import make_ticket
from tests.support.trends import OUTAGE_IDS, OUTAGE_TITLE, build_history, build_outage
from tests.support.web_server import run_server
from ticketsearch import InputError, Ticket
from ticketsearch.repositories import features
from ticketsearch.testing import TEST_MODEL
from ticketsearch.trends import find_matching_outage, find_outages, find_problems, outages
from ticketsearch.trends.problems import list_plot_months
from ticketsearch.web import trend_schemas

pytestmark = pytest.mark.model(TEST_MODEL)

NOTICE = f"8 similar tickets were opened in the last hour: {OUTAGE_TITLE}"


@pytest.fixture
def save_tickets(tickets, session):
    def save(new_tickets, **options):
        tickets.save_all(new_tickets, **options)
        tickets.refresh_statistics(force=True)
        session.commit()

    return save


def test_problems_have_counts_trends_and_fixes(tickets, save_tickets, monkeypatch):
    assert find_problems(tickets) == find_outages(tickets) == []
    save_tickets([*build_history(), make_ticket("undated", "Toner cartridge empty", category="Printing")])
    monkeypatch.setattr(features, "PAGE_SIZE", 5)
    vpn, toner, password = problems = find_problems(tickets)

    assert (vpn.title, vpn.count, vpn.open_count) == ("VPN tunnel disconnects repeatedly", 9, 1)
    assert vpn.monthly_counts == {"2025-01": 4, "2025-02": 4, "2025-03": 1}
    assert vpn.share_without_fix == 3 / 8
    assert [sorted(fix.ticket_ids) for fix in vpn.fixes] == [["VPN-1", "VPN-2", "VPN-3"], ["VPN-4", "VPN-5"]]
    assert (vpn.fixes[1].source_id, vpn.fixes[1].resolution) == ("VPN-4", "Renewed the expired certificate.")
    assert (toner.count, sum(toner.monthly_counts.values())) == (7, 6)
    [fix] = password.fixes
    assert (fix.resolution, fix.is_internal) == ("Reset it. New password: ••••••", True)
    assert list_plot_months(problems) == ["2025-01", "2025-02", "2025-03"]

    def get_counts(*arguments, **filters):
        return [problem.count for problem in find_problems(tickets, *arguments, **filters)]

    assert get_counts(2) == [9, 7]
    assert get_counts(category="Network") == [9]
    assert get_counts(after="2025-02-01", before="2025-03-01") == [4, 2]
    assert get_counts(where=Ticket.id.not_like("VPN%")) == [7, 3]
    for arguments in ({"k": 0}, {"after": "yesterday"}, {"category": 7}, {"where": True}):
        with pytest.raises(InputError, match=next(iter(arguments))):
            find_problems(tickets, **arguments)


def test_outage_is_found_and_matched(tickets, save_tickets, capsys):
    save_tickets([*build_history(), make_ticket("stray", "Keyboard broken", created_at=datetime.now(UTC))])
    assert find_matching_outage(tickets, "intranet portal") is None
    save_tickets(build_outage(category="Web"))

    [outage] = find_outages(tickets)
    assert (outage.title, outage.window_hours, sorted(outage.ticket_ids)) == (OUTAGE_TITLE, 1, OUTAGE_IDS)
    assert outage.last_created_at - outage.first_created_at == timedelta(minutes=35)
    assert find_outages(tickets, at=outage.last_created_at - timedelta(minutes=10))[0].count == 6
    assert find_outages(tickets, at=outage.last_created_at + timedelta(hours=2)) == []
    assert find_outages(tickets, category="Network") == []
    assert find_outages(tickets, category="Web")[0].count == 8  # a category without any history
    for mode in ("hybrid", "semantic", "keyword"):
        assert find_matching_outage(tickets, "intranet portal unavailable", mode=mode).count == 8
        assert find_matching_outage(tickets, "keyboard broken", mode=mode) is None
    with pytest.raises(InputError, match="at must be"):
        find_outages(tickets, at="0001-01-01")

    truth = {key.id: "outage" if key.id in OUTAGE_IDS else key.id.partition("-")[0] for key in tickets.all()}
    assert list(measure_labelled(tickets, truth).values()) == [6, 4, "1.00", "8/8", "8/8", 0]
    replay_outages(tickets)
    assert "1 outages in" in capsys.readouterr().out


def test_query_closer_to_another_problem_matches_no_outage(tickets, save_tickets):
    save_tickets([*build_history(), *build_outage(), make_ticket("other", "Payroll portal unavailable")])
    assert all(
        hit.strong for hit in tickets.search("payroll portal unavailable", ids=OUTAGE_IDS, status="open")
    )
    assert find_matching_outage(tickets, "payroll portal unavailable") is None


def test_sampled_history_keeps_the_usual_rate(tickets, save_tickets, monkeypatch):
    times = [datetime.now(UTC) - timedelta(days=1 + index // 6, hours=12) for index in range(150)]
    history = [make_ticket(f"H{index}", OUTAGE_TITLE, created_at=time) for index, time in enumerate(times)]
    save_tickets([*build_history(), *history, *build_outage()])
    assert find_outages(tickets)[0].expected_count == pytest.approx(151 / 672, rel=0.1)
    monkeypatch.setattr(outages, "MAX_HISTORY_SAMPLE_SIZE", 50)
    assert find_outages(tickets)[0].expected_count == pytest.approx(151 / 672, rel=0.4)


def test_commands(save_tickets, run_cli):
    assert run_cli("problems") == (0, "", "No recurring problem was found.\n")
    save_tickets(build_history())
    assert run_cli("outages", "--check", "--json") == (0, "[]\n", "")
    output = run_cli("problems").out
    assert "9 tickets · 1 open · 38% closed without a fix" in output
    assert "2025-01 ██▂ 2025-03, peak 4 a month" in output
    assert "[internal note] Reset it." in output and "Tavasz" not in output
    assert "Did you mean 'Network'" in run_cli("problems", "--category", "Netwerk").err

    save_tickets(build_outage())
    save_tickets([make_ticket("queued")], defer=True)
    result = run_cli("problems", "--json")
    assert [len(problem["ticket_ids"]) for problem in json.loads(result.out)] == [9, 8, 6, 3]
    assert "lack of a vector: 1." in result.err
    result = run_cli("outages")
    assert result.code == 0 and NOTICE in result.out
    result = run_cli("outages", "--check", "--json")
    assert (result.code, sorted(json.loads(result.out)[0]["ticket_ids"])) == (3, OUTAGE_IDS)
    assert NOTICE in run_cli("search", "intranet portal unavailable").err
    assert "similar tickets were" not in run_cli("search", "toner cartridge").err


def test_http_routes(engine, tickets, save_tickets):
    save_tickets(build_history())
    with run_server(engine) as url, httpx2.Client(base_url=f"{url}api", trust_env=False, timeout=60) as api:

        def match_outage(text):
            response = api.post("outages/match", json={"text": text})
            return trend_schemas.OutageMatch.model_validate_json(response.text, extra="forbid").outage

        response = api.post("problems", json={"category": ["Printing", "Accounts"], "k": 1})
        result = trend_schemas.ProblemList.model_validate_json(response.text, extra="forbid")
        assert ([problem.count for problem in result.problems], result.months) == (
            [6],
            ["2025-01", "2025-02"],
        )
        assert api.post("problems", json={"after": "soon"}).status_code == 422

        assert match_outage(OUTAGE_TITLE) is None
        save_tickets(build_outage())
        assert (match_outage(OUTAGE_TITLE).count, match_outage("toner cartridge")) == (8, None)
        assert [outage["count"] for outage in api.post("outages", json={}).json()["outages"]] == [8]
        tickets.delete("OUT-1")
        tickets.session.commit()
        assert match_outage(OUTAGE_TITLE).count == 7
