"""`qq ask`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from qq.cli import output, run_view
from qq.cli.dispatch import Model
from qq.cockpit import ask
from qq.core import files, stop
from qq.core.errors import QQError
from qq.core.text import count, one_line
from qq.dispatch import admission
from qq.dispatch.run import execute

app = output.new_app()


@app.command()
def main(
    words: Annotated[list[str] | None, typer.Argument(metavar="[QUESTION]")] = None,
    last: Annotated[bool, typer.Option("--last", help="Explain the command that failed.")] = False,
    model: Model = None,
    as_json: output.Json = False,
) -> None:
    """Ask a confined, read-only delegate. Piped input is its context.

    A suggested command that you pick is put at your prompt, and not run.

    Example: git diff | qq ask "What could this break?"
    """
    question = " ".join(words or []).strip() or ("Why did it fail, and what fixes it?" * last)
    if not question:
        raise QQError('There is no question. Write `qq ask "QUESTION"` or `qq ask --last`.')
    ask.require_read_only()
    failure, checkout = ask.last_failure() if last else None, ask.readable_checkout()
    if failure:
        lines = count(len(failure.output.splitlines()), "line")
        output.note(f"Sending `{one_line(failure.command)}` (exit {failure.status}) and {lines}.")
    order = ask.order(question, piped_input(), failure, checkout)
    options = admission.Options(model=model)
    admitted = admission.start_run(ask.ROLE, order, options, checkout or ask.empty_checkout())
    with admitted as job, stop.deferred_signals():
        run = execute(job, run_view.progress(as_json) if sys.stderr.isatty() else None)
    answer, commands = ask.numbered(run.progress.envelope.summary if run.progress.envelope else "")
    if as_json:
        output.json_line(run_view.result(run) | {"answer": answer, "commands": commands})
    elif run.progress.envelope:
        output.say("\n".join([answer, *run.progress.envelope.open_questions]))
        offer(commands)
    else:
        run_view.verdict(run, as_json)
    output.finish(run.progress.outcome)


def piped_input() -> str:
    content = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(ask.LARGEST_INPUT + 1)
    if len(content) > ask.LARGEST_INPUT:
        raise QQError("The piped input is larger than the limit of 1 MB. Try `| tail -n 500 |`.")
    return content.decode("utf-8-sig", errors="replace")


def offer(commands: list[str]) -> None:
    """Leaves the picked command for the shell's prompt hook."""
    target = os.environ.get("QQ_PICK_FILE")
    if not (commands and target and sys.stdout.isatty()):
        return
    numbered = {str(number): command for number, command in enumerate(commands, 1)}
    with open("/dev/tty", errors="replace") as keyboard:  # stdin may be the pipe
        while True:
            print(f"Put at the prompt ({'/'.join(numbered)}, or Enter for none): ", end="")
            sys.stdout.flush()
            if (choice := keyboard.readline().strip()) in ("", *numbered):
                break
    if choice:
        files.write_atomic(Path(target), numbered[choice])
