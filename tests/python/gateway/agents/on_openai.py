"""Loops on the openai SDK. The argument is chat, responses or linked, and may end with -stream."""

import json
import sys

from openai import OpenAI
from service import PROMPT, SCHEMA, SYSTEM, TOOLS, use

client, (style, _, streams) = OpenAI(), sys.argv[1].partition("-")


def chat():
    tools = [
        {"type": "function", "function": {"name": tool.__name__, "parameters": SCHEMA}} for tool in TOOLS
    ]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
    while True:
        if streams:
            with client.chat.completions.stream(model="m", messages=messages, tools=tools) as stream:
                answer = stream.get_final_completion().choices[0].message
        else:
            answer = (
                client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
            )
        if not answer.tool_calls:
            return answer.content
        messages.append(answer)
        for call in answer.tool_calls:
            result = use(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses():
    tools = [{"type": "function", "name": tool.__name__, "parameters": SCHEMA} for tool in TOOLS]
    request = {"model": "m", "instructions": SYSTEM, "tools": tools, "input": PROMPT}
    history = [{"role": "user", "content": PROMPT}]
    while True:
        if streams:
            with client.responses.stream(**request) as stream:
                answer = stream.get_final_response()
        else:
            answer = client.responses.create(**request)
        results = [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": use(item.name, json.loads(item.arguments)),
            }
            for item in answer.output
            if item.type == "function_call"
        ]
        if not results:
            return answer.output_text
        history += [*answer.output, *results]
        request |= (
            {"previous_response_id": answer.id, "input": results} if style == "linked" else {"input": history}
        )


print(chat() if style == "chat" else responses())
