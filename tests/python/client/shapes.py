"""Classes and values for the tests of storing. The frozen sample names these classes: never rename them."""

import collections
import dataclasses
import datetime as dt
import enum
import math
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from dateutil import tz

T = TypeVar("T")


class Colour(str, enum.Enum):
    RED = "red"
    BLUE = "blue"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    sku: str
    price: Decimal


@dataclasses.dataclass
class Order:
    id: int
    lines: list[Line]
    colour: Colour | None = None
    placed: dt.datetime | None = None


@dataclasses.dataclass
class Doubling:
    amount: int

    def __post_init__(self):
        self.original = self.amount
        self.amount *= 2


class Animal(pydantic.BaseModel):
    name: str = pydantic.Field(alias="Name")

    @pydantic.field_validator("name")
    @classmethod
    def shout(cls, name):
        return name + "!"


class Dog(Animal):
    tricks: set[str] = set()


class Home(pydantic.BaseModel, extra="allow"):
    pet: Animal
    anything: Any = None
    site: pydantic.HttpUrl | None = None
    _visits: int = 0


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Tags(pydantic.RootModel[list[str]]):
    pass


def _home():
    home = Home(pet=Dog(Name="Rex", tricks={"sit"}), anything=(1, b"2"), site="https://a.example/", floor=3)
    home._visits = 2
    return home


VALUES = {
    "json": {"b": [1, 2.5, -0.0, None, True], "a": "é😀\n", "big": 2**70},
    "tuple": (1, (2, [3, ()])),
    "sets": [{3, 1, 2}, frozenset({(1, 2)}), set()],
    "bytes": [b"\x00\xff", bytearray(b"ab")],
    "floats": [math.nan, math.inf, -math.inf, 1e300, 1.0],
    "huge": -(2**2100),
    "numbers": [Decimal("1.10"), Decimal("NaN"), Fraction(1, 3), 1 - 2j, range(1, 9, 2)],
    "times": [
        dt.datetime(2024, 2, 29, 1, 2, 3, 4),
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc),
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=5, minutes=30))),
        dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        dt.date(2024, 2, 29),
        dt.time(23, 59),
        dt.timedelta(days=-1, microseconds=1),
    ],
    "names": [UUID(int=7), Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")],
    "enums": [Colour.RED, Access.READ | Access.WRITE],
    "keys": {2: "a", "2": "b", (1, 2): "c", None: "d", Colour.RED: "e"},
    "lookalike": [{"$py": "tuple", "value": [1]}, {"$py": "exact", "value": 1}],
    "collections": [
        collections.OrderedDict(b=1, a=2),
        collections.Counter("aab"),
        collections.defaultdict(list, a=[1]),
        collections.deque([1, 2], maxlen=3),
    ],
    "namedtuple": Point(1, 2),
    "dataclass": {"orders": [Order(1, [Line("a", Decimal("2.50"))], Colour.BLUE)]},
    "post_init": Doubling(2),
    "model": _home(),
    "generic": Page[Line](items=[Line("a", Decimal(1))]),
    "root": Tags(["a"]),
}


class Email(str):
    pass


class Cents(int):
    def __new__(cls, euros):
        made = super().__new__(cls, 100 * euros)
        made.euros = euros
        return made


class Basket(list):
    pass


class Tally(collections.Counter):
    pass


DETAILED_VALUES = {
    "subclasses": [Email("a@example.com"), Cents(3), Basket([(1,)]), Tally("aab")],
    "zones": [
        dt.datetime(2027, 1, 1, tzinfo=zone)
        for zone in (dt.timezone(dt.timedelta(hours=1), "CET"), tz.tzutc(), tz.gettz("Europe/Berlin"))
    ],
    "misfits": [Point("one", 2), Order(1, [Line("a", Decimal(1))])],
}
