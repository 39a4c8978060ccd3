"""Shows a graph's values to people: as JSON, and within a size."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentrun_client._codec import libraries, registry
from agentrun_client._codec.classes import InvalidValue

# The protocol allows outputs 32 levels.
_MAX_DEPTH = 30
_CUT = "..."


def plain(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """Converts any value to JSON for display.

    Nothing reads this back, so it never fails and may lose types.
    """
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if type(value) is str:
        return value.encode(errors="replace").decode()
    if depth == 0:
        return _CUT
    kind: type = type(value)
    with contextlib.suppress(InvalidValue):
        if codec := registry.by_type.get(kind):
            return plain(codec.write(value, plain=True), depth - 1)
        if library := libraries.of(kind):
            return plain(libraries.split(library, value, compared=False, plain=True), depth - 1)
    if isinstance(value, BaseMessage):
        extras = {name: getattr(value, name, None) for name in ("name", "tool_calls", "tool_call_id")}
        value = {"type": value.type, "content": value.content} | {
            name: got for name, got in extras.items() if got
        }
    elif isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):
        # A set is sorted, since an approval holds only for a subject that is the same in every process.
        return sorted((plain(item, depth - 1) for item in value), key=json.dumps)
    return plain(to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True), depth - 1)


def size(value: Any) -> int:
    """An upper bound on the value's size in any compact JSON."""
    return len(json.dumps(value, separators=(",", ":")))


def shortened(value: Any, room: int) -> Any:
    """Cuts JSON to `room` bytes. A list keeps its end, text its beginning, and an object's fields share."""
    if size(value) <= room:
        return value
    if isinstance(value, str):
        head = value[:room]
        while head and size(head + _CUT) > room:
            head = head[: len(head) * 9 // 10]
        return head + _CUT
    if isinstance(value, list) and value:
        count, left = 0, room - 1
        while (left := left - size(value[-count - 1]) - 1) >= 0:
            count += 1
        return value[-count:] if count else [shortened(value[-1], room - 2)]
    if isinstance(value, dict):
        kept, left = {}, room - 2
        smallest_first = sorted(value, key=lambda key: size(value[key]))
        for done, key in enumerate(smallest_first):
            share = max(left // (len(value) - done), 256) - size(key) - 2
            item = shortened(value[key], max(share, 16))
            if (cost := size(key) + size(item) + 2) <= left:
                kept[key], left = item, left - cost
        return {key: kept[key] for key in value if key in kept}
    return None


def default_outputs(result: Any) -> dict[str, Any]:
    """The graph's result as outputs, shortened so that a long conversation cannot fail a finished run."""
    whole = plain(result)
    whole = whole if isinstance(whole, dict) else {"result": whole}
    if size(whole) <= 62 * 1024:
        return whole
    kept: dict[str, Any] = shortened(whole, 60 * 1024)
    cut = [key for key in whole if key not in kept or kept[key] != whole[key]]
    return kept | {"_shortened": shortened(cut, 2048)}
