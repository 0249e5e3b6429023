"""The one place that starts programs. Always an argv, a new session and a deadline."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from qq.core.errors import Outcome, QQError
from qq.core.files import MB
from qq.core.text import clip, format_duration

Argv: TypeAlias = Sequence[str | Path]
Child: TypeAlias = subprocess.Popen[bytes]
Finished: TypeAlias = subprocess.CompletedProcess[bytes]
Stream: TypeAlias = IO[bytes] | int
PIPE = subprocess.PIPE
STDOUT = subprocess.STDOUT
DEVNULL = subprocess.DEVNULL


def refuse_if_killed(name: str, code: int) -> None:
    """Raises if the exit code is that of a killed program, whose output is then no answer.

    The error is no QQError, which many callers take for a "no".
    """
    if code < 0:
        number = -code
    elif code - 128 in (signal.SIGKILL, signal.SIGTERM):  # passed on by a shell or a sandbox
        number = code - 128
    else:
        return
    raise ChildProcessError(f"{name} was killed by signal {number}. Run the command again.")


@contextmanager
def spawn(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = DEVNULL,
    stdout: Stream = PIPE,
    stderr: Stream = STDOUT,
    pass_fds: Sequence[int] = (),
) -> Iterator[Child]:
    """Runs a program for the length of a block; still running then, it dies with its tree."""
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=pass_fds,
        start_new_session=True,
    ) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                kill_descendants(child.pid)
                child.kill()
            elif child.returncode < 0:  # killed from outside, so its children are orphans
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)


def run(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | IO[bytes] = b"",
    timeout: float = 600,
    check: bool = True,
    name: str | None = None,
) -> Finished:
    """Runs a program to its end. With `check`, a failure becomes an error quoting its stderr.

    Being killed or running out of time is an error even without.
    """
    name = name or Path(argv[0]).name
    feed = None
    source: Stream = PIPE
    if isinstance(stdin, bytes):
        feed = stdin
    else:
        source = stdin
    with spawn(argv, cwd=cwd, env=env, stdin=source, stderr=PIPE) as child:
        try:
            out, err = child.communicate(feed, timeout)
        except subprocess.TimeoutExpired:
            message = f"{name} did not finish in {format_duration(timeout)}."
            raise QQError(message, Outcome.FAILED) from None
    refuse_if_killed(name, child.returncode)
    if check and child.returncode:
        # Git quotes a remote's URL with the user name in it, which may be a token.
        said = re.sub(r"(https?://)[^/\s]+@", r"\1", (err or out).decode(errors="replace"))
        said = clip(said.strip(), 1500) or f"exit {child.returncode}"
        raise QQError(f"{name} failed: {said}", Outcome.FAILED)
    return subprocess.CompletedProcess(argv, child.returncode, out, err)


def lines(child: Child, tick: Callable[[], None], longest: int = 8 * MB) -> Iterator[bytes]:
    """Yields a child's lines until it exits, split on LF alone. An overlong one comes in pieces.

    `tick` is called at least ten times a second, and may raise to end the reading.
    """
    assert child.stdout
    pipe = child.stdout.fileno()
    pending = bytearray()
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        tick()
        exited = child.poll() is not None
        if not poller.poll(100):
            if exited:
                break
            continue
        chunk = os.read(pipe, 1 << 16)
        if not chunk:
            break
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(pending + end + b"\n")
            pending.clear()
        pending += rest
        if len(pending) > longest:
            yield bytes(pending)
            pending.clear()
    if pending:
        yield bytes(pending)
    while child.poll() is None:
        tick()
        time.sleep(0.002)


def kill_descendants(pid: int) -> None:
    """Kills everything below `pid`, again and again until nothing new appears."""
    import psutil

    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        alive = False
        with suppress(psutil.NoSuchProcess):
            for descendant in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error):
                    descendant.kill()
                    alive |= descendant.status() != psutil.STATUS_ZOMBIE
        if not alive:
            return
        time.sleep(0.002)


def detach(log: IO[bytes]) -> bool:
    """Forks. True in the copy, which has left the terminal and keeps every held lock."""
    sys.stdout.flush()
    sys.stderr.flush()
    left, has_left = os.pipe()
    if os.fork():
        # Returning sooner would let a closing terminal hang up on the copy.
        os.close(has_left)
        os.read(left, 1)
        os.close(left)
        return False
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    os.close(left)
    os.close(has_left)
    return True
