"""An input that the runtime would refuse is sent as its digest. tests/frameworks/values tries 50 MB."""

import hashlib

import pytest

import agentrun_client as agentrun
from agentrun_client._codec.encoder import INPUT, encode

from .test_storing import nested

LIMIT = 8 << 20


def test_only_an_input_over_a_limit_becomes_a_digest_and_its_form_is_frozen():
    def digest(text):
        return b'{"$py":"digest","value":"%s"}' % hashlib.sha256(text).hexdigest().encode()

    fits = b'"%s"' % (b"x" * (LIMIT - 2))
    assert encode("x" * (LIMIT - 2), INPUT, "", "") == fits
    assert encode("x" * (LIMIT - 1), INPUT, "", "") == digest(b'"x' + fits[1:])
    assert encode(nested(128), INPUT, "", "") == b"[" * 128 + b"]" * 128
    assert encode(nested(129), INPUT, "", "") == digest(b"[" * 129 + b"]" * 129)


def test_large_and_deep_arguments_and_captures_are_told_apart_and_replayed(local):
    ran = []

    @agentrun.step
    def last(value):
        ran.append("last")
        return value[-1]

    def capturing(rows):
        @agentrun.step
        def end():
            ran.append("end")
            return rows[-1][-1]

        return end

    for _ in range(2):
        with local.attempt():
            assert [last("x" * LIMIT + end) for end in "ab"] == ["a", "b"]
            assert [capturing([*[""] * 100, "x" * LIMIT + end])() for end in "ab"] == ["a", "b"]
            assert last(agentrun.call("deep", nested, 128)) == nested(127)
    assert ran == ["last", "last", "end", "end", "last"]


def test_an_effect_with_another_large_input_diverges(local):
    sent = []

    @agentrun.effect("upload")
    def upload(text):
        sent.append(text[-1])

    with local.attempt():
        upload("x" * LIMIT + "a")
    with local.attempt():
        upload("x" * LIMIT + "a")
        with pytest.raises(agentrun.Stop, match="a person must decide"):
            upload("x" * LIMIT + "b")
    assert sent == ["a"]


def test_changes_to_a_large_argument_are_repeated(local):
    def change(rows, data):
        rows.append("new")
        data[-1] = 1

    for work in (change, pytest.fail):
        with local.attempt():
            rows, data = ["x" * LIMIT], bytearray(LIMIT + 1)
            agentrun.call("change", work, rows, data)
            assert (rows[1:], data[-2:]) == (["new"], b"\0\1")


def test_a_large_attribute_that_a_replay_cannot_assign_is_warned_of(local, capsys):
    class Reader:
        @agentrun.step
        def read(self):
            self.text, self.has_read = "x" * (2 << 20), True

    for _ in range(2):
        with local.attempt():
            reader = Reader()
            reader.read()
    assert vars(reader) == {}
    assert "self.text changed while the step" in capsys.readouterr().err
