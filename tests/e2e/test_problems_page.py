"""The problems view, and the outage notice of the search view."""

import pytest
from playwright.sync_api import expect

from tests.support.trends import OUTAGE_TITLE, build_history, build_outage
from tests.support.web_server import run_server
from ticketsearch.testing import TEST_MODEL

NOTICE = "8 similar tickets were opened in the last hour"


@pytest.mark.model(TEST_MODEL)
def test_page_shows_problems_and_outages(tickets, session, engine, open_page):
    tickets.save_all(build_history() + build_outage())
    tickets.refresh_statistics(force=True)
    session.commit()
    with run_server(engine) as page_url:
        page = open_page(page_url)
        page.fill("#text", OUTAGE_TITLE)
        expect(page.locator("#outage-notice h2")).to_have_text(NOTICE)
        page.fill("#text", "toner cartridge")
        expect(page.locator("#outage-notice")).to_be_empty()

        page.click("[data-view=problems]")
        expect(page.locator("#outages h2")).to_have_text(NOTICE)
        expect(page.locator(".recurring strong")).to_have_text([f"{count} tickets" for count in (9, 8, 6, 3)])
        expect(page.locator(".recurring").last).to_contain_text("Internal Reset it. New password: ••••••")

        page.select_option("[name=problem_category]", "Network")
        page.reload()
        expect(page.locator(".recurring")).to_have_count(1)
        expect(page.locator(".trend rect title")).to_have_text(["Jan 2025: 4", "Feb 2025: 4", "Mar 2025: 1"])
        page.get_by_role("link", name="Renewed the expired certificate.").click()
        expect(page.locator("#reader-ticket .id")).to_have_text("VPN-4")
