"""The relay's HTTP: h11 towards the agent, httpx towards the provider, a thread to a connection."""

import json
import os
import socket
import ssl
import threading
from contextlib import closing, suppress

import h11
import httpx
import truststore

from qq.core.errors import QQError
from qq.core.files import MB
from qq.models import providers
from qq.models.relay import Call, Headers, Refusal, Relay
from qq.sandbox.proxy import upstream_proxy

LARGEST_REQUEST = 128 * MB
_TIMEOUTS = httpx.Timeout(3600, connect=20).as_dict()  # the agent has its own, shorter one
_ONE_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade")
_NOT_SENT = (*_ONE_HOP, b"host", b"accept-encoding", b"expect", b"te", b"proxy-connection")
_NOT_RETURNED = (*_ONE_HOP, b"content-encoding", b"set-cookie")


def serve(relay: Relay) -> None:
    """Answers at the relay's port until it is closed."""
    with _transport(httpx.URL(relay.upstream).host) as provider:
        relay.listener.settimeout(0.2)
        while not relay.closed.is_set():
            with suppress(TimeoutError, ConnectionError):
                peer, _ = relay.listener.accept()
                connection = _Connection(peer, relay, provider)
                threading.Thread(target=connection.serve, daemon=True).start()


def _transport(host: str) -> httpx.HTTPTransport:
    """A bare transport follows no redirect, keeps no cookie and adds no header."""
    certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if extra := os.environ.get("NODE_EXTRA_CA_CERTS"):  # where Pi finds a company's own
        with suppress(FileNotFoundError):
            certificates.load_verify_locations(extra)
    proxy = upstream_proxy(host)
    if proxy and "//" not in proxy:
        proxy = f"http://{proxy}"
    try:
        return httpx.HTTPTransport(verify=certificates, proxy=proxy)
    except (ValueError, httpx.InvalidURL):  # not quoted back: it may hold a password
        raise ValueError("the proxy's address cannot be used") from None


class _Connection:
    """An agent's connection to the relay."""

    def __init__(self, peer: socket.socket, relay: Relay, provider: httpx.HTTPTransport) -> None:
        self.peer = peer
        self.relay = relay
        self.provider = provider
        self.http = h11.Connection(h11.SERVER)

    def serve(self) -> None:
        # A reply that breaks off is passed on as that: the connection closes in mid-body.
        with self.peer, suppress(OSError, h11.ProtocolError, httpx.HTTPError):
            self.peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while isinstance(request := self._receive(), h11.Request):
                self._answer(request)
                self.http.start_next_cycle()

    def _receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.peer.recv(1 << 18))
        return event

    def _answer(self, request: h11.Request) -> None:
        body = bytearray()
        while isinstance(part := self._receive(), h11.Data):
            body += part.data
            if len(body) > LARGEST_REQUEST:
                self._refuse(413, f"qq's relay takes up to {LARGEST_REQUEST // MB} MB a request.")
                return
        path = self.relay.inference_path(request.method.decode(), request.target.decode())
        if not path:
            self._refuse(404, "qq's relay serves model calls and nothing else.")
        elif not self.relay.holds_placeholder(list(request.headers)):
            self._refuse(401, "qq's relay takes only this turn's placeholder.")
        elif call := self.relay.begin(path, bytes(body)):
            try:
                self._forward(request, call)
            finally:
                self.relay.end(call)
        else:
            self._refuse(401, "The turn that this placeholder was for has ended.")

    def _forward(self, request: h11.Request, call: Call) -> None:
        credential = self.relay.credential
        token = ""
        try:
            token = credential.token()
            reply = self._ask_provider(request, call, token)
            if reply.status_code == 401 and (renewed := credential.token()) != token:
                reply.close()
                token = renewed
                reply = self._ask_provider(request, call, token)
        except QQError as error:
            self._fail(call, 401, str(error))
        except (httpx.LocalProtocolError, httpx.InvalidURL):  # their words would quote the header
            self._fail(call, 400, "The key, a header or the address has a character it may not.")
        except httpx.TransportError as error:
            host = httpx.URL(self.relay.upstream).host
            self._fail(call, 502, f"qq could not reach {host}: {error or type(error).__name__}")
        else:
            with closing(reply):
                self._pass_on(reply, call, token)

    def _ask_provider(self, request: h11.Request, call: Call, token: str) -> httpx.Response:
        headers = self.relay.with_credential(_without(list(request.headers), _NOT_SENT), token)
        outgoing = httpx.Request(
            "POST",
            self.relay.upstream + request.target.decode(),
            headers=[*headers, (b"accept-encoding", b"identity")],
            content=call.body,
            extensions={"timeout": _TIMEOUTS},
        )
        return self.provider.handle_request(outgoing)

    def _pass_on(self, reply: httpx.Response, call: Call, token: str) -> None:
        status = reply.status_code
        headers = []
        for name, value in _without(reply.headers.raw, _NOT_RETURNED):
            headers.append((name, self.relay.masked(value, token)))
        if reply.is_success:
            self._send(h11.Response(status_code=status, headers=headers))
            for chunk in reply.iter_bytes():
                call.reply.add(chunk)
                self._send(h11.Data(chunk))
            self.relay.end(call)
            self._send(h11.EndOfMessage())
        elif status < 400:
            moved = "The provider redirects the call, and qq follows no redirect."
            self._fail(call, 421, f"{moved} Correct its `baseUrl` in Pi's models.json.")
        else:
            said = self.relay.masked(reply.read(), token)
            words = said[:20_000].decode(errors="replace")
            call.refusal = Refusal(f"{status} {words}", providers.retry_time(reply.headers))
            self.relay.end(call)
            self._send_whole(status, headers, said)

    def _fail(self, call: Call, status: int, message: str) -> None:
        call.refusal = Refusal(f"{status} {message}", retry_at=None)
        self.relay.end(call)
        self._refuse(status, message)

    def _refuse(self, status: int, message: str) -> None:
        body = json.dumps({"error": {"type": "qq_relay", "message": message}})
        self._send_whole(status, [(b"content-type", b"application/json")], body.encode())

    def _send_whole(self, status: int, headers: Headers, body: bytes) -> None:
        length = (b"content-length", b"%d" % len(body))
        self._send(h11.Response(status_code=status, headers=[*headers, length]))
        self._send(h11.Data(body))
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> None:
        self.peer.sendall(self.http.send(event) or b"")


def _without(headers: Headers, names: tuple[bytes, ...]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]
