"""What the relay adds to the time until a reply's first byte, on a kept connection."""

import http.client
import json
import os
import socket
import statistics
import time
from multiprocessing import get_context

from fakes.provider import Provider, reply
from harness import scratch_world
from support.relay import relay_to


def first_bytes(ports, key, size, results):
    """Runs in a process of its own, as an agent does. Puts each port's times, in ms."""
    body = json.dumps({"model": "model", "messages": "x" * size}).encode()
    samples = {http.client.HTTPConnection("127.0.0.1", port): [] for port in ports}
    for connection in samples:
        connection.connect()
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(200):
        for connection, times in samples.items():
            started = time.perf_counter()
            connection.request("POST", "/v1/chat/completions", body, {"Authorization": key})
            answer = connection.getresponse()
            answer.read(1)
            times.append(1000 * (time.perf_counter() - started))
            answer.read()
    results.put(list(samples.values()))


def answer(_):
    provider.requests.clear()
    return reply("openai-completions")


with scratch_world() as world, Provider(answer) as provider:
    os.environ.clear()
    os.environ.update(world.env)
    processes = get_context("fork")
    with relay_to(provider, "scripted/model") as relay:
        for size in (10_000, 1_000_000):
            results = processes.SimpleQueue()
            ports = [provider.server_port, relay.endpoint[1]]
            processes.Process(
                target=first_bytes, args=(ports, relay.placeholder, size, results)
            ).start()
            both = results.get()
            print(f"To the first byte, for a request of {size // 1000:,} kB")
            for measure in (statistics.median, min):  # on a busy machine, the second says more
                direct, relayed = map(measure, both)
                added = f"{relayed - direct:+.2f} ms, {relayed / direct:.1f}x"
                print(
                    f"  {measure.__name__:<8}{direct:6.2f} ms direct {relayed:6.2f} ms relayed  {added}"
                )
