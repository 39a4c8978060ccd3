"""What the journal records of a step's input for people to read: the input, less its credentials.

The input itself cannot change, as recorded steps are found by its digest.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentrun_client._base.compact_json import dumps, dumps_sorted
from agentrun_client._codec import classes, registry
from agentrun_client._codec.encoder import INPUT, Encoder

HIDDEN = "[hidden]"
# The ends of credentials' names, in lower case and without separators. The TypeScript client has the same.
_ENDINGS = (
    *("apikey", "accesskey", "privatekey", "secretkey", "token", "secret", "secrets", "password", "passwd"),
    *("passphrase", "credential", "credentials", "authorization", "auth", "cookie", "cookies"),
)
_ENVIRONMENTS = ("env", "environ", "environment")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/@]+@")
# JSON that has neither this, nor a URL, nor a secret of the environment holds nothing to hide. The pattern
# begins with the quote after a name, which lets it skip long text quickly.
_SIGN = (
    '"(?=[:,])(?i:'
    + "|".join(f'(?<={name}")' for name in ("key", *_ENDINGS, *_ENVIRONMENTS) if not name[1:].endswith("key"))
    + r'|(?<="\$py"):"(?:dataclass|model|codec|digest|bytes)")'
).encode()
_SHORTEST_SECRET = 8
# What is kept of each end of an input that is too large or too deep to send.
_KEPT_CHARACTERS = 100_000


@functools.lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    return re.sub(r"[-_ ]", "", name).lower().endswith(_ENDINGS)


@functools.lru_cache(maxsize=1)
def _credential_variables(_version: object) -> list[str]:
    return [name for name in os.environ if _is_credential(name) or name.endswith("_KEY")]


def _private_fields(kind: Any, tag: str) -> list[str]:
    """The fields that a class keeps out of its `repr` or its JSON."""
    if tag == "model":
        return [name for name, field in kind.model_fields.items() if field.exclude or not field.repr]
    return [field.name for field in dataclasses.fields(kind) if not field.repr] if tag == "dataclass" else []


class _Encoder(Encoder):
    """Leaves out what only a value's class says is not for people, and gives bytes as text if they are."""

    def walk(self, value: Any, depth: int) -> Any:
        # As base64, a secret would not be found, and nobody could read the rest.
        if type(value) is bytes:
            with contextlib.suppress(UnicodeDecodeError):
                return value.decode()
        return super().walk(value, depth)

    def by_codec(self, value: Any, codec: registry.Codec, depth: int) -> Any:
        if hasattr(value, "get_secret_value"):
            return HIDDEN
        return self.walk(codec.write(value, plain=True), self.descend(depth))

    def instance(self, value: Any, kind: Any, tag: str, depth: int) -> Any:
        tree = super().instance(value, kind, tag, depth)
        for name in _private_fields(kind, tag):
            tree.get("json", {}).pop(name, None)
            tree["value"][name] = HIDDEN
        return tree


def _hide(tree: Any, secrets: list[str]) -> Any:
    if isinstance(tree, str):
        for secret in secrets:
            tree = tree.replace(secret, HIDDEN)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", tree) if "://" in tree else tree
    if isinstance(tree, dict):
        return {_hide(name, secrets): _hide_named(name, held, secrets) for name, held in tree.items()}
    if isinstance(tree, list):
        # Headers come as pairs too, and so do the items of any mapping but a plain dict.
        if len(tree) == 2 and isinstance(tree[0], str) and len(tree[0]) <= 100:
            return [_hide(tree[0], secrets), _hide_named(tree[0], tree[1], secrets)]
        return [_hide(held, secrets) for held in tree]
    return tree


def _hide_named(name: str, held: Any, secrets: list[str]) -> Any:
    if held is None or isinstance(held, bool):
        return held
    is_environment = isinstance(held, dict) and name.lower() in _ENVIRONMENTS
    return HIDDEN if is_environment or _is_credential(name) else _hide(held, secrets)


def _secrets() -> list[str]:
    """The credentials in the environment. The longest come first, as one may contain another."""
    # Reading every variable for each step would cost more than the rest of the step.
    names = _credential_variables((len(os.environ), os.environ.get("AGENTRUN_URL")))
    # Bytes that are not UTF-8 are in no JSON as they are.
    values = (os.environ.get(name, "").encode(errors="replace").decode() for name in names)
    return sorted((it for it in values if len(it) >= _SHORTEST_SECRET), key=len, reverse=True)


def for_people(make: Callable[[], object]) -> bytes:
    """The JSON of a value without its credentials. It never raises, since no step should fail for it."""
    try:
        encoder = _Encoder(INPUT, None)
        text = dumps_sorted(_hide(encoder.walk(make(), 0), _secrets()))
        if len(encoded := text.encode()) <= INPUT.max_bytes and not encoder.is_deep:
            return encoded
        if len(text) > 2 * _KEPT_CHARACTERS:
            text = f"{text[:_KEPT_CHARACTERS]} [...] {text[-_KEPT_CHARACTERS:]}"
        return dumps(text).encode()
    except Exception as error:
        return dumps(f"[not shown: {type(error).__name__}]").encode()


def _may_hide(sent: bytes) -> bool:
    if re.search(_SIGN, sent) or (b"@" in sent and b"://" in sent):
        return True
    return any(dumps(it)[1:-1].encode() in sent for it in _secrets())


def of_arguments(given: Mapping[str, Any], sent: bytes) -> bytes | None:
    """What to show of a decorated function's arguments, or None if that is `sent`, their JSON."""
    if not _may_hide(sent):
        return None
    # A method's instance is the agent's own state, and often its configuration.
    instance = given.get("self")
    if classes.class_tag(type(instance)):
        given = {**given, "self": type(instance).__name__}
    return shown if (shown := for_people(lambda: given)) != sent else None


def of_call(function: Callable[..., Any], given: Mapping[str, Any], sent: bytes) -> bytes | None:
    """The same for `call`, whose input has no names for the positional arguments."""
    names: Iterable[str] = ()
    # The code's names are much faster to read than a signature.
    if isinstance(function, types.FunctionType) and not hasattr(function, "__wrapped__"):
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
    elif given["args"]:
        with contextlib.suppress(TypeError, ValueError):
            names = inspect.signature(function).parameters
    hidden = {at for at, name in enumerate(names) if _is_credential(name) or name in ("env", "environ")}
    if not hidden:
        return of_arguments(given, sent)
    args = [HIDDEN if at in hidden else value for at, value in enumerate(given["args"])]
    return for_people(lambda: {**given, "args": args})
