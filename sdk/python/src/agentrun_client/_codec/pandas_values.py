"""Takes pandas' frames, series, indexes and scalars apart, and builds them again. This is a stored format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import classes, time_zones
from . import pandas_columns as columns
from .libraries import Parts
from .pandas_columns import np, pd, values_of

_TABLES = (pd.DataFrame, pd.Series)
_Array, _Dtype = pd.api.extensions.ExtensionArray, pd.api.extensions.ExtensionDtype
_SCALARS = (pd.Timestamp, pd.Timedelta, pd.Period, pd.Interval, type(pd.NaT), type(pd.NA))

MUTABLE = (*_TABLES, pd.Index, _Array)
IN_KEYS = (pd.Timestamp, pd.Timedelta, pd.Period)


def has_form(kind: type) -> bool:
    is_own = kind.__module__.partition(".")[0] == "pandas" and not kind.__name__.startswith("Sparse")
    return is_own and issubclass(kind, (*MUTABLE, *_SCALARS, _Dtype, pd.offsets.BaseOffset))


def split(value: Any, compared: bool) -> Parts:
    if isinstance(value, pd.DataFrame):
        fields = {**_labels(value), "columns": value.columns, "value": _columns(value)}
        return Parts("pandas.frame", fields, value.columns)
    if isinstance(value, pd.Series):
        return Parts("pandas.series", {**_labels(value), "name": value.name, "value": values_of(value)})
    if isinstance(value, pd.MultiIndex):
        fields = {"names": list(value.names), "levels": [level.rename(None) for level in value.levels]}
        return Parts("pandas.multiindex", {**fields, "value": list(map(np.asarray, value.codes))})
    if isinstance(value, pd.RangeIndex):
        steps = range(value.start, value.stop, value.step)
        return Parts("pandas.index", {"name": value.name, "value": steps})
    if isinstance(value, pd.Index):
        has_freq = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) and value.freq is not None
        fields = {"name": value.name, **({"freq": value.freq} if has_freq else {})}
        return Parts("pandas.index", {**fields, "value": values_of(value)})
    if isinstance(value, _Array):
        return Parts("pandas.array", columns.write_array(value))
    if isinstance(value, _Dtype):
        return Parts("pandas.dtype", columns.write_dtype(value))
    if isinstance(value, pd.offsets.BaseOffset):
        return Parts("pandas.offset", columns.write_offset(value))
    return _split_scalar(value)


def _columns(table: Any) -> list[Any]:
    if isinstance(table, pd.Series):
        return [values_of(table)]
    # A new frame on the same data has no cached columns, and no `attrs` to copy into each column.
    return [values_of(column) for _, column in pd.DataFrame(table, copy=False).items()]


def _labels(table: Any) -> dict[str, Any]:
    """What a frame and a series both have besides their data."""
    optional = {
        "attrs": table.attrs,
        "attributes": _attributes(table),
        "unique": not table.flags.allows_duplicate_labels,
    }
    return {"index": table.index, **{name: held for name, held in optional.items() if held}}


def _attributes(table: Any) -> dict[str, Any]:
    """The attributes that the program has set, such as the `name` that `groupby` gives a group."""
    return {
        name: it for name, it in vars(table).items() if not (name[0] == "_" or hasattr(type(table), name))
    }


def _split_scalar(value: Any) -> Parts:
    if value is pd.NaT or value is pd.NA:
        return Parts("pandas.missing", {"value": "NaT" if value is pd.NaT else "NA"})
    if isinstance(value, pd.Timestamp):
        place = {"fold": value.fold} if value.tz is None else {"zone": time_zones.write_zone(value.tz)}
        return Parts("pandas.timestamp", {**place, "value": value.to_datetime64()})
    if isinstance(value, pd.Timedelta):
        return Parts("pandas.timedelta", {"value": value.to_timedelta64()})
    if isinstance(value, pd.Period):
        return Parts("pandas.period", {"freq": value.freq, "value": value.ordinal})
    return Parts("pandas.interval", {"closed": value.closed, "value": [value.left, value.right]})


def _frame(fields: dict[str, Any]) -> Any:
    # Labels are set afterwards, so that pandas neither aligns the columns nor infers anything.
    data = {index: pd.Series(it, dtype=it.dtype, copy=False) for index, it in enumerate(fields["value"])}
    frame = pd.DataFrame(data, pd.RangeIndex(len(fields["index"])), copy=True)
    frame.columns = fields["columns"]
    return _labelled(frame, fields)


def _series(fields: dict[str, Any]) -> Any:
    # A state may hold the array elsewhere too, and pandas 2 ignores `copy=True` for integers.
    values = fields["value"].copy()
    return _labelled(pd.Series(values, dtype=values.dtype, name=fields["name"], copy=False), fields)


def _labelled(table: Any, fields: dict[str, Any]) -> Any:
    table.index = fields["index"]
    table.attrs = fields.get("attrs", {})
    table.flags.allows_duplicate_labels = not fields.get("unique")
    classes.restore(table, fields.get("attributes", {}))
    return table


def _index(fields: dict[str, Any]) -> Any:
    values, name = fields["value"], fields["name"]
    if isinstance(values, range):
        return pd.RangeIndex(values, name=name)
    index = pd.Index(values.copy(), dtype=values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=fields["freq"]) if "freq" in fields else index


def _timestamp(fields: dict[str, Any]) -> Any:
    moment = pd.Timestamp(fields["value"])
    if "zone" in fields:
        return moment.tz_localize("UTC").tz_convert(time_zones.read_zone(fields["zone"]))
    return moment.replace(fold=1) if fields["fold"] else moment


_READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "pandas.frame": _frame,
    "pandas.series": _series,
    "pandas.index": _index,
    "pandas.multiindex": lambda it: pd.MultiIndex(it["levels"], it["value"], names=it["names"]),
    "pandas.array": columns.read_array,
    "pandas.dtype": columns.read_dtype,
    "pandas.offset": columns.read_offset,
    "pandas.missing": lambda it: {"NaT": pd.NaT, "NA": pd.NA}[it["value"]],
    "pandas.timestamp": _timestamp,
    "pandas.timedelta": lambda it: pd.Timedelta(it["value"]),
    "pandas.period": lambda it: pd.Period(ordinal=it["value"], freq=it["freq"]),
    "pandas.interval": lambda it: pd.Interval(*it["value"], closed=it["closed"]),
}


def join(tag: str, fields: dict[str, Any]) -> Any:
    if tag not in _READERS:
        raise classes.unknown_tag(tag)
    return _READERS[tag](fields)


def plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        cells = [_with_nulls(_cells(column)) for column in _columns(value)]
        rows = [[column[index] for column in cells] for index in range(len(value))]
        return {"columns": value.columns, "index": value.index, "data": rows}
    if isinstance(value, pd.Series):
        return {"name": value.name, "index": value.index, "data": value.array}
    if isinstance(value, pd.Index | _Array):
        return _with_nulls(list(value))
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, pd.Timedelta):
        return value.to_timedelta64()
    return value.isoformat() if isinstance(value, pd.Timestamp) else str(value)


def _with_nulls(items: list[Any]) -> list[Any]:
    """To pandas a NaN is a missing value, also among strings."""
    return [None if pd.api.types.is_float(item) and pd.isna(item) else item for item in items]


def _cells(column: Any) -> list[Any]:
    """A column's items as a series gives them, with a Timestamp for a datetime64."""
    return list(pd.Series(column, dtype=column.dtype, copy=False).array)


def visible_data(value: Any) -> Any:
    if isinstance(value, _TABLES):
        return [*value.axes, *_columns(value)]
    return list(value) if isinstance(value, pd.Index | _Array) else repr(value)


def buffers(value: Any) -> list[Any]:
    """Without copy-on-write, a write into a column shows in the frame that it was sliced from."""
    has_views = pd.__version__.startswith(("1.", "2.")) and pd.get_option("mode.copy_on_write") is not True
    return _columns(value) if has_views and isinstance(value, _TABLES) else []


def overwrite(target: Any, source: Any) -> None:
    if isinstance(target, _TABLES):
        for name in _attributes(target):
            del vars(target)[name]
        # pandas has no other public way to replace the whole content of a frame or a series.
        type(target).__init__(target, source)
        _labelled(target, _labels(source))
    elif isinstance(target, pd.Index):
        target.names = source.names
    else:
        target[:] = source
