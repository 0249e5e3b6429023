"""A handoff, from checking its rails to the receiver's first reply."""

from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from qq import tasks
from qq.cockpit import home, terminals
from qq.cockpit.handoff import brief, owners, receiver
from qq.cockpit.handoff.owners import Owner
from qq.cockpit.handoff.rails import Rail, Rails
from qq.cockpit.terminals import processes
from qq.cockpit.terminals.processes import Process
from qq.core import files
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.git import worktrees
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.delivery import changes
from qq.observe import spans, store
from qq.observe.spans import Context

START_SECONDS = 180


class Result(Struct, kw_only=True):
    """What `qq handoff --json` prints."""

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
    """Checks the rails and, if all hold, hands the Task to a new Pi."""
    task = tasks.source(repo).load().get(task_id)
    rails = Rails(repo, task)
    with ExitStack() as held:
        if dry_run:
            rails.other_handoff = files.is_locked(repo.state.change(task.id).handoff_lock)
        else:
            rails.other_handoff = not _try_lock(repo.state.change(task.id).handoff_lock, held)
        result = Result(
            outcome=Outcome.SUCCEEDED,
            reason="Every rail holds. Nothing was started.",
            task=task.id,
            rails=rails.findings(),
            dry_run=dry_run,
        )
        if rails.checkout:
            result.worktree = rails.checkout.tree
            result.branch = rails.checkout.branch()
        broken = [rail for rail in result.rails if not rail.ok]
        if broken:
            result.outcome = Outcome.REFUSED
            result.reason = f"Rail '{broken[0].rail}': {broken[0].detail}"
        elif not dry_run:
            _transfer(rails, result)
    return result


def _try_lock(lock: Path, held: ExitStack) -> bool:
    """Takes a lock for as long as `held` lasts, and returns whether it was free."""
    try:
        held.enter_context(files.lock(lock, "Another handoff is under way."))
    except QQError:
        return False
    return True


def _transfer(rails: Rails, result: Result) -> None:
    """Starts the receiver on its brief, and writes in `result` how that went."""
    started = spans.now()
    repo = rails.repo
    task = rails.task
    checkout = rails.checkout
    assert checkout and checkout.tree
    previous = owners.load(checkout)
    trace = _trace(repo, task.id, previous)
    folder = repo.state.change(task.id)
    text = brief.compose(repo, task, plans=rails.plans, checkout=checkout)
    files.write_atomic(folder.handoff_brief, text)
    files.write_atomic(folder.handoff_log, "")
    arguments = [*receiver.flags(repo, checkout.tree), f"@{folder.handoff_brief}"]
    pi = home.pi_command(arguments, trace.environment(), folder.handoff_log)

    terminal = terminals.connect()
    panes = terminal.panes()
    project_home = home.find(repo, panes)
    if not project_home:
        raise QQError("Rail 'home': the project home has just closed. Open it with `qq home`.")
    name = home.free_name(worktrees.slug(task.id) or "task", {pane.name for pane in panes})
    stop = Stop(START_SECONDS)
    stop.check()
    pane = terminal.open_tab(project_home.space, name=name, folder=checkout.tree, argv=pi)
    process = None
    try:
        process = processes.first_in(terminal, pane)
        # Recorded before the wait, so that a killed qq leaves no working agent unrecorded.
        if process:
            former = _former_owners(checkout.tree, previous)
            owners.save(checkout, Owner(name=name, process=process, trace=trace, former=former))
        receiver.await_first_reply(process, folder.handoff_log, stop)
    except (QQError, OSError) as error:
        processes.kill(process)
        with suppress(QQError, OSError):
            terminal.close(pane)
        owners.save(checkout, previous)
        _note_failure(result, error)
    else:
        result.reason = f"Agent {name}, in a new tab of the home, is now accountable for {task.id}."
        result.agent = name
        result.pane = pane
        result.brief = folder.handoff_brief
    result.trace_id = trace.trace_id
    store.record(repo, _span(trace, started, result))


def _note_failure(result: Result, error: QQError | OSError) -> None:
    canceled = outcome_of(error) is Outcome.CANCELED
    result.outcome = Outcome.CANCELED if canceled else Outcome.FAILED
    result.reason = (
        f"The new Pi did not take {result.task} over, so its owner is unchanged. {error}"
    )


def _span(trace: Context, started: datetime, result: Result) -> spans.Span:
    """Returns a span of no length: the receiver's session hangs beneath it, and counts in full."""
    return trace.span(
        "handoff",
        started,
        started,
        phase=None,
        actor="accountable",
        source="qq",
        status="ok" if result.agent else "error",
        attributes={"task.id": result.task, "outcome": result.outcome},
    )


def _trace(repo: Repository, task_id: str, previous: Owner | None) -> Context:
    """Returns the caller's trace or, from a bare shell, the one the Task was last worked in."""
    if spans.inherited_trace_id():
        return Context.start()
    if previous:
        return previous.trace.sibling()
    change = changes.find(repo, task_id)
    if change and change.trace:
        return change.trace.sibling()
    return Context.start()


def _former_owners(tree: Path, previous: Owner | None) -> list[Process]:
    """Returns the agents in `tree` that have given it up: the caller, and those before it."""
    gave_up = set(processes.lineage())
    if previous:
        gave_up.update(previous.former)
    return [process for process, _ in processes.agents_in(tree) if process in gave_up]
