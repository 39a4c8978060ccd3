"""Generates agents from a seed, as Python source: plain programs and LangGraph graphs.

Each appends what it sees to a list, which becomes its outputs. A `change` gives the same program as
someone might edit it between two attempts, with the same meaning.
"""

import random
import textwrap

CHANGES = ("add a step", "rename the error", "wrap in a step", "rename a node")

PRELUDE = """
import asyncio, operator, os, typing
from concurrent.futures import ThreadPoolExecutor
import world

IS_REAL = "AGENTRUN_URL" in os.environ
if IS_REAL:
    import agentrun_client as agentrun
else:
    import reference as agentrun

class ERROR(agentrun.NotApplied):
    def __init__(self, *, op):
        super().__init__(f"{op} was declined")
        self.code = world.number(op)

@agentrun.step
DEF think(op):
    return world.think(op)

@agentrun.step(ignore=["fails"])
DEF flaky(op, fails=True):
    if fails and not world.is_past(op):
        raise ERROR(op=op)
    return world.think(op)

@agentrun.effect("charge/{op}", ignore=["fails"])
DEF charge(op, fails=True):
    if fails and not world.is_past(op):
        raise ERROR(op=op)
    return world.pay(op, remembers_keys=False)

@agentrun.step
DEF fragile(op):
    world.check_outage(op)

@agentrun.step
async def slow(op):
    await world.hang(op)

@agentrun.effect("once/{op}")
DEF once(op):
    return world.pay(op, remembers_keys=False)

@agentrun.effect("idempotent/{op}", kind="idempotent")
DEF idempotent(op):
    return world.pay(op, remembers_keys=True)

@agentrun.effect("reconcile/{op}", kind="reconcile", timeout=0)
DEF reconcile(op):
    return world.pay(op, remembers_keys=False)

@reconcile.probe
def look(op):
    if op not in world.payments():
        raise agentrun.NotApplied
    return f"paid {op}"
"""

MAIN = """
DEF main():
    try:
        return AWAIT body()
    except world.Outage as outage:
        world.went_past(str(outage))
        raise

agentrun.run(main)
"""

GRAPH_MAIN = """
async def main():
    state = {"out": [], "round": 0}
    try:
        if IS_REAL:
            state = await ainvoke(graph, state, on_interrupt=lambda _: Approval(resume=bool))
        else:
            state = await agentrun.run_graph(graph, state)
    except world.Outage as outage:
        world.went_past(str(outage))
        raise
    return sorted(map(str, state["out"]))

agentrun.run(main)
"""

GRAPH_PRELUDE = """
from langgraph.graph import END, START, StateGraph
if IS_REAL:
    from agentrun_client.langgraph import Approval, ainvoke
    from langgraph.types import interrupt
else:
    from reference import interrupt

class State(typing.TypedDict):
    out: typing.Annotated[list, operator.add]
    round: int

graph = StateGraph(State)
"""


def indent(lines):
    return [f"    {line}" for line in lines]


class Writer:
    def __init__(self, seed, change):
        self.dice = random.Random(seed)
        self.change = change
        self.is_async = self.dice.random() < 0.6
        self.count = 0
        # The variables of the loops around the code that is being written.
        self.loops = []
        self.waits_left = 2
        self.may_wait = True

    def name(self):
        self.count += 1
        return f"op{self.count}"

    def op(self):
        """An expression for a name that is new each time that the code is reached."""
        return 'f"' + "/".join([self.name(), *(f"{{{loop}}}" for loop in self.loops)]) + '"'

    def block(self, depth):
        kinds = [self.think, self.pay, self.pay, self.retry, self.outage, self.wait]
        if depth > 0:
            kinds += [self.caught] * 4 + [
                self.branch,
                self.loop,
                self.nested,
                self.parallel,
                self.failed_outer,
            ]
            kinds += [self.timeout] if self.is_async else []
        return [line for _ in range(self.dice.randint(1, 3)) for line in self.dice.choice(kinds)(depth - 1)]

    def function(self, name, depth, last=()):
        return [f"DEF {name}():", *indent(["out = []", *self.block(depth), *last, "return out"])]

    def think(self, _depth=0):
        op = self.op()
        added = [f'AWAIT think({op} + " again")'] if self.change == "add a step" else []
        return [*added, f"out.append(AWAIT think({op}))", f"world.went_past({op})"]

    def pay(self, _depth):
        kind = self.dice.choice(["once", "idempotent", "idempotent", "reconcile"])
        return [f"out.append(AWAIT {kind}({self.op()}))"]

    def outage(self, _depth):
        if self.dice.random() < 0.6:
            return self.think()
        return ["try:", f"    AWAIT fragile({self.op()})", "finally:", f"    AWAIT think({self.op()})"]

    def wait(self, _depth):
        if not (self.may_wait and self.waits_left) or self.loops:
            return [f"AWAIT CLIENT.sleep({self.op()}, 0.001)"]
        self.waits_left -= 1
        return [f"out.append(bool(AWAIT CLIENT.approval({self.op()}, None)))"]

    def handler(self, op, depth):
        """Its first step is recorded after the failure, which from then on must not be taken back."""
        first = self.dice.choice([self.think, self.pay])(0)
        return indent([*first, f"world.went_past({op})", *self.block(depth)])

    def caught(self, depth):
        op, step = self.op(), self.dice.choice(["flaky", "charge"])
        call = [f"out.append(AWAIT {step}({op}))"]
        if self.change == "wrap in a step":
            call = ["@agentrun.step", "DEF wrapper(op):", f"    return AWAIT {step}(op)"]
            call += [f"out.append(AWAIT wrapper({op}))"]
        return [
            "try:",
            *indent(call),
            "except ERROR as error:",
            "    out.append(error.code)",
            *self.handler(op, depth),
        ]

    def failed_outer(self, depth):
        name, op = self.name(), self.op()
        outer = ["@agentrun.step", *self.function(name, depth, [f"AWAIT flaky({op})"])]
        return [*outer, "try:", f"    out.append(AWAIT {name}())", "except ERROR:", *self.handler(op, depth)]

    def timeout(self, depth):
        op = self.op()
        call = f"    out.append(await asyncio.wait_for(slow({op}), 0.05))"
        return ["try:", call, "except TimeoutError:", *self.handler(op, depth)]

    def retry(self, _depth):
        op, turn, step = self.op(), self.name(), self.dice.choice(["flaky", "charge"])
        between = self.dice.choice(["pass", f'AWAIT think({op} + f" log {{{turn}}}")'])
        call = f"out.append([{turn}, AWAIT {step}({op}, {turn} < {self.dice.randint(1, 2)})])"
        body = ["try:", f"    {call}", "    break", "except ERROR:", f"    {between}"]
        return [f"for {turn} in range(3):", *indent(body), f"world.went_past({op})"]

    def branch(self, depth):
        op = self.op()
        arms = [indent([f"world.went_past({op})", *self.block(depth)]) for _ in range(2)]
        return [f"if AWAIT think({op}) % 2:", *arms[0], "else:", *arms[1]]

    def loop(self, depth):
        self.loops.append(self.name())
        lines = [f"for {self.loops[-1]} in range(2):", *indent(self.block(depth))]
        self.loops.pop()
        return lines

    def nested(self, depth):
        """Inside a loop it is a closure over the loop's variable, and has no argument to tell it apart."""
        name = self.name()
        return ["@agentrun.step", *self.function(name, depth), f"out.append(AWAIT {name}())"]

    def parallel(self, depth):
        names = [self.name() for _ in range(self.dice.randint(2, 3))]
        lines = [line for name in names for line in self.function(name, depth)]
        if self.is_async:
            return [*lines, f"out.append(await asyncio.gather({', '.join(f'{name}()' for name in names)}))"]
        call = f"    out.append(list(pool.map(lambda task: task(), [{', '.join(names)}])))"
        return [*lines, "with ThreadPoolExecutor(2) as pool:", call]

    def node(self):
        """Defines a node, and returns its name and its code. It asks through `interrupt()` alone."""
        name = self.name()
        body = ["out = []", "turn = state['round']", *self.block(1)]
        if self.waits_left and self.dice.random() < 0.4:
            self.waits_left -= 1
            body += [f"out.append(interrupt({self.op()}))", *self.block(0)]
        label = f"{name}_renamed" if self.change == "rename a node" else name
        return label, [
            f"DEF {name}(state):",
            *indent([*body, "return {'out': out}"]),
            f"graph.add_node('{label}', {name})",
        ]

    def graph(self):
        """Stages of one or two nodes in a row, the last of them chosen by a result, and all in a loop."""
        self.may_wait, self.loops = False, ["turn"]
        lines, before = ["graph.add_node('top', lambda state: {})", "graph.add_edge(START, 'top')"], ["top"]
        for _ in range(self.dice.randint(1, 2)):
            stage = [self.node() for _ in range(self.dice.randint(1, 2))]
            for name, code in stage:
                lines += [*code, f"graph.add_edge({before!r}, '{name}')"]
            before = [name for name, _ in stage]
        arms = [self.node() for _ in range(2)]
        lines += ["graph.add_node('fork', lambda state: {})", f"graph.add_edge({before!r}, 'fork')"]
        lines += ["graph.add_node('count', lambda state: {'round': state['round'] + 1})"]
        for name, code in arms:
            lines += [*code, f"graph.add_edge('{name}', 'count')"]
        choice = f"{[name for name, _ in arms]!r}[sum(map(len, map(str, state['out']))) % 2]"
        again = f"'top' if state['round'] < {self.dice.randint(1, 2)} else END"
        return [
            *lines,
            f"graph.add_conditional_edges('fork', lambda state: {choice})",
            f"graph.add_conditional_edges('count', lambda state: {again})",
        ]

    def finish(self, *parts):
        words = {
            "DEF ": "async def " if self.is_async else "def ",
            "AWAIT ": "await " if self.is_async else "",
            "CLIENT": "agentrun.aio" if self.is_async else "agentrun",
            "ERROR": "Refusal" if self.change == "rename the error" else "Declined",
        }
        source = "\n".join(textwrap.dedent(part) for part in parts)
        for word, meaning in words.items():
            source = source.replace(word, meaning)
        return source


def program(seed, change=None):
    writer = Writer(seed, change)
    return writer.finish(PRELUDE, "\n".join(writer.function("body", 3, writer.caught(1))), MAIN)


def graph(seed, change=None):
    writer = Writer(seed, change)
    return writer.finish(PRELUDE, GRAPH_PRELUDE, "\n".join(writer.graph()), GRAPH_MAIN)
