"""Real libraries' errors, from a provider on loopback, get their failure classes."""

import asyncio
import contextlib
import json
import pickle
import socket
import sys
import time
import urllib.request
from email.utils import formatdate

import aiohttp
import anthropic
import botocore.config
import botocore.session
import httpx
import openai
import pytest
import requests
from google.api_core import exceptions as google

import agentrun_client as agentrun
from agentrun_client import ContextOverflow, PermissionMissing, RateLimited, Transient, Unavailable
from agentrun_client._failures import classification

from .provider import raised

MESSAGES = [{"role": "user", "content": "hello"}]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def by_openai(url, timeout):
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0, timeout=timeout) as client:
        client.chat.completions.create(model="m", messages=MESSAGES)


def by_anthropic(url, timeout):
    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0, timeout=timeout) as client:
        list(client.messages.create(model="m", max_tokens=1, messages=MESSAGES, stream=True))


def by_httpx(url, timeout):
    httpx.post(url, timeout=timeout).raise_for_status()


def by_requests(url, timeout):
    requests.post(url, timeout=timeout).raise_for_status()


def by_urllib(url, timeout):
    urllib.request.urlopen(url, b"", timeout)


def by_aiohttp(url, timeout):
    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session:
            await session.post(url, raise_for_status=True)

    asyncio.run(post())


BOTO = botocore.session.get_session()


def by_bedrock(url, timeout):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, read_timeout=timeout)
    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s"}
    client = BOTO.create_client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys)
    with contextlib.closing(client):
        client.invoke_model(modelId="m", body=b"{}")


def by_google(url, timeout):
    raise google.from_http_response(requests.post(url, timeout=timeout))


LIBRARIES = [by_openai, by_anthropic, by_httpx, by_requests, by_urllib, by_aiohttp, by_bedrock, by_google]


def class_of(error):
    return type(agentrun.classify(error))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_status_gives_the_class_and_retry_after_the_delay(error_of, library):
    expected = {
        401: PermissionMissing,
        403: PermissionMissing,
        400: Transient,
        404: Transient,
        529: Unavailable,
    }
    assert {status: class_of(error_of(library, status, {})) for status in expected} == expected
    for status, kind in [(429, RateLimited), (503, Unavailable)]:
        failure = agentrun.classify(error_of(library, status, {}, {"Retry-After": "7"}))
        assert (type(failure), failure.retry_after) == (kind, 7)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_provider_that_refuses_connections_or_is_silent_is_unavailable(library):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert class_of(raised(library, url, 30)) is Unavailable
        listener.listen()
        assert class_of(raised(library, url, 0.02)) is Unavailable


def test_retry_after_is_read_in_each_of_its_forms(error_of):
    def delay(headers, library=by_requests, body=None):
        return agentrun.classify(error_of(library, 429, body or {}, headers)).retry_after

    assert delay({"retry-after-ms": "1500", "retry-after": "2"}, by_openai) == 1.5
    assert 3000 < delay({"Retry-After": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert delay({"Retry-After": formatdate(0, usegmt=True)}) == 0
    assert delay({"Retry-After": "1e12"}) == 86_400
    assert [delay({"Retry-After": text}) for text in ("soon", "-1", "nan", "inf")] == [None] * 4
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "12s"}]
    assert delay({}, by_google, {"error": {"message": "Quota exceeded", "details": details}}) == 12


def error(message, **fields):
    return {"type": "error", "error": {"message": message, **fields}}


TOO_LONG = error(
    "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
    type="invalid_request_error",
    code="context_length_exceeded",
)
NO_QUOTA = error("You exceeded your current quota.", type="insufficient_quota", code="insufficient_quota")
GEMINI_TOO_LONG = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
OVERLOADED = f"event: error\ndata: {json.dumps(error('Overloaded', type='overloaded_error'))}\n\n"


@pytest.mark.parametrize(
    ("library", "status", "body", "expected"),
    [
        *((library, 400, TOO_LONG, ContextOverflow) for library in (by_openai, by_httpx, by_requests)),
        *((library, 429, NO_QUOTA, PermissionMissing) for library in (by_openai, by_httpx, by_urllib)),
        (by_openai, 429, error("Reduce the length of the prompt", code="rate_limit_exceeded"), RateLimited),
        (by_openai, 400, error("Unknown parameter", type="invalid_request_error"), Transient),
        (by_anthropic, 400, error("prompt is too long: 210000 tokens > 200000 maximum"), ContextOverflow),
        (
            by_anthropic,
            413,
            error("Request exceeds the maximum size", type="request_too_large"),
            ContextOverflow,
        ),
        (by_anthropic, 400, error("Your credit balance is too low to access the API."), PermissionMissing),
        (by_anthropic, 200, OVERLOADED, Unavailable),
        (by_requests, 413, "the file is too big", Transient),
        (by_google, 400, error(GEMINI_TOO_LONG), ContextOverflow),
        (by_google, 400, error("API key not valid. Please pass a valid API key."), PermissionMissing),
    ],
)
def test_a_providers_code_or_message_says_more_than_its_status(error_of, library, status, body, expected):
    assert class_of(error_of(library, status, body)) is expected


def test_classifying_leaves_urllibs_reply_for_the_agent(error_of):
    refusal = error_of(by_urllib, 400, TOO_LONG)
    assert class_of(refusal) is ContextOverflow
    assert json.load(refusal) == TOO_LONG


@pytest.mark.parametrize(
    ("status", "code", "message", "expected"),
    [
        (400, "ThrottlingException", "Too many tokens, please wait before trying again.", RateLimited),
        (400, "ValidationException", "Input is too long for requested model.", ContextOverflow),
        (400, "ValidationException", "The provided model identifier is invalid.", Transient),
        (400, "ExpiredTokenException", "The token has expired", PermissionMissing),
        (429, "ModelNotReadyException", "Not ready", Unavailable),
    ],
)
def test_bedrocks_codes_are_known(error_of, status, code, message, expected):
    assert (
        class_of(error_of(by_bedrock, status, {"message": message}, {"x-amzn-ErrorType": code})) is expected
    )


def chained(outer, *, cause=None, context=None):
    outer.__context__ = context
    if cause:
        outer.__cause__ = cause
    return outer


def test_a_wrapped_error_keeps_its_class_and_a_bug_in_a_handler_does_not(error_of):
    limited = error_of(by_openai, 429, {}, {"Retry-After": "3"})
    wrapped = agentrun.classify(chained(RuntimeError("node"), cause=chained(ValueError(), context=limited)))
    assert (type(wrapped), wrapped.retry_after) == (RateLimited, 3)
    assert "RuntimeError: node (RateLimitError" in str(wrapped)
    assert class_of(chained(agentrun.NotApplied(), cause=limited)) is RateLimited
    assert class_of(chained(agentrun.Permanent(), cause=limited)) is agentrun.Permanent
    assert class_of(chained(KeyError(), context=limited)) is Transient
    circle = ValueError()
    assert class_of(chained(circle, cause=circle)) is Transient


if sys.version_info >= (3, 11):

    def test_the_gravest_error_of_a_group_and_the_longest_delay_count():
        group = ExceptionGroup  # noqa: F821
        limits = group(
            "", [RateLimited(retry_after=1), RateLimited(retry_after="x"), RateLimited(retry_after=9)]
        )
        assert agentrun.classify(limits).retry_after == 9
        assert class_of(group("", [limits, PermissionMissing(), ValueError()])) is PermissionMissing


def test_the_agents_own_classifier_comes_first_and_may_be_broken(monkeypatch, capsys):
    monkeypatch.setattr(classification, "_classifiers", [])
    agentrun.classifier(lambda error: agentrun.Final("closed") if isinstance(error, OSError) else None)
    agentrun.classifier(lambda error: error.no_such_attribute)
    assert class_of(chained(ValueError(), cause=ConnectionRefusedError())) is agentrun.Final
    assert class_of(ValueError()) is Transient
    assert "the classifier" in capsys.readouterr().err


def test_errors_survive_the_way_back_from_a_process_pool():
    for sent in (RateLimited("a", retry_after=2), agentrun.Stale("b", ["k"]), agentrun.Refused("c", "code")):
        back = pickle.loads(pickle.dumps(sent))
        assert (type(back), back.args, vars(back)) == (type(sent), sent.args, vars(sent))
