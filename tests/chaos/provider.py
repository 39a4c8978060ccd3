"""A payment provider and witness that knows only what agents send it. agents/ has the other end."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .ledger import EFFECT_TIMEOUT, Ledger, Note, only

LAST_WORDS = ("completed", "concluded")
TOLD = (
    "started",
    "resumed",
    "ran",
    "acked",
    "saving",
    "saved",
    "found",
    "left",
    "spawned",
    "joined",
    *LAST_WORDS,
)


class Provider:
    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.ledger, self.clock = ledger, clock
        # A ticket is checked and its charge booked under it, so no look at the books falls between.
        self._lock = threading.RLock()
        self._by_run: dict[str, list[Note]] = defaultdict(list)
        self._told: set[tuple[str, int, str, str, str]] = set()
        self._receipts: dict[str, str] = {}
        self._agents: dict[str, tuple[str, Note]] = {}

    def note(self, run: str, attempt: int, what: str, key: str, value: str) -> None:
        with self._lock:
            note = Note(len(self.ledger.notes), self.clock(), run, attempt, what, key, value)
            self.ledger.notes.append(note)
            self._by_run[run].append(note)
            node, last = self._agents.get(run, ("", note))
            if attempt >= max(last.attempt, 1):
                self._agents[run] = (key if what == "started" else node, note)

    def receipt(self, run: str, key: str) -> str:
        with self._lock:
            return next((charge.value for charge in only(self._by_run[run], "charged", key=key)), "")

    def answer(self, run: str, attempt: int, what: str, key: str, value: str, idempotency_key: str) -> str:
        with self._lock:
            if what == "open":
                ticket = str(len(self.ledger.notes))
                self.note(run, attempt, "opened", key, ticket)
                return ticket
            if what == "pay":
                booked, reply = self._pay(key, value, idempotency_key)
                self.note(run, attempt, booked, key, value)
                return reply
            if what == "probe":
                self.note(run, attempt, "probed", key, receipt := self.receipt(run, key))
                return receipt
            if what not in TOLD:
                raise ValueError(f"no such request: {what}")
            # An agent sends a note again until it has the reply.
            if (told := (run, attempt, what, key, value)) not in self._told:
                self._told.add(told)
                self.note(*told)
            return ""

    def _pay(self, key: str, ticket: str, idempotency_key: str) -> tuple[str, str]:
        """Never looks whether the order is paid: that would hide a double payment."""
        if key != "pay-idempotent":
            expired = self.clock() >= self.ledger.notes[int(ticket)].at + EFFECT_TIMEOUT
            return ("refused", "expired") if expired else ("charged", ticket)
        if idempotency_key and idempotency_key in self._receipts:
            return "repeated", self._receipts[idempotency_key]
        self._receipts[idempotency_key] = ticket
        return "charged", ticket

    def newest_attempts(self) -> dict[str, int]:
        with self._lock:
            return {run: last.attempt for run, (_, last) in self._agents.items()}

    def agents(self) -> dict[str, tuple[str, Note]]:
        """The node and the last note of each run's newest agent, unless it has said that it is done."""
        with self._lock:
            return {run: agent for run, agent in self._agents.items() if agent[1].what not in LAST_WORDS}


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serving(provider: Provider, host: str, namespace: str) -> Iterator[str]:
    """Gives the URL under which it serves /RUN/ATTEMPT/WHAT/KEY/VALUE."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 60

        def do_GET(self) -> None:
            try:
                _, caller, run, attempt, what, key, value = self.path.split("/")
                # A port can pass to a new session while the agents of an earlier one still call it.
                if caller != namespace or run not in provider.ledger.orders:
                    raise ValueError("no such run")
                idempotency_key = self.headers.get("Idempotency-Key", "")
                code, body = 200, provider.answer(run, int(attempt), what, key, value, idempotency_key)
            except (ValueError, IndexError) as error:
                code, body = 400, str(error)
            with contextlib.suppress(OSError):  # The agent may be gone.
                self.send_response(code)
                self.send_header("Content-Length", str(len(body.encode())))
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with Server((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}/{namespace}"
        finally:
            server.shutdown()
