"""Validates keys, durations and usage, so that a mistake is raised at the call that makes it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import SupportsFloat

Duration = str | float | timedelta
"""Text such as "90s" or "1h30m", a number of seconds, or a timedelta."""

MAX_KEY = 512
_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def duration(name: str, value: Duration | None) -> str | float | None:
    if value is None or isinstance(value, str):
        return value
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise ValueError(f'{name} must be text such as "90s", or seconds or a timedelta from 0: {value!r}')
    return seconds


def check_key(key: str, longest: int = MAX_KEY) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    if not key or _FORBIDDEN.search(key) or len(key.encode()) > longest:
        raise ValueError(f"{key[:100]!r} must have 1 to {longest} bytes of UTF-8, and no control characters")
    return key


def check_count(name: str, count: int) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {count!r}")
    return count


def amounts(usage: Mapping[str, SupportsFloat]) -> dict[str, float]:
    checked = {}
    for name, amount in usage.items():
        if not hasattr(amount, "__float__") or not 0 <= float(amount) <= 1e15:
            raise ValueError(f"the usage {name!r} must be a number from 0 to 1e15, not {amount!r}")
        checked[check_key(name, 63)] = float(amount)
    return checked
