"""Runs the manifests of examples/claude-code and examples/codex, with a scripted model that makes edits."""

import json
import signal
import threading

from gateway.apis import Responses
from gateway.run import GatewayRun
from gateway.world import KEY, Fail, HangUp, Say, results_in
from support.local import PATIENCE, ROOT

EDITS = ["1", "2", "3", "4"]
DONE = "All the numbers are there."


class CustomToolResponses(Responses):
    """Codex's tool `exec` is a custom one: its input is a script, and not JSON."""

    def items_of(self, body):
        def as_function(item):
            if item.get("type") == "custom_tool_call":
                return {**item, "type": "function_call", "arguments": json.dumps(item["input"])}
            is_output = item.get("type") == "custom_tool_call_output"
            return {**item, "type": "function_call_output"} if is_output else item

        return [as_function(item) for item in super().items_of(body)]

    def answer(self, body, say, tokens):
        answer = super().answer(body, say, tokens)
        for item in answer["output"]:
            if item["type"] == "function_call":
                item.update(type="custom_tool_call", input=item.pop("arguments"))
        return answer


def offered_tools(holder):
    """Codex has its tools among the input, in namespaces."""
    for part in (*holder.get("tools", ()), *holder.get("input", ())):
        yield part.get("name")
        yield from offered_tools(part)


SHELL_CALLS = {
    "claude-code": lambda command: ("Bash", {"command": command}),
    "codex": lambda command: ("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))"),
}


class CodingRun(GatewayRun):
    """The model believes the conversation, and never looks at the file.

    So an edit is doubled if the restored session is behind the restored files, and lost if it is ahead.
    """

    def __init__(self, directory, world, example):
        super().__init__(directory, world)
        self.example, self.shell_call = example, SHELL_CALLS[example]
        self.workspace = self.directory / ".agentrun/runs" / self.run_id / "workspace"
        self.gateway = {}
        self.providers = ["--provider", "anthropic" if example == "claude-code" else "openai"]
        (home := self.directory / "home").mkdir()
        kept = ("PATH", "AWS_EC2_METADATA_DISABLED", "OPENAI_", "ANTHROPIC_")
        self.env = {name: value for name, value in self.env.items() if name.startswith(kept)}
        self.env["HOME"] = str(home)
        self.on_answer = lambda edit, moment: None
        world.apis["responses"] = CustomToolResponses()
        world.script = self.next_edit

    def next_edit(self, moves):
        results = " ".join(results_in(moves))
        edit = next((edit for edit in EDITS if f"made-{edit}" not in results), "end")
        self.on_answer(edit, "asking")

        def before_event(event):
            if event["type"] in ("message_stop", "response.completed"):
                self.on_answer(edit, "streaming")

        if edit == "end":
            return Say(DONE, before_event=before_event)
        pause = f"while [ -e {self.hold(edit)} ]; do sleep 0.05; done"
        call = self.shell_call(f"echo {edit} >>numbers.txt; {pause}; printf 'made-%s' {edit}")
        if call[0] not in offered_tools(self.world.seen[-1].body):
            return Fail(400, f"the request does not offer the tool {call[0]}")
        return Say(f"Now {edit}.", [call], before_event=before_event)

    def hold(self, edit):
        """While this file exists, the edit's command does not return."""
        return self.directory / f"hold-{edit}"

    def numbers(self):
        try:
            return (self.workspace / "numbers.txt").read_text().split()
        except FileNotFoundError:
            return []

    def begin(self):
        manifest = ROOT / "examples" / self.example / "run.yaml"
        return self.start(None, "-f", manifest, *self.flags(), "--no-wait")

    def interrupt(self, moment, edit, number=signal.SIGKILL):
        """Signals local mode while the CLI is `asking` for an edit, `streaming` the answer, or `editing`."""
        reached, over = threading.Event(), threading.Event()

        def on_answer(*now):
            if now == (edit, moment):
                reached.set()
                over.wait(PATIENCE)
                raise HangUp

        self.on_answer = on_answer
        if moment == "editing":
            self.hold(edit).touch()
        asked = len(self.world.answered)

        def has_edited():
            # The file of the attempt before is there until this one has restored the workspace.
            return len(self.world.answered) > asked and edit in self.numbers()

        try:
            started = self.begin()
            started.wait_until(has_edited if moment == "editing" else reached.is_set, f"{moment} {edit}")
            started.kill(number)
        finally:
            self.on_answer = lambda *_: None
            over.set()
            self.hold(edit).unlink(missing_ok=True)

    def finishes(self):
        ended = self.begin().wait()
        assert ended.code == 0, ended.stderr
        assert DONE in ended.stdout
        assert self.numbers() == EDITS

    def edits_asked_for(self):
        """How many times the model has been asked for the first edit, the second, and so on."""
        made = [" ".join(results_in(seen.moves)).count("made-") for seen in self.world.seen if seen.moves]
        return [made.count(count) for count in range(len(EDITS))]

    def files_with_the_key(self):
        return [it for it in self.directory.rglob("*") if it.is_file() and KEY.encode() in it.read_bytes()]
