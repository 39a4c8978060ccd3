"""`agentrun local fork`."""

import contextlib
import json
import shutil

import pytest
from local.agents import ESCALATED, HANG, WAITING, agentrun, expect, hanging, sh
from local.reading import data, read
from support.local import Local

from .agents import BULKY, ORDER, paying, payments

CHILDREN = ("--set", "children={}")


class Shop:
    """Runs in one folder, and the file in which they note their payments."""

    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        self.source = self["source"]

    def __getitem__(self, run_id):
        return self._stack.enter_context(Local(self.directory, run_id))

    def agent(self, script):
        return sh(paying(script, f"echo {{}} >>{self.directory}/ledger"))

    def run(self, run_id, script, *flags):
        return self[run_id].run(self.agent(script), "--no-wait", *flags)

    def type(self, run_id, *words, code=0):
        return read(self.source, *words, "--run-id", run_id, code=code)

    def json(self, run_id, *words):
        return data(self.source, *words, "--run-id", run_id)

    def fork(self, checkpoint, *flags, of="source", to="fork", code=0):
        return self.type(of, "fork", checkpoint, "--as", to, "--yes", *flags, code=code)

    def payments(self):
        return payments(self.source.lines("ledger"))

    def paid(self):
        return [(it.run, it.what) for it in self.payments()]

    def delete(self, *run_ids):
        for run_id in run_ids:
            shutil.rmtree(self.directory / ".agentrun/store/default" / run_id)

    def stored(self, run_id):
        files = (self.directory / ".agentrun/store/default" / run_id).rglob("*")
        return {file: file.read_bytes() for file in files if file.is_file()}


@pytest.fixture
def shop(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Shop(tmp_path, stack)


@pytest.fixture
def ordered(shop):
    """The outputs of the source, which has run ORDER."""
    return shop.run("source", ORDER, *CHILDREN).outputs


def test_a_fork_redoes_steps_and_no_payment_and_leaves_its_source_alone(shop, ordered):
    paid, stored = shop.payments(), shop.stored("source")
    assert shop.fork(0, "--input", "7").stdout == "fork\n"
    assert shop.run("fork", ORDER, *CHILDREN).outputs == {**ordered, "quote": "fork", "input": 7}
    assert (len(paid), shop.payments(), shop.stored("source")) == (3, paid, stored)
    assert shop["fork"].status()["spent"]["usage"] == {"tokens": 5}


def test_repeated_payments_have_new_keys_and_a_fork_of_that_fork_keeps_them(shop, ordered):
    shop.fork(1, "--repeat", "pay/b*", "--repeat", "child:ship")
    again = shop.run("fork", ORDER, *CHILDREN).outputs
    assert (again["deposit"], again["balance"]) == ("source", "fork")
    assert again["child"]["outputs"] != ordered["child"]["outputs"]
    paid = shop.payments()
    assert [it.what for it in paid] == ["deposit", "balance", "shipping", "balance", "shipping"]
    assert len({it.key for it in paid}) == 5

    shop.fork(1, of="fork", to="second")
    shop.delete("source", "fork")
    assert shop.run("second", ORDER, *CHILDREN).outputs == {**again, "quote": "second"}
    assert shop.payments() == paid


def test_a_fork_does_not_inherit_its_sources_leave_to_repeat(shop, ordered):
    paid = shop.payments()
    shop.fork(1, "--repeat", "*")
    shop.fork(1, of="fork", to="second")
    assert shop.run("second", ORDER, *CHILDREN).outputs == {**ordered, "quote": "second"}
    assert shop.payments() == paid


def test_crossed_effects_are_shown_first_and_a_fork_that_cannot_be_made_leaves_nothing(shop, ordered):
    told = shop.type("source", "fork", 1, "--as", "fork", "--repeat", "child:*", code=1).stderr
    staying, again = told.split("may happen again")
    assert ("pay/balance" in staying, "child:ship" in again, "pay/deposit" in told) == (True, True, False)
    assert "--yes" in told
    assert "checkpoint 9" in shop.fork(9, code=1).stderr
    assert "pay/balance" in shop.fork(1, "--repeat", "pay/deposit", code=1).stderr
    assert "another runId" in shop.fork(1, to="source", code=1).stderr
    assert "already" in shop.fork(1, to=ordered["child"]["outputs"], code=1).stderr
    assert "runId" in shop.fork(1, to="../fork", code=1).stderr
    assert not list(shop.directory.glob(".agentrun/**/fork"))


def test_a_fork_is_read_and_replayed_without_its_source(shop, tmp_path_factory):
    workspace = ("--workspace", tmp_path_factory.mktemp("empty"))
    first = shop.run("source", BULKY, *workspace).outputs
    shop.fork(1)
    shop.delete("source")
    wanted = {**first, "notes": "early fork"}
    assert shop.run("fork", BULKY, *workspace).outputs == wanted

    history = shop.type("fork", "history").stdout
    assert "scanned" in history
    assert "source" in history
    assert "+fork" in shop.type("fork", "files", "--diff", 1).stdout
    assert "-1\n+2" in shop.type("fork", "diff", 1, 3).stdout
    replayed = agentrun(shop.source, "--replay", "fork", "--from", 1, "--", *shop.agent(BULKY))
    assert (replayed.code, first["scan"] in replayed.stdout) == (0, True), replayed.stderr
    assert shop.paid() == [("source", "balance")]


def test_a_fork_is_rewound_to_before_its_own_beginning(shop):
    script = "pay deposit; reach 1 one; pay balance; reach 2 two; agentrun approval go; agentrun complete"
    expect(shop.run("source", script), WAITING)
    shop.fork(2)
    expect(shop.run("fork", script), WAITING)
    shop["fork"].decide("rewind", 1)
    assert json.loads(shop.type("fork", "state").stdout) == 1
    expect(shop.run("fork", script), WAITING)
    shop["fork"].decide("approve")
    expect(shop.run("fork", script), 0)
    assert shop.paid() == [("source", "deposit"), ("source", "balance")]
    assert list(shop.source.pending()) == ["go"]


def test_answers_and_messages_after_the_checkpoint_are_asked_for_again(shop):
    script = """
    agentrun approval early; one=$(agentrun receive chat 1); reach 1 heard
    agentrun approval late; agentrun signal build
    two=$(agentrun receive chat 2 --reply "I am $AGENTRUN_RUN_ID")
    agentrun complete "[$one, $two]"
    """

    def answer(run_id, *decisions):
        for key, *words in decisions:
            expect(shop.run(run_id, script), WAITING)
            assert list(shop[run_id].pending()) == [key]
            shop[run_id].decide(*words)
        return [it["value"] for it in shop.run(run_id, script).outputs]

    earlier, later = [("early", "approve"), ("chat", "send", "a")], [("late", "approve"), ("build", "signal")]
    assert answer("source", *earlier, *later, ("chat", "send", "b")) == ["a", "b"]
    shop.fork(1)
    assert answer("fork", *later, ("chat", "send", "c")) == ["a", "c"]
    said = [json.loads(it["json"]) for it in shop.json("fork", "messages")["messages"]]
    assert said == ["a", "I am fork", "c"]


def test_an_idempotent_payment_in_doubt_goes_to_a_person_as_the_fork_has_other_keys(shop):
    script = 'paid=$(pay balance idempotent); agentrun complete "\\"$paid\\""'
    expect(shop.run("source", script, "-e", "BANK_FAILS=1", "--set", "budget.failures=0"), ESCALATED)
    assert "unknown" in shop.fork(0).stderr
    expect(shop.run("fork", script), ESCALATED, "EffectOutcomeUnknown")
    shop.fork(0, of="fork", to="second")
    expect(shop.run("second", script), ESCALATED, "EffectOutcomeUnknown")
    shop["fork"].decide("resolve", "--applied", "--value", '"by hand"')
    assert shop.run("fork", script).outputs == "by hand"
    assert shop.paid() == [("source", "balance")]


def test_a_child_that_has_not_ended_is_not_run_again(shop):
    script = f'[ "$(agentrun input)" = null ] || {{ pay shipping; agentrun approval go; }}\n{ORDER}'
    expect(shop.run("source", script, *CHILDREN), WAITING)
    paid = shop.payments()
    assert "1 of its children" in shop.fork(1).stderr
    expect(shop.run("fork", script, *CHILDREN), ESCALATED, "child:ship")
    shop.fork(1, of="fork", to="second")
    expect(shop.run("second", script, *CHILDREN), ESCALATED, "child:ship")
    shop["fork"].decide("resolve", "--applied", "--value", '"by hand"')
    assert shop.run("fork", script, *CHILDREN).outputs["child"]["outputs"] == "by hand"
    assert (len(paid), shop.payments()) == (3, paid)


def test_a_fork_has_the_large_outputs_of_a_child_that_its_source_had_not_joined(shop):
    script = """
    if [ "$(agentrun input)" = 1 ]; then printf '"%0300000d"' 7 | agentrun complete -; exit; fi
    agentrun spawn large --input 1
    [ "$AGENTRUN_RUN_ID" = fork ] || agentrun approval go
    agentrun join large | agentrun complete -
    """
    child = shop.run("source", script, *CHILDREN).stdout.strip()
    shop.fork(0)
    shop.delete("source", child)
    assert shop.run("fork", script, *CHILDREN).outputs["outputs"] == "7".zfill(300_000)


def test_a_running_source_is_forked_only_if_that_is_allowed(shop):
    script = f'reach 1 begun; pay deposit; [ "$AGENTRUN_RUN_ID" = fork ] || {{ {HANG}; }}'
    source = hanging(shop.source, shop.agent(script))
    assert "running" in shop.fork(1, code=1).stderr
    shop.fork(1, "--allow-running")
    expect(shop.run("fork", script), 0)
    assert (shop.paid(), source.process.poll()) == ([("source", "deposit")], None)


def test_a_fork_of_a_sensitive_run_is_sensitive(shop):
    script = "echo '\"measles\"' | agentrun checkpoint seen; agentrun step look --sensitive -- true"
    expect(shop.source.run(sh(script)), 0)
    shop.fork(1)
    assert "--show-sensitive" in shop.type("fork", "state", code=1).stderr
    assert "measles" in shop.type("fork", "state", "--show-sensitive").stdout
