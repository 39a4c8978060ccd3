"""How a test names steps: by a key, a glob or the step's own function."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Iterable

from agentrun_client._api.decorators import all_key_globs, key_globs

Selector = str | Callable[..., object]


def as_flag_value(selector: Selector) -> str:
    """The key or the glob that `agentrun test` takes."""
    return selector if isinstance(selector, str) else "{" + ",".join(key_globs(selector)) + "}"


def _matches(key: str, globs: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(key, glob) for glob in globs)


def _fits(key: str, globs: Iterable[str]) -> bool:
    """Whether a glob matches the key with no slash in a field."""
    return _matches(key, (glob for glob in globs if glob.count("/") == key.count("/")))


def select(selector: Selector, keys: Iterable[str]) -> set[str]:
    """The keys that the selector names. It fails the test where it may not name those that were meant."""
    __tracebackhide__ = True
    keys = set(keys)
    if not isinstance(selector, str):
        return {key for key in keys if _matches(key, key_globs(selector))} - strays(selector, keys)
    found = {key for key in keys if key == selector or _matches(key, [selector])}
    longer = [f"{before}{selector}{after}" for before in ("", "*/", "*.") for after in ("", "/*")]
    if not found and (near := sorted(key for key in keys if _matches(key, longer))):
        raise AssertionError(f"{selector!r} is only a part of the key {near[0]!r}; give a glob for all of it")
    return found


def strays(selector: Selector, keys: Iterable[str]) -> set[str]:
    """The keys of other functions that a function's glob matches, as `refund/*` does `refund/17/notify`."""
    if isinstance(selector, str):
        return set()
    own = key_globs(selector)
    return {key for key in keys if _matches(key, own) and not _fits(key, own) and _fits(key, all_key_globs())}
