"""The AgentRun that a submission asks for."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .cluster import GROUP, VERSION, Object
from .connection import without_models
from .identity import INPUT_ANNOTATION, check_input, check_label, digest, to_json

# The annotation with a random id, by which a submitter whose reply was lost recognises its own object.
SUBMISSION_ANNOTATION = "agentrun.dev/submission"


class Options(TypedDict, total=False):
    """The keyword arguments of `submit`. None counts as absent."""

    input: object
    image: str | None
    command: Sequence[str] | None
    env: Mapping[str, str] | None
    template: object
    template_ref: str | None
    store: str | None
    spec: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    annotations: Mapping[str, str] | None
    namespace: str | None
    context: str | None
    kubeconfig: str | os.PathLike[str] | None


def manifest(run_id: str, options: Options) -> Object:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"submit has no argument {unknown[0]!r}; other fields of the spec go in spec={{...}}")
    check_label("the run id", run_id, "; run_id_for(key) makes a valid one from any key")
    if options.get("namespace") is not None:
        check_label("the namespace", options["namespace"])

    given = dict(options.get("spec") or {})
    if given.setdefault("runId", run_id) != run_id:
        raise ValueError(f"spec has the runId {given['runId']!r}, but the run id is {run_id!r}")
    input = given.pop("input", None)
    if options.get("input") is not None:
        input = options["input"]
    if options.get("template") is not None:
        given["template"] = options["template"]
    if options.get("template_ref") is not None:
        given["templateRef"] = {"name": options["template_ref"]}
    if options.get("store") is not None:
        given["storeRef"] = {"name": options["store"]}

    spec = {field: value for field, value in without_models(given).items() if value is not None}
    if "templateRef" in spec:
        _check_template_ref(spec, options)
    else:
        _set_agent(spec, options)
    if input is not None:
        spec["input"] = to_json(input, "the run's input", "input")
        check_input(spec["input"])
    own = {INPUT_ANNOTATION: digest(spec.get("input")), SUBMISSION_ANNOTATION: str(uuid.uuid4())}
    metadata = {
        "name": run_id,
        "labels": _string_map("labels", options.get("labels")),
        "annotations": _string_map("annotations", options.get("annotations")) | own,
    }
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": "AgentRun", "metadata": metadata, "spec": spec}


def _check_template_ref(spec: Object, options: Options) -> None:
    """Refuses pod settings beside a templateRef.

    The PodTemplate is read for each attempt, and is not merged.
    """
    reference = spec["templateRef"]
    if not isinstance(reference, dict) or not isinstance(reference.get("name"), str):
        raise TypeError(f"templateRef must name a PodTemplate, like {{'name': 'agent'}}, not {reference!r}")
    given = {
        "template": spec.get("template"),
        "image": options.get("image"),
        "command": options.get("command"),
        "env": options.get("env") or None,
    }
    if others := [name for name, value in given.items() if value is not None]:
        raise ValueError(
            f"a templateRef cannot be combined with {' or '.join(others)}: the PodTemplate "
            f"{reference['name']} is the whole pod. Pass what varies as input=..., or use template=..."
        )


def _literal(text: str) -> str:
    """Escapes `$`, since a kubelet expands `$(NAME)` and `$$` in a command and in a variable's value."""
    return text.replace("$", "$$")


def _set_agent(spec: Object, options: Options) -> None:
    """Sets `image`, `command` and `env` on the agent's container, which it adds if there is none."""
    template = spec.setdefault("template", {})
    if not isinstance(template, dict) or not template.keys() <= {"metadata", "spec"}:
        raise TypeError("template must be a pod template: {'spec': {'containers': [...]}}")
    name = spec.get("agentContainer")
    containers = template.setdefault("spec", {}).setdefault("containers", [])
    if not containers:
        containers.append({"name": name or "agent"})
    agent = next((container for container in containers if name in (None, container.get("name"))), None)
    if agent is None:
        raise ValueError(f"agentContainer is {name!r}, but the template has no such container")

    if options.get("image") is not None:
        agent["image"] = options["image"]
    if not agent.get("image"):
        raise ValueError("the agent has no image: give image=..., or a template with one")
    if (command := options.get("command")) is not None:
        words = list(command)
        if isinstance(command, str) or not all(isinstance(word, str) for word in words):
            raise TypeError(
                f"command must be a list of strings, like ['python', 'agent.py'], not {command!r}"
            )
        agent["command"] = [_literal(word) for word in words]
        agent.pop("args", None)
    if env := _string_map("env", options.get("env")):
        kept = [variable for variable in agent.get("env", ()) if variable.get("name") not in env]
        added = [{"name": name, "value": _literal(value)} for name, value in env.items()]
        # A variable of the template can refer only to those before it.
        values = [variable.get("value") or "" for variable in kept]
        used = [new for new in added if any(f"$({new['name']})" in value for value in values)]
        agent["env"] = used + kept + [new for new in added if new not in used]


def _string_map(what: str, texts: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(texts, Mapping | None):
        raise TypeError(f"{what} must map names to strings, and is a {type(texts).__name__}")
    for name, value in (texts or {}).items():
        if not isinstance(value, str):
            raise TypeError(f"{what}[{name!r}] must be a string, not {type(value).__name__}")
    return dict(texts or {})
