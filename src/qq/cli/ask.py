"""`qq ask`"""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qq.cli import output, run_view
from qq.cli.run_options import Dollars, Tokens
from qq.cockpit import ask, council
from qq.core import files, stop
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.text import count, one_line
from qq.dispatch import admission, roles
from qq.dispatch.budget import Budget
from qq.dispatch.record import Run
from qq.dispatch.run import execute

app = output.new_app()


@app.command()
def main(
    words: Annotated[list[str] | None, typer.Argument(metavar="[QUESTION]")] = None,
    last: Annotated[bool, typer.Option("--last", help="Explain the command that failed.")] = False,
    by_council: Annotated[
        bool, typer.Option("--council", help="Ask several models, who criticise each other.")
    ] = False,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PROVIDER/ID[:THINKING]",
            help="Instead of the role's model; for a council, give one for each member.",
        ),
    ] = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    as_json: output.Json = False,
) -> None:
    """Ask a confined, read-only delegate. Piped input is its context.

    A suggested command that you pick is put at your prompt, and not run.

    Example: git diff | qq ask "What could this break?"
    """
    question = " ".join(words or []).strip()
    if last and not question:
        question = "Why did it fail, and what fixes it?"
    if not question:
        raise QQError('There is no question. Write `qq ask "QUESTION"` or `qq ask --last`.')
    roles.require_read_only(ask.ROLE, "qq ask")
    failure = None
    if last:
        failure = ask.last_failure()
        lines = count(len(failure.output.splitlines()), "line")
        output.note(f"Sending `{one_line(failure.command)}` (exit {failure.status}) and {lines}.")
    checkout = ask.readable_checkout()
    order = ask.order(question, piped=_piped_input(), failure=failure, checkout=checkout)
    checkout = checkout or ask.empty_checkout()
    whole = Budget("question", budget, max_tokens)
    more: dict[str, Any] = {}
    if by_council:
        options = admission.Options(budgets=(whole,))
        run, members = _hold_council(order, checkout, given=model or [], options=options)
        more = {"council": members, "usage": whole.spent}
        output.note(f"The council spent {whole.spent}.")
    else:
        options = admission.Options(model=model[-1] if model else None, budgets=(whole,))
        with (
            admission.start_run(ask.ROLE, order, options, checkout) as job,
            stop.deferred_signals(),
        ):
            run = execute(job, run_view.progress(as_json) if sys.stderr.isatty() else None)
    envelope = run.progress.envelope
    answer, commands = ask.numbered(envelope.summary if envelope else "")
    if as_json:
        output.json_line(run_view.result(run) | {"answer": answer, "commands": commands} | more)
    elif envelope:
        output.say("\n".join([answer, *envelope.open_questions]))
        _offer(commands)
    else:
        run_view.verdict(run, as_json)
    output.finish(run.progress.outcome)


def _hold_council(
    order: str, checkout: Git, *, given: list[str], options: admission.Options
) -> tuple[Run, list[dict[str, str]]]:
    """Returns the run that gave the verdict, and what each member said."""
    models = council.models_for(given, options)
    with stop.deferred_signals():
        held = council.hold(order, checkout, models=models, options=options, tell=output.note)
    for run in held.absent:
        output.note(f"{run.asked.model} gave no answer. {run.progress.reason}")
    members = []
    for member in held.members:
        who = {"model": member.run.asked.model, "run_id": member.run.run_id}
        output.note(f"{member.letter} is {member.run.asked.model}, run {member.run.run_id}")
        if not held.verdict.progress.envelope:  # what has been paid for is still shown
            output.note(member.answer)
        said = {"answer": member.answer, "criticism": member.criticism}
        members.append({"letter": member.letter, **who, **said})
    return held.verdict, members


def _piped_input() -> str:
    if sys.stdin.isatty():
        return ""
    content = sys.stdin.buffer.read(ask.LARGEST_INPUT + 1)
    if len(content) > ask.LARGEST_INPUT:
        raise QQError("The piped input is larger than the limit of 1 MB. Try `| tail -n 500 |`.")
    return files.decode_loosely(content)


def _offer(commands: list[str]) -> None:
    """Asks the operator to pick a command, and leaves it for the shell's prompt hook."""
    target = os.environ.get("QQ_PICK_FILE")
    if not (commands and target and sys.stdout.isatty()):
        return
    numbered = {str(number): command for number, command in enumerate(commands, 1)}
    question = f"Put at the prompt ({'/'.join(numbered)}, or Enter for none): "
    with open("/dev/tty", errors="replace") as keyboard:  # stdin may be the pipe
        while True:
            print(question, end="", flush=True)
            choice = keyboard.readline().strip()
            if not choice or choice in numbered:
                break
    if choice:
        files.write_atomic(Path(target), numbered[choice])
