"""The demo's story in local mode. Each claim is checked, and one that does not hold ends the story.

hack/try runs this, with the client and examples/api-tests on PYTHONPATH.
"""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import json_server
import service

ROOT = Path(__file__).resolve().parents[3]
AGENT = "examples/api-tests/agent.py"
GATEWAY = "examples/gateway"
BUILD = ["cargo", "build", "--locked", "--profile", "try", "--no-default-features", "--bin", "agentrun"]
CASES_BEFORE_KILL = 5
SECONDS_PER_CASE = 0.1
TIMEOUT_SECONDS = 120
EXIT_WAITING = 4


def require(holds: object, complaint: str) -> None:
    if not holds:
        sys.exit(f"try: {complaint}")


def quote(line: str) -> None:
    sys.stdout.write(f"          | {line}\n")


def build() -> str:
    """Returns the binary's path, which Cargo's settings can move."""
    print("Building agentrun for local mode. A first build takes a few minutes.")
    command = [*BUILD, "--message-format", "json-render-diagnostics"]
    built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    require(built.returncode == 0, "the build failed")
    messages = [json.loads(line) for line in built.stdout.splitlines() if line.startswith(b"{")]
    return next(str(message["executable"]) for message in messages if message.get("executable"))


class Service:
    """The service under test. It counts the cases that it answers, whatever the agent prints.

    It leaves one request unanswered, so that the kill falls in the same step on a machine of any speed.
    """

    def __init__(self) -> None:
        self.answered = 0
        self.holding = threading.Event()
        self.release = threading.Event()
        self.url = json_server.serve_in_background(self._answer)

    def _answer(self, method: str, path: list[str], query: dict[str, str], body: Any) -> tuple[int, Any]:
        if self.answered == CASES_BEFORE_KILL and not self.holding.is_set():
            self.holding.set()
            self.release.wait()
            raise SystemExit  # Ends only this request's thread. The agent that sent it is dead.
        time.sleep(SECONDS_PER_CASE)
        self.answered += 1
        return service.answer(method, path, query, body)


class Shop:
    """The shop and the stand-in model of the gateway's example. It counts the model's answers.

    It leaves the model's first request after the refund unanswered, which is where the kill falls.
    """

    def __init__(self) -> None:
        # The other example's service has the same name.
        spec = importlib.util.spec_from_file_location("shop", ROOT / GATEWAY / "service.py")
        assert spec is not None
        assert spec.loader is not None
        self._service = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self._service)
        self.refunds: list[Any] = self._service.ledger
        self.answers = 0
        self.holding = threading.Event()
        self.release = threading.Event()
        self.url = json_server.serve_in_background(self._answer)

    def _answer(self, method: str, path: list[str], query: dict[str, str], body: Any) -> Any:
        if path[0] == "v1":
            if self.refunds and not self.holding.is_set():
                self.holding.set()
                self.release.wait()
                raise SystemExit
            self.answers += 1
        return self._service.answer(method, path, query, body)


class Invocation:
    """One `agentrun local` process, whose output is shown and kept as it comes."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        self.lines: list[str] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            quote(line.rstrip())
            self.lines.append(line.rstrip())

    def starting(self, *prefixes: str) -> list[str]:
        return [line for line in self.lines if line.startswith(prefixes)]

    def preparation(self) -> list[str]:
        return self.starting("Reading ", "Generated ")

    def cases(self) -> list[str]:
        return self.starting("  agrees ", "  DIFFERS ")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            running = self._reader.is_alive()
            if condition():
                return
            require(running and time.monotonic() < deadline, f"the run did not get to {what}")
            time.sleep(0.02)

    def expect_exit(self, expected: int) -> None:
        self.wait_until(lambda: not self._reader.is_alive(), "its exit")
        code = self.process.wait(TIMEOUT_SECONDS)
        require(code == expected, f"agentrun local exited with {code}, and not with {expected}")


class Chapter:
    """One run. `launch` is what `agentrun local` needs to start its agent."""

    def __init__(self, binary: str, folder: Path, run_id: str, launch: list[str], **variables: str) -> None:
        self.binary = binary
        self.launch = launch
        self.run_flags = ["--run-id", run_id, "--dir", str(folder / "runs")]
        # The story is the same everywhere: it calls no real model, and no proxy stands before its services.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
        self.env = {**inherited, **variables, "no_proxy": "*"}
        self.began = time.monotonic()

    def narrate(self, text: str) -> None:
        sys.stdout.write(f"{time.monotonic() - self.began:6.1f} s  {text}\n")

    @contextlib.contextmanager
    def agentrun_local(self) -> Iterator[Invocation]:
        process = subprocess.Popen(
            [self.binary, "local", *self.run_flags, "--no-wait", *self.launch],
            cwd=ROOT,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        try:
            yield Invocation(process)
        finally:
            process.kill()
            process.wait()

    def command(self, *words: str) -> bytes:
        command = [self.binary, "local", *words, *self.run_flags]
        done = subprocess.run(command, env=self.env, capture_output=True, timeout=TIMEOUT_SECONDS)
        complaint = done.stderr.decode(errors="replace").strip()
        require(done.returncode == 0, f"agentrun local {words[0]} failed: {complaint}")
        return done.stdout

    def status(self) -> Any:
        return json.loads(self.command("status", "--json"))


class WithTheClient(Chapter):
    def __init__(self, binary: str, folder: Path) -> None:
        self.service = Service()
        self.suite = folder / "suite.json"
        launch = ["--", sys.executable, AGENT]
        super().__init__(
            binary, folder, "api-tests", launch, API_URL=self.service.url, SAVE_TO=str(self.suite)
        )

    def work_and_kill(self) -> list[str]:
        """Returns the cases that were finished."""
        self.narrate(f"Starting an agent that writes tests for an API: agentrun local -- python {AGENT}")
        with self.agentrun_local() as run:
            run.wait_until(
                lambda: self.service.holding.is_set() and len(run.cases()) == CASES_BEFORE_KILL,
                f"test case {CASES_BEFORE_KILL + 1}",
            )
            require(run.starting("Reading ") and run.starting("Generated "), "it did not read and generate")
            self.narrate(f"Killing it with SIGKILL, in the middle of test case {CASES_BEFORE_KILL + 1}.")
            run.process.kill()
            run.expect_exit(-signal.SIGKILL)
        self.service.release.set()
        return run.cases()

    def resume(self, finished: list[str]) -> None:
        self.narrate("Running the same command again.")
        with self.agentrun_local() as run:
            run.expect_exit(EXIT_WAITING)
        require(not run.preparation(), "the second attempt read or generated again")
        require(not set(finished) & set(run.cases()), "the second attempt repeated a finished test case")
        require(run.cases(), "the second attempt tried no test case")
        self.narrate(f"It did not read or generate again, and went on with test case {len(finished) + 1}.")

    def approve(self) -> None:
        status = self.status()
        require(status.get("reason") == "AwaitingApproval", f"the run awaits no approval: {status}")
        require(not self.suite.exists(), "the suite was saved before its approval")
        self.narrate(f"It waits for approval, with no process running: {status['pending'][0]['subject']}")
        self.narrate("Approving: agentrun local approve")
        self.command("approve")

    def finish(self) -> None:
        self.narrate("Running the same command a last time.")
        with self.agentrun_local() as run:
            run.expect_exit(0)
        require(not run.preparation() and not run.cases(), "the last attempt repeated a step")

    def show_suite(self) -> None:
        status = self.status()
        require(status["phase"] == "Succeeded", f"the run did not succeed: {status}")
        require(self.suite.exists(), "the run saved no suite")
        suite = json.loads(self.suite.read_bytes())
        cases, findings = suite["cases"], suite["findings"]
        require(status["outputs"]["cases"] == len(cases) > 0, "the suite lacks cases that the run reports")
        self.narrate(f"The run has succeeded. Its suite of {len(cases)} cases begins:")
        for case in cases[:3]:
            quote(json.dumps(case))
        require(findings, "the agent did not find the service's bug")
        self.narrate("Where the service differs from its OpenAPI file:")
        for finding in findings:
            quote(finding)

        tried, answered = len(cases) + len(findings), self.service.answered
        require(answered == tried, f"the service answered {answered} requests for {tried} test cases")
        print(f"The service answered {answered} requests for {tried} test cases: no finished step ran twice.")
        disruptions, failures = (status["spent"].get(name, 0) for name in ("disruptions", "failures"))
        require(disruptions == failures == 0, f"the kill was charged to a budget: {status['spent']}")
        print("The kill was charged to none of the run's budgets.")

    def tell(self) -> None:
        self.resume(self.work_and_kill())
        self.approve()
        self.finish()
        self.show_suite()


class ThroughTheGateway(Chapter):
    def __init__(self, binary: str, folder: Path) -> None:
        self.shop = Shop()
        launch = [
            "-f",
            f"{GATEWAY}/run.yaml",
            "--provider",
            "openai",
            "--",
            sys.executable,
            f"{GATEWAY}/agent.py",
        ]
        url = self.shop.url
        super().__init__(binary, folder, "gateway", launch, SHOP_URL=url, OPENAI_BASE_URL=f"{url}/v1")
        self.env.pop("TICKET", None)

    def ask_and_approve(self) -> None:
        self.narrate(f"Starting it: agentrun local -f {GATEWAY}/run.yaml --provider openai")
        with self.agentrun_local() as run:
            run.expect_exit(EXIT_WAITING)
        require(not self.shop.refunds, "the refund was paid before its approval")
        subject = self.status()["pending"][0]["subject"]
        self.narrate(f"The gateway withholds the model's answer until a person approves: {subject}")
        self.command("approve")

    def refund_and_kill(self) -> None:
        self.narrate("Approved. Running the same command again.")
        with self.agentrun_local() as run:
            run.wait_until(
                lambda: self.shop.holding.is_set() and bool(run.starting("Calling ")), "its refund"
            )
            self.narrate("The refund is paid. Killing it with SIGKILL, while the model thinks.")
            run.process.kill()
            run.expect_exit(-signal.SIGKILL)
        self.shop.release.set()

    def finish(self) -> None:
        self.narrate("Running the same command a last time. The agent starts from the top.")
        with self.agentrun_local() as run:
            run.expect_exit(0)
        require(not run.starting("Calling "), "the resumed agent called a finished tool again")
        require(len(self.shop.refunds) == 1, f"the shop paid {len(self.shop.refunds)} refunds")
        receipt = self.shop.refunds[0]["id"]
        require(any(receipt in line for line in run.lines), "the model was not told of the refund")

    def show_transcript(self) -> None:
        self.narrate("The run has succeeded. Its conversation: agentrun local transcript")
        for line in self.command("transcript").decode().splitlines():
            if line:
                quote(line)
        calls = json.loads(self.command("transcript", "--json"))["calls"]
        turns, answers = sum("answer" in call for call in calls), self.shop.answers
        require(answers == turns, f"the model gave {answers} answers for {turns} turns")
        print(f"The shop paid one refund, and the model gave {answers} answers for {turns} turns.")

    def tell(self) -> None:
        print(f"\nNext, an agent that has never heard of agentrun: {GATEWAY}/agent.py, a plain tool loop.")
        self.ask_and_approve()
        self.refund_and_kill()
        self.finish()
        self.show_transcript()


def main() -> None:
    # An exit by exception stops the run and removes its folder.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    binary = os.path.abspath(os.environ.get("AGENTRUN_BINARY") or build())
    require(os.path.isfile(binary) and os.access(binary, os.X_OK), f"{binary} is not a program")
    with tempfile.TemporaryDirectory(prefix="agentrun-try-") as folder:
        WithTheClient(binary, Path(folder)).tell()
        ThroughTheGateway(binary, Path(folder)).tell()


if __name__ == "__main__":
    main()
