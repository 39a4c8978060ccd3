"""Agents from LangChain's `create_agent`, with a model that follows a script."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

import agentrun_client as agentrun

from .harness import Model, note


@agentrun.effect("pay/{to}")
def transfer(to: str, amount: int) -> str:
    note(f"paid {to} {amount}")
    return f"paid {to} {amount}"


@tool
def pay(to: str, amount: int) -> str:
    """Pays."""
    return transfer(to, amount)


def calling(name, *arguments):
    """A model that calls a tool once with each of the arguments, and then repeats the results."""

    def reply(messages):
        note(f"model for {name}")
        if not isinstance(messages[-1], ToolMessage):
            calls = [{"name": name, "args": it, "id": f"{name}-{at}"} for at, it in enumerate(arguments)]
            return AIMessage("", tool_calls=calls)
        results = sorted(
            (it for it in messages if isinstance(it, ToolMessage)), key=lambda it: it.tool_call_id
        )
        return AIMessage(" | ".join(it.text for it in results))

    return Model(reply=reply)


def payer(*payees, middleware=()):
    model = calling("pay", *({"to": to, "amount": 5} for to in payees))
    return create_agent(model, [pay], middleware=middleware)


def payments(local):
    return sorted(line for line in local.lines("ran") if line.startswith("paid"))


def answer(state):
    return state["messages"][-1].text


TASK = {"messages": [("user", "pay them")]}
