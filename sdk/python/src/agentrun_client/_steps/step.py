"""The description of one call of a step."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentrun_client._codec import classes
from agentrun_client._inputs.captures import Snapshot


@dataclass
class Step:
    """One call of a step: its key, its input, and the function to run if no result is recorded."""

    key: str
    input: bytes
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The function's return annotation.
    hint: Any
    # The optional fields of `begin`.
    options: dict[str, Any] = field(default_factory=dict)
    probe: Callable[..., Any] | None = None
    # The function's captures that are in neither the key nor the input.
    captured: Snapshot = field(default_factory=dict)
    # Whether the step was declared by a decorator, which takes `ignore`.
    can_ignore: bool = True
    # The key without some or all of the captured data, under which an earlier client has recorded it.
    former_key: str | None = None
    # The fields of `begin` that say what came before an effect.
    history: dict[str, Any] = field(default_factory=dict)
    # Whether the function has returned, so that its result may be in the journal.
    has_result: bool = False
    # The arguments that `input` was made from.
    given: dict[str, Any] = field(default_factory=dict)
    # A method's instance, if it is no input, and whether this process has made the same call before.
    instance: object = None
    is_repeat: bool = False
    # Makes the JSON that is recorded for people in place of `input`, or gives None if that will do.
    show: Callable[[], bytes | None] | None = None

    @functools.cached_property
    def shown(self) -> bytes | None:
        return self.show() if self.show else None

    @property
    def receiver(self) -> object:
        """A method's instance, also if its fields are input. Its other attributes never are."""
        if self.instance is not None or "self" not in self.given:
            return self.instance
        given = self.given["self"]
        return given if classes.class_tag(type(given)) in ("dataclass", "model") else None

    @property
    def owner(self) -> str:
        return f"the result of the step {self.key!r}"


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
