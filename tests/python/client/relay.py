"""A relay in front of the real runtime, which makes faults."""

import json
import os
import re
import socket
import socketserver
import threading

import pytest


def refusal(status, code, message=None):
    body = json.dumps({"error": {"code": code, "message": message or f"because {code}"}}).encode()
    return b"HTTP/1.1 %d No\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def read_message(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.readline()):
            return None
        head += line
    return head + stream.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


class Relay(socketserver.StreamRequestHandler):
    """Takes the next of the server's `faults` for each request: a reply, a word, or an event to await."""

    def handle(self):
        self.server.connections += 1
        with socket.create_connection(self.server.runtime, 60) as runtime, runtime.makefile("rb") as replies:
            while request := read_message(self.rfile):
                self.server.requests.append(request)
                fault = self.server.faults.pop(0) if self.server.faults else None
                if isinstance(fault, bytes):
                    self.wfile.write(fault)
                    continue
                if isinstance(fault, threading.Event):
                    fault.wait(60)
                runtime.sendall(request)
                reply = read_message(replies)
                if fault == "cut":
                    self.wfile.write(reply[:-1])
                    return
                if fault != "silence":
                    self.wfile.write(reply)


@pytest.fixture
def relay(live, monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server, monkeypatch.context() as patch:
        server.daemon_threads, server.block_on_close = True, False
        server.runtime = ("127.0.0.1", int(os.environ["AGENTRUN_URL"].rpartition(":")[2]))
        server.faults, server.requests, server.connections = [], [], 0
        patch.setenv("AGENTRUN_URL", f"http://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
