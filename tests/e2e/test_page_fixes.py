"""Distinct fixes, duplicates, cleaned text and open matches on the page, in Chromium."""

from playwright.sync_api import expect

from tests.support.page import locate_hit_ids, paste_clipboard
from tests.support.samples import make_ticket
from tests.support.web_server import run_server

REINSTALL, RENEW = "Reinstalled the client.", "Renewed the expired certificate."
MAIL = "Dear Support,\n\nVPN tunnel drops.\n\nBest regards,\nSample Sender\nAccounting"


def test_fixes_are_grouped_and_explained(engine, tickets, open_page):
    tickets.save_all(
        [
            *(make_ticket(f"V-{index}", "VPN tunnel drops", resolution=REINSTALL) for index in (1, 2, 3)),
            make_ticket(
                "V-4",
                "RE: FW:",
                description=MAIL,
                resolution=RENEW,
                attributes={"resolution_internal": True},
            ),
            make_ticket("V-5", "VPN tunnel drops", resolution="Duplicate of V-4"),
            make_ticket("I-1", "Intranet unreachable", status="open"),
        ]
    )
    tickets.session.commit()
    with run_server(engine) as base_url:
        page = open_page(base_url)
        page.fill("#text", MAIL)
        expect(page.locator(".searched-text bdi")).to_have_text("VPN tunnel drops")
        expect(page.locator("#hits .hit")).to_have_count(2)
        reinstall_hit, renew_hit = (page.locator("#hits .hit", has_text=fix) for fix in (REINSTALL, RENEW))
        expect(page.locator(".fix-overview li", has_text=REINSTALL)).to_contain_text("3 tickets")
        reinstall_hit.get_by_text("This fix solved 3 tickets").click()
        expect(reinstall_hit.locator(".same-fix a")).to_have_text(["V-1", "V-2", "V-3"])
        expect(renew_hit.locator("h3")).to_have_text("VPN tunnel drops")
        expect(renew_hit.locator(".tag")).to_have_text("Internal")

        page.select_option("[name=show]", "tickets")
        expect(locate_hit_ids(page)).to_have_count(5)
        page.locator("[data-id=V-5] h3 a").click()
        expect(page.locator("#reader .original .text")).to_have_text(RENEW)
        page.keyboard.press("c")
        expect(page.locator("#toast")).to_contain_text("internal note")
        page.keyboard.press("Escape")
        assert paste_clipboard(page) == RENEW

        page.fill("#text", "intranet unreachable")
        expect(page.locator("#summary .notice.info li")).to_have_text(["I-1 Intranet unreachable"])
