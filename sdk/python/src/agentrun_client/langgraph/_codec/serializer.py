"""Reads what LangGraph's serializer wrote, and raises `InvalidValue` where that would return other data.

For a class that is gone, forbidden or changed, the serializer returns the bare fields or None.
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
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Send

from agentrun_client._codec import classes, type_checks
from agentrun_client._codec.classes import InvalidValue
from agentrun_client.langgraph._base.private import SAFE_TYPES, DeltaSnapshot
from agentrun_client.langgraph._base.versions import new_send

# The message classes whose whole state is in `__dict__` and `__pydantic_extra__`. A subclass may have more.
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
    return allowed is True or (module, name) in SAFE_TYPES or (module, name) in (allowed or ())


def check_allowed(serde: SerializerProtocol, module: str, *names: str) -> None:
    """Raises unless the serializer allows the class. `names` are the ways that an allowlist may spell it."""
    if not any(is_allowed(serde, module, name) for name in names):
        raise InvalidValue(
            f"is a {module}:{names[-1]}, which the serializer does not allow. Name the class in the state's "
            "schema or in allowed_msgpack_modules"
        )


def read(serde: SerializerProtocol, encoding: str, data: bytes) -> Any:
    if "+" in encoding and isinstance(serde, EncryptedSerializer):
        encoding, _, cipher = encoding.partition("+")
        return read(serde.serde, encoding, serde.cipher.decrypt(cipher, data))
    if encoding.startswith("pickle"):
        raise InvalidValue("is a pickle, and is not loaded")
    serde = without_cipher(serde)
    is_standard = type(serde).loads_typed is jsonplus.JsonPlusSerializer.loads_typed
    if encoding != "msgpack" or not is_standard or _has_own_hook(serde):
        return serde.loads_typed((encoding, data))
    faults: list[InvalidValue] = []
    value = _unpack(serde, faults, data)
    if faults:
        raise faults[0]
    return value


def _has_own_hook(serde: Any) -> bool:
    """Whether the user has given the serializer a function that decodes extensions."""
    return not getattr(serde._unpack_ext_hook, "__module__", "").startswith("langgraph.")


def _unpack(serde: Any, faults: list[InvalidValue], data: bytes) -> Any:
    return ormsgpack.unpackb(
        data, ext_hook=partial(_extension, serde, faults), option=ormsgpack.OPT_NON_STR_KEYS
    )


def _extension(serde: Any, faults: list[InvalidValue], code: int, data: bytes) -> Any:
    """Decodes a msgpack extension.

    Errors go into `faults`, since ormsgpack replaces those that are raised.
    """
    if code == getattr(jsonplus, "EXT_DELTA_SNAPSHOT", None):
        return DeltaSnapshot(_unpack(serde, faults, data))
    if code not in _CALLS:
        if (value := serde._unpack_ext_hook(code, data)) is None:
            faults.append(
                InvalidValue("holds an array or another value that the serializer cannot read here")
            )
        return value
    module, name, content, *_ = _unpack(serde, faults, data)
    try:
        if message := _MESSAGES_BY_NAME.get((module, name)):
            # Validators are skipped, as they would bring back tool calls that a node has taken out.
            return message.model_construct(**content)
        check_allowed(serde, module, name)
        return _build(code, _class(module, name), content)
    except InvalidValue as invalid:
        faults.append(invalid)
    except Exception as error:
        # The message leaves out the error's text, which may quote the value.
        faults.append(
            InvalidValue(f"holds a {module}:{name}, which cannot be made again: {type(error).__name__}")
        )
    return None


def _class(module: str, name: str) -> Any:
    scope = vars(sys.modules.get(module) or importlib.import_module(module))
    if name in scope:
        return scope[name]
    if "[" in name and (made := classes.specialised(scope[name.partition("[")[0]], f"{module}:{name}")):
        return made
    if found := getattr(sys.modules[module], name, None):
        return found
    raise InvalidValue(
        f"holds a {module}:{name}, and no such class is defined. If it was renamed, keep an alias"
    )


def _build(code: int, kind: Any, content: Any) -> Any:
    if kind is Send:
        return new_send(content[0], content[1], content[2] if len(content) > 2 else None)
    if code == jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG:
        return kind(content)
    if code == jsonplus.EXT_CONSTRUCTOR_POS_ARGS:
        return kind(*content)
    if code == jsonplus.EXT_PYDANTIC_V2:
        return _model(kind, content)
    if not dataclasses.is_dataclass(kind):
        return kind(**content)
    stored: Any = kind
    hints = classes.hints(kind)
    content = {
        name: _as_annotated(stored, name, held, hints.get(name, Any)) for name, held in content.items()
    }
    fields = classes.fill_defaults(stored, content, classes.defaults(kind))
    try:
        # The constructor runs for the attributes that `__post_init__` adds, which were not stored.
        instance = stored(
            **{field.name: fields[field.name] for field in dataclasses.fields(kind) if field.init}
        )
    except TypeError:
        instance = object.__new__(stored)
    for name in content:
        object.__setattr__(instance, name, content[name])
    return instance


def _as_annotated(owner: type, name: str, held: Any, hint: Any) -> Any:
    """Restores a dataclass field's type from its annotation, where the serializer has flattened it."""
    if type_checks.matches_type(held, hint):
        return held
    for choice in (hint, *get_args(hint)):
        kind = get_origin(choice) or choice
        if type(held) is _FLATTENED.get(kind):
            return kind(held)
    raise InvalidValue(
        f"holds a {classes.name_of(owner)} whose {name} is a {type(held).__name__} that the field's type "
        "does not allow. Let the annotation take the old value too"
    )


def _model(kind: Any, content: Any) -> Any:
    """Rebuilds a model from what `model_dump` gave, in which inner models are plain data."""
    if isinstance(content, dict) and not kind.__pydantic_root_model__:
        content = {name: held for name, held in content.items() if name not in kind.model_computed_fields}
    try:
        model = kind.model_validate(content, by_name=True)
    except ValueError:
        # A strict model takes no list for the tuple that it once was.
        model = kind.model_validate(content, by_name=True, strict=False)
    if place := _lost(content, model.model_dump()):
        raise InvalidValue(
            f"holds a {classes.name_of(kind)} whose {place.lstrip('.')} the class would now change or drop"
        )
    return model


def _lost(stored: Any, now: Any) -> str | None:
    """The path of the first difference between two dumps, other than a field that was added."""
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
        # Comparing arrays gives no single truth value.
        return None
