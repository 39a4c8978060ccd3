"""The agent's side. It has no SDK, whose own time would hide what is measured."""

import json
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

from .provider import MODEL, Message

PATIENCE_SECONDS = 120
KEY = f"sk-{secrets.token_hex(24)}"
READ, PAY = "read", "pay"
_PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise SystemExit(complaint)


class Conversation:
    """Keeps its request as bytes, so that a turn costs the client the same at any length."""

    def __init__(self, prompt: str, streams: bool = False) -> None:
        self.streams = streams
        self.messages: list[Message] = [{"role": "user", "content": prompt}]
        tools = [
            {"type": "function", "function": {"name": it, "parameters": _PARAMETERS}} for it in (READ, PAY)
        ]
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if streams else {}
        request = {"model": MODEL, "tools": tools, **streaming, "messages": self.messages}
        self._unclosed = bytearray(json.dumps(request).encode().removesuffix(b"]}"))

    def add_turn(self, answer: Message, result: str) -> None:
        for message in (
            answer,
            {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"], "content": result},
        ):
            self.messages.append(message)
            self._unclosed += b"," + json.dumps(message).encode()

    def request(self) -> list[bytes | bytearray]:
        """Only a long one is sent in two writes, which saves a copy."""
        return [self._unclosed, b"]}"] if len(self._unclosed) > 1 << 18 else [bytes(self._unclosed) + b"]}"]


@dataclass(frozen=True)
class Timing:
    first_token: float
    whole: float


class Client:
    """One connection, which is kept open."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        require(parts.hostname == "127.0.0.1", f"{url} is not on loopback")
        self._path = parts.path
        self._connection = HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def _send(
        self, method: str, target: str, body: Sequence[bytes | bytearray], headers: dict[str, str]
    ) -> None:
        self._connection.request(
            method, target, body, {**headers, "Content-Length": str(sum(map(len, body)))}
        )

    def _reply(self) -> HTTPResponse:
        reply = self._connection.getresponse()
        if reply.status != 200:
            raise SystemExit(f"port {self._connection.port} answered {reply.status}: {reply.read()[:1000]!r}")
        return reply

    def put(self, signed_url: str, body: bytes) -> float:
        """The time of a conditional PUT to S3."""
        parts = urlsplit(signed_url)
        start = time.perf_counter()
        self._send("PUT", f"{parts.path}?{parts.query}", [body], {"If-None-Match": "*"})
        self._reply().read()
        return time.perf_counter() - start

    def send(self, conversation: Conversation) -> None:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
        self._send("POST", f"{self._path}/chat/completions", conversation.request(), headers)

    def call(
        self,
        conversation: Conversation,
        expected: Message,
        at_first_token: Callable[[], object] = lambda: None,
    ) -> Timing:
        """Fails unless the answer has the text and the tool calls of `expected`."""
        start = time.perf_counter()
        self.send(conversation)
        reply, lines = self._reply(), []
        while conversation.streams and (line := reply.readline()):
            lines.append(line)
            if b"word0" in line:
                break
        first_token = time.perf_counter() - start
        at_first_token()
        rest = reply.read()
        whole = time.perf_counter() - start

        if conversation.streams:
            *events, end = (it[5:].strip() for it in [*lines, *rest.splitlines()] if it.startswith(b"data:"))
            require(end == b"[DONE]", f"a stream ended with {end!r}")
            parts = [choice["delta"] for event in events for choice in json.loads(event)["choices"]]
        else:
            parts = [json.loads(rest)["choices"][0]["message"]]
        require(_gist(parts) == _gist([expected]), f"the answer {expected} arrived as {parts}")
        return Timing(first_token, whole)


def _gist(parts: list[Message]) -> tuple[str, str]:
    calls = [call["function"] for part in parts for call in part.get("tool_calls") or []]
    return "".join(it.get("content") or "" for it in parts), "".join(
        it.get("arguments") or "" for it in calls
    )
