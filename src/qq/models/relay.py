"""The relay's rules: which requests go to the provider, with what credential, and at what cost.

An agent holds only a placeholder, which works at one loopback port for one turn.
`relay_server.py` speaks the HTTP.
"""

import re
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from qq.models import metering, pi_models
from qq.models.credentials import Credential, Secrets
from qq.models.protocols import PROTOCOLS
from qq.observe.spans import now
from qq.observe.usage import Usage

Headers = list[tuple[bytes, bytes]]
# A provider may quote any other header back, so the token goes into none but these.
_CREDENTIAL_HEADERS = (
    b"authorization",
    b"x-api-key",
    b"api-key",
    b"x-goog-api-key",
    b"cf-aig-authorization",
)


class Refusal(Struct, frozen=True):
    """A provider's answer to a call that failed."""

    said: str  # the status, and then the body
    retry_at: float | None  # the epoch second that its headers name


@dataclass(eq=False)
class Call:
    """One request on its way through."""

    path: re.Match[str]
    body: bytes
    started: datetime = field(default_factory=now)
    reply: metering.Excerpt = field(default_factory=metering.Excerpt)
    refusal: Refusal | None = None


class Spent(Struct, frozen=True):
    """A call that has ended. One that was refused has no usage."""

    model: str
    started: datetime
    usage: Usage | None
    guess: Usage  # what the reply's counts leave out, if it has none or was cut short


class _Named(msgspec.Struct):
    model: str | None = None


class Relay:
    """Its port is open from the start, so an agent can be launched before the server is loaded."""

    def __init__(self, credential: Credential, *, priority: bool = False) -> None:
        self.credential = credential
        self.placeholder = credential.new_placeholder()
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.endpoint: tuple[str, int] = self.listener.getsockname()
        base = urlsplit(credential.url)
        self.upstream = f"{base.scheme}://{base.netloc}"
        self.url = f"http://127.0.0.1:{self.endpoint[1]}{base.path}"
        self.closed = threading.Event()
        self.refusal: Refusal | None = None  # of the call that ended last
        self.may_call: Callable[[], bool] = lambda: True
        self.on_spent: Callable[[Spent], None] = lambda _: None
        self._priority = priority
        self._paths = re.compile(re.escape(base.path) + PROTOCOLS[credential.choice.api].paths)
        self._under_way: set[Call] = set()
        self._lock = threading.RLock()

    def inference_path(self, method: str, target: str) -> re.Match[str] | None:
        if method != "POST":
            return None
        return self._paths.fullmatch(target.partition("?")[0])

    def holds_placeholder(self, headers: Headers) -> bool:
        placeholder = self.placeholder.encode()
        return any(name in _CREDENTIAL_HEADERS and placeholder in value for name, value in headers)

    def with_credential(self, headers: Headers, secrets: Secrets) -> Headers:
        """Returns an agent's headers as the provider is to get them."""
        secret = {}
        for own_name, own_value in secrets.headers.items():
            secret[own_name.lower().encode()] = own_value.encode()
        swapped = []
        for name, value in headers:
            if name in _CREDENTIAL_HEADERS:
                value = value.replace(self.placeholder.encode(), secrets.token.encode())
            if name not in secret:
                swapped.append((name, value))
        return swapped + list(secret.items())

    def begin(self, path: re.Match[str], body: bytes) -> Call | None:
        """Waits until a call may be made, and returns it. None if the turn ends first."""
        while not self.may_call():
            if self.closed.wait(0.05):
                return None
        with self._lock:
            if self.closed.is_set():
                return None
            call = Call(path, body)
            self._under_way.add(call)
            return call

    def end(self, call: Call) -> None:
        """Reports what a call has used, once only."""
        with self._lock:
            if call not in self._under_way:
                return
            self._under_way.remove(call)
            if call.path.groupdict().get("free"):
                return
            self.refusal = call.refusal
            self.on_spent(self._spent(call))

    def _spent(self, call: Call) -> Spent:
        model = pi_models.sibling(self.credential.choice, _model_named(call))
        usage = None
        guess = Usage()
        if not call.refusal:
            usage = metering.usage_of(call.reply.text(), model, priority=self._priority)
            guess = metering.uncounted(call.body, call.reply, usage, model)
        name = f"{model.provider}/{model.id}"
        return Spent(model=name, started=call.started, usage=usage, guess=guess)

    def close(self) -> None:
        """Makes the placeholder worthless, and reports the calls that were still under way."""
        with self._lock:
            self.closed.set()
            for call in list(self._under_way):
                self.end(call)


def _model_named(call: Call) -> str | None:
    if name := call.path.groupdict().get("model"):
        return unquote(name)
    try:
        return msgspec.json.decode(call.body, type=_Named).model
    except (ValueError, RecursionError):  # ChatGPT takes compressed bodies
        return None
