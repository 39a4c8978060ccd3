"""Reads a local run's events and inputs, as a person would."""

import json
import subprocess

import zstandard
from support.local import PATIENCE, binary

_HEADER = 72


def read(local, *words):
    line = [binary(), "local", *words, "--run-id", local.run_id, "--dir", local.directory / ".agentrun"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def events(local, *flags):
    """The type and the data of each progress event."""
    lines = map(json.loads, read(local, "events", *flags).splitlines())
    return [(line.get("type"), line.get("data")) for line in lines if line["event"] == "event"]


def answers(local):
    """The text of each model call that has published tokens, and whether it was discarded."""
    found = {}
    for kind, data in events(local):
        text, is_discarded = found.get(data["call"], ("", False))
        assert kind in ("token", "discard")
        assert not is_discarded
        found[data["call"]] = (text + data.get("text", ""), kind == "discard")
    return list(found.values())


def inputs(local):
    """The recorded input of each step and effect, by key."""
    entries = json.loads(read(local, "history", "--json"))["entries"]
    keys = dict.fromkeys(entry["key"] for entry in entries if "key" in entry)
    return {key: json.loads(read(local, "show", key, "--raw", "input")) for key in keys}


def is_stored(local, text):
    """Whether any object of the run's store holds the text."""
    objects = [path.read_bytes() for path in local.directory.glob(".agentrun/store/*/**/*") if path.is_file()]
    assert objects
    contents = (zstandard.ZstdDecompressor().decompressobj().decompress(it[_HEADER:]) for it in objects)
    return any(text.encode() in content for content in contents)
