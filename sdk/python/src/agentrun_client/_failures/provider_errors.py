"""Recognises libraries' errors by their names and their shape, so that none has to be imported."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from agentrun_client._base.errors import ContextOverflow, Failure, PermissionMissing, RateLimited, Unavailable

# The cap on a provider's retry delay, so that a mistaken one does not park a run for years.
_MAX_DELAY = 86_400.0

_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|maximum context|(prompt|input) is too long|request_too_large"
    r"|too many (input )?tokens|input token count.{0,40}exceeds|maximum prompt length"
    r"|reduce the length of the (messages|prompt)|tokens exceed the configured limit",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit_reached|credit balance is too low")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid")

# Error codes that say more than their status: AWS throttles with 400 and 503 too, and an error in
# the middle of a stream comes with the stream's 200.
_CODES: dict[str, type[Failure]] = {
    **dict.fromkeys(
        (
            "throttling",
            "throttlingexception",
            "toomanyrequestsexception",
            "requestlimitexceeded",
            "provisionedthroughputexceededexception",
            "slowdown",
            "rate_limit_error",
            "rate_limit_exceeded",
        ),
        RateLimited,
    ),
    **dict.fromkeys(
        (
            "modelnotreadyexception",
            "modeltimeoutexception",
            "serviceunavailableexception",
            "internalserverexception",
            "overloaded_error",
            "api_error",
            "server_error",
        ),
        Unavailable,
    ),
    **dict.fromkeys(
        (
            "accessdeniedexception",
            "expiredtoken",
            "expiredtokenexception",
            "unrecognizedclientexception",
        ),
        PermissionMissing,
    ),
    "context_length_exceeded": ContextOverflow,
}

# Exception classes, by top-level package and name. Their subclasses match too.
_CLASSES: dict[str, type[Failure]] = {
    **dict.fromkeys(
        (
            "builtins.ConnectionRefusedError",
            "builtins.ConnectionResetError",
            "builtins.ConnectionAbortedError",
            "socket.gaierror",
            "http.IncompleteRead",
            "openai.APIConnectionError",
            "anthropic.APIConnectionError",
            "httpx.NetworkError",
            "httpx.TimeoutException",
            "httpx.RemoteProtocolError",
            "requests.ConnectionError",
            "requests.Timeout",
            "requests.ChunkedEncodingError",
            "requests.RetryError",
            "urllib3.TimeoutError",
            "urllib3.ProtocolError",
            "aiohttp.ClientConnectionError",
            "aiohttp.ClientPayloadError",
            "botocore.ConnectionError",
            "botocore.HTTPClientError",
            "azure.ServiceRequestError",
            "azure.ServiceResponseError",
            "pydantic_ai.ModelUnavailableError",
            "pydantic_ai.ModelServerError",
            "pydantic_ai.ModelConnectionError",
            "pydantic_ai.ModelRequestTimeout",
        ),
        Unavailable,
    ),
    **dict.fromkeys(
        (
            "botocore.NoCredentialsError",
            "botocore.PartialCredentialsError",
            "botocore.NoAuthTokenError",
            "botocore.UnknownCredentialError",
            "botocore.ProfileNotFound",
            "botocore.RefreshWithMFAUnsupportedError",
            "botocore.SSOError",
            "botocore.LoginError",
            "google.DefaultCredentialsError",
            "google.UserAccessTokenError",
            "anthropic.CredentialsError",
            "pydantic_ai.ModelAuthenticationError",
            "pydantic_ai.ModelQuotaExceededError",
            "langchain_core.ModelAuthenticationError",
            "langchain_core.ModelPermissionDeniedError",
        ),
        PermissionMissing,
    ),
    "pydantic_ai.ModelRateLimitError": RateLimited,
    "pydantic_ai.ModelContextWindowExceededError": ContextOverflow,
    "langchain_core.ContextOverflowError": ContextOverflow,
}


def _get(source: Any, *path: str) -> Any:
    for name in path:
        try:
            source = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        except Exception:
            return None
    return source


def class_names(error: BaseException) -> list[str]:
    """The error's class and its bases, each by its top-level package and its name."""
    # httpx2 is httpx under another name.
    return [
        f"{kind.__module__.partition('.')[0].rstrip('2')}.{kind.__name__}" for kind in type(error).__mro__
    ]


def recognise(error: BaseException) -> type[Failure] | None:
    names = class_names(error)
    status = _status(error)
    codes = [
        code.lower()
        for path in (("code",), ("type",), ("body", "error", "type"), ("response", "Error", "Code"))
        if isinstance(code := _get(vars(error), *path), str)
    ]
    text = " ".join([*codes, str(error), _body(error)]) if status or codes else ""
    if status == 402 or _NO_CREDIT.search(text) or (status == 400 and _BAD_KEY.search(text)):
        return PermissionMissing
    for known in (*map(_CODES.get, codes), *map(_CLASSES.get, names)):
        if known and not (known is Unavailable and status in range(400, 408)):
            return known
    if status == 429:
        return RateLimited
    if status in (401, 403):
        return PermissionMissing
    if (status in (400, 413, 422) or "validationexception" in codes) and _TOO_LONG.search(text):
        return ContextOverflow
    if status == 408 or (status and status >= 500):
        return Unavailable
    # urllib wraps what goes wrong while it connects, but not a timeout while it reads.
    if "urllib.URLError" in names and not status:
        reason = _get(error, "reason")
        return Unavailable if isinstance(reason, OSError) and not _get(reason, "filename") else None
    return Unavailable if isinstance(error, TimeoutError) and str(error) == "timed out" else None


def _status(error: BaseException) -> int | None:
    paths: list[tuple[str, ...]] = [
        ("status_code",),
        ("response", "status_code"),
        ("response", "ResponseMetadata", "HTTPStatusCode"),
    ]
    # `status` and `code` are common attribute names, so they are trusted only in these packages.
    packages = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    if packages & {"urllib", "aiohttp", "google", "kubernetes"}:
        paths += [("status",), ("code",)]
    statuses = (_get(error, *path) for path in paths)
    return next((int(status) for status in statuses if isinstance(status, int) and 400 <= status < 600), None)


def _body(error: BaseException) -> str:
    """The reply's text, where the library leaves it out of the message."""
    # Only a body that has been read is used: reading could block, and would take it from the agent.
    content = _get(error, "response", "_content")
    if not isinstance(content, bytes) and type(error).__module__ == "urllib.error":
        content = None
        with contextlib.suppress(Exception):
            reply = _get(error, "fp")
            connection = reply.fp.raw._sock
            timeout = connection.gettimeout()
            connection.settimeout(1)
            try:
                content = reply.peek(4096)
            finally:
                connection.settimeout(timeout)
    return content[:4096].decode(errors="replace") if isinstance(content, bytes) else ""


def retry_after(error: BaseException) -> float | None:
    headers: dict[str, str] = {}
    for path in (("headers",), ("response", "headers"), ("response", "ResponseMetadata", "HTTPHeaders")):
        with contextlib.suppress(Exception):
            headers.update((name.lower(), str(value)) for name, value in _get(error, *path).items())
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: max(0.0, _http_date(headers["retry-after"]) - time.time()),
        lambda: _google_delay(error),
        lambda: float(_get(error, "retry_after")),
    )
    for read in readers:
        with contextlib.suppress(Exception):
            if 0 <= (seconds := read()) < math.inf:
                return min(seconds, _MAX_DELAY)
    return None


def _http_date(text: str) -> float:
    from datetime import timezone
    from email.utils import parsedate_to_datetime

    moment = parsedate_to_datetime(text)
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _google_delay(error: BaseException) -> float:
    """Google gives the delay as a RetryInfo among the details, in JSON or as a protobuf."""
    delay = re.search(r"""retry_?delay\W+(?:seconds: )?(\d+(?:\.\d+)?)""", str(_get(error, "details")), re.I)
    return float(delay[1]) if delay else -1
