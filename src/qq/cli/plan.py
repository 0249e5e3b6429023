"""`qq plan`"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from qq.cli import inputs, output, run_view
from qq.cli.run_options import Dollars, Model, Tokens
from qq.core import stop
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import count, one_line
from qq.delivery import planning
from qq.dispatch import admission, recovery, runs
from qq.dispatch.budget import Budget
from qq.dispatch.record import Run
from qq.tasks.plan import Plan

app = output.new_app()


@app.command()
def main(
    goal: Annotated[
        str | None,
        typer.Argument(metavar="[GOAL]", help="Text, a file, a Task or an issue; - for stdin."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Create the Tasks without asking.")
    ] = False,
    earlier: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Go on with this plan. GOAL is then your reply."),
    ] = None,
    model: Model = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    as_json: output.Json = False,
) -> None:
    """Have a read-only planner split a goal into Tasks. None is created until you accept.

    Example: qq plan "Let customers pay with gift cards"
    """
    options = admission.Options(model, budgets=(Budget("plan", budget, max_tokens),))
    repo, run = _propose(inputs.read(goal or "", "The goal"), earlier, options, as_json)
    again = f"qq plan --run {run.run_id}"
    if run.progress.outcome is not Outcome.SUCCEEDED:
        reply = "ANSWER" if run.progress.outcome is Outcome.BLOCKED else "Go on"
        reason = "\n".join([run.progress.reason, *run.questions, f'Next: {again} "{reply}"'])
        output.conclude(
            run.progress.outcome, reason, as_json, run_id=run.run_id, questions=run.questions
        )
        output.finish(run.progress.outcome)
    path = planning.draft(repo, run)
    plan = planning.read(path)
    if not as_json:
        _show(plan, run.questions)
    accepted = plan if yes else None
    if not (yes or as_json) and sys.stdin.isatty() and sys.stdout.isatty():
        accepted = _ask(plan, path)
    known = {"run_id": run.run_id, "questions": run.questions, "file": path}
    if not accepted:
        reason = f"No Task was created. Edit {path} if you like, then run `{again} --yes`."
        output.conclude(Outcome.BLOCKED, reason, as_json, plan=plan, **known)
        output.finish(Outcome.BLOCKED)
    with stop.deferred_signals():
        parent, *made = planning.accept(repo, run.run_id, accepted)
    ids = [task.id for task in made]
    reason = f"Created {count(len(ids), 'Task')} under {parent.id}."
    reason += f" Next: qq deliver {' '.join(ids)} --stack"
    output.conclude(
        Outcome.SUCCEEDED, reason, as_json, plan=accepted, parent=parent.id, tasks=ids, **known
    )


def _propose(
    text: str, earlier: str | None, options: admission.Options, as_json: bool
) -> tuple[Repository, Run]:
    watch = run_view.progress(as_json)
    if not earlier:
        repo, checkout = repository.locate()
        goal = planning.goal_of(repo, text)
        with stop.deferred_signals():
            return repo, planning.start(checkout, goal, options=options, watch=watch)
    repo, run_id = runs.find(earlier)
    planning.record(repo, run_id)
    if not text.strip():
        return repo, recovery.current(repo, run_id)
    with stop.deferred_signals():
        return repo, planning.go_on(repo, run_id, text, options=options, watch=watch)


def _show(plan: Plan, questions: list[str]) -> None:
    output.say(f"{one_line(plan.title)}\n\n{plan.approach.strip()}\n")
    rows = []
    for part in plan.tasks:
        after = f"  (after {', '.join(part.depends_on)})" if part.depends_on else ""
        lines = [one_line(part.title) + after, part.description.strip()]
        lines += [f"[ ] {one_line(criterion, 2000)}" for criterion in part.criteria]
        rows.append((one_line(part.key, 24), "\n".join(lines)))
    output.fields([*rows, ("open", "\n".join(questions))])
    output.say()


def _ask(plan: Plan | None, path: Path) -> Plan | None:
    """Returns the plan as the operator accepts it, or None if they do not."""
    while True:
        print(
            "Create these Tasks? [y]es, [e]dit, [n]o: " if plan else "[e]dit, [n]o: ",
            end="",
            flush=True,
        )
        choice = sys.stdin.readline().strip().lower()[:1]
        if choice != "e":
            return plan if choice == "y" else None
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', "editor", path], check=False)
        try:
            plan = planning.read(path)
            _show(plan, [])
        except QQError as error:
            plan = None
            output.note(f"qq: {error}")
