"""Stands between qq and Landstrip, which has no process namespace to kill a tree with.

Ends every descendant when the command exits, or when qq's end of the lifeline closes.
Usage: python -m qq.dispatch.sandbox.warden LIFELINE_FD LANDSTRIP POLICY PROGRAM [ARGUMENT...]
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from qq.core import process

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def start_on_linux(landstrip: list[str], command: list[str]) -> process.Child:
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    # Orphans become this process's children, so a daemon cannot slip out of the tree.
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Landstrip's broker deletes and renames files for the command, and checks that they are
    # writable only while it has a socket to ask. It gets both ends, so that this never closes.
    ours, theirs = socket.socketpair()
    child = subprocess.Popen(
        [*landstrip, "--trap", str(theirs.fileno()), "--", *command],
        pass_fds=[ours.fileno(), theirs.fileno()],
        process_group=0,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
    )
    threading.Thread(target=deny_every_query, args=(ours,), daemon=True).start()
    return child


def deny_every_query(trap: socket.socket) -> None:
    for line in trap.makefile("rb"):
        report = json.loads(line)
        if report.get("state") == "query":
            answer = {"query_id": report["query_id"], "action": "deny"}
            trap.sendall(json.dumps(answer).encode() + b"\n")
        elif report.get("kind") not in ("filesystem", "network"):
            os.write(2, line)


def main(lifeline: int, program: str, policy: str, command: list[str]) -> int:
    landstrip = [program, "run", "--policy", policy]
    if sys.platform == "linux":
        child = start_on_linux(landstrip, command)
    else:
        child = subprocess.Popen([*landstrip, "--", *command], process_group=0)

    def end_all() -> None:
        process.kill_descendants(os.getpid())
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def watch_qq() -> None:
        os.read(lifeline, 1)
        end_all()

    threading.Thread(target=watch_qq, daemon=True).start()
    while (ended := os.wait())[0] != child.pid:
        pass  # an adopted orphan
    end_all()
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]))
