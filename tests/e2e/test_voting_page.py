"""Voting and labelling on the page, by two agents at once."""

import pytest
from playwright.sync_api import expect

from tests.support.postgres import run_sql
from tests.support.samples import make_ticket
from tests.support.web_server import run_server
from ticketsearch import LabelRepository, Query

MAIL = "Dear helpdesk,\n\nthe printer is down.\nRegards,\nAn agent"


@pytest.fixture
def agents(tickets, session, engine, open_page):
    tickets.save_all(make_ticket(f"P-{n}", f"Printer model{n}", resolution=f"Fix {n}.") for n in range(1, 7))
    session.commit()
    with run_server(engine) as page_url:
        pages = [open_page(page_url) for _ in range(2)]
        for page, name in zip(pages, ("agent-a", "agent-b"), strict=True):
            page.evaluate("name => localStorage.setItem('ticketsearch.name', name)", name)
        yield pages


def read_votes(session):
    labels = LabelRepository(session).labels()
    return {(label.ticket_id, label.judge, label.relevance) for label in labels if label.judge}


def test_agents_see_and_withdraw_only_their_own_votes(agents, session):
    first, second = agents
    first_button, second_button = (page.locator("#hits .hit .yes") for page in agents)
    first.fill("#text", "model1")
    expect(first_button.first).to_be_visible()
    first_button.first.dblclick()
    expect(first_button.first).to_have_attribute("aria-pressed", "true")

    second.fill("#text", "Model1?")
    expect(second.locator("#hits .other-votes").first).to_have_text("Helped: agent-a")
    expect(second_button.first).to_have_attribute("aria-pressed", "false")
    second_button.first.click()
    expect(second_button.first).to_have_attribute("aria-pressed", "true")
    assert read_votes(session) == {("P-1", "agent-a", 1), ("P-1", "agent-b", 1)}
    second_button.first.click()
    expect(second_button.first).to_have_attribute("aria-pressed", "false")
    assert read_votes(session) == {("P-1", "agent-a", 1)}

    first.get_by_role("link", name="Quality").click()
    expect(first.locator("#quality-note")).to_contain_text("No query is labelled fully enough")


def test_two_labellers_share_the_list(agents, session, url):
    first, second = agents
    labels = LabelRepository(session)
    labels.pool([Query.of("printer")], 6)
    ids = [ticket.id for _, ticket in labels.waiting()]
    session.commit()
    first_ticket, second_ticket = (page.locator("#pair .id") for page in agents)
    first.fill("#text", "printer")
    expect(first.locator("#hits .hit")).to_have_count(6)
    for page, ticket, expected_id in [(first, first_ticket, ids[0]), (second, second_ticket, ids[1])]:
        page.get_by_role("link", name="Labelling").click()
        expect(ticket).to_have_text(expected_id)

    helps = first.locator("#label-buttons .yes")
    helps.dblclick(delay=200)
    expect(first_ticket).to_have_text(ids[2])
    run_sql(url, f"DELETE FROM ticketsearch.tickets WHERE id = '{ids[2]}'")
    helps.click()
    expect(first_ticket).to_have_text(ids[3])
    run_sql(url, f"UPDATE ticketsearch.tickets SET resolution = 'Edited.' WHERE id = '{ids[3]}'")
    helps.click()
    expect(first.locator("#pair")).to_contain_text("Edited.")
    assert read_votes(session) == {(ids[0], "agent-a", 1)}
    run_sql(url, f"DELETE FROM ticketsearch.tickets WHERE id = '{ids[3]}'")
    first.get_by_role("button", name="Skip").click()
    expect(first_ticket).to_have_text(ids[4])

    first.get_by_role("link", name="Search", exact=True).click()
    selected = first.locator("#hits .hit", has_text=ids[0]).locator("[aria-pressed=true]")
    expect(selected).to_have_text("Helped")
    selected.click()
    expect(selected).to_have_count(0)
    assert ids[0] in [ticket.id for _, ticket in labels.waiting()]

    second.on("dialog", lambda dialog: dialog.accept())
    second.get_by_role("button", name="Remove this query").click()
    expect(second.locator("#pair")).to_contain_text("Nothing is waiting")
    second.fill("#new-queries", MAIL)
    second.get_by_role("button", name="Add as one query").click()
    expect(second.locator("#pair .query")).to_contain_text("the printer is down")
    assert labels.queries() == [Query.of(MAIL)]
