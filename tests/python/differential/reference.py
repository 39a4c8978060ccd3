"""What the client's calls mean in a run that is never interrupted: plain calls, with no journal.

It is copied beside a generated program, which takes it for the client when it runs outside a run.
"""

import asyncio
import inspect
import json
import types

import world


class NotApplied(Exception):
    pass


def step(key=None, **_):
    return key if callable(key) else lambda function: function


def effect(_key, **_):
    def decorate(function):
        function.probe = lambda probe: probe
        return function

    return decorate


def approval(key, _subject):
    return bool(world.number(key) % 3)


def sleep(_key, _duration):
    pass


def _asynchronous(function):
    async def call(*arguments):
        return function(*arguments)

    return call


aio = types.SimpleNamespace(approval=_asynchronous(approval), sleep=_asynchronous(sleep))


def interrupt(key):
    return approval(key, None)


def run(main):
    outputs = main()
    print(json.dumps(asyncio.run(outputs) if inspect.isawaitable(outputs) else outputs))


async def run_graph(graph, state):
    return await graph.compile().ainvoke(state)
