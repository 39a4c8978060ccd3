"""Makes a loop that resumes after a crash behave as it would have without the crash.

LangGraph takes every resume for a person's answer to the subgraph that is running. So it grants the
recursion limit again, empties untracked values, and ignores the input of any subgraph with a checkpoint.
"""

import sys
from typing import Any

from langgraph.channels import UntrackedValue
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.types import Command

from agentrun_client.langgraph._base.private import RESUMING

from .renames import Renamed

# Keys in a checkpoint's metadata: the step from which the recursion limit counts, and the untracked channels
# that held a value.
FIRST_STEP, UNTRACKED = "agentrun_first_step", "agentrun_untracked"


def begin_new_call(loop: Any) -> None:
    """Keeps a new call of a subgraph with `checkpointer=True` from resuming an earlier call.

    Such a subgraph also finds the checkpoints of its calls in earlier super-steps. Resumed from one of those,
    it would do nothing and return that call's result.
    """
    given = loop.config["configurable"]
    then, now = loop.checkpoint_metadata.get("parents"), given.get("checkpoint_map")
    # Any other subgraph has the id of its task in the namespace.
    is_shared = ":" not in given.get("checkpoint_ns", "")
    if loop.is_nested and is_shared and then and now and then != now:
        given[RESUMING] = False


def keep_finished_tasks(loop: Any) -> None:
    """Keeps a resumed subgraph from running the finished tasks of its super-step again.

    Before 1.2, LangGraph takes every subgraph for one that was sent back to a checkpoint.
    """
    if loop.is_nested and not loop.config["configurable"].get("checkpoint_id"):
        loop.skip_done_tasks, loop.is_replaying = True, False


def is_resumed(loop: Any) -> bool:
    has_no_input = loop.input is None or isinstance(loop.input, Command)
    is_asked_to = loop.config["configurable"].get(RESUMING, has_no_input)
    return bool(loop.checkpoint["channel_versions"] and is_asked_to)


def has_asked(loop: Any) -> bool:
    return any(channel == INTERRUPT for _, channel, _ in loop.checkpoint_pending_writes)


def keep_counting(loop: Any, saved: dict[str, Any]) -> None:
    """Counts the steps before the crash towards the recursion limit. `saved` is the checkpoint's metadata."""
    loop.stop -= loop.step - saved.get(FIRST_STEP, loop.step)


def metadata(loop: Any) -> dict[str, Any]:
    """The metadata that a later attempt needs about the checkpoint that the loop is making."""
    held = [
        name for name, it in loop.channels.items() if isinstance(it, UntrackedValue) and it.is_available()
    ]
    return {FIRST_STEP: loop.stop - loop.config["recursion_limit"] - 1} | ({UNTRACKED: held} if held else {})


def check_untracked(loop: Any, saved: dict[str, Any], renamed: Renamed) -> None:
    """Warns about lost UntrackedValues.

    The graph goes on, as it chose not to save them and may remake them.
    """
    for name in saved.get(UNTRACKED, ()):
        if name in loop.specs and name not in renamed:
            print(
                f"agentrun: the UntrackedValue {name!r} was lost with the last attempt, and the graph goes "
                "on without it. To keep it, make it an ordinary key of the state",
                file=sys.stderr,
            )
