"""Reads what LangGraph's serializer wrote, and raises `Misfit` where it would hand back other data.

It answers a class that is gone, forbidden or changed with the bare fields, or with None.
"""

import collections
import dataclasses
import importlib
import sys
from functools import partial
from typing import Any, get_args, get_origin

import ormsgpack
from langchain_core import messages
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send

from .. import _classes, _fitting
from .._classes import Misfit

# All that these store is in `__dict__` and `__pydantic_extra__`, which may not hold for a subclass.
MESSAGES = {
    kind: kind.__name__
    for kind in (messages.AIMessage, messages.HumanMessage, messages.SystemMessage, messages.ToolMessage)
}
_MESSAGES_BY_NAME = {(kind.__module__, name): kind for kind, name in MESSAGES.items()}
_FLATTENED: dict[Any, type] = {tuple: list, collections.Counter: dict, collections.OrderedDict: dict}
_CALLS = (
    jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG,
    jsonplus.EXT_CONSTRUCTOR_POS_ARGS,
    jsonplus.EXT_CONSTRUCTOR_KW_ARGS,
    jsonplus.EXT_PYDANTIC_V1,
    jsonplus.EXT_PYDANTIC_V2,
)


def without_cipher(serde: SerializerProtocol) -> SerializerProtocol:
    return serde.serde if isinstance(serde, EncryptedSerializer) else serde


def is_allowed(serde: SerializerProtocol, module: str, name: str) -> bool:
    allowed: Any = getattr(serde, "_allowed_msgpack_modules", True)
    return allowed is True or (module, name) in SAFE_MSGPACK_TYPES or (module, name) in (allowed or ())


def check_allowed(serde: SerializerProtocol, module: str, *names: str) -> None:
    """`names` are the ways in which an allowlist may spell one class."""
    if not any(is_allowed(serde, module, name) for name in names):
        raise Misfit(
            f"is a {module}:{names[-1]}, which the serializer does not allow. Name the class in the state's "
            "schema or in allowed_msgpack_modules"
        )


def read(serde: SerializerProtocol, encoding: str, data: bytes) -> Any:
    if isinstance(serde, EncryptedSerializer) and "+" in encoding:
        encoding, _, cipher = encoding.partition("+")
        return read(serde.serde, encoding, serde.cipher.decrypt(cipher, data))
    if encoding.startswith("pickle"):
        raise Misfit("is a pickle, and is not loaded")
    serde = without_cipher(serde)
    is_standard = type(serde).loads_typed is jsonplus.JsonPlusSerializer.loads_typed
    if encoding != "msgpack" or not is_standard or getattr(serde, "_custom_unpack_ext_hook", False):
        return serde.loads_typed((encoding, data))
    faults: list[Misfit] = []
    value = _unpack(serde, faults, data)
    if faults:
        raise faults[0]
    return value


def _unpack(serde: Any, faults: list[Misfit], data: bytes) -> Any:
    return ormsgpack.unpackb(
        data, ext_hook=partial(_extension, serde, faults), option=ormsgpack.OPT_NON_STR_KEYS
    )


def _extension(serde: Any, faults: list[Misfit], code: int, data: bytes) -> Any:
    """Leaves its errors in `faults`, since ormsgpack replaces those that pass through it."""
    if code == jsonplus.EXT_DELTA_SNAPSHOT:
        return _DeltaSnapshot(_unpack(serde, faults, data))
    if code not in _CALLS:
        if (value := serde._unpack_ext_hook(code, data)) is None:
            faults.append(Misfit("holds an array or another value that the serializer cannot read here"))
        return value
    module, name, content, *_ = _unpack(serde, faults, data)
    try:
        if message := _MESSAGES_BY_NAME.get((module, name)):
            # Without validators, which would bring back tool calls that a node has taken out.
            return message.model_construct(**content)
        check_allowed(serde, module, name)
        return _build(code, _class(module, name), content)
    except Misfit as misfit:
        faults.append(misfit)
    except Exception as error:
        # Not the error's text, which may quote the value.
        faults.append(Misfit(f"holds a {module}:{name}, which cannot be made again: {type(error).__name__}"))
    return None


def _class(module: str, name: str) -> Any:
    scope = vars(sys.modules.get(module) or importlib.import_module(module))
    if name in scope:
        return scope[name]
    if "[" in name and (made := _classes.specialised(scope[name.partition("[")[0]], f"{module}:{name}")):
        return made
    if found := getattr(sys.modules[module], name, None):
        return found
    raise Misfit(f"holds a {module}:{name}, and no such class is defined. If it was renamed, keep an alias")


def _build(code: int, kind: Any, content: Any) -> Any:
    if kind is Send:
        return Send(*content[:2], timeout=content[2] if len(content) > 2 else None)
    if code == jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG:
        return kind(content)
    if code == jsonplus.EXT_CONSTRUCTOR_POS_ARGS:
        return kind(*content)
    if code == jsonplus.EXT_PYDANTIC_V2:
        return _model(kind, content)
    if not dataclasses.is_dataclass(kind):
        return kind(**content)
    stored: Any = kind
    hints = _classes.hints(kind)
    content = {
        name: _as_annotated(stored, name, held, hints.get(name, Any)) for name, held in content.items()
    }
    fields = _classes.fill(stored, content, _classes.defaults(kind))
    try:
        # For the attributes that `__post_init__` adds, which were not stored.
        instance = stored(
            **{field.name: fields[field.name] for field in dataclasses.fields(kind) if field.init}
        )
    except TypeError:
        instance = object.__new__(stored)
    for name in content:
        object.__setattr__(instance, name, content[name])
    return instance


def _as_annotated(owner: type, name: str, held: Any, hint: Any) -> Any:
    """A dataclass's field. The serializer has flattened some types, which the annotation still tells."""
    if _fitting.fits(held, hint):
        return held
    for choice in (hint, *get_args(hint)):
        kind = get_origin(choice) or choice
        if type(held) is _FLATTENED.get(kind):
            return kind(held)
    raise Misfit(
        f"holds a {_classes.name_of(owner)} whose {name} is a {type(held).__name__} that the field's type "
        "does not allow. Let the annotation take the old value too"
    )


def _model(kind: Any, content: Any) -> Any:
    """`content` is what `model_dump` gave, in which inner models are plain data."""
    if isinstance(content, dict) and not kind.__pydantic_root_model__:
        content = {name: held for name, held in content.items() if name not in kind.model_computed_fields}
    try:
        model = kind.model_validate(content, by_name=True)
    except ValueError:
        # A strict model takes no list for the tuple that it once was.
        model = kind.model_validate(content, by_name=True, strict=False)
    if place := _lost(content, model.model_dump()):
        raise Misfit(
            f"holds a {_classes.name_of(kind)} whose {place.lstrip('.')} the class would now change or drop"
        )
    return model


def _lost(stored: Any, now: Any) -> str | None:
    """The place of the first difference, other than a field that was added."""
    if isinstance(stored, dict) and isinstance(now, dict):
        for name, held in stored.items():
            if (place := _lost(held, now[name]) if name in now else "") is not None:
                return f".{name}{place}"
        return None
    if isinstance(stored, list) and isinstance(now, list | tuple) and len(stored) == len(now):
        return next((f"[{at}]{it}" for at, it in enumerate(map(_lost, stored, now)) if it is not None), None)
    try:
        return None if stored == now or stored != stored else ""
    except ValueError:
        # Arrays.
        return None
