"""What the page can do. Each is a qq command, which writes the records and outlives the page."""

import json
import os

from qq.core import paths, process
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.delivery import changes, survey
from qq.delivery.change import Change
from qq.delivery.facts import Began, Flags
from qq.dispatch import recovery, runs
from qq.dispatch.record import Run
from qq.studio import records

_DEMO = "The demo's scripted model has stopped, so nothing more can be done here."


def obstacle(repo: Repository, run: Run) -> str | None:
    """Says why an ended run cannot be resumed, if it cannot."""
    task = run.asked.task
    if records.is_demo(repo):
        return _DEMO
    if task and changes.is_locked(repo, task):
        return f"The delivery of {task} is running, and resumes this run itself if need be."
    if stranded := survey.why_not_resume(repo, run):
        return stranded
    if not os.path.isdir(run.asked.worktree):
        return f"It cannot be resumed, since {run.asked.worktree} is no longer a worktree."
    return None


def resume(repo: Repository, run: Run, text: str) -> None:
    if run.progress.outcome is Outcome.BLOCKED and not text.strip():
        raise QQError("The run is waiting for an answer. Write one first.")
    if reason := obstacle(repo, run):
        raise QQError(reason)
    _qq(repo, ["runs", "resume", "--deliver", "--detach"], run.run_id, text)


def steer(repo: Repository, run: Run, text: str) -> None:
    if not text.strip():
        raise QQError("Write a message first.")
    _qq(repo, ["runs", "steer"], run.run_id, text)


def cancel_run(repo: Repository, run: Run) -> None:
    _qq(repo, ["runs", "cancel"], run.run_id)


def change_command(repo: Repository, action: str, task: str) -> None:
    _qq(repo, ["change", action], task)


def deliver(repo: Repository, change: Change) -> None:
    """Delivers it again, with the model and caps of the last time."""
    if records.is_demo(repo):
        raise QQError(_DEMO)
    began = change.latest(Began)
    flags = began.flags if began else Flags()
    options = {
        "model": flags.model,
        "timeout": flags.timeout and f"{flags.timeout:f}s",
        "budget": flags.usd,
        "max-tokens": flags.tokens,
        "max-time": flags.seconds and f"{flags.seconds:f}s",
    }
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    _qq(repo, ["deliver", "--detach", *given], change.task)


def comment(repo: Repository, change: Change, text: str, *, place: str, commit: str) -> None:
    """Gives the implementer a comment on a line of `commit`, whether it is at work or not."""
    if not text.strip():
        raise QQError("Write a comment first.")
    if not (change.implementer and runs.exists(repo, change.implementer)):
        raise QQError(f"{change.task} has no implementer to tell. Deliver it first.")
    run = recovery.current(repo, change.implementer)
    where = f" on {one_line(place, 400)}, as of {one_line(commit[:12])}" if place.strip() else ""
    message = f"The operator comments{where}:\n\n{text}"
    if run.progress.outcome is Outcome.RUNNING:
        steer(repo, run, message)
    else:
        resume(repo, run, message)


def _qq(repo: Repository, command: list[str], subject: str, text: str = "") -> None:
    """Runs a command, and raises its reason if it fails."""
    argv = [*paths.python_module("qq"), *command, "--json", "--", subject]
    if text.strip():
        argv.append("-")  # by stdin, since every user can read a command line
    done = process.run(argv, cwd=repo.primary, stdin=text.encode(), check=False, name="qq")
    if done.returncode:
        said = done.stdout.strip().rpartition(b"\n")[2]
        raise QQError(json.loads(said)["reason"] if said else done.stderr.decode(errors="replace"))
