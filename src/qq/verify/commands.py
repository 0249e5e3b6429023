"""Running one of the gate's commands, confined, into a log of its own."""

import os
import shlex
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from qq.core import files, process, programs
from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.core.text import redact
from qq.observe.spans import now
from qq.sandbox.base import Command
from qq.sandbox.caps.watch import CapExceeded
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify.packages import Check, Step
from qq.verify.results import OVER_CAP, TIMED_OUT, Kind, Result

LARGEST_LOG = 256 * files.MB
# Its absence tells a sandbox that did not start from a command that failed.
_STARTED = b"qq: started\n"
_ANNOUNCE = ("/bin/sh", "-c", 'echo "qq: started"; exec "$@"', "qq")


@dataclass(frozen=True)
class Place:
    """A checkout of one commit, and the sandbox that commands run in there."""

    context: SandboxContext
    access: ExtraAccess
    commit: str
    shown_as: Path  # the lasting checkout that paths in its logs lead to


@dataclass(frozen=True)
class Shell:
    """Runs commands, logs them, and tells its caller how each goes."""

    logs: Path
    time_limit: float | None  # for the gate's commands, not for qq's own
    on_start: Callable[[Kind, str], None]
    on_result: Callable[[Result], None]

    def run(
        self,
        place: Place,
        step: Step,
        *,
        launcher: tuple[str, ...] = (),
        env: Mapping[str, str] | None = None,
        argv: process.Argv | None = None,
    ) -> Result:
        """Runs one command, or `argv` under its name. Past the time limit, it has failed."""
        context = place.context
        self.on_start(step.kind, step.check.title)
        started = now()
        log = self.logs / f"{started:%H%M%S-%f}-{os.urandom(2).hex()}-{step.kind}.log"
        command = Command(
            [*_ANNOUNCE, *launcher, *(argv or _in_shell(step.check))], context.tree, env or {}
        )
        secrets = context.secrets
        limit = context.stop.seconds if step.kind == "checkout" else self.time_limit
        launched = False
        over_cap = None
        with files.open_private(log, "xb") as file:
            try:
                with context.start(command, place.access) as child:
                    watchdog = _Watchdog(child, context.stop, limit)
                    for line in process.lines(child, watchdog.tick, files.MB):
                        if not launched and line == _STARTED:
                            launched = True
                        elif file.tell() < LARGEST_LOG:
                            file.write(redact(line, secrets))
                exit_code = TIMED_OUT if watchdog.fired else child.returncode
            except CapExceeded as error:
                over_cap = error.over
                exit_code = OVER_CAP
                file.write(f"\nqq: {error}\n".encode())
        result = Result(
            kind=step.kind,
            command=step.check.command,
            commit=place.commit,
            exit_code=exit_code,
            started=started,
            ended=now(),
            log=str(log),
            package=step.check.package,
            timed_out=watchdog.fired,
            over_cap=over_cap,
        )
        if not result.passed:
            context.explain_failure(result.excerpt(), place.access)
        _replace_in(log, context.seen_at, place.shown_as)
        self.on_result(result)
        if not launched:
            raise own_failure(f"The sandbox for `{result.title}` did not start", result)
        return result

    def prepare(self, place: Place, steps: Iterable[Step]) -> list[Result]:
        """Runs install or setup commands, up to the first that fails.

        A failure on the default branch's own code is no delegate's to repair, and so is an error.
        """
        results = []
        for step in steps:
            result = self.run(place, step)
            results.append(result)
            if result.passed:
                continue
            if place.context.cache == "fill":
                where = f"{place.context.repo.default_branch} itself"
                raise own_failure(f"{step.kind.title()} fails on {where}: `{result.title}`", result)
            break
        return results


def own_failure(what: str, result: Result) -> QQError:
    """Returns the error for a failure that says nothing about a delegate's work."""
    message = f"{what} ({result.ending}). Log: {result.log}\n{result.excerpt(1200)}"
    return QQError(message.strip(), Outcome.FAILED)


class _Watchdog:
    """Kills a command that has had its time. Raising instead would lose its last, unended line."""

    def __init__(self, child: process.Child, stop: Stop, seconds: float | None) -> None:
        self.child = child
        self.run_stop = stop
        self.seconds = seconds
        self.stop = Stop(None, stop.cancel_file, stop.signals, stop.also)
        self.fired = False

    def tick(self) -> None:
        self.stop.check()
        if self.fired or self.seconds is None or self.child.poll() is not None:
            return
        if time.monotonic() - self.stop.started > self.seconds:
            self.fired = True
            process.kill_descendants(self.child.pid)
            self.child.kill()
            self.run_stop.started += self.seconds  # or no time would be left for the repair


def _replace_in(log: Path, seen_at: Path, shown_as: Path) -> None:
    """Makes the paths in a log lead to a checkout that exists outside the sandbox."""
    old = os.fsencode(f"{seen_at}/")
    new = os.fsencode(f"{shown_as}/")
    rewritten = log.with_suffix(".new")
    with log.open("rb") as source, files.open_private(rewritten, "xb") as target:
        while line := source.readline(files.MB):  # a whole log may not fit in memory
            target.write(line.replace(old, new))
    rewritten.replace(log)


def _in_shell(check: Check) -> process.Argv:
    folder = shlex.quote(f"./{check.folder}")
    # pipefail, or `pytest | tee log` would always be green.
    return [programs.require("bash"), "-e", "-o", "pipefail", "-c", f"cd {folder}; {check.command}"]
