"""What the chart makes of its values."""

import json
import shutil

import pytest
import yaml
from support.local import ROOT

from .rendering import (
    CHART,
    FIRST_VALUES,
    NAMESPACE,
    of_kind,
    only,
    operator_container,
    render,
    template,
)

ON = {"enabled": True}
EVERYTHING = {
    "metrics": {"serviceMonitor": ON, "prometheusRule": ON, "dashboard": ON},
    "networkPolicy": ON,
}
SERVER = {"enabled": True, "url": "https://runs.example.com"}
OIDC = {"issuer": "https://id.example.com", "clientId": "agentrun"}
TRACED = {"endpoint": "http://collector:4318"}
SERVED = {**EVERYTHING, "server": {**SERVER, "oidc": OIDC, "ingress": ON}, "tracing": TRACED}
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
HOOK = {"name": "hook", "url": "https://hooks.example.com/runs"}


def settings_text(values):
    return environment(render(values))["AGENTRUN_SETTINGS"]


def environment(objects):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in operator_container(objects)["env"]
    }


def part(name, objects):
    """The objects of the "operator" or of the "server"."""
    return [each for each in objects if each["metadata"]["name"].endswith(f"-{name}")]


def oidc(**fields):
    return {"server": {**SERVER, "oidc": {**OIDC, **fields}}}


def endpoints(*each):
    return {"notifications": {"endpoints": each}}


def grants(*each):
    return {"workloadIdentity": {"allow": [{"namespaces": ["a"], "bucket": "runs", **it} for it in each]}}


def rights(objects):
    """What the objects' accounts are bound to, as (namespace, resource, verb, name). None stands for any."""
    roles = {
        (role["metadata"].get("namespace"), role["metadata"]["name"]): role["rules"]
        for role in of_kind("Role", objects) + of_kind("ClusterRole", objects)
    }
    return {
        (namespace, resource, verb, name)
        for binding in of_kind("RoleBinding", objects) + of_kind("ClusterRoleBinding", objects)
        for namespace in [binding["metadata"].get("namespace")]
        for rule in roles[namespace, binding["roleRef"]["name"]]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [None])
    }


@pytest.mark.parametrize("values", [{}, SERVED, {"namespaces": ["a"]}], ids=["plain", "all", "limited"])
def test_the_first_charts_values_give_what_todays_defaults_do(tmp_path, values):
    reused = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(FIRST_VALUES, reused / "values.yaml")
    assert render(values, chart=reused) == render(values)


def test_settings_that_are_not_used_are_left_out_for_an_older_image():
    settings = json.loads(settings_text({}))
    assert set(settings) == {"runtime", "workloadIdentity"}
    assert set(settings["runtime"]) == {"image", "imagePullPolicy", "resources"}


def test_settings_reach_the_operator():
    allow = [{"namespaces": ["a"], "bucket": "runs"}]
    runtime = {"imagePullSecrets": [{"name": "registry"}], "resources": {"limits": {"cpu": 2}}}
    notifications = {"source": "prod-eu", "giveUpAfter": "1h", "endpoints": [HOOK]}
    values = {"namespaces": ["a", "b"], "workloadIdentity": {"allow": allow}, "notifications": notifications}
    settings = json.loads(settings_text({**values, "runtime": runtime}))
    given = settings.pop("runtime")
    assert settings == values
    assert given["imagePullSecrets"] == [{"name": "registry"}]
    assert given["resources"]["limits"] == {"cpu": "2", "memory": "1Gi"}


def test_dollar_signs_in_a_url_are_hidden_from_the_kubelet():
    text = settings_text(endpoints({"name": "hook", "url": "https://example.com/$(POD_NAME)/$$"}))
    assert "example.com/$$(POD_NAME)/$$$$" in text


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"namespaces": ["Agents"]}, "namespaces"),
        ({"namespaces": ["a", "a"]}, "namespaces"),
        ({"notifications": {"giveUpAfter": "soon"}}, "giveUpAfter"),
        (endpoints(HOOK, HOOK), "two are named hook"),
        (endpoints({"name": "hook"}), "hook needs exactly one of url and urlSecretRef"),
        (endpoints({**HOOK, "urlSecretRef": {"name": "a", "key": "b"}}), "exactly one of"),
        (endpoints({**HOOK, "events": ["finished"]}), "approvalRequested"),
        (endpoints({**HOOK, "url": "hooks.example.com"}), "url"),
        ({"metrics": {"prometheusRule": {**ON, "disabled": ["Noise"]}}}, "Noise is none of AgentRun"),
        ({"networkPolicy": {"egress": [{"port": 9000}]}}, "port"),
        ({"server": ON}, "server.url is needed"),
        ({"server": {**SERVER, "url": "https://example.com/runs"}}, "url"),
        (oidc(issuer=""), "both issuer and clientId"),
        (oidc(issuer="http://id.example.com"), "https://"),
        (oidc(groupsPrefix=""), "groupsPrefix must not be empty"),
        (oidc(usernamePrefix="system:oidc:"), "usernamePrefix must not"),
        ({"tracing": {**TRACED, "sampleRatio": 2}}, "sampleRatio"),
        ({"proxy": {"httpsProxy": "proxy:3128"}}, "httpsProxy"),
        ({"proxy": {"caBundle": "ca.crt"}}, "caBundle"),
        ({"proxy": {"caBundle": f"{PEM}-----BEGIN PRIVATE KEY-----"}}, "holds a private key"),
        ({"proxy": {"caBundle": PEM * 2000}}, "over 64 KiB"),
        (grants({"type": "azure"}), "account"),
        (grants({"type": "gcs", "account": "runs"}), "azure"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(values, cause):
    done = template(values)
    assert done.returncode != 0
    assert cause in done.stderr


def test_a_limited_operator_has_only_nodes_its_lease_and_its_secrets_outside_its_namespaces():
    secret = {"name": "hook", "urlSecretRef": {"name": "urls", "key": "hook"}}
    signed = {**HOOK, "name": "signed", "signingSecretRef": {"name": "keys", "key": "hook"}}
    limited = rights(render({"namespaces": ["a", "b"], **endpoints(secret, signed)}))
    everywhere = rights(render({})) - {(None, "nodes", "get", None)}
    served = {(namespace, *right) for namespace in "ab" for _, *right in everywhere}
    assert served <= limited
    assert limited - served == {
        (None, "nodes", "get", None),
        (NAMESPACE, "leases", "create", None),
        (NAMESPACE, "leases", "get", "agentrun-operator"),
        (NAMESPACE, "leases", "update", "agentrun-operator"),
        (NAMESPACE, "secrets", "get", "urls"),
        (NAMESPACE, "secrets", "get", "keys"),
    }


def test_an_endpoint_without_secrets_gives_no_right_to_any():
    limited = rights(render({"namespaces": ["a"], **endpoints(HOOK)}))
    assert {namespace for namespace, resource, *_ in limited if resource == "secrets"} == {"a"}


def test_every_selector_finds_its_target():
    objects = render(EVERYTHING)
    pod = only("Deployment", objects)["spec"]["template"]["metadata"]["labels"]
    service, monitor = only("Service", objects), only("ServiceMonitor", objects)["spec"]
    policy = only("NetworkPolicy", objects)["spec"]
    for selector, labels in [
        (service["spec"]["selector"], pod),
        (only("PodDisruptionBudget", objects)["spec"]["selector"]["matchLabels"], pod),
        (policy["podSelector"]["matchLabels"], pod),
        (monitor["selector"]["matchLabels"], service["metadata"]["labels"]),
    ]:
        assert selector
        assert selector.items() <= labels.items()
    [exposed], [served] = service["spec"]["ports"], operator_container(objects)["ports"]
    assert monitor["endpoints"][0]["port"] == exposed["name"]
    assert exposed["targetPort"] == served["name"]
    assert policy["ingress"] == [{"ports": [{"protocol": "TCP", "port": served["containerPort"]}]}]


def test_a_network_policys_own_rules_replace_all_but_dns():
    peers = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
    rule = {"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": [{"port": 9000}]}
    objects = render({"networkPolicy": {**ON, "metricsFrom": peers, "egress": [rule]}})
    policy = only("NetworkPolicy", objects)["spec"]
    dns, *others = policy["egress"]
    assert {port["port"] for port in dns["ports"]} == {53, 5353}
    assert others == [rule]
    assert policy["ingress"][0]["from"] == peers


def test_the_server_gets_its_settings_and_the_operator_its_address():
    shared = {"namespaces": ["a"], "workloadIdentity": {"allow": [{"namespaces": ["a"], "bucket": "runs"}]}}
    secret, notifications = {"name": "oidc", "key": "secret"}, {"source": "prod-eu", "endpoints": [HOOK]}
    objects = render(
        {**shared, **oidc(clientSecretRef=secret, groupsClaim="roles"), "notifications": notifications}
    )
    env = environment(part("server", objects))
    settings = json.loads(env["AGENTRUN_SERVER_SETTINGS"])
    assert settings.pop("oidc").items() >= {**OIDC, "groupsClaim": "roles", "groupsPrefix": "oidc:"}.items()
    assert settings == {**shared, "url": SERVER["url"], "cluster": "prod-eu"}
    assert env["AGENTRUN_OIDC_CLIENT_SECRET"] == {"secretKeyRef": secret}
    operator = json.loads(environment(part("operator", objects))["AGENTRUN_SETTINGS"])
    assert operator["notifications"]["serverUrl"] == SERVER["url"]


def test_a_limited_server_has_only_reviews_outside_its_namespaces():
    granted = {
        "agentruns": "get list watch create patch",
        "cronagentruns": "get list patch",
        "agentrundecisions": "get create",
        "checkpointstores": "get list",
        "secrets": "get",
        "configmaps": "get",
    }
    assert rights(part("server", render({"namespaces": ["a"], "server": SERVER}))) == {
        *(("a", resource, verb, None) for resource, verbs in granted.items() for verb in verbs.split()),
        *((None, review, "create", None) for review in ("tokenreviews", "subjectaccessreviews")),
    }


def test_the_server_is_hardened_like_the_operator_and_no_selector_finds_both():
    def pod(objects):
        return only("Deployment", objects)["spec"]["template"]

    objects = render(SERVED)
    server, operator = part("server", objects), part("operator", objects)
    assert pod(server)["spec"]["securityContext"] == pod(operator)["spec"]["securityContext"]
    assert operator_container(server)["securityContext"] == operator_container(operator)["securityContext"]
    for own, other in [(server, operator), (operator, server)]:
        for selector in [
            only("Service", own)["spec"]["selector"],
            only("Deployment", own)["spec"]["selector"]["matchLabels"],
            only("PodDisruptionBudget", own)["spec"]["selector"]["matchLabels"],
            only("NetworkPolicy", own)["spec"]["podSelector"]["matchLabels"],
        ]:
            assert selector.items() <= pod(own)["metadata"]["labels"].items()
            assert not selector.items() <= pod(other)["metadata"]["labels"].items()
    ingress = only("Ingress", server)["spec"]
    assert ingress["tls"] == [{"hosts": [ingress["rules"][0]["host"]]}] == [{"hosts": ["runs.example.com"]}]


def test_the_admission_policy_exempts_only_servers_that_are_enabled_or_named():
    def conditions(values):
        [policy] = of_kind("ValidatingAdmissionPolicy", part("decisions", render(values)))
        return [condition["expression"] for condition in policy["spec"].get("matchConditions", [])]

    assert conditions({"server": {**SERVER, "enabled": False}}) == []
    other = {"otherServers": [{"namespace": "blue", "serviceAccount": "b-server"}]}
    names = f'"system:serviceaccount:{NAMESPACE}:agentrun-server","system:serviceaccount:blue:b-server"'
    assert conditions({"server": SERVER, "admission": other}) == [
        f"!(request.userInfo.username in [{names}])"
    ]


def test_tracing_becomes_the_usual_variables_and_runtimes_may_lack_the_headers():
    secret = {"name": "otlp", "key": "headers"}
    tracing = {**TRACED, "sampleRatio": 0, "captureContent": True, "headersSecretRef": secret}
    env = environment(render({"tracing": tracing, "runtime": {"logInterval": "0s"}}))
    assert {name: value for name, value in env.items() if name.startswith("OTEL_")} == {
        "OTEL_EXPORTER_OTLP_ENDPOINT": TRACED["endpoint"],
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_HEADERS": {"secretKeyRef": secret},
        "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": "0",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    runtime = json.loads(env["AGENTRUN_SETTINGS"])["runtime"]
    optional = {"secretKeyRef": {**secret, "optional": True}}
    assert runtime["env"] == [{"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": optional}]
    assert runtime["logInterval"] == "0s"


def test_what_is_optional_can_be_left_out():
    values = {"podDisruptionBudget": {"enabled": False}, "roles": {"install": False}}
    kinds = [each["kind"] for each in render({**values, "admission": {"enabled": False}})]
    assert sorted(kinds) == ["ClusterRole", "ClusterRoleBinding", "Deployment", "Service", "ServiceAccount"]


def test_the_manual_names_every_value():
    def paths(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "resources":
                yield from paths(value, f"{prefix}{key}.")
            else:
                yield prefix, key

    rows = (ROOT / "docs/install.md").read_text().splitlines()
    assert [
        prefix + key
        for prefix, key in paths(yaml.safe_load((CHART / "values.yaml").read_text()))
        if not any(f"`{prefix}{key}`" in row or (f"`{prefix}" in row and f"`.{key}`" in row) for row in rows)
    ] == []
