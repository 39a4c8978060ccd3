"""From a notification to a decision, with the server in the cluster's own release."""

import json

import pytest
from operating.looking import SYSTEM
from operating.servers import serving
from playwright.sync_api import expect
from support import cluster
from support.runs import shell_run
from web.parts import confirm, dialog

from .browsing import logged_in
from .deployment import GROUPS, Site, binding

pytestmark = [pytest.mark.cluster, pytest.mark.exclusive]

LINE = '"UPDATE orders SET paid = true WHERE id = 1234567890123456789",'
LAST = "AND DROP THE DATABASE"
# As many as a subject of 1 MiB holds. Indented, it is longer.
LINES = (2**20 - len(json.dumps([LAST]))) // len(LINE)
ASKS = f"""
{{
  printf '{{"key": "migrate", "kind": "approval", "subject": ['
  yes '{LINE}' | head -n {LINES} | tr -d '\\n'
  printf '"{LAST}"]}}'
}} > /tmp/request
answer=$(wget -qO- --post-file /tmp/request "$AGENTRUN_URL/v1/waits")
case $answer in *resolved*) agentrun complete "$answer" ;; esac
"""


def approve_from_a_link(site, namespace, notifications):
    # The last group is in the session's second cookie.
    namespace.apply(binding("agentrun-approver", f"oidc:{GROUPS[-1]}", "Group"), shell_run("migration", ASKS))
    link = cluster.until("the notification", lambda: notifications)[0]["data"]["url"]
    with logged_in("ada@example.com", link) as page:
        end = dialog(page).get_by_text("The request ends here.")
        end.scroll_into_view_if_needed()
        expect(end).to_be_in_viewport()
        shown = dialog(page).inner_text()
        assert (shown.count(LINE), shown.count(LAST)) == (LINES, 1)
        confirm(page, "Approve", "approved")
    answer = namespace.wait_for_phase("migration", "Succeeded")["outputs"]
    assert (answer["approved"], answer["by"]) == (True, "oidc:ada@example.com")
    assert (
        site.person("ada", groups=GROUPS).get(f"/api/runs/{namespace.name}/migration/history").status_code
        == 403
    )


def test_an_approver_follows_a_link_logs_in_reads_a_mebibyte_and_approves_under_their_own_name(tmp_path):
    notifications, site = [], Site("agentrun", SYSTEM, tmp_path)

    def take(request):
        notifications.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return 204, ""

    with cluster.namespace("approving") as namespace, serving(take) as url:
        endpoint = {"name": "approvers", "url": url, "namespaces": [namespace.name]}
        old = SYSTEM.kubectl("get", "pods", "--output", "name").split()
        try:
            site.install({"notifications": {"endpoints": [endpoint]}}, "--reuse-values")
            SYSTEM.kubectl("wait", "--for", "delete", "--timeout", "2m", *old)
            with site.reachable():
                approve_from_a_link(site, namespace, notifications)
        finally:
            site.helm("rollback", "--wait", "--force-conflicts")
            SYSTEM.kubectl("delete", "secret", "oidc")
            SYSTEM.kubectl("delete", "pods", "--selector", "app.kubernetes.io/name=agentrun-server")
