"""The page's server, and the guard in front of it.

The token is the first part of every path. A cookie would be sent to every other port of the host.
"""

import html
import secrets
import signal
import socket
import threading
import webbrowser
from typing import Self

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qq.core import files, layout
from qq.core.git.repository import Repository
from qq.studio import routes, warming

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With `no-referrer`, a browser would send the page's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app = app
        self.token = token
        self.hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if host not in self.hosts:
            return "This page answers only on loopback, at the address that `qq studio` printed."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This page does not answer other sites."
        given = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return "Open the whole link that `qq studio` printed. It is new at each start."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        app = PlainTextResponse(refusal, 403) if refusal else self.app
        await app(scope, receive, send_guarded)


class Studio:
    """Listens from the moment it is made, so its link works as soon as it is printed."""

    def __init__(self, home: Repository | None) -> None:
        # Naming the protocol makes asyncio turn off Nagle's delay.
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.listen()
        port = self._socket.getsockname()[1]
        token = secrets.token_hex(20)
        self.url = f"http://127.0.0.1:{port}/{token}/"
        self._opener = layout.studio_openers() / f"{port}.html"
        config = uvicorn.Config(
            Guard(routes.app(f"/{token}", home), token, port), access_log=False, log_level="error",
            lifespan="off", ws="none", proxy_headers=False, server_header=False, workers=1,
            timeout_graceful_shutdown=2,
        )  # fmt: skip
        self._server = uvicorn.Server(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        self._opener.unlink(missing_ok=True)

    def open_browser(self) -> None:
        """Opens the page through a private file: any user can read a browser's command line."""
        onward = f'<meta http-equiv="refresh" content="0;url={html.escape(self.url)}">'
        files.write_atomic(self._opener, f"<!doctype html>{onward}<title>qq studio</title>\n")
        threading.Thread(target=webbrowser.open, args=(self._opener.as_uri(),), daemon=True).start()

    def serve(self) -> None:
        """Serves until a signal, which is the usual way to end, and so no failure."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._server.handle_exit)
        threading.Thread(target=warming.warm_up, daemon=True).start()
        self._server.run([self._socket])
