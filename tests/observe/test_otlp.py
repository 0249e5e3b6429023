import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from qq.core.errors import QQError
from qq.observe import otlp
from qq.observe.usage import Usage
from support.observing import NOON, hexed, span, stored


class Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        known = (self.path, self.headers["Content-Type"]) == (
            "/v1/traces",
            "application/x-protobuf",
        )
        self.send_response(200 if known else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receive) as server:
        server.bodies, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_spans_arrive_as_protobuf_with_metadata_only(inside, receiver):
    attributes = {"note": "secret", "task.id": "T-1"} | Usage(3, 4, cost_usd=0.5).attributes()
    call = span("call", 1, 2.5, parent="run", name="chat", status="error", attributes=attributes)
    others = [span(n) for n in range(600)]
    stored(inside, call, *others, replace(call, span_id="not hex"), span("old", -9999, -9998))
    endpoint, since = f"http://{receiver.host}", NOON.isoformat()
    result = inside.qq(
        "observe", "export", "--endpoint", endpoint, "--since", since, "--json"
    ).result
    assert result == {"outcome": "succeeded", "sent": 601, "skipped": 1}
    requests = map(ExportTraceServiceRequest.FromString, receiver.bodies)
    first, *rest = [s for r in requests for s in r.resource_spans[0].scope_spans[0].spans]
    assert (len(rest), first.name, first.status.code) == (600, "chat", 2)
    assert (first.trace_id.hex(), first.parent_span_id.hex()) == (hexed("t", 32), hexed("run"))
    assert first.end_time_unix_nano == int(NOON.timestamp()) * 10**9 + 2_500_000_000
    values = {each.key: each.value for each in first.attributes}
    assert (values["cost.usd"].double_value, values["task.id"].string_value) == (0.5, "T-1")
    assert b"secret" not in b"".join(receiver.bodies)


def test_a_refusal_fails_without_showing_the_key(inside, receiver):
    stored(inside, span("a"))
    done = inside.qq("observe", "export", "--endpoint", f"http://me:hunter2@{receiver.host}/wrong")
    assert done.code == 1
    assert receiver.host in done.err
    assert "hunter2" not in done.err


@pytest.mark.parametrize("endpoint", ["", "no-scheme", "http://", "http://[", "file:///spans"])
def test_an_endpoint_must_be_an_http_url(endpoint):
    with pytest.raises(QQError, match="not an HTTP URL"):
        otlp.export([], endpoint)
