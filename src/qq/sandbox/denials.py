"""What a sandbox kept from a command, with the setting that would allow it."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from qq.sandbox import visible
from qq.sandbox.base import Policy
from qq.sandbox.proxy import Address, setting_for
from qq.sandbox.records import Denial

_NOT_THERE = re.compile(r"No such file|not found|Permission denied|ENOENT|EACCES|Failed to conn")
_REFUSED = re.compile(r"Connection refused|ECONNREFUSED|Failed to connect|Couldn't connect")
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<=: )/[^:\n]+(?=: )|(?<![\w./:])/[^\s'":,]+""")
_PROGRAM = re.compile(r"(?<![\w./+-])([\w.+-]+)\W?: (?:command not|not found|No such|Permission)")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:[(\w.:)]+, )?(?:port )?(\d{2,5})\b")


def of_connection(address: Address) -> Denial:
    return Denial(f"{address[0]}:{address[1]}", setting_for(*address))


def in_output(output: str, policy: Policy, ports: list[int], search: str) -> Iterator[Denial]:
    """The kernel reports no denial, so this matches a failure's words against the policy."""
    for line in (line[:1000] for line in output.split("\n")):
        if _REFUSED.search(line):
            for port in map(int, _LOCAL_PORT.findall(line)):
                if port not in ports and 0 < port < 1 << 16:
                    yield of_connection(("localhost", port))
        elif _NOT_THERE.search(line):
            for name in [*_PROGRAM.findall(line), *_PATH.findall(line)]:
                yield from _behind_link(name, policy, search)
            for path in map(Path, _PATH.findall(line)):
                virtual = path.parts[1:2] in (("dev",), ("proc",))
                if os.path.exists(path) and not virtual and not policy.can_read(path):
                    yield Denial(
                        str(path), f"{'sockets' if path.is_socket() else 'read'}: [{path}]"
                    )


def _behind_link(program: str, policy: Policy, search: str) -> Iterator[Denial]:
    """A program on PATH may be a link to a toolchain that is not."""
    found = shutil.which(program, path=search)
    if not (found and os.path.islink(found) and policy.can_read(Path(found))):
        return
    target = Path(os.path.normpath(Path(found).parent / os.readlink(found)))
    if not policy.can_read(target):
        folder = target.parent
        needed = [folder, *visible.beside(folder)] if folder.name == "bin" else [target]
        yield Denial(str(target), f"read: [{', '.join(map(str, needed))}]")
