"""A provider on loopback that gives any reply, so that real libraries raise their errors."""

import json
from http.server import BaseHTTPRequestHandler

import pytest


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.reply
        self.send_response(status)
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def raised(library, url, timeout):
    try:
        library(url, timeout)
    except Exception as error:
        return error
    pytest.fail("the library raised nothing")
