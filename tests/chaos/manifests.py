"""The objects that put an order on the cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.python.gateway.world import KEY
from tests.python.support import cluster
from tests.python.support.runs import example_run

from .ledger import EFFECT_TIMEOUT, MAX_LAG, Order

# A child has its parent's.
LABEL = "chaos-run"
AGENTS = Path(__file__).with_name("agents")
PYTHON_AGENTS = {"gateway": "gateway_agent", "LangGraph": "graph_agent"}


@dataclass(frozen=True)
class Manifests:
    lease: int
    provider_url: str
    model_url: str
    nodes: list[str]

    def shared(self) -> list[dict[str, Any]]:
        programs = {path.name: path.read_text() for path in AGENTS.iterdir() if path.is_file()}
        model = {
            "api": "OpenAI",
            "url": f"{self.model_url}/v1",
            "keySecretRef": {"name": "model", "key": "key"},
        }
        return [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "agents"}, "data": programs},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "model"}, "stringData": {"key": KEY}},
            {
                "apiVersion": cluster.API_VERSION,
                "kind": "ModelProvider",
                "metadata": {"name": "model"},
                "spec": model,
            },
        ]

    def run(self, run: str, order: Order) -> dict[str, Any]:
        example = example_run()
        template = example["spec"]["template"]
        template["spec"]["containers"][0] |= self._container(run, order)
        workers = {"key": "kubernetes.io/hostname", "operator": "In", "values": self.nodes}
        required = {"nodeSelectorTerms": [{"matchExpressions": [workers]}]}
        template["spec"] |= {
            "volumes": [{"name": "agents", "configMap": {"name": "agents"}}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            # Shorter than a payment, so that a drain lets some finish and kills others.
            "terminationGracePeriodSeconds": 2,
        }
        spec = {
            "template": template,
            "leaseDuration": f"{self.lease}s",
            "backoff": {"initial": "500ms", "max": "2s"},
            "budget": {"disruptions": 100},
            # A runtime watches for a takeover in another way if its journal can be adopted.
            **({"runId": run} if int(run.removeprefix("run-")) % 2 else {}),
            **features(order),
        }
        return {**example, "metadata": {"name": run, "labels": {LABEL: run}}, "spec": spec}

    def _container(self, run: str, order: Order) -> dict[str, Any]:
        settings = {
            "PROVIDER": f"{self.provider_url}/{run}",
            "PYTHONPATH": "/chaos",
            "PROMPT": run,
            "PAYMENTS": " ".join(order.payments),
            "NEEDS_APPROVAL": order.needs_approval,
            "CHILDREN": " ".join(order.children),
            "EFFECT_TIMEOUT": f"{EFFECT_TIMEOUT}s",
        }
        node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
        container = {
            "command": ["sh", "/chaos/agent.sh", "main"],
            "env": [node, *({"name": name, "value": value} for name, value in settings.items())],
            "volumeMounts": [{"name": "agents", "mountPath": "/chaos"}],
        }
        if program := PYTHON_AGENTS.get(order.payer):
            # Collecting garbage is a quarter of what such a short life costs.
            command = ["python", "-c", f"import gc; gc.disable(); import {program}"]
            return container | {"image": cluster.EXAMPLES_IMAGE, "command": command}
        return container


def features(order: Order) -> dict[str, Any]:
    tools = [
        {"match": "pay", "kind": "once", "approval": bool(order.needs_approval)},
        {"match": "draw", "kind": "repeatable"},
    ]
    by_payer: dict[str, dict[str, Any]] = {
        "gateway": {"gateway": {"providers": [{"name": "model"}], "resume": True, "tools": tools}},
        "workspace": {"workspace": {"path": "/workspace"}},
        "parent": {"children": {"max": len(order.children)}},
    }
    lag = {"durability": {"maxLag": f"{MAX_LAG}s"}} if order.lags else {}
    return by_payer.get(order.payer, {}) | lag
