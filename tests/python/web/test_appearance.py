import re

import pytest
from playwright.sync_api import expect

from .fleet import MARKUP
from .parts import entries, press, state

pytestmark = pytest.mark.cluster


def test_markup_from_an_agent_stays_text_on_every_page(page, visit):
    def expect_only_text(*places):
        for place in places:
            expect(place).to_contain_text(MARKUP)
        expect(page.get_by_role("main").locator("img, b:text-is('bold')")).to_have_count(0)
        assert "\u202e" not in page.content()

    visit()
    group = page.get_by_role("article", name="The agent reported errors")
    expect_only_text(group.get_by_role("blockquote"), group.get_by_role("listitem"))

    page.get_by_role("link", name=re.compile("^Runs")).click()
    row = page.get_by_role("row").filter(has_text="hostile")
    expect_only_text(row.locator(".cell-reason"), row.locator(".cell-step"))
    # The operator has replaced it in the status. In the journal it is as the agent wrote it.
    expect(row.locator(".cell-step")).to_contain_text("\ufffd")

    row.get_by_role("link").click()
    page.get_by_role("button", name="Attempt 1").click()
    expect(entries(page).filter(has_text="Checkpoint 1")).to_contain_text("[U+202E][U+200D][U+3164][U+FE0F]")
    expect_only_text(
        page.get_by_role("region", name="Status"),
        entries(page).filter(has_text="Checkpoint 1"),
        page.locator(".detail pre").last,
    )
    press(page, "Close the entry")
    expect_only_text(state(page).locator("pre"))


def is_dark(page):
    colours = page.evaluate(
        "['backgroundColor', 'color'].map((name) => getComputedStyle(document.body)[name])"
    )
    background, text = (sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in colours)
    assert abs(background - text) > 150
    return background < text


def test_the_theme_follows_the_system_until_it_is_toggled(page, visit):
    visit()
    assert not is_dark(page)
    page.emulate_media(color_scheme="dark")
    assert is_dark(page)

    press(page, "Use the light theme")
    page.reload()
    assert not is_dark(page)

    press(page, "Use the dark theme")
    assert is_dark(page)
    page.emulate_media(color_scheme="light")
    assert not is_dark(page)


def test_no_page_is_wider_than_a_narrow_window(page, visit, ns):
    usual = page.viewport_size
    page.set_viewport_size({"width": 380, "height": 800})
    try:
        pages = {
            "/": ".group",
            "/runs": "[role=cell]",
            "/past": "[role=cell]",
            f"/runs/{ns.name}/hostile": ".source",
        }
        pages |= {
            f"/runs/{ns.name}/hostile?view={tab}": "[role=tabpanel] .card" for tab in ("files", "events")
        }
        for fragment, content in pages.items():
            visit(fragment)
            expect(page.locator(content).first).to_be_visible()
            for part in ("html", "main"):
                assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth"), fragment
    finally:
        page.set_viewport_size(usual)
