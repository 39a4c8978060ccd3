"""Missing credentials, as the real libraries report them, are `PermissionMissing`. An outage is not."""

import datetime as dt
import hashlib
import json
import os
import socket

import agents
import anthropic
import azure.identity
import botocore.config
import botocore.session
import botocore.utils
import google.auth
import google.auth.impersonated_credentials
import google.auth.transport.requests
import google.oauth2.credentials
import openai
import pydantic_ai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.utils import secret_from_env
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import agentrun_client as agentrun
from agentrun_client import ContextOverflow, PermissionMissing, RateLimited, Transient, Unavailable

from .provider import raised
from .test_classifying import MESSAGES, NO_QUOTA, TOO_LONG, class_of


@pytest.fixture(autouse=True)
def nowhere(monkeypatch, tmp_path):
    """An environment with no credentials, in which only loopback can be reached. Gives a closed port."""
    for name in os.environ:
        if name.startswith(("OPENAI", "ANTHROPIC", "AWS", "AZURE", "GOOGLE", "LANG", "PYDANTIC")):
            monkeypatch.delenv(name)
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a library wanted {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    # The libraries pause between their own retries.
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setattr(botocore.utils.ContainerMetadataFetcher, "SLEEP_TIME", 0)
    settings = {"HOME": tmp_path, "AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*", "NO_PROXY": "*"}
    for name, value in {**settings, "OPENAI_AGENTS_DISABLE_TRACING": 1}.items():
        monkeypatch.setenv(name, str(value))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def by_aws(url, config="", profile=None):
    path = os.path.expanduser("~/config")
    with open(path, "w") as file:
        file.write(f"[default]\n{config}")
    session = botocore.session.Session(profile=profile)
    session.set_config_variable("config_file", path)
    once = botocore.config.Config(retries={"total_max_attempts": 1})
    session.create_client("sts", "us-east-1", endpoint_url=url, config=once).get_caller_identity()


def sso(url):
    return (
        f"sso_start_url={url}\nsso_region=us-east-1\nsso_account_id=1\nsso_role_name=r\nendpoint_url={url}\n"
    )


def by_expired_sso(url):
    os.makedirs(cache := os.path.expanduser("~/.aws/sso/cache"))
    with open(f"{cache}/{hashlib.sha1(b's').hexdigest()}.json", "w") as file:
        json.dump({"accessToken": "t", "expiresAt": dt.date(2020, 1, 1).isoformat() + "T00:00:00Z"}, file)
    by_aws(url, f"sso_session=s\n{sso(url)}[sso-session s]\nsso_start_url={url}\nsso_region=us-east-1\n")


def by_anthropic(client):
    client.messages.create(model="m", max_tokens=1, messages=MESSAGES)


MISSING = {
    "openai": lambda url: openai.OpenAI(base_url=url),
    "openai, empty": lambda url: openai.OpenAI(base_url=url, api_key="", max_retries=0).models.list(),
    "openai on azure": lambda url: openai.AzureOpenAI(azure_endpoint=url, api_version="1"),
    "anthropic": lambda url: by_anthropic(anthropic.Anthropic(base_url=url)),
    "anthropic on aws": lambda url: by_anthropic(
        anthropic.AnthropicBedrock(base_url=url, aws_region="us-east-1")
    ),
    "anthropic on azure": lambda url: anthropic.AnthropicFoundry(base_url=url),
    "aws": by_aws,
    "aws profile": lambda url: by_aws(url, profile="gone"),
    "aws process": lambda url: by_aws(url, "credential_process=false"),
    "aws sso": lambda url: by_aws(url, sso(url)),
    "aws sso, expired": by_expired_sso,
    "google": lambda _: google.auth.load_credentials_from_file("gone.json"),
    "google, no refresh token": lambda _: google.oauth2.credentials.Credentials(None).refresh(None),
    "azure": lambda _: azure.identity.EnvironmentCredential().get_token("scope"),
    "azure, chained": lambda _: azure.identity.ChainedTokenCredential(
        azure.identity.EnvironmentCredential()
    ).get_token("scope"),
    "pydantic ai": lambda _: pydantic_ai.Agent("openai:m"),
    "pydantic ai on anthropic": lambda _: pydantic_ai.Agent("anthropic:m"),
    "pydantic ai on another": lambda _: pydantic_ai.Agent("deepseek:m"),
    "agents": lambda url: agents.OpenAIProvider(base_url=url).get_model("m"),
    "langchain": lambda url: ChatOpenAI(model="m", base_url=url).invoke("hi"),
    "langchain on anthropic": lambda url: ChatAnthropic(model="m", base_url=url).invoke("hi"),
    "langchain on another": lambda _: secret_from_env("OPENAI_OTHER_API_KEY")(),
    "environment": lambda _: os.environ["OPENAI_API_KEY"],
}


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")
@pytest.mark.parametrize("name", MISSING)
def test_missing_credentials_need_a_person(nowhere, name):
    error = raised(lambda url, _: MISSING[name](url), nowhere, 30)
    assert class_of(error) is PermissionMissing, repr(error)


def test_the_libraries_other_mistakes_are_not_taken_for_that(nowhere):
    mistakes = [
        lambda url, _: openai.OpenAI(base_url=url, api_key="k").chat.completions.create(),
        lambda *_: pydantic_ai.Agent("no such model"),
        lambda *_: os.environ["OPENAI_MODEL"],
        lambda *_: {}["SORT_KEY"],
    ]
    assert {class_of(raised(mistake, nowhere, 30)) for mistake in mistakes} == {Transient}


def by_google(url, _):
    credentials = google.oauth2.credentials.Credentials(
        None, "r", token_uri=url, client_id="c", client_secret="s"
    )
    credentials.refresh(google.auth.transport.requests.Request())


def by_impersonation(url, _):
    source = google.oauth2.credentials.Credentials("token")
    request = google.auth.transport.requests.Request()
    credentials = google.auth.impersonated_credentials.Credentials(source, "a", [])
    # The transport is a mock that sends every request to loopback.
    credentials.refresh(lambda **options: request(**{**options, "url": url}))


def by_container(url, _):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
        by_aws(url)


@pytest.mark.parametrize(
    ("library", "status", "body", "expected"),
    [
        (by_google, 400, {"error": "invalid_grant"}, PermissionMissing),
        (by_google, 503, {}, Unavailable),
        (by_google, 502, "<title>Error 502 (Server Error)</title>", Unavailable),
        (by_impersonation, 403, {"error": {"code": 403, "status": "PERMISSION_DENIED"}}, PermissionMissing),
        (by_impersonation, 503, {"error": {"code": 503, "status": "UNAVAILABLE"}}, Unavailable),
        (by_container, 403, "", PermissionMissing),
        (by_container, 500, "", Unavailable),
    ],
)
def test_a_refused_token_needs_a_person_and_an_outage_does_not(error_of, library, status, body, expected):
    assert class_of(error_of(library, status, body)) is expected


def by_azure(url, _):
    options = {
        "authority": url.replace("http", "https"),
        "retry_total": 0,
        "disable_instance_discovery": True,
    }
    azure.identity.ClientSecretCredential("t", "c", "s", **options).get_token("scope")


def by_pydantic_ai(url, _):
    client = openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0)
    pydantic_ai.Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))).run_sync("hi")


@pytest.mark.parametrize("library", [by_google, by_impersonation, by_container, by_azure, by_pydantic_ai])
def test_a_service_that_cannot_be_reached_is_unavailable(nowhere, library):
    assert class_of(raised(library, nowhere, 30)) is Unavailable


@pytest.mark.parametrize(
    ("status", "body", "expected", "delay"),
    [
        (401, {}, PermissionMissing, None),
        (429, NO_QUOTA, PermissionMissing, None),
        (429, {}, RateLimited, 7),
        (503, {}, Unavailable, 7),
        (400, TOO_LONG, ContextOverflow, None),
        (404, {}, Transient, None),
    ],
)
def test_pydantic_ais_errors_have_their_class_with_or_without_a_cause(
    error_of, status, body, expected, delay
):
    error = error_of(by_pydantic_ai, status, body, {"Retry-After": "7"})
    assert isinstance(error, pydantic_ai.ModelHTTPError)
    for _ in range(2):
        failure = agentrun.classify(error)
        assert (type(failure), failure.retry_after) == (expected, delay)
        error.__cause__ = error.__context__ = None


def test_an_error_of_pydantic_ai_that_has_no_status_has_its_class_and_delay():
    failure = agentrun.classify(pydantic_ai.exceptions.ModelRateLimitError("m", "slow down", retry_after=7))
    assert (type(failure), failure.retry_after) == (RateLimited, 7)
