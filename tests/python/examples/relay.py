"""HTTP servers that stand between an agent and whatever it calls."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOP_BY_HOP = {"connection", "content-length", "host", "transfer-encoding", "date", "server"}


class Call:
    def __init__(self, method, path, headers, body):
        self.method, self.path, self.headers, self.body = method, path, headers, body

    def __str__(self):
        return f"{self.method} {self.path}"

    def send(self, url):
        """Sends the call on, and gives a function that waits for the status, headers and body."""
        target = urlsplit(url)
        connection = http.client.HTTPConnection(target.netloc, timeout=60)
        connection.request(self.method, target.path + self.path, self.body or None, self.headers)

        def reply():
            with contextlib.closing(connection):
                response = connection.getresponse()
                return response.status, end_to_end(response.headers), response.read()

        return reply

    def forward(self, url):
        return self.send(url)()


def end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_BY_HOP}


@contextlib.contextmanager
def serving(respond, host="127.0.0.1"):
    """Gives the URL of a server. `respond(call)` gives a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with contextlib.suppress(ConnectionError):  # Agents get killed.
                super().handle()

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = respond(Call(self.command, self.path, end_to_end(self.headers), body))
            if reply is None:
                self.close_connection = True
                return
            status, headers, content = reply
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
