"""Values of NumPy and pandas, and a comparison that does not rely on the client."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytz
from dateutil import tz

BERLIN = ZoneInfo("Europe/Berlin")
NANO = "2027-03-28T00:59:59.123456789"
NESTED = np.dtype([(("Title", "a"), "u1"), ("b", [("c", ">f8", (2,)), ("d", "O")]), ("e", "U2")], align=True)
NUMBERS = [*"?bhiqBHIQefdFD", ">i4", ">f8", ">c16"]


def objects(*items):
    return np.fromiter(items, object)


def arrow(items, kind):
    """A column of two chunks that begin in the middle of their buffers."""
    whole = pa.array([None, *items, None], kind)
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array([whole[1:2], whole[2:]])))


def table(*columns):
    return pd.DataFrame(dict(enumerate(columns))).set_axis(pd.RangeIndex(len(columns)), axis=1)


def labelled():
    frame = pd.DataFrame([[1, 2.5, 3, 4]], columns=pd.Index(["a", "a", 0, (1, None)], dtype=object, name="c"))
    frame.attrs = {"source": ("db", 1)}
    frame.title = "sales"
    return frame


def hours(**options):
    return pd.date_range(pd.Timestamp(NANO), periods=3, freq=pd.offsets.Hour(), **options)


def days(freq):
    return pd.DatetimeIndex(np.array(["2027-01-04"], "M8[ns]"), freq=freq)


# These are the same with every version of the libraries, and are frozen in sample-arrays-1.json.
FROZEN = {
    **{f"scalar {code}": np.dtype(code).type(1) for code in NUMBERS[:-3]},
    **{f"array {code}": np.arange(3).astype(code) for code in NUMBERS},
    "odd scalars": [
        np.float32(0.1),
        np.float16("nan"),
        np.float64("-inf"),
        np.float64(-0.0),
        np.uint64(2**64 - 1),
    ],
    "text scalars": [np.str_("é\0"), np.str_(""), np.bytes_(b"a\0"), np.bytes_(b""), np.void(b"a\0")],
    "time scalars": [
        np.datetime64(NANO),
        np.datetime64("NaT", "s"),
        np.timedelta64(3, "M"),
        np.datetime64(1, "5m"),
    ],
    "long doubles": [np.longdouble(0.5), np.array([[1.5 + 2j]], "G"), np.array([np.nan, -0.0, np.inf], "g")],
    "record": np.array([(1, 2.5)], [("a", "i4"), ("b", "f4")])[0],
    "nan": np.array([np.nan, -0.0, np.inf]),
    "strided": np.arange(24).reshape(2, 3, 4).T[::2, ::-1],
    "broadcast": np.broadcast_to(np.float32(1), (2, 2)),
    "0-d": [np.array(1.5), np.array(None), np.array("a"), np.array(1j)],
    "empty": [np.empty((0, 3)), np.empty((2, 0), object), np.empty(0, NESTED), np.empty(2, "V0")],
    "text": [np.array([["a", "é😀"]]), np.array([b"a\0b", b""]), np.array(["a"], ">U3")],
    "times": [np.array([NANO, "NaT"], "M8[ns]"), np.array([1, -2], ">m8[D]")],
    "objects": objects([1, 2], [3, 4], None, np.arange(2), {1}, Decimal(1)).reshape(3, 2),
    "structured": np.array([(1, ([1.5, np.nan], [1]), "é")], NESTED),
    "masked": [
        np.ma.array([1, 2], mask=[0, 1], dtype="i1"),
        np.ma.array([[1.5]], fill_value=7, hard_mask=True),
        np.ma.array([(1, 2.0)], mask=[(0, 1)], dtype=[("a", "i4"), ("b", "f4")]),
        np.ma.masked,
    ],
    "dtypes": [np.dtype(">i2"), NESTED, pd.Int8Dtype(), pd.CategoricalDtype()],
    "as keys": {np.int64(1): {np.int8(2)}, pd.Timestamp(NANO): 3},
    "missing": pd.Series(objects(None, np.nan, pd.NaT, pd.NA)),
    "timestamps": [
        pd.Timestamp(NANO),
        pd.Timestamp(np.datetime64("1500-01-01", "s")),
        pd.Timestamp(dt.datetime(2027, 10, 31, 2, 30, fold=1)),
        pd.Timestamp(dt.datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=BERLIN)),
    ],
    "zones": [
        pd.Timestamp(NANO).tz_localize(zone)
        for zone in (
            dt.timezone.utc,
            dt.timezone(dt.timedelta(hours=-3), "ART"),
            BERLIN,
            pytz.utc,
            pytz.timezone("Asia/Tokyo"),
            tz.gettz("Europe/Paris"),
            tz.tzutc(),
        )
    ],
    "timedeltas": [pd.Timedelta(1), pd.Timedelta(np.timedelta64(-5, "s"))],
    "periods": [pd.Period("2027-03"), pd.Period("2027Q1", "Q-JUN"), pd.Period("2027-01-01", "2D")],
    "intervals": [pd.Interval(0, 1.5, "both"), pd.Interval(*hours(tz=BERLIN)[:2])],
    "offsets": [
        pd.DateOffset(months=1, day=3),
        pd.offsets.BusinessHour(start="08:00"),
        pd.offsets.Week(2, weekday=1),
    ],
    "series": pd.Series([1.5, np.nan], pd.Index([7, 7], name=0), name=("a", 1)),
    "unique labels": pd.Series([1]).set_flags(allows_duplicate_labels=False),
    "labelled": labelled(),
    "objects that look like more": table(
        pd.Series(objects("a"), dtype=object), pd.Series(objects(pd.Timestamp(NANO)), dtype=object)
    ).set_axis(pd.Index(objects(pd.Timestamp(NANO)), dtype=object)),
    "no columns": pd.DataFrame(index=pd.RangeIndex(9, 3, -2, name="r")),
    "no rows": table(np.empty(0, "i1")),
    "nullable": table(*(pd.array([1, None], kind) for kind in ["Int8", "UInt64", "boolean", "Float32"])),
    "nan beside na": pd.arrays.FloatingArray(np.array([np.nan, 1.0]), np.array([False, True])),
    "strings": [pd.Series(["é", None], dtype=pd.StringDtype(storage)) for storage in ("python", "pyarrow")],
    "categorical": pd.Series(pd.Categorical([3, None], [3, 1, 2], ordered=True)),
    "cut": pd.cut(pd.Series([1, 5, np.nan]), [0, 2, 9]),
    "columns of times": table(hours(), hours(tz=BERLIN), hours() - hours(), hours().to_period("D")).shift(),
    "bare arrays": [hours().array, (hours() - hours()).array, pd.Series([1]).array],
    "indexes": [
        pd.Index(np.array([1], "u1")),
        pd.Index([(1, 2)], tupleize_cols=False),
        pd.Index([1, None], dtype="Int64"),
        pd.CategoricalIndex([2, 1], name="c"),
        pd.IntervalIndex.from_tuples([(0.0, 1.0), None], closed="left"),
        pd.IntervalIndex.from_breaks(hours(tz=BERLIN)),
        pd.period_range("2027-01", periods=2, freq="M", name="p"),
        pd.TimedeltaIndex(np.array([0, 2], "m8[s]"), freq=pd.offsets.Second(2)),
        hours(tz=BERLIN, name="t"),
        days(pd.offsets.CustomBusinessDay(holidays=["2027-01-05"], weekmask="Mon Tue")),
    ],
    "multi": pd.MultiIndex.from_arrays([[2, 1, None], hours(tz=BERLIN)], names=["a", None])[1:],
    **{
        f"arrow {kind}": arrow(items, kind)
        for items, kind in [
            ([2**62 + 1, 2], pa.int64()),
            ([np.nan, 1.5], pa.float32()),
            ([np.float16(1.5)], pa.float16()),
            ([True, False], pa.bool_()),
            ([None], pa.null()),
            (["é", ""], pa.large_string()),
            ([b"ab"], pa.binary(2)),
            ([Decimal("1.50")], pa.decimal128(5, 2)),
            ([1, 2], pa.timestamp("ns", "Europe/Berlin")),
            ([1], pa.time64("ns")),
            ([1], pa.date32()),
            ([[1, None], []], pa.list_(pa.duration("ns"))),
            ([[1, 2]], pa.list_(pa.int8(), 2)),
            ([{"a": 1, "b": ["x"]}], pa.struct([("a", pa.timestamp("ns")), ("b", pa.list_(pa.string()))])),
            ([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            (["b", "a", "b"], pa.dictionary(pa.int8(), pa.string())),
        ]
    },
}


def sales():
    return pd.DataFrame(
        {"shop": ["b", "a", "b"], "n": [1, 2, 3], "day": pd.date_range("2027-01-01", periods=3)}
    )


# What people compute. Its dtypes depend on the version.
COMPUTED = {
    "sum": {
        "n": sales().n.sum(),
        "mean": sales().n.mean(),
        "any": sales().n.any(),
        "last": sales().day.max(),
    },
    "frame": sales(),
    "nothing": pd.DataFrame(),
    "row": sales().iloc[0],
    "described": sales().describe(include="all"),
    "grouped": sales().groupby(["shop", "day"]).agg({"n": ["sum", "max"]}).unstack(),
    "resampled": sales().set_index("day").n.resample(pd.offsets.MonthEnd()).sum(),
    "counts": sales().shop.value_counts(),
    "their dtypes": sales().convert_dtypes().dtypes,
    "on arrow": sales().convert_dtypes(dtype_backend="pyarrow").set_index("shop"),
    "unique": sales().shop.unique(),
    "a third": np.longdouble(1) / 3,
}
if hasattr(np.dtypes, "StringDType"):
    COMPUTED["variable text"] = [
        np.array([["a\0", "é"]], np.dtypes.StringDType()),
        *(np.array(["a", it], np.dtypes.StringDType(na_object=it)) for it in (None, np.nan, pd.NA)),
    ]
ARRAYS = FROZEN | COMPUTED


def assert_same(got, expected):
    assert type(got) is type(expected) or isinstance(got, np.generic), (got, expected)
    if isinstance(expected, pd.DataFrame | pd.Series):
        assert_same(got.axes, expected.axes)
        assert (got.attrs, got.flags) == (expected.attrs, expected.flags)
        assert getattr(got, "title", None) == getattr(expected, "title", None)
    if isinstance(expected, pd.DataFrame):
        assert_same(*([it.iloc[:, at].array for at in range(it.shape[1])] for it in (got, expected)))
    elif isinstance(expected, pd.MultiIndex):
        assert_same(*([list(it.names), list(it.levels), list(it)] for it in (got, expected)))
    elif isinstance(expected, pd.Series | pd.Index):
        assert_same(*([it.name, it.array, getattr(it, "freq", None)] for it in (got, expected)))
    elif isinstance(expected, pd.api.extensions.ExtensionArray):
        assert got.dtype == expected.dtype
        assert repr(got.dtype) == repr(expected.dtype)
        assert_same(list(got), list(expected))
        if isinstance(got.dtype, pd.ArrowDtype) and "float" not in str(got.dtype):
            assert pa.chunked_array(got.__arrow_array__()).equals(expected.__arrow_array__())
    elif expected is np.ma.masked:
        assert got is expected
    elif isinstance(expected, np.ma.MaskedArray):
        parts = ([it.data, np.ma.getmaskarray(it), it.fill_value, it.hardmask] for it in (got, expected))
        assert_same(*parts)
    elif isinstance(expected, np.ndarray | np.generic):
        assert isinstance(got, np.generic) == isinstance(expected, np.generic)
        assert (got.dtype, repr(got.dtype), got.shape) == (
            expected.dtype,
            repr(expected.dtype),
            expected.shape,
        )
        assert repr(got.tolist()) == repr(expected.tolist())
        if not (got.dtype.hasobject or got.dtype.names or got.dtype.char in "gG"):
            assert got.tobytes() == expected.tobytes()
        elif got.dtype.char in "gG":
            assert np.array_equal(got, expected, equal_nan=True)
    elif isinstance(expected, list | tuple):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    else:
        details = ("unit", "fold", "tz", "freq", "kwds")
        shown = ([repr(it), *(type(getattr(it, name, None)) for name in details)] for it in (got, expected))
        assert next(shown) == next(shown)
        assert all(getattr(got, name, None) == getattr(expected, name, None) for name in details[:2])
        assert not isinstance(expected, pd.offsets.BaseOffset) or got == expected
