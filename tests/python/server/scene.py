"""The people, runs and requests that the tests share."""

from support import cluster
from support.runs import shell_run

from .deployment import binding
from .description import OPERATIONS

RUN = "/api/runs/{namespace}/{name}"
VERBS = [
    "get",
    "list",
    "create",
    "patch",
    "inspect",
    "approve",
    "signal",
    "resolve",
    "retry",
    "rewind",
    "cancel",
]
RBAC = "rbac.authorization.k8s.io/v1"

STORY = """
echo SECRET
echo SECRET > "$AGENTRUN_WORKSPACE/notes.txt"
agentrun step pay --effect once --input '"SECRET"' -- echo SECRET
wget -qO- --header 'Content-Type: application/json' --header "Authorization: Bearer $OPENAI_API_KEY" \\
  --post-data '{"model": "m", "messages": [{"role": "user", "content": "SECRET"}]}' \\
  "$OPENAI_BASE_URL/chat/completions"
agentrun publish note '"SECRET"'
echo '"SECRET"' | agentrun checkpoint paid
[ "$AGENTRUN_RUN_ID" != waits ] || agentrun approval go --subject SECRET
agentrun complete '{"said": "SECRET"}'
"""


def secret_of(namespace):
    return f"secret-of-{namespace.name[::-1]}"


def story(name, namespace):
    """A run that has its namespace's secret in all that it records."""
    secret = secret_of(namespace)
    spec = {"workspace": {"path": "/work"}, "gateway": {"providers": [{"name": "model"}]}}
    run = shell_run(name, STORY.replace("SECRET", secret), runId=name, input={"said": secret}, **spec)
    run["metadata"]["labels"] = {"said": secret}
    return run


def provider(url):
    spec = {"api": "OpenAI", "url": url}
    return {
        "apiVersion": cluster.API_VERSION,
        "kind": "ModelProvider",
        "metadata": {"name": "model"},
        "spec": spec,
    }


def completion(asked):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Noted."}}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
    return {
        "id": "c",
        "object": "chat.completion",
        "model": asked.get("model"),
        "choices": [choice],
        "usage": usage,
    }


def rights(team):
    """The person with the team's name has all roles. The ServiceAccount `backend` submits and approves."""
    for role in ("submitter", "approver", "on-call"):
        yield binding(f"agentrun-{role}", f"oidc:{team}")
    for role in ("submitter", "approver"):
        yield binding(f"agentrun-{role}", "backend", "ServiceAccount")
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "backend"}}
    yield binding("agentrun-viewer", f"oidc:{team}-viewer")


def rights_by_verb():
    """A group for each verb, which has that alone."""
    for verb in VERBS:
        rule = {"apiGroups": ["agentrun.dev"], "resources": ["agentruns"], "verbs": [verb]}
        yield {"apiVersion": RBAC, "kind": "Role", "metadata": {"name": verb}, "rules": [rule]}
        yield binding(verb, f"oidc:{verb}", "Group", "Role")


# None of them changes a run that has finished.
BODIES = {
    "submitRun": {"spec": {"misspelt": True}},
    "decide": {"action": "Approve", "request": "none"},
    "forkRun": {"checkpoint": 99},
    "setSuspend": {"suspend": True},
    "setBudget": {"failures": 9},
}
NAMESPACED = {key: operation for key, operation in OPERATIONS.items() if "/runs/{namespace}" in key[1]}


def call(client, key, namespace, name, **query):
    """Calls an operation about a story. Of a stream with no end, the reply has only the start."""
    (method, path), operation = key, OPERATIONS[key]["operationId"]
    url = path.format(
        namespace=namespace.name, name=name, index=2, n=0 if "rewind" in path else 1, m=0, attempt=1, at=1
    )
    query |= {"path": "notes.txt"} if operation == "getFile" else {}
    with client.stream(method, url, params=query, json=BODIES.get(operation)) as reply:
        if reply.headers["content-type"] != "text/event-stream":
            return reply.status_code, reply.read().decode()
        return reply.status_code, next(line for line in reply.iter_lines() if '"type"' in line)
