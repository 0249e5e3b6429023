"""`qq check`"""

from collections.abc import Callable
from pathlib import Path

from qq.cli import output, run_view
from qq.core import config, files, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.text import count
from qq.dispatch import roles, runs
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.sandbox.records import Denial
from qq.verify import checks, packages
from qq.verify.results import Result

app = output.new_app()


@app.command()
def main(as_json: output.Json = False) -> None:
    """Run setup and checks on HEAD just as they would run on a delegate's commit.

    They come from qq.yaml on the default branch, and run confined, in a fresh checkout.

    Example: qq check
    """
    repo, checkout = repository.locate()
    commit = checkout.head()
    gate = config.gate(repo)
    wanted = packages.checks(gate)
    if not wanted:
        raise QQError(
            f"unchecked: no checks are declared. Commit a qq.yaml on {repo.default_branch} with a "
            'line such as `checks: ["pytest -q"]`.'
        )
    if dirty := checkout.dirty_files():
        output.note(f"Checking {commit[:12]}, without {count(len(dirty), 'uncommitted file')}.")
    folder = repo.state.check_logs / runs.new_id()
    denied: list[Denial] = []
    context = _implementers_sandbox(repo, folder, denied.append)
    repo.register()
    runner = checks.Runner(context, gate, folder, _note_progress)
    results = []
    try:
        with stop.deferred_signals():
            results = runner.check(checkout, commit, wanted)
        outcome, reason = _verdict(results, commit)
    except QQError as error:
        outcome = error.outcome
        reason = str(error)
    finally:
        files.remove_tree(context.scratch)

    denials = list(dict.fromkeys(denied))
    output.conclude(outcome, reason, as_json, commit=commit, checks=results, denials=denials)
    if not as_json:
        rows = [
            ("checks", run_view.check_lines(results)),
            ("denied", run_view.denial_lines(denials)),
        ]
        output.fields(rows)
    output.finish(outcome)


def _implementers_sandbox(
    repo: Repository, folder: Path, on_denial: Callable[[Denial], None]
) -> SandboxContext:
    """Returns a sandbox with the access and time limit that an implementer's checks get."""
    settings = config.operator_config()
    role = roles.load("implementer", settings)
    sandbox = choice.choose(settings.sandbox)
    if caveat := choice.untold_caveat(sandbox):
        output.note(caveat)
    return SandboxContext(
        sandbox=sandbox,
        repo=repo,
        tree=folder,
        scratch=RunFolder(folder).work,
        writable=True,
        grants=settings.grants(role.name, repo),
        stop=stop.Stop(role.timeout),
        on_denial=on_denial,
    )


def _note_progress(kind: str, text: str) -> None:
    output.note(f"{kind}: {text}")


def _verdict(results: list[Result], commit: str) -> tuple[Outcome, str]:
    for result in results:
        if not result.passed:
            return Outcome.FAILED, f"{result.failure()} {result.output()}"
    return Outcome.SUCCEEDED, f"Every check passed on {commit[:12]}."
