"""Exceptions come back from the journal as the agent caught them."""

import builtins
import dataclasses
import json
import subprocess
import urllib.error
from pathlib import Path

import httpx
import openai
import pydantic
import pytest
import requests

import agentrun_client as agentrun
from agentrun_client._failures import stored_errors


class Diverged(BaseException):
    pass


def diverge(part):
    raise Diverged(part)


def again(error):
    return stored_errors.rebuild(json.loads(stored_errors.store(error)), diverge)


def raised(function, *arguments):
    with pytest.raises(BaseException) as caught:  # noqa: PT011
        function(*arguments)
    return caught.value


class Declined(Exception):
    __slots__ = ("bank",)

    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code, self.bank = code, None


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    amounts: tuple


class Age(pydantic.BaseModel):
    years: int

    @pydantic.field_validator("years")
    @classmethod
    def positive(cls, years):
        if years < 0:
            raise ValueError("is negative")
        return years


ERRORS = {
    "keywords": (Declined(code=51), ["code", "bank"]),
    "dataclass": (Frozen((1, 2)), ["amounts"]),
    "file": (raised(open, "/no/such/file"), ["errno", "filename", "strerror"]),
    "bare OSError": (OSError("no number"), ["errno"]),
    "key": (KeyError(("a", 1)), []),
    "json": (raised(json.loads, "{"), ["pos", "doc", "msg"]),
    "unicode": (raised(b"\xff".decode), ["start", "object", "reason"]),
    "process": (subprocess.CalledProcessError(2, ["make"], b"out"), ["returncode", "stdout"]),
    "exit": (SystemExit(2), ["code"]),
    "stop": (StopIteration(5), ["value"]),
    "failure": (agentrun.RateLimited("slow down", retry_after=30), ["retry_after"]),
    "group": (builtins.ExceptionGroup("two", [ValueError(1), Declined(code=5)]), ["message"]),
    "validation": (raised(Age.model_validate, {"years": "old"}), ["title"]),
    "validator": (raised(Age.model_validate, {"years": -1}), ["title"]),
}


def assert_same(copy, name):
    error, attributes = ERRORS[name]
    assert (type(copy), str(copy), repr(copy)) == (type(error), str(error), repr(error))
    assert [getattr(copy, it) for it in attributes] == [getattr(error, it) for it in attributes]


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_comes_back_as_it_was(name):
    assert_same(again(ERRORS[name][0]), name)


def test_the_frozen_sample_is_still_read():
    sample = json.loads(Path(__file__).with_name("sample-errors-1.json").read_text())
    for name in ("keywords", "file", "group", "validation"):
        assert_same(stored_errors.rebuild(sample[name], diverge), name)
    assert stored_errors.rebuild(sample["response"], diverge).response.headers["Retry-After"] == "7"


def too_many_requests():
    request = httpx.Request("POST", "http://127.0.0.1/v1", headers={"Authorization": "Bearer s3cret"})
    return httpx.Response(429, request=request, headers={"retry-after": "7"}, json={"error": "slow"})


def from_requests():
    response = requests.Response()
    response.status_code, response._content = 429, b'{"error": "slow"}'
    response.headers["retry-after"] = "7"
    response.request = requests.Request("GET", "http://127.0.0.1", {"X-Key": "s3cret"}).prepare()
    return raised(response.raise_for_status)


@pytest.mark.parametrize(
    "error",
    [
        raised(too_many_requests().raise_for_status),
        openai.RateLimitError("slow", response=too_many_requests(), body={"code": "slow"}),
        from_requests(),
    ],
    ids=["httpx", "openai", "requests"],
)
def test_a_response_keeps_what_handlers_read_and_no_credential(error):
    assert b"s3cret" not in stored_errors.store(error)
    copy = again(error)
    response = copy.response
    assert (type(copy), str(copy), bool(response)) == (type(error), str(error), bool(error.response))
    assert isinstance(response, type(error.response))
    assert (response.status_code, response.headers.get("Retry-After")) == (429, "7")
    assert response.json() == {"error": "slow"}
    assert not hasattr(response, "novel")
    failure = agentrun.classify(copy)
    assert (type(failure), failure.retry_after) == (agentrun.RateLimited, 7)
    with pytest.raises(Diverged, match=r"Response\.cookies"):
        _ = response.cookies


def test_the_error_of_urllib_keeps_its_code():
    copy = again(urllib.error.HTTPError("http://127.0.0.1", 404, "Not Found", {}, None))
    assert (copy.code, str(copy)) == (404, "HTTP Error 404: Not Found")


def test_a_cause_whose_module_is_not_imported_keeps_its_name_and_base():
    error = RuntimeError("outer")
    error.__cause__ = type("Lazy", (ConnectionResetError,), {"__module__": "not_imported"})("inner")
    cause = again(error).__cause__
    assert (type(cause).__name__, str(cause)) == ("Lazy", "inner")
    assert isinstance(cause, ConnectionResetError)
    with pytest.raises(stored_errors.NotRebuilt, match="not_imported:Lazy is not defined"):
        again(error.__cause__)


def test_a_stored_name_that_is_no_exception_is_refused():
    stored = json.loads(stored_errors.store(ValueError()))
    with pytest.raises(stored_errors.NotRebuilt):
        stored_errors.rebuild({**stored, "error": ["subprocess:Popen"]}, diverge)


def test_an_error_over_the_limit_is_not_stored():
    assert stored_errors.store(ValueError("x" * (1 << 20))) is None
