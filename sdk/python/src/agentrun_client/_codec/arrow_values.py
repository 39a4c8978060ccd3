"""Takes apart the Arrow arrays inside pandas' columns, and builds them again. This is a stored format.

Arrow's own serialization is not used: its bytes depend on chunks, slices and what lies under a null, so
equal columns would get different keys. Old versions also unpickle extension types when they read it.
"""

from __future__ import annotations

import importlib
from typing import Any

from .classes import InvalidValue

pa: Any = importlib.import_module("pyarrow")

# For each type with parameters, the function that makes it and the attributes that are its arguments.
_MAKERS = {
    "TimestampType": ("timestamp", "unit", "tz"),
    "Decimal128Type": ("decimal128", "precision", "scale"),
    "Decimal256Type": ("decimal256", "precision", "scale"),
    "FixedSizeBinaryType": ("binary", "byte_width"),
    "ListType": ("list_", "value_field"),
    "LargeListType": ("large_list", "value_field"),
    "FixedSizeListType": ("list_", "value_field", "list_size"),
    "MapType": ("map_", "key_field", "item_field", "keys_sorted"),
    "DictionaryType": ("dictionary", "index_type", "value_type", "ordered"),
    "Field": ("field", "name", "type", "nullable", "metadata"),
}
_FUNCTIONS = {"type_for_alias", "struct", *(maker[0] for maker in _MAKERS.values())}


def describe(kind: Any) -> dict[str, list[Any]]:
    """A type or a field as the name of the function that makes it, with its arguments."""
    if isinstance(kind, pa.StructType):
        return {"struct": [describe(field) for field in kind]}
    if maker := _MAKERS.get(type(kind).__name__):
        arguments = (getattr(kind, name) for name in maker[1:])
        return {
            maker[0]: [describe(it) if isinstance(it, pa.DataType | pa.Field) else it for it in arguments]
        }
    try:
        pa.type_for_alias(str(kind))
    except ValueError:
        raise InvalidValue(f"has the Arrow type {kind!s:.100}, which has no stored form") from None
    return {"type_for_alias": [str(kind)]}


def build(described: dict[str, list[Any]], *, with_integers: bool = False) -> Any:
    """The described type. `with_integers` puts those in place of what Python's own types would round."""
    ((function, given),) = described.items()
    if function not in _FUNCTIONS:
        raise InvalidValue(f"has the Arrow type {function!r:.60}, which is not known")
    arguments = [build(it, with_integers=with_integers) if _is_described(it) else it for it in given]
    kind = pa.struct(arguments) if function == "struct" else getattr(pa, function)(*arguments)
    if with_integers and function != "field" and _is_rounded(kind):
        return pa.type_for_alias(f"int{kind.bit_width}")
    return kind


def _is_described(argument: object) -> bool:
    # The other dict is a field's metadata, whose keys are bytes.
    return isinstance(argument, dict) and any(isinstance(key, str) for key in argument)


def _is_rounded(kind: Any) -> bool:
    return bool(pa.types.is_float16(kind) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind)))


def _has_dictionary(kind: Any) -> bool:
    return pa.types.is_dictionary(kind) or any(
        _has_dictionary(kind.field(index).type) for index in range(kind.num_fields)
    )


def write(column: Any) -> Any:
    array = pa.array(column)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return {"indices": write(array.indices), "dictionary": write(array.dictionary)}
    if _has_dictionary(array.type):
        raise InvalidValue("has an Arrow dictionary inside another type, which has no stored form")
    exact = build(describe(array.type), with_integers=True)
    array = array if exact == array.type else array.view(exact)
    if pa.types.is_integer(exact) or pa.types.is_floating(exact):
        return {"nulls": array.is_null().to_numpy(False), "numbers": array.fill_null(0).to_numpy()}
    return array.to_pylist()


def read(stored: Any, kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        parts = read(stored["indices"], kind.index_type), read(stored["dictionary"], kind.value_type)
        return pa.DictionaryArray.from_arrays(*parts, ordered=kind.ordered)
    exact = build(describe(kind), with_integers=True)
    if isinstance(stored, dict):
        array = pa.array(stored["numbers"].copy(), exact, mask=stored["nulls"])
    else:
        array = pa.array(stored, exact)
    return array if exact == kind else array.view(kind)
