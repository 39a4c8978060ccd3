"""Encodes the standard library's scalar types as text or a few numbers. This is a stored format.

Types are matched by name and their modules imported on use, to keep the client's import short.
"""

from __future__ import annotations

import binascii
import datetime as dt
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple


class Scalar(NamedTuple):
    tag: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _from_text(module: str, name: str) -> Callable[[Any], Any]:
    def read(text: Any) -> Any:
        if not isinstance(text, str):
            raise TypeError(f"expected a string, not {type(text).__name__}")
        return getattr(importlib.import_module(module), name)(text)

    return read


def _base64(value: bytes) -> str:
    return binascii.b2a_base64(value, newline=False).decode()


def _bytes(text: str) -> bytes:
    import base64

    return base64.b64decode(text, validate=True)


def _write_moment(value: dt.datetime | dt.time) -> str:
    """ISO 8601, then a ZoneInfo's name and the fold in brackets. Other zones keep only their offset."""
    zone = getattr(value.tzinfo, "key", None) if type(value.tzinfo).__name__ == "ZoneInfo" else None
    return value.isoformat() + (f"[{zone}]" if zone else "") + ("[fold]" if value.fold else "")


def _moment_reader(kind: type[dt.datetime] | type[dt.time]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        stamp, *notes = text.replace("]", "").split("[")
        # Python 3.10 does not read a Z.
        value = kind.fromisoformat(stamp[:-1] + "+00:00" if stamp.endswith("Z") else stamp)
        for note in notes:
            if note == "fold":
                value = value.replace(fold=1)
            else:
                value = value.replace(tzinfo=_from_text("zoneinfo", "ZoneInfo")(note))
        return value

    return read


def _text(tag: str, module: str, name: str) -> Scalar:
    return Scalar(tag, str, _from_text(module, name))


_PATH = _text("path", "pathlib", "Path")
_BY_NAME = {
    "builtins.bytes": Scalar("bytes", _base64, _bytes),
    "builtins.bytearray": Scalar("bytearray", _base64, lambda text: bytearray(_bytes(text))),
    "builtins.complex": _text("complex", "builtins", "complex"),
    "builtins.range": Scalar("range", lambda it: [it.start, it.stop, it.step], lambda parts: range(*parts)),
    # A float or an int is tagged only if JSON, or Python's parser of it, cannot hold the value.
    "builtins.float": _text("float", "builtins", "float"),
    "builtins.int": Scalar("int", hex, lambda text: int(text, 16)),
    "datetime.datetime": Scalar("datetime", _write_moment, _moment_reader(dt.datetime)),
    "datetime.time": Scalar("time", _write_moment, _moment_reader(dt.time)),
    "datetime.date": Scalar("date", dt.date.isoformat, dt.date.fromisoformat),
    "datetime.timedelta": Scalar(
        "timedelta", lambda it: [it.days, it.seconds, it.microseconds], lambda parts: dt.timedelta(*parts)
    ),
    "decimal.Decimal": _text("decimal", "decimal", "Decimal"),
    "fractions.Fraction": _text("fraction", "fractions", "Fraction"),
    "uuid.UUID": _text("uuid", "uuid", "UUID"),
    "pathlib.Path": _PATH,
    "pathlib.PosixPath": _PATH,
    "pathlib.WindowsPath": _PATH,
    "pathlib.PurePosixPath": _text("posixpath", "pathlib", "PurePosixPath"),
    "pathlib.PureWindowsPath": _text("windowspath", "pathlib", "PureWindowsPath"),
}
BY_TAG = {scalar.tag: scalar for scalar in _BY_NAME.values()}


def scalar_of(kind: type) -> Scalar | None:
    return _BY_NAME.get(f"{kind.__module__.partition('.')[0]}.{kind.__qualname__}")
