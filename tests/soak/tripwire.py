"""Runs qq, and strikes at the nth thing it does to the machine, however busy the machine is.

Usage: tripwire.py PLAN ARGUMENT...
PLAN is a JSON object; see `Plan`. With no fault, the file `moments` in the plan's folder
says afterwards how many of each kind there were.
"""

import atexit
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qq.cli.main import main
from qq.core import paths

ACTS = {"subprocess.Popen", "os.rename", "os.symlink", "os.chmod", "os.link"}
WRITERS = {
    "branch", "checkout-index", "commit-tree", "fetch", "hash-object", "index-pack", "push",
    "read-tree", "update-index", "update-ref", "worktree",
}  # fmt: skip


class Plan(NamedTuple):
    folder: str
    fault: str = "none"  # kill, fill, git, writing git, program or everything
    moment: int = 0
    delay: float = 0
    seed: float = 0
    with_qq: bool = False
    program: str = ""  # the name of the only one to kill
    strace: str = ""
    install: str = ""  # stands in for qq's own data folders


plan = Plan(**json.loads(sys.argv[1]))
chance, moments = random.Random(plan.seed), Counter()
aimed, struck = threading.Event(), threading.Event()


counting = threading.Lock()


def is_due(kind):
    """Counts a moment, and returns whether the plan's has come."""
    with counting:
        moments[kind] += 1
        return moments[kind] > plan.moment and not struck.is_set()


def hit(what):
    struck.set()
    os.write(2, f"tripwire: hit {what}\n".encode())
    if plan.with_qq:
        os.kill(os.getpid(), signal.SIGKILL)


def fill():
    ballast = os.open(f"{plan.folder}/ballast", os.O_WRONLY | os.O_CREAT)
    with suppress(OSError):
        while True:
            os.write(ballast, bytes(1 << 20))
    hit("the disk")


def kill_one_below(pid):
    """Any one process of a child's tree, or of qq's if that child has ended."""
    import psutil

    while not struck.wait(0.001):
        with suppress(psutil.Error, IndexError):
            tree = psutil.Process().children(recursive=True)
            if own := [process for process in tree if process.pid == pid]:
                tree = [*own, *own[0].children(recursive=True)]
            alive = [process for process in tree if process.status() != psutil.STATUS_ZOMBIE]
            victim = chance.choice([p for p in alive if plan.program in ("", p.name())])
            name = victim.name()
            victim.kill()
            hit(name)


def kill_everything():
    """As a power cut does: all are stopped first, so that none sees another die."""
    import psutil

    stopped = set()
    while running := set(psutil.Process().children(recursive=True)) - stopped:
        stopped |= running
        for process in running:
            with suppress(psutil.Error):
                process.suspend()
    for process in stopped:
        with suppress(psutil.Error):
            process.kill()
    hit(f"qq and {len(stopped)} more")


def soon(strike, *arguments):
    if plan.delay:
        timer = threading.Timer(plan.delay, strike, arguments)
        timer.daemon = True
        timer.start()
    else:
        strike(*arguments)


def watch(event, arguments):
    writes = event == "open" and isinstance(arguments[1], str) and arguments[1][0] != "r"
    if not (event in ACTS or writes) or "__pycache__" in str(arguments[0]):
        return
    strikes = {"kill": lambda: hit("qq"), "fill": fill, "everything": kill_everything}
    if is_due("act") and plan.fault in strikes and not aimed.is_set():
        aimed.set()
        soon(strikes[plan.fault])


class Popen(subprocess.Popen):
    """Here a moment is the start of a program of the kind that the plan names."""

    doomed = None

    def __init__(self, argv, **options):
        words = list(map(str, argv))
        is_git = Path(words[0]).name == "git"
        command = next((word for word in words[1:] if word[0] != "-"), "") if is_git else ""
        named = any(word.endswith(plan.program) for word in words)
        counts = {"git": is_git, "writing git": command in WRITERS, "program": named and not is_git}
        due = plan.fault in [kind for kind in counts if counts[kind] and is_due(kind)]
        if due and plan.fault == "writing git":
            # A git holds its lock for microseconds, so the kill is tied to a system call.
            call = chance.choice(["/^rename", "/^rename", "/^(un)?link", "write", "write"])
            nth = chance.randint(1, 5) if command == "worktree" else chance.choice([1, 1, 2])
            inject = f"--inject={call}:signal=KILL:when={nth}"
            argv = [plan.strace, "-DD", "-o", os.devnull, inject, *argv]
        super().__init__(argv, **options)
        if due and is_git:
            self.doomed = f"git {command}"
            if plan.fault == "git":
                time.sleep(plan.delay / 100)
                os.kill(self.pid, signal.SIGKILL)
        elif due and not aimed.is_set():
            aimed.set()
            soon(kill_one_below, self.pid)

    def wait(self, timeout=None):
        code = super().wait(timeout)
        if self.doomed and code == -signal.SIGKILL and not struck.is_set():
            hit(self.doomed)
        return code


@atexit.register
def report():
    if plan.fault == "none":
        Path(plan.folder, "moments").write_text(json.dumps(moments))


subprocess.Popen = Popen
sys.addaudithook(watch)
paths.INSTALL = Path(plan.install or paths.INSTALL)
sys.argv[:] = ["qq", *sys.argv[2:]]
main()
