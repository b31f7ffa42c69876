"""The embedded panel, inside the example application, in Chromium."""

import importlib

import pytest
import uvicorn
from playwright.sync_api import expect

from tests.support.samples import ROOT, make_ticket
from tests.support.web_server import SEARCH_TOKEN, WRITE_TOKEN, run_in_thread, run_server
from ticketsearch.web import server
from ticketsearch.web.access import AccessPolicy

COMMAND = "ip link set tun0 mtu 1300"


@pytest.fixture
def urls(engine, tickets, monkeypatch):
    """Yield the URLs of the example application and of ticketsearch, which are different sites."""
    tickets.save(make_ticket("V-1", "VPN drops", resolution=COMMAND))
    tickets.save(make_ticket("P-1", "Printer offline", resolution="Give it a fixed address."))
    tickets.session.commit()
    monkeypatch.syspath_prepend(ROOT / "examples")
    with server.create_listener("127.0.0.1", 0) as listener:
        helpdesk_url = server.get_base_url(listener)
        with run_server(
            engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN, frame_origins=[helpdesk_url])
        ) as base_url:
            base_url = base_url.replace("127.0.0.1", "tickets.test")
            app = importlib.import_module("helpdesk_page").create_app(base_url)
            with run_in_thread(uvicorn.Server(uvicorn.Config(app, log_config=None)), listener):
                yield helpdesk_url, base_url


def test_panel_follows_typed_text_and_then_the_stored_case(urls, open_page, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_SEARCH_TOKEN", SEARCH_TOKEN)
    page = open_page(*urls)
    panel, problem = page.frame_locator("iframe"), page.get_by_label("Problem")
    problem.fill("printer offline")
    expect(panel.locator("#hits .id")).to_have_text(["P-1"])
    problem.fill("VPN drops")
    expect(panel.locator("#hits .id")).to_have_text(["V-1"])
    expect(panel.get_by_role("link", name="VPN drops")).to_have_attribute("href", "./#ticket=V-1")

    page.get_by_role("button", name="Open case").click()
    expect(page.get_by_role("heading", name="CASE-1")).to_be_visible()
    expect(panel.locator("#hits .id")).to_have_text(["V-1"])
    panel.get_by_role("button", name="Copy solution").click()
    expect(panel.locator("#toast")).to_have_text("Solution copied.")
    page.goto(urls[0])
    problem.press("ControlOrMeta+v")
    expect(problem).to_have_value(COMMAND)


def test_panel_asks_for_a_token_and_refuses_an_unlisted_parent(urls, open_page, browser):
    page = open_page(*urls)
    panel = page.frame_locator("iframe")
    page.get_by_label("Problem").fill("printer offline")
    panel.get_by_label("Token").fill("wrong")
    panel.get_by_label("Token").press("Enter")
    expect(panel.get_by_role("alert")).to_have_text("That token is not valid.")
    panel.get_by_label("Token").fill(SEARCH_TOKEN)
    panel.get_by_label("Token").press("Enter")
    expect(panel.locator("#hits .id")).to_have_text(["P-1"])

    with browser.new_context() as context:
        unlisted_page = context.new_page()
        with unlisted_page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            unlisted_page.goto(urls[0].replace("127.0.0.1", "tickets.test"))
        expect(unlisted_page.frame_locator("iframe").locator("#hits")).to_have_count(0)
