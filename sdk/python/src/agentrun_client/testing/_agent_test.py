"""Turns a test's script into one `agentrun test`, and checks how the run has ended."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from agentrun_client._base.validation import Duration, duration
from agentrun_client._codec.encoder import GIVEN, encode

from ._in_process import InProcessAgent, socket_in
from ._keys import Selector, as_flag_value, strays
from ._result import RunResult

Agent = Callable[..., object] | Sequence["str | os.PathLike[str]"]
_KEYS_NAMED = 30


class AgentTest:
    """A script of answers and crashes, and the run that follows it. Each run uses the script up.

    A key may be a glob, whose `*` also matches `/`. Whatever the run does not come to fails the test.
    """

    def __init__(self) -> None:
        # Each has a flag of `agentrun test`, a key, and the JSON of its value if it takes one.
        self._script: list[tuple[str, str, bytes | None]] = []
        # The steps that the script names, as they were given.
        self._named: list[Selector] = []

    @property
    def unused(self) -> list[str]:
        """What has been scripted since the last run."""
        return [f"{flag} {key!r}" for flag, key, _ in self._script]

    def approve(self, key: str = "*", value: object = None) -> None:
        """Approves every approval that has this key."""
        self._answer("approve", key, value)

    def reject(self, key: str = "*", value: object = None) -> None:
        self._answer("reject", key, value)

    def signal(self, key: str, value: object = None) -> None:
        """Sends a signal, once the agent waits for it."""
        self._answer("signal", key, value)

    def message(self, key: str, value: object = None) -> None:
        """Adds a message to the queue with this key. Each is sent once the agent waits for it."""
        self._answer("message", key, value)

    def resolve(self, effect: Selector, *, applied: bool, result: object = None) -> None:
        """Says, as a person would, whether an effect with an unknown outcome has happened."""
        if applied:
            self._answer("applied", self._name(effect), result)
        elif result is not None:
            raise ValueError("an effect that was not applied has no result")
        else:
            self._script.append(("not-applied", self._name(effect), None))

    def crash(self, step: Selector, when: Literal["before", "during", "after"] = "during") -> None:
        """Kills the agent once at a step, which is named by its key or its function.

        Before the step nothing has begun. During it, the work is done and the result is lost. After it, the
        result is stored and the agent has not been told.
        """
        if when not in ("before", "during", "after"):
            raise ValueError(f'when must be "before", "during" or "after", not {when!r}')
        self._script.append((f"crash-{when}", self._name(step), None))

    def _name(self, step: Selector) -> str:
        value = as_flag_value(step)
        self._named.append(step)
        return value

    def _answer(self, flag: str, key: str, value: object) -> None:
        self._script.append((flag, key, encode(value, GIVEN, f"the answer to {key!r}", "value")))

    def run(
        self,
        agent: Agent,
        input: object = None,
        *,
        expect: str = "Succeeded",
        spec: Mapping[str, object] | None = None,
        flags: Sequence[str] = (),
        timeout: Duration | None = 120,
    ) -> RunResult:
        """Runs the agent until it ends, escalates, or waits for something that the script does not answer.

        Args:
            agent: What you give `agentrun_client.run`, which then runs in this process. Or a command, as a
                list of words, for which each attempt is a new process.
            input: The run's input.
            expect: The phase or the reason that the run must come to, such as "Waiting".
            spec: Fields of the run's spec by their paths, such as {"budget.failures": 0}.
            flags: Further flags of `agentrun test`, such as ["--provider", "openai"].
            timeout: The limit for the whole run, in real time.
        """
        __tracebackhide__ = True
        script, named, self._script, self._named = self._script, self._named, [], []
        if isinstance(agent, str) or not (callable(agent) or isinstance(agent, Sequence)):
            raise TypeError(
                "the agent must be a function, such as `lambda: run(graph)`, or a list of words, such as "
                f'[sys.executable, "agent.py"]; it is a {type(agent).__name__}'
            )
        if inspect.iscoroutinefunction(agent) and _has_running_loop():
            raise RuntimeError("an async test needs `await agent_test.run_async(...)`")
        with tempfile.TemporaryDirectory(prefix="agentrun-") as name, contextlib.ExitStack() as stack:
            folder, program = Path(name), _find_program()
            report, log = folder / "report.json", folder / "log"
            line = [
                program,
                "test",
                f"--report={report}",
                *_flags(folder, script, input, spec, timeout),
                *flags,
            ]
            in_process = InProcessAgent(agent, folder) if callable(agent) else None
            command = [program, "attach", socket_in(folder)] if callable(agent) else agent
            serve = stack.enter_context(in_process.listening()) if in_process else subprocess.Popen.wait
            with (
                log.open("wb") as output,
                subprocess.Popen(
                    [*line, "--", *command], stdin=subprocess.DEVNULL, stdout=output, stderr=output
                ) as runtime,
            ):
                try:
                    serve(runtime)
                finally:
                    runtime.terminate()
            printed = log.read_text(errors="replace")
            sys.stderr.write(printed)
            error, returned = (in_process.error, in_process.returned) if in_process else (None, None)
            if runtime.returncode != 0:
                raise AssertionError(_last_error(printed, runtime.returncode)) from error
            found = json.loads(report.read_bytes())
        result = RunResult(found, returned, printed)
        if problems := list(
            _problems(result, expect, found["unused"], named, is_in_process=bool(in_process))
        ):
            raise AssertionError("\n".join(problems)) from error
        return result

    async def run_async(self, agent: Agent, input: object = None, **options: Any) -> RunResult:
        """`run` for an async test. The agent has a thread of its own, and so its own event loop."""
        import asyncio

        return await asyncio.to_thread(self.run, agent, input, **options)


def _problems(
    result: RunResult, expect: str, unused: list[str], named: list[Selector], *, is_in_process: bool
) -> Iterator[str]:
    """The ways in which the run is not the one that the test has described."""
    if expect not in (result.phase, result.reason):
        yield f"the run is {result.phase} ({result.reason}), not {expect}: {result.message}"
    keys = list(dict.fromkeys(call.key for call in result.calls))
    if unused:
        missed = ", ".join(" ".join(shlex.split(flag)).lstrip("-") for flag in unused)
        yield f"the run never came to: {missed}. Its keys: {keys[:_KEYS_NAMED]}"
    for step in named:
        for key in strays(step, keys):
            yield f"{as_flag_value(step)} also matches {key!r}, of another function; name the step by its key"
    # A framework hands a tool's error to the model, and goes on.
    for call in result.calls:
        if is_in_process and call.outcome == "failed" and (call.message or "").startswith("AssertionError"):
            yield f"an assertion has failed in {call.key!r}: {call.message}"


def _flags(
    folder: Path,
    script: Sequence[tuple[str, str, bytes | None]],
    input: object,
    spec: Mapping[str, object] | None,
    timeout: Duration | None,
) -> list[str]:
    def in_file(name: str, content: bytes) -> str:
        """Values go in files, since the length of a command line is limited."""
        (folder / name).write_bytes(content)
        return f"@{folder / name}"

    flags = [
        f"--{flag}={key}" + ("" if value is None else f"={in_file(f'{position}.json', value)}")
        for position, (flag, key, value) in enumerate(script)
    ]
    if input is not None:
        flags.append("--input=" + in_file("input.json", encode(input, GIVEN, "the run's input", "input")))
    for path, value in (spec or {}).items():
        flags.append(f"--set={path}={encode(value, GIVEN, 'the spec', path).decode()}")
    if (limit := duration("timeout", timeout)) is not None:
        flags.append(f"--timeout={limit if isinstance(limit, str) else f'{round(limit * 1000)}ms'}")
    return flags


def _find_program() -> str:
    """The `agentrun` that is named, or else the one installed with this Python, or else any on the path."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    named = os.environ.get("AGENTRUN_BINARY")
    if found := shutil.which(named or "agentrun", path=search):
        return os.path.abspath(found)
    raise FileNotFoundError(
        f"AGENTRUN_BINARY is {named!r}, which is no program"
        if named
        else "testing an agent needs the `agentrun` program. Install the agentrun-operator wheel, or set "
        "AGENTRUN_BINARY"
    )


def _last_error(printed: str, code: int) -> str:
    return printed[max(printed.rfind("agentrun: "), 0) :].strip() or f"agentrun test has exited with {code}"


def _has_running_loop() -> bool:
    import asyncio

    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False
