"""Stored runs and Changes for the status and studio tests, and a running `qq studio`."""

import itertools
import json
from datetime import timedelta

import httpx
import msgspec

from qq.core import files
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.delivery import changes
from qq.dispatch import runs
from qq.dispatch.envelope import Envelope
from qq.observe.spans import Context, now
from qq.observe.usage import Usage

_numbers = itertools.count()


def repository(path):
    repo = Repository(path / ".git")
    repo.register()
    return repo


def store_run(repo, outcome="succeeded", days=0, cost=1.0, events=(), question=None, **more):
    started = now() - timedelta(days=days, minutes=5)
    fields = {
        "run_id": f"{started:%Y%m%d-%H%M%S}-{next(_numbers):04x}", "outcome": Outcome(outcome),
        "title": "Add a feature", "role": "implementer", "phase": "implementation", "writes": True,
        "agent": "pi", "model": "scripted/model", "sandbox": "bubblewrap", "timeout": 60,
        "worktree": str(repo.primary), "branch": "main", "started": started,
        "ended": None if outcome == "running" else started + timedelta(minutes=4),
        "trace": Context.start(), "usage": Usage(1000, 100, cost_usd=cost),
        "envelope": question and Envelope("blocked", "I need a decision.", open_questions=[question]),
        "base": "HEAD", "head": "HEAD", "floor": "HEAD",
    }  # fmt: skip
    run = runs.Run(**fields | more)
    runs.save(repo, run)
    add_events(repo, run, *events)
    return run


def add_events(repo, run, *events):
    lines = msgspec.json.Encoder().encode_lines(events)
    files.append_lines(repo.state.run(run.run_id).events, lines)


def store_change(repo, task, stage, outcome, *its_runs, **more):
    fields = {
        "task": task, "title": f"Work on {task}", "branch": f"qq/{task.lower()}",
        "worktree": str(repo.primary), "base": "HEAD", "started": now() - timedelta(minutes=9),
        "stage": stage, "outcome": Outcome(outcome), "ended": None if outcome == "running" else now(),
        "runs": [run.run_id for run in its_runs], "implementer": its_runs[0].run_id if its_runs else None,
    }  # fmt: skip
    change = changes.Change(**fields | more)
    changes.save(repo, change)
    return change


def alive(repo, run):
    """Holds a run's lock, as its process would."""
    return files.lock(repo.state.run(run.run_id).root / "lock")


def start_studio(world, *flags, **options):
    """The process, and a client whose addresses are relative to the printed link."""
    process = world.start("studio", "--json", *(flags or ["--no-open"]), **options)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return process, httpx.Client(base_url=json.loads(line)["url"], trust_env=False, timeout=120)
