"""What a person is not shown: sensitive text until they ask, and a journal that they may not read."""

import json

import pytest
from playwright.sync_api import expect

from . import viewer
from .parts import confirm, dialog, entries, expect_phase, press, state

pytestmark = pytest.mark.cluster


def test_sensitive_text_is_not_on_the_page_until_it_is_asked_for(page, visit_run):
    visit_run("secret")
    expect(state(page)).to_contain_text("The state is hidden")
    press(page, "Review")
    expect(dialog(page)).to_contain_text("marked this text as sensitive")
    expect(dialog(page).get_by_role("button", name="Approve")).to_be_disabled()
    assert "patient 7" not in page.content()
    assert "measles" not in page.content()

    press(dialog(page), "Reveal")
    expect(dialog(page)).to_contain_text("Share the file of patient 7")
    confirm(page, "Reject", "secret: rejected")

    press(state(page), "Reveal")
    expect(state(page)).to_contain_text("measles")
    press(page, "Hide")
    expect(state(page)).to_contain_text("The state is hidden")
    assert "measles" not in page.content()
    expect_phase(page, "Failed")


@pytest.fixture
def approver(ns, tmp_path, monkeypatch):
    """The view of an account that has the chart's approver role, and so cannot read the store's Secret."""
    # The plugin falls back on the person's own keys, and must not go looking for real ones.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "unknown-to-the-store")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "unknown-to-the-store")
    ns.kubectl("create", "serviceaccount", "approver")
    ns.kubectl(
        *("create", "rolebinding", "approver", "--clusterrole", "agentrun-approver"),
        *("--serviceaccount", f"{ns.name}:approver"),
    )
    config = json.loads(ns.kubectl("config", "view", "--minify", "--flatten", "--output", "json"))
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "approver").strip()}
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(config))
    with viewer.view("--namespace", ns.name, "--kubeconfig", str(path)) as served:
        yield served


def test_a_person_without_the_bucket_is_told_so_and_cannot_approve_an_excerpt(page, visit_run, ns, approver):
    visit_run("cheque", at=approver)
    expect(page.get_by_text("The timeline and the state need the bucket")).to_be_visible()
    expect(page.get_by_role("list", name="Attempts")).to_contain_text("Stopped")
    expect(page.get_by_role("meter", name="Failures")).to_be_visible()
    expect(entries(page)).to_have_count(0)

    press(page, "Rewind")
    expect(dialog(page)).to_contain_text("cannot be listed")
    expect(dialog(page).get_by_role("button", name="Rewind")).to_be_disabled()
    dialog(page).get_by_label("Rewind without seeing them").check()
    press(dialog(page), "Rewind")
    expect(dialog(page).get_by_role("alert")).to_contain_text("rewind")  # The verb that the role lacks.
    press(dialog(page), "Close")

    press(page, "Review")
    expect(dialog(page)).to_contain_text("You are not seeing the whole request")
    expect(dialog(page)).to_contain_text("Refund 42 EUR")
    expect(dialog(page).get_by_role("button", name="Approve")).to_be_disabled()
    confirm(page, "Reject", "cheque: rejected")
    by = ns.wait_for_phase("cheque", "Succeeded")["outputs"]["by"]
    assert by == f"system:serviceaccount:{ns.name}:approver"
