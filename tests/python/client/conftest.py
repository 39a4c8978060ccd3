import threading
from http.server import ThreadingHTTPServer

import pytest

from .provider import Provider, raised
from .relay import relay  # noqa: F401


@pytest.fixture(scope="module")
def error_of():
    """Gives what a library raises for a reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

        def provoke(library, status, body="", headers=None):
            server.reply = (status, headers or {}, body)
            return raised(library, f"http://127.0.0.1:{server.server_port}", 30)

        yield provoke
        server.shutdown()
