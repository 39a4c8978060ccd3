"""The public `run`, `invoke` and `ainvoke`, which take a graph to its end across attempts."""

import asyncio
from collections.abc import Callable
from typing import Any, Unpack

from langchain_core.runnables import RunnableConfig

from agentrun_client._api import entry_point
from agentrun_client.langgraph._base.display import default_outputs
from agentrun_client.langgraph._base.versions import HAS_V2

from .callbacks import EffectGuard
from .calls import adriving, afirst_input, driving, first_input, in_own_thread, is_in_node
from .driver import Options, Source, compiled
from .exits import exits_as_failures

_VERSION: dict[str, Any] = {"version": "v2"} if HAS_V2 else {}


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
    and state keys that a checkpoint may have to those that the graph has now, or to None. `publish_tokens`
    publishes the text of the models' answers as progress events.
    """
    return await _ainvoke(graph, input, config, options, is_last=False)


async def _ainvoke(
    source: Source, input: Any, config: RunnableConfig | None, options: Options, is_last: bool
) -> Any:
    graph, context = compiled(source, options), options.get("context")
    if is_in_node(options):
        return await graph.ainvoke(input, config, context=context)
    async with adriving(graph, input, config, options, is_last=is_last) as driver:
        with exits_as_failures(driver.saver.fail):
            driver.replay_error()
            await driver.await_cancellation()
            config = driver.config(EffectGuard())
            given = await afirst_input(driver, input, config, options)
            while True:
                output = await driver.graph.ainvoke(given, config, **driver.arguments, **_VERSION)
                if await asyncio.to_thread(driver.is_finished):
                    return output.value if HAS_V2 else output
                given = await in_own_thread(driver.resume)


def invoke(
    graph: Source, input: Any = None, config: RunnableConfig | None = None, **options: Unpack[Options]
) -> Any:
    """`ainvoke` for a graph that cannot run under asyncio."""
    graph, context = compiled(graph, options), options.get("context")
    if is_in_node(options):
        return graph.invoke(input, config, context=context)
    with driving(graph, input, config, options) as driver, exits_as_failures(driver.saver.fail):
        driver.replay_error()
        config = driver.config()
        given = first_input(driver, input, config, options)
        while True:
            output = driver.graph.invoke(given, config, **driver.arguments, **_VERSION)
            if driver.is_finished():
                return output.value if HAS_V2 else output
            given = driver.resume()
