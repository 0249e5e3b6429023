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
from qq.core.text import redact
from qq.models import providers
from qq.models.credentials import Secrets
from qq.models.logins import RefreshOutage
from qq.models.masking import StreamMask
from qq.models.relay import Call, Headers, Refusal, Relay
from qq.sandbox.proxy import upstream_proxy

LARGEST_REQUEST = 128 * MB
_TIMEOUTS = httpx.Timeout(3600, connect=20).as_dict()  # the agent has its own, shorter one
_ONE_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade")
_NOT_SENT = (*_ONE_HOP, b"host", b"accept-encoding", b"expect", b"te", b"proxy-connection")
_NOT_RETURNED = (*_ONE_HOP, b"content-encoding", b"set-cookie")
_answered: set[str] = set()  # the providers that this process has reached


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
    """Returns a bare transport, which follows no redirect, keeps no cookie and adds no header."""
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
        try:
            secrets = credential.secrets()
            reply = self._ask_provider(request, call, secrets)
            if _refuses_credential(reply):
                renewed = credential.secrets(refused=secrets.values)
                if renewed != secrets:
                    secrets = renewed
                    reply = self._ask_provider(request, call, secrets)
        except RefreshOutage as error:
            self._fail(call, 503, str(error))
        except QQError as error:
            self._fail(call, 401, str(error))
        except (httpx.LocalProtocolError, httpx.InvalidURL):  # their words would quote the header
            self._fail(call, 400, "The key, a header or the address has a character it may not.")
        except httpx.TransportError as error:
            host = httpx.URL(self.relay.upstream).host
            cause = f"qq could not reach {host}: {str(error) or type(error).__name__}"
            if remedy := self._remedy(error):
                self._fail(call, 421, f"{cause}. {remedy}")
            else:
                self._fail(call, 502, cause)
        else:
            _answered.add(self.relay.upstream)
            with closing(reply):
                self._pass_on(reply, call, secrets.values)

    def _remedy(self, error: httpx.TransportError) -> str | None:
        """What to correct, if waiting will not cure a failure to connect."""
        if isinstance(error, httpx.ProxyError) and str(error).startswith("407"):
            return "Check the user and password in HTTPS_PROXY."
        match _first_cause(error):
            case ssl.SSLCertVerificationError():
                return "Check its address, or name its certificate's issuer in NODE_EXTRA_CA_CERTS."
            case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
                if self.relay.upstream not in _answered:
                    return "It does not speak TLS. Check the scheme and port of its `baseUrl`."
            case socket.gaierror(errno=socket.EAI_NONAME | socket.EAI_NODATA):
                # A machine that is offline may say the same of a good name.
                if self.relay.credential.has_own_address and self.relay.upstream not in _answered:
                    return "Check the host's name in its `baseUrl` or variables, and HTTPS_PROXY."
        return None

    def _ask_provider(self, request: h11.Request, call: Call, secrets: Secrets) -> httpx.Response:
        headers = self.relay.with_credential(_without(list(request.headers), _NOT_SENT), secrets)
        outgoing = httpx.Request(
            "POST",
            self.relay.upstream + request.target.decode(),
            headers=[*headers, (b"accept-encoding", b"identity")],
            content=call.body,
            extensions={"timeout": _TIMEOUTS},
        )
        return self.provider.handle_request(outgoing)

    def _pass_on(self, reply: httpx.Response, call: Call, secrets: list[str]) -> None:
        status = reply.status_code
        headers = []
        for name, value in _without(reply.headers.raw, _NOT_RETURNED):
            headers.append((name, redact(value, secrets)))
        if reply.is_success:
            self._send(h11.Response(status_code=status, headers=headers))
            mask = StreamMask(secrets)
            for chunk in reply.iter_bytes():
                call.reply.add(chunk)
                self._send(h11.Data(mask.feed(chunk)))
            if instead := providers.failure_in(call.reply.text()):
                said = redact(instead.encode(), secrets)
                call.refusal = Refusal(said[:20_000].decode(errors="replace"), retry_at=None)
            self.relay.end(call)
            self._send(h11.Data(mask.held))
            self._send(h11.EndOfMessage())
        elif status < 400:
            moved = "The provider redirects the call, and qq follows no redirect."
            self._fail(call, 421, f"{moved} Correct its `baseUrl` in Pi's models.json.")
        else:
            said = redact(reply.read(), secrets)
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


def _refuses_credential(reply: httpx.Response) -> bool:
    """Whether a newer token might pass. If so, the reply has been read and closed."""
    if reply.status_code not in (400, 401, 403):
        return False
    said = reply.read()
    return reply.status_code != 400 or b"expired" in said.lower()  # as Google says it


def _first_cause(error: BaseException) -> BaseException:
    """The system's own error, from under those that httpx wraps it in."""
    while not isinstance(error, OSError) and (earlier := error.__cause__ or error.__context__):
        error = earlier
    return error


def _without(headers: Headers, names: tuple[bytes, ...]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]
