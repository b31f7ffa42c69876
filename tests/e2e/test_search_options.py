"""Lists of filter values, paging and query embedding, on the command line and over HTTP."""

import json

import httpx2
import pytest

from tests.support.samples import make_ticket
from tests.support.web_server import run_server
from ticketsearch.testing import TEST_MODEL

pytestmark = pytest.mark.model(TEST_MODEL)


@pytest.fixture(autouse=True)
def _equal_tickets(tickets, session):
    categories = ["Printer", "Network", "Mail"]
    tickets.save_all(
        make_ticket(f"T{n}", "vpn", category=categories[n % 3], attributes={"floor": n}) for n in range(6)
    )
    session.commit()


def test_command_line(run_cli):
    def search_ids(*arguments):
        return [row["id"] for row in json.loads(run_cli(*arguments, "--json").out)]

    both = ["--category", "Printer", "--category", "Mail"]
    assert search_ids("search", "vpn", *both) == ["T0", "T2", "T3", "T5"]
    assert search_ids("similar", "T0", *both, "--exclude", "T2", "--exclude", "T5") == ["T3"]
    assert search_ids("search", "vpn", "--attributes", '[{"floor": 1}, {"floor": 4}]') == ["T1", "T4"]
    assert search_ids("search", "vpn", "-k", 2, "--offset", 3) == ["T3", "T4"]
    assert "Unknown" not in run_cli("search", "vpn", "-k", 1, *both).err
    for command in ("search", "classify"):
        errors = run_cli(command, "vpn", *both, "--category", "Netwrok").err
        assert "Unknown category 'Netwrok': no ticket has it. Did you mean 'Network'?" in errors


def test_http(engine, tickets):
    with run_server(engine) as url, httpx2.Client(base_url=f"{url}api", trust_env=False) as api:

        def search_ids(path, **body):
            return [hit["id"] for hit in api.post(path, json=body).json()["hits"]]

        assert search_ids("search", text="vpn", category=["Printer", "Mail"], exclude=["T0", "T5"]) == [
            "T2",
            "T3",
        ]
        assert search_ids("search", text="vpn", ids=["T1", "T4", "T5"], offset=1) == ["T4", "T5"]
        assert search_ids("search", text="vpn", ids=[]) == []
        assert search_ids("similar", id="T0", attributes=[{"floor": 0}, {"floor": 2}]) == ["T2"]
        response = api.post("embed", json={"text": "vpn"}).json()
        assert response == {"model": TEST_MODEL, "vector": tickets.embed("vpn").tolist()}
        assert api.post("embed", json={"text": " "}).json() == {"error": "The query is empty."}
