"""The safeguards of `ticketsearch delete`."""

import io
import sys

import pytest

from tests.support.samples import make_ticket
from ticketsearch.cli import main


@pytest.fixture(autouse=True)
def _old_tickets(tickets, session):
    tickets.save_all(make_ticket(str(n), created_at="2020-01-01") for n in range(11))
    session.commit()


def test_age_without_unit_is_rejected(run_cli, tickets):
    result = run_cli("delete", "--older-than", "5")
    assert (result.code, tickets.count()) == (1, 11) and "unit" in result.err


@pytest.mark.parametrize(
    ("is_terminal", "answer", "options", "remaining_count"),
    [
        (True, "\n", [], 11),
        (True, "", [], 11),
        (True, "y\n", [], 0),
        (True, "", ["--yes"], 0),
        (False, "", [], 0),
    ],
)
def test_large_deletion_is_confirmed(tickets, monkeypatch, is_terminal, answer, options, remaining_count):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: is_terminal)
    exit_code = main(["delete", "--older-than", "5d", *options])
    assert (tickets.count(), exit_code != 0) == (remaining_count, remaining_count > 0)
