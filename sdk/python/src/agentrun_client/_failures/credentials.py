"""Recognises missing credentials where neither a status nor the error's class says so."""

from __future__ import annotations

import re

from agentrun_client._base.errors import Failure, PermissionMissing, Unavailable

from .provider_errors import class_names

_VARIABLE = r"[A-Z0-9_]*(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|CREDENTIALS)"
# The libraries raise these as a TypeError, a ValueError or their most general class.
_MISSING = "|".join(
    [
        # openai and anthropic, with their clients for Azure, AWS and Google Cloud.
        r"Missing credentials\. Please pass",
        r"The api_key client option must be set",
        r"[Cc]ould not resolve (authentication method|(AWS )?credentials|API token|a GCP access token)",
        # Pydantic AI.
        rf"[Ss]et the `{_VARIABLE}`",
        r"provide (either )?AWS credentials",
        # LangChain and the OpenAI Agents SDK.
        rf"please add an environment variable `{_VARIABLE}`",
        r"API key is required",
    ]
)
# Errors of getting a token. The identity may have been refused, or the service that issues tokens be down.
_REFRESH_ERRORS = {
    "google.RefreshError",
    "google.OAuthError",
    "google.TransportError",
    "botocore.CredentialRetrievalError",
    "botocore.TokenRetrievalError",
    "botocore.MetadataRetrievalError",
    "azure.ClientAuthenticationError",
    "anthropic.WorkloadIdentityError",
    "openai.SubjectTokenProviderError",
}
# Those among them that mean an outage, unless they quote a refusal.
_TRANSPORT_ERRORS = {"google.TransportError", "botocore.MetadataRetrievalError"}
_REFUSAL = r"(Status:|response) \(?40[0134]\b"
_OUTAGE = (
    r"(?i)\b(code|status|error)\W{1,4}(5\d\d|429)\b|server_error|temporarily_unavailable|bad gateway"
    r"|service unavailable|internal server error|gateway time-?out|timed out"
)


def missing(error: BaseException) -> type[Failure] | None:
    if isinstance(error, KeyError):
        is_missing = _is_from_environ(error) and re.fullmatch(_VARIABLE, error.args[0]) is not None
    else:
        is_missing = re.search(_MISSING, str(error)) is not None
    return PermissionMissing if is_missing else None


def _is_from_environ(error: KeyError) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and trace.tb_frame.f_globals.get("__name__") == "os"


def failed_refresh(error: BaseException) -> type[Failure] | None:
    names, text = class_names(error), str(error)
    if _REFRESH_ERRORS.isdisjoint(names):
        return None
    if not _TRANSPORT_ERRORS.isdisjoint(names):
        return PermissionMissing if re.search(_REFUSAL, text) else Unavailable
    is_outage = getattr(error, "retryable", False) or re.search(_OUTAGE, text)
    return Unavailable if is_outage else PermissionMissing
