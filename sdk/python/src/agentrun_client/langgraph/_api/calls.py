"""What `invoke` and `stream` share: claiming a call's record, its first input, and handling its errors."""

import asyncio
import contextlib
import contextvars
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphRecursionError

from agentrun_client._base.errors import Permanent, Stop
from agentrun_client.langgraph._hooks.loop_hooks import supervisor_of
from agentrun_client.langgraph._interrupts.breakpoints import Graph
from agentrun_client.langgraph._replay.invocations import GraphCall, Invocation, invocations

from . import paused_streams
from .driver import GraphDriver, Options, describe
from .exits import start_termination_watchdog

# How long a new call waits for the concurrent calls of earlier attempts to be made again.
_CLAIM_TIMEOUT = 15.0
_POLL_INTERVAL = 0.05


@contextlib.contextmanager
def driving(
    graph: Graph, input: Any, config: RunnableConfig | None, options: Options
) -> Iterator[GraphDriver]:
    call = describe(graph, input, config, options, is_last=False)
    paused_streams.end(call.thread)
    claim = _claimer(call, has_other_tasks=False)
    while not (record := claim()):
        time.sleep(_POLL_INTERVAL)
    with _releasing_on_error(record), _guarded(driver := GraphDriver(graph, record, config, options)):
        yield driver


@contextlib.asynccontextmanager
async def adriving(
    graph: Graph, input: Any, config: RunnableConfig | None, options: Options, *, is_last: bool = False
) -> AsyncIterator[GraphDriver]:
    call = describe(graph, input, config, options, is_last)
    await paused_streams.aend(call.thread)
    claim = _claimer(call, has_other_tasks=len(asyncio.all_tasks()) > 1 and not is_last)
    await asyncio.to_thread(invocations)
    # Claims are made on the event loop, so that calls which start together are matched in their order.
    while not (record := claim()):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_INTERVAL)
    with _releasing_on_error(record):
        driver = await asyncio.to_thread(GraphDriver, graph, record, config, options)
        with _guarded(driver):
            yield driver


def first_input(driver: GraphDriver, input: Any, config: RunnableConfig, options: Options) -> Any:
    update = None
    if (state := driver.to_shorten()) and (shorten := options.get("on_overflow")):
        update = RunnableLambda(shorten).invoke(state.values, config)
    return driver.begin(input, update)


async def afirst_input(driver: GraphDriver, input: Any, config: RunnableConfig, options: Options) -> Any:
    update = None
    if (state := await asyncio.to_thread(driver.to_shorten)) and (shorten := options.get("on_overflow")):
        update = await RunnableLambda(shorten).ainvoke(state.values, config)
    return await in_own_thread(lambda: driver.begin(input, update))


async def in_own_thread(wait: Callable[[], Any]) -> Any:
    """Awaits a call that may linger for an answer. A few of those would fill the loop's default executor."""
    pool = ThreadPoolExecutor(1, "agentrun-wait")
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, wait)
    finally:
        pool.shutdown(wait=False)


def is_in_node(options: Options) -> bool:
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
        with _raising_root_cause(driver):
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
