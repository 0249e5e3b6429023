"""`qq link`"""

import difflib
from typing import Annotated, Any

import typer

from qq.cli import by_hand, output, run_options, run_view
from qq.cockpit.link import repairing
from qq.cockpit.link.prepare import next_commands, prepare
from qq.core import stop
from qq.core.config import GATE_FILE
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.dispatch import runs
from qq.dispatch.admission import Options

app = output.new_app()


@app.command()
def main(
    folder: output.Folder = None,
    actions: Annotated[
        bool, typer.Option("--actions", help="Also add qq's GitHub Actions workflow.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Try qq.yaml; if it is red, have a delegate repair it.")
    ] = False,
    model: run_options.Model = None,
    budget: run_options.Dollars = None,
    as_json: output.Json = False,
) -> None:
    """Give a repository qq's AGENTS.md, a backlog and a proposed qq.yaml. Nothing is committed.

    Example: qq link --repair
    """
    if not repair and (model or budget is not None):
        raise QQError("--model and --budget are for the delegate of --repair. Add that too.")
    repo, _ = repository.locate(folder)
    prepared = prepare(repo, with_actions=actions)
    if not as_json:
        for item in prepared.items:
            output.say(f"{item.action:<9}{item.path}")
            for line in item.detail.splitlines():
                output.say(f"{'':<11}{line}".rstrip())
        output.say()
    reason = f"Read qq.yaml. It counts once it is committed on {repo.default_branch}."
    commands = prepared.next_commands
    more: dict[str, Any] = {}
    if repair:
        options = run_options.for_one_run(model=model, usd=budget)
        with stop.deferred_signals():
            more = _repair(repo, options, as_json)
        reason = f"Every check passes. {reason}"
        commands = next_commands(repo, prepared.items, last="qq check")
    if as_json:
        more |= {"files": prepared.items, "next": commands}
        output.conclude(Outcome.SUCCEEDED, reason, as_json, **more)
        return
    output.say(f"{reason} Next:")
    for command in commands:
        output.say(f"  {command}")


def _repair(repo: Repository, options: Options, as_json: bool) -> dict[str, Any]:
    """Leaves a green qq.yaml in the primary checkout, or ends the command. Returns what it did."""
    primary = repo.checkout_at(repo.primary)
    logs = repo.state.check_logs / runs.new_id()
    runner, _ = by_hand.runner(repo, primary, logs, on_denial=lambda _: None)
    before = repairing.text_of(repo)
    trial = repairing.try_out(runner, primary, primary.head())
    if not trial.problems:
        return {"repaired": False}
    output.note(f"{run_view.check_lines(trial.results)}\nA delegate will repair {GATE_FILE}.")
    watch = run_view.progress(as_json)
    done = repairing.by_delegate(primary, before, trial, options=options, watch=watch)
    if done.text is None:
        run_view.verdict(done.run, as_json)
        output.finish(done.run.progress.outcome)
    repairing.adopt(repo, done, instead_of=before)
    lines = difflib.unified_diff(before.split("\n"), done.text.split("\n"), "red", "green", n=1)
    changes = "\n".join(line.rstrip("\n") for line in lines)
    if not as_json:
        output.say(f"\nA delegate changed {GATE_FILE}:\n{changes}\n")
        output.fields([("no longer runs", "\n".join(done.dropped))])
    return {"repaired": True, "run_id": done.run.run_id, "diff": changes, "dropped": done.dropped}
