"""People see a step's arguments, and not its credentials."""

import dataclasses
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pydantic

import agentrun_client as agentrun

from .recorded import inputs, is_stored, read
from .relay import refusal

SECRET, HIDDEN = "hunter2-hunter2", "[hidden]"


@dataclasses.dataclass
class Account:
    name: str
    pin: str = dataclasses.field(repr=False)

    @agentrun.effect("close/{reason}")
    def close(self, reason):
        return None


class Card(pydantic.BaseModel):
    holder: str
    number: str = pydantic.Field(exclude=True)


class Key(pydantic.SecretStr):
    pass


class Client:
    def __init__(self):
        self.key = SECRET

    @agentrun.step("method")
    def fetch(self, page):
        return None


agentrun.register_codec(Key, "tests.Key", encode=Key.get_secret_value, decode=Key)


def login(user, password):
    return None


def work(*_, **__):
    return None


def test_arguments_are_recorded_and_credentials_are_not(live):
    captured = SECRET

    @agentrun.effect("pay/{order}", ignore=["client"])
    def pay(order, cents, client, api_key=SECRET, max_tokens=5):
        return len(captured)

    pay("A-17", 4500, Client())
    Account("Ada", SECRET).close("moved")
    Client().fetch(3)
    agentrun.call("positional", login, "ada", SECRET)
    agentrun.call("headers", work, {"Authorization": SECRET, "Accept": "*/*"}, [["X-Api-Key", SECRET]])
    agentrun.call("url", work, f"postgres://ada:{SECRET}@db/shop", env={"ANY": SECRET})
    agentrun.call("classes", work, Account("Ada", SECRET), Card(holder="Ada", number=SECRET), Key(SECRET))

    found = inputs(live)
    assert found["pay/A-17"] == {"order": "A-17", "cents": 4500, "api_key": HIDDEN, "max_tokens": 5}
    assert (found["close/moved"], found["method"]) == ({"self": "Account", "reason": "moved"}, {"page": 3})
    assert found["positional"]["args"] == ["ada", HIDDEN]
    assert found["headers"]["args"] == [{"Authorization": HIDDEN, "Accept": "*/*"}, [["X-Api-Key", HIDDEN]]]
    assert found["url"] == {"args": [f"postgres://ada:{HIDDEN}@db/shop"], "kwargs": {"env": HIDDEN}}
    account, card, key = found["classes"]["args"]
    assert account["value"] == {"name": "Ada", "pin": HIDDEN}
    assert (card["value"], key) == ({"holder": "Ada", "number": HIDDEN}, HIDDEN)
    assert is_stored(live, "A-17")
    assert not is_stored(live, SECRET)


def test_a_key_from_the_environment_is_hidden_wherever_it_is(live, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", SECRET)
    agentrun.call("curl", work, f"curl -u {os.environ['STRIPE_KEY']}")
    assert inputs(live)["curl"]["args"] == [f"curl -u {HIDDEN}"]


def test_a_key_is_hidden_in_any_alphabet_as_a_name_as_bytes_and_after_it_is_rotated(live, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "the-first-one")
    agentrun.call("first", work)
    monkeypatch.setenv("DB_PASSWORD", secret := "passwörd-2026")
    agentrun.call("text", work, f"x {secret}", {secret: 1})
    agentrun.call("bytes", work, secret.encode(), [[b"authorization", b"Bearer other"]])
    assert inputs(live)["text"]["args"] == [f"x {HIDDEN}", {HIDDEN: 1}]
    assert inputs(live)["bytes"]["args"] == [HIDDEN, [["authorization", HIDDEN]]]


def test_a_step_inside_a_sensitive_one_does_not_give_its_input_away(live):
    @agentrun.step("outer", sensitive=True)
    def outer(diagnosis):
        agentrun.call("inner", work, diagnosis)
        with ThreadPoolExecutor() as pool:
            pool.submit(agentrun.call, "pooled", work, diagnosis).result()

    outer(SECRET)
    assert is_stored(live, "inner")
    assert not is_stored(live, SECRET)


def test_what_is_hidden_still_counts_as_input_and_stays_out_of_a_divergence(local):
    agent = """
        import os
        import agentrun_client as agentrun

        @agentrun.effect("pay")
        def pay(cents, token): ...

        pay(5, "hunter" + os.environ["AGENTRUN_ATTEMPT"])
        raise SystemExit(1)
    """
    assert local.run(agent, "--no-wait").code == 3
    assert "Diverged" in local.status()["reason"]
    assert "hunter" not in json.dumps(local.status())
    assert "it differs only in what is not recorded" in read(local, "request")
    assert not is_stored(local, "hunter")


def test_an_input_that_is_sent_as_a_digest_shows_its_ends(live):
    agentrun.call("large", work, "first" + "x" * (9 << 20) + "last")
    shown = inputs(live)["large"]
    assert shown.startswith('{"args":["firstx')
    assert shown.endswith('xlast"],"kwargs":{}}')


def test_an_older_runtime_is_sent_only_the_input(relay):
    relay.faults = [refusal(400, "badRequest", "unknown field `shown`, expected one of `key`, `input`")]
    for key in "ab":
        agentrun.call(key, login, "ada", SECRET)
    assert [b'"shown"' in request for request in relay.requests] == [True] + [False] * 4
