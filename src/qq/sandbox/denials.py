"""What a sandbox kept from a command, with the setting that would allow it."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from qq.core import paths
from qq.sandbox import visible
from qq.sandbox.base import Policy
from qq.sandbox.proxy import Address, setting_for
from qq.sandbox.records import Denial

# A denial is EACCES under Landstrip and EPERM on macOS. Under bubblewrap, nothing is there.
_DENIED = "Permission denied|Operation not permitted|EACCES|EPERM"
_NOT_THERE = re.compile(f"(?i)No such file|not found|ENOENT|Failed to conn|{_DENIED}")
_REFUSED = re.compile(
    "Connection refused|ECONNREFUSED|Failed to connect|Couldn't connect"
    f"|(?i:(?:connect|listen|dial).*(?:{_DENIED}))"
)
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<=: )/[^:\n]+(?=: )|(?<![\w./:])/[^\s'":,]+""")
_PROGRAM = re.compile(rf"(?<![\w./+-])([\w.+-]+)\W?: (?:command not|not found|No such|{_DENIED})")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:[(\w.:)]+, )?(?:port )?(\d{2,5})\b")


def of_connection(address: Address) -> Denial:
    host, port = address
    return Denial(f"{host}:{port}", setting_for(host, port))


def in_output(output: str, policy: Policy, *, ports: list[int], search: str) -> Iterator[Denial]:
    """Yields the denials that a failure's words point to. The kernel itself reports none."""
    for whole in output.split("\n"):
        line = whole[:1000]
        if _REFUSED.search(line):
            yield from _closed_ports(line, ports)
        if _NOT_THERE.search(line):
            for name in [*_PROGRAM.findall(line), *_PATH.findall(line)]:
                yield from _behind_link(name, policy, search)
            yield from _hidden_paths(line, policy)


def _closed_ports(line: str, granted: list[int]) -> Iterator[Denial]:
    for port in map(int, _LOCAL_PORT.findall(line)):
        if port not in granted and 0 < port <= 65535:
            yield of_connection(("localhost", port))


def _hidden_paths(line: str, policy: Policy) -> Iterator[Denial]:
    for path in map(Path, _PATH.findall(line)):
        virtual = path.is_relative_to("/dev") or path.is_relative_to("/proc")
        if virtual or not os.path.exists(path):
            continue
        if policy.can_read(path) or policy.can_read(paths.real(path)):
            continue
        setting = "sockets" if path.is_socket() else "read"
        yield Denial(str(path), f"{setting}: [{path}]")


def _behind_link(program: str, policy: Policy, search: str) -> Iterator[Denial]:
    """Yields a denial if `program` is on PATH as a link to a toolchain that is hidden."""
    found = shutil.which(program, path=search)
    if not (found and os.path.islink(found) and policy.can_read(Path(found))):
        return
    target = Path(os.path.normpath(Path(found).parent / os.readlink(found)))
    if policy.can_read(target):
        return
    needed = [target]
    if target.parent.name == "bin":
        needed = [target.parent, *visible.beside(target.parent)]
    yield Denial(str(target), f"read: [{', '.join(map(str, needed))}]")
