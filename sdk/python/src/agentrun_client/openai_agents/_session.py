"""Lets a run be replayed on a Session, which may or may not have kept what earlier attempts added."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from agents import OpenAIConversationsSession, RunContextWrapper, Session, TResponseInputItem
from agents.memory.session import _call_session_method

from agentrun_client._agents.digests import digest
from agentrun_client._agents.escalation import halt
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Permanent

from ._run import Run, as_json

Wrapper = RunContextWrapper[Any] | None
_ALL_ITEMS = 2**31 - 1


def _digest(items: list[TResponseInputItem]) -> str:
    return digest(json.dumps(items, sort_keys=True, default=lambda it: as_json(it).decode()))


class ReplayedSession:
    """Shows a run the session as it was when the run first began, and adds nothing to it twice."""

    def __init__(self, session: Session, run: Run) -> None:
        if isinstance(session, OpenAIConversationsSession) or hasattr(session, "run_compaction"):
            raise Permanent(
                f"a {type(session).__name__} rewrites its items, so a run cannot be replayed on it. Use a "
                "session that keeps them as they are, or conversation_id"
            )
        self._session, self._run = session, run
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)
        self._opening = asyncio.Lock()
        self._items: list[TResponseInputItem] | None = None
        # What the session holds after those, because an earlier attempt got further.
        self._ahead: list[TResponseInputItem] = []

    async def _open(self, wrapper: Wrapper) -> list[TResponseInputItem]:
        async with self._opening:
            if self._items is None:
                limit = [_ALL_ITEMS] if getattr(self.session_settings, "limit", None) is not None else []
                held = list(await _call_session_method(self._session.get_items, *limit, wrapper=wrapper))

                async def describe() -> list[Any]:
                    return [len(held), _digest(held)]

                count, recorded = await self._run.call.step("session", describe)
                if _digest(held[:count]) != recorded:
                    await self._diverge(f"no longer begins with the {count} items that it had")
                self._items, self._ahead = held[:count], held[count:]
            return self._items

    async def _diverge(self, how: str) -> None:
        await halt(
            Permanent(
                f"the session {self.session_id!r} {how} when {self._run.call.key!r} first ran. Only runs may "
                "change it, one at a time, and after a checkpoint it must outlive the process"
            )
        )

    async def get_items(
        self, limit: int | None = None, *, wrapper: Wrapper = None
    ) -> list[TResponseInputItem]:
        items = await self._open(wrapper)
        limit = getattr(self.session_settings, "limit", None) if limit is None else limit
        return items[:] if limit is None else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Wrapper = None) -> None:
        held, known = await self._open(wrapper), self._ahead[: len(items)]
        # What the SDK saves as a run is torn down would not be saved again by the replay.
        if current().stopped or current().closing:
            return
        if _digest(known) != _digest(items[: len(known)]):
            await self._diverge("holds other items than those that were added")
        del self._ahead[: len(known)]
        if new := items[len(known) :]:
            await _call_session_method(self._session.add_items, new, wrapper=wrapper)
        held += items

    async def pop_item(self, *, wrapper: Wrapper = None) -> TResponseInputItem | None:
        if not (held := await self._open(wrapper)):
            return None
        if self._ahead:
            self._ahead.insert(0, held[-1])
        else:
            await _call_session_method(self._session.pop_item, wrapper=wrapper)
        return held.pop()

    async def clear_session(self, *, wrapper: Wrapper = None) -> None:
        while await self.pop_item(wrapper=wrapper) is not None:
            pass
