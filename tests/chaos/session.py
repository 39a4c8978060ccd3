"""What the driver's threads share: the ledger, the clock, the API server and the word to stop."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from tests.python.support import cluster

from .ledger import Ledger
from .provider import Provider

T = TypeVar("T")
PATIENCE = 240
OPERATOR_NAMESPACE = "agentrun-system"
OPERATOR_PODS = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods"
OPERATOR_SELECTOR = "app.kubernetes.io/name=agentrun"
# What a request or a command raises while a fault is in its way.
TROUBLE = (httpx.HTTPError, AssertionError)


class Stopped(Exception):
    pass


class Session:
    def __init__(self, namespace: str, ledger: Ledger) -> None:
        self.namespace, self.ledger = namespace, ledger
        self._began = time.monotonic()
        self.provider = Provider(ledger, self.now)
        self.stopping = threading.Event()

    def now(self) -> float:
        return time.monotonic() - self._began

    def say(self, what: str) -> None:
        print(f"{self.now():6.1f}  {what}", file=sys.stderr, flush=True)

    def cut_short(self, why: str) -> None:
        if not self.stopping.is_set():
            self.ledger.cut_short = why
            self.stopping.set()

    def spawn(self, work: Callable[..., object], *arguments: object) -> threading.Thread:
        """Starts a thread whose failure ends the session."""

        def guarded() -> None:
            try:
                work(*arguments)
            except Stopped:
                pass
            except Exception as error:
                self.cut_short(f"{type(error).__name__}: {error}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(max(seconds, 0)):
            raise Stopped

    def until(self, what: str, look: Callable[[], T | None], every: float = 0.5) -> T:
        """Gives the first true result of `look`, through outages."""
        deadline, trouble = self.now() + PATIENCE, ""
        while self.now() < deadline:
            self.pause(0)
            try:
                if found := look():
                    return found
            except TROUBLE as error:
                trouble = f": {error}"
            self.pause(every)
        raise TimeoutError(f"waited {PATIENCE} s for {what}{trouble}")

    def path(self, plural: str) -> str:
        group = f"apis/{cluster.API_VERSION}" if plural.startswith(("agentrun", "model")) else "api/v1"
        return f"/{group}/namespaces/{self.namespace}/{plural}"

    def create(self, manifest: dict[str, Any]) -> None:
        """Safe to repeat, as after a lost reply."""
        path = self.path(f"{manifest['kind'].lower()}s")
        # Otherwise a field that the CRD lacks would be dropped, and its feature never tried.
        strict = {"fieldValidation": "Strict"}
        reply = cluster.connection().post(path, json=manifest, params=strict, timeout=10)
        assert reply.status_code in (201, 409), reply.text


def get(path: str, **parameters: str) -> httpx.Response:
    reply: httpx.Response = cluster.connection().get(path, params=parameters, timeout=10)
    return reply.raise_for_status()


def items(path: str, selector: str = "") -> list[Any]:
    return list(get(path, labelSelector=selector).json()["items"])


def harness(*words: str) -> str:
    """Runs hack/cluster."""
    return str(cluster.command(cluster.setting("CLUSTER"), *words))


def containerd(node: str, *words: str) -> str:
    return harness("on", node, "ctr", "--namespace", "k8s.io", "--timeout", "20s", *words)
