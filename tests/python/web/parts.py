"""Finds things on a page by their roles and names, as a person would."""

from playwright.sync_api import expect


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def dialog(page):
    return page.get_by_role("dialog")


def confirm(page, button, outcome):
    press(dialog(page), button)
    expect(page.get_by_role("status").filter(has_text=outcome)).to_be_visible()
    expect(dialog(page)).to_have_count(0)


def entries(page):
    return page.get_by_role("listbox", name="Timeline").get_by_role("option")


def state(page):
    return page.get_by_role("region", name="State")


def expect_phase(page, phase):
    expect(page.get_by_role("main").locator(".badge")).to_have_text(phase)


def expect_refusal(page, text):
    expect(dialog(page).get_by_role("alert")).to_contain_text(text)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def part(within, name):
    """One text of an entry or a request, such as its input."""
    return within.get_by_role("group", name=name, exact=True).locator("pre")


def open_entry(page, text):
    entries(page).filter(has_text=text).last.click()
    return region(page, "Entry")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel")


def unfold(page, name):
    region(page, "Details").get_by_text(name, exact=True).click()
    return region(page, "Details").locator("details").filter(has_text=name)


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path().read_bytes()
