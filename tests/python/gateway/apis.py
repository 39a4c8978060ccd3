"""The providers' side of each API: reads a request as strictly as they do, and writes an answer.

A conversation is a list of moves, the same in every API: ("user", text), ("said", text),
("calls", [(name, arguments)]) and ("results", [text]).
"""

import hashlib
import json
import secrets

CACHED, OUTPUT = 20, 7


class Invalid(Exception):
    pass


def require(holds, complaint):
    if not holds:
        raise Invalid(complaint)


def new_id(prefix):
    return prefix + secrets.token_hex(8)


def sign(thought):
    return hashlib.sha256(thought.encode()).hexdigest()


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def pieces(text):
    return [text[at : at + 6] for at in range(0, len(text), 6)]


class Moves(list):
    """Builds a conversation, and insists that each call has one result before anything else is said."""

    def __init__(self):
        super().__init__()
        self.open, self.results = [], {}

    def close(self):
        require(set(self.open) == set(self.results), f"the calls {self.open} need results")
        if self.open:
            self.append(("results", [self.results[call] for call in self.open]))
        self.open, self.results = [], {}
        return self

    def say(self, speaker, text):
        self.close()
        if text:
            self.append((speaker, text))

    def call(self, call_id, name, arguments):
        if self.results:
            self.close()
        if not self.open:
            self.append(("calls", []))
        self[-1][1].append((name, arguments))
        self.open.append(call_id)

    def result(self, call_id, content):
        require(call_id in self.open and call_id not in self.results, f"no call awaits the result {call_id}")
        self.results[call_id] = text_of(content)


def arguments_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Chat:
    def read(self, body):
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        moves = Moves()
        for message in body["messages"]:
            if message["role"] == "tool":
                moves.result(message["tool_call_id"], message["content"])
            elif message["role"] not in ("system", "developer"):
                moves.say("user" if message["role"] == "user" else "said", text_of(message.get("content")))
                for call in message.get("tool_calls") or ():
                    moves.call(
                        call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])
                    )
        return moves.close()

    def answer(self, body, say, tokens):
        calls = [
            {
                "id": say.call_id or new_id("call_"),
                "type": "function",
                "function": {"name": name, "arguments": arguments_text(arguments)},
            }
            for name, arguments in say.calls
        ]
        message = {"role": "assistant", "content": say.text, **({"tool_calls": calls} if calls else {})}
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": OUTPUT,
            "total_tokens": tokens + OUTPUT,
            "prompt_tokens_details": {"cached_tokens": CACHED},
        }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        choice |= say.choice
        envelope = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
        }
        return {**envelope, "choices": [choice], "usage": usage}

    def events(self, body, answer):
        [choice] = answer["choices"]
        envelope = {**answer, "object": "chat.completion.chunk", "usage": None}
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"content": piece} for piece in pieces(choice["message"]["content"])]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append(
                {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
            )
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        for delta in deltas:
            yield {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if body.get("stream_options", {}).get("include_usage"):
            yield {**envelope, "choices": [], "usage": answer["usage"]}
        yield "[DONE]"


class Messages:
    def read(self, body):
        require("max_tokens" in body, "max_tokens is required")
        require(json.dumps(body).count('"cache_control": {"') <= 4, "at most 4 blocks may have cache_control")
        moves = Moves()
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            for block in blocks:
                if block["type"] == "tool_result":
                    moves.result(block["tool_use_id"], block.get("content"))
                require(
                    block["type"] != "thinking" or block["signature"] == sign(block["thinking"]),
                    "bad signature",
                )
            if message["role"] != "system":
                moves.say("user" if message["role"] == "user" else "said", text_of(blocks))
            for block in blocks:
                if block["type"] == "tool_use":
                    moves.call(block["id"], block["name"], block["input"])
        return moves.close()

    def answer(self, body, say, tokens):
        thought = f"Thinking, at {tokens} tokens."
        content = [{"type": "thinking", "thinking": thought, "signature": sign(thought)}]
        content += [{"type": "text", "text": say.text}] if say.text else []
        content += [
            {"type": "tool_use", "id": say.call_id or new_id("toolu_"), "name": name, "input": arguments}
            for name, arguments in say.calls
        ]
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if say.calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": tokens - CACHED,
                "cache_read_input_tokens": CACHED,
                "cache_creation_input_tokens": 0,
                "output_tokens": OUTPUT,
            },
        }

    def events(self, _, answer):
        usage = {**answer["usage"], "output_tokens": 1}
        yield {
            "type": "message_start",
            "message": {**answer, "content": [], "stop_reason": None, "usage": usage},
        }
        yield {"type": "ping"}
        for index, block in enumerate(answer["content"]):
            if block["type"] == "tool_use":
                empty = {**block, "input": {}}
                parts = pieces(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in parts]
            else:
                kind = block["type"]
                empty = dict.fromkeys(block, "") | {"type": kind}
                deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
                deltas += (
                    [{"type": "signature_delta", "signature": block["signature"]}]
                    if kind == "thinking"
                    else []
                )
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT}}
        yield {"type": "message_stop"}


class Responses:
    def __init__(self):
        self.stored = {}

    def items_of(self, body):
        earlier, given = body.get("previous_response_id"), body["input"]
        require(earlier is None or earlier in self.stored, f"there is no response {earlier}")
        items = [
            *self.stored.get(earlier, ()),
            *([{"role": "user", "content": given}] if isinstance(given, str) else given),
        ]
        references = [item["id"] for item in items if item.get("type") == "item_reference"]
        require(all(reference in self.stored for reference in references), "an item is not stored")
        return [self.stored[item["id"]] if item.get("type") == "item_reference" else item for item in items]

    def read(self, body):
        moves = Moves()
        for item in self.items_of(body):
            kind = item.get("type", "message")
            if kind == "function_call":
                moves.call(item["call_id"], item["name"], json.loads(item["arguments"]))
            elif kind == "function_call_output":
                moves.result(item["call_id"], item["output"])
            elif kind == "reasoning":
                require(
                    item.get("encrypted_content") in (None, sign(item.get("id") or "")) or "id" not in item,
                    "bad reasoning",
                )
            elif kind == "message" and item["role"] not in ("system", "developer"):
                moves.say("user" if item["role"] == "user" else "said", text_of(item["content"]))
        return moves.close()

    def answer(self, body, say, tokens):
        thought = new_id("rs_")
        summary = [{"type": "summary_text", "text": "Thinking."}]
        output = [
            {"type": "reasoning", "id": thought, "summary": summary, "encrypted_content": sign(thought)}
        ]
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": new_id("msg_"),
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            )
        output += [
            {
                "type": "function_call",
                "id": new_id("fc_"),
                "call_id": say.call_id or new_id("call_"),
                "name": name,
                "arguments": arguments_text(arguments),
                "status": "completed",
            }
            for name, arguments in say.calls
        ]
        answer = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": tokens,
                "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
                "output_tokens": OUTPUT,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": tokens + OUTPUT,
            },
        }
        self.stored |= {answer["id"]: self.items_of(body) + output} | {item["id"]: item for item in output}
        return answer

    def events(self, _, answer):
        events = [("created", {"response": {**answer, "status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(answer["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {
                name: type(value)() if name in ("content", "arguments") else value
                for name, value in item.items()
            }
            events.append(("output_item.added", {"output_index": index, "item": empty}))
            for part in item.get("content", ()):
                place |= {"content_index": 0, "logprobs": []}
                events.append(("content_part.added", {**place, "part": {**part, "text": ""}}))
                events += [("output_text.delta", {**place, "delta": piece}) for piece in pieces(part["text"])]
                events += [
                    ("output_text.done", {**place, "text": part["text"]}),
                    ("content_part.done", {**place, "part": part}),
                ]
            if "arguments" in item:
                events += [
                    ("function_call_arguments.delta", {**place, "delta": it})
                    for it in pieces(item["arguments"])
                ]
                events.append(
                    (
                        "function_call_arguments.done",
                        {**place, "name": item["name"], "arguments": item["arguments"]},
                    )
                )
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append(("completed", {"response": answer}))
        return [
            {"type": f"response.{kind}", "sequence_number": at, **fields}
            for at, (kind, fields) in enumerate(events)
        ]


class Embeddings:
    def read(self, body):
        return [("user", str(body["input"]))]

    def answer(self, body, _, tokens):
        data = [{"object": "embedding", "index": 0, "embedding": [0.1, 0.30000000000000004]}]
        return {
            "object": "list",
            "data": data,
            "model": body["model"],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
