"""`gateway.publishTokens`."""

import contextlib
import json

import httpx
import pytest
from client.recorded import answers, events
from support.local import wait_until

from .test_relaying import ROUTES, is_last, post, stream
from .world import LOOKUP, Say

TEXT = "Hi you, naïve wörld"


@pytest.mark.parametrize("route", ROUTES)
def test_only_an_answers_text_is_published_while_it_streams_or_else_whole(run, world, route):
    run.gateway = {"publishTokens": True}

    def hold_the_end(event):
        if is_last(event):
            wait_until(lambda: answers(run) == [(TEXT, False)], "the tokens before the stream's end")

    world.script = lambda _: Say(TEXT, [LOOKUP], before_event=hold_the_end)
    with run.clients() as clients:
        with stream(clients, route) as reply:
            assert "lookup" in reply.read().decode()
        world.script = lambda _: Say(TEXT * 1000)
        assert post(clients, route, model="other").status_code == 200
        wait_until(lambda: answers(run) == [(TEXT, False), (TEXT * 1000, False)], "the whole answer")


@pytest.mark.parametrize("route", ROUTES)
def test_the_text_of_a_stream_that_is_cut_is_discarded(run, world, route):
    run.gateway["publishTokens"] = True
    tries = [Say(TEXT, before_event=lambda event: ", na" in json.dumps(event) and "cut")]
    world.script = lambda _: tries.pop() if tries else Say(TEXT)
    with run.clients() as clients:
        for _ in range(2):
            with contextlib.suppress(httpx.TransportError), stream(clients, route) as reply:
                reply.read()
        wait_until(lambda: (TEXT, False) in answers(run), "the second try")
        assert answers(run) == [("Hi you", True), (TEXT, False)]


ASKING = """
import json, os, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello"}]}).encode()
url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"Content-Type": "application/json"}
with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=60) as reply:
    print(json.load(reply)["choices"][0]["message"]["content"])
raise SystemExit(os.environ["AGENTRUN_ATTEMPT"] == "1")
"""


@pytest.mark.parametrize("setting", [{}, {"publishTokens": True}], ids=["default", "on"])
def test_it_is_off_by_default_and_a_replayed_answer_is_not_published_again(run, world, setting):
    run.gateway |= setting
    world.script = lambda _: Say(TEXT)
    assert run.prints(run.script(ASKING)) == TEXT
    assert (run.status()["attempt"], len(world.answered)) == (2, 1)
    assert [data["text"] for _, data in events(run)] == ([TEXT] if setting else [])
