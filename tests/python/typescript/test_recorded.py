"""What people see of a TypeScript agent."""

import json

from client.recorded import events, inputs, is_stored
from support.local import ROOT

from .client import built

SECRET, HIDDEN = "hunter2-hunter2", "[hidden]"


def run(local, body, **env):
    built()
    dist = ROOT / "sdk/typescript/dist/node"
    source = f"""const agentrun = require({json.dumps(str(dist))}), ai = require({json.dumps(f"{dist}/ai")});
        const secret = ["hunter2", "hunter2"].join("-"), work = () => {{}};
        agentrun.run(async () => {{ {body} }});"""
    ended = local.run(["node", "-e", source], "--set", "budget.failures=0", env=env)
    assert ended.code == 0, ended.stderr


def test_arguments_are_recorded_and_credentials_are_not(local):
    body = """
        await agentrun.effect("pay", work, { ignore: [1] })({ cents: 45, apiKey: secret }, secret);
        await agentrun.call("headers", work, new Map([["Authorization", secret]]), { env: { ANY: secret } });
        await agentrun.call("texts", work, `pg://ada:${secret}@db`, `curl -u ${process.env.STRIPE_KEY}`);
        await agentrun.call("large", work, `first${"x".repeat(2 << 20)}last`);
    """
    run(local, body, STRIPE_KEY="sk-0123456789")
    found = inputs(local)
    assert found["pay"] == [{"cents": 45, "apiKey": HIDDEN}]
    assert found["headers"] == [{"$js": "Map", "value": [["Authorization", HIDDEN]]}, {"env": HIDDEN}]
    assert found["texts"] == [f"pg://ada:{HIDDEN}@db", f"curl -u {HIDDEN}"]
    assert (found["large"][:8], found["large"][-7:]) == ('["firstx', 'xlast"]')
    assert not is_stored(local, SECRET)


def test_what_is_sensitive_stays_hidden(local):
    body = """
        agentrun.publish("salary", 90000, { sensitive: true });
        await agentrun.sleep("flush", "1ms");
        await agentrun.step("outer", (it) => agentrun.call("inner", work, it), { sensitive: true })(secret);
    """
    run(local, body)
    assert [data for _, data in events(local)] == [None]
    assert events(local, "--show-sensitive") == [("salary", 90_000)]
    assert is_stored(local, "inner")
    assert not is_stored(local, SECRET)


def test_the_ai_adapter_shows_the_users_messages_and_a_tools_arguments(local):
    body = """
        const call = { type: "tool-call", toolCallId: "1", toolName: "refund", input: '{"cents":45}' };
        const model = ai.durableModel({ doGenerate: async () => ({ content: [call], usage: {} }) });
        const tools = ai.durableTools({ refund: { execute: work } }, { refund: { kind: "once" } });
        const messages = [{ role: "user", content: "Refund me" }];
        const prompt = [{ role: "system", content: secret }, ...messages];
        await model.doGenerate({ prompt, headers: { "x-own": secret } });
        await tools.refund.execute({ cents: 45 }, { toolCallId: "1", messages, context: { own: secret } });
    """
    run(local, body)
    found = {key.split("/")[0]: value for key, value in inputs(local).items()}
    assert found == {"model": [{"role": "user", "content": "Refund me"}], "tool": {"cents": 45}}
    assert not is_stored(local, SECRET)
