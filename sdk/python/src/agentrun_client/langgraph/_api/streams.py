"""The public `stream` and `astream`. Every attempt streams a call from its first chunk."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Sequence
from typing import Any, Literal, Unpack, get_args

from langchain_core.runnables import RunnableConfig
from langgraph.types import StreamMode

from agentrun_client._base.errors import Permanent, Stop
from agentrun_client.langgraph._base.private import VERSION, format_chunks
from agentrun_client.langgraph._base.versions import HAS_V2
from agentrun_client.langgraph._interrupts.breakpoints import Graph
from agentrun_client.langgraph._replay.stream_replay import StreamReplay
from agentrun_client.langgraph._storage.chunk_form import Raw

from .callbacks import EffectGuard, await_effects
from .calls import adriving, afirst_input, driving, first_input, in_own_thread, is_in_node
from .driver import GraphDriver, Options, Source, compiled, thread_of
from .exits import exits_as_failures
from .paused_streams import OpenStream, aclose

Modes = StreamMode | Sequence[StreamMode] | None
Version = Literal["v1", "v2"]

_END = object()


class _Format:
    """Which chunks the program wants, and in what shape."""

    def __init__(self, graph: Graph, stream_mode: Modes, subgraphs: bool, version: Version) -> None:
        self._graph, self._version, self.subgraphs = graph, version, subgraphs
        self._mode = graph.stream_mode if stream_mode is None else stream_mode
        self.modes: list[str] = [self._mode] if isinstance(self._mode, str) else sorted(set(self._mode))
        if not self.modes or not set(self.modes).issubset(get_args(StreamMode)):
            known = ", ".join(get_args(StreamMode))
            raise Permanent(f"stream_mode is {stream_mode!r}, but LangGraph {VERSION} has only {known}")
        if version != "v1" and not (version == "v2" and HAS_V2):
            raise Permanent(f"LangGraph {VERSION} has no streams of the version {version!r}")
        # For LangGraph's own `stream`.
        self.arguments: dict[str, Any] = {"stream_mode": stream_mode, "subgraphs": subgraphs}
        self.version: dict[str, Any] = {"version": version} if version != "v1" else {}

    def __call__(self, chunks: Iterable[Raw]) -> Iterator[Any]:
        graph = self._graph
        more = (self._version, graph._output_mapper, graph._state_mapper) if self.version else ()
        for chunk in chunks:
            yield from format_chunks(self._mode, (), self.subgraphs, [chunk].pop, IndexError, *more)


def stream(
    graph: Source,
    input: Any = None,
    config: RunnableConfig | None = None,
    *,
    stream_mode: Modes = None,
    subgraphs: bool = False,
    version: Version = "v1",
    **options: Unpack[Options],
) -> Generator[Any]:
    """`astream` for a graph that cannot run under asyncio."""
    graph = compiled(graph, options)
    shape = _Format(graph, stream_mode, subgraphs, version)
    if is_in_node(options):
        inner: Any = graph.stream(
            input, config, context=options.get("context"), **shape.arguments, **shape.version
        )
        return inner  # type: ignore[no-any-return]
    chunks = _stream(graph, input, config, options, shape)
    opened = OpenStream(thread_of(graph, config), chunks)

    def pausing() -> Generator[Any]:
        with contextlib.closing(opened):
            for chunk in chunks:
                with opened.paused():
                    yield chunk

    return pausing()


def astream(
    graph: Source,
    input: Any = None,
    config: RunnableConfig | None = None,
    *,
    stream_mode: Modes = None,
    subgraphs: bool = False,
    version: Version = "v1",
    **options: Unpack[Options],
) -> AsyncGenerator[Any]:
    """Starts or resumes a call of the graph as `ainvoke` does, and yields LangGraph's chunks.

    The chunks of work that earlier attempts finished come first, so the program always gets the whole stream.
    Interrupts are not among them: the stream raises `Stop` when it must wait.
    """
    graph = compiled(graph, options)
    shape = _Format(graph, stream_mode, subgraphs, version)
    if is_in_node(options):
        inner: Any = graph.astream(
            input, config, context=options.get("context"), **shape.arguments, **shape.version
        )
        return inner  # type: ignore[no-any-return]
    chunks = _astream(graph, input, config, options, shape)
    opened = OpenStream(thread_of(graph, config), chunks)

    async def pausing() -> AsyncGenerator[Any]:
        async with contextlib.aclosing(opened):
            async for chunk in chunks:
                with opened.paused():
                    yield chunk

    return pausing()


@contextlib.contextmanager
def _ending(driver: GraphDriver, replay: StreamReplay) -> Iterator[None]:
    """Ends the call at its last checkpoint if the program closes the stream."""
    try:
        yield
    except Stop:
        replay.close()
        raise
    except GeneratorExit:
        replay.end_early()
        driver.end_early()
    except BaseException:
        replay.end_early()
        raise
    else:
        replay.close()


def _stream(
    graph: Graph, input: Any, config: RunnableConfig | None, options: Options, shape: _Format
) -> Generator[Any]:
    with driving(graph, input, config, options) as driver:
        replay, config = driver.stream(shape.modes, shape.subgraphs), driver.config()
        with _ending(driver, replay):
            yield from shape(replay.seen())
            driver.replay_error()
            yield from shape(replay.rest())
            with exits_as_failures(driver.saver.fail):
                given = first_input(driver, input, config, options)
            while True:
                running: Any = driver.graph.stream(given, config, **driver.arguments, **shape.arguments)
                with contextlib.closing(running):
                    is_over = False
                    while not is_over:
                        try:
                            with exits_as_failures(driver.saver.fail):
                                is_over = next(running, _END) is _END
                        except Exception:
                            yield from shape(replay.new())
                            raise
                        yield from shape(replay.new())
                if driver.is_finished():
                    return
                given = driver.resume()


async def _astream(
    graph: Graph, input: Any, config: RunnableConfig | None, options: Options, shape: _Format
) -> AsyncGenerator[Any]:
    async with adriving(graph, input, config, options) as driver:
        replay = await asyncio.to_thread(driver.stream, shape.modes, shape.subgraphs)
        config = driver.config(EffectGuard())
        with _ending(driver, replay):
            for chunk in shape(replay.seen()):
                yield chunk
            driver.replay_error()
            await driver.await_cancellation()
            for chunk in shape(replay.rest()):
                yield chunk
            with exits_as_failures(driver.saver.fail):
                given = await afirst_input(driver, input, config, options)
            while True:
                running = driver.graph.astream(given, config, **driver.arguments, **shape.arguments)
                async with _Closing(running):
                    is_over = False
                    while not is_over:
                        try:
                            with exits_as_failures(driver.saver.fail):
                                is_over = await anext(running, _END) is _END
                        except Exception:
                            for chunk in shape(replay.new()):
                                yield chunk
                            raise
                        for chunk in shape(replay.new()):
                            yield chunk
                if await asyncio.to_thread(driver.is_finished):
                    return
                given = await in_own_thread(driver.resume)


class _Closing(contextlib.AbstractAsyncContextManager[None]):
    """Closes LangGraph's stream. That cancels its nodes, so their effects are let end first."""

    def __init__(self, running: Any) -> None:
        self._running = running

    async def __aexit__(self, kind: object, *_: object) -> None:
        if kind is GeneratorExit:
            await await_effects()
        await aclose(self._running)
