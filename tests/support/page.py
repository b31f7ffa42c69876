"""Helpers for tests that drive the page."""

from playwright.sync_api import expect


def locate_hit_ids(page):
    return page.locator("#hits .id")


def paste_clipboard(page):
    """Paste into the query field, and return its value."""
    page.keyboard.press("/")
    expect(page.locator("#text")).to_be_focused()
    page.keyboard.press("ControlOrMeta+v")
    return page.input_value("#text")
