"""Types `kubectl agentrun ...`, so that kubectl itself has to find the plugin."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from local.reading import UNSAFE
from local.terminal import Terminal
from support.cluster import DEADLINE, setting
from support.local import Ended, Started, binary

ERROR, USAGE, ESCALATED, TIMED_OUT, FAILED, REFUSED, UNHEALTHY = range(1, 8)


def environment(**variables):
    """With the plugin on PATH, and without the developer's own AWS account."""
    setting("CLUSTER")  # Outside the test cluster, kubectl would use the developer's own context.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    return {
        **inherited,
        "PATH": f"{Path(binary()).parent}:{os.environ['PATH']}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_COLOR": "",
        "TERM": "xterm",
        **variables,
    }


def execute(line, code=0, stdin="", env=None, cwd=None):
    """Checks the exit code and, since this is no terminal, that nothing printed could drive one."""
    done = subprocess.run(
        list(map(str, line)),
        input=stdin.encode(),
        capture_output=True,
        env=environment(**env or {}),
        cwd=cwd,
        timeout=DEADLINE,
    )
    ended = Ended(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert ended.code == code, f"{line}\n{ended.stdout}\n{ended.stderr}"
    assert not UNSAFE.search(ended.stdout + ended.stderr), ended
    return ended


@contextlib.contextmanager
def at_a_terminal(line, env=None, cwd=None):
    started = Terminal(list(map(str, line)), env=environment(**env or {}), cwd=cwd)
    with contextlib.closing(started):
        yield started


def rows(table):
    """The rows of a table, by its headings."""
    heading, *lines = (re.split(" {3,}", line.strip()) for line in table.split("\n\n")[0].splitlines())
    return [dict(zip(heading, line, strict=True)) for line in lines]


def suggestions(text):
    """The commands that end lines of `text`."""
    return re.findall("(?:^| {2,})(kubectl .*)$", text, re.MULTILINE)


class Person:
    def __init__(self, *flags):
        self.flags = flags

    def line(self, *words):
        return ["kubectl", "agentrun", *self.flags, *words]

    def __call__(self, *words, **options):
        return execute(self.line(*words), **options)

    def json(self, *words, **options):
        return json.loads(self(*words, "-o", "json", **options).stdout)

    def who(self, *flags):
        return Person(*self.flags, *flags)

    @contextlib.contextmanager
    def meanwhile(self, log, *words):
        started = Started(self.line(*words), log, env=environment())
        try:
            yield started
        finally:
            started.kill()
