"""Generated requests, valid and not: no reply is a 5xx, and none departs from the description."""

import math
import time

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from support.local import PATIENCE

from .conftest import WITH_CHILDREN
from .description import ENDING, JSON, OPERATIONS, SCHEMAS, STRICT, validate

config = schemathesis.Config.from_dict({"seed": 1, "generation": {"mode": "all", "database": "none"}})
schema = schemathesis.openapi.from_dict(STRICT, config=config)
BOUNDED = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)


class Target:
    """Keeps generated calls from ending the runtime, and from waiting for generated durations."""

    def __init__(self, start):
        self.start, self.runtime, self.accepted, self.good_until = start, None, 0, 0

    def prepare(self, operation, body):
        if time.monotonic() > self.good_until:
            self.runtime, self.good_until = self.start(operation), math.inf
        if isinstance(body, dict) and isinstance(body.get("token"), str):
            body["token"] = self.runtime.call("beginStep", {"key": f"{operation.id}/{self.accepted}"})[
                "token"
            ]
        return self.runtime.url

    def note_success(self, operation, reply):
        self.accepted += 1
        if operation.id == "beginStep" and "token" in reply:
            # A second begin of an open effect would wait for its timeout, or stop the attempt.
            self.runtime.call("failStep", {"token": reply["token"], "outcome": "notApplied"})
        if operation.id in ("completeRun", "failAttempt"):
            # The runtime goes 10 s after the agent's last word.
            self.good_until = min(self.good_until, time.monotonic() + 2)


def stop_and_keep(runtime):
    """A stopped attempt lives on while a step is under way."""
    runtime.call("beginStep", {"key": "under way"})
    runtime.call("waitFor", {"key": "stop", "kind": "signal"})


@pytest.fixture
def target(start, shared):
    def runtime_for(operation):
        # No child is started, since the stand-in would run a generated input.
        if operation.id == "spawnChild":
            runtime = start(*WITH_CHILDREN)
            stop_and_keep(runtime)
            return runtime
        runtime = start() if operation.id in ENDING else shared
        if operation.id == "waitFor":
            # A stopped attempt waits out no sleep.
            stop_and_keep(runtime)
        if operation.id == "getValue":
            runtime.call("putValue", b"\xff", key=operation.parameters["key"]["example"])
        return runtime

    target = Target(runtime_for)
    yield target
    assert target.accepted, "no generated request got past the checks of its arguments"


@schema.parametrize()
@BOUNDED
def test_every_reply_to_a_generated_request_is_described(case, target):
    operation = OPERATIONS[case.operation.definition.raw["operationId"]]
    url = target.prepare(operation, case.body)
    response = case.call(base_url=url, session=target.runtime.http, timeout=PATIENCE)
    case.validate_response(response, checks=[not_a_server_error])
    [content_type] = response.headers["content-type"]
    reply = response.json() if content_type == JSON else response.content
    if case.method.upper() == operation.method:
        operation.check_reply(response.status_code, content_type, reply)
    else:
        assert response.status_code in (404, 405)
        validate(reply, SCHEMAS["Error"])
    if response.status_code == 200:
        target.note_success(operation, reply)
