"""`qq check`"""

from qq.cli import output, run_view
from qq.core import config, files, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.text import count
from qq.dispatch import roles, runs
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.sandbox.records import Denial
from qq.verify import checks, packages

app = output.new_app()


@app.command()
def main(as_json: output.Json = False) -> None:
    """Run setup and checks on HEAD just as they would run on a delegate's commit.

    They come from qq.yaml on the default branch, and run confined, in a fresh checkout.

    Example: qq check
    """
    settings = config.operator_config()
    repo, checkout = repository.locate()
    commit, gate = checkout.head(), config.gate(repo)
    if not (wanted := packages.checks(gate)):
        raise QQError(
            f"unchecked: no checks are declared. Commit a qq.yaml on {repo.default_branch} with a "
            'line such as `checks: ["pytest -q"]`.'
        )
    if dirty := checkout.dirty_files():
        output.note(f"Checking {commit[:12]}, without {count(len(dirty), 'uncommitted file')}.")
    role = roles.load("implementer", settings)
    confinement, folder = choice.choose(settings.sandbox), repo.state.check_logs / runs.new_id()
    if confinement.caveat:
        output.note(confinement.caveat)
    repo.register()
    denied: list[Denial] = []
    cell = SandboxContext(
        confinement, repo, folder, folder / "work", True, settings.grants(role.name, repo),
        stop.Stop(role.timeout), denied.append,
    )  # fmt: skip
    runner = checks.Runner(cell, gate, folder, lambda kind, text: output.note(f"{kind}: {text}"))
    results = []
    try:
        with stop.deferred_signals():
            results = runner.check(checkout, commit, wanted)
        failed = [result for result in results if not result.passed]
        outcome = Outcome.FAILED if failed else Outcome.SUCCEEDED
        reason = (
            f"{failed[0].failure()} {failed[0].output()}"
            if failed
            else f"Every check passed on {commit[:12]}."
        )
    except QQError as error:
        outcome, reason = error.outcome, str(error)
    finally:
        files.remove_tree(cell.scratch)
    denied = list(dict.fromkeys(denied))
    if as_json:
        found = {"commit": commit, "checks": results, "denials": denied}
        output.json_line({"outcome": outcome, "reason": reason, **found})
    else:
        output.headline(outcome, reason)
        output.fields(
            [("checks", run_view.check_lines(results)), ("denied", run_view.denial_lines(denied))]
        )
    output.finish(outcome)
