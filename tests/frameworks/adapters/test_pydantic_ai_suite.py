"""Pydantic AI's own suite for durable engines, against the real runtime."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from unittest import mock

import httpx
import pytest
from examples.relay import serving
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from support.local import PATIENCE, Local

from agentrun_client.pydantic_ai import AgentRunDurability


@dataclass
class Journal:
    """A run, and the steps that the runtime has recorded for it: each one's `begin` and its result."""

    local: Local
    agent: object
    prompt: str
    steps: list = field(default_factory=list)
    failed: list = field(default_factory=list)


class Engine:
    name = "AgentRun"

    def __init__(self, directory, stack):
        self.directory, self.stack, self.journals = directory, stack, {}

    def durability(self):
        return AgentRunDurability()

    def _new(self, agent, prompt):
        local = self.stack.enter_context(Local(self.directory, f"run-{len(self.journals)}"))
        self.journals[local.run_id] = journal = Journal(local, agent, prompt)
        return journal

    async def run(self, agent, prompt):
        return await self._attempt(self._new(agent, prompt))

    async def recover(self, run, *, after=None):
        journal = self.journals[run.id]
        return await self._attempt(journal if after is None else self._beginning_of(journal, after))

    def _beginning_of(self, whole, count):
        """A journal cannot be cut short, so its first steps are copied to a new one."""
        journal = self._new(whole.agent, whole.prompt)
        with self._watched(journal) as url, httpx.Client(trust_env=False, timeout=PATIENCE) as client:
            for begin, result in whole.steps[:count]:
                token = client.post(f"{url}/v1/steps/begin", json=begin).json()["token"]
                client.post(f"{url}/v1/steps/complete", json={"token": token, "result": result})
        return journal

    @contextlib.contextmanager
    def _watched(self, journal):
        """The run's next attempt, through a relay that notes what is recorded."""
        begun = {}

        def respond(call):
            status, headers, content = call.forward(runtime)
            if call.path.startswith("/v1/steps/"):
                sent, reply = json.loads(call.body), json.loads(content)
                if "token" in reply:
                    begun[reply["token"]] = {name: sent[name] for name in ("key", "input")}
                elif reply.get("recorded"):
                    journal.steps.append((begun[sent["token"]], sent["result"]))
                elif call.path.endswith("/fail"):
                    journal.failed.append(begun[sent["token"]]["key"])
            return status, headers, content

        with journal.local.attempt(), serving(respond) as url:
            runtime = os.environ["AGENTRUN_URL"]
            with mock.patch.dict(os.environ, AGENTRUN_URL=url):
                yield url

    async def _attempt(self, journal):
        with self._watched(journal):
            try:
                output = (await journal.agent.run(journal.prompt)).output
            except Exception as error:
                output = error
        units = [begin["key"] for begin, _ in journal.steps]
        return EngineRun(journal.local.run_id, output, units, failed=journal.failed[:])


class TestAgentRun(DurableEngineSuite):
    # The tests run under pytest-asyncio, like all others here, and not under anyio's plugin as well.
    pytestmark = pytest.mark.asyncio

    @pytest.fixture
    def engine(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
        with contextlib.ExitStack() as stack:
            yield Engine(tmp_path / "runs", stack)
