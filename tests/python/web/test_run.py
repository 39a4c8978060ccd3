import re

import pytest
from playwright.sync_api import expect

from . import fleet
from .parts import confirm, dialog, entries, expect_phase, press, region, state

pytestmark = pytest.mark.cluster


def test_the_timeline_shows_where_an_attempt_fell_and_where_the_next_resumed(page, visit_run):
    visit_run("story")
    expect(entries(page).last).to_contain_text("Attempt 2 ended: Stopped")
    assert entries(page).count() < fleet.STORY_STEPS, "rows out of sight are in the document"

    first, second = page.get_by_role("list", name="Attempts").get_by_role("button").all()
    expect(first).to_contain_text("Error after polish")
    expect(second).to_contain_text("Resumed from checkpoint 2")
    fell, replayed = first.locator(".worked").bounding_box(), second.locator(".replayed").bounding_box()
    assert fell["x"] < replayed["x"]
    assert replayed["width"] == pytest.approx(fell["width"] / (fleet.STORY_STEPS + 4), abs=0.5)
    assert replayed["x"] + replayed["width"] == pytest.approx(fell["x"] + fell["width"], abs=0.5)

    first.click()
    selected = page.get_by_role("option", selected=True)
    expect(selected).to_contain_text("Attempt 1 ended: Error")
    expect(page.locator(".detail")).to_contain_text("the disk is full")
    page.keyboard.press("ArrowDown")
    expect(selected).to_contain_text("Attempt 2 resumed from checkpoint 2")
    page.keyboard.press("Home")
    expect(selected).to_contain_text("Attempt 1 started")

    page.get_by_label("Find in the timeline").fill("read/17")
    expect(entries(page)).to_contain_text(["Step read/17"])
    expect(entries(page)).to_have_count(1)
    page.get_by_label("Find in the timeline").clear()
    press(page, "Key events")
    expect(entries(page).filter(has_text="Asked for approval")).to_be_visible()
    expect(entries(page).filter(has_text="Step ")).to_have_count(0)


def test_gauges_show_what_is_spent_of_each_budget(page, visit_run):
    visit_run("story")
    expect(page.get_by_role("meter", name="Failures")).to_have_attribute("aria-valuetext", "1 of 4")
    expect(page.get_by_role("meter", name="Active time")).to_have_attribute("aria-valuemax", "5400")
    tokens = page.get_by_role("meter", name="tokens")
    expect(tokens).to_have_attribute("aria-valuetext", "800 of 1,000")
    filled = tokens.locator("span").bounding_box()["width"] / tokens.bounding_box()["width"]
    assert filled == pytest.approx(0.8, abs=0.01)


def test_any_checkpoint_shows_its_state_and_its_diff(page, visit_run):
    visit_run("story")
    expect(state(page).locator("pre")).to_contain_text('"stage": "drafted"')
    expect(region(page, "Entry")).to_be_hidden()
    press(state(page), "Diff")
    expect(state(page).get_by_role("deletion")).to_contain_text(['"planned"'])
    expect(state(page).get_by_role("insertion")).to_contain_text(['"drafted"'])

    page.get_by_label("Find in the timeline").fill("Checkpoint 1")
    entries(page).click()
    expect(state(page).get_by_role("insertion")).to_contain_text(['"planned"'])
    expect(state(page).get_by_role("deletion")).to_have_count(0)
    press(state(page), "State")
    expect(state(page).locator("pre")).to_have_text(re.compile(r'^\{\s*"stage": "planned"'))
    state(page).get_by_role("spinbutton", name="Checkpoint", exact=True).fill("9")
    expect(state(page)).to_contain_text("There is no such checkpoint")


def test_a_rewind_first_lists_the_effects_that_it_crosses(page, visit_run, ns):
    visit_run("undo")
    press(page, "Rewind")
    expect(dialog(page)).to_contain_text("This crosses no effect")
    dialog(page).get_by_label("Checkpoint").fill("1")
    expect(dialog(page)).to_contain_text("This crosses 1 effect.")
    expect(dialog(page).get_by_role("listitem")).to_contain_text(["pay/17"])
    confirm(page, "Rewind", "undo: rewound")

    expect_phase(page, "Succeeded")
    assert ns.status("undo")["outputs"] == {"paid": False}
    expect(entries(page).filter(has_text="Attempt 2 resumed from checkpoint 1")).to_be_visible()
    expect(entries(page).filter(has_text="Checkpoint 2")).to_contain_text("rewound")


def test_a_run_is_suspended_resumed_and_signalled(page, visit_run, ns):
    visit_run("hook")
    # The second half of a double click comes once the first has turned the button into Resume.
    page.get_by_role("button", name="Suspend").click()
    expect_phase(page, "Suspended")
    page.get_by_role("button", name="Resume").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    expect(region(page, "Status")).to_contain_text("spec.suspend")
    assert ns.get("agentrun", "hook")["metadata"]["generation"] == 2
    press(page, "Resume")
    expect_phase(page, "Waiting")
    press(page, "Signal")
    dialog(page).get_by_label("Value for the agent").fill('{"build": 7}')
    confirm(page, "Send signal", "hook: signal sent")
    assert ns.wait_for_phase("hook", "Succeeded")["outputs"]["value"] == {"build": 7}


def test_a_decision_is_refused_if_the_run_moved_on_after_the_person_looked(page, visit_run, ns):
    visit_run("spare")
    press(page, "Send a signal")
    dialog(page).get_by_label("Key").fill("first")
    confirm(page, "Send signal", "spare: signal sent")
    expect(entries(page).filter(has_text="first")).to_have_count(1)

    press(page, "Cancel")
    ns.decide("spare", "Signal", ns.status("spare")["decisionToken"], key="second")
    expect(page.locator(".entry").filter(has_text="second")).to_have_count(1)  # Behind the dialog.
    press(dialog(page), "Cancel the run")
    expect(dialog(page).get_by_role("alert")).to_contain_text("Refused. Someone else has decided")

    press(dialog(page), "Close")
    press(page, "Cancel")
    confirm(page, "Cancel the run", "spare: cancelled")
    expect_phase(page, "Cancelled")


def test_a_spent_budget_offers_to_be_raised_and_no_retry(page, visit, ns):
    visit()
    group = page.get_by_role("article", name="Out of time or usage")
    expect(group.get_by_role("button")).to_have_text(["Raise the budget"])
    group.get_by_role("link").click()
    expect_phase(page, "Escalated")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)

    press(page, "Raise the budget")
    dialog(page).get_by_label("tokens").fill("120")
    press(dialog(page), "Raise the budget")
    expect(dialog(page).get_by_role("alert")).to_contain_text("above the 150 spent")
    dialog(page).get_by_label("tokens").fill("500")
    confirm(page, "Raise the budget", "spender: budget raised")
    expect_phase(page, "Succeeded")


def test_the_comment_on_a_cancel_shows_although_the_run_never_started(page, visit_run):
    visit_run("doomed")
    press(page, "Cancel")
    dialog(page).get_by_label("Comment").fill("ordered twice")
    confirm(page, "Cancel the run", "doomed: cancelled")
    expect(region(page, "Status")).to_contain_text("ordered twice")


def test_no_message_tells_a_person_with_buttons_to_type_a_command(page, visit, visit_run):
    for name in ("story", "hostile", "homeless"):
        visit_run(name)
        expect(region(page, "Status")).to_be_visible()
        assert not re.search("kubectl|AgentRunDecision", page.get_by_role("main").inner_text())
    visit("/runs")
    expect(page.get_by_role("row").filter(has_text="story")).to_contain_text("AwaitingApproval")
    assert "kubectl" not in page.get_by_role("main").inner_text()


def test_a_run_that_does_not_exist_says_so(page, visit_run, ns):
    visit_run("nobody")
    expect(page.get_by_text(f"There is no run nobody in {ns.name}")).to_be_visible()
