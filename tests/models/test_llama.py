"""Through the gateway to a real model server, whose own counters must equal the run's."""

import os
import re
import socket
import subprocess
import urllib.request

import pytest
from gateway.world import KEY
from support.local import wait_until

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
FOLLOW_UP = {"role": "user", "content": "And what is the capital of Italy?"}


class Llama:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {KEY}"})
        with urllib.request.urlopen(request, timeout=60) as reply:
            return reply.read().decode()

    def is_ready(self):
        try:
            return self.get("/health")
        except OSError:
            return False

    def counters(self):
        """It counts the tokens that it has computed, which leaves out those of a prompt that were cached."""
        metrics = dict(re.findall(r"^llamacpp:(\w+) (\S+)$", self.get("/metrics"), re.MULTILINE))
        return int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"])


@pytest.fixture
def llama(request, tmp_path):
    """A new server, which demands the key. It has no prompt cache, unless the parameter is true."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["AGENTRUN_TEST_LLAMA_SERVER"], "--model", os.environ["AGENTRUN_TEST_MODEL"]]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, "--metrics", "--offline"]
    command += ["--ctx-size", "512", "--parallel", "1", "--threads", "1", "--temp", "0"]
    command += ["--cache-prompt" if getattr(request, "param", False) else "--no-cache-prompt"]
    log, server = tmp_path / "llama.log", Llama(port)
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: process.poll() is not None or server.is_ready(), "llama.cpp's start")
            assert process.poll() is None, log.read_text()
            yield server
        finally:
            process.kill()


@pytest.fixture
def clients(run, llama):
    run.env |= {"OPENAI_BASE_URL": f"{llama.url}/v1", "ANTHROPIC_BASE_URL": llama.url}
    run.gateway = {}
    with run.clients() as clients:
        yield clients


def chat(clients, messages, stream):
    """The stream does not ask for its usage, so the gateway has to."""
    reply = clients.openai.chat.completions.create(model="m", messages=messages, max_tokens=16, stream=stream)
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
    return reply.choices[0].message.content


def responses(clients, messages, stream):
    items = [{"type": "message", **message} for message in messages]
    reply = clients.openai.responses.create(model="m", input=items, max_output_tokens=16, stream=stream)
    if stream:
        return "".join(event.delta for event in reply if event.type == "response.output_text.delta")
    return reply.output_text


def messages(clients, messages, stream):
    reply = clients.anthropic.messages.create(model="m", messages=messages, max_tokens=16, stream=stream)
    if stream:
        return "".join(event.delta.text for event in reply if event.type == "content_block_delta")
    return reply.content[0].text


def converse(ask, clients, stream):
    answer = ask(clients, QUESTION, stream)
    assert "Paris" in answer
    assert "Rome" in ask(clients, [*QUESTION, {"role": "assistant", "content": answer}, FOLLOW_UP], stream)


def counts(run, tokens):
    """The run's counts, once its status, which follows the journal with a delay, has this many tokens."""
    wait_until(lambda: run.usage().get("tokens", 0) >= tokens, f"a status with {tokens} tokens", timeout=30)
    usage = run.usage()
    return usage["inputTokens"], usage["outputTokens"], usage["tokens"]


each_api = pytest.mark.parametrize("ask", [chat, responses, messages])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@each_api
@streamed_or_not
def test_the_runs_token_counts_are_the_servers_own(run, llama, clients, ask, stream):
    converse(ask, clients, stream)
    prompt, predicted = llama.counters()
    assert counts(run, prompt + predicted) == (prompt, predicted, prompt + predicted)


@each_api
@streamed_or_not
@pytest.mark.parametrize("llama", [True], indirect=True, ids=["cached"])
def test_a_cached_prompt_is_counted_whole(run, llama, clients, ask, stream):
    assert "Paris" in ask(clients, QUESTION, stream)
    prompt, _ = llama.counters()
    assert "Paris" in ask(clients, QUESTION, stream)
    computed, predicted = llama.counters()
    assert computed < 2 * prompt, "the server has not used its cache"
    total = 2 * prompt + predicted
    assert counts(run, total) == (2 * prompt, predicted, total)
