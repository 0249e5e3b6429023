"""Handoff: a fresh Pi in the project home becomes accountable for a Task."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from qq.cockpit import home, terminals
from qq.cockpit.handoff.brief import write as write_brief
from qq.cockpit.handoff.rails import Owner, Rail, Rails, owner_file, owner_of
from qq.cockpit.terminals import presence, processes
from qq.cockpit.terminals.processes import Process
from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.delivery import changes
from qq.models import pi_models
from qq.observe import spans, store
from qq.observe.spans import Context
from qq.tasks.backlog import tasks

START_SECONDS = 180


class Result(Struct, kw_only=True):
    outcome: Outcome
    reason: str
    task: str
    rails: list[Rail]
    dry_run: bool = False
    worktree: Path | None = None
    branch: str | None = None
    agent: str | None = None
    pane: str | None = None
    brief: Path | None = None
    trace_id: str | None = None


def hand_off(repo: Repository, task_id: str, dry_run: bool = False) -> Result:
    backlog = tasks.load(repo)
    rails = Rails(repo, backlog, backlog.get(task_id))
    with ExitStack() as held:
        rival = _take_turn(repo, rails.task.id, held, dry_run)
        found = [rival if rival and rail.rail == "owner" else rail for rail in rails.findings()]
        result = Result(
            outcome=Outcome.SUCCEEDED, reason="Every rail holds. Nothing was started.",
            task=rails.task.id, rails=found, dry_run=dry_run,
        )  # fmt: skip
        if checkout := rails.checkout:
            result.worktree, result.branch = checkout.tree, checkout.branch()
        if broken := next((rail for rail in found if not rail.ok), None):
            result.outcome, result.reason = (
                Outcome.REFUSED,
                f"Rail '{broken.rail}': {broken.detail}",
            )
        elif not dry_run:
            _transfer(rails, result)
    return result


def _take_turn(repo: Repository, task_id: str, held: ExitStack, dry_run: bool) -> Rail | None:
    """Takes the Task's handoff lock, or returns the rail that its holder breaks."""
    lock = repo.state.change(task_id).root / "handoff.lock"
    busy = f"Another handoff of {task_id} is under way."
    with suppress(QQError):
        if not dry_run:
            return held.enter_context(files.lock(lock, busy))
        if not files.is_locked(lock):
            return None
    return Rail("owner", False, busy)


def _transfer(rails: Rails, result: Result) -> None:
    repo, task, checkout, started = rails.repo, rails.task, rails.checkout, spans.now()
    assert checkout and checkout.tree
    before, folder = owner_of(checkout), repo.state.change(task.id).root
    trace, brief, log = _trace(repo, task.id, before), folder / "handoff.md", folder / "handoff.log"
    files.write_atomic(brief, write_brief(repo, task, rails.plans, checkout))
    files.write_atomic(log, "")
    arguments = [*_wary_flags(repo, checkout.tree), f"@{brief}"]
    pi = home.pi_command(arguments, trace.environment(), log)

    terminal = terminals.connect()
    panes = terminal.panes()
    if not (project_home := home.find(repo, panes)):
        raise QQError("Rail 'home': the project home has just closed. Open it with `qq home`.")
    name = home.free_name(worktrees.slug(task.id) or "task", {pane.name for pane in panes})
    stop = Stop(START_SECONDS)
    stop.check()
    pane = terminal.open_tab(project_home.space, name, checkout.tree, pi)
    receiver = None
    try:
        receiver = processes.first_in(terminal, pane)
        # Recorded before the wait, so that a killed qq leaves no working agent unrecorded.
        if receiver:
            _record(checkout, Owner(name=name, process=receiver, trace=trace), before)
        _await_first_reply(receiver, log, stop)
    except (QQError, OSError) as error:
        processes.kill(receiver)
        with suppress(QQError, OSError):
            terminal.close(pane)
        _restore(checkout, before)
        canceled = isinstance(error, QQError) and error.outcome is Outcome.CANCELED
        result.outcome = Outcome.CANCELED if canceled else Outcome.FAILED
        result.reason = (
            f"The new Pi did not take {task.id} over, so its owner is unchanged. {error}"
        )
    else:
        result.reason = f"Agent {name}, in a new tab of the home, is now accountable for {task.id}."
        result.agent, result.pane, result.brief = name, pane, brief
    result.trace_id = trace.trace_id
    # A marker of no length: the receiver's session hangs beneath it, and must count in full.
    span = trace.span(
        "handoff", started, started, phase=None, actor="accountable", source="qq",
        status="ok" if result.agent else "error",
        attributes={"task.id": task.id, "outcome": result.outcome},
    )  # fmt: skip
    store.record(repo, span)


def _trace(repo: Repository, task_id: str, before: Owner | None) -> Context:
    """The caller's trace. From a bare shell, the one that the Task was last worked in."""
    change = changes.find(repo, task_id)
    earlier = before.trace if before else change and change.trace
    return earlier.sibling() if earlier and not spans.inherited_trace_id() else Context.start()


def _wary_flags(repo: Repository, tree: Path) -> list[str | Path]:
    """The receiver is not confined, so it loads nothing from a tree that a delegate could write."""
    agent = pi_models.agent_folder().absolute()
    # Even a project that is not approved may say where sessions go. This is Pi's usual place.
    usual = agent / "sessions" / f"--{re.sub(r'[/:]', '-', str(tree)[1:])}--"
    sessions = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or usual
    # An MCP server started with `npx` or `python -m` would look in the tree first.
    flags: list[str | Path] = ["--no-approve", "--no-context-files", "--no-mcp"]
    # Pi's look for package updates runs npm in the tree, under the tree's `.npmrc`.
    flags += ["--offline", "--session-dir", sessions]
    guides = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    for folder, names in ((agent, ("APPEND_SYSTEM.md",)), (agent, guides), (repo.primary, guides)):
        if guide := next(filter(Path.is_file, (folder / name for name in names)), None):
            flags += ["--append-system-prompt", guide]
    return flags


def _record(checkout: Git, owner: Owner, before: Owner | None) -> None:
    assert checkout.tree
    inside, caller = dict(processes.agents_in(checkout.tree)), processes.lineage()
    owner.former = [p for p in {*caller, *(before.former if before else ())} if p in inside]
    files.save(owner_file(checkout), owner)


def _restore(checkout: Git, before: Owner | None) -> None:
    if before:
        files.save(owner_file(checkout), before)
    else:
        owner_file(checkout).unlink(missing_ok=True)


def _await_first_reply(receiver: Process | None, log: Path, stop: Stop) -> None:
    """A Pi that is up but cannot reach its model has taken nothing over."""
    while receiver and receiver.alive:
        agent = processes.agents_by_ancestor().get(receiver.pid)
        if said := agent and presence.of(agent):
            if said.answered:
                return
            if said.status == "done" or (said.error and said.status == "idle"):
                raise QQError(one_line(said.error, 400) or "Its model said nothing.")
        stop.sleep(0.05)
    complaint = one_line(log.read_text(errors="replace"), 600)
    raise QQError(f"It exited: {complaint or 'with no message.'}")
