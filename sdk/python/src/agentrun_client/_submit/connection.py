"""Finds the cluster, the credentials and the namespace the way kubectl does."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .errors import ClusterRefused

POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def _package() -> Any:
    try:
        import kubernetes
    except ImportError as error:
        raise ImportError(
            "submitting a run needs the kubernetes package: pip install 'agentrun-client[kubernetes]'"
        ) from error
    return kubernetes


def without_models(spec: dict[str, Any]) -> Any:
    """A copy of the spec as JSON, in which models such as `V1PodTemplateSpec` are spelt as in a manifest."""
    client = _package().client
    try:
        return client.ApiClient(client.Configuration()).sanitize_for_serialization(spec)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            f"spec and template must be JSON, or the kubernetes package's models: {error}"
        ) from None


def connect(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> tuple[Any, str]:
    """Gives a `kubernetes.client.ApiClient` of its own, and the default namespace."""
    client, config = _package().client, _package().config
    import yaml  # It comes with that package.

    # KUBECONFIG is read here, as the kubernetes package reads it only when it is imported.
    wanted = os.fspath(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = [path for part in wanted.split(os.pathsep) if os.path.isfile(path := os.path.expanduser(part))]
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if not paths and (kubeconfig or context or not in_pod):
        nor_pod = "" if kubeconfig or context else ", and this is not a pod"
        raise ClusterRefused(f"no cluster to submit to: there is no kubeconfig at {wanted}{nor_pod}")

    configuration = client.Configuration()
    namespace = None
    try:
        if paths:
            files = [yaml.safe_load(Path(path).read_text(encoding="utf-8")) or {} for path in paths]
            context, namespace = _choose_context(files, context)
            usable = os.pathsep.join(path for path, file in zip(paths, files, strict=True) if file)
            config.load_kube_config(usable, context, configuration, persist_config=False)
        else:
            config.load_incluster_config(configuration)
    except (config.ConfigException, yaml.YAMLError, OSError, LookupError, AttributeError) as error:
        source = f"the kubeconfig {wanted}" if paths else "this pod's ServiceAccount"
        raise ClusterRefused(f"{source} cannot be used: {error}") from error
    # urllib3's own retries would multiply each call's timeout.
    configuration.retries = False
    return client.ApiClient(configuration), namespace or (in_pod and _pod_namespace()) or "default"


def _choose_context(files: list[Any], name: str | None) -> tuple[str, str | None]:
    """The context and its namespace. As in kubectl the first file wins; the package would take the last."""
    name = name or next(filter(None, (file.get("current-context") for file in files)), None)
    contexts = [entry for file in files for entry in file.get("contexts") or ()]
    for entry in contexts:
        if entry["name"] == name:
            return entry["name"], entry["context"].get("namespace")
    known = ", ".join(entry["name"] for entry in contexts) or "none"
    missing = f"no context {name!r}" if name else "no current context"
    raise LookupError(f"it has {missing}; its contexts are: {known}")


def _pod_namespace() -> str:
    if named := os.environ.get("POD_NAMESPACE"):
        return named
    return POD_NAMESPACE_FILE.read_text(encoding="utf-8").strip() if POD_NAMESPACE_FILE.is_file() else ""
