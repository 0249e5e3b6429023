"""A provider on loopback that records each request, and gives a short reply in any protocol."""

import json
import struct
import threading
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Asked:
    target: str
    headers: dict
    body: bytes


class Provider(ThreadingHTTPServer):
    """`answer(asked)` returns a status, headers, and the chunks of a body."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.origin = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        asked = Asked(
            self.path, {name.lower(): value for name, value in self.headers.items()}, body
        )
        self.server.requests.append(asked)
        status, headers, chunks = self.server.answer(asked)
        self.send_response(status)
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in chunks:
            if chunk is None:  # the connection drops
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def events(*payloads):
    chunks = []
    for payload in payloads:
        name = f"event: {payload['type']}\n" if "type" in payload else ""
        chunks.append(f"{name}data: {json.dumps(payload)}\n\n".encode())
    return 200, {"Content-Type": "text/event-stream"}, chunks


def _aws_frame(kind, payload):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b""
    for name, value in named.items():
        headers += (
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def reply(api):
    """A reply for which 700 fresh tokens and 300 cached ones were read, and 50 written."""
    if api in ("openai-completions", "mistral-conversations"):
        usage = {
            "prompt_tokens": 1000,
            "completion_tokens": 50,
            "prompt_tokens_details": {"cached_tokens": 300},
        }
        choice = {
            "index": 0,
            "delta": {"role": "assistant", "content": "Hi"},
            "finish_reason": "stop",
        }
        return events({"id": "1", "choices": [choice], "usage": usage})
    if api.endswith("responses"):
        usage = {
            "input_tokens": 1000,
            "output_tokens": 50,
            "input_tokens_details": {"cached_tokens": 300},
        }
        created = {"type": "response.created", "response": {"id": "1", "usage": None}}
        response = {"id": "1", "status": "completed", "output": [], "usage": usage}
        return events(created, {"type": "response.completed", "response": response})
    if api == "anthropic-messages":
        usage = {"input_tokens": 700, "output_tokens": 1, "cache_read_input_tokens": 300}
        start = {"type": "message_start", "message": {"id": "1", "content": [], "usage": usage}}
        end = {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 50},
        }
        return events(start, end, {"type": "message_stop"})
    if api in ("google-generative-ai", "google-vertex"):
        usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 300}
        usage |= {"candidatesTokenCount": 20, "thoughtsTokenCount": 30}
        candidate = {
            "content": {"role": "model", "parts": [{"text": "Hi"}]},
            "finishReason": "STOP",
        }
        return events({"candidates": [candidate], "usageMetadata": usage})
    if api == "google-interactions":
        usage = {"total_input_tokens": 1000, "total_cached_tokens": 300}
        usage |= {"total_output_tokens": 20, "total_thought_tokens": 30}
        interaction = {"id": "1", "status": "completed", "usage": usage}
        return events({"event_type": "interaction.completed", "interaction": interaction})
    if api == "pi-messages":
        usage = {
            "input": 700,
            "output": 50,
            "cacheRead": 300,
            "cacheWrite": 0,
            "cost": {"total": 0.25},
        }
        return events({"type": "start"}, {"type": "done", "reason": "stop", "usage": usage})
    assert api == "bedrock-converse-stream", api
    usage = {"inputTokens": 700, "outputTokens": 50, "cacheReadInputTokens": 300}
    frames = [
        _aws_frame("messageStart", {"role": "assistant"}),
        _aws_frame("messageStop", {"stopReason": "end_turn"}),
        _aws_frame("metadata", {"usage": usage}),
    ]
    return 200, {"Content-Type": "application/vnd.amazon.eventstream"}, frames
