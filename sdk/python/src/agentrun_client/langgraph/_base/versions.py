"""The public parts of LangGraph that differ between its versions from 1.0 on."""

import inspect
from typing import TYPE_CHECKING, Any

import langgraph.types
from langgraph.pregel import Pregel
from langgraph.types import Send

from agentrun_client._codec.classes import InvalidValue

from .private import VERSION

if TYPE_CHECKING:
    Interrupt = langgraph.types.Interrupt[Any]
else:
    # It is not generic in every version.
    Interrupt = langgraph.types.Interrupt

# Whether `invoke` and `stream` take `version="v2"`, which gives a result the class of the state's schema.
HAS_V2 = "version" in inspect.signature(Pregel.invoke).parameters


def new_interrupt(value: Any, interrupt_id: str, schema: Any) -> Interrupt:
    return Interrupt(value, interrupt_id, **({} if schema is None else {"response_schema": schema}))


def new_send(node: str, argument: Any, timeout: Any) -> Send:
    """Raises `InvalidValue` for a timeout that this version would drop."""
    if timeout is None:
        return Send(node, argument)
    if "timeout" not in inspect.signature(Send).parameters:
        raise InvalidValue(f"holds a Send with a timeout, which LangGraph {VERSION} does not have")
    return Send(node, argument, timeout=timeout)


def timeout_of(send: Send) -> Any:
    return getattr(send, "timeout", None)
