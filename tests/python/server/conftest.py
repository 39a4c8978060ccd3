"""A limited release that has only a server. The cluster's own operator does the work."""

import contextlib
import json

import pytest
import yaml
from operating.servers import serving
from support import cluster
from support.local import ROOT
from support.runs import namespaces, side_by_side

from . import scene
from .deployment import Site

# hack/manifests/operator-values.yaml names this release's server.
HOME = RELEASE = "served"


@pytest.fixture(scope="package")
def tenants():
    with namespaces("red", "blue") as both:
        yield both


@pytest.fixture(scope="package")
def red(tenants):
    return tenants[0]


@pytest.fixture(scope="package")
def blue(tenants):
    return tenants[1]


@contextlib.contextmanager
def home():
    """With the Pod Security level of the operator's namespace."""
    created = cluster.Namespace(HOME)
    cluster.until(
        "an earlier release's namespace to go", lambda: not cluster.read(f"/api/v1/namespaces/{HOME}")
    )
    manifest = yaml.safe_load((ROOT / "hack/manifests/operator-namespace.yaml").read_text())
    manifest["metadata"]["name"] = HOME
    created.apply(manifest)
    try:
        yield created
    finally:
        created.kubectl("delete", "namespace", HOME, "--wait=false")


@pytest.fixture(scope="package")
def site(red, blue, tmp_path_factory):
    identity = {
        "AWS_ACCESS_KEY_ID": cluster.setting("S3_ACCESS_KEY"),
        "AWS_SECRET_ACCESS_KEY": cluster.setting("S3_SECRET_KEY"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    lent = {"namespaces": [red.name], "bucket": red.name, "endpoint": cluster.setting("S3_ENDPOINT")}
    values = {
        "namespaces": [red.name, blue.name],
        "replicas": 0,
        "crds": {"install": False},
        "roles": {"install": False},
        "admission": {"enabled": False},
        "nodeSelector": {"kubernetes.io/hostname": "n1"},
        "env": [{"name": name, "value": value} for name, value in identity.items()],
        "workloadIdentity": {"allow": [lent]},
    }
    red.apply(*scene.rights("red"), *scene.rights_by_verb())
    blue.apply(*scene.rights("blue"))
    with home() as namespace:
        deployed = Site(RELEASE, namespace, tmp_path_factory.mktemp("site"))
        try:
            deployed.install(values)
            with deployed.reachable():
                yield deployed
        finally:
            deployed.helm("uninstall", "--ignore-not-found")


@pytest.fixture(scope="package")
def stories(red, blue):
    """In red, a run that `waits`, one that is `done`, and one that is `gone`. Blue has its own `done`."""

    def model(request):
        asked = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}")
        return 200, json.dumps(scene.completion(asked))

    with serving(model) as url:
        red.apply(scene.provider(url), *(scene.story(name, red) for name in ("waits", "done", "gone")))
        blue.apply(scene.provider(url), scene.story("done", blue))
        rests = [(red, "waits", "Waiting"), *((ns, "done", "Succeeded") for ns in (red, blue))]
        side_by_side(lambda it: it[0].wait_for_phase(*it[1:]), [*rests, (red, "gone", "Succeeded")])
    red.kubectl("delete", "agentrun", "gone")
