"""The server as the chart deploys it, behind TLS, with a real OpenID provider."""

import contextlib
import json
import os
import secrets
import socket
import ssl
import subprocess
import time
from pathlib import Path

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from operating.test_endpoints import certificates
from support import cluster
from support.local import ROOT

from .description import check_reply

CLIENT = "agentrun"
# Everyone who logs in is in these. The others make the ID token too long for one cookie.
GROUPS = ["system:masters", *(f"department-of-something-{number}" for number in range(120))]


def free_address(host):
    with socket.create_server((host, 0)) as listener:
        return f"https://{host}:{listener.getsockname()[1]}"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Site:
    """To a browser, the server and the provider are different sites, as they usually are."""

    def __init__(self, release, home, folder):
        self.release, self.home, self.folder = release, home, folder
        self.url, self.issuer = free_address("127.0.0.1"), free_address(cluster.setting("HOST"))
        self.account = f"system:serviceaccount:{home.name}:{release}-server"
        self.provider = None
        self.key, self.secret = new_key(), secrets.token_urlsafe() + "+/:%"
        _, self.authority = certificates(folder)
        self.tls = ssl.create_default_context(cadata=self.authority)
        self.tls.check_hostname = False  # One certificate serves both addresses.

    def values(self):
        oidc = {"issuer": self.issuer, "clientId": CLIENT, "caBundle": self.authority}
        oidc["clientSecretRef"] = {"name": "oidc", "key": "secret"}
        return {
            "enabled": True,
            "url": self.url,
            "replicas": 1,
            "service": {"type": "NodePort"},
            "oidc": oidc,
        }

    def helm(self, verb, *words, **options):
        cluster.command("helm", verb, self.release, *words, "--namespace", self.home.name, **options)

    def install(self, values, *options):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "oidc"}}
        self.home.apply({**secret, "stringData": {"secret": self.secret}})
        words = ("charts/agentrun", "--install", "--wait", "--force-conflicts", "--values", "-", *options)
        self.helm("upgrade", *words, stdin=json.dumps({**values, "server": self.values()}))

    @contextlib.contextmanager
    def reachable(self):
        """Starts the provider, and the front that leads `url` to the server's Service."""
        [port] = self.home.get("service", f"{self.release}-server")["spec"]["ports"]
        node = cluster.read("/api/v1/nodes/n1")["status"]["addresses"][0]["address"]
        callback = f"{self.url}/auth/callback"
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk(self.key, as_dict=True)
        del jwk["key_ops"]
        settings = {
            "issuer": self.issuer,
            "client": {"client_id": CLIENT, "client_secret": self.secret, "redirect_uris": [callback]},
            "signingKey": {**jwk, "kid": "test"},
            "certificate": {
                "key": (self.folder / "server.key").read_text(),
                "cert": (self.folder / "server.crt").read_text(),
            },
            "groups": GROUPS,
            "front": self.url,
            "server": {"host": node, "port": port["nodePort"]},
        }
        packages = ROOT / "target/oidc/node_modules"
        assert packages.exists(), "the OpenID provider is missing: run hack/tools oidc"
        command = ("node", Path(__file__).with_name("provider") / "serve.cjs", json.dumps(settings))
        with subprocess.Popen(command, env={**os.environ, "NODE_PATH": str(packages)}) as process:
            try:
                self.provider = process
                self.wait_until_ready()
                yield self
            finally:
                process.kill()
                print(self.home.kubectl("logs", f"deployment/{self.release}-server", "--tail", "30"))

    def wait_until_ready(self):
        def is_ready():
            assert self.provider.poll() is None, "the provider has ended"
            with contextlib.suppress(httpx.TransportError), self.client() as client:
                return client.get("/readyz", timeout=2).is_success

        cluster.until("the server to answer", is_ready)

    def restart(self):
        selector = ("--selector", "app.kubernetes.io/name=agentrun-server")
        self.home.kubectl("delete", "pods", *selector, "--grace-period", "1")

    def token(self, person, key=None, algorithm="RS256", **claims):
        """An ID token such as the provider signs, with any claims changed."""
        usual = {
            "iss": self.issuer,
            "aud": CLIENT,
            "sub": person,
            "email": person,
            "exp": time.time() // 1 + 3600,
        }
        key = None if algorithm == "none" else key or self.key
        return jwt.encode({**usual, **claims}, key, algorithm, headers={"kid": "test"})

    def client(self, token=None):
        return httpx.Client(
            base_url=self.url,
            headers={"authorization": f"Bearer {token}"} if token else {},
            verify=self.tls,
            trust_env=False,
            timeout=cluster.DEADLINE,
            # The front closes a connection when the server does.
            limits=httpx.Limits(max_keepalive_connections=0),
            event_hooks={"response": [check_reply]},
        )

    def person(self, name, **claims):
        return self.client(self.token(name, **claims))


def binding(role, name, kind="User", role_kind="ClusterRole"):
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": f"grant-{secrets.token_hex(4)}"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role},
        "subjects": [{"kind": kind, "name": name}],
    }
