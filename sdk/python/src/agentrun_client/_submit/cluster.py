"""A client for the AgentRuns of one namespace. Every call is retried through outages until its deadline."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import random
import ssl
import time
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from .deadline import Deadline
from .errors import ClusterRefused, ClusterUnavailable

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from .access.api_server import ApiServer

T = TypeVar("T")
Object = dict[str, Any]

GROUP, VERSION = "agentrun.dev", "v1alpha1"
# The bounds of one call's timeout, in seconds. Even a timeout of 0 gets one call, which needs some time.
SHORTEST_CALL, MAX_CALL = 1.0, 20.0
# A watch is renewed this often, which is also how a connection that died in silence is noticed.
WATCH_SECONDS = 60
FIRST_PAUSE, MAX_PAUSE = 0.1, 5.0
# An API server that has just started refuses valid calls until it has loaded roles and CRDs.
WARM_UP = 15.0
PAGE = 200

log = logging.getLogger("agentrun_client")


class _ApiError(Exception):
    """A reply from the API server that is no success."""

    def __init__(self, code: int, body: str | bytes | None, retry_after: str = "") -> None:
        self.code = code
        self.asked_to_wait = int(retry_after) if retry_after.isdecimal() else 0
        try:
            status = json.loads(body or "")
            self.message, self.kind = status["message"], (status.get("details") or {}).get("kind")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            text = body.decode(errors="replace") if isinstance(body, bytes) else body or ""
            self.message, self.kind = text.strip()[:200], None


class Cluster:
    """A thread-safe client for AgentRuns.

    It needs the verbs get, list, watch and create, and rarely delete.
    """

    def __init__(self, server: ApiServer, namespace: str) -> None:
        self.namespace = namespace
        self._host = server.url
        self._server = server
        self._prefix = f"/apis/{GROUP}/{VERSION}/namespaces/{quote(namespace, safe='')}"
        self._path = f"{self._prefix}/agentruns"
        self._last_outage = -math.inf
        self._user: str | None = None

    def create(self, wanted: Object, deadline: Deadline) -> Object | None:
        """Creates a run or a decision.

        None if the name is taken, which may be by an earlier try whose reply was lost.
        """
        path = f"{self._prefix}/{wanted['kind'].lower()}s"
        with self._refusals(f"create the {wanted['kind']} {self.namespace}/{wanted['metadata']['name']}"):
            try:
                # Without Strict, a misspelt field would be dropped in silence.
                return self._json("POST", path, {"fieldValidation": "Strict"}, deadline, wanted)
            except _ApiError as api_error:
                if api_error.code == 409:
                    return None
                raise

    def delete(self, run: Object, deadline: Deadline) -> None:
        """Deletes the run, unless the object has changed or is gone."""
        metadata = run["metadata"]
        body = {"preconditions": {field: metadata[field] for field in ("uid", "resourceVersion")}}
        with self._refusals(f"delete the AgentRun {self.namespace}/{metadata['name']}"):
            try:
                self._json("DELETE", f"{self._path}/{metadata['name']}", {}, deadline, body)
            except _ApiError as api_error:
                if api_error.code not in (404, 409):
                    raise

    def get(self, name: str, deadline: Deadline) -> Object | None:
        return self._get_with_version(name, deadline)[0]

    def with_run_id(self, run_id: str, deadline: Deadline) -> list[Object]:
        with self._refusals(f"list the AgentRuns in {self.namespace}"):
            try:
                return list(self._list({"fieldSelector": f"spec.runId={run_id}"}, deadline))
            except _ApiError as api_error:
                if api_error.code != 400:
                    raise
            # Kubernetes 1.30 cannot select custom resources by a field of their spec.
            return [run for run in self._list({}, deadline) if run["spec"].get("runId") == run_id]

    def with_label(self, selector: str, deadline: Deadline) -> list[Object]:
        with self._refusals(f"list the AgentRuns in {self.namespace}"):
            return list(self._list({"labelSelector": selector}, deadline))

    def decision(self, name: str, deadline: Deadline) -> Object | None:
        query = {"fieldSelector": f"metadata.name={name}"}
        with self._refusals(f"read the AgentRunDecision {self.namespace}/{name}"):
            found = self._json("GET", f"{self._prefix}/agentrundecisions", query, deadline)
        return next(iter(found["items"]), None)

    def user(self, deadline: Deadline) -> str:
        """The caller's name according to the API server, which a decision must give as its author."""
        if self._user is None:
            path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
            with self._refusals("ask for the user's name"):
                self._user = self._json("POST", path, {}, deadline, review)["status"]["userInfo"]["username"]
        return self._user

    def follow(self, name: str, deadline: Deadline) -> Generator[Object | None, None, None]:
        """Yields the object now and after each change until the deadline, or None while it is absent."""
        while True:
            run, version = self._get_with_version(name, deadline)
            yield run
            expired = False
            while not expired:
                if not deadline.left():
                    return
                started = time.monotonic()
                with contextlib.closing(self._watch(name, version, deadline)) as events:
                    for event in events:
                        if expired := event["type"] == "ERROR":
                            break
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            yield event["object"]
                        if event["type"] == "DELETED":
                            yield None
                # Watches start at most once a second, so that a proxy that ends them at once causes no busy
                # loop.
                deadline.sleep(max(0, started + 1 - time.monotonic()))

    def _get_with_version(self, name: str, deadline: Deadline) -> tuple[Object | None, str]:
        """The object and a resourceVersion to watch from.

        It lists, as an old object's own version has expired.
        """
        with self._refusals(f"read the AgentRun {self.namespace}/{name}"):
            found = self._json("GET", self._path, {"fieldSelector": f"metadata.name={name}"}, deadline)
        return next(iter(found["items"]), None), found["metadata"]["resourceVersion"]

    def _list(self, query: Object, deadline: Deadline) -> Iterator[Object]:
        query = {**query, "limit": PAGE}
        while True:
            page = self._json("GET", self._path, query, deadline)
            yield from page["items"]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def _watch(self, name: str, version: str, deadline: Deadline) -> Generator[Object, None, None]:
        """Yields the events of one watch.

        A broken watch just ends, since the next resumes from its version.
        """
        from urllib3.exceptions import HTTPError

        query = {
            "fieldSelector": f"metadata.name={name}",
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
        }

        def start() -> Any:
            timeout = (_call_timeout(deadline), _call_timeout(deadline, WATCH_SECONDS + 5))
            return _successful(self._server.request("GET", self._path, query, None, timeout, deadline))

        try:
            response = self._with_retries(start, deadline)
        except _ApiError:
            # The version has expired or a permission was lost. A new list cures the first and reports the
            # second. If only the permission to watch is missing, `follow` becomes a poll.
            yield {"type": "ERROR"}
            return

        def interrupt() -> None:
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has ended by itself.
                response.shutdown()

        try:
            with deadline.interrupting(interrupt, WATCH_SECONDS + 5):
                for line in response:
                    yield json.loads(line)
        except (HTTPError, OSError, json.JSONDecodeError) as error:
            log.debug("the watch of the AgentRun %s/%s broke off: %s", self.namespace, name, error)
        finally:
            response.close()
            response.release_conn()

    def _json(self, method: str, path: str, query: Object, deadline: Deadline, body: object = None) -> Object:
        def once() -> Object:
            timeout = _call_timeout(deadline)
            response = self._server.request(method, path, query, body, (timeout, timeout), deadline)
            reply: Object = json.loads(_successful(response).data)
            return reply

        return self._with_retries(once, deadline)

    def _with_retries(self, call: Callable[[], T], deadline: Deadline) -> T:
        from urllib3.exceptions import HTTPError

        pause = FIRST_PAUSE
        while True:
            try:
                return call()
            except (_ApiError, HTTPError, OSError, json.JSONDecodeError) as error:
                if _is_untrusted(error):
                    raise ClusterRefused(
                        f"the certificate of {self._host} is not trusted: {error}"
                    ) from error
                cause, code, asked_to_wait = str(error), 0, 0
                if isinstance(error, _ApiError):
                    code, asked_to_wait = error.code, error.asked_to_wait
                    cause = f"{code} {error.message}"
                if code in (0, 408, 429) or code >= 500:
                    self._last_outage = time.monotonic()
                elif code not in (401, 403, 404) or not self._is_warming_up() or not deadline.left():
                    raise
                if not deadline.left():
                    raise ClusterUnavailable(
                        f"the API server {self._host} was unavailable for {deadline.seconds:g} s: {cause}"
                    ) from error
            if pause == FIRST_PAUSE:
                log.warning("the API server %s is unavailable, trying again: %s", self._host, cause)
            deadline.sleep(max(asked_to_wait, pause * random.uniform(0.5, 1)))
            pause = min(pause * 2, MAX_PAUSE)

    def _is_warming_up(self) -> bool:
        return time.monotonic() - self._last_outage < WARM_UP

    @contextlib.contextmanager
    def _refusals(self, doing: str) -> Iterator[None]:
        try:
            yield
        except _ApiError as api_error:
            why = api_error.message
            if api_error.code == 401:
                why = f"the API server {self._host} does not accept these credentials"
            elif api_error.code == 403 and " cannot " in why and " cannot impersonate " not in why:
                why += f". Bind the ClusterRole agentrun-submitter to that user in {self.namespace}"
            elif api_error.code == 404 and api_error.kind != "namespaces":
                why = f"{self._host} has no AgentRun CRD of {GROUP}/{VERSION}. Install the agentrun chart"
            raise ClusterRefused(f"cannot {doing} ({api_error.code}): {why}") from None


def _successful(response: BaseHTTPResponse) -> BaseHTTPResponse:
    if not 200 <= response.status < 300:
        raise _ApiError(response.status, response.data, response.headers.get("Retry-After", ""))
    return response


def _call_timeout(deadline: Deadline, longest: float = MAX_CALL) -> float:
    return float(max(SHORTEST_CALL, min(longest, deadline.left())))


def _is_untrusted(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
