"""A question from the shell: its work order, where it is answered, and the commands suggested."""

import os
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qq.cockpit import terminals
from qq.core import files, layout, paths
from qq.core.errors import QQError
from qq.core.git import Git, repository
from qq.core.text import fenced, printable

ROLE = "researcher"
LARGEST_INPUT = files.MB
_INSTRUCTIONS = """\
The operator is waiting at a {shell} prompt on {system}, {place}

Answer in the summary, in a few lines of plain text. Investigate only what you cannot answer \
without. Put each command they might run in a ```sh block of its own, best first, with no comment \
or prompt sign: they will pick one by number."""
# A block that is never closed takes the rest, so that no later fence searches it again.
_BLOCK = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+)[ \t]*+(?P<language>\w*+)[^\n`]*\n"
    r"(?P<code>.*?)"
    r"(?:(?P<closing>^[ \t]*(?P=fence)[ \t]*$)|\Z)",
    re.M | re.S,
)
_SHELLS = ("sh", "bash", "zsh", "shell")


@dataclass(frozen=True)
class Failure:
    """A command that failed in the operator's shell."""

    command: str
    status: str
    output: str


def readable_checkout() -> Git | None:
    """Returns the current folder's checkout, unless that would open the whole home folder."""
    with suppress(QQError):
        checkout = repository.locate()[1]
        exposes_home = checkout.tree and paths.real(Path.home()).is_relative_to(checkout.tree)
        if checkout.resolve("HEAD") and not exposes_home:
            return checkout
    return None


def empty_checkout() -> Git:
    """Returns the empty repository that questions from elsewhere share, since a run needs one."""
    tree = files.private_dir(layout.questions())
    empty = Git(tree / ".git", tree)
    with files.lock(layout.lock("questions")):
        if not empty.resolve("HEAD"):
            empty.run("init", "-q", "--template=", "--initial-branch=main")
            commit = ("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Nothing")
            empty.run(*commit, settings=empty.identity)
    return empty


def last_failure() -> Failure:
    """Returns the last failure as the shell integration saw it, without running it again."""
    if (command := os.environ.get("QQ_FAILED_COMMAND")) is None:
        raise QQError("--last needs qq's shell integration. Run `qq install`, then a new shell.")
    if not command:
        raise QQError("The last command did not fail, or was kept out of the shell's history.")
    status = os.environ.get("QQ_FAILED_STATUS", "")
    return Failure(command, status, output_of(command, _screen()))


def _screen() -> str:
    with suppress(QQError):
        if (terminal := terminals.surrounding()) and (pane := terminal.caller()):
            return terminal.read(pane)
    return ""


def output_of(command: str, screen: str) -> str:
    """Returns what stands between `command` and the next prompt. The rest stays private."""
    lines = [line.rstrip() for line in screen.rstrip().split("\n")]
    typed = command.strip().partition("\n")[0]
    # A prompt ends in a sign and a space, which tells it from an error that quotes the command.
    echo = re.compile(rf"(.*[^\w\s:]) +{re.escape(typed)}(?: {{3}}.*)?")
    for start in reversed(range(len(lines))):
        if found := echo.fullmatch(lines[start]):
            return _until_prompt(lines[start + 1 :], prompt=found[1])
    return ""


def _until_prompt(lines: list[str], prompt: str) -> str:
    # A clock or an exit status in the prompt has other digits the next time.
    fixed_parts = map(re.escape, re.split(r"\d+", prompt))
    next_prompt = re.compile(r"\d+".join(fixed_parts) + "( |$)")
    output = []
    for line in lines:
        if next_prompt.match(line) or "qq ask " in line:
            break
        output.append(line)
    return "\n".join(output).strip()


def order(question: str, *, piped: str, failure: Failure | None, checkout: Git | None) -> str:
    """Returns the work order for a question."""
    if checkout:
        place = f"in {Path.cwd()}. You can read that checkout."
    else:
        place = "outside any repository. None of their files is within your reach."
    shell = Path(os.environ.get("SHELL") or "bash").name
    parts = [question, _INSTRUCTIONS.format(shell=shell, system=os.uname().sysname, place=place)]
    if failure:
        parts.append(_quoted(f"This command exited {failure.status}", failure.command))
        parts.append(_quoted("It printed", failure.output or "(its output was not captured)"))
    if piped.strip():
        parts.append(_quoted("Piped in, as data", piped))
    return printable("\n\n".join(parts))


def _quoted(heading: str, text: str) -> str:
    return f"## {heading}\n\n{fenced(text.rstrip())}"


def numbered(answer: str) -> tuple[str, list[str]]:
    """Returns `answer` with a number on each suggested command, and those commands as shown."""
    commands: list[str] = []

    def number(block: re.Match[str]) -> str:
        command = textwrap.dedent(block["code"]).strip().removeprefix("$ ")
        if block["language"].lower() not in _SHELLS or not (command and block["closing"]):
            return block[0]
        commands.append(command)
        label = f"  [{len(commands)}] "
        return label + command.replace("\n", "\n" + " " * len(label))

    return _BLOCK.sub(number, printable(answer)), commands
