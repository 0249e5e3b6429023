"""A role's MCP servers. The agent starts each one, so it shares the delegate's sandbox.

Each agent has its own syntax for variables and commands in a server's settings. So an agent is
given only a script's path, and the operator's words are quoted once, here.
"""

import os
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from qq.core import files, paths
from qq.core.config import McpServer
from qq.core.layout import Scratch
from qq.core.text import one_line
from qq.dispatch.agents import executables
from qq.dispatch.roles import Role
from qq.sandbox.context import ExtraAccess

SHELL = "/bin/sh"
MOST_ARTIFACTS = 200
_ARTIFACTS = "${QQ_ARTIFACTS}"
_EXITED = "qq: it exited with status"


def access(role: Role) -> ExtraAccess:
    """Returns what the servers' programs need to start. Refuses one that is not installed."""
    read: list[Path] = []
    for name, server in role.mcp_servers.items():
        read += _locate(name, server)
    return ExtraAccess(read=read)


def write_scripts(role: Role, folders: Scratch, withheld: Iterable[str] = ()) -> dict[str, str]:
    """Returns this turn's script for each server, to be run by SHELL.

    `withheld` names the agent's variables that a server must not inherit.
    """
    unset = [f"unset {variable}" for variable in withheld]
    scripts = {}
    for name, server in role.mcp_servers.items():
        script = folders.mcp_script(name)
        files.write_atomic(script, "\n".join([*unset, *_script_lines(name, server, folders), ""]))
        scripts[name] = str(script)
    return scripts


def _script_lines(name: str, server: McpServer, folders: Scratch) -> Iterator[str]:
    def quoted(word: str) -> str:
        return shlex.quote(os.path.expanduser(word).replace(_ARTIFACTS, str(folders.artifacts)))

    program, _ = _locate(name, server)
    log = folders.mcp_log(name)
    # Made inside the sandbox: an earlier turn may have left a symlink in their place.
    yield shlex.join(["mkdir", "-p", str(folders.artifacts), str(log.parent)])
    yield f"exec 2>{shlex.quote(str(log))}"
    for variable, value in server.env.items():
        yield f"export {variable}={quoted(value)}"
    command = " ".join(map(quoted, [str(program), *server.command[1:]]))
    yield f'{command} || echo "\n{_EXITED} $?" >&2'


def _locate(name: str, server: McpServer) -> tuple[Path, Path]:
    return executables.locate(server.command[0], f"the MCP server {name}'s command")


def failures(role: Role, folders: Scratch) -> Iterator[str]:
    """Yields a sentence for each server that failed in the last turn. Agents go on without it."""
    for name in role.mcp_servers:
        log = folders.mcp_log(name)
        if not _is_own_file(log, folders):
            continue
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 2000))
            said, exited, status = file.read(2000).decode(errors="replace").rpartition(_EXITED)
        if exited:
            last = one_line(said.strip().rpartition("\n")[2], 200) or "it printed nothing"
            yield f"The MCP server {name} exited {one_line(status, 5)}: {last} (see {log})"


def artifacts(folders: Scratch) -> list[str]:
    """Returns the files that the servers have left to be kept with the run."""
    if folders.artifacts.is_symlink():
        return []
    found = (str(path) for path in folders.artifacts.rglob("*") if _is_own_file(path, folders))
    return sorted(islice(filter(str.isprintable, found), MOST_ARTIFACTS))


def _is_own_file(path: Path, folders: Scratch) -> bool:
    """Whether `path` is a plain file that no symlink has led out of the run's folder."""
    return files.is_plain(path) and paths.real(path).is_relative_to(paths.real(folders.sessions))
