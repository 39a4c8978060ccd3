"""Forks, children and messages through the server, and the rights that they take."""

import pytest
from playwright.sync_api import expect
from support import cluster
from support.runs import shell_run, side_by_side
from web.parts import confirm, dialog, part, press, region

from .browsing import logged_in
from .deployment import binding
from .scene import RBAC, VERBS

pytestmark = pytest.mark.cluster

DRAFTS = """
echo 1 | agentrun checkpoint planned
agentrun step pay --effect once -- echo "paid by $MODEL"
agentrun complete "{\\"model\\": \\"$MODEL\\"}"
"""
DELEGATES = """
if [ "$(agentrun input)" = 1 ]; then agentrun step work --usage tokens=7 -- true; exit; fi
agentrun spawn part --input 1
agentrun join part
agentrun receive chat 1 --reply Ready
agentrun receive chat 2 --reply Noted
"""


@pytest.fixture(scope="module", autouse=True)
def runs(site, red):
    drafts = [shell_run(name, DRAFTS, runId=name) for name in ("draft", "lost")]
    for draft in drafts:
        draft["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "MODEL", "value": "small"}]
    red.apply(*drafts, shell_run("lead", DELEGATES, children={}))
    side_by_side(lambda name: red.wait_for_phase(name, "Succeeded"), ["draft", "lost"])
    person = site.person("red")
    cluster.until(
        "the wait for a message",
        lambda: person.get(f"/api/runs/{red.name}/lead").json().get("status", {}).get("messages"),
    )


def test_a_fork_needs_inspect_on_the_whole_namespace_by_either_route(site, red):
    rule = {"apiGroups": ["agentrun.dev"], "resources": ["agentruns"], "verbs": ["inspect"]}
    rule["resourceNames"] = ["draft", "copy"]
    role = {"apiVersion": RBAC, "kind": "Role", "metadata": {"name": "inspect-some"}, "rules": [rule]}
    red.apply(role, binding("inspect-some", "oidc:inspect-some", "Group", "Role"))
    source, fork = f"/api/runs/{red.name}/draft", {"checkpoint": 1, "name": "copy"}
    manifest = shell_run("copy", DRAFTS, forkFrom={"runId": "draft", "checkpoint": 1})

    for groups in ({*VERBS, "inspect-some"} - {"inspect"}, {*VERBS} - {"create"}):
        person = site.person("anyone", groups=list(groups))
        assert person.get(f"{source}/fork/1").json()["effects"][0]["key"] == "pay"
        assert "fork" not in person.get(f"{source}/overview").json()["verbs"]
        assert person.post(f"{source}/fork", json=fork).status_code == 403
        assert person.post(f"/api/runs/{red.name}", json=manifest).status_code == 403

    person = site.person("anyone", groups=["get", "create", "inspect"])
    assert "fork" in person.get(f"{source}/overview").json()["verbs"]
    first, again = (person.post(f"{source}/fork", json=fork) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["metadata"]["annotations"]["agentrun.dev/submitted-by"] == "oidc:anyone"
    assert person.post(f"{source}/fork", json={**fork, "input": 2}).status_code == 409
    assert red.wait_for_phase("copy", "Succeeded")["outputs"] == {"model": "small"}


def test_sending_needs_signal_and_reading_the_conversation_needs_inspect(site, red):
    lead = f"/api/runs/{red.name}/lead"
    message = {"action": "Signal", "request": "message", "key": "chat", "value": "Hello", "id": "one"}
    reader = site.person("anyone", groups=list({*VERBS} - {"signal"}))
    sender = site.person("anyone", groups=["signal"])

    assert reader.post(f"{lead}/decisions", json=message).status_code == 403
    assert sender.get(f"{lead}/messages").status_code == 403
    assert [it["subject"] for it in sender.get(f"{lead}/requests").json()["requests"]] == ["Ready"]
    for _ in range(2):
        assert sender.post(f"{lead}/decisions", json=message).json()["phase"] == "Applied"

    def said():
        return [(it.get("by"), it["json"]) for it in reader.get(f"{lead}/messages").json()["messages"]]

    cluster.until("the reply", lambda: len(said()) > 2)
    assert said() == [(None, '"Ready"'), ("oidc:anyone", '"Hello"'), (None, '"Noted"')]


def test_a_viewer_gets_the_tree_and_each_childs_parent(site, red):
    viewer = site.person("red-viewer")
    tree = viewer.get(f"/api/runs/{red.name}/lead/tree").json()
    [child] = tree["children"]
    assert (tree["total"], child["key"], child["usage"]) == ({"tokens": 7}, "part", {"tokens": 7})
    overview = viewer.get(f"/api/runs/{red.name}/{child['name']}/overview").json()
    assert overview["parent"] == {"name": "lead", "key": "part"}
    rows = viewer.get("/api/runs").json()["runs"]
    assert {row["name"]: row["parent"] for row in rows if row["parent"]} == {child["name"]: "lead"}


def test_a_person_forks_with_another_model_and_compares_also_after_the_source_is_deleted(site, red):
    red.apply(binding("agentrun-submitter", "oidc:fay@example.com"))
    with logged_in("fay@example.com", f"{site.url}/#/runs/{red.name}/lost") as page:
        press(page, "Fork")
        expect(dialog(page).get_by_role("listitem")).to_contain_text(["pay"])
        dialog(page).get_by_label("Variables").fill("large")
        press(dialog(page), "Fork")
        expect(dialog(page).get_by_role("alert")).to_contain_text("not NAME=VALUE")
        dialog(page).get_by_label("Variables").fill("MODEL=large=$1")
        confirm(page, "Fork", "forked as lost-fork-")

        source = region(page, "Source")
        expect(part(region(page, "Fork"), "Outputs")).to_contain_text('"large=$1"')
        expect(part(source, "Outputs")).to_contain_text('"small"')
        red.kubectl("delete", "agentrun", "lost")
        expect(source.get_by_role("link")).to_have_attribute("href", f"#/runs/{red.name}/lost?store=default")
        expect(part(source, "Outputs")).to_contain_text('"small"')
