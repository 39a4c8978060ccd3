"""A journal is read with the person's own rights, and nothing else needs the bucket."""

import json
import shlex

import pytest
from support.cluster import setting, until

from .person import ERROR, execute, suggestions

pytestmark = pytest.mark.cluster


def keys(secret=None):
    return {
        "AWS_ACCESS_KEY_ID": setting("S3_ACCESS_KEY"),
        "AWS_SECRET_ACCESS_KEY": secret or setting("S3_SECRET_KEY"),
    }


@pytest.fixture(scope="module")
def approver(admin, ns):
    ns.kubectl("create", "rolebinding", "ada", "--clusterrole", "agentrun-approver", "--user", "ada")
    until("the role", lambda: "approve" in ns.kubectl("auth", "can-i", "--list", "--as", "ada"))
    return admin.who("--as", "ada")


def test_an_approver_lists_and_approves_without_the_secret(approver, ns):
    assert "cheque" in approver("list").stdout
    [approve] = [it for it in suggestions(approver("describe", "cheque").stdout) if " approve " in it]
    execute(shlex.split(approve))
    approver("watch", "cheque")
    assert ns.status("cheque")["outputs"]["by"] == "ada"


def test_an_approver_may_not_retry(approver):
    assert "retry" in approver("retry", "broken", "--dry-run=server", code=ERROR).stderr


def test_a_dry_run_on_the_server_shows_that_an_approver_may_not_rewind(approver):
    approver("rewind", "broken", "0", "--yes", "--dry-run=client")
    told = approver("rewind", "broken", "0", "--yes", "--dry-run=server", code=ERROR).stderr
    assert "rewind" in told.lower()


def test_without_the_secret_or_credentials_the_error_names_both(approver):
    told = approver("history", "story", code=ERROR).stderr
    assert "the store's Secret or AWS credentials of your own" in told
    assert 'secrets "s3" is forbidden' in told


def test_credentials_of_ones_own_read_a_journal_unless_it_is_encrypted(approver):
    assert "proofread" in approver("history", "story", env=keys()).stdout
    assert 'secrets "keys" is forbidden' in approver("history", "order", env=keys(), code=ERROR).stderr


def test_logs_says_that_a_pod_is_forbidden_and_shows_what_the_journal_keeps(approver):
    logs = approver("logs", "broken", env=keys())
    assert "printed" in logs.stdout
    assert "forbidden" in logs.stderr


def test_the_secret_comes_first_unless_the_person_says_otherwise(admin):
    admin("state", "story", env=keys("wrong"))
    assert "403" in admin("state", "story", "--own-credentials", env=keys("wrong"), code=ERROR).stderr


def test_doctor_does_not_blame_the_installation_for_missing_rights(approver):
    checks = {it["subject"]: it["result"] for it in approver.json("doctor", "--store", "default")["checks"]}
    assert [checks[it] for it in ["operator", "rights", "store default"]] == ["unknown", "warning", "ok"]


def test_a_store_that_is_a_service_is_reached_through_a_forwarded_port(admin, approver, ns):
    def move(endpoint):
        patch = json.dumps({"spec": {"s3": {"endpoint": endpoint}}})
        ns.kubectl("patch", "checkpointstore", "relayed", "--type", "merge", "--patch", patch)

    ns.kubectl("wait", "pod/relay", "--for", "condition=Ready", "--timeout", "2m")
    direct = admin.json("history", "values")
    try:
        for host in [f"relay.{ns.name}.svc.cluster.local", "relay"]:
            move(f"http://{host}:9000")
            assert admin.json("history", "values") == direct
        assert "cannot forward a port" in approver("history", "values", env=keys(), code=ERROR).stderr
        ns.kubectl("delete", "pod", "relay")
        assert "no ready pod" in admin("history", "values", code=ERROR).stderr
        assert admin.json("history", "values", "--s3-endpoint", setting("S3_ENDPOINT")) == direct
    finally:
        move(setting("S3_ENDPOINT"))
