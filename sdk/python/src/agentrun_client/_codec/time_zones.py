"""Encodes time zones that ISO 8601 and a ZoneInfo's name do not describe. This is a stored format."""

from __future__ import annotations

import datetime as dt
import importlib
import re
from typing import Any

from .classes import InvalidValue
from .scalars import BY_TAG

_ZONE_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*")


def describe(moment: dt.datetime | dt.time) -> list[str] | None:
    """The kind and the name of the moment's zone, or None if its ISO 8601 text is enough."""
    zone = moment.tzinfo
    kind = type(zone)
    if zone is None or (kind.__name__ == "ZoneInfo" and getattr(zone, "key", None)):
        return None
    library = kind.__module__.partition(".")[0]
    if library == "dateutil" and kind.__name__ in ("tzutc", "tzlocal"):
        return [kind.__name__, ""]
    name = str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
    if library == "dateutil" and _ZONE_NAME.fullmatch(name):
        return ["dateutil", name]
    if library == "pytz" and (name := getattr(zone, "zone", "")):
        return ["pytz", name]
    offset = moment.utcoffset()
    months = (dt.datetime(getattr(moment, "year", 2000), month, 1, tzinfo=zone) for month in range(1, 13))
    if offset is None or (kind is not dt.timezone and any(it.utcoffset() != offset for it in months)):
        raise InvalidValue(
            f"has a time zone of the type {kind.__qualname__}, which has no stored form; use ZoneInfo"
        )
    if (library, kind.__name__) == ("pydantic_core", "TzInfo"):
        return ["pydantic", ""]
    if (library, kind.__name__) == ("dateutil", "tzoffset"):
        return ["tzoffset", moment.tzname() or ""]
    try:
        label = moment.tzname()
    except NotImplementedError:
        return None
    return ["fixed", label] if label and label != dt.timezone(offset).tzname(None) else None


def write_zone(zone: dt.tzinfo) -> list[str]:
    """A zone by itself: a fixed moment in it, and then what `describe` adds."""
    moment = dt.datetime(2000, 1, 1, tzinfo=dt.timezone.utc).astimezone(zone)
    return [BY_TAG["datetime"].write(moment), *(describe(moment) or ())]


def read_zone(stored: list[str]) -> Any:
    moment = BY_TAG["datetime"].read(stored[0])
    return (restore(moment, *stored[1:]) if stored[1:] else moment).tzinfo


def restore(moment: Any, kind: str, name: str) -> Any:
    """Puts a decoded moment in its zone. It keeps its instant if the zone's rules have changed."""
    if kind == "fixed":
        return moment.replace(tzinfo=dt.timezone(moment.utcoffset(), name))
    if kind in ("tzutc", "tzlocal"):
        zone = getattr(importlib.import_module("dateutil.tz"), kind)()
    elif kind == "tzoffset":
        zone = importlib.import_module("dateutil.tz").tzoffset(name or None, moment.utcoffset())
    elif kind == "pydantic":
        # Some versions of Pydantic do not let TzInfo be constructed, so one is parsed.
        adapter = importlib.import_module("pydantic").TypeAdapter(dt.time)
        zone = adapter.validate_python(dt.time(tzinfo=dt.timezone(moment.utcoffset())).isoformat()).tzinfo
    elif kind == "dateutil" and _ZONE_NAME.fullmatch(name):
        zone = importlib.import_module("dateutil.tz").gettz(name)
    elif kind == "pytz":
        zone = importlib.import_module("pytz").timezone(name)
    else:
        zone = None
    if zone is None:
        raise InvalidValue(f"has the time zone {name!r:.60}, which is not known here")
    placed = moment.replace(tzinfo=zone)
    return (
        placed
        if isinstance(moment, dt.time) or placed.utcoffset() == moment.utcoffset()
        else moment.astimezone(zone)
    )
