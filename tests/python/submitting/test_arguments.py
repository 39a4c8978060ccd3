"""Mistakes that are caught before any call, and run ids from business keys."""

import re
import subprocess
import sys
import uuid

import pytest

import agentrun_client as agentrun


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.mark.parametrize("run_id", ["", "Order-17", "a_b", "a.b", "-a", "a-", "a\n", "a" * 64, 17, None])
def test_an_invalid_run_id_points_to_run_id_for(run_id):
    with pytest.raises(ValueError, match=f"run id {re.escape(repr(run_id))} is not .*run_id_for"):
        agentrun.submit(run_id, image="agent")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": None}, "has no image"),
        ({"command": "python agent.py"}, "command must be a list"),
        ({"env": {"PORT": 80}}, r"env\['PORT'\] must be a string"),
        ({"labels": ["a"]}, "labels must map names to strings"),
        ({"template": {"containers": []}}, "must be a pod template"),
        ({"spec": {"templateRef": "refunds"}}, "templateRef must name a PodTemplate"),
        ({"spec": {"runId": "other"}}, "spec has the runId 'other'"),
        (
            {"spec": {"agentContainer": "b"}, "template": {"spec": {"containers": [{"name": "a"}]}}},
            "no such container",
        ),
        ({"spec": {"budget": {"deadline": object()}}}, "spec and template must be JSON"),
        ({"budget": {"failures": 1}}, "no argument 'budget'.*spec="),
        ({"input": {"ids": [2**63]}}, r"input\['ids'\]\[0\] is beyond 64 bits"),
        ({"input": {"limit": float("inf")}}, r"input\['limit'\] is not finite"),
        ({"input": [float("nan")]}, r"input\[0\] is not finite"),
        ({"input": [2**3000]}, r"input\[0\] .*too large for a JSON number"),
        ({"input": {"file": object()}}, r"input\[.file.\] .*no stored form"),
        ({"input": ["\ud800"]}, r"input\[0\] has a lone surrogate"),
        ({"namespace": "a/b"}, "the namespace 'a/b' is not"),
        ({"timeout": -1}, "timeout must be"),
    ],
)
def test_a_bad_argument_is_named(options, words):
    with pytest.raises((TypeError, ValueError, agentrun.UnstorableValue), match=words):
        agentrun.submit("run", **{"image": "agent", **options})


@pytest.mark.parametrize(
    ("content", "context", "words"),
    [
        (None, None, "there is no kubeconfig at .*config, and this is not a pod"),
        ("{", None, "the kubeconfig .* cannot be used"),
        ("just text", None, "the kubeconfig .* cannot be used"),
        ("", None, "no current context"),
        ("contexts: [{name: prod, context: {}}]", "dev", "no context 'dev'; its contexts are: prod"),
        ("contexts: [{name: prod, context: {cluster: gone}}]", "prod", "cannot be used.*gone"),
    ],
)
def test_an_unusable_kubeconfig_says_why(tmp_path, content, context, words):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(agentrun.ClusterRefused, match=words):
        agentrun.submit("run", image="agent", context=context)


def test_only_submitting_needs_the_kubernetes_package():
    program = (
        "import sys; sys.modules.update(kubernetes=None, urllib3=None, yaml=None, typing_extensions=None);"
        "import agentrun_client as a; a.submit(a.run_id_for('x'), image='agent')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.stderr.endswith("pip install 'agentrun-client[kubernetes]'\n")


def test_a_run_id_for_a_key_never_changes():
    # The hash is the start of: printf '["refund","Order #17"]' | sha256sum
    assert agentrun.run_id_for("refund", "Order #17") == "refund-order-17-8a31908199af4db710e7"


def test_different_keys_get_different_valid_run_ids():
    keys = [
        *[(key,) for key in ("", "-", "a", "A", "é", "注文", "1", 1, True, None, "a b", "a-b")],
        *[("x" * 41 + " " + end,) for end in "ab"],
        ("a", "b"),
        (["a", "b"],),
        ({"a": 1},),
        (uuid.UUID(int=1),),
    ]
    ids = {agentrun.run_id_for(*key) for key in keys}
    assert len(ids) == len(keys)
    assert all(re.fullmatch("[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", run_id) for run_id in ids)


def test_the_order_of_an_objects_keys_does_not_change_its_run_id():
    assert agentrun.run_id_for({"a": 1, "b": 2}) == agentrun.run_id_for({"b": 2, "a": 1})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": "agent"}, "cannot be combined with image: the PodTemplate refunds"),
        ({"command": ["run"], "env": {"A": "b"}}, "cannot be combined with command or env"),
        ({"template": {"spec": {}}}, "cannot be combined with template"),
    ],
)
@pytest.mark.parametrize("ref", [{"template_ref": "refunds"}, {"spec": {"templateRef": {"name": "refunds"}}}])
def test_a_template_ref_takes_nothing_else_of_the_pod(ref, options, words):
    with pytest.raises(ValueError, match=words):
        agentrun.submit("run", **ref, **options)
