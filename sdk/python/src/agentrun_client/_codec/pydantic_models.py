"""Encodes and rebuilds Pydantic models. Nothing here runs unless the agent has imported Pydantic.

A model is stored field by field and not as its JSON, which would lose subclasses and the types
inside `Any`, and would run validators a second time.
"""

from __future__ import annotations

import functools
import json
from typing import Annotated, Any

from .classes import InvalidValue, fill_defaults, name_of


def _adapter(kind: Any, name: str) -> Any:
    from pydantic import TypeAdapter

    field = kind.model_fields[name]
    hint: Any = Annotated[(field.annotation, *field.metadata)] if field.metadata else field.annotation
    return TypeAdapter(hint)


def field_as_json(model: Any, name: str) -> dict[str, Any] | None:
    """A field's name and Pydantic's JSON for it, if that round-trips. It is for types such as a URL."""
    value = vars(model)[name]
    try:
        adapter = _adapter(type(model), name)
        text = adapter.dump_json(value, warnings="error")
        if adapter.validate_json(text) == value:
            return {name: json.loads(text)}
    except Exception:
        pass
    return None


def build(kind: Any, fields: dict[str, Any], parts: dict[str, Any]) -> Any:
    """Builds a model without validators. `parts` has the stored `json`, `unset`, `extra` and `private`."""
    for name, value in parts.get("json", {}).items():
        known = name in kind.model_fields
        fields[name] = _adapter(kind, name).validate_json(json.dumps(value)) if known else value
    extra = parts.get("extra", {})
    allows_extra = kind.model_config.get("extra") == "allow"
    for name in list(extra):
        if name in kind.model_fields or not allows_extra:
            fields[name] = extra.pop(name)
    given = {*fields, *extra}.difference(parts.get("unset", ()))
    defaults: dict[str, Any] = {
        name: None if field.is_required() else functools.partial(_default, field, fields)
        for name, field in kind.model_fields.items()
    }
    model = object.__new__(kind)
    object.__setattr__(model, "__dict__", fill_defaults(kind, fields, defaults))
    object.__setattr__(model, "__pydantic_fields_set__", given)
    private = _private(kind, parts.get("private", {}))
    # A RootModel has `extra` and `private` as class attributes, and would show them as fields if set.
    if not kind.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra if allows_extra else None)
    if private is not None or not kind.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_private__", private)
    return model


def _default(field: Any, others: dict[str, Any]) -> Any:
    if getattr(field, "default_factory_takes_validated_data", False):
        return field.default_factory(others)
    return field.default_factory() if field.default_factory else field.get_default()


def _private(kind: Any, stored: dict[str, Any]) -> dict[str, Any] | None:
    from pydantic_core import PydanticUndefined

    for name, attribute in kind.__private_attributes__.items():
        if name not in stored and (default := _default(attribute, stored)) is not PydanticUndefined:
            stored[name] = default
    return stored if stored or kind.__private_attributes__ else None


def validate(kind: Any, value: Any) -> Any:
    """Validates plain JSON, such as a person's, as a model."""
    from pydantic import ValidationError

    try:
        return kind.model_validate_json(json.dumps(value))
    except ValidationError as error:
        # The message leaves out the error's own text, which quotes the value.
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise InvalidValue(f"is no {name_of(kind)}: {'; '.join(faults)}") from None
