"""Takes NumPy's scalars, arrays and dtypes apart, and builds them again. This is a stored format."""

from __future__ import annotations

import hashlib
import importlib
import itertools
from typing import Any

from .classes import InvalidValue, unknown_tag
from .libraries import Parts
from .scalars import BY_TAG

np: Any = importlib.import_module("numpy")
ma: Any = importlib.import_module("numpy.ma")

MUTABLE = (np.ndarray, np.void)
IN_KEYS = (np.number, np.bool_, np.datetime64)
_CLASSES = {np.ndarray, ma.MaskedArray, type(ma.masked), *np.sctypeDict.values()}
_BYTES = BY_TAG["bytes"]


def has_form(kind: type) -> bool:
    return kind in _CLASSES or issubclass(kind, np.dtype)


def split(value: Any, compared: bool) -> Parts:
    if isinstance(value, np.dtype):
        return Parts("numpy.dtype", {"value": _describe(value)})
    if value is ma.masked:
        return Parts("numpy.masked", {"value": None})
    if isinstance(value, ma.MaskedArray):
        fields = {"mask": ma.getmaskarray(value), "hard": bool(value.hardmask), "value": value.data}
        # The default is left out, as it need not fit the dtype: that of int8 is 999999.
        if repr(value.fill_value) != repr(ma.MaskedArray(np.empty(0, value.dtype)).fill_value):
            fields["fill"] = value.fill_value
        return Parts("numpy.maskedarray", fields)
    dtype = _describe(value.dtype)
    if isinstance(value, np.generic):
        return Parts("numpy.scalar", {"dtype": dtype, "value": _write_scalar(value)})
    fields = {"dtype": dtype, "shape": list(value.shape), "value": _write_items(value, compared)}
    return Parts("numpy.array", fields, value.dtype.names or ())


def join(tag: str, fields: dict[str, Any]) -> Any:
    value = fields["value"]
    if tag == "numpy.dtype":
        return _dtype(value)
    if tag == "numpy.masked":
        return ma.masked
    if tag == "numpy.maskedarray":
        options = {"fill_value": fields.get("fill"), "hard_mask": fields["hard"]}
        return ma.MaskedArray(value, fields["mask"], copy=True, **options)
    if tag == "numpy.scalar":
        return _read_scalar(value, _dtype(fields["dtype"]))
    if tag == "numpy.array":
        return _read_items(value, _dtype(fields["dtype"]), tuple(fields["shape"]))
    raise unknown_tag(tag)


def _describe(dtype: Any) -> Any:
    if dtype.metadata or dtype.type is np.record or dtype.isbuiltin == 2:
        raise _no_form(dtype)
    if dtype.subdtype:
        return {"base": _describe(dtype.base), "shape": list(dtype.shape)}
    if dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        return {
            "names": list(dtype.names),
            "formats": [_describe(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
        }
    if dtype.kind == "T":
        return {name: getattr(dtype, name) for name in ("coerce", "na_object") if hasattr(dtype, name)}
    if np.dtype(dtype.str) != dtype:
        raise _no_form(dtype)
    return dtype.str


def _no_form(dtype: Any) -> InvalidValue:
    return InvalidValue(f"has the dtype {dtype!r:.100}, whose class or metadata has no stored form")


def _dtype(described: Any) -> Any:
    if isinstance(described, str):
        return np.dtype(described)
    if "base" in described:
        return np.dtype((_dtype(described["base"]), tuple(described["shape"])))
    if "names" in described:
        return np.dtype({**described, "formats": list(map(_dtype, described["formats"]))})
    return np.dtypes.StringDType(**described)


def _is_long(dtype: Any) -> bool:
    """Whether the items are long doubles, whose bytes have padding and differ between processors."""
    return dtype.char in "gG"


def _write_scalar(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "US":
        # `item` would drop NULs at the end.
        return str.__str__(value) if kind == "U" else bytes(memoryview(value))[: len(value)]
    if kind in "mM":
        return int(value.view("i8"))
    return np.asarray(value) if kind == "V" or _is_long(value.dtype) else value.item()


def _read_scalar(value: Any, dtype: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value[()]
    return np.array(value, "i8").view(dtype)[()] if dtype.kind in "mM" else dtype.type(value)


def _write_items(array: Any, compared: bool) -> Any:
    dtype = array.dtype
    if dtype.names is not None:
        # Field by field, since the bytes between fields are arbitrary.
        return [array[name] for name in dtype.names]
    if dtype.kind in "OT":
        return array.tolist()
    flat = np.ascontiguousarray(array).reshape(-1)
    if dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    if _is_long(dtype):
        return [np.format_float_scientific(number) for number in flat]
    if compared and dtype.kind in "fc" and (is_nan := np.isnan(flat)).any():
        # A NaN's sign and payload depend on the operation and the processor that made it.
        flat = flat.copy()
        flat[is_nan] = np.nan
    data = flat.view("u1") if flat.nbytes else b""
    return hashlib.sha256(data).hexdigest() if compared else _BYTES.write(data)


def _read_items(value: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    if dtype.names is not None:
        array = np.zeros(shape, dtype)
        for name, field in zip(dtype.names, value, strict=True):
            array[name] = field
        return array
    if dtype.kind in "OT":
        items: Any = [value]
        for _ in shape:
            items = itertools.chain.from_iterable(items)
        # `np.array` would take a list in a cell for one more dimension.
        return np.fromiter(items, object).astype(dtype, copy=False).reshape(shape)
    if _is_long(dtype):
        numbers = np.array(list(map(np.longdouble, value)), np.longdouble)
        return numbers.view(dtype.char).astype(dtype).reshape(shape)
    if not dtype.itemsize:
        return np.ndarray(shape, dtype)
    return np.frombuffer(_BYTES.read(value), dtype).reshape(shape).copy()


def plain(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return str(value)
    if value is ma.masked:
        return None
    kind, names = value.dtype.kind, value.dtype.names
    if names is not None and value.ndim:
        # Each row stays an array, as a masked array's records are of a class that has no stored form.
        return [value[index, ...] for index in range(len(value))]
    if names is not None:
        return {name: value[name] for name in names}
    if isinstance(value, np.ndarray):
        if kind in "biuUSOT" or value.dtype == np.float64:
            return value.tolist()
        return list(value) if value.ndim else value[()]
    if kind in "mM" and np.isnat(value):
        return None
    if kind == "m" and np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
        return float(value / np.timedelta64(1, "s"))
    if kind in "mM" or _is_long(value.dtype):
        return str(value)
    # The shortest digits that identify the number: a float32's 0.1 is not shown as 0.10000000149011612.
    return float(np.format_float_scientific(value)) if kind == "f" else value.item()


def visible_data(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return repr(value)
    array = np.asarray(value)
    items = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).hexdigest()
    return [repr(array.dtype), array.shape, items]


def buffers(value: Any) -> list[Any]:
    return []


def overwrite(target: Any, source: Any) -> None:
    if isinstance(target, ma.MaskedArray):
        target.data[...] = source.data
        target.soften_mask().mask = source.mask
        if repr(target.fill_value) != repr(source.fill_value):
            target.fill_value = source.fill_value
        if source.hardmask:
            target.harden_mask()
    else:
        target[...] = source
