"""Answers to Landstrip, which asks before it denies a call. They allow a command what is its own.

A policy cannot name a server or a process that does not exist yet. Landstrip's own setting for
servers would open every loopback port of the operator's too.
"""

import ipaddress
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_ABOUT_THE_MACHINE = {
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys/vm/mmap_min_addr",
    "/proc/sys/vm/overcommit_memory",
    "/proc/uptime",
    "/proc/version",
}
_ABOUT_ITSELF = {"cgroup", "cmdline", "limits", "maps", "stat", "statm", "status"}
_LISTENING = "0A"


class Answers:
    """Decides for the descendants of this process, which may always connect to `ports`."""

    def __init__(self, ports: list[int]) -> None:
        self._ports = ports
        self._own_sockets: set[str] = set()

    def allows(self, query: dict[str, Any]) -> bool:
        if query["kind"] == "network":
            return self._allows_address(query["operation"], query["target"])
        if query["operation"] != "read" or not query["syscall"].startswith("open"):
            return False
        if not set(query["flags"]) <= {"O_RDONLY"}:
            return False
        path = Path(query["path"])  # real, so it passes through no link of /proc
        if path.parent == Path(f"/proc/{query['process']['pid']}"):
            return path.name in _ABOUT_ITSELF
        return str(path) in _ABOUT_THE_MACHINE

    def _allows_address(self, operation: str, target: str) -> bool:
        host, _, number = target.rpartition(":")
        port = int(number)
        address = ipaddress.ip_address(host.strip("[]"))
        address = getattr(address, "ipv4_mapped", None) or address
        if operation == "connect":
            # To connect to the unspecified address is to connect to loopback.
            local = address.is_loopback or address.is_unspecified
            return local and (port in self._ports or self._is_own(_listeners(port)))
        if operation != "bind":
            return False
        if port == 0:
            # On every interface, this is what `listen` does unasked to a socket that is not bound.
            return address.is_loopback or address.is_unspecified
        # A server on ::1 would take the visitors of the operator's server on 127.0.0.1.
        listeners = _listeners(port)
        return address.is_loopback and (not listeners or self._is_own(listeners))

    def _is_own(self, sockets: set[str]) -> bool:
        """True if there are sockets, and descendants hold them all."""
        if not sockets <= self._own_sockets:
            self._own_sockets = _held_by_descendants()
        return bool(sockets) and sockets <= self._own_sockets


def _listeners(port: int) -> set[str]:
    """Returns the sockets that listen on `port` at any address, as /proc/PID/fd names them."""
    found = set()
    for table in Path("/proc/net").glob("tcp*"):
        with table.open() as rows:
            next(rows)
            for row in map(str.split, rows):
                if row[3] != _LISTENING:
                    break  # listeners come first, and connections can be many
                if int(row[1].rpartition(":")[2], 16) == port:
                    found.add(f"socket:[{row[9]}]")
    return found


def _held_by_descendants() -> set[str]:
    import psutil

    held = set()
    for descendant in psutil.Process().children(recursive=True):
        with suppress(OSError):
            for descriptor in Path(f"/proc/{descendant.pid}/fd").iterdir():
                with suppress(OSError):
                    held.add(os.readlink(descriptor))
    return held
