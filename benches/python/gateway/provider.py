"""A provider of chat completions on loopback. Its answers are written out before a call is timed."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "scripted"
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}

Message = dict[str, Any]


def answer(tokens: int, tool: str | None = None) -> Message:
    """Each word of its text is a token. A call has an id and arguments that no other has."""
    message: Message = {"role": "assistant", "content": " ".join(f"word{n}" for n in range(tokens)) or None}
    if tool:
        function = {"name": tool, "arguments": json.dumps({"path": f"{secrets.token_hex(6)}.py"})}
        message["tool_calls"] = [
            {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
        ]
    return message


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _written(message: Message, streams: bool) -> list[bytes]:
    """The reply as two writes. The first of a stream ends with its first token."""
    reason = "tool_calls" if "tool_calls" in message else "stop"
    common = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": MODEL}
    if not streams:
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        body = json.dumps(
            {**common, "object": "chat.completion", "choices": choices, "usage": _USAGE}
        ).encode()
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        return [head + body, b""]

    def event(**fields: Any) -> bytes:
        return _chunk(
            f"data: {json.dumps({**common, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()
        )

    def delta(finish_reason: str | None = None, **fields: Any) -> bytes:
        return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

    first, *others = message["content"].split(" ")
    rest = [
        *(delta(content=f" {word}") for word in others),
        *(delta(tool_calls=[{"index": 0, **call}]) for call in message.get("tool_calls", [])),
        delta(reason),
        event(choices=[], usage=_USAGE),
        _chunk(b"data: [DONE]\n\n"),
        _chunk(b""),
    ]
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return [head + delta(role="assistant", content=first), b"".join(rest)]


@dataclass(frozen=True)
class Arrival:
    at: float
    """By `time.perf_counter`, when the request's last byte was read."""
    body: memoryview
    """Valid until its connection's next request."""

    def messages(self) -> Any:
        return json.loads(bytes(self.body))["messages"]


class Provider:
    def __init__(self) -> None:
        self.url = ""
        self.calls = 0
        self.last: Arrival | None = None
        self._replies: list[tuple[list[bytes], Callable[[], object]]] = []
        self._changed = threading.Condition()

    def expect(self, message: Message, streams: bool, pause: Callable[[], object] = lambda: None) -> None:
        """Adds the answer to one request. `pause` is called after a stream's first token."""
        self._replies.append((_written(message, streams), pause))

    def await_call(self, number: int, seconds: float) -> Arrival:
        with self._changed:
            if not self._changed.wait_for(lambda: self.calls >= number, seconds) or not self.last:
                raise SystemExit(f"the provider was not called within {seconds} s")
            return self.last

    def take(self, body: memoryview, write: Callable[[bytes], object]) -> None:
        """A request that has no answer waiting is left open, as if the model were thinking."""
        arrival = Arrival(time.perf_counter(), body)
        with self._changed:
            self.calls, self.last = self.calls + 1, arrival
            self._changed.notify_all()
            if not self._replies:
                return
            (first, rest), pause = self._replies.pop(0)
        write(first)
        pause()
        if rest:
            write(rest)


@contextmanager
def provider() -> Iterator[Provider]:
    made = Provider()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        buffer = bytearray()

        def do_POST(self) -> None:
            length = int(self.headers["Content-Length"])
            if length > len(self.buffer):
                self.buffer = bytearray(2 * length)
            body = memoryview(self.buffer)[:length]
            if self.rfile.readinto(body) == length:
                made.take(body, self.connection.sendall)

        def log_message(self, format: str, *args: Any) -> None:
            """Keeps quiet about LiteLLM's request for a list of models, which is refused."""

        def handle(self) -> None:
            with suppress(ConnectionError):  # The benchmark kills its callers.
                super().handle()

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        made.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield made
        finally:
            server.shutdown()
