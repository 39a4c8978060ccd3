"""An OTLP endpoint that keeps what it gets, decoded with OpenTelemetry's own message classes."""

import contextlib
import gzip
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    # In seconds since the epoch.
    start: float
    end: float
    attributes: dict
    # The status's message, or None unless it has failed.
    error: str | None


@dataclass
class Export:
    path: str
    headers: dict
    body: bytes


def outline(spans):
    """The path from the root to each span, sorted. The spans must make one whole trace."""
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans), f"an id is used twice: {sorted(span.name for span in spans)}"
    assert len({span.trace for span in spans}) == 1

    def path(span):
        assert not span.parent or span.parent in by_id, f"the parent of {span.name} is missing"
        return f"{path(by_id[span.parent])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


def named(spans, name):
    [span] = [span for span in spans if span.name == name]
    return span


def _value(value):
    kind = value.WhichOneof("value")
    return list(map(_value, value.array_value.values)) if kind == "array_value" else getattr(value, kind)


def _attributes(holder):
    return {attribute.key: _value(attribute.value) for attribute in holder.attributes}


def _span(sent, resource):
    ids = (sent.trace_id.hex(), sent.span_id.hex(), sent.parent_span_id.hex())
    times = (sent.start_time_unix_nano / 1e9, sent.end_time_unix_nano / 1e9)
    kind = trace_pb2.Span.SpanKind.Name(sent.kind).removeprefix("SPAN_KIND_")
    error = sent.status.message if sent.status.code == trace_pb2.Status.STATUS_CODE_ERROR else None
    return Span(sent.name, *ids, *times, _attributes(resource) | _attributes(sent) | {"kind": kind}, error)


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exports = []
        self.status = 200
        # While this is clear, requests get no reply.
        self.answers = threading.Event()
        self.answers.set()

    @property
    def spans(self):
        """Each one's attributes include those of its resource, and its `kind`."""
        requests = [ExportTraceServiceRequest.FromString(export.body) for export in self.exports]
        groups = [group for request in requests for group in request.resource_spans]
        return [_span(span, it.resource) for it in groups for scope in it.scope_spans for span in scope.spans]

    def has_seen(self, text):
        return any(text.encode() in export.body for export in self.exports)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers["content-length"]))
        body = gzip.decompress(body) if headers.get("content-encoding") == "gzip" else body
        self.server.exports.append(Export(self.path, headers, body))
        self.server.answers.wait()
        with contextlib.suppress(OSError):  # The sender may have given up.
            self.send_response(self.server.status)
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", "0")
            self.end_headers()


@contextlib.contextmanager
def collecting():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.answers.set()
            collector.shutdown()
