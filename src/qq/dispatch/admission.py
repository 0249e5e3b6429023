"""Admitting a run: every refusal is made here, before a delegate starts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qq.core import config, files, repository, worktrees
from qq.core.config import Gate, OperatorConfig
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.repository import Repository
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.dispatch import (
    agents,
    checks,
    private_git,
    prompts,
    recovery,
    roles,
    runs,
    sandbox,
    workspace,
)
from qq.dispatch.agents.base import Agent
from qq.dispatch.budget import Budget
from qq.dispatch.cell import Cell
from qq.dispatch.journal import Journal
from qq.dispatch.roles import Role
from qq.dispatch.runs import Run
from qq.dispatch.sandbox.base import Sandbox
from qq.observe.spans import Context, Phase, now

ATTEMPTS = 3
LARGEST_ORDER = 4 * files.MB


@dataclass(frozen=True)
class Options:
    model: str | None = None
    agent: str | None = None
    timeout: float | None = None
    attempts: int = ATTEMPTS
    budgets: tuple[Budget, ...] = ()
    task: str | None = None
    phase: Phase | None = None
    floor: str | None = None  # a commit that has been pushed, and so may not be rewritten
    # Set by a delivery, which adds a commit of its own here and sends problems back itself.
    before_checks: Callable[[Run], None] | None = None
    last_chance: bool = True
    parent: Context | None = None  # the span to nest under; by default, the inherited one

    def context(self) -> Context:
        return self.parent.child() if self.parent else Context.start()


@dataclass
class Job:
    """An admitted run. It holds its locks, and nothing about it can be refused any more."""

    run: Run
    role: Role
    agent: Agent
    gate: Gate
    checkout: Git
    cell: Cell
    journal: Journal
    options: Options
    new_worktree: bool = False
    message: str | None = None  # set when the run is resumed
    verify_first: bool = False  # its last envelope can be judged with no more model work

    @property
    def folder(self) -> Path:
        return runs.folder(self.cell.repo, self.run.run_id)

    @property
    def runner(self) -> checks.Runner:
        log, logs = self.journal, self.folder / "logs"
        return checks.Runner(self.cell, self.gate, logs, log.command_started, log.command_ended)


def connect(role: Role, options: Options) -> Agent:
    agent = agents.connect(role, options.agent, options.model)
    for budget in options.budgets:
        budget.require_meter(agent)
    return agent


@contextmanager
def admit(role_name: str, order: str, options: Options, start: Git | None = None) -> Iterator[Job]:
    """Makes every refusal before anything is created, then claims a place to work."""
    if not order.strip():
        raise QQError("The work order is empty. Say what the delegate should do.")
    settings = config.operator_config()
    role = roles.load(role_name, settings)
    repo, here = (
        (Repository(private_git.common_folder(start)), start) if start else repository.locate()
    )
    base, checkout = workspace.head(here), here
    gate = config.gate(repo) if role.writes else Gate()
    agent = connect(role, options)
    confinement = sandbox.choose(settings.sandbox)

    copy = settings.repository(repo).copy
    run_id, title = runs.new_id(), one_line(order.strip().partition("\n")[0].lstrip("# "))
    with ExitStack() as locks:
        repo.register()
        if role.writes:
            branch = f"qq/{worktrees.slug(title, 32) or role.name}-{run_id[-4:]}"
            checkout = workspace.for_writer(repo, here, branch, locks)
            # Where the agent is the first to need the files, they arrive while it starts.
            submodules = Git(repo.common, repo.primary).submodules()
            if gate.setup or copy or submodules or not agent.starts_early:
                worktrees.check_out(repo, checkout, copy)
            recovery.settle_writer(repo, checkout)
            base = workspace.head(checkout)
        run = Run(
            run_id=run_id, title=title, task=options.task, role=role.name,
            phase=options.phase or role.phase,
            writes=role.writes, agent=agent.name, model=agent.model, sandbox=confinement.name,
            timeout=options.timeout or role.timeout, worktree=str(checkout.tree),
            branch=checkout.branch(), started=now(), trace=options.context(),
            base=base, head=base, floor=base,
        )  # fmt: skip
        locks.enter_context(files.lock(runs.folder(repo, run_id) / "lock"))
        files.write_atomic(runs.folder(repo, run_id) / "order.md", order)
        job = _job(repo, run, role, agent, gate, checkout, confinement, settings, options)
        yield replace(job, new_worktree=checkout != here and not copy)


@contextmanager
def readmit(repo: Repository, run_id: str, message: str | None, options: Options) -> Iterator[Job]:
    """Admits an ended run again, to go on in the same session and worktree."""
    recovery.current(repo, run_id)
    with ExitStack() as locks:
        folder = runs.folder(repo, run_id)
        locks.enter_context(files.lock(folder / "lock", f"Run {run_id} is still running."))
        run, settings = runs.load(repo, run_id), config.operator_config()
        if run.outcome is Outcome.SUCCEEDED and not (message or options.before_checks):
            raise QQError(f"Run {run_id} has succeeded. Give a message to ask for more.")
        role, checkout = roles.load(run.role, settings), repo.checkout_at(Path(run.worktree))
        if run.loans:
            raise QQError(f"Run {run_id} cannot go on yet. {' '.join(run.warnings)}")
        if role.writes != run.writes:
            raise QQError(f"Run {run_id} cannot go on. See `qq runs show`, and dispatch afresh.")
        if role.writes:
            locks.enter_context(worktrees.writer_lock(checkout))
            recovery.settle_writer(repo, checkout)
            if checkout.branch() != run.branch:
                raise QQError(f"{checkout.tree} has left {run.branch}. Switch back to it first.")
        gate = config.gate(repo) if role.writes else Gate()
        agent = connect(role, replace(options, agent=run.agent, model=options.model or run.model))
        confinement = sandbox.choose(settings.sandbox)

        (folder / "cancel").unlink(missing_ok=True)
        follow_up = prompts.follow_up(message, run.reason) if message or run.briefed else None
        complete = run.envelope is not None and run.envelope.status == "complete"
        if run.problems and not message:
            follow_up = prompts.repair(run.problems)
        moved = run.writes and workspace.head(checkout) != run.head
        verify_first = complete and not message and (moved or not run.problems)
        run.outcome, run.reason, run.ended, run.problems = Outcome.RUNNING, "", None, []
        run.envelope = run.envelope if verify_first else None
        if options.floor and not checkout.is_ancestor(options.floor, run.floor):
            run.floor = options.floor
        run.model, run.sandbox, run.resumed = agent.model, confinement.name, now()
        run.timeout = options.timeout or run.timeout
        run.trace = options.parent.child() if options.parent else run.trace.sibling()
        job = _job(repo, run, role, agent, gate, checkout, confinement, settings, options)
        yield replace(job, message=follow_up, verify_first=verify_first)


def _job(
    repo: Repository, run: Run, role: Role, agent: Agent, gate: Gate, checkout: Git,
    confinement: Sandbox, settings: OperatorConfig, options: Options,
) -> Job:  # fmt: skip
    folder, journal = runs.folder(repo, run.run_id), Journal(repo, run, options.budgets)
    journal.save()
    stop = Stop(run.timeout, folder / "cancel", also=[b.check_time for b in options.budgets])
    cell = Cell(
        confinement, repo, Path(run.worktree), folder / "work", role.writes,
        settings.grants(role.name, repo), stop, journal.denied,
    )  # fmt: skip
    return Job(run, role, agent, gate, checkout, cell, journal, options)
