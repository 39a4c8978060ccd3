"""Stores without a Secret, with stand-ins for GKE's metadata server, Entra and AKS's webhook."""

import contextlib
import json
from urllib.parse import urlsplit

import pytest
from operating.looking import SYSTEM
from platforms.webhook import mutating
from support import cluster

from .azure import ACCOUNT, azurite
from .entra import entra
from .objects import run_on, store, wait_for_store
from .tls import Identity

pytestmark = [pytest.mark.cluster, pytest.mark.exclusive]

RELEASE = ("--namespace", SYSTEM.name, "--wait", "--force-conflicts")
LABEL = "azure.workload.identity/use"
GCE = ("GCE_METADATA_HOST", "GCE_METADATA_IP")
TOKENS = "/var/run/secrets/azure/tokens"


def with_variables(env, variables):
    kept = [it for it in env if it["name"] not in variables]
    return kept + [{"name": name, "value": value} for name, value in variables.items()]


def inject(pod, tenant, metadata_server):
    """What AKS does to a pod with the label. GKE needs no variable, as it takes over the usual address."""
    variables, mounts = dict.fromkeys(GCE, metadata_server), []
    if pod["metadata"].get("labels", {}).get(LABEL) == "true":
        variables |= {**tenant.variables, "AZURE_FEDERATED_TOKEN_FILE": f"{TOKENS}/azure-identity-token"}
        mounts = [{"name": "azure-identity-token", "mountPath": TOKENS, "readOnly": True}]
        token = {"audience": "api://AzureADTokenExchange", "path": "azure-identity-token"}
        volume = {"name": "azure-identity-token", "projected": {"sources": [{"serviceAccountToken": token}]}}
        pod["spec"].setdefault("volumes", []).append(volume)
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        container["env"] = with_variables(container.get("env", []), variables)
        container["volumeMounts"] = container.get("volumeMounts", []) + mounts


@contextlib.contextmanager
def release_with(values):
    upgrade = ("helm", "upgrade", "agentrun", "charts/agentrun", "--reuse-values", "--values", "-")
    cluster.command(*upgrade, *RELEASE, stdin=json.dumps(values))
    try:
        yield
    finally:
        cluster.command("helm", "rollback", "agentrun", *RELEASE)


@pytest.fixture
def ns():
    with cluster.namespace("identity") as namespace:
        yield namespace


def test_a_store_without_a_secret_is_used_only_with_a_grant_of_its_own(ns, google, host, tmp_path_factory):
    identity = Identity(tmp_path_factory.mktemp("tls"), host)
    with azurite(host, identity) as azure, entra(identity, host) as tenant:
        accounts = {
            f"system:serviceaccount:{it}" for it in (f"{SYSTEM.name}:agentrun-operator", f"{ns.name}:default")
        }
        tenant.federated |= accounts
        authority = {"ca.crt": identity.authority.read_text()}
        on_azure = {**azure.spec, "prefix": "lent", "caBundleRef": {"name": "ca"}}
        on_gcs = {**google.spec, "prefix": "lent"}
        granted = [store("azure-lent", azure=on_azure), store("gcs-lent", gcs=on_gcs)]
        # Each differs from a grant in one thing.
        others = [
            store("other-account", azure={**on_azure, "account": "other"}),
            store("other-prefix", gcs={**on_gcs, "prefix": "other"}),
            store("other-type", s3=on_gcs),
        ]
        ns.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": authority})
        ns.apply(*granted)
        names = ["azure-lent", "gcs-lent"]
        for name in names:
            assert "workloadIdentity.allow" in wait_for_store(ns, name, "IdentityNotAllowed")["message"]
        assert (tenant.exchanged, google.contents("lent/")) == (set(), {})

        common = {"namespaces": [ns.name], "bucket": "runs", "prefix": "lent"}
        allow = [
            {"type": "azure", "account": ACCOUNT, "endpoint": azure.url, **common},
            {"type": "gcs", "endpoint": google.url, **common},
        ]
        metadata_server = urlsplit(google.url).netloc
        operators = {
            **dict.fromkeys(GCE, metadata_server),
            **tenant.variables,
            "AZURE_FEDERATED_TOKEN_FILE": "/var/run/secrets/kubernetes.io/serviceaccount/token",
        }
        installed = json.loads(
            cluster.command("helm", "get", "values", "agentrun", "-n", SYSTEM.name, "-o", "json")
        )
        with_grants = {
            "workloadIdentity": {"allow": allow},
            "env": with_variables(installed["env"], operators),
        }
        with release_with(with_grants):
            # The store's own bundle would vouch for Entra too, and is not asked.
            assert "cannot get a token" in wait_for_store(ns, "azure-lent", "StoreUnavailable")["message"]
            assert tenant.exchanged == set()
        with (
            mutating(
                ns, tmp_path_factory.mktemp("webhook"), lambda pod: inject(pod, tenant, metadata_server)
            ),
            release_with({**with_grants, "proxy": {"caBundle": authority["ca.crt"]}}),
        ):
            ns.apply(*map(run_on, names))
            pods = [ns.get("pod", ns.wait_for_phase(name, "Succeeded")["podName"]) for name in names]
            ns.apply(*others)
            for other in others:
                wait_for_store(ns, other["metadata"]["name"], "IdentityNotAllowed")
            ns.kubectl("delete", "agentruns", *names)

        assert [it["metadata"]["labels"].get(LABEL) for it in pods] == ["true", None]
        assert tenant.exchanged == accounts
        assert azure.contents(f"lent/{ns.name}/azure-lent/slots/")
        assert google.contents(f"lent/{ns.name}/gcs-lent/slots/")
