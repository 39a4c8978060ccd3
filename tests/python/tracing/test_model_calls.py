"""The gateway's spans, by OpenTelemetry's conventions for generative AI."""

import json

import pytest
from gateway.apis import OUTPUT
from gateway.run import GatewayRun
from gateway.world import KEY, LOOKUP, Fail, in_turn, running_world
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from .collector import named, outline

CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
CONVENTIONS = {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}
CONVERSES = 'converse("Where is my parcel?")'
CONTENT = ("my parcel", "Step 1.", "A-17")


@pytest.fixture
def run(tmp_path, trace):
    with running_world() as world, GatewayRun(tmp_path, world) as run:
        world.script = in_turn([LOOKUP])
        yield trace(run)


def calls(collector):
    found = [span for span in collector.spans if "gen_ai.operation.name" in span.attributes]
    return sorted(found, key=lambda span: span.start)


def test_each_call_has_a_span_with_its_usage_and_no_content(run, collector):
    run.use_provider(prices={"m": {"input": 1000, "output": 1000}})
    assert run.go(CONVERSES).code == 0
    assert outline(collector.spans).count("run test > attempt 1 > chat m") == 2
    expected = {
        "kind": "CLIENT",
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.usage.output_tokens": OUTPUT,
    }
    spans = [span.attributes for span in calls(collector)]
    for attributes in spans:
        assert attributes.items() >= expected.items()
        assert {name for name in attributes if name.startswith("gen_ai.")} <= CONVENTIONS
    assert sum(it["gen_ai.usage.input_tokens"] for it in spans) == run.world.tokens - 2 * OUTPUT
    assert sum(it["agentrun.usage.costUsd"] for it in spans) == pytest.approx(run.usage()["costUsd"])
    assert not any(map(collector.has_seen, (*CONTENT, KEY)))


def test_a_call_names_its_answer(run, collector):
    assert run.go(CONVERSES).code == 0
    spans = [span.attributes for span in calls(collector)]
    assert [it.get("gen_ai.response.finish_reasons") for it in spans] == [["tool_calls"], ["stop"]]
    assert all(it.get("gen_ai.response.id") and it.get("gen_ai.response.model") == "m" for it in spans)


def test_a_streamed_call_to_anthropic_has_its_provider_and_settings(run, collector):
    agent = """
import urllib.request
body = {"model": "m", "max_tokens": 50, "temperature": 0.5, "stream": True, "messages": [user("Hello")]}
url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"content-type": "application/json"}
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()"""
    assert run.go(agent).code == 0
    expected = {
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.max_tokens": 50,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.usage.output_tokens": OUTPUT,
    }
    assert named(collector.spans, "chat m").attributes.items() >= expected.items()


def test_a_failed_call_is_an_error(run, collector):
    run.world.script = lambda _: Fail(400, "no such model")
    run.spec["budget.failures"] = 0
    assert run.go(CONVERSES).code != 0
    [call] = calls(collector)
    assert call.attributes["error.type"] == "400"
    assert "no such model" in call.error


def test_content_is_sent_on_request(run, collector):
    run.env |= CAPTURE
    assert run.go(CONVERSES).code == 0
    last = calls(collector)[-1].attributes
    asked, [answer] = (json.loads(last[f"gen_ai.{side}.messages"]) for side in ("input", "output"))
    assert [message["role"] for message in asked[:2]] == ["system", "user"]
    assert asked[1]["parts"] == [{"type": "text", "content": "Where is my parcel?"}]
    assert asked[-1]["role"] == "tool"
    assert (answer["role"], answer["parts"]) == ("assistant", [{"type": "text", "content": "lookup A-17"}])
    assert answer["finish_reason"] == "stop"


def test_the_content_of_a_sensitive_run_is_never_sent(run, collector):
    run.env |= CAPTURE
    run.gateway["sensitive"] = True
    assert run.go(CONVERSES).code == 0
    assert len(calls(collector)) == 2
    assert not any(map(collector.has_seen, CONTENT))
