"""A local run whose agent calls the scripted provider through the gateway."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
from support.local import Local, binary

from .world import KEY, HangUp

AGENTS = Path(__file__).parent / "agents"
ESCALATED, WAITING, KILLED = 3, 4, -9
RULES = [
    {"match": "refund", "kind": "once"},
    {"match": "lookup", "kind": "repeatable"},
    {"match": "note", "kind": "repeatable"},
]
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
}


class GatewayRun(Local):
    """`gateway` is spec.gateway without its providers, and may be edited between two starts."""

    def __init__(self, directory, world):
        super().__init__(directory)
        self.world = world
        self.gateway = {"resume": True, "tools": [dict(rule) for rule in RULES]}
        self.spec = {}
        self.providers = ["--provider", "openai", "--provider", "anthropic"]
        theirs = ("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "CLAUDE", "CODEX")
        inherited = self.env.items()
        self.env = {
            k: v for k, v in inherited if not k.startswith(theirs) and not k.upper().endswith("_PROXY")
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env |= NO_TELEMETRY | {
            "OPENAI_BASE_URL": f"{world.url}/v1",
            "ANTHROPIC_BASE_URL": world.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
            "TOOLS_URL": f"{world.url}/tools",
            "PYTHONPATH": str(AGENTS),
        }

    def use_provider(self, **spec):
        """Takes the provider `main` from a manifest, in place of the caller's variables."""
        key = {"keySecretRef": {"name": "key", "key": "value"}}
        provider = {"api": "OpenAI", "url": f"{self.world.url}/v1", **key, **spec}
        template = {"spec": {"containers": [{"name": "agent", "image": "none"}]}}
        self.objects = [
            {"kind": "ModelProvider", "metadata": {"name": "main"}, "spec": provider},
            {"kind": "Secret", "metadata": {"name": "key"}, "stringData": {"value": f"{KEY}\n"}},
            {
                "apiVersion": "agentrun.dev/v1alpha1",
                "kind": "AgentRun",
                "metadata": {"name": "test"},
                "spec": {"template": template, "gateway": {"providers": [{"name": "main"}]}},
            },
        ]
        self.providers = ["-f", "run.json"]

    def flags(self):
        if self.providers[0] == "-f":
            (self.directory / "run.json").write_text(json.dumps({"kind": "List", "items": self.objects}))
        fields = {f"gateway.{name}": value for name, value in self.gateway.items()} | self.spec
        return [
            *self.providers,
            *(word for path, value in fields.items() for word in ("--set", f"{path}={json.dumps(value)}")),
        ]

    def launch(self, agent, *options):
        """`agent` is a command, or Python source that may use agents/loop.py."""
        command = self.script("from loop import *\n" + agent) if isinstance(agent, str) else agent
        return self.start(command, *self.flags(), "--no-wait", *options)

    def go(self, agent, *options):
        return self.launch(agent, *options).wait()

    def go_until(self, agent, event, count=1, *options):
        """Kills local mode, and so the agent, when the world's hook has this event for the `count`th time.

        An event of None stands for any.
        """
        events, started = [], []

        def hook(seen):
            events.extend([seen] if event in (seen, None) else [])
            if len(events) >= count:
                self.killed_at = events[count - 1]
                started[0].kill()
                raise HangUp

        self.world.hook = hook
        started.append(self.launch(agent, *options))
        try:
            return started[0].wait()
        finally:
            self.world.hook = lambda _: None

    def kill_at(self, agent, event, count=1, *options):
        ended = self.go_until(agent, event, count, *options)
        assert ended.code == KILLED, ended.stderr

    def prints(self, agent, *options):
        """The last line of an agent that must succeed."""
        ended = self.go(agent, *options)
        assert ended.code == 0, ended.stderr
        return ended.stdout.splitlines()[-1]

    def escalates(self, agent, reason, *options):
        """The message of a run that must escalate for this reason."""
        ended = self.go(agent, *options)
        status = self.status()
        assert (ended.code, status["reason"]) == (ESCALATED, reason), ended.stderr
        return status["message"]

    def usage(self):
        return self.status()["spent"].get("usage", {})

    def transcript(self, *flags):
        line = [binary(), "local", "transcript", *self._which, *flags]
        return subprocess.run(line, capture_output=True, text=True, env=self.env, timeout=60)

    def calls(self):
        return json.loads(self.transcript("--json", "--show-sensitive").stdout)["calls"]

    @contextlib.contextmanager
    def clients(self):
        """Makes the test the agent of one attempt, with both SDKs. Leaving kills local mode."""
        file = self.directory / "environment.json"
        file.unlink(missing_ok=True)
        source = f"""import json, os, time
open("environment.new", "w").write(json.dumps(dict(os.environ)))
os.rename("environment.new", "{file.name}")
time.sleep(3600)"""
        started = self.launch([sys.executable, "-c", source])
        try:
            started.wait_until(file.exists, "the agent's start")
            yield Clients(json.loads(file.read_text()))
        finally:
            started.kill()


class Clients:
    def __init__(self, env):
        self.env = env
        self.openai = openai.OpenAI(base_url=env["OPENAI_BASE_URL"], api_key="dummy", max_retries=0)
        self.anthropic = anthropic.Anthropic(
            base_url=env["ANTHROPIC_BASE_URL"], api_key="dummy", max_retries=0
        )

    def chat(self, prompt="Refund A-17", model="m", **options):
        return self.openai.chat.completions.create(
            model=model, messages=[{"role": "user", "content": prompt}], **options
        )
