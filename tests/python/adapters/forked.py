"""A local run whose attempts are forks of the test's process, so that no attempt imports a framework."""

import contextlib
import os
import signal
import sys
import traceback

from gateway.run import NO_TELEMETRY
from gateway.world import KEY, HangUp
from support.local import Local

import agentrun_client as agentrun

ESCALATED, WAITING = 3, 4
# Hands its variables over, and then ends as the fork did.
STAND_IN = 'env -0 >"$0.new" && mv "$0.new" "$0" && read -r code <"$1" && exit "$code"'


def variables(world):
    return NO_TELEMETRY | {
        "OPENAI_BASE_URL": f"{world.url}/v1",
        "OPENAI_API_KEY": KEY,
        "TOOLS_URL": f"{world.url}/tools",
        "no_proxy": "*",
    }


class ForkedRun(Local):
    def __init__(self, directory, world):
        super().__init__(directory)
        self.world, self.pid = world, None
        self.env |= variables(world)
        os.mkfifo(self.directory / "code")

    def go(self, main, *options):
        """Runs attempts of `main` until the run ends, escalates or waits."""
        file = self.directory / "environment"
        started = self.start(["sh", "-c", STAND_IN, file, self.directory / "code"], "--no-wait", *options)
        with open(self.directory / "code", "r+b", buffering=0) as pipe:
            while True:
                started.wait_until(lambda: file.exists() or started.process.poll() is not None, "an attempt")
                if not file.exists():
                    return started.wait()
                given = dict(line.split("=", 1) for line in file.read_text().split("\0") if line)
                file.unlink()
                pipe.write(b"%d\n" % self._attempt(main, given))

    def _attempt(self, main, given):
        if pid := os.fork():
            self.pid = pid
            try:
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            except BaseException:
                self.kill()
                raise
            return 128 - code if code < 0 else code
        code = 0
        try:
            os.chdir(self.directory)
            os.environ.update(given)
            agentrun.run(main)
        except SystemExit as ended:
            code = ended.code
        except BaseException:
            traceback.print_exc()
            code = 1
        finally:
            sys.stderr.flush()
            os._exit(code)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def kill_at(self, event, number=1):
        """Kills the agent at the world's `number`th such event, such as "model" or "did refund"."""
        seen, before = [], self.world.hook

        def hook(happened):
            before(happened)
            seen.append(happened)
            if happened == event and seen.count(event) == number:
                self.kill()
                raise HangUp

        self.world.hook = hook

    def waits(self, main, *options):
        """The subjects of the approvals that the run comes to wait for."""
        ended = self.go(main, *options)
        assert ended.code == WAITING, ended.stderr
        return [request.get("subject") for request in self.pending().values()]

    def escalates(self, main, *options):
        """The reason and the message."""
        ended = self.go(main, *options)
        assert ended.code == ESCALATED, ended.stdout + ended.stderr
        return "{reason}: {message}".format(**self.status())

    def usage(self):
        return self.status()["spent"]["usage"]

    def endings(self):
        return [attempt["reason"] for attempt in self.status()["attempts"]]


def attempt():
    return int(os.environ["AGENTRUN_ATTEMPT"])


def crash_in(*attempts):
    if attempt() in attempts:
        os.kill(os.getpid(), signal.SIGKILL)
