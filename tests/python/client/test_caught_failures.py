"""A resumed agent takes the branch that it took before, and what ended an attempt is tried again."""

import textwrap

import pytest

from .failing import ESCALATED, WAITING, assert_diverged, run


def test_a_fallback_is_not_paid_twice_after_an_approval(local):
    body = """
        def main():
            method = pay()
            agentrun.approval("ship")
            return method
    """
    assert run(local, body).code == WAITING
    local.decide("approve")
    assert (run(local, body).outputs, local.lines("log")) == ("wallet", ["wallet"])


@pytest.mark.parametrize(
    "ending",
    [
        "die_once()",
        "if ATTEMPT == 1: raise RuntimeError('unrelated')",
        "agentrun.call('later', flaky, 'later')",
        "if ATTEMPT == 1: sys.exit(3)",
    ],
)
def test_a_fallback_is_kept_however_the_attempt_ends(local, ending):
    ended = run(
        local,
        f"""
        def main():
            try:
                source = agentrun.call("primary", flaky, "primary")
            except ValueError as error:
                source = agentrun.call("backup", str, error.args[0])
            try:
                method = card()
            except agentrun.NotApplied:
                method = do("wallet")
                {ending}
            return [source, method]
        """,
    )
    assert ended.outputs == ["primary is down", "wallet"]
    assert [line for line in local.lines("log") if line != "later"] == ["primary", "wallet"]


def test_a_retry_loop_runs_the_step_again_and_replays_its_rounds(local):
    ended = run(
        local,
        """
        def third_time():
            note("try")
            if len(open("log").readlines()) < 3:
                raise ConnectionResetError(104, "reset")

        def main():
            errors = []
            for _ in range(5):
                try:
                    agentrun.call("fetch", third_time)
                    break
                except OSError as error:
                    errors.append(error.errno)
            die_once()
            return errors
        """,
    )
    assert (ended.outputs, local.lines("log")) == ([104, 104], ["try"] * 3)


ENDINGS = {
    "uncaught": "return fetch()",
    "finally": "try: return fetch()\nfinally: agentrun.call('tidy', note, 'tidy')",
    "alert": "try: return fetch()\nexcept ValueError:\n  do('alert')\n  raise",
    "from": "try: return fetch()\nexcept ValueError as e:\n  agentrun.call('l', str)\n  raise OSError from e",
    "failure": "try: return fetch()\nexcept:\n  agentrun.call('log', str)\n  raise agentrun.Transient",
    "nested": "try: return agentrun.call('outer', fetch)\nfinally: agentrun.call('tidy', str)",
    "gave up": (
        "for i in range(2):\n  try: return fetch()\n  except ValueError: agentrun.sleep(f'pause/{i}', 0.01)\n"
        "raise RuntimeError('gave up')"
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_ended_the_attempt_runs_again_in_the_next(local, ending):
    body = "fetch = lambda: agentrun.call('fetch', flaky, 'fetch')\ndef main():\n"
    assert run(local, body + textwrap.indent(ENDINGS[ending], "  ")).outputs == "fetch"


@pytest.mark.parametrize(("rounds", "error"), [(2, "'gave up'"), (1, "f'gave up: {last}'")])
def test_an_agent_that_gave_up_is_not_replayed_into_that_for_ever(local, rounds, error):
    body = f"""
        def main():
            for i in range({rounds}):
                try:
                    return agentrun.call("fetch", flaky, "fetch")
                except ValueError as error:
                    last = error
                    agentrun.call(f"log/{{i}}", str)
            raise RuntimeError({error})
    """
    assert run(local, body, failures=2).outputs == "fetch"


@pytest.mark.parametrize(
    "undo", ["do('cancel')", "await asyncio.gather(asyncio.to_thread(do, 'cancel'))"], ids=["direct", "task"]
)
def test_a_compensated_failure_is_put_to_a_person(local, undo):
    body = f"""
        async def main():
            await asyncio.to_thread(do, "flight")
            try:
                return await agentrun.aio.call("hotel", flaky, "hotel")
            except ValueError:
                {undo}
                raise
    """
    assert_diverged(local, run(local, body), '"hotel"', "resolve")
    assert local.lines("log") == ["flight", "hotel", "cancel"]
    local.decide("resolve", "--not-applied")
    assert run(local, body).outputs == "hotel"


def test_a_timeout_is_met_again(local):
    ended = run(
        local,
        """
        @agentrun.step
        async def slow():
            if ATTEMPT == 1:
                await asyncio.Event().wait()
            return "slow"

        async def main():
            try:
                answer = await asyncio.wait_for(slow(), 0.5)
            except TimeoutError:
                answer = await agentrun.aio.call("quick", str, "quick")
            die_once()
            return answer
        """,
    )
    assert ended.outputs == "quick"


def test_an_effect_in_doubt_is_not_repeated_once_its_fallback_has_paid(local):
    body = """
        @agentrun.effect("transfer", kind="idempotent")
        def transfer():
            return flaky("transfer")

        def main():
            try:
                method = transfer()
            except ValueError:
                method = do("wallet")
            die_once()
            return method
    """
    assert run(local, body).code == ESCALATED
    assert local.status()["reason"] == "EffectOutcomeUnknown"
    local.decide("resolve", "--not-applied")
    assert (run(local, body).outputs, local.lines("log")) == ("wallet", ["transfer", "wallet"])


def test_a_failure_inside_a_recorded_step_does_not_reach_a_later_call(local):
    ended = run(
        local,
        """
        def optional():
            try:
                return agentrun.call("fetch", flaky, "fetch")
            except ValueError:
                return agentrun.call("backup", str, "backup")

        def main():
            first = agentrun.call("outer", optional)
            die_once()
            return [first, optional()]
        """,
    )
    assert ended.outputs == ["backup", "fetch"]


def test_a_fallback_inside_a_step_that_failed_later_is_kept(local):
    ended = run(local, "main = lambda: agentrun.call('order', lambda: [pay(), flaky('ship')])")
    assert (ended.outputs, local.lines("log")) == (["wallet", "ship"], ["wallet", "ship", "ship"])


def test_an_agent_that_goes_on_from_its_checkpoint_makes_a_new_try(local):
    ended = run(
        local,
        """
        def main():
            for tries in range(agentrun.state(0), 2):
                try:
                    return card()
                except agentrun.NotApplied:
                    agentrun.checkpoint("declined", tries + 1)
                    die_once()
        """,
    )
    assert ended.outputs == "card"


def test_an_agent_that_reads_its_checkpoint_and_begins_from_the_top_does_not_pay_twice(local):
    body = """
        def main():
            agentrun.state()
            method = pay()
            agentrun.checkpoint("paid", method)
            die_once()
            return method
    """
    assert_diverged(local, run(local, body), '"card"', "checkpoint")
    local.decide("resolve", "--applied")
    assert (run(local, body).outputs, local.lines("log")) == ("wallet", ["wallet"])


@pytest.mark.parametrize(
    ("later", "failures"), [("card()", 2), ("agentrun.call('checkout', pay)", 1)], ids=["uncaught", "moved"]
)
def test_a_change_of_code_around_a_fallback_does_not_pay_twice(local, later, failures):
    body = f"""
        def main():
            method = pay() if ATTEMPT == 1 else {later}
            die_once()
            return method
    """
    assert_diverged(local, run(local, body, failures), '"card"')
    assert local.lines("log") == ["wallet"]


def test_a_retry_leads_to_a_way_out_of_a_failure_that_is_replayed_for_ever(local):
    body = """
        def main():
            method = pay()
            assert method == "card"
            return method
    """
    ended = run(local, body)
    assert ended.code == ESCALATED
    assert "the failure of 'card' was replayed" in ended.stderr
    local.decide("retry")
    assert_diverged(local, run(local, body), '"card"')
    local.decide("resolve", "--not-applied")
    assert run(local, body).outputs == "card"


def test_a_timeout_is_met_again_under_anyio_which_cancels_every_await(local):
    body = """
        import anyio

        @agentrun.step
        async def quote(number):
            await anyio.sleep(600 if ATTEMPT == 1 else 0)
            return "cheap"

        async def choose(number):
            with anyio.move_on_after(0.3):
                return await quote(number)
            return "usual"

        async def main():
            chosen = [await choose(number) for number in range(5)]
            do("buy")
            die_once()
            return chosen
    """
    assert run(local, body).outputs == ["usual"] * 5


def test_what_a_failed_step_did_to_its_arguments_and_its_instance_is_replayed(local):
    body = """
        class Bot:
            tries = 0

            @agentrun.step
            def ask(self, messages):
                self.tries += 1
                messages.append("question")
                if len(messages) == 1:
                    raise ValueError("busy")

        def main():
            bot, messages = Bot(), []
            try:
                bot.ask(messages)
            except ValueError:
                bot.ask(messages)
            die_once()
            return [bot.tries, messages]
    """
    assert run(local, body).outputs == [2, ["question"] * 2]
