"""Types the verbs that read a run, and checks that nothing they print could drive a terminal."""

import json
import re

from .agents import agentrun

# What could drive a terminal or turn text around, and the invisible characters that the tests use.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u200b\u3164\U000e0041]")
# For printf: it clears the screen, sets the window's title, hides characters and turns the text around.
HOSTILE = r"\033[2J\033]0;owned\007" + "\u200b\u3164\U000e0041" + r"\342\200\256gnp.exe"
HOSTILE_JSON = r"\u001b[2J\u009b31m\u200b\u3164\udb40\udc41\u202egnp.exe"


def read(local, *words, code=0):
    ended = agentrun(local, *words)
    assert ended.code == code, f"{words}\n{ended.stdout}\n{ended.stderr}"
    assert not UNSAFE.search(ended.stdout + ended.stderr), ended
    return ended


def data(local, *words):
    return json.loads(read(local, *words, "--json").stdout)


def texts(details):
    """The texts of an entry's or an effect's parts, by name. One that is hidden or absent is None."""
    return {part["name"]: part.get("text") for part in details["parts"]}
