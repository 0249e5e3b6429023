import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest

from qq.models.scripted import Reply, ScriptedModel, conversation
from qq.sandbox.proxy import NetworkPolicy, Proxy, is_public, matches
from support.world import wait_for


@pytest.mark.parametrize(
    ("pattern", "host", "port", "expected"),
    [
        ("example.com", "example.com", 443, True),
        ("Example.COM", "example.com", 80, True),
        ("example.com", "example.com", 22, False),
        ("example.com", "evil-example.com", 443, False),
        ("example.com", "example.com.evil.test", 443, False),
        ("example.com:8443", "example.com", 8443, True),
        ("example.com:8443", "example.com", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "evilexample.com", 443, False),
        ("*", "anything.test", 8080, True),
    ],
)
def test_host_patterns(pattern, host, port, expected):
    assert matches(pattern, host, port) is expected


def test_only_public_addresses_count_as_public():
    internal = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0"
    internal += " ::1 :: fd00::1 fe80::1%eth0 ::ffff:127.0.0.1 64:ff9b::a00:1 224.0.0.1"
    assert [address for address in internal.split() if is_public(address)] == []
    assert is_public("93.184.216.34") and is_public("2606:2800:220:1::1")


def serving(proxy):
    listener = socket.create_server(("127.0.0.1", 0))
    proxy.serve(listener)
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "network", [NetworkPolicy(public=["*"]), NetworkPolicy(named=["*"]), NetworkPolicy()]
)
def test_all_public_hosts_does_not_mean_this_machine(network):
    denied = []
    with ScriptedModel(conversation(Reply())) as server, Proxy(network, denied.append) as proxy:
        reply = httpx.post(server.url, json={"messages": []}, proxy=serving(proxy))
    assert (reply.status_code, server.requests) == (403, [])
    assert denied == [("127.0.0.1", server.server_port)]


def test_the_operators_own_proxy_is_used(monkeypatch):
    with ScriptedModel(conversation(Reply("hello"))) as server:
        host = f"127.1:{server.server_port}"  # loopback, by a name that the proxy does not know
        with Proxy(NetworkPolicy([host])) as inner, Proxy(NetworkPolicy([host])) as company:
            url = serving(company)
            asked = iter([url, None])
            monkeypatch.setattr("qq.sandbox.proxy.upstream_proxy", lambda _: next(asked))
            with socket.create_connection(
                ("127.0.0.1", int(serving(inner).rpartition(":")[2]))
            ) as client:
                body = '{"messages": []}'
                client.sendall(
                    f"POST http://{host}/ HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )
                assert b"hello" in client.makefile("rb").read()
            assert company.reached == {("127.1", server.server_port)}


LIMITED = """
import resource, socket, sys
from qq.sandbox.proxy import NetworkPolicy, Proxy
resource.setrlimit(resource.RLIMIT_NOFILE, (256, int(sys.argv[1])))
listener = socket.create_server(("127.0.0.1", 0), backlog=128)
print(listener.getsockname()[1], flush=True)
proxy = Proxy(NetworkPolicy())
proxy.serve(listener, int(sys.argv[2]))
sys.stdin.read()
"""


def limited_proxy(stack, server, hard_limit):
    """The address of a forward to `server`, in a process that starts with a Mac's soft limit."""
    argv = [sys.executable, "-c", LIMITED, str(hard_limit), str(server.getsockname()[1])]
    proxy = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return "127.0.0.1", int(stack.enter_context(proxy).stdout.readline())


def test_a_hundred_connections_at_once_outgrow_a_macs_usual_limit():
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as stack:
        server.settimeout(60)
        address = limited_proxy(stack, server, hard_limit=1024)
        for _ in range(100):
            client = stack.enter_context(socket.create_connection(address, timeout=60))
            stack.enter_context(server.accept()[0]).sendall(b"!")
            assert client.recv(1) == b"!"


def test_the_proxy_accepts_again_after_it_ran_out_of_descriptors():
    with socket.create_server(("127.0.0.1", 0), backlog=128) as server, ExitStack() as stack:
        address = limited_proxy(stack, server, hard_limit=256)
        with ExitStack() as crowd:
            for _ in range(120):
                crowd.enter_context(socket.create_connection(address, timeout=60))
        server.settimeout(0.2)

        def serves():
            with socket.create_connection(address, timeout=60) as client, suppress(OSError):
                with suppress(TimeoutError):
                    while True:
                        with server.accept()[0] as served, suppress(OSError):
                            served.sendall(b"!")
                client.settimeout(1)
                return client.recv(1) == b"!"

        wait_for(serves)
