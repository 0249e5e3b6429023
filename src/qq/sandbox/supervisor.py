"""Stands between qq and a sandbox that has no process namespace to kill a tree with.

Ends every descendant when the command exits, or when qq's end of the lifeline closes. It runs
as two processes, so that when either is killed the other can still do so.
Usage: python -m qq.sandbox.supervisor LIFELINE_FD PORT,PORT... LAUNCHER... -- COMMAND...
"""

import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from qq.core import process
from qq.sandbox.queries import Answers

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def start_landstrip(argv: list[str], ports: list[int]) -> process.Child:
    # Landstrip's broker deletes and renames files for the command, and checks that they are
    # writable only while it has a socket to ask. It gets both ends, so that this never closes.
    ours, theirs = socket.socketpair()
    command = argv.index("--")
    child = subprocess.Popen(
        [*argv[:command], "--trap", str(theirs.fileno()), *argv[command:]],
        pass_fds=[ours.fileno(), theirs.fileno()],
        process_group=0,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    threading.Thread(target=answer_queries, args=(ours, Answers(ports)), daemon=True).start()
    return child


def answer_queries(trap: socket.socket, answers: Answers) -> None:
    for line in trap.makefile("rb"):
        report = json.loads(line)
        if report.get("state") == "query":
            answer = {"query_id": report["query_id"], "action": "deny"}
            with suppress(LookupError, OSError, ValueError):  # unanswered, the call would hang
                if answers.allows(report):
                    answer["action"] = "allow"
            trap.sendall(json.dumps(answer).encode() + b"\n")
        elif report.get("kind") not in ("filesystem", "network"):
            os.write(2, line)


def watch(lifelines: list[int], argv: list[str], ports: list[int]) -> int:
    """Runs the command until it exits or a lifeline closes, and returns its exit code."""
    os.setpgid(0, 0)  # qq ends the group of a child that was killed
    # Landstrip adopts the command's orphans, but only while it lives.
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if sys.platform == "linux":
        child = start_landstrip(argv, ports)
    else:
        child = subprocess.Popen(argv, process_group=0)

    def end_all() -> None:
        process.kill_descendants(os.getpid())
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def watch_lifelines() -> None:
        poller = select.poll()
        for lifeline in lifelines:
            poller.register(lifeline, select.POLLIN)
        poller.poll()
        end_all()

    threading.Thread(target=watch_lifelines, daemon=True).start()
    pid, status = os.wait()
    while pid != child.pid:  # an adopted orphan
        pid, status = os.wait()
    end_all()
    return os.waitstatus_to_exitcode(status)


def main(lifeline: int, ports: list[int], argv: list[str]) -> int:
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    second_lifeline, held = os.pipe()
    twin = os.fork()
    if twin == 0:
        os.close(held)
        status = watch([lifeline, second_lifeline], argv, ports)
    else:
        _, ended = os.waitpid(twin, 0)
        status = os.waitstatus_to_exitcode(ended)
        if status < 0:
            process.kill_descendants(os.getpid())
    if status < 0:
        return 128 - status  # as a shell reports a signal
    return status


if __name__ == "__main__":
    open_ports = list(map(int, sys.argv[2].split(",")))
    os._exit(main(int(sys.argv[1]), open_ports, sys.argv[3:]))
