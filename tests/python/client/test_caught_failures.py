"""A resumed agent takes the branch that it took before, and what ended an attempt is tried again."""

import textwrap

import pytest

ESCALATED, WAITING = 3, 4

PRELUDE = """
import asyncio, os, sys, time
from concurrent.futures import ThreadPoolExecutor
import agentrun_client as agentrun

ATTEMPT = int(os.environ["AGENTRUN_ATTEMPT"])

def note(line):
    with open("log", "a") as log:
        log.write(f"{line}\\n")
    return line

def flaky(name, until=1):
    note(name)
    if ATTEMPT <= until:
        raise ValueError(f"{name} is down")
    return name

def die_once():
    if ATTEMPT == 1:
        os.kill(os.getpid(), 9)

@agentrun.effect("card")
def card():
    if ATTEMPT == 1:
        raise agentrun.NotApplied("declined")
    return note("card")

@agentrun.effect("do/{name}")
def do(name):
    return note(name)

def pay():
    try:
        return card()
    except agentrun.NotApplied:
        return do("wallet")
"""


def agent(body):
    return PRELUDE + textwrap.dedent(body) + "\nagentrun.run(main)\n"


def run(local, body, failures=1):
    return local.run(agent(body), "--no-wait", "--set", f"budget.failures={failures}")


def assert_diverged(local, ended, *words):
    status = local.status()
    assert (ended.code, status["reason"]) == (ESCALATED, "ReplayDiverged"), ended.stderr
    assert all(word in status["message"] for word in words), status["message"]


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


def test_all_that_failed_in_a_pool_run_again_in_one_retry_whatever_was_paid_meanwhile(local):
    ended = run(
        local,
        """
        def handle(n):
            return agentrun.call(f"fetch/{n}", flaky, f"fetch/{n}") if n % 2 else do(f"pay/{n}")

        def main():
            do("first")
            with ThreadPoolExecutor(1) as pool:
                jobs = [pool.submit(handle, n) for n in range(6)]
            return len([job.result() for job in jobs])
        """,
    )
    assert ended.outputs == 6
    assert [line for line in local.lines("log") if line.startswith("pay")] == ["pay/0", "pay/2", "pay/4"]


def test_a_fallback_in_a_pool_is_kept_when_its_neighbour_ends_the_attempt(local):
    ended = run(
        local,
        """
        def main():
            with ThreadPoolExecutor(1) as pool:
                jobs = [pool.submit(agentrun.call, "fetch", flaky, "fetch"), pool.submit(pay)]
            return [job.result() for job in jobs]
        """,
    )
    assert ended.outputs == ["fetch", "wallet"]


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


UNSTORABLE = """
    def declined(until):
        class Hidden(agentrun.NotApplied):
            pass

        if ATTEMPT <= until:
            raise Hidden
        return note("primary")

    def main():
        try:
            method = agentrun.{decorator}("primary")(declined)({until})
        except agentrun.Error as error:
            method = [do("wallet"), type(error).__name__]
        die_once()
        return method
"""


@pytest.mark.parametrize(("decorator", "ran"), [("effect", []), ("step", ["primary"])])
def test_a_failure_that_cannot_be_rebuilt_is_put_to_a_person(local, decorator, ran):
    body = UNSTORABLE.format(decorator=decorator, until=1)
    assert_diverged(local, run(local, body), '"primary"', "cannot be rebuilt")
    local.decide("resolve", "--applied")
    assert (run(local, body).outputs, local.lines("log")) == (["wallet", "StepFailed"], ["wallet", *ran])


def test_a_plain_step_that_fails_again_needs_no_person(local):
    assert run(local, UNSTORABLE.format(decorator="step", until=2)).outputs == ["wallet", "Hidden"]


def test_reading_what_was_not_stored_stops_the_run(local):
    ended = run(
        local,
        """
        class Ticket:
            def is_urgent(self):
                return True

        def fetch():
            raise LookupError(Ticket())

        def main():
            try:
                agentrun.call("fetch", fetch)
            except LookupError as error:
                do("page" if error.args[0].is_urgent() else "mail")
            die_once()
        """,
    )
    assert_diverged(local, ended, '"fetch"')
    assert "Ticket.is_urgent" in ended.stderr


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


def test_a_retry_loop_keeps_its_failures_if_another_task_fails_as_its_result_is_recorded(local):
    ended = local.run("""
        import asyncio, os
        import agentrun_client as agentrun
        from agentrun_client._http.transport import AsyncioTransport

        is_first = os.environ["AGENTRUN_ATTEMPT"] == "1"
        began, recorded, send = asyncio.Event(), asyncio.Event(), AsyncioTransport.send_once

        async def never_hear_of_the_result(self, request, deadline):
            reply = await send(self, request, deadline)
            if is_first and b"/v1/steps/complete" in request and not recorded.is_set():
                recorded.set()
                await asyncio.Event().wait()
            return reply

        AsyncioTransport.send_once = never_hear_of_the_result

        @agentrun.step(ignore=["fails"])
        async def flaky(fails):
            if fails:
                raise ValueError("not yet")

        async def retry():
            await began.wait()
            for tries in range(3):
                try:
                    await flaky(tries < 2)
                    return tries
                except ValueError:
                    pass

        @agentrun.step
        async def fragile():
            began.set()
            if is_first:
                await recorded.wait()
                raise OSError("an outage")

        async def main():
            return (await asyncio.gather(fragile(), retry()))[1]

        agentrun.run(main)
    """)
    assert ended.outputs == 2, ended.stderr


@pytest.mark.parametrize(
    "caught",
    [
        "try: await asyncio.wait_for(fetch(), 60)\n                except KeyError: await cached()",
        "if isinstance((await asyncio.gather(fetch(), return_exceptions=True))[0], KeyError): await cached()",
    ],
    ids=["handled", "returned"],
)
def test_a_failure_that_another_task_caught_outlives_the_error_of_a_third(local, caught):
    body = f"""
        @agentrun.step
        async def fetch():
            note("fetch")
            if ATTEMPT == 1:
                raise KeyError

        @agentrun.step
        async def cached():
            note("cached")

        async def main():
            begun, gone_on = asyncio.Event(), asyncio.Event()

            async def falls_back():
                await begun.wait()
                {caught}
                gone_on.set()

            async def ends_the_attempt():
                begun.set()
                await gone_on.wait()
                return flaky("other")

            await asyncio.gather(agentrun.aio.call("other", ends_the_attempt), falls_back())
    """
    assert run(local, body).code == 0
    assert local.lines("log") == ["fetch", "cached", "other", "other"]


def test_a_task_that_began_while_another_was_failing_has_not_compensated_for_it(local):
    body = """
        async def main():
            do("first")
            failed, paid = asyncio.Event(), asyncio.Event()

            async def fails():
                try:
                    await agentrun.aio.call("fetch", flaky, "fetch")
                finally:
                    failed.set()
                    await paid.wait()

            async def pays():
                await failed.wait()
                await asyncio.create_task(second())
                paid.set()

            await asyncio.gather(fails(), pays())

        @agentrun.effect("second")
        async def second():
            note("second")
    """
    assert run(local, body).code == 0
    assert local.lines("log") == ["first", "fetch", "second", "fetch"]


def test_a_retried_failure_whose_class_was_renamed_is_not_skipped(local):
    body = """
        if ATTEMPT == 1:
            class Busy(Exception): pass
            Caught = Busy
        else:
            class Caught(Exception): pass

        @agentrun.step(ignore=["turn"])
        def fetch(turn):
            if turn == 0:
                raise Caught

        def main():
            for turn in range(2):
                try:
                    fetch(turn)
                    break
                except Caught:
                    pass
            die_once()
            return turn
    """
    assert_diverged(local, run(local, body), "cannot be rebuilt")


LAZY_IMPORT = """
    @agentrun.step(ignore=["turn"])
    def fetch(turn):
        import configparser

        if turn < 2:
            raise configparser.NoSectionError("busy")

    def main():
        for turn in range(3):
            try:
                fetch(turn)
                break
            except Exception as error:
                if not ({is_retried}):
                    return {otherwise}
        die_once()
        return turn
"""


@pytest.mark.parametrize(
    "is_retried", ["error.section == 'busy'", "isinstance(error, __import__('configparser').Error)"]
)
def test_a_retried_failure_whose_class_only_the_step_imports_keeps_its_rounds(local, is_retried):
    assert run(local, LAZY_IMPORT.format(is_retried=is_retried, otherwise=None)).outputs == 2


@pytest.mark.parametrize("otherwise", ["None", "do('fallback')", "error.of_the_real_class"])
def test_an_agent_that_tells_such_a_failure_from_the_real_one_is_stopped(local, otherwise):
    is_retried = "type(error) is __import__('configparser').NoSectionError"
    ended = run(local, LAZY_IMPORT.format(is_retried=is_retried, otherwise=otherwise))
    assert_diverged(local, ended, '"fetch"')
    assert "Import configparser:NoSectionError outside the step" in ended.stderr
    assert local.lines("log") == []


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
