"""The page, in Chromium."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.page import locate_hit_ids, paste_clipboard
from tests.support.web_server import SEARCH_TOKEN, WRITE_TOKEN, run_server
from ticketsearch import Ticket
from ticketsearch.repositories.labels import LabelRepository
from ticketsearch.web.access import AccessPolicy

MARKUP = '<img src=x onerror="document.title=1"> <script>document.title=1</script>'
LOG = "".join(f"ERROR spooler.Queue.drain(Queue.java:{line}){'=' * 200}\n" for line in range(400))
STEPS = "\n".join(f"Step {number}: restart the service and wait for it." for number in range(60))


def build_sample_tickets():
    def build_ticket(key, title, resolution, days, category, status="solved", **fields):
        created = datetime.now(UTC) - timedelta(days=days)
        return Ticket(
            id=key,
            title=title,
            resolution=resolution,
            created_at=created,
            category=category,
            status=status,
            **fields,
        )

    return [
        build_ticket("P/1", "Printer offline", "Give the printer a fixed address.", 3, "Office"),
        build_ticket("P-2", "Printer jams", "<p>Clean the <b>rollers</b>.</p>", 800, "Hardware"),
        build_ticket("P-3", "Printer smokes", None, 1, "Hardware", "open"),
        build_ticket("J-1", "Lejárt a jelszavam", "Új jelszót kapott.", 40, "Fiók"),
        build_ticket(
            "L-1", "Spooler " + "W" * 250, STEPS, 9, "W" * 90, description=LOG, attributes={"log": LOG}
        ),
        build_ticket(MARKUP, f"Markup {MARKUP}", f"Type {MARKUP}", 5, MARKUP, attributes={MARKUP: MARKUP}),
    ]


@pytest.fixture
def populated_database(tickets):
    tickets.save_all(build_sample_tickets())
    tickets.session.commit()


@pytest.fixture
def base_url(engine, populated_database):
    with run_server(engine, ticket_url="https://helpdesk.example.com/browse/{id}") as page_url:
        yield page_url


def read_labels(session):
    return {(label.ticket_id, label.relevance, label.judge) for label in LabelRepository(session).labels()}


def test_keyboard_navigation(base_url, open_page, session):
    page = open_page(base_url)
    keyboard = page.keyboard
    expect(page.locator("#summary")).to_contain_text("from 5 solved tickets")
    keyboard.type("printer offline")
    expect(locate_hit_ids(page)).to_have_text(["P/1", "P-2"])
    first, second = page.locator("#hits .hit").all()
    expect(first.locator("mark")).to_have_text(["Printer", "offline", "printer"])
    expect(first.locator(".metadata > *")).to_have_text(["P/1", "3 days ago", "Office"])
    link = first.get_by_role("link", name="Open in helpdesk")
    expect(link).to_have_attribute("href", "https://helpdesk.example.com/browse/P%2F1")

    keyboard.press("Escape")
    expect(first.locator("h3 a")).to_be_focused()
    keyboard.press("y")
    expect(page.locator("#naming-name")).to_be_focused()
    keyboard.type("tester\n")
    expect(first.get_by_role("button", name="Helped")).to_have_attribute("aria-pressed", "true")
    keyboard.type("jn")
    expect(second.locator("[aria-pressed=true]")).to_have_text("Did not help")
    assert read_labels(session) == {("P/1", 1, "tester"), ("P-2", 0, "tester")}
    keyboard.press("0")
    expect(second.locator("[aria-pressed=true]")).to_have_count(0)
    assert read_labels(session) == {("P/1", 1, "tester")}

    keyboard.press("Enter")
    expect(page.locator("#reader-title")).to_have_text("Printer jams")
    expect(page.locator("#similar .id").first).to_have_text("P/1")
    keyboard.type("j\n")
    expect(page.locator("#reader-title")).to_have_text("Printer offline")
    page.go_back()
    expect(page.locator("#reader-title")).to_have_text("Printer jams")
    keyboard.press("Escape")
    expect(second.locator("h3 a")).to_be_focused()
    keyboard.press("c")
    expect(page.locator("#toast")).to_have_text("Solution copied.")
    assert paste_clipboard(page) == "Clean the rollers."


def test_url_restores_filters_and_open_ticket(base_url, open_page):
    page = open_page(f"{base_url}#q=printer")
    expect(locate_hit_ids(page)).to_have_count(2)
    page.select_option("[name=status]", "any")
    page.select_option("[name=category]", "Hardware")
    page.select_option("[name=days]", "30")
    expect(locate_hit_ids(page)).to_have_text(["P-3"])
    expect(page.locator("#hits .hit")).to_contain_text("No solution is recorded.")
    page.get_by_role("link", name="Printer smokes").click()

    shared = open_page(page.url)
    expect(shared.locator("#reader-title")).to_have_text("Printer smokes")
    shared.get_by_role("button", name="Close").click()
    expect(locate_hit_ids(shared)).to_have_text(["P-3"])
    expect(shared.locator("[name=category]")).to_have_value("Hardware")
    shared.get_by_role("button", name="Copy link").click()
    expect(shared.locator("#toast")).to_contain_text("Link copied")
    assert paste_clipboard(shared) == f"{base_url}#q=printer&status=any&category=Hardware&days=30"


def test_weak_hits_empty_results_errors_and_stale_responses(base_url, open_page, tickets):
    unrelated_query = "rollers on my desk chair squeak loudly whenever somebody leans backwards"
    assert [(hit.ticket.id, hit.strong) for hit in tickets.search(unrelated_query)] == [("P-2", False)]
    page = open_page(f"{base_url}#{urlencode({'q': unrelated_query})}")
    expect(page.locator("#summary")).to_contain_text("Nothing similar was found")
    expect(page.locator(".hit.weak")).to_contain_text("Weak match")

    page.fill("#text", "smokes")
    expect(locate_hit_ids(page)).to_have_count(0)
    page.get_by_role("button", name="Search all tickets").click()
    expect(locate_hit_ids(page)).to_have_text(["P-3"])
    expect(page.locator("#summary")).to_have_text("1 close match")

    intercepted_routes = []
    page.route("**/display/search", lambda route: intercepted_routes.append(route), times=1)
    with page.expect_event("requestfailed"):  # the stale request is aborted
        with page.expect_request("**/display/search"):
            page.fill("#text", "jams")
        page.wait_for_function("() => document.querySelector('#hits').ariaBusy === 'true'")
        page.fill("#text", "offline")
    expect(locate_hit_ids(page)).to_have_text(["P/1"])

    page.context.set_offline(True)
    page.fill("#text", "jams")
    expect(page.locator("#summary")).to_contain_text("The server does not answer.")
    expect(locate_hit_ids(page)).to_have_count(0)
    page.context.set_offline(False)
    page.keyboard.press("Escape")
    expect(locate_hit_ids(page)).to_have_text(["P-2"])


def test_ticket_text_is_escaped(base_url, open_page):
    page = open_page(
        f"{base_url}#{urlencode({'q': f'markup {MARKUP}', 'category': MARKUP, 'ticket': MARKUP})}"
    )
    expect(locate_hit_ids(page)).to_have_text([MARKUP])
    expect(page.locator("#reader-title")).to_have_text(f"Markup {MARKUP}")
    expect(page.locator("#reader-ticket .solution .text")).to_have_text(f"Type {MARKUP}")
    expect(page.locator("#reader-ticket dd").last).to_have_text(MARKUP)
    expect(page.locator("main :is(img, script), dialog :is(img, script)")).to_have_count(0)
    assert page.title() == "Search · ticketsearch"


def test_hungarian_dark_theme_and_narrow_viewport(base_url, open_page):
    options = {"locale": "hu-HU", "color_scheme": "dark", "viewport": {"width": 340, "height": 700}}
    page = open_page(f"{base_url}#q=spooler+jelszo", **options)
    expect(page.locator("#hits .hit", has_text="J-1").locator("mark")).to_have_text(["jelszavam", "jelszót"])
    expect(page.locator("#hits .hit", has_text="L-1")).to_contain_text("9 nappal ezelőtt")
    expect(page.locator("html")).to_have_attribute("lang", "hu")
    overflows = "node => node.scrollWidth > node.clientWidth"
    brightness = "node => Math.max(...getComputedStyle(node).backgroundColor.match(/\\d+/g))"
    assert not page.locator("html").evaluate(overflows)
    assert page.locator("html").evaluate(brightness) < 50

    page.locator("#hits .hit", has_text="L-1").get_by_role("button", name="Megoldás másolása").click()
    expect(page.locator("#toast")).to_contain_text("vágólapon")
    page.get_by_role("link", name="Spooler").click()
    page.get_by_text("További mezők").click()
    assert not page.locator("#reader").evaluate(overflows)
    assert page.locator("#reader .description").bounding_box()["height"] < 700
    page.keyboard.press("Escape")
    assert paste_clipboard(page) == STEPS  # complete, although the hit list truncates it

    list_message_types = """async () => Promise.all(["./en.js", "./hu.js"].map(async (file) =>
        Object.entries((await import(file)).default).map(([name, value]) => [name, typeof value])))"""
    english, hungarian = page.evaluate(list_message_types)
    assert english == hungarian
    expect(page.locator("[data-text]:empty")).to_have_count(0)

    page.get_by_role("button", name="Beállítások").click()
    page.select_option("[name=theme]", "light")
    page.select_option("[name=language]", "en")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Labelling")).to_be_visible()
    assert page.locator("html").evaluate(brightness) > 200


def test_labelling_and_quality_views(base_url, open_page, session):
    page = open_page(f"{base_url}#view=label")
    keyboard = page.keyboard
    page.fill("#new-queries", "printer\n\njelszó\n")
    page.get_by_role("button", name="Add 2 queries").press("Enter")
    ticket = page.locator("#pair .id")

    def press_and_wait(key, judged):
        keyboard.press(key)
        expect(page.locator("#label-buttons")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#progress-text")).to_have_text(f"{judged} of 3 labelled")

    expect(page.locator("#label h1")).to_be_focused()
    expect(ticket).to_be_visible()
    first, second, third = (waiting.id for _, waiting in LabelRepository(session).waiting())
    expect(ticket).to_have_text(first)
    press_and_wait("s", 0)
    expect(ticket).to_have_text(second)
    keyboard.type("ytester\n")
    expect(ticket).to_have_text(third)
    press_and_wait("b", 1)
    expect(page.locator("#pair")).to_contain_text("Your answer: Helps")
    press_and_wait("n", 1)
    press_and_wait("1", 2)
    page.get_by_role("button", name="Go through them again").press("Enter")
    expect(ticket).to_have_text(first)
    press_and_wait("y", 3)
    expect(page.locator("#pair")).to_contain_text("Nothing is waiting")
    assert read_labels(session) == {(first, 1, "tester"), (second, 0, "tester"), (third, 1, "tester")}

    keyboard.press("q")
    expect(page.locator("#quality-note")).to_contain_text("2 labelled queries")
    expect(page.locator(".chart .keyword .interval")).to_have_count(10)
    # Two helpful hits among the two queries' first five each.
    expect(page.get_by_role("row", name="P@5")).to_contain_text(re.compile(r"0\.20 0\.\d\d–0\.\d\d"))


def test_sign_in_preserves_shared_search(engine, populated_database, open_page, session):
    with run_server(engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN)) as page_url:
        page = open_page(f"{page_url.replace('127.0.0.1', 'tickets.test')}#q=offline")
        expect(page.locator("#sign-in-name")).to_be_focused()
        page.keyboard.type("tester")
        page.keyboard.press("Tab")
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
        page.keyboard.type(f"{SEARCH_TOKEN}\n")
        expect(locate_hit_ids(page)).to_have_text(["P/1"])
        assert SEARCH_TOKEN not in page.url
        page.get_by_role("button", name="Helped").click()
        expect(page.locator("[aria-pressed=true]")).to_have_count(1)
        assert read_labels(session) == {("P/1", 1, "tester")}

        assert not page.evaluate("() => isSecureContext")
        page.keyboard.press("c")
        assert paste_clipboard(page) == "Give the printer a fixed address."
        page.get_by_role("button", name="Settings").click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("#token")).to_be_visible()
        assert page.evaluate("() => localStorage.length") == 0


def test_empty_database_and_pagination(engine, open_page, tickets):
    with run_server(engine) as page_url:
        page = open_page(page_url)
        expect(page.locator("#summary")).to_contain_text("ticketsearch import")
        page.get_by_role("link", name="Quality").click()
        expect(page.locator("#quality-note")).to_contain_text("No query is labelled fully enough yet")

        tickets.save_all(Ticket(id=f"{number:02}", title="Printer", status="solved") for number in range(12))
        tickets.session.commit()
        page.keyboard.press("/")
        page.fill("#text", "printer")
        page.get_by_role("button", name="Show more").press("Enter")
        expect(locate_hit_ids(page)).to_have_count(12)
        expect(page.locator("#hits h3 a").nth(10)).to_be_focused()
        expect(page.locator("#more")).to_be_hidden()
