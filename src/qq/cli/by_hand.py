"""What `qq check` and `qq shell` share: the implementer's sandbox, with no model in it."""

from collections.abc import Callable
from pathlib import Path

from qq.cli import output
from qq.core import config, files
from qq.core.config import GATE_FILE
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.dispatch import gate_sandbox
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.sandbox.records import Denial
from qq.verify.checks import Runner


def runner(
    repo: Repository, checkout: Git, logs: Path, on_denial: Callable[[Denial], None]
) -> tuple[Runner, str]:
    """Returns a runner of the gate, and which qq.yaml that is from.

    Only the primary checkout's may be uncommitted: a delegate could have written another's.
    """
    if checkout.tree == repo.primary and _is_edited(checkout):
        source = f"the uncommitted {GATE_FILE}"
        gate = config.parse_gate(files.read_text(repo.primary / GATE_FILE), source)
        config.require_packages(gate, source, git=repo.git, commit=checkout.head())
    else:
        source = f"{GATE_FILE} on {repo.default_branch}"
        gate = config.gate(repo)
    found = Runner(
        context=sandbox(repo, logs, on_denial),
        gate=gate,
        logs=logs,
        on_start=_note_progress,
        trusted=True,
        wait_for_removal=False,
    )
    return found, source


def _is_edited(checkout: Git) -> bool:
    assert checkout.tree
    if not (checkout.tree / GATE_FILE).is_file():
        return False
    untracked_too = ("--ignored", "--untracked-files=all")
    return bool(checkout.text("status", "--porcelain", *untracked_too, "--", GATE_FILE))


def sandbox(repo: Repository, folder: Path, on_denial: Callable[[Denial], None]) -> SandboxContext:
    """Returns the implementer's sandbox, and tells the operator what it cannot do."""
    context = gate_sandbox.create(repo, folder, on_denial=on_denial)
    if caveat := choice.untold_caveat(context.sandbox):
        output.note(caveat)
    return context


def _note_progress(kind: str, text: str) -> None:
    if kind != "checkout":
        output.note(f"{kind}: {text}")
