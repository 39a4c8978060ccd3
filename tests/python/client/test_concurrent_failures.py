"""A failure is kept or tried again whatever other threads and tasks do meanwhile."""

import pytest

from .failing import run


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
