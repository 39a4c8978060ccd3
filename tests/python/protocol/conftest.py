"""A real runtime under `agentrun local`, whose agent only waits while the test makes the calls."""

import contextlib
import itertools
import os
import signal
import subprocess
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import requests
from support.local import PATIENCE, Local, binary

from .description import JSON, OPERATIONS, validate

# A child whose input is text runs that as a command, with no double quotes. Any other succeeds.
STAND_IN = [
    "sh",
    "-c",
    """if [ "$AGENTRUN_RUN_ID" != test ]; then
      eval "$("$AGENTRUN_BINARY" input | sed -n 's/^"\\(.*\\)"$/\\1/p')"; exit
    fi
    echo "$$ $AGENTRUN_URL" >new && mv new agent && exec sleep 3600""",
]
WITH_CHILDREN = ("--set", "children={}")
LINGER = ("--set", "linger=1h")


class Runtime:
    def __init__(self, local, options):
        self.local = local
        self.http = requests.Session()
        self.http.trust_env = False
        self.calls = []
        self.options = options
        self._start()
        self._meet_agent()

    def _start(self):
        # --no-wait would switch lingering off.
        flags = () if LINGER[1] in self.options else ("--no-wait",)
        self.started = self.local.start(STAND_IN, *flags, *self.options)

    def _meet_agent(self):
        note = self.local.directory / "agent"
        self.started.wait_until(note.exists, "the agent's start")
        self._pid, self.url = note.read_text().split()
        note.unlink()
        self.http.close()

    def _end_agent(self):
        os.kill(int(self._pid), signal.SIGTERM)

    def next_attempt(self, *decision):
        """`decision` is the words after `agentrun local`, for a run that needs one to go on."""
        self._end_agent()
        if decision:
            self.started.wait()
            self.local.decide(*decision)
            self._start()
        self._meet_agent()

    def verb(self, *words, stdin=""):
        """Runs an in-pod verb, as the agent would."""
        env = {**self.local.env, "AGENTRUN_URL": self.url}
        line = [binary(), *words]
        return subprocess.run(line, input=stdin, capture_output=True, text=True, env=env, timeout=PATIENCE)

    def finish(self):
        self._end_agent()
        return self.started.wait().outputs

    def send(self, method, path, **options):
        return self.http.request(method, self.url + path, timeout=PATIENCE, **options)

    def _exchange(self, operation, body, parameters):
        """Any reply is held to the description."""
        query = dict(parameters)
        path = operation.path.format(key=quote(query.pop("key", ""), safe=""))
        headers = {"Idempotency-Key": query.pop("Idempotency-Key", None)}
        query = {
            name: str(value).lower() if isinstance(value, bool) else value for name, value in query.items()
        }
        content = {"data" if isinstance(body, bytes) else "json": body}
        response = self.send(operation.method, path, params=query, headers=headers, **content)
        content_type = response.headers["Content-Type"]
        reply = response.json() if content_type == JSON else response.content
        operation.check_reply(response.status_code, content_type, reply)
        return response.status_code, reply

    def call(self, operation_id, body=None, resend_as=None, **parameters):
        """A request that fits the description, and must succeed."""
        operation = OPERATIONS[operation_id]
        parameters |= {"Idempotency-Key": resend_as} if resend_as else {}
        for name, value in parameters.items():
            validate(value, operation.parameters[name]["schema"])
        assert (body is not None) == bool(operation.bodies)
        if operation.body_schema:
            validate(body, operation.body_schema)
        status, reply = self._exchange(operation, body, parameters)
        assert status == 200, reply
        self.calls.append(SimpleNamespace(operation=operation, parameters=parameters, body=body, reply=reply))
        return reply

    def refusal(self, operation_id, body=None, **parameters):
        status, reply = self._exchange(OPERATIONS[operation_id], body, parameters)
        assert status != 200, reply
        return reply["error"]


@pytest.fixture
def start(tmp_path):
    """Starts a new run with these options of `agentrun local`."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(*options):
            runtime = Runtime(stack.enter_context(Local(tmp_path / str(next(numbers)))), options)
            stack.enter_context(runtime.http)
            return runtime

        yield start


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One run for the tests that do not end its attempt."""
    with Local(tmp_path_factory.mktemp("shared")) as local:
        runtime = Runtime(local, WITH_CHILDREN)
        with runtime.http:
            yield runtime
