"""A confined command's only way out: an HTTP proxy that enforces hosts, and port forwards."""

import ipaddress
import os
import resource
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

Address = tuple[str, int]
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_INTERNAL = (
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "224.0.0.0/3",
    "::/96",
    "64:ff9b::/32",
    "fc00::/7",
    "fe80::/9",
    "ff00::/8",
)
_LONGEST_HEAD = 64 * 1024
_MOST_CONNECTIONS = 256
_DESCRIPTORS = 10240  # the most that every macOS grants


class NetworkPolicy(Struct, frozen=True):
    """Hosts are `name`, `name:port`, `*.domain` or `*`. With no port, a name means 80 and 443."""

    named: list[str] = []  # chosen by the operator; may be internal
    public: list[str] = []  # must resolve to public addresses
    ports: list[int] = []  # on the host's loopback


def matches(pattern: str, host: str, port: int) -> bool:
    """Whether a host pattern of `NetworkPolicy` covers an address."""
    name, _, named_port = pattern.lower().rpartition(":")
    if named_port.isdigit():
        port_matches = port == int(named_port)
    else:
        name = pattern.lower()
        port_matches = name == "*" or port in (80, 443)
    if name.startswith("*"):
        return port_matches and host.endswith(name[1:])
    return port_matches and host == name


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return not any(ip in ipaddress.ip_network(network) for network in _INTERNAL)


def setting_for(host: str, port: int) -> str:
    """The line of the operator's config that would allow a connection."""
    if host in LOOPBACK:
        return f"ports: [{port}]"
    if port in (80, 443):
        return f"hosts: [{host}]"
    return f'hosts: ["{host}:{port}"]'


def _raise_descriptor_limit() -> None:
    """A connection takes three descriptors, and macOS starts a program with room for 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Proxy:
    def __init__(
        self, network: NetworkPolicy, on_denied: Callable[[Address], None] | None = None
    ) -> None:
        _raise_descriptor_limit()
        self.network = network
        self.reached: set[Address] = set()
        self._on_denied = on_denied
        self._slots = threading.Semaphore(_MOST_CONNECTIONS)
        # Closing one end wakes every thread that polls the other.
        self._closed, self._open = socket.socketpair()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
        self._closed.close()

    def serve(self, listener: socket.socket, forward_to: int | None = None) -> None:
        """Takes over `listener`, as the proxy or as a forward to one loopback port."""
        self._thread(self._accept, listener, forward_to)

    def _thread(self, work: Callable[..., None], *args: object) -> None:
        def quietly(closed: socket.socket) -> None:
            with closed, suppress(OSError, ValueError):
                work(closed, *args)

        threading.Thread(target=quietly, args=(self._closed.dup(),), daemon=True).start()

    def _accept(self, closed: socket.socket, listener: socket.socket, port: int | None) -> None:
        with listener:
            while _wait(listener, closed):
                self._slots.acquire()
                try:
                    self._thread(self._handle, listener.accept()[0], port)
                except OSError:  # out of descriptors, or the client left: the next may do better
                    self._slots.release()
                    time.sleep(0.05)

    def _handle(self, closed: socket.socket, client: socket.socket, port: int | None) -> None:
        try:
            with client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server = _dial_loopback(port) if port else self._open_request(client)
                if server:
                    with server:
                        _relay(client, server, closed)
        finally:
            self._slots.release()

    def _open_request(self, client: socket.socket) -> socket.socket | None:
        """Connects to where the client asks. Returns None once it has been told why not."""
        head, body = _read_head(client)
        request, *headers = head.split("\r\n")
        method, target, version = request.split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host = (url.hostname or "").rstrip(".")
        port = url.port or 80
        try:
            server = self._connect(host, port)
        except OSError as error:
            _answer(client, "502 Bad Gateway", f"qq could not reach {host}: {error}")
            return None
        if server is None:
            if self._on_denied:
                self._on_denied((host, port))
            remedy = f"The operator can allow it with `{setting_for(host, port)}`."
            _answer(client, "403 Forbidden", f"qq's sandbox denied {host}. {remedy}")
            return None
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            path = url.path or "/"
            if url.query:
                path += f"?{url.query}"
            server.sendall(_forwarded_head(f"{method} {path} {version}", headers))
        server.sendall(body)
        return server

    def _connect(self, host: str, port: int) -> socket.socket | None:
        """A connection, or None if it is denied. A denied name is never looked up: DNS leaks."""
        if host in LOOPBACK and port in self.network.ports:
            return _dial_loopback(port)
        named = _matching(self.network.named, host, port)
        if not named and not _matching(self.network.public, host, port):
            return None
        upstream = upstream_proxy(host)
        try:
            addresses = _resolve(host, port)
        except socket.gaierror:
            if not upstream:
                raise
            addresses = []  # behind a company proxy, only that proxy resolves outside names
        may_be_internal = bool(named - {"*"})
        if not may_be_internal and not all(map(is_public, addresses)):
            return None
        # Dial the addresses that were checked: a second lookup could answer differently.
        server = _tunnel(upstream, host, port) if upstream else _dial(addresses, port)
        self.reached.add((host, port))
        return server


def _matching(patterns: list[str], host: str, port: int) -> set[str]:
    return {pattern for pattern in patterns if matches(pattern, host, port)}


def _forwarded_head(request: str, headers: list[str]) -> bytes:
    """A head that closes the connection, since its next request might be for another host."""
    dropped = ("connection:", "proxy-")
    kept = [header for header in headers if not header.lower().startswith(dropped)]
    return "\r\n".join([request, *kept, "Connection: close", "", ""]).encode("latin-1")


def _resolve(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def _dial(hosts: list[str], port: int) -> socket.socket:
    """Connects to the first of `hosts` that answers."""
    for host in hosts[:-1]:
        with suppress(OSError):
            return _dial([host], port)
    server = socket.create_connection((hosts[-1], port), timeout=20)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


def _dial_loopback(port: int) -> socket.socket:
    return _dial(["127.0.0.1", "::1"], port)


def upstream_proxy(host: str) -> str | None:
    """The proxy that the operator's own traffic to `host` goes through."""
    url = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not url or host in LOOPBACK:
        return None
    from urllib.request import proxy_bypass

    return None if proxy_bypass(host) else url


def _tunnel(upstream: str, host: str, port: int) -> socket.socket:
    from base64 import b64encode
    from urllib.parse import unquote

    url = urlsplit(upstream if "//" in upstream else f"//{upstream}")
    lines = [f"CONNECT {host}:{port} HTTP/1.1", f"Host: {host}:{port}"]
    if url.username:
        login = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {login}")
    server = _dial([url.hostname or ""], url.port or 80)
    server.sendall("\r\n".join([*lines, "", ""]).encode())
    head, _ = _read_head(server)
    status = head.partition("\r\n")[0]
    if status.split(" ")[1:2] != ["200"]:
        server.close()
        raise ConnectionError(f"the proxy in HTTPS_PROXY answered {status}")
    return server


def _read_head(peer: socket.socket) -> tuple[str, bytes]:
    peer.settimeout(30)
    received = b""
    while b"\r\n\r\n" not in received:
        chunk = peer.recv(8192)
        if not chunk or len(received) > _LONGEST_HEAD:
            raise ConnectionError("no HTTP head")
        received += chunk
    head, _, rest = received.partition(b"\r\n\r\n")
    return head.decode("latin-1"), rest


def _answer(client: socket.socket, status: str, message: str) -> None:
    body = f"{message}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    client.sendall(head.encode() + body)


def _wait(peer: socket.socket, closed: socket.socket) -> bool:
    """Waits for `peer` to be readable. False once the proxy has closed."""
    poller = select.poll()
    poller.register(peer, select.POLLIN)
    poller.register(closed, select.POLLIN)
    return all(ready != closed.fileno() for ready, _ in poller.poll())


def _relay(client: socket.socket, server: socket.socket, closed: socket.socket) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while _wait(source, closed) and (chunk := source.recv(1 << 16)):
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    client.settimeout(None)
    server.settimeout(None)
    upload = threading.Thread(target=copy, args=(client, server), daemon=True)
    upload.start()
    copy(server, client)
    upload.join()
