import json

import pytest
from playwright.sync_api import expect
from support import cluster

from . import fleet, viewer
from .parts import confirm, dialog, press

pytestmark = pytest.mark.cluster


def test_an_outage_is_one_group_whose_retry_spares_a_run_decided_meanwhile(page, visit, ns):
    visit()
    outage = page.get_by_role("article", name="A provider was unavailable")
    expect(outage.get_by_role("link")).to_have_count(3)
    expect(outage.get_by_role("blockquote")).to_have_count(1)
    expect(outage.get_by_role("blockquote")).to_contain_text("the model answered 503")
    expect(page.get_by_role("article", name="The agent reported errors").get_by_role("link")).to_have_text(
        ["hostile"]
    )

    press(outage, "Retry all 3")
    ns.decide("report-2", "Signal", ns.status("report-2")["decisionToken"], key="moves-the-token-on")
    press(dialog(page), "Retry 3 runs")

    expect(dialog(page)).to_contain_text("2 of 3 retried, 1 refused")
    expect(dialog(page).get_by_role("listitem")).to_contain_text(["report-2Someone else has decided"])
    press(dialog(page), "Close")
    expect(outage.get_by_role("link")).to_have_text(["report-2"])
    for name in ("report-1", "report-3"):
        ns.wait_for_phase(name, "Succeeded")

    press(outage, "Retry")
    confirm(page, "Retry", "report-2: retried")
    expect(outage).to_have_count(0)


def test_an_approval_shows_its_whole_text_and_the_answer_reaches_the_agent(page, visit, ns):
    visit()
    group = page.get_by_role("article", name="approval refund")
    expect(group).to_contain_text("Refund 42 EUR")
    expect(group).not_to_contain_text("close the account")

    press(group, "Review")
    expect(dialog(page).locator("pre")).to_have_text(
        [fleet.LONG_SUBJECT, f"{fleet.MARKUP} to account \ufffd4321"]
    )
    dialog(page).get_by_label("Value for the agent").fill("fifty")
    press(dialog(page), "Approve")
    expect(dialog(page).get_by_role("alert")).to_contain_text("not JSON")

    dialog(page).get_by_label("Value for the agent").fill('{"wei":12345678901234567891}')
    press(dialog(page), "Approve")
    expect(dialog(page).get_by_role("alert")).to_contain_text("12345678901234567891")

    beyond_a_double = 2**53 + 1
    dialog(page).get_by_label("Value for the agent").fill(json.dumps({"limit": beyond_a_double}))
    dialog(page).get_by_label("Comment").fill("once only")
    confirm(page, "Approve", "refund: approved")

    expect(group).to_have_count(0)
    answer = ns.wait_for_phase("refund", "Succeeded")["outputs"]
    assert answer["approved"] is True
    assert answer["value"] == {"limit": beyond_a_double}
    assert (answer["by"], answer["comment"]) == (cluster.administrator(), "once only")


def test_a_run_that_is_stuck_on_a_missing_store_is_in_the_inbox(page, visit):
    visit()
    group = page.get_by_role("article", name="Stuck on StoreNotFound")
    expect(group.get_by_role("link", name="homeless")).to_be_visible()
    expect(group.get_by_role("blockquote").first).to_contain_text("absent")
    expect(group).not_to_contain_text("parked")


def test_a_view_of_all_namespaces_names_its_selector_and_each_namespace(page, visit, ns):
    with viewer.view("--all-namespaces", "--selector", "desk=news") as narrowed:
        visit(at=narrowed)
        expect(page.get_by_role("banner")).to_contain_text("all namespaces · desk=news")
        expect(page.get_by_role("listitem").filter(has_text=ns.name)).to_contain_text("Publish the report")


def test_an_effect_in_doubt_is_resolved_with_its_result(page, visit, ns):
    visit()
    press(page.get_by_role("article", name="An effect may or may not have happened"), "Resolve")
    expect(dialog(page)).to_contain_text("mail/17")
    dialog(page).get_by_label("Its result").fill('"message-9"')
    confirm(page, "It happened", "mail: marked as applied")
    assert ns.wait_for_phase("mail", "Succeeded")["outputs"] == {"result": "message-9"}
