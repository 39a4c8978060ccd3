"""The client's own parsers, on input that Hypothesis makes up. `make fuzz` tries far more of it."""

import contextlib
import dataclasses
import enum
import json
import os
from collections import deque
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ormsgpack
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from agentrun_client import Refused, UnreadableValue
from agentrun_client._codec.decoder import decode
from agentrun_client._codec.encoder import STORED, TAG, encode
from agentrun_client._codec.scalars import BY_TAG
from agentrun_client._failures.provider_errors import retry_after
from agentrun_client._http.messages import Reply
from agentrun_client._inputs.keys import Template
from agentrun_client._submit.cluster import _ApiError
from agentrun_client.langgraph._storage import channels, records

EXAMPLES = os.environ.get("AGENTRUN_FUZZ_EXAMPLES")
fuzzed = settings(
    max_examples=int(EXAMPLES or 50),
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Point:
    x: int
    y: object = None


def text_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=10).map("".join)


def outcome(call, refusal):
    try:
        return call()
    except refusal as error:
        return error


def feed(data, size):
    reply = Reply()
    whole = any(reply.feed(data[at : at + size]) for at in range(0, len(data), size))
    return reply if whole else None


@fuzzed
@given(st.integers(100, 599), st.binary(), st.sampled_from(["", "date: x\r\n"]), st.integers(1, 99))
def test_a_reply_is_the_same_however_it_arrives(status, body, header, size):
    head = f"HTTP/1.1 {status} OK\r\n{header}content-length: {len(body)}\r\n{header}\r\n"
    reply = feed(head.encode() + body, size)
    assert (reply.status, reply.body) == (status, body)
    assert isinstance(reply.refusal(), Refused)
    assert feed((head.encode() + body)[:-1], size) is None


@fuzzed
@given(text_of("HTTP/1.1 ", "200", "000", "\r\n", "Content-Length: ", "2", "\r\n\r\n", '{"error":', "[", "}"))
@example(" OK\r\nContent-Length: " + "1" * 5000 + "\r\n\r\n")
@example(" OK\r\nContent-Length: 100000\r\n\r\n" + "[" * 100000)
def test_any_answer_is_a_reply_or_is_refused(rest):
    with contextlib.suppress(Refused):
        if reply := feed(b"HTTP/1.1 400" + rest.encode(), 4096):
            assert reply.status == 400
            assert isinstance(reply.refusal(), Refused)


hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.just(TAG),
    st.binary(),
    st.datetimes(timezones=st.none() | st.timezones()),
    st.times(),
    st.dates(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.uuids(),
    st.just(Colour.RED),
)
values = st.recursive(
    hashable,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.lists(inner).map(deque),
        st.dictionaries(hashable, inner),
        st.builds(Point, st.integers(), inner),
    ),
    max_leaves=8,
)


@fuzzed
@given(values)
def test_a_stored_value_reads_back_with_its_types(value):
    assert repr(decode(json.loads(encode(value, STORED, "it", "value")), Any, "it", "value")) == repr(value)


TAGS = [*BY_TAG, "exact", "tuple", "set", "deque", "dict", "defaultdict", "enum", "dataclass", "model"]
CLASSES = [json.loads(encode(it, STORED, "it", "value"))["class"] for it in (Colour.RED, Point(1))]
trees = st.recursive(
    st.none() | st.integers() | st.floats() | text_of("2030-01-01", "T00:00", "Z", "[", "]", "UTC", "RED"),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.dictionaries(st.sampled_from(["x", "y", TAG, "value"]), inner),
        st.fixed_dictionaries(
            {TAG: st.sampled_from(TAGS), "value": inner},
            optional={"class": st.sampled_from(CLASSES), "maxlen": inner, "factory": inner},
        ),
    ),
    max_leaves=6,
)
hints = st.sampled_from([Any, int, float, Point, Colour, list[Point], dict[int, str], tuple[int, ...] | None])


@fuzzed
@given(trees, hints, st.booleans())
def test_any_stored_json_is_a_value_or_is_unreadable(tree, hint, tagged):
    read = outcome(lambda: decode(tree, hint, "the step", "result", tagged=tagged), UnreadableValue)
    assert not isinstance(read, UnreadableValue) or str(read).startswith("the step cannot be read: result")


@fuzzed
@given(
    st.sampled_from(["Retry-After", "retry-after-ms", "other"]),
    text_of("9", "-", ".", "e", "nan", "inf", "Tue, 01 Jan 2030 ", "00:00:00", " GMT", "retryDelay: "),
)
def test_a_providers_delay_is_at_most_a_day(name, text):
    delay = retry_after(SimpleNamespace(headers={name: text}, details=text))
    assert delay is None or 0 <= delay <= 86_400


@fuzzed
@given(text_of("{", "}", "{a}", "{b", ".x", "[0]", "!r", ":>", ":c", "3", "/"), st.integers() | st.text())
@example("{a:c}", -1)
def test_a_key_is_valid_or_its_template_is_blamed(text, a):
    try:
        template = Template(text, ["a", "b"], "the step")
    except (TypeError, ValueError):
        return
    key = outcome(lambda: template.fill({"a": a, "b": Point(1)}), ValueError)
    if isinstance(key, ValueError):
        assert repr(text) in str(key)
    else:
        assert 1 <= len(key.encode()) <= 512
        assert "\n" not in key


shapes = st.recursive(
    st.none() | st.integers(-1, 3) | st.just(2**62) | st.sampled_from(["", "a", "null"]),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from(["message", "details", "kind", "inline", "one", "many"]), inner)
    ),
    max_leaves=10,
)


@fuzzed
@given(shapes.map(json.dumps) | st.binary())
@example('{"message": "x", "details": "text"}')
@example("[" * 100_000)
def test_any_error_from_an_api_server_keeps_its_code(body):
    assert _ApiError(403, body).code == 403


HEADER = records.Header("a", "", "b", None, ("null", b""), ("null", b""), {})


@fuzzed
@given(st.binary() | shapes.map(ormsgpack.packb), st.sampled_from(list(vars(HEADER))), shapes)
def test_any_stored_header_or_writes_are_usable_or_unreadable(data, field, other):
    for stored in (data, dataclasses.replace(HEADER, **{field: other}).encode()):
        with contextlib.suppress(UnreadableValue):
            header = records.Header.decode(stored)
            assert header.key.startswith(header.scope.prefix(records.layout.HEADERS))
    with contextlib.suppress(UnreadableValue):
        assert all(isinstance(write.channel, str) for write in records.decode_writes(data))


@fuzzed
@given(shapes | st.just({"many": [["a", 0, 1, 0, 0]]}), shapes)
@example({"many": [["a", 0, 2**62, 0, 0]]}, [0, [["null", b""]]])
def test_any_stored_channel_is_a_value_or_is_unreadable(reference, chunk):
    def scan(prefix, **_):
        return [(f"{prefix}0", ormsgpack.packb(chunk))]

    serde = SimpleNamespace(loads_typed=lambda blob: blob)
    with mock.patch.object(channels.store, "scan", scan):
        read = outcome(lambda: channels.Reader(serde).value("t", "c", reference), UnreadableValue)
    assert not isinstance(read, UnreadableValue) or "the channel 'c' of the thread 't'" in str(read)
