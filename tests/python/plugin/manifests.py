"""Manifests of every kind, by what an API server and `validate` make of them.

A case is a kind and some edits to its smallest valid object. An edit is a path and a value in YAML, which
is written as it stands, so that each reader has to give it a type. `-` removes the field.
"""

import copy
import re

import yaml
from support.cluster import API_VERSION

RUN, STORE, PROVIDER, DECISION = "AgentRun", "CheckpointStore", "ModelProvider", "AgentRunDecision"
CRON, QUEUE = "CronAgentRun", "AgentRunQueue"
TICK = "spec.runTemplate"
POD = "spec.template.spec"
AGENT = f"{POD}.containers.0"
SMALLEST = {
    RUN: {"template": {"spec": {"containers": [{"name": "agent", "image": "agent:1"}]}}},
    STORE: {"s3": {"bucket": "runs"}},
    PROVIDER: {"api": "OpenAI"},
    DECISION: {"runRef": {"name": "run"}, "action": "Approve", "request": "r1"},
    QUEUE: {"limit": 1},
}
SMALLEST[CRON] = {"schedule": "0 6 * * *", "runTemplate": {"spec": SMALLEST[RUN]}}
GCS = {"spec.s3": "-", "spec.gcs": "{bucket: runs}"}
AZURE = {"spec.s3": "-", "spec.azure": "{account: team1, container: runs}"}
GATEWAY = {"spec.gateway": "{providers: [{name: openai}]}"}
FORK = {"spec.forkFrom": "{runId: source, checkpoint: 1}"}
DURATIONS = [
    *("spec.backoff.initial", "spec.backoff.max", "spec.budget.activeTime", "spec.budget.deadline"),
    *("spec.leaseDuration", "spec.progressTimeout", "spec.startTimeout", "spec.ttlAfterFinished"),
    "spec.linger",
]
NO_STRINGS = ["1", "yes", "on", "N", "0644", "1e3", "1_0", "0b1"]


def each(kind, path, *values, beside=None):
    """The last edit of a case is the one that matters."""
    return [(kind, {**(beside or {}), path: value}) for value in values]


def in_each_backend(field, *values):
    backends = {"s3": {}, "gcs": GCS, "azure": AZURE}
    return [
        case
        for name, edits in backends.items()
        for case in each(STORE, f"spec.{name}.{field}", *values, beside=edits)
    ]


def in_a_schedule(cases):
    """The cases of a run's spec, as the template of a CronAgentRun."""
    return [
        (CRON, {f"{TICK}.{path}": value for path, value in edits.items()})
        for kind, edits in cases
        if kind == RUN and edits and all(path.startswith("spec.") for path in edits)
    ]


def tool(fields):
    return f"[{{match: 'pay_*', {fields}}}]"


GOOD = [
    *((kind, {}) for kind in SMALLEST),
    *(case for path in DURATIONS for case in each(RUN, path, "1m30s", "1.5h")),
    *each(RUN, "spec.leaseDuration", "3s", "3000ms", "1m 30s", "'1m '", "0.01d", "1w", "0d 3s", "null"),
    *each(RUN, "spec.startTimeout", "1s", "999999h", "999999w"),
    *each(RUN, "spec.ttlAfterFinished", "0s"),
    *each(RUN, "spec.budget.failures", "0", "1000000", "3.0", "1e3", "0x10", "010", "1_000", "+3"),
    *each(RUN, "spec.budget.usage", "{tokens: 1000, usd: 0.5}", "{}"),
    *each(RUN, "spec.backoff.factor", "1", "1.5"),
    *each(RUN, "spec.suspend", "true", "yes", "Off", "y", "~"),
    *each(RUN, "spec.input", "[1, null, {a: null}]", "text", "3", "{1: one}", "{on: push}", "null"),
    *each(RUN, "spec.runId", "a", "a" * 63, "'123'", "2026-12-31"),
    *each(RUN, "spec.stateVersion", "é" * 63, "1.2.3", "12:30"),
    *each(RUN, "spec.agentContainer", "agent"),
    *each(RUN, "spec.concurrency", "{key: a.B_c, limit: 750}", "{key: a, limit: 1, priority: -5}"),
    *each(RUN, "spec.failureRules", "[{exitCodes: [1, 255], action: Fail}]", "[]"),
    *each(RUN, "spec.linger", "0s"),
    *each(RUN, "spec.waitFor", "Any", "All", "null"),
    *each(RUN, "spec.children", "{}", "{max: 1, maxDepth: 0}", "{max: 10000, maxDepth: 8}"),
    *each(RUN, "spec.children.templates", "[]", str([{"name": f"t{i}"} for i in range(32)])),
    *each(RUN, "spec.runId", "other", beside=FORK),
    *each(RUN, "spec.forkFrom.runId", "a" * 63, beside=FORK),
    *each(RUN, "spec.forkFrom.checkpoint", "0", str(10**9), beside=FORK),
    *each(RUN, "spec.forkFrom.repeat", "[]", "[pay/17, 'child:*']", f"[{'é' * 520}]", beside=FORK),
    *each(RUN, "spec.forkFrom.allowRunning", "true", "false", beside=FORK),
    *each(RUN, "spec.workspace.path", "/work", "/work/.cache/", "/devices"),
    *each(RUN, "spec.runtime.resources", "{limits: {cpu: 0.5, memory: 1Gi}, requests: {cpu: 1e-1}}"),
    *each(RUN, "spec.templateRef", "{name: elsewhere}", beside={"spec.template": "-"}),
    *each(RUN, "spec.gateway.tools", tool("kind: repeatable, approval: false"), "[]", beside=GATEWAY),
    *each(RUN, "spec.gateway.tools", tool("kind: once"), beside={**GATEWAY, "spec.gateway.resume": "true"}),
    *each(RUN, "spec.gateway.tools", tool("kind: once"), beside={**GATEWAY, "spec.resumeCommand": "[go]"}),
    *each(RUN, f"{POD}.restartPolicy", "Never"),
    *each(RUN, f"{POD}.hostNetwork", "false"),
    *each(RUN, f"{POD}.volumes", "[{name: key, secret: {secretName: key, defaultMode: 0400}}]"),
    *each(RUN, f"{POD}.volumes", "[{name: tmp, emptyDir: {sizeLimit: 1Gi}}, {name: bare}]"),
    *each(RUN, f"{AGENT}.env", "[{name: A, value: '1'}, {name: B, value: }, {name: C, value: 2026-12-31}]"),
    *each(RUN, f"{AGENT}.readinessProbe", "{httpGet: {port: 80}}", "{httpGet: {port: http}}"),
    *each(RUN, f"{AGENT}.resources", "{limits: {cpu: 1, memory: 1e9}}", "{requests: {cpu: .5}}", "{}"),
    *each(RUN, "spec.template.metadata", "{creationTimestamp: null, labels: {a: b}}"),
    *each(RUN, "metadata.name", "a.b-c", "n" * 253),
    *each(RUN, "metadata.generateName", "nightly-", beside={"metadata.name": "-"}),
    *each(RUN, "metadata.labels", "{example.com/team: A_b.c, empty: ''}", "{unset: null}"),
    *each(RUN, "metadata.annotations", "{Example.com/Note: any text at all}"),
    *each(RUN, "metadata.finalizers", "[example.com/keep]"),
    *each(RUN, "metadata.creationTimestamp", "null", "2026-12-31T09:00:00Z"),
    *each(RUN, "status", "{phase: Succeeded}", "{}"),
    (STORE, GCS),
    (STORE, AZURE),
    *in_each_backend("endpoint", "http://s3:9000", "https://example.com/path"),
    *in_each_backend("prefix", "team/a=1/", "''"),
    *in_each_backend("caBundleRef", "{name: ca}"),
    *each(STORE, "spec.gcs", "null"),
    *each(
        STORE, "spec.s3.serverSideEncryption", "{algorithm: AES256}", "{algorithm: 'aws:kms', kmsKeyId: k}"
    ),
    *each(STORE, "spec.encryption", "{keySecretRef: {name: keys}}"),
    *each(PROVIDER, "spec.url", "https://example.com/v1?api-version=1"),
    *each(PROVIDER, "spec.proxy", "http://proxy:3128"),
    *each(PROVIDER, "spec.keyHeader", "api-key"),
    *each(PROVIDER, "spec.prices", "{'gpt-*': {input: 1, output: 2.5}}"),
    *each(PROVIDER, "spec.unmeteredRoutes", "[GET /models]"),
    *each(DECISION, "spec.checkpoint", "0", beside={"spec.action": "Rewind"}),
    *each(DECISION, "spec.key", "go", beside={"spec.action": "Signal"}),
    *each(DECISION, "spec.key", "chat", beside={"spec.action": "Signal", "spec.request": "message"}),
    *each(DECISION, "spec.value", "{amount: 1.5}", "false"),
    *each(QUEUE, "spec.limit", "0", "750"),
    *each(QUEUE, "spec.key", "a.B_c"),
    *each(CRON, "spec.schedule", "'@daily'", "'@every 90m'", "'*/5 6-18 ? JAN MON-FRI'"),
    *each(CRON, "spec.timeZone", "Europe/Berlin", "UTC"),
    *each(CRON, "spec.concurrencyPolicy", "Forbid", "Replace"),
    *each(CRON, "spec.startingDeadlineSeconds", "0", "3600"),
    *each(CRON, "spec.successfulJobsHistoryLimit", "0"),
    *each(CRON, f"{TICK}.metadata", "{labels: {a: b}, annotations: {c: d e}}"),
    *each(CRON, f"{TICK}.spec.storeRef", "{name: other}"),
    *each(CRON, f"{TICK}.spec.children", "{max: 5}"),
    *each(CRON, "metadata.name", "n" * 52),
]

BAD = [
    *(case for kind in SMALLEST for case in each(kind, "spec", "-", "null", "[]", "text")),
    *(case for kind in SMALLEST for path in ("spec.typo", "typo") for case in each(kind, path, "1")),
    *(case for path in DURATIONS for case in each(RUN, path, "soon", "30")),
    *each(RUN, "spec.leaseDuration", "2999ms", "0d", "1s 1s", "''", "-5s", "true", "[]", '"5s\\n"', "٣s"),
    *each(RUN, "spec.startTimeout", "999ms", "1000000s", "0w"),
    *each(RUN, "spec.progressTimeout", "0s", "0.5s"),
    *each(RUN, "spec.budget.failures", "-1", "1000001", "1.5", "'3'", "three", "true", "{}", "1e30"),
    *each(RUN, "spec.budget.failure", "3", "null"),
    *each(RUN, "spec.budget.usage", "{tokens: -1}", "{tokens: 1k}", str({f"u{i}": 1 for i in range(33)})),
    *each(RUN, "spec.budget", "3", "[3]"),
    *each(RUN, "spec.backoff.factor", "0.5", "101", "'2'", ".inf", ".nan"),
    *each(RUN, "spec.suspend", "'true'", "1"),
    *each(RUN, "spec.runId", "Upper", "a" * 64, "123", "''", "no"),
    *each(RUN, "spec.stateVersion", "2", "1.0", "é" * 64),
    *each(RUN, "spec.agentContainer", "absent"),
    *each(RUN, "spec.concurrency.key", "a/b", "-", beside={"spec.concurrency.limit": "1"}),
    *each(RUN, "spec.concurrency.limit", "0", "751", beside={"spec.concurrency.key": "a"}),
    *each(
        RUN,
        "spec.concurrency.priority",
        "high",
        "2147483648",
        beside={"spec.concurrency": "{key: a, limit: 1}"},
    ),
    *each(RUN, "spec.failureRules", "[{exitCodes: [0], action: Fail}]", "[{exitCodes: [], action: Fail}]"),
    *each(RUN, "spec.failureRules", "[{exitCodes: [1], action: fail}]", "[{action: Fail}]", "[null]", "{}"),
    *each(RUN, "spec.waitFor", "all", "true", "''"),
    *each(RUN, "spec.children", "true", "[]"),
    *each(RUN, "spec.children.max", "0", "10001"),
    *each(RUN, "spec.children.maxDepth", "-1", "9"),
    *each(RUN, "spec.children.templates", "[worker]", "[{name: Big}]", str([{"name": "t"}] * 33)),
    *each(RUN, "spec.runId", "source", beside=FORK),
    *each(RUN, "spec.forkFrom.runId", "-", "Upper", "a" * 64, "../other", beside=FORK),
    *each(RUN, "spec.forkFrom.checkpoint", "-", "-1", "planned", "1.5", str(2**63), beside=FORK),
    *each(RUN, "spec.forkFrom.repeat", "pay", "['']", f"[{'k' * 521}]", str(["k"] * 257), beside=FORK),
    *each(RUN, "spec.forkFrom.allowRunning", "'true'", beside=FORK),
    *each(RUN, "spec.forkFrom.namespace", "other", beside=FORK),
    *each(RUN, "spec.retention.onDelete", "delete"),
    *each(RUN, "spec.resumeCommand", "go on", "[sleep, 5]", "[null]"),
    *each(RUN, "spec.storeRef", "{}", "{name: Big}", "default"),
    *each(RUN, "spec.workspace.path", "work", "/", "/work/../x", "/proc", "/agentrun/x", "/a:b"),
    *each(RUN, "spec.template", "-", "{}"),
    *each(RUN, "spec.templateRef", "{name: both}"),
    *each(RUN, "spec.gateway.providers", "[]", "[openai]"),
    *each(
        RUN, "spec.gateway.tools", tool("kind: once"), tool("kind: stateful, approval: true"), beside=GATEWAY
    ),
    *each(RUN, "spec.gateway.tools", tool("kind: once"), beside={**GATEWAY, "spec.resumeCommand": "[]"}),
    *each(RUN, "spec.gateway.tools", "[{match: a b, kind: repeatable}]", tool("kind: Once"), beside=GATEWAY),
    *((RUN, {f"{POD}.{field}": "true"}) for field in ("hostNetwork", "hostPID", "shareProcessNamespace")),
    *each(RUN, f"{POD}.restartPolicy", "OnFailure"),
    *each(RUN, f"{POD}.containers", "[]", "-", "[{image: a}]"),
    *each(RUN, f"{POD}.initContainers", "[{name: agentrun-files, image: a}]"),
    *each(RUN, f"{POD}.volumes", "[{name: agentrun}]"),
    *each(RUN, f"{POD}.nodeSelector", "{gpu: true}"),
    *each(RUN, f"{AGENT}.name", "agentrun", "a" * 64),
    *each(RUN, f"{AGENT}.image", "-"),
    *each(RUN, f"{AGENT}.comand", "[go]"),
    *each(RUN, f"{AGENT}.env", *(f"[{{name: A, value: {it}}}]" for it in NO_STRINGS)),
    *each(RUN, f"{AGENT}.env", "{A: b}"),
    *each(RUN, f"{AGENT}.ports", "[{containerPort: http}]"),
    *each(RUN, f"{AGENT}.readinessProbe", "{httpGet: {port: 1.5}}", "{httpGet: {port: true}}"),
    *each(RUN, "spec.template.metadata", "{labels: {version: 1}}", "{label: {a: b}}"),
    *each(RUN, "metadata", "-", "text"),
    *each(RUN, "metadata.name", "-", "''", "Upper", "a_b", "a..b", "n" * 254, "123", "true"),
    *each(RUN, "metadata.generateName", "Nightly-", beside={"metadata.name": "-"}),
    *each(RUN, "metadata.labels", "{a: b c}", "{a: 1}", "{a/b/c: d}", f"{{a: {'v' * 64}}}", "[a]"),
    *each(RUN, "metadata.labels", f"{{{'p' * 254}/a: b}}"),
    *each(RUN, "metadata.annotations", "{a b: c}", "{a: true}", f"{{a: {'v' * (256 << 10)}}}"),
    *each(RUN, "metadata.label", "{a: b}"),
    *each(RUN, "metadata.finalizers", "[a b]"),
    *each(RUN, "metadata.ownerReferences", "[{kind: Job, name: parent}]"),
    *each(STORE, "spec.s3", "-", "{}"),
    *each(STORE, "spec.gcs", "{bucket: runs}"),
    *each(STORE, "spec.s3.bucket", "s3://runs", "ab", "12345"),
    *each(STORE, "spec.gcs.bucket", "gs://runs", beside=GCS),
    *each(STORE, "spec.azure.account", "Team", "a" * 25, "-", beside=AZURE),
    *each(STORE, "spec.azure.container", "a/b", beside=AZURE),
    *in_each_backend("endpoint", "s3:9000", "https://user:word@example.com"),
    *in_each_backend("prefix", "a//b", "../a"),
    *in_each_backend("credentialsSecretRef", "{name: ''}", "{name: a, namespace: b}"),
    *each(STORE, "spec.s3.region", "us east"),
    *each(STORE, "spec.s3.serverSideEncryption", "{algorithm: AES256, kmsKeyId: k}", "{algorithm: kms}"),
    *each(PROVIDER, "spec.api", "openai", "-", "1"),
    *each(PROVIDER, "spec.url", "example.com"),
    *each(PROVIDER, "spec.proxy", "http://proxy/path"),
    *each(PROVIDER, "spec.keyHeader", "api key"),
    *each(PROVIDER, "spec.keySecretRef", "{name: keys}"),
    *each(PROVIDER, "spec.prices", "{m: {input: 1}}", "{m: {input: -1, output: 1}}", "{m: 1}"),
    *each(PROVIDER, "spec.unmeteredRoutes", "[/models]"),
    *each(DECISION, "spec.checkpoint", "1"),
    *each(DECISION, "spec.checkpoint", "-", "-1", beside={"spec.action": "Rewind"}),
    *each(DECISION, "spec.key", "go"),
    *each(DECISION, "spec.action", "approve"),
    *each(DECISION, "spec.request", "-", "''", "17"),
    *each(DECISION, "spec.by", "-", "''"),
    *each(DECISION, "spec.comment", "c" * 4097),
    *each(QUEUE, "spec.limit", "-", "-1", "751"),
    *each(QUEUE, "spec.key", "a/b", "''"),
    *each(CRON, "spec.schedule", "-", "''", "TZ=UTC 0 6 * * *"),
    *each(CRON, "spec.timeZone", "''"),
    *each(CRON, "spec.concurrencyPolicy", "forbid"),
    *each(CRON, "spec.startingDeadlineSeconds", "-1", "1m"),
    *each(CRON, "spec.failedJobsHistoryLimit", "-1"),
    *each(CRON, f"{TICK}.metadata.name", "run"),
    *each(CRON, f"{TICK}.spec.runId", "fixed"),
    *each(CRON, f"{TICK}.spec.resumeOnly", "true"),
    *each(CRON, f"{TICK}.spec.forkFrom", *FORK.values()),
    *each(CRON, "metadata.name", "n" * 53),
]
BAD += in_a_schedule(BAD)

# An API server takes these. kubectl keeps the last of two equal keys, and the others can make no pod.
BAD_LATER = [
    *each(RUN, "spec.budget", "{failures: 1, failures: 2}"),
    *each(RUN, f"{AGENT}.ports", "[{containerPort: 4294967296}]"),
    *each(RUN, f"{AGENT}.name", "Agent"),
    *each(RUN, f"{AGENT}.image", "''"),
    *each(RUN, f"{AGENT}.volumeMounts", "[{name: absent, mountPath: /data}]"),
    *each(RUN, f"{AGENT}.resources", "{limits: {memory: 1GB}}", "{requests: {cpu: -1}}"),
    *each(RUN, f"{POD}.containers", "[{name: twin, image: a}, {name: twin, image: b}]"),
    *each(RUN, "spec.runtime.resources", "{limits: {memory: lots}}"),
    *each(RUN, "spec.template.metadata", "{labels: {a: b c}}"),
    *each(CRON, "spec.schedule", "daily", "0 0 30 2 *", "0 0 6 * * *", "'@every 10s'"),
    *each(CRON, "spec.timeZone", "Europe/Atlantis", "Local"),
    *each(CRON, f"{TICK}.metadata.labels", "{a: b c}"),
    *each(CRON, f"{TICK}.{AGENT}.volumeMounts", "[{name: absent, mountPath: /data}]"),
]


def text_of(case, name, author):
    kind, edits = case
    spec = copy.deepcopy(SMALLEST[kind]) | ({"by": author} if kind == DECISION else {})
    whole = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
    values = []
    for path, value in edits.items():
        *parents, last = path.split(".")
        holder = whole
        for parent in parents:
            holder = holder[int(parent)] if parent.isdigit() else holder.setdefault(parent, {})
        if value == "-":
            holder.pop(last, None)
        elif any(other.startswith(f"{path}.") for other in edits):
            holder[last] = yaml.safe_load(value)
        else:
            holder[last] = f"VALUE{len(values)}"
            values.append(value)
    return re.sub(r"VALUE(\d+)", lambda found: values[int(found[1])], yaml.safe_dump(whole))


def write(folder, cases, author="ada"):
    """Gives each case a file. Returns a short description of each, by its file."""
    folder.mkdir(exist_ok=True)
    described = {}
    for index, case in enumerate(cases):
        file = folder / f"case-{index}.yaml"
        file.write_text(text_of(case, file.stem, author))
        described[str(file)] = str(case)[:200]
    return described
