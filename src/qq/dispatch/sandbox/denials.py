"""What a sandbox kept from a command, with the setting that would allow it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from qq.dispatch.sandbox.base import Policy
from qq.dispatch.sandbox.proxy import Address, setting_for

_NOT_THERE = re.compile(r"No such file|not found|Permission denied|ENOENT|EACCES|Failed to conn")
_REFUSED = re.compile(r"Connection refused|ECONNREFUSED|Failed to connect|Couldn't connect")
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<=: )/[^:\n]+(?=: )|(?<![\w./:])/[^\s'":,]+""")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:[(\w.:)]+, )?(?:port )?(\d{2,5})\b")


class Denial(Struct, frozen=True):
    target: str
    setting: str


def of_connection(address: Address) -> Denial:
    return Denial(f"{address[0]}:{address[1]}", setting_for(*address))


def in_output(output: str, policy: Policy, ports: list[int]) -> Iterator[Denial]:
    """The kernel reports no denial, so this matches a failure's words against the policy."""
    for line in (line[:1000] for line in output.split("\n")):
        if _REFUSED.search(line):
            for port in map(int, _LOCAL_PORT.findall(line)):
                if port not in ports and 0 < port < 1 << 16:
                    yield of_connection(("localhost", port))
        elif _NOT_THERE.search(line):
            for path in map(Path, _PATH.findall(line)):
                virtual = path.parts[1:2] in (("dev",), ("proc",))
                if os.path.exists(path) and not virtual and not policy.can_read(path):
                    yield Denial(
                        str(path), f"{'sockets' if path.is_socket() else 'read'}: [{path}]"
                    )
