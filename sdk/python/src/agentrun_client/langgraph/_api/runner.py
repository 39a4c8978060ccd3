"""The public `run`, `invoke` and `ainvoke`, which take a graph to its end across attempts."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Unpack

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphRecursionError

from agentrun_client._api import entry_point
from agentrun_client._base.errors import Permanent, Stop
from agentrun_client.langgraph._base.display import default_outputs
from agentrun_client.langgraph._hooks.loop_hooks import supervisor_of
from agentrun_client.langgraph._replay.invocations import GraphCall, Invocation, invocations

from .callbacks import EffectGuard
from .driver import GraphDriver, Options, Source, compiled, describe
from .exits import exits_as_failures, start_termination_watchdog

# How long a new call waits for the concurrent calls of earlier attempts to be made again.
_CLAIM_TIMEOUT = 15.0
_POLL_INTERVAL = 0.05


def run(
    graph: Source,
    input: Any = None,
    config: RunnableConfig | None = None,
    *,
    outputs: Callable[[Any], object] | None = None,
    **options: Unpack[Options],
) -> None:
    """The program's last line: `ainvoke`, then completes the run with `outputs(result)`.

    The default outputs are the result as JSON, shortened to fit. If the graph raises, the attempt
    fails with the error's class and the process exits.
    """

    async def main() -> object:
        return (outputs or default_outputs)(await _ainvoke(graph, input, config, options, is_last=True))

    entry_point.run(main)


async def ainvoke(
    graph: Source, input: Any = None, config: RunnableConfig | None = None, **options: Unpack[Options]
) -> Any:
    """Starts or resumes a call of the graph, and returns its result. Raises `Stop` when it must wait.

    `input` is a value, or a function of the run's input, which is also the default. `context` is
    LangGraph's. `on_interrupt` chooses an `Approval` or a `Signal` for an interrupt. `on_overflow` takes
    the state after a context overflow and returns an update. `renamed` maps the names of nodes, tasks
    and state keys that a checkpoint may have to those that the graph has now, or to None.
    """
    return await _ainvoke(graph, input, config, options, is_last=False)


async def _ainvoke(
    source: Source, input: Any, config: RunnableConfig | None, options: Options, is_last: bool
) -> Any:
    graph, context = compiled(source, options), options.get("context")
    if _is_in_node(options):
        return await graph.ainvoke(input, config, context=context)
    call = describe(graph, input, config, options, is_last)
    claim = _claimer(call, has_other_tasks=len(asyncio.all_tasks()) > 1 and not is_last)
    await asyncio.to_thread(invocations)
    # Claims are made on the event loop, so that calls which start together are matched in their order.
    while not (record := claim()):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_INTERVAL)
    with _releasing_on_error(record):
        driver = await asyncio.to_thread(GraphDriver, graph, record, config, options)
        with _guarded(driver):
            await driver.await_cancellation()
            config, update = driver.config(EffectGuard()), None
            if (state := await asyncio.to_thread(driver.to_shorten)) and (
                shorten := options.get("on_overflow")
            ):
                update = await RunnableLambda(shorten).ainvoke(state.values, config)
            given = await asyncio.to_thread(driver.begin, input, update)
            while True:
                output = await driver.graph.ainvoke(
                    given, config, context=driver.context, durability="sync", version="v2"
                )
                if await asyncio.to_thread(driver.is_finished, output):
                    return output.value
                given = await asyncio.to_thread(driver.resume)


def invoke(
    graph: Source, input: Any = None, config: RunnableConfig | None = None, **options: Unpack[Options]
) -> Any:
    """`ainvoke` for a graph that cannot run under asyncio."""
    graph, context = compiled(graph, options), options.get("context")
    if _is_in_node(options):
        return graph.invoke(input, config, context=context)
    call = describe(graph, input, config, options, is_last=False)
    claim = _claimer(call, has_other_tasks=False)
    while not (record := claim()):
        time.sleep(_POLL_INTERVAL)
    with _releasing_on_error(record), _guarded(driver := GraphDriver(graph, record, config, options)):
        config, update = driver.config(), None
        if (state := driver.to_shorten()) and (shorten := options.get("on_overflow")):
            update = RunnableLambda(shorten).invoke(state.values, config)
        given = driver.begin(input, update)
        while True:
            output = driver.graph.invoke(
                given, config, context=driver.context, durability="sync", version="v2"
            )
            if driver.is_finished(output):
                return output.value
            given = driver.resume()


def _is_in_node(options: Options) -> bool:
    """Whether a node is calling. The graph is then a subgraph, which the call around it saves."""
    if supervisor_of(var_child_runnable_config.get()) is None:
        return False
    if misplaced := options.keys() - {"context"}:
        raise Permanent(f"a graph that a node calls takes {min(misplaced)} from the call of the top graph")
    return True


def _claimer(call: GraphCall, *, has_other_tasks: bool) -> Callable[[], Invocation | None]:
    """A function that tries to find the call's record, and gives None while it is too early to say."""
    is_concurrent = has_other_tasks or threading.current_thread() is not threading.main_thread()
    deadline = time.monotonic() + (_CLAIM_TIMEOUT if is_concurrent else 0)
    return lambda: invocations().claim(
        call, is_concurrent=is_concurrent, can_wait=time.monotonic() < deadline
    )


@contextlib.contextmanager
def _releasing_on_error(record: Invocation) -> Iterator[None]:
    try:
        yield
    except BaseException:
        invocations().release(record)
        raise


@contextlib.contextmanager
def _guarded(driver: GraphDriver) -> Iterator[None]:
    start_termination_watchdog()
    try:
        driver.restore_context()
        driver.replay_error()
        with _raising_root_cause(driver), exits_as_failures(driver.saver.fail):
            yield
    except Stop:
        driver.save_caught_errors()
        raise
    except (Exception, asyncio.CancelledError) as error:
        driver.failed(error)
        raise
    finally:
        driver.close()


@contextlib.contextmanager
def _raising_root_cause(driver: GraphDriver) -> Iterator[None]:
    try:
        yield
    except GraphRecursionError as error:
        # LangGraph counts from each resume, so a retry would only grant the limit again.
        raise Permanent(str(error).partition("\n")[0]) from error
    except Exception:
        # A node may have caught the runner's error, and failed in another way.
        driver.saver.check()
        raise
