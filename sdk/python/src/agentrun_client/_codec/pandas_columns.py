"""Takes apart pandas' own arrays, dtypes and offsets, and builds them again. This is a stored format."""

from __future__ import annotations

import importlib
from typing import Any

from . import time_zones
from .classes import InvalidValue

np: Any = importlib.import_module("numpy")
pd: Any = importlib.import_module("pandas")

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# The dtypes of those arrays, which their names describe in full.
_NULLABLE = {
    "boolean",
    "Float32",
    "Float64",
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
}
# The class of `Series.array` for a NumPy dtype. Its name depends on the version.
WRAPPER = type(pd.Series([0]).array)


def _arrow() -> Any:
    from . import arrow_values

    return arrow_values


def values_of(holder: Any) -> Any:
    """The array of a Series or an Index: NumPy's, unless the dtype is one of pandas' own."""
    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def write_dtype(dtype: Any) -> dict[str, Any]:
    if isinstance(dtype, pd.CategoricalDtype):
        return {"value": "category", "categories": dtype.categories, "ordered": dtype.ordered}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"value": "datetime", "unit": dtype.unit, "zone": time_zones.write_zone(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"value": "period", "freq": dtype.freq}
    if isinstance(dtype, pd.IntervalDtype):
        return {"value": "interval", "subtype": dtype.subtype, "closed": dtype.closed}
    if isinstance(dtype, pd.StringDtype):
        return {"value": "string" if dtype.na_value is pd.NA else "str", "storage": dtype.storage}
    if isinstance(dtype, pd.ArrowDtype):
        return {"value": "arrow", "type": _arrow().describe(dtype.pyarrow_dtype)}
    if dtype.name not in _NULLABLE:
        raise InvalidValue(f"is {dtype!s:.100}, which has no stored form. Convert it, or register a codec")
    return {"value": dtype.name}


def read_dtype(fields: dict[str, Any]) -> Any:
    name = fields["value"]
    if name == "category":
        return pd.CategoricalDtype(fields["categories"], fields["ordered"])
    if name == "datetime":
        return pd.DatetimeTZDtype(fields["unit"], time_zones.read_zone(fields["zone"]))
    if name == "period":
        return pd.PeriodDtype(fields["freq"])
    if name == "interval":
        return pd.IntervalDtype(fields["subtype"], fields["closed"])
    # In pandas 2.1 and 2.2, that storage is the way to ask for NaN.
    if name == "string" or fields.get("storage") == "pyarrow_numpy":
        return pd.StringDtype(fields["storage"])
    if name == "str":
        return pd.StringDtype(fields["storage"], na_value=np.nan)
    if name == "arrow":
        return pd.ArrowDtype(_arrow().build(fields["type"]))
    if name not in _NULLABLE:
        raise InvalidValue(f"is the dtype {name!r:.60}, which is not known")
    return pd.api.types.pandas_dtype(name)


def write_array(array: Any) -> dict[str, Any]:
    """The fields of an extension array. What lies under a missing value is left out."""
    dtype = array.dtype
    if type(array) is WRAPPER:
        return {"dtype": None, "value": np.asarray(array)}
    if isinstance(array, _MASKED):
        zero = dtype.numpy_dtype.type(0)
        return {"dtype": dtype, "mask": array.isna(), "value": array.to_numpy(zero.dtype, na_value=zero)}
    value: Any
    if isinstance(dtype, pd.IntervalDtype):
        value = [values_of(array.left), values_of(array.right)]
    elif isinstance(dtype, pd.CategoricalDtype):
        value = array.codes
    elif isinstance(dtype, pd.PeriodDtype):
        value = array.asi8
    elif isinstance(dtype, pd.DatetimeTZDtype):
        value = array.tz_convert(None).to_numpy()
    elif isinstance(dtype, pd.StringDtype):
        value = array.to_numpy(object, na_value=None).tolist()
    elif isinstance(dtype, pd.ArrowDtype):
        value = _arrow().write(array)
    else:
        value = array.to_numpy()
    return {"dtype": dtype, "value": value}


def read_array(fields: dict[str, Any]) -> Any:
    dtype, value = fields["dtype"], fields["value"]
    if dtype is None:
        return WRAPPER(value, copy=True)
    if "mask" in fields:
        return dtype.construct_array_type()(value, fields["mask"], copy=True)
    if isinstance(dtype, pd.IntervalDtype):
        return pd.arrays.IntervalArray.from_arrays(*value, closed=dtype.closed, dtype=dtype, copy=True)
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(value.copy(), dtype=dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.arrays.PeriodArray(value, dtype=dtype, copy=True)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.array(value).tz_localize("UTC").tz_convert(dtype.tz)
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(_arrow().read(value, dtype.pyarrow_dtype))
    return pd.array(value, dtype)


def write_offset(offset: Any) -> dict[str, Any]:
    """An offset by its class and arguments. Its text would lose holidays, and differs between versions."""
    arguments = {name: held for name, held in offset.kwds.items() if name != "calendar"}
    fields = {"value": type(offset).__name__, "n": offset.n, "normalize": offset.normalize, "with": arguments}
    copy = read_offset(fields)
    if copy != offset or _working_days(copy) != _working_days(offset):
        raise InvalidValue(f"is {offset!r:.100}, which its arguments do not describe")
    return fields


def _working_days(offset: Any) -> object:
    calendar = getattr(offset, "calendar", None)
    return calendar and (calendar.weekmask.tolist(), calendar.holidays.tolist())


def read_offset(fields: dict[str, Any]) -> Any:
    kind = vars(pd.offsets).get(fields["value"])
    if not (isinstance(kind, type) and issubclass(kind, pd.offsets.BaseOffset)):
        raise InvalidValue(f"is the offset {fields['value']!r:.60}, which is not known")
    return kind(n=fields["n"], normalize=fields["normalize"], **fields["with"])
