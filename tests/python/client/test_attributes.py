"""What a method does to its instance's data is there after a replay too."""

import asyncio
import json
import threading
from pathlib import Path

import agentrun_client as agentrun
from agentrun_client._inputs import attribute_changes

SAMPLE = Path(__file__).with_name("sample-attributes-1.json")


class Bot:
    def __init__(self):
        self.history, self.spent, self.draft, self.lock = [{"role": "system"}], 0, "old", threading.Lock()
        self.headers = {"Authorization": "hunter2"}

    def change(self, question):
        self.history.append(question)
        self.history[0]["last"] = question
        self.spent += 1
        self.is_connected = True
        self.api_key, self.client = "hunter2", threading.Lock()
        self.answer = (question, len(self.history))
        vars(self).pop("draft", None)

    @agentrun.step
    def ask(self, question):
        self.change(question)
        return len(self.history)

    @agentrun.step
    async def think(self, question):
        await asyncio.sleep(0)
        self.change(question)

    @agentrun.step
    async def wait(self):
        asyncio.get_running_loop().call_soon(self.history.append, "from elsewhere")
        await asyncio.sleep(0)

    def data(self):
        of_the_process = ("lock", "client", "is_connected", "api_key")
        return {name: held for name, held in vars(self).items() if name not in of_the_process}


def changed(*questions):
    bot = Bot()
    for question in questions:
        bot.change(question)
    return bot.data()


def test_a_replay_leaves_the_instance_as_the_step_did(local, capsys):
    for _ in range(2):
        with local.attempt():
            bot = Bot()
            assert [bot.ask("a"), asyncio.run(bot.think("b")), bot.ask("a")] == [2, None, 2]
            assert bot.data() == changed("a", "b")
    assert not {"client", "is_connected"} & vars(bot).keys()
    assert "warning" not in capsys.readouterr().err


def test_an_instance_that_has_the_change_already_does_not_get_it_twice(local, capsys):
    with local.attempt():
        Bot().ask("a")
    with local.attempt():
        bot = Bot()
        bot.change("a")
        bot.ask("a")
    assert bot.data() == changed("a")
    assert "warning" not in capsys.readouterr().err


def test_a_change_that_another_task_may_have_made_is_warned_of_and_not_repeated(local, capsys):
    for length in (2, 1):
        with local.attempt():
            bot = Bot()
            asyncio.run(bot.wait())
            assert len(bot.history) == length
    assert "self.history changed while the step" in capsys.readouterr().err


def test_a_growing_dict_is_not_stored_whole_each_time():
    bot = Bot()
    bot.pages = {"first": "old text", "second": "replaced", "third": "old text"}
    attributes = attribute_changes.AttributeSnapshot(bot)
    bot.pages.update(fourth="new", second="newer")
    recorded = attributes.record(b"null", None)
    assert b"old text" not in recorded

    again = Bot()
    again.pages = {"first": "old text", "second": "replaced", "third": "old text"}
    attribute_changes.replay(attribute_changes.unwrap(json.loads(recorded))[1], again, "fetch", set())
    assert list(again.pages.items()) == list(bot.pages.items())


def record():
    bot = Bot()
    attributes = attribute_changes.AttributeSnapshot(bot)
    bot.change("a")
    bot.headers["Authorization"] = "hunter2, rotated"
    return attributes.record(b"2", None)


def test_the_frozen_sample_is_read_and_written_as_it_was_and_has_no_credential():
    assert json.loads(record()) == json.loads(SAMPLE.read_text())
    assert b"hunter2" not in record()
    bot, warned_of = Bot(), set()
    result, entries = attribute_changes.unwrap(json.loads(SAMPLE.read_text()))
    attribute_changes.replay(entries, bot, "ask", warned_of)
    assert (result, bot.data(), warned_of) == (2, changed("a"), {"headers"})
