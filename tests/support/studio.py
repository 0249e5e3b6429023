"""Stored runs and Changes for the status and studio tests, and a running `qq studio`."""

import itertools
import json
from datetime import timedelta

import httpx
import msgspec

from qq import tasks
from qq.core import files
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.delivery import changes, facts, next_step, observer, orders
from qq.delivery.change import Change
from qq.dispatch import runs
from qq.dispatch.envelope import Envelope
from qq.dispatch.record import Asked, Measured, Progress, Run
from qq.observe.spans import Context, now
from qq.observe.usage import Usage

_numbers = itertools.count()


def repository(path):
    repo = Repository(path / ".git")
    repo.register()
    return repo


def make_run(worktree="/tree", outcome="succeeded", days=0, cost=1.0, question=None, **more):
    """A run's record. `more` may name a field of any of its parts."""
    started = now() - timedelta(days=days, minutes=5)
    said = question and Envelope("blocked", "I need a decision.", open_questions=[question])
    fields = {
        "run_id": f"{started:%Y%m%d-%H%M%S}-{next(_numbers):04x}", "outcome": Outcome(outcome),
        "title": "Add a feature", "role": "implementer", "phase": "implementation", "writes": True,
        "agent": "pi", "model": "scripted/model", "sandbox": "bubblewrap", "timeout": 60,
        "worktree": worktree, "branch": "main", "started": started, "turns": 1,
        "ended": None if outcome == "running" else started + timedelta(minutes=4),
        "trace": Context.start(), "usage": Usage(1000, 100, cost_usd=cost),
        "envelope": said or (Envelope("complete", "Done.") if outcome == "succeeded" else None),
        "base": "HEAD", "head": "HEAD", "protected_commit": "HEAD",
    } | more  # fmt: skip

    def part(kind):
        return kind(**{name: fields.pop(name) for name in kind.__struct_fields__ if name in fields})

    return Run(asked=part(Asked), progress=part(Progress), measured=part(Measured), **fields)


def store_run(repo, outcome="succeeded", days=0, events=(), **more):
    run = make_run(**{"worktree": str(repo.primary), "outcome": outcome, "days": days} | more)
    runs.save(repo, run)
    add_events(repo, run, *events)
    return run


def add_events(repo, run, *events):
    lines = msgspec.json.Encoder().encode_lines(events)
    files.append_lines(repo.state.run(run.run_id).events, lines)


def store_change(repo, task, stage, outcome, *its_runs, reason="It stopped.", checked=None, pull_request=None, **more):  # fmt: skip
    """Stores the facts of a delivery that reached `stage`, with the branch and Task they are about."""
    base = repo.git.resolve("refs/heads/main")
    fields = {
        "task": task, "title": f"Work on {task}", "branch": f"qq/{task.lower()}",
        "worktree": str(repo.primary), "base": base, "started": now() - timedelta(minutes=9),
    }  # fmt: skip
    change = Change(**fields | more)
    ref = f"refs/heads/{change.branch}"
    if stage != "retired" and not repo.git.resolve(ref):
        repo.git.run("update-ref", ref, base)
    head = checked or repo.git.resolve(ref) or base
    found = [
        facts.TaskCarried("" if stage == "retired" else _write_task(repo, change)),
        facts.Began(Context.start(), facts.Flags(), forge=bool(pull_request)),
        *(facts.RunStarted(run.run_id, writes=run is its_runs[0]) for run in its_runs),
    ]
    if stage != "implementing":
        found += _checked_and_reviewed(repo, found[0].task_digest, head, its_runs, stage)
    if pull_request:
        found += [facts.Pushed(head), facts.PullSeen(pull_request), facts.CiSeen(head, (), "none")]
    change = change.with_facts(*found)
    if stage in ("ready", "landed"):
        change = change.with_facts(facts.Described(next_step.evidence_digest(change)))
    if outcome != "running":
        change = change.with_facts(facts.Ended(now(), Outcome(outcome), reason, None, Usage()))
    last = {"landed": [facts.Landed(head)], "retired": [facts.Retired()]}
    return changes.record(repo, change, *last.get(stage, []))


def _write_task(repo, change):
    """Returns the digest of a Task that git overlooks, so that no merge command has to stash it."""
    path = repo.primary / f"backlog/tasks/{change.task.lower()} - Work.md"
    if not (known := tasks.source(repo).find([change.task])):
        files.write_atomic(
            path, f"---\nid: {change.task}\ntitle: {json.dumps(change.title)}\n---\n"
        )
        files.write_atomic(repo.primary / "backlog/config.yml", "task_prefix: T\n")
        files.write_atomic(repo.common / "info/exclude", "backlog/\n")
        known = tasks.source(repo).find([change.task])
    return orders.task_digest(known[change.task])


def _checked_and_reviewed(repo, task_digest, head, its_runs, stage):
    """Runs that the test did not give are a month old, and so are in no week's spend."""
    if stage == "retired":
        return []
    writer = its_runs[0] if its_runs else store_run(repo, days=30, cost=0)
    tip = repo.default_tip()
    gate = observer.gate_digest(repo, tip)
    found = [
        facts.RunStarted(writer.run_id, writes=True),
        facts.Checked(head, gate, tip, writer.run_id, writer.progress.turns, writer.measured.gate),
    ]
    if stage in ("ready", "landed"):
        review = its_runs[1] if its_runs[1:] else store_run(repo, days=30, cost=0, role="reviewer", writes=False)  # fmt: skip
        reviewed = facts.Reviewed(head, task_digest, "reviewer", review.run_id, 1)
        found += [facts.RunStarted(review.run_id, writes=review is writer), reviewed]
    return found


def alive(repo, run):
    """Holds a run's lock, as its process would."""
    return files.lock(repo.state.run(run.run_id).lock)


def start_studio(world, *flags, **options):
    """The process, and a client whose addresses are relative to the printed link."""
    process = world.start("studio", "--json", *(flags or ["--no-open"]), **options)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return process, httpx.Client(base_url=json.loads(line)["url"], trust_env=False, timeout=120)
