"""Resuming a run from the page. The run must outlive the page, so the command does it."""

import json

from qq.core import paths, process
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.delivery import changes, survey
from qq.dispatch.record import Run
from qq.studio import records


def obstacle(repo: Repository, run: Run) -> str | None:
    """Why the page offers no way to resume an ended run."""
    if records.is_demo(repo):
        return "The demo's scripted model has stopped, so this run cannot be resumed."
    if run.asked.task and changes.is_locked(repo, run.asked.task):
        return (
            f"The delivery of {run.asked.task} is running, and resumes this run itself if need be."
        )
    return survey.why_not_resume(repo, run)


def resume(repo: Repository, run: Run, text: str) -> None:
    if reason := obstacle(repo, run):
        raise QQError(reason)
    if run.progress.outcome is Outcome.BLOCKED and not text.strip():
        raise QQError("The run is waiting for an answer. Write one first.")
    # The answer goes by stdin, since every user can read a command line.
    resumed = ["--deliver", "--detach", "--json", "--", run.run_id]
    if text.strip():
        resumed.append("-")
    argv = [*paths.python_module("qq"), "runs", "resume", *resumed]
    done = process.run(argv, cwd=repo.primary, stdin=text.encode(), check=False, name="qq")
    if done.returncode:
        said = done.stdout.strip().rpartition(b"\n")[2]
        raise QQError(json.loads(said)["reason"] if said else done.stderr.decode(errors="replace"))
