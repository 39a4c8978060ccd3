import re

import pytest
from playwright.sync_api import expect
from support.runs import empty_namespaces, shell_run

from . import fleet, viewer
from .parts import press

pytestmark = pytest.mark.cluster


def names(page):
    return page.get_by_role("table").get_by_role("link")


def total(page):
    return page.locator(".total")


def test_filters_narrow_the_list_and_outlast_a_reload(page, visit):
    visit("/runs")
    page.get_by_role("button", name=re.compile("^Suspended")).click()
    expect(total(page)).to_contain_text(f"{fleet.PARKED} of ")
    page.get_by_label("Labels").fill("team=blue")
    expect(total(page)).to_contain_text(f"{fleet.PARKED // 3} of ")
    page.get_by_label("Search").fill("PARKED-1")
    expect(names(page)).to_have_text(["parked-12", "parked-15", "parked-18"])

    page.reload()
    expect(names(page)).to_have_text(["parked-12", "parked-15", "parked-18"])
    expect(page.get_by_label("Labels")).to_have_value("team=blue")

    page.get_by_label("Reason").select_option("FailureBudgetExhausted")
    press(page, "Clear the filters")
    page.get_by_label("Reason").select_option("FailureBudgetExhausted")
    expect(names(page)).to_have_text(["hostile"])


def test_a_run_is_found_by_its_run_id(page, visit, ns):
    visit(f"/runs?text={ns.get('agentrun', 'homeless')['spec']['runId']}")
    expect(names(page)).to_have_text(["homeless"])


def test_labels_are_selected_as_kubectl_selects_them(page, visit, ns):
    visit("/runs")
    for selector in ("team", "!team", "team!=red", "team in (red, green)", "team notin (red),team"):
        found = ns.kubectl("get", "agentruns", "--selector", selector, "--output", "name").split()
        page.get_by_label("Labels").fill(selector)
        expect(total(page)).to_have_text(re.compile(f"^{len(found)} of "))
    page.get_by_label("Labels").fill("team in (")
    expect(page.get_by_text("That is not a label selector")).to_be_visible()


def test_all_namespaces_can_be_narrowed_to_one(page, visit, ns):
    with (
        empty_namespaces(ns.name.replace("web", "web-other")) as [other],
        viewer.view("--all-namespaces") as everything,
    ):
        other.apply(fleet.parked("parked-59"))
        visit("/runs?text=parked-59", at=everything)
        rows = page.get_by_role("row")
        expect(rows.filter(has_text=ns.name)).to_have_count(1)
        page.get_by_label("Namespace").select_option(other.name)
        expect(rows.filter(has_text=ns.name)).to_have_count(0)
        expect(rows.filter(has_text=other.name)).to_have_count(1)


def test_a_change_arrives_without_disturbing_focus_scroll_or_typed_text(page, visit, ns):
    visit("/runs?sort=name")
    search = page.get_by_label("Search")
    search.press_sequentially("park")
    expect(total(page)).to_contain_text(f"{fleet.PARKED} of ")
    page.get_by_role("rowgroup").evaluate("box => box.scrollTo(0, 1500)")
    in_sight = page.get_by_role("link", name="parked-33")
    place = in_sight.bounding_box()
    assert names(page).count() < fleet.PARKED, "rows out of sight are in the document"

    ns.apply(shell_run("a-parked-newcomer", suspend=True))
    expect(total(page)).to_contain_text(f"{fleet.PARKED + 1} of ")
    expect(search).to_be_focused()
    expect(search).to_have_value("park")
    assert in_sight.bounding_box() == place

    in_sight.focus()
    ns.kubectl("delete", "agentrun", "a-parked-newcomer")
    expect(total(page)).to_contain_text(f"{fleet.PARKED} of ")
    expect(in_sight).to_be_focused()
    assert in_sight.bounding_box() == place


def test_the_keyboard_reaches_a_run_that_is_out_of_sight(page, visit):
    visit("/runs?sort=name")
    expect(names(page).first).to_be_visible()
    page.keyboard.type("/parked")
    for key in ("ArrowDown", "End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"parked-{fleet.PARKED - 2}")


def test_the_list_stays_and_says_so_when_the_plugin_has_gone(page, visit, ns):
    with viewer.view("--namespace", ns.name) as short_lived:
        visit("/runs?text=story", at=short_lived)
        expect(names(page)).to_have_text(["story"])
    expect(page.get_by_text("What you see may be out of date")).to_be_visible()
    expect(names(page)).to_have_text(["story"])
