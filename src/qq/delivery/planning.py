"""From a goal to Tasks: a read-only planner proposes, and the operator accepts."""

import os
import re
from pathlib import Path

import msgspec
import yaml

from qq import tasks
from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery import orders
from qq.dispatch import admission, roles
from qq.dispatch.admission import Job, Options
from qq.dispatch.journal import Watcher
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.dispatch.run import execute
from qq.forges import transport
from qq.tasks import plan as plans
from qq.tasks.base import Task, is_hold
from qq.tasks.plan import Goal, Plan

ROLE = "planner"
LONGEST_GOAL = 100_000  # it becomes a Task, of which each part's implementer is told
_NAMES_A_TASK = re.compile(r"#\d+|[A-Za-z]+-\d+(\.\d+)*|https?://\S+/issues/\d+/?")
_FENCE = re.compile(r"^(`{3,})\w*[ \t]*\n(.*?)^\1[ \t]*$", re.M | re.S)
_HAS_TASKS = re.compile(r'(?m)^tasks:|"tasks" *:')


class Planning(files.Record, kw_only=True):
    """What a planner's run is for, and what has come of it."""

    goal: Goal
    created: list[str] = []


def goal_of(repo: Repository, given: str) -> Goal:
    """Returns the goal in a file, a Task or an issue, if `given` names one; else `given` itself."""
    name = given.strip()
    if os.path.isfile(name):
        return Goal(files.read_text(Path(name)))
    if not _NAMES_A_TASK.fullmatch(name):
        return Goal(given)
    task = tasks.source(repo).load().get(name)
    return Goal(
        f"{task.id}: {task.title}\n\n{orders.task_text(task)}",
        task=task.id if task.path else "",
        issue="" if task.path else task.id,
        # A hold is not copied, so that lifting it from the goal frees the parts too.
        labels=[label for label in task.labels if not is_hold(label)],
        assignees=task.assignees,
        milestone=task.milestone,
    )


def start(checkout: Git, goal: Goal, *, options: Options, watch: Watcher) -> Run:
    if not goal.text.strip():
        raise QQError("The goal is empty. Say what you want built.")
    if len(goal.text) > LONGEST_GOAL:
        raise QQError(f"The goal is longer than the limit of {LONGEST_GOAL:,} characters.")
    roles.require_read_only(ROLE, "qq plan")
    order = f"Plan this: {goal.text.strip()}"
    with admission.start_run(ROLE, order, options, checkout) as job:
        files.save(job.folder.planning, Planning(goal=goal))
        return execute(job, watch, judge=_judge_plan)


def go_on(repo: Repository, run_id: str, message: str, *, options: Options, watch: Watcher) -> Run:
    """Gives the planner an answer, or asks it for another plan."""
    with admission.resume_run(repo, run_id, message, options) as job:
        return execute(job, watch, judge=_judge_plan)


def _judge_plan(job: Job, found: list[Problem]) -> list[Problem]:
    if found:
        return []
    try:
        _proposed(job.run)
    except QQError as error:
        return [Problem("bad_plan", str(error))]
    return []


def _proposed(run: Run) -> Plan:
    summary = run.progress.envelope.summary if run.progress.envelope else ""
    blocks = [text for _, text in _FENCE.findall(summary)] or [summary]
    plan = next(filter(_HAS_TASKS.search, blocks), blocks[0])  # the others quote code
    return plans.parse(plan, "The plan in the summary")


def record(repo: Repository, run_id: str) -> Planning:
    """Returns a planner's record, unless its Tasks have been created."""
    try:
        found = files.load(repo.state.run(run_id).planning, Planning)
    except FileNotFoundError:
        raise QQError(f"Run {run_id} is not one of `qq plan`.") from None
    if found.created:
        raise QQError(f"That plan has been accepted already, as {listing(found.created)}.")
    return found


def draft(repo: Repository, run: Run) -> Path:
    """Returns the file with the planner's latest plan, which is the operator's to edit."""
    path = repo.state.run(run.run_id).plan(run.progress.turns)
    if not path.exists():
        content = msgspec.to_builtins(_proposed(run))
        files.write_atomic(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))
    return path


def read(path: Path) -> Plan:
    return plans.parse(files.read_text(path), path)


def accept(repo: Repository, run_id: str, plan: Plan) -> list[Task]:
    """Creates the plan's Tasks, once. Returns the goal's Task, and then those."""
    folder = repo.state.run(run_id)
    with files.lock(folder.lock, f"Run {run_id} is still running."):
        found = record(repo, run_id)
        transport.fetch(repo)  # or an id might be one that someone has just pushed
        made = tasks.source(repo).create_subtasks(found.goal, plan)
        found.created = [task.id for task in made[1:]]
        files.save(folder.planning, found)
    return made
