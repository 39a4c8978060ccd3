"""Assigns a failure class to an error."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from agentrun_client._base.errors import (
    ContextOverflow,
    Error,
    Failure,
    Final,
    NotApplied,
    Permanent,
    PermissionMissing,
    RateLimited,
    Refused,
    Transient,
    Unavailable,
    describe,
    leaves,
)

from . import credentials
from .provider_errors import recognise, retry_after
from .stand_ins import probing

Classifier = Callable[[BaseException], Failure | None]
C = TypeVar("C", bound=Classifier)

_classifiers: list[Classifier] = []

# The failure classes by severity. A group of errors gets the first class that any member has.
_BY_SEVERITY = (Final, Permanent, PermissionMissing, ContextOverflow, Transient, RateLimited, Unavailable)


def classifier(function: C) -> C:
    """Decorates a function that gives an error its `Failure`, or None. It is asked before the built-in
    rules, about each error in a chain of causes. The one added last is asked first."""
    _classifiers.insert(0, function)
    return function


def classify(error: BaseException) -> Failure:
    """The failure that `run` would report for the error."""
    with probing():
        failures = [_classify_one(leaf) for leaf in leaves(error)]
    for kind in _BY_SEVERITY:
        if alike := [failure for failure in failures if failure.failure_class == kind.failure_class]:
            return max(alike, key=lambda it: it.retry_after if isinstance(it.retry_after, int | float) else 0)
    return failures[0]


def _classify_one(error: BaseException) -> Failure:
    chain = list(_causes(error))
    for link in chain:
        if isinstance(link, Failure):
            return link
        if failure := _ask_classifiers(link):
            return failure
    for link in chain:
        # An oversized call is permanent, since another attempt would send the same call.
        if isinstance(link, Refused) and link.code == "tooLarge":
            return Permanent(describe(link))
        if failure := _by_rule(recognise, error, link) or _by_rule(credentials.missing, error, link):
            return failure
    # A failure to get a token is judged last, as its cause may have shown an outage.
    for link in reversed(chain):
        if failure := _by_rule(credentials.failed_refresh, error, link):
            return failure
    return Transient(describe(error))


def _by_rule(
    rule: Callable[[BaseException], type[Failure] | None], error: BaseException, link: BaseException
) -> Failure | None:
    """The failure that a rule gives `link`, which is the error or one of its causes."""
    # An exception whose attributes raise must not keep the attempt's failure from being reported.
    with contextlib.suppress(Exception):
        if kind := rule(link):
            message = describe(error) if link is error else f"{describe(error)} ({describe(link)})"
            waits = kind in (RateLimited, Unavailable)
            return kind(message, retry_after=retry_after(link) if waits else None)
    return None


def _ask_classifiers(error: BaseException) -> Failure | None:
    for function in _classifiers:
        try:
            failure = function(error)
            if failure is not None and not isinstance(failure, Failure):
                raise TypeError(f"it returned {failure!r}, not a Failure or None")
        except Exception as fault:
            print(f"agentrun: the classifier {function!r} failed: {describe(fault)}", file=sys.stderr)
            continue
        if failure is not None:
            return failure
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and those that it wraps, from the outside in."""
    seen, link = set(), error
    while id(link) not in seen:
        seen.add(id(link))
        yield link
        # A bug in an `except` block is not of the class of the error that it was handling.
        is_bug = isinstance(link, TypeError | LookupError | AttributeError | NameError | AssertionError)
        is_ours = isinstance(link, Error) and not isinstance(link, NotApplied)
        implied = None if link.__suppress_context__ or is_bug or is_ours else link.__context__
        inner = next((it for it in (link.__cause__, implied) if it is not None), None)
        if inner is None:
            return
        link = next(leaves(inner))
