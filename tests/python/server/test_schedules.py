"""Schedules through the server: who may see, trigger and suspend them, and their page."""

import json
import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from schedules.crons import cron, idle_run
from support import cluster
from web.parts import confirm, dialog, expect_refusal, press

from .browsing import logged_in
from .deployment import binding
from .description import OPERATIONS
from .scene import RBAC

pytestmark = pytest.mark.cluster

ON_SCHEDULES = {f"cron-{verb}": verb for verb in ("get", "list", "patch")}


@pytest.fixture(scope="module", autouse=True)
def schedules(site, red):
    """With a group for each verb on them, which has that alone."""
    for group, verb in ON_SCHEDULES.items():
        rule = {"apiGroups": ["agentrun.dev"], "resources": ["cronagentruns"], "verbs": [verb]}
        role = {"apiVersion": RBAC, "kind": "Role", "metadata": {"name": group}, "rules": [rule]}
        red.apply(role, binding(group, f"oidc:{group}", "Group", "Role"))
    red.apply(
        cron("digest", run=idle_run(), concurrencyPolicy="Forbid", timeZone="Europe/Berlin"),
        cron("spare", run=idle_run()),
        cron("never", "0 0 30 2 *"),
        cron("late", run=idle_run()),
    )
    yield
    red.kubectl("delete", "cronagentruns", "--all", "--cascade=foreground")


def read(namespace, name):
    return cluster.read(f"/apis/{cluster.API_VERSION}/namespaces/{namespace.name}/cronagentruns/{name}")


def test_each_person_is_shown_their_own_schedules_and_what_they_may_do(site, red):
    def listed(name, **claims):
        found = site.person(name, **claims).get("/api/schedules").json()["schedules"]
        return {it["name"]: it["verbs"] for it in found}

    assert listed("red")["digest"] == ["trigger", "suspend"]
    assert listed("red-viewer")["digest"] == []
    assert listed("anyone", groups=["cron-list", "cron-patch"])["digest"] == ["suspend"]
    assert listed("blue") == listed("anyone", groups=["list", "cron-get"]) == {}


@pytest.mark.parametrize(
    ("action", "body", "done"), [("trigger", {}, 201), ("suspend", {"suspend": True}, 200)]
)
def test_a_change_needs_the_verbs_that_its_description_names(site, red, action, body, done):
    operation = OPERATIONS["POST", f"/api/schedules/{{namespace}}/{{name}}/{action}"]
    needed = {*operation["x-verbs"], *(f"cron-{verb}" for verb in operation["x-schedule-verbs"])}

    def status(groups, name="spare"):
        person = site.person("anyone", groups=list(groups))
        return person.post(f"/api/schedules/{red.name}/{name}/{action}", json=body).status_code

    assert {status({"get", "create", "patch", *ON_SCHEDULES} - {verb}) for verb in needed} == {403}
    assert (status(needed), status(needed, "absent")) == (done, 404)


def test_the_page_shows_ticks_and_runs_and_triggers_and_suspends(site, red):
    # As after an outage of two days, in which the daily schedule had two ticks.
    settled = cluster.until("the operator", lambda: read(red, "late").get("status", {}).get("settled"))
    until = datetime.fromisoformat(settled["until"]) - timedelta(days=2)
    patch = json.dumps({"status": {"settled": {"until": until.isoformat()}}})
    red.kubectl("patch", "cronagentrun", "late", "--subresource=status", "--type=merge", "--patch", patch)
    red.apply(binding("agentrun-submitter", "oidc:pat@example.com"))

    with logged_in("pat@example.com", f"{site.url}/#/schedules") as page:
        expect(page.get_by_role("article").first).to_contain_text("InvalidSchedule")
        late = page.get_by_role("article", name="late")
        expect(late).to_contain_text("1 tick missed")
        expect(late).to_contain_text(re.compile(r"Last tick\d+h ago"))

        digest = page.get_by_role("article", name="digest")
        expect(digest).to_contain_text("in Europe/Berlin")
        expect(digest).to_contain_text(re.compile(r"Next tickin \d+h"))
        press(digest, "Run now")
        confirm(page, "Run now", "created digest-manual-")
        expect(digest.get_by_role("listitem")).to_contain_text(["Suspended"])
        press(digest, "Run now")
        press(dialog(page), "Run now")
        expect_refusal(page, "has not finished")
        dialog(page).get_by_label("despite the policy Forbid").check()
        press(dialog(page), "Run now")
        expect(digest.get_by_role("listitem")).to_have_count(2)

        press(digest, "Suspend")
        expect(digest).to_contain_text("Next ticknone")
        assert read(red, "digest")["spec"]["suspend"] is True
        press(digest, "Resume")
        expect(digest.get_by_role("button", name="Suspend")).to_be_visible()
        assert read(red, "digest")["spec"]["suspend"] is False

        page.set_viewport_size({"width": 380, "height": 800})
        for part in ("html", "main"):
            assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth")
        digest.get_by_role("link").first.click()
        expect(page.get_by_role("region", name="Related runs").get_by_role("link")).to_have_text("digest")
