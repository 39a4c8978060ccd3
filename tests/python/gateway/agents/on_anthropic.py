"""A loop on the anthropic SDK that moves its cache marks along. The argument is plain or stream."""

import copy
import sys

from anthropic import Anthropic
from service import PROMPT, SCHEMA, SYSTEM, TOOLS, use

MARK = {"cache_control": {"type": "ephemeral"}}

client = Anthropic()
tools = [{"name": tool.__name__, "input_schema": SCHEMA} for tool in TOOLS]
messages = [{"role": "user", "content": [{"type": "text", "text": PROMPT}]}]
while True:
    marked = copy.deepcopy(messages)
    for message in [message for message in marked if message["role"] == "user"][-3:]:
        message["content"][-1] |= MARK
    system = [{"type": "text", "text": SYSTEM, **MARK}]
    request = {"model": "m", "max_tokens": 99, "system": system, "tools": tools, "messages": marked}
    if sys.argv[1] == "stream":
        with client.messages.stream(**request) as stream:
            answer = stream.get_final_message()
    else:
        answer = client.messages.create(**request)
    if answer.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": use(block.name, block.input)}
        for block in answer.content
        if block.type == "tool_use"
    ]
    messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]
print(answer.content[-1].text)
