"""The test cluster, seen through kubectl. Tests that use it run under `hack/cluster exec`."""

import contextlib
import fcntl
import functools
import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path

import httpx
import yaml

from .local import ROOT, wait_until

EXAMPLES_IMAGE = "agentrun.local/examples:dev"
API_VERSION = "agentrun.dev/v1alpha1"
DEADLINE = 180
DEAD_ENDS = ("Succeeded", "Failed", "Cancelled", "Escalated")
# Tests wait on these, and starting kubectl for each look would keep a processor busy.
POLLED = dict.fromkeys(("agentrun", "agentrundecision", "checkpointstore"), f"apis/{API_VERSION}")
POLLED |= dict.fromkeys(("pod", "serviceaccount"), "api/v1")


def setting(name):
    """AGENTRUN_TEST_<name>: CLUSTER, HOST (this process, as pods reach it), S3_ENDPOINT or S3_*_KEY."""
    value = os.environ.get(f"AGENTRUN_TEST_{name}")
    assert value, f'AGENTRUN_TEST_{name} is not set: use `make test ARGS="pytest ..."`.'
    return value


def command(*words, stdin=None):
    """Runs a program in the root of the checkout, and gives its output."""
    setting("CLUSTER")  # Outside the test cluster, kubectl would use the developer's own context.
    done = subprocess.run(words, input=stdin, cwd=ROOT, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, f"{' '.join(map(str, words))}: {done.stderr}"
    return done.stdout


@functools.cache
def connection():
    setting("CLUSTER")
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cafile=server["certificate-authority"])
    tls.load_cert_chain(user["client-certificate"], user["client-key"])
    return httpx.Client(base_url=server["server"], verify=tls, trust_env=False, timeout=DEADLINE)


def read(path):
    """What the API server has at `path`, or None."""
    reply = connection().get(path)
    return None if reply.status_code == 404 else reply.raise_for_status().json()


def load_image(archive):
    command(setting("CLUSTER"), "load", archive)


@functools.cache
def examples_image():
    """Builds EXAMPLES_IMAGE from the checkout and loads it, once for all workers of a test session."""
    session = os.environ.get("PYTEST_XDIST_TESTRUNUID", secrets.token_hex())
    with open(ROOT / "target/examples-image.session", "a+") as loaded:
        fcntl.flock(loaded, fcntl.LOCK_EX)
        loaded.seek(0)
        if loaded.read() != session:
            load_image(command(ROOT / "hack/examples-image").strip())
            loaded.truncate(0)
            loaded.write(session)
    return EXAMPLES_IMAGE


@functools.cache
def administrator():
    return command("kubectl", "auth", "whoami", "--output", "jsonpath={.status.userInfo.username}")


def until(what, look):
    """Gives the first true result of `look`."""
    return wait_until(look, what, DEADLINE, pause=0.2)


class Namespace:
    def __init__(self, name):
        self.name = name

    def kubectl(self, *words, stdin=None):
        return command("kubectl", "--namespace", self.name, *words, stdin=stdin)

    def apply(self, *objects):
        self.kubectl("apply", "--filename", "-", stdin=yaml.safe_dump_all(objects))

    def get(self, kind, name):
        """The object, or None."""
        if kind in POLLED:
            return read(f"/{POLLED[kind]}/namespaces/{self.name}/{kind}s/{name}")
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "--output", "json") or "null")

    def status(self, run):
        return (self.get("agentrun", run) or {}).get("status", {})

    def wait_for(self, run, what, holds):
        """Gives the run's status once it `holds`, and fails at once if the run stops short of that."""

        def look():
            status = self.status(run)
            if holds(status):
                return status
            assert status.get("phase") not in DEAD_ENDS, f"{run} stopped before {what}: {status}"
            return None

        return until(f"{run} to reach {what}", look)

    def wait_for_phase(self, run, phase):
        return self.wait_for(run, phase, lambda status: status.get("phase") == phase)

    def decide(self, run, action, request=None, **fields):
        """Answers `request`, by default the only pending one, and returns once the run's status shows it."""
        before = self.status(run)
        if request is None:
            [request] = [pending["id"] for pending in before["pending"]]
        name = f"decision-{secrets.token_hex(3)}"
        spec = {
            "runRef": {"name": run},
            "action": action,
            "request": request,
            "by": administrator(),
            **fields,
        }
        self.apply(
            {"apiVersion": API_VERSION, "kind": "AgentRunDecision", "metadata": {"name": name}, "spec": spec}
        )

        def verdict():
            status = self.get("agentrundecision", name).get("status", {})
            return status.get("phase") in ("Applied", "Refused") and status

        assert (outcome := until(f"a verdict on {spec}", verdict))["phase"] == "Applied", outcome

        def shows():
            status = self.status(run)
            # Cancelling a run that has no journal leaves its token as it was.
            if action == "Cancel":
                return status.get("phase") == "Cancelled"
            return status.get("decisionToken") != before["decisionToken"]

        until(f"{run} to show the decision", shows)

    def logs(self, run):
        """What the agent of the run's latest attempt has printed."""
        return self.kubectl("logs", self.status(run)["podName"], "--container", "agent")

    def add_store(self):
        """The Secret `s3` and the Ready store `default`, on a bucket with this namespace's name."""
        keys = {
            "AWS_ACCESS_KEY_ID": setting("S3_ACCESS_KEY"),
            "AWS_SECRET_ACCESS_KEY": setting("S3_SECRET_KEY"),
        }
        s3 = {
            "bucket": self.name,
            "endpoint": setting("S3_ENDPOINT"),
            "forcePathStyle": True,
            "createBucket": True,
            "credentialsSecretRef": {"name": "s3"},
        }
        self.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys},
            {
                "apiVersion": API_VERSION,
                "kind": "CheckpointStore",
                "metadata": {"name": "default"},
                "spec": {"s3": s3},
            },
        )
        self.kubectl("wait", "checkpointstore/default", "--for", "condition=Ready", "--timeout", "2m")

    def report(self):
        """For a failed test, whose output pytest shows."""
        print(self.kubectl("get", "agentruns,pods,events"))
        with contextlib.suppress(AssertionError):  # A pod that has not started has no log.
            print(
                self.kubectl(
                    "logs", "--selector", "agentrun.dev/run", "--all-containers", "--prefix", "--tail", "40"
                )
            )


@contextlib.contextmanager
def namespace(prefix):
    """A new namespace that enforces the restricted Pod Security level, with a Ready store."""
    created = Namespace(f"{prefix}-{secrets.token_hex(3)}")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    created.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": created.name, "labels": labels}}
    )
    try:
        created.add_store()
        until("the default ServiceAccount", lambda: created.get("serviceaccount", "default"))
        yield created
    finally:
        try:
            created.report()  # A fixture is not told whether its test failed.
        finally:
            created.kubectl("delete", "namespace", created.name, "--wait=false")
