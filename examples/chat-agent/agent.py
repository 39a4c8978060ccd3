"""A chat that lasts for days. It has a pod only while somebody is talking to it."""

from dataclasses import dataclass, field

import model

import agentrun_client as agentrun

INSTRUCTIONS = {"role": "system", "content": "You are a helpful assistant. Answer briefly."}
# How many turns the model is shown. The state holds no more, so a turn costs the same on the tenth day as on
# the first. The journal still has every message and reply.
REMEMBERED_TURNS = 20


@dataclass
class Chat:
    # The inbox counts the messages, so it is saved together with what they have changed.
    inbox: agentrun.Inbox
    history: list[dict[str, str]] = field(default_factory=list)


# The number settles what the history is, so that is not recorded again with each turn.
@agentrun.step("answer/{number}", ignore=["history"])
def answer(number: int, history: list[dict[str, str]]) -> str:
    return model.complete([INSTRUCTIONS, *history])


def main() -> dict[str, int]:
    chat = agentrun.state(Chat(agentrun.Inbox("chat", "Hello. Send /bye to end the chat.")))
    for message in chat.inbox:
        if message.value == "/bye":
            break
        if isinstance(message.value, str):
            asked = [*chat.history, {"role": "user", "content": message.value}]
            reply = answer(message.number, asked)
            chat.history = [*asked, {"role": "assistant", "content": reply}][-2 * REMEMBERED_TURNS :]
        else:
            reply = "Please send text."
        chat.inbox.reply(reply)
        agentrun.checkpoint("turn", chat)
    return {"turns": chat.inbox.handled}


if __name__ == "__main__":
    agentrun.run(main)
