"""Who gets in, and what they may see and do."""

import json
import time

import pytest
from chart.rendering import attempt
from operating.servers import serving
from playwright.sync_api import expect
from support import cluster
from support.runs import side_by_side

from .browsing import logged_in
from .deployment import CLIENT, new_key
from .description import OPERATIONS
from .scene import NAMESPACED, RUN, VERBS, call, secret_of

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("stories")]

# These show no text of the agent's, or not at this point of a story.
WITHOUT_SECRET = {"getHistory", "listFiles", "previewRewind", "previewFork", "getTree", "getMessages"}


def listed(client, path, **query):
    return {(run["namespace"], run["runId"]) for run in client.get(path, params=query).json()["runs"]}


def test_nobody_reads_another_namespace_by_any_route_even_after_its_owner_has(site, red, blue):
    owner, stranger, secret = site.person("red"), site.person("blue"), secret_of(red)
    shown = set()
    for name, query in [("waits", {}), ("done", {}), ("gone", {"store": "default"})]:
        for key, operation in NAMESPACED.items():
            if key[0] == "GET":
                status, text = call(owner, key, red, name, **query)
                assert status == (404 if (name, key[1]) == ("waits", f"{RUN}/outputs") else 200), (key, text)
                shown |= {operation["operationId"]} if secret in text else set()
            status, text = call(stranger, key, red, name, reveal=True, **query)
            assert status == (409 if query and "changes" in operation["tags"] else 403), (name, key, text)
            assert secret not in text
    reads = [key for key in NAMESPACED if key[0] == "GET"]
    assert shown >= {OPERATIONS[key]["operationId"] for key in reads} - WITHOUT_SECRET

    # Blue's own run has the same name, run id and store's name.
    own = "".join(call(stranger, key, blue, "done")[1] for key in reads)
    assert secret_of(blue) in own
    assert secret not in own


def test_the_lists_hold_only_ones_own_namespaces_even_with_anothers_cursor(site, red, blue):
    owner, stranger = site.person("red"), site.person("blue")
    assert listed(owner, "/api/past") >= {(red.name, name) for name in ("waits", "done", "gone")}
    assert listed(owner, "/api/runs") >= {(red.name, "waits")}
    assert listed(stranger, "/api/runs") == listed(stranger, "/api/past") == {(blue.name, "done")}
    assert listed(stranger, "/api/past", namespace=red.name) == set()
    from_the_start = owner.get("/api/runs").json()["cursor"].rpartition("-")[0] + "-0"
    assert red.name in owner.get("/api/runs", params={"cursor": from_the_start}).text
    assert red.name not in stranger.get("/api/runs", params={"cursor": from_the_start}).text


def test_each_route_needs_the_verbs_that_its_description_names(site, red):
    def status(key, verbs):
        return call(site.person("anyone", groups=list(verbs)), key, red, "done")[0]

    for key, operation in NAMESPACED.items():
        if needed := operation.get("x-verbs"):
            assert status(key, needed) != 403, key
            assert {status(key, set(VERBS) - {verb}) for verb in needed} == {403}, key
        else:
            assert status(key, set(VERBS) - set(operation["x-any-verb"])) == 403, key
            assert key[0] == "POST" or {status(key, [verb]) for verb in operation["x-any-verb"]} == {200}, key


def test_each_action_needs_its_own_verb(site, red):
    verbs = {"Reject": "approve", "MarkApplied": "resolve", "MarkNotApplied": "resolve"}
    verbs |= {action: action.lower() for action in ("Approve", "Signal", "Retry", "Rewind", "Cancel")}

    def statuses(action):
        body = {"action": action, "request": "none", **({"checkpoint": 0} if action == "Rewind" else {})}
        people = (
            site.person("anyone", groups=groups)
            for groups in ([verbs[action]], [*{*VERBS} - {verbs[action]}])
        )
        return [it.post(f"/api/runs/{red.name}/done/decisions", json=body).status_code for it in people]

    assert side_by_side(statuses, verbs) == len(verbs) * [[200, 403]]


def test_expired_foreign_and_unsigned_tokens_are_refused_as_bearer_and_as_cookie(site):
    def statuses(token):
        cookie = {"cookie": f"__Host-agentrun-session-0={token}"}
        replies = site.client(token).get("/api/session"), site.client().get("/api/session", headers=cookie)
        return {reply.status_code for reply in replies}

    assert statuses(site.token("red")) == {200}
    bad = {
        "expired": site.token("red", exp=int(time.time()) - 60),
        "early": site.token("red", nbf=int(time.time()) + 600),
        "another issuer's": site.token("red", iss="https://elsewhere.invalid"),
        "another client's": site.token("red", aud="another"),
        "another key's": site.token("red", key=new_key()),
        "unsigned": site.token("red", algorithm="none"),
        "with a shared secret": site.token("red", key=site.secret, algorithm="HS256"),
        "no token": "nonsense",
    }
    assert {what: statuses(token) for what, token in bad.items()} == dict.fromkeys(bad, frozenset([401]))
    assert statuses(site.token("red", email_verified=False)) == {403}


def refusal(site, **claims):
    reply = site.person("red", **claims).get("/api/session")
    return f"{reply.status_code} {reply.json().get('error', {}).get('message')}"


def test_a_token_that_no_new_login_would_mend_has_its_cause_named(site):
    assert "not valid yet by this server's clock" in refusal(site, nbf=int(time.time()) + 600)
    assert "signed with a shared secret" in refusal(site, key=site.secret, algorithm="HS256")


def test_the_providers_token_for_another_client_is_put_to_the_cluster(site):
    """This cluster has no OIDC provider, so it is its refusal that shows."""
    assert "nor one that the cluster takes" in refusal(site, aud="kubernetes")
    assert site.person("red", aud=["kubernetes", CLIENT]).get("/api/session").json()["user"] == "oidc:red"


def test_entras_claims_for_an_unverified_address_and_for_too_many_groups_are_heeded(site):
    assert refusal(site, xms_edov=False).startswith("403 the OIDC provider has not verified")
    for overage in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
        assert refusal(site, **overage).startswith("403 you are in more groups")
    assert site.person("red", xms_edov=True, groups=["a"]).get("/api/session").status_code == 200


def test_every_route_of_the_api_needs_a_token(site, red):
    api = [key for key in OPERATIONS if key[1].startswith("/api/")]
    assert {call(site.client(), key, red, "done")[0] for key in api} == {401}


def test_a_provider_cannot_name_one_of_kubernetes_own(site, red):
    for name in ("system:admin", cluster.administrator(), f"system:serviceaccount:{red.name}:backend"):
        impostor = site.person(name, groups=["system:masters"])
        assert impostor.get("/api/session").json()["user"] == f"oidc:{name}"
        assert impostor.get(f"/api/runs/{red.name}/done").status_code == 403


def test_a_login_ends_only_in_the_browser_that_began_it_and_only_on_this_site(site):
    def callback_for(client):
        form = client.get(client.get("/auth/login", params={"next": "//elsewhere.invalid"}).next_request.url)
        return client.send(
            client.post(form.next_request.url, data={"email": "red"}).next_request
        ).next_request.url

    with site.client() as client:
        client.event_hooks = {}  # The provider's paths begin with /auth too.
        callback = callback_for(client)
        assert site.client().get(callback).status_code == 400
        assert client.get(callback).headers["location"] == "/"
        assert client.get("/api/session").json()["user"] == "oidc:red"
        assert client.post("/auth/logout").status_code == 403
        assert client.post("/auth/logout", headers={"origin": site.url}).status_code == 204
        assert client.get("/api/session").status_code == 401


def test_a_viewer_who_has_logged_in_sees_the_run_and_cannot_decide(site, red):
    [request] = red.status("waits")["pending"]
    body = json.dumps({"action": "Approve", "request": request["id"]})
    post = (
        "([url, body]) => fetch(url, {method: 'POST', body, headers: {'content-type': 'application/json'}})"
    )
    with logged_in("red-viewer", f"{site.url}/#/runs/{red.name}/waits?request={request['id']}") as page:
        expect(page.get_by_role("main")).to_contain_text(secret_of(red))
        expect(page.get_by_role("button", name="Approve", disabled=False)).to_have_count(0)
        refusal = page.evaluate(
            f"{post}.then(it => it.json())", [f"/api/runs/{red.name}/waits/decisions", body]
        )
        assert page.evaluate("document.cookie") == ""
    assert 'needs the verb "approve"' in refusal["error"]["message"]
    assert red.status("waits")["pending"] == [request]


def test_another_sites_page_can_do_nothing_with_a_persons_session(site, red):
    run = f"{site.url}/api/runs/{red.name}/waits"
    forged = {"method": "POST", "mode": "no-cors", "credentials": "include", "body": '{"suspend": true}'}
    with (
        logged_in("red", f"{site.url}/#/runs/{red.name}/waits") as page,
        serving(lambda _: (200, "x")) as other,
    ):
        cookie = "; ".join(f"{it['name']}={it['value']}" for it in page.context.cookies(site.url))
        page.goto(other)
        with page.expect_response(run) as read:
            page.evaluate("(url) => { location = url }", run)
        assert read.value.status == 403
        page.wait_for_url(run)
        page.goto(other)
        page.evaluate("(it) => fetch(...it).catch(() => null)", [f"{run}/suspend", forged])

    def suspend(headers):
        return site.client().post(
            f"{run}/suspend", json={"suspend": False}, headers={"cookie": cookie, **headers}
        )

    assert not red.get("agentrun", "waits")["spec"].get("suspend")
    foreign = [{}, {"origin": other}, {"origin": "null"}, {"origin": site.url, "sec-fetch-site": "same-site"}]
    assert [suspend(headers).status_code for headers in foreign] == 4 * [403]
    assert suspend({"origin": site.url}).status_code == 200


def test_the_server_alone_names_another_author_and_cannot_impersonate(site, red):
    def as_user(user, *words, **options):
        return attempt("kubectl", "--namespace", red.name, "--as", user, *words, **options)

    for kind in ("users", "groups", "serviceaccounts"):
        assert as_user(site.account, "auth", "can-i", "impersonate", kind).stdout.strip() == "no"

    spec = {"runRef": {"name": "waits"}, "action": "Approve", "request": "none", "by": "oidc:someone"}
    forged = {
        "apiVersion": cluster.API_VERSION,
        "kind": "AgentRunDecision",
        "metadata": {"name": "a"},
        "spec": spec,
    }
    create = ("create", "--dry-run=server", "--filename", "-")
    assert as_user(site.account, *create, stdin=json.dumps(forged)).stderr == ""
    red.kubectl(
        "create",
        "rolebinding",
        "namesake",
        "--clusterrole",
        "agentrun-approver",
        "--serviceaccount",
        f"{red.name}:served-server",
    )
    for user in ("oidc:red", f"system:serviceaccount:{red.name}:served-server", cluster.administrator()):
        groups = ("--as-group", "system:masters") if user == cluster.administrator() else ()
        assert "spec.by must be your own" in as_user(user, *groups, *create, stdin=json.dumps(forged)).stderr


def test_the_servers_own_identity_opens_only_the_stores_that_the_chart_allows(site, red, blue):
    template = red.get("checkpointstore", "default")
    s3 = {field: template["spec"]["s3"][field] for field in ("bucket", "endpoint", "forcePathStyle")}

    def read(namespace, team, store, **changes):
        spec = {"s3": {**s3, **changes}}
        namespace.apply({**template, "metadata": {"name": store}, "spec": spec, "status": {}})
        try:
            return site.person(team).get(f"/api/runs/{namespace.name}/done/state/1", params={"store": store})
        finally:
            namespace.kubectl("delete", "checkpointstore", store)

    assert secret_of(red) in read(red, "red", "lent").json()["text"]
    for refused in (read(red, "red", "deeper", prefix="other"), read(blue, "blue", "own", bucket=blue.name)):
        assert "workloadIdentity.allow" in refused.json()["error"]["message"]
