"""The clipboard, history, scroll position, language and error recovery of the page, in Chromium."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from psycopg.conninfo import conninfo_to_dict

from tests.support.page import locate_hit_ids, paste_clipboard
from tests.support.postgres import run_sql
from tests.support.samples import make_ticket
from tests.support.web_server import SEARCH_TOKEN, WRITE_TOKEN, run_server
from ticketsearch.web.access import AccessPolicy

WIKI_SOLUTION = "h2. Fix\nfind /var/log -name *2026* -delete\n* * * * * sync\nDear {{user.name}}"
IS_COVERED_BY_TOAST = """button => {
    const [a, b] = [button, document.querySelector("#toast")].map((node) => node.getBoundingClientRect());
    return a.top < b.bottom && b.top < a.bottom;
}"""


@pytest.fixture
def base_url(engine, tickets):
    created_at = datetime.now(UTC) - timedelta(days=700)
    tickets.save_all(
        [
            make_ticket(
                "D-1", "Disk full", resolution=WIKI_SOLUTION, created_at=created_at, category="Servers"
            ),
            make_ticket("D-2", "Disk full again", status="open"),
            make_ticket("D-3", "Disk full today", status="open"),
            *(
                make_ticket(f"P-{index}", "Printer offline", resolution=f"Reset port {index}.")
                for index in range(15)
            ),
        ]
    )
    tickets.session.commit()
    with run_server(engine) as base_url:
        yield base_url


def test_copying_and_language_change_on_a_narrow_screen(base_url, open_page):
    page = open_page(f"{base_url}#q=disk+full", viewport={"width": 320, "height": 600})
    expect(page.locator("#hits time")).to_have_text("23 months ago")
    copy_button = page.get_by_role("button", name="Copy solution")
    copy_button.evaluate("button => button.scrollIntoView({ block: 'end' })")
    copy_button.click()
    expect(page.locator("#toast")).to_have_text("Solution copied.")
    assert not copy_button.evaluate(IS_COVERED_BY_TOAST)

    page.get_by_role("link", name="Disk full", exact=True).click()
    page.get_by_text("Stored text", exact=True).click()
    assert page.locator(".stored .text").text_content() == WIKI_SOLUTION
    page.keyboard.press("Escape")
    assert paste_clipboard(page) == WIKI_SOLUTION

    page.fill("#text", "disk full \n")
    page.get_by_role("button", name="Settings").click()
    page.select_option("[name=language]", "hu")
    page.keyboard.press("Escape")
    expect(page.locator("#hits time")).to_have_text("23 hónappal ezelőtt")
    expect(page.locator("#text")).to_have_value("disk full \n")
    for tab in page.locator("#views a").all():
        assert tab.evaluate("tab => tab.scrollWidth <= tab.clientWidth")


def test_ticket_dialog_has_a_link_and_solved_tickets_and_leaves_no_history(base_url, open_page):
    page = open_page(f"{base_url}#view=label")
    page.get_by_role("link", name="Search").click()
    page.select_option("[name=status]", "open")
    page.fill("#text", "disk full")
    page.get_by_role("link", name="Disk full again").click()
    expect(page.locator("#similar .id")).to_have_text(["D-1", "D-3"])
    page.locator("#similar").get_by_role("link", name="Disk full today").click()
    expect(page.locator("#reader-title")).to_have_text("Disk full today")
    page.locator("#reader").get_by_role("button", name="Copy link").click()
    expect(page.locator("#toast")).to_contain_text("Link to the ticket")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{base_url}#status=open&q=disk+full")
    assert paste_clipboard(page) == f"{base_url}#ticket=D-3"
    page.go_back()
    expect(page.locator("#label")).to_be_visible()


def test_paging_scrolling_and_slow_responses(base_url, open_page):
    page = open_page(f"{base_url}#q=printer+offline")
    expect(page.locator("#summary")).to_have_text("15 close matches")
    page.route("**/display/search", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#more-notice")).to_contain_text("The server does not answer.")
    expect(locate_hit_ids(page)).to_have_count(10)
    page.get_by_role("button", name="Try again").click()
    expect(locate_hit_ids(page)).to_have_count(15)

    expect(page.locator("#hits h3").first).not_to_be_in_viewport()
    page.fill("#text", "offline")
    expect(locate_hit_ids(page)).to_have_count(10)
    expect(page.locator("#hits h3").first).to_be_in_viewport()

    held_routes = []
    page.route("**/display/search", lambda route: held_routes.append(route), times=1)
    page.fill("#text", "disk full")
    expect(page.locator("#summary")).to_contain_text("Still waiting")
    expect(locate_hit_ids(page)).to_have_count(0)
    held_routes[0].continue_()
    expect(locate_hit_ids(page)).to_have_text(["D-1"])


@pytest.mark.one_server("disallows connections")
def test_outage_is_translated_and_categories_load_after_it(base_url, open_page, url, cluster, engine):
    set_connections = f"ALTER DATABASE {conninfo_to_dict(url)['dbname']} ALLOW_CONNECTIONS"
    run_sql(cluster.url, f"{set_connections} false")
    engine.dispose()
    page = open_page(f"{base_url}#q=disk+full", locale="hu-HU")
    expect(page.locator("#summary p")).to_have_text("Az adatbázis nem érhető el.")
    run_sql(cluster.url, f"{set_connections} true")
    page.keyboard.press("Escape")
    expect(page.locator("[name=category] option")).to_have_text(["Bármely kategória", "Servers"])
    expect(locate_hit_ids(page)).to_have_text(["D-1"])


def test_changed_token_is_explained(engine, open_page):
    with run_server(engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN)) as base_url:
        page = open_page(base_url)
        expect(page.locator("#token")).to_be_visible()
        expect(page.locator("#sign-in-error")).to_be_empty()
        page.evaluate("() => localStorage.setItem('ticketsearch.token', 'the-previous-token')")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("no longer valid")
