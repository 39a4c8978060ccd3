"""The roles for people, the policies in the manual, and releases side by side."""

import json
import secrets
import shutil
import xml.etree.ElementTree as ET

import pytest
import yaml
from support import cluster
from support.runs import empty_namespaces, shell_run, side_by_side

from .rendering import CHART, FIRST_VALUES, attempt, documented, plugin, tool

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def namespace():
    with cluster.namespace("rights") as created:
        yield created


def grant(namespace, user, *role):
    namespace.kubectl("create", "rolebinding", f"grant-{secrets.token_hex(3)}", *role, "--user", user)


def test_only_those_who_edit_runs_read_logs_and_journals_and_nobody_reads_secrets(namespace):
    def rights(role):
        grant(namespace, role, "--clusterrole", f"agentrun-{role}")

        def may(words):
            asked = ("kubectl", "--namespace", namespace.name, "--as", role, "auth", "can-i")
            return attempt(*asked, *words.split()).stdout.strip() == "yes"

        cluster.until("the binding to count", lambda: may("list agentruns"))
        asked = ("list pods", "get pods --subresource log", "inspect agentruns", "get secrets")
        return [may(each) for each in asked]

    roles = ("viewer", "approver", "submitter", "on-call")
    assert side_by_side(rights, roles) == 2 * [4 * [False]] + 2 * [[True, True, True, False]]


def limit_store(namespace, name, heading):
    """Puts keys in the Secret `name` that MinIO holds to a policy of the manual."""
    policy = documented("install.md", heading, "json").replace("agent-runs", namespace.name)
    policy = json.dumps(json.loads(policy.replace("prod/agents/", f"prod/{namespace.name}/")))
    root = f"{cluster.setting('S3_ACCESS_KEY')}:{cluster.setting('S3_SECRET_KEY')}"
    reply = tool(
        *("curl", "--silent", "--fail-with-body", "--max-time", "60", cluster.setting("S3_ENDPOINT") + "/"),
        *("--aws-sigv4", "aws:amz:us-east-1:sts", "--user", root),
        *("--data", "Action=AssumeRole&Version=2011-06-15", "--data-urlencode", f"Policy={policy}"),
    )
    fields = {"ACCESS_KEY_ID": "AccessKeyId", "SECRET_ACCESS_KEY": "SecretAccessKey"}
    keys = {
        f"AWS_{variable}": ET.fromstring(reply).findtext(f".//{{*}}{field}")
        for variable, field in {**fields, "SESSION_TOKEN": "SessionToken"}.items()
    }
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})


def store(namespace, name, secret, prefix="prod"):
    template = namespace.get("checkpointstore", "default")
    s3 = {**template["spec"]["s3"], "prefix": prefix, "createBucket": False}
    spec = {"s3": {**s3, "credentialsSecretRef": {"name": secret}}}
    return {**template, "metadata": {"name": name}, "spec": spec, "status": {}}


def denied(namespace, name):
    namespace.kubectl(
        *("wait", f"checkpointstore/{name}", "--timeout", "2m"),
        *("--for", "jsonpath={.status.conditions[0].reason}=AccessDenied"),
    )


@pytest.fixture(scope="module")
def finished(namespace):
    """A run that has succeeded under the least policy, on a store whose Secret is `keys`."""
    limit_store(namespace, "keys", "Least IAM policy")
    script = "agentrun step draft -- true; agentrun complete"
    namespace.apply(store(namespace, "least", "keys"), shell_run("run", script, storeRef={"name": "least"}))
    return namespace.wait_for_phase("run", "Succeeded")


def test_the_least_policy_runs_a_run_and_reaches_no_other_prefix(namespace, finished):
    assert finished["step"] == "draft"
    namespace.apply(store(namespace, "elsewhere", "keys", prefix="staging"))
    denied(namespace, "elsewhere")


@pytest.mark.usefixtures("finished")
def test_the_readers_role_and_policy_read_a_journal_and_cannot_write_one(namespace):
    limit_store(namespace, "keys", "Reading journals")
    namespace.apply(store(namespace, "writing", "keys"))
    denied(namespace, "writing")

    history = (plugin(), "history", "run", "--namespace", namespace.name, "--as", "reader")
    grant(namespace, "reader", "--clusterrole", "agentrun-viewer")
    assert "Secret" in attempt(*history).stderr

    role = yaml.safe_load(documented("install.md", "Reading journals", "yaml").replace("[s3]", "[keys]"))
    namespace.apply(role)
    grant(namespace, "reader", "--role", role["metadata"]["name"])
    assert "draft" in tool(*history)


def test_limited_releases_live_side_by_side_but_share_no_namespace(tmp_path):
    """With no replicas, so that the cluster's own operator stays the only one at work."""
    names = [f"{name}-{secrets.token_hex(3)}" for name in ("red", "blue", "green")]
    red, blue, green = names
    first = shutil.copytree(CHART, tmp_path / "first")
    shutil.copy(FIRST_VALUES, first / "values.yaml")

    def install(home, served, chart=CHART, release="agentrun"):
        values = f"namespaces={{{served}}},replicas=0,crds.install=false,roles.install=false"
        return attempt("helm", "install", release, chart, "--namespace", home, "--set", values)

    with empty_namespaces(*names):
        try:
            for done in (install(red, red, first), install(blue, blue)):
                assert done.returncode == 0, done.stderr
            assert f'Role "agentrun-operator" in namespace "{red}" exists' in install(green, red).stderr
            assert 'Role "agentrun-operator-home"' in install(red, green, release="second").stderr

            more = ("--reuse-values", "--set", "networkPolicy.enabled=true,metrics.dashboard.enabled=true")
            tool("helm", "upgrade", "agentrun", CHART, "--namespace", red, *more)
            cluster.Namespace(red).kubectl("get", "netpol/agentrun-operator", "configmap/agentrun-dashboard")
        finally:
            side_by_side(lambda home: attempt("helm", "uninstall", "agentrun", "--namespace", home), names)
