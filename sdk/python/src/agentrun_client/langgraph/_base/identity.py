"""Digests that tell calls of graphs and tasks apart, since their order may differ between attempts."""

import contextlib
import dataclasses
import enum
import gc
import hashlib
import inspect
import json
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from types import CodeType, FrameType
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import PregelExecutableTask
from pydantic import BaseModel

from agentrun_client._codec import contents, libraries, registry
from agentrun_client._codec.scalars import scalar_of
from agentrun_client._inputs.captures import CREDENTIAL

from .display import plain

T = TypeVar("T")

_MAX_DEPTH = 32
# The depth limit for captured variables, which are no input, and may be large or hold cycles.
_MAX_CAPTURE_DEPTH = 5
# The metadata key under which ToolNode puts the id of the call that a tool is serving.
_TOOL_CALL = "lc_tool_call_id"


def digest(value: Any, *, into_objects: bool = False, without: Collection[str] = ()) -> str:
    """A digest that is the same for equal data in every process.

    Messages count without their ids, which are often random. Other objects count by their class, and with
    `into_objects` also by their attributes. Mappings count `without` those keys.
    """
    return _hashed(_outline(value, _MAX_DEPTH, into_objects, without))


def of_contents(value: Any, depth: int = _MAX_DEPTH) -> str:
    """An ending for a `digest`, which covers the frames and values with a codec that it knows only by class.

    It is empty if there are none, so that stored digests stay valid.
    """
    found = list(_contents(value, depth)) if "numpy" in sys.modules or registry.agent_has_codecs() else []
    return f"/{_hashed(found)}" if found else ""


def _contents(value: Any, depth: int) -> Iterator[str]:
    kind: type = type(value)
    if depth == 0 or kind in (str, int, float):
        return
    if kind in registry.by_type or (kind.__module__ != "numpy" and libraries.of(kind)):
        yield contents.digest(value)
    elif isinstance(value, list | tuple | deque):
        for held in value:
            yield from _contents(held, depth - 1)
    elif isinstance(value, Mapping):
        yield from sorted(
            _hashed([digest(pair[0]), found])
            for pair in value.items()
            if (found := [*_contents(pair, depth - 1)])
        )
    elif (isinstance(value, BaseModel) and not hasattr(value, "invoke")) or dataclasses.is_dataclass(kind):
        names = getattr(kind, "__dataclass_fields__", None) or vars(value)
        yield from _contents({name: getattr(value, name, None) for name in names}, depth - 1)


def _hashed(tree: Any) -> str:
    return hashlib.sha256(json.dumps(tree).encode()).hexdigest()[:32]


def _outline(value: Any, depth: int, into_objects: bool, without: Collection[str] = ()) -> Any:
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, int) and value.bit_length() > 64:
        return hex(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if depth == 0:
        return kind.__name__
    inner = partial(_outline, depth=depth - 1, into_objects=into_objects, without=without)
    if isinstance(value, BaseMessage):
        return inner(plain(value))
    if isinstance(value, Mapping):
        return sorted(
            ([inner(key), inner(held)] for key, held in value.items() if key not in without),
            key=lambda it: json.dumps(it[0]),
        )
    if isinstance(value, list | tuple | deque):
        return [inner(held) for held in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=json.dumps)
    if scalar := scalar_of(kind):
        return _hashed(scalar.write(value))
    if inspect.isfunction(value):
        return [value.__qualname__, _outline(_captured(value), min(depth - 1, 3), into_objects)]
    if kind.__module__ == "numpy":
        return inner(value.tolist() if hasattr(value, "tolist") else str(value))
    # A model or a tool of LangChain's is a Pydantic model too, but is no data.
    if isinstance(value, BaseModel) and not hasattr(value, "invoke"):
        return inner(dict(value))
    if dataclasses.is_dataclass(kind):
        return inner({field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)})
    held = {name: it for name, it in getattr(value, "__dict__", {}).items() if not name.startswith("__")}
    return [kind.__name__, _outline(held, min(depth - 1, 2), True)] if into_objects else kind.__name__


def _closure(function: Any) -> dict[str, Any]:
    """The captured variables that have a value."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def _captured(function: Any) -> list[Any]:
    return [*(function.__defaults__ or ()), *_closure(function).values()]


def variables(runnable: Any) -> dict[str, Any]:
    """A node's or a task's state besides its input: its closure, defaults, `self` and bound arguments."""
    if (function := _function(runnable)) is None:
        return {}
    found: dict[str, Any] = {"*defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
    found |= _closure(function)
    for holder in (runnable, getattr(runnable, "func", None), getattr(runnable, "afunc", None)):
        if isinstance(holder, partial):
            found |= {"*arguments": holder.args, **holder.keywords}
        elif inspect.ismethod(holder):
            found["*self"] = getattr(holder.__self__, "__dict__", None)
    return {name: held for name, held in found.items() if not CREDENTIAL.search(name)}


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, str | int | float | enum.Enum)


def captured(found: dict[str, Any], settings: Any = None) -> str:
    """A digest of variables, and of the frames in `settings`, which `digest` leaves out.

    It is empty, for unknown, if another thread is changing them.
    """
    try:
        frames = of_contents([found, settings], _MAX_CAPTURE_DEPTH + 1)
        return _hashed(_outline(found, _MAX_CAPTURE_DEPTH, False)) + frames
    except RuntimeError:
        return ""


def captured_by_graph(nodes: Mapping[str, Any], settings: Any) -> str:
    return captured({name: variables(node.bound) for name, node in nodes.items()}, settings)


def signature(nodes: Mapping[str, Any]) -> str:
    """A digest of a graph. It differs even between two from one factory, and may change with their code."""
    return _hashed([[name, list(_traits(node.bound, 4))] for name, node in sorted(nodes.items())])


def _traits(thing: Any, depth: int) -> Iterator[str]:
    if isinstance(thing, str | int | float):
        yield str(thing)
    elif depth == 0:
        return
    elif isinstance(thing, Pregel):
        yield from sorted(thing.nodes)
    elif function := _function(thing):
        yield function.__qualname__ + function.__code__.co_code.hex()
        given = getattr(thing, "func", None)
        bound = [*given.args, *given.keywords.values()] if isinstance(given, partial) else []
        for part in (*function.__code__.co_consts, *_captured(function), *bound):
            yield from _traits(part, depth - 1)
    elif isinstance(thing, BaseModel):
        # A model's strings, such as a prompt or the name of a language model, tell graphs apart.
        yield from (held for held in vars(thing).values() if type(held) is str and not _is_id(thing, held))
    elif type(thing) is tuple:
        yield from (held for held in thing if type(held) is str)


def _is_id(owner: object, text: str) -> bool:
    return text is getattr(owner, "id", None)


def _function(runnable: Any) -> Any:
    """The Python function that a node or a task runs, if it is one."""
    found = runnable
    for _ in range(8):
        if inspect.isfunction(found):
            return inspect.unwrap(found) if inspect.isfunction(inspect.unwrap(found)) else found
        if inspect.ismethod(found):
            found = found.__func__
        elif isinstance(found, partial):
            found = found.func
        elif type(found).__name__ in ("RunnableCallable", "RunnableLambda"):
            found = getattr(found, "func", None) or found.afunc
        elif type(found).__name__ == "RunnableSeq":
            found = found.steps[0]
        else:
            break
    return None


def tool_call(task: PregelExecutableTask | None, config: RunnableConfig) -> str | None:
    """The id of the tool call that the caller serves within this task."""
    own = config.get("metadata", {}).get(_TOOL_CALL)
    return None if task is None or own == task.config.get("metadata", {}).get(_TOOL_CALL) else own


def is_in_sequence(task: PregelExecutableTask | None) -> bool:
    """Whether the caller was called by the task's own function, and not by a thread or an asyncio task
    that it started. Only then do the calls have an order."""
    if task is None or (function := _function(task.proc)) is None:
        return False
    code: CodeType = function.__code__
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame is not None


def instances(kind: type[T]) -> list[T]:
    """All live instances of a class. It is slow, and serves to tell changed code from reordered calls."""
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()
    found = [thing for thing in gc.get_objects() if issubclass(type(thing), kind)]
    if was_frozen:
        gc.freeze()
    return found


def existing_signatures() -> set[str]:
    return {signature(vars(graph).get("nodes", {})) for graph in instances(Pregel)}
