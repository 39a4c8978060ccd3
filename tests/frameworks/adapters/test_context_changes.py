import asyncio
import threading
from dataclasses import dataclass, field

from adapters.forked import attempt, crash_in
from adapters.kits import KITS
from agents import Runner
from gateway.world import NOTE, in_turn
from pydantic import BaseModel
from support.local import wait_until


class Cart:
    def __init__(self):
        self.items = []


class Customer(BaseModel):
    name: str = ""


@dataclass
class Desk:
    notes: list = field(default_factory=list)
    seen: set = field(default_factory=set)
    cart: Cart = field(default_factory=Cart)
    customers: dict = field(default_factory=lambda: {7: Customer(), 8: Customer()})
    current: Customer | None = None
    count: int = 0
    client: object = None
    is_paid: bool = False
    api_key: str = ""


def notes(*texts):
    return [("note", {"text": text}) for text in texts]


def test_a_replay_repeats_what_tools_did_to_the_context(kit, run, world):
    def note(ctx: kit.Context, text: str) -> str:
        desk = kit.data(ctx)
        desk.notes.append(text)
        desk.seen.add(text)
        desk.cart.items.insert(0, text)
        desk.customers.pop(8, None)
        desk.current = desk.customers[7]
        desk.current.name += text
        desk.count += 1
        return str(desk.count)

    async def main():
        desk = Desk()
        output = await kit.run(kit.agent([note]), context=desk)
        assert desk.current is desk.customers[7]
        return [
            output,
            desk.notes,
            sorted(desk.seen),
            desk.cart.items,
            list(desk.customers),
            desk.current.name,
        ]

    world.script = in_turn(notes("a"), notes("b"), notes("c"))
    run.kill_at("model", 3)
    assert run.go(main).outputs == ["1 | 2 | 3", list("abc"), list("abc"), list("cba"), [7], "abc"]


def test_the_changes_of_parallel_tools_are_repeated_once(kit, run, world):
    async def main():
        together = threading.Barrier(3)

        def note(ctx: kit.Context, text: str) -> str:
            kit.data(ctx)["notes"].append(text)
            together.wait()
            return text

        await kit.run(kit.agent([note]), context=(desk := {"notes": []}))
        return sorted(desk["notes"])

    world.script = in_turn(notes(*"abc"))
    run.kill_at("model", 2)
    assert run.go(main).outputs == list("abc")


def losing_a_change(kit, run, converse):
    """An agent that dies between two parallel tools. `converse` is given the tool and the context."""

    def quick_is_recorded():
        return run.status().get("step", "").endswith("/tool/note/1")

    async def main():
        began = asyncio.Event()

        async def note(ctx: kit.Context, text: str) -> str:
            if text == "quick":
                await began.wait()
                kit.data(ctx).count += 1
                return text
            began.set()
            if attempt() == 1:
                await asyncio.to_thread(wait_until, quick_is_recorded)
            crash_in(1)
            return text

        return await converse(note, Desk())

    return main


def test_a_lost_change_escalates_a_stream_that_ends_on_a_tool(run, world):
    kit = KITS["openai-agents"]

    async def converse(note, desk):
        result = Runner.run_streamed(
            kit.agent([note], tool_use_behavior="stop_on_first_tool"), "go", context=desk
        )
        return [event.type async for event in result.stream_events()]

    world.script = in_turn(notes("quick", "slow"))
    assert "ran beside another tool" in run.escalates(losing_a_change(kit, run, converse))


def test_a_change_that_was_lost_among_parallel_tools_escalates(kit, run, world):
    main = losing_a_change(kit, run, lambda note, desk: kit.run(kit.agent([note]), context=desk))
    world.script = in_turn(notes("quick", "slow"))
    assert "ran beside another tool" in run.escalates(main)
    run.decide("retry")
    assert run.go(main).outputs == "quick | slow"


def test_a_lazy_client_is_made_again_and_the_flag_beside_it_is_kept(kit, run, world):
    def note(ctx: kit.Context, text: str) -> str:
        desk = kit.data(ctx)
        if desk.client is None:
            desk.client = threading.Lock()
        was_paid, desk.is_paid = desk.is_paid, True
        return f"{desk.client.locked()} {was_paid}"

    world.script = in_turn([NOTE], [NOTE])
    run.kill_at("model", 2)
    assert run.go(lambda: kit.run(kit.agent([note]), context=Desk())).outputs == "False False | False True"


def test_a_credential_or_a_client_behind_a_flag_is_not_stored_and_escalates_once(kit, run, world):
    def note(ctx: kit.Context, text: str) -> str:
        desk = kit.data(ctx)
        if desk.is_paid:
            return "paid before"
        desk.client, desk.is_paid, desk.api_key = threading.Lock(), True, "hunter2"
        return "paid"

    def main():
        return kit.run(kit.agent([note]), context=Desk())

    world.script = in_turn([NOTE], [NOTE])
    run.kill_at("model", 2)
    assert "its change to context.client, context.api_key," in run.escalates(main)
    run.decide("retry")
    assert run.go(main).outputs == "paid | paid before"


def test_data_that_is_named_somewhat_like_a_credential_is_kept(kit, run, world):
    changes = {
        "refunded": True,
        "receipt_token": "rt_1",
        "page_token": "2",
        "password_verified": True,
        "token": 3,
    }

    def note(ctx: kit.Context, text: str) -> str:
        kit.data(ctx).update(changes)
        return text

    async def main():
        await kit.run(kit.agent([note]), context=(desk := {"page_token": "1"}))
        return desk

    world.script = in_turn([NOTE])
    run.kill_at("model", 2)
    assert run.go(main).outputs == changes


def test_unstorable_data_in_the_context_escalates_on_a_replay(kit, run, world):
    def note(ctx: kit.Context, text: str) -> str:
        kit.data(ctx).notes.append(Cart())
        return text

    world.script = in_turn([NOTE])
    run.kill_at("model", 2)
    message = run.escalates(lambda: kit.run(kit.agent([note]), context=Desk()))
    assert "cannot repeat its change to context.notes" in message
