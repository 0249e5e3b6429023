"""Starting and resuming a run. Every refusal is made here, before a delegate starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from msgspec import Struct

from qq.core import config, files
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.git import Git, repository, worktrees
from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.dispatch import agents, prompts, recovery, roles, runs
from qq.dispatch.agents.base import Agent
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Journal
from qq.dispatch.record import Asked, Measured, Progress, Run
from qq.dispatch.roles import Role
from qq.dispatch.workspace import new_worktree
from qq.observe.spans import Context, Phase, now
from qq.sandbox import choice, private_git
from qq.sandbox.base import Sandbox
from qq.sandbox.context import SandboxContext
from qq.verify import checks

LARGEST_ORDER = 4 * files.MB
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


@dataclass(frozen=True)
class Options:
    """What a command may set for a run, in place of its role's settings."""

    model: str | None = None
    agent: str | None = None
    timeout: float | None = None
    budgets: tuple[Budget, ...] = ()
    task: str | None = None
    phase: Phase | None = None
    protected_commit: str | None = None  # it has been pushed, and so may not be rewritten
    parent: Context | None = None  # the span to nest under; by default, the inherited one
    gate: Gate | None = None  # in place of the default branch's, for work on the gate itself

    def context(self) -> Context:
        return self.parent.child() if self.parent else Context.start()


@dataclass
class Job:
    """A run that holds its locks, and that nothing can refuse any more."""

    run: Run
    role: Role
    agent: Agent
    gate: Gate
    checkout: Git
    context: SandboxContext
    journal: Journal
    options: Options
    follow_up: str | None = None  # what a resumed run is told next
    needs_turn: bool = True  # else its last envelope can be judged with no more model work

    @property
    def folder(self) -> RunFolder:
        return self.context.repo.state.run(self.run.run_id)

    @property
    def runner(self) -> checks.Runner:
        return checks.Runner(
            context=self.context,
            gate=self.gate,
            logs=self.folder.logs,
            on_start=self.journal.command_started,
            on_result=self.journal.command_ended,
        )

    @property
    def quiet_runner(self) -> checks.Runner:
        """For commits other than the run's own, whose failures are no news."""
        context = replace(self.context, on_denial=lambda _: None)
        return checks.Runner(context, self.gate, self.folder.other_logs)


class _Tools(Struct, frozen=True):
    """What a run needs from the operator's settings. Gathering them makes most refusals."""

    role: Role
    gate: Gate
    agent: Agent
    sandbox: Sandbox

    @staticmethod
    def gather(repo: Repository, role: Role, options: Options) -> "_Tools":
        return _Tools(
            role=role,
            gate=(options.gate or config.gate(repo)) if role.writes else Gate(),
            agent=connect(role, options),
            sandbox=choice.choose(config.operator_config().sandbox),
        )


def connect(role: Role, options: Options) -> Agent:
    """Returns the role's agent, or refuses one that the budgets could not stop."""
    agent = agents.connect(role, options.agent, options.model)
    for budget in options.budgets:
        budget.require_meter(agent)
    return agent


@contextmanager
def start_run(
    role_name: str, order: str, options: Options, start: Git | None = None
) -> Iterator[Job]:
    """Claims a place to work for a new run. Refusals come before anything is created."""
    if not order.strip():
        raise QQError("The work order is empty. Say what the delegate should do.")
    role = roles.load(role_name, config.operator_config())
    if start:
        repo = Repository(private_git.common_folder(start))
        checkout = start
    else:
        repo, checkout = repository.locate()
    base = checkout.head()
    tools = _Tools.gather(repo, role, options)

    run_id = runs.new_id()
    title = one_line(order.strip().partition("\n")[0].lstrip("# "))
    with ExitStack() as locks:
        repo.register()
        new_branch = f"qq/{worktrees.slug(title, 32) or role.name}-{run_id[-4:]}"
        tree = checkout.tree
        branch = checkout.branch()
        # Commits on the default branch would be a merge that the operator never made.
        unfit_to_write = checkout.folder == repo.common or branch == repo.default_branch
        if role.writes and unfit_to_write:
            tree = worktrees.path_for(repo, new_branch)
            branch = new_branch
        elif role.writes:
            _claim_worktree(repo, checkout, locks)
            branch = _put_on_branch(checkout, new_branch)
            base = checkout.head()
        asked = Asked(
            title=title,
            task=options.task,
            role=role.name,
            phase=options.phase or role.phase,
            writes=role.writes,
            agent=tools.agent.name,
            model=tools.agent.model,
            sandbox=tools.sandbox.name,
            timeout=options.timeout or role.timeout,
            worktree=str(tree),
            branch=branch,
            base=base,
        )
        progress = Progress(started=now(), trace=options.context(), protected_commit=base)
        run = Run(run_id=run_id, asked=asked, progress=progress, measured=Measured(head=base))
        folder = repo.state.run(run_id)
        locks.enter_context(files.lock(folder.lock))
        files.write_atomic(folder.order, order)
        if tree != checkout.tree:
            checkout = _create_worktree(repo, run, new_branch)
            locks.enter_context(worktrees.writer_lock(checkout))
        yield _job(repo, run, checkout, tools=tools, options=options)


def _create_worktree(repo: Repository, run: Run, branch: str) -> Git:
    """Records the run and then makes its worktree, so that a checkout cut short has an owner."""
    journal = Journal(repo, run)
    journal.save()
    try:
        return new_worktree.create(repo, branch, run.asked.base)
    except (QQError, OSError) as error:
        journal.finish(outcome_of(error), str(error))
        remedy = f"`qq runs resume {run.run_id}` tries the checkout again."
        raise QQError(f"{error}\n{remedy}", outcome_of(error)) from None


def _claim_worktree(repo: Repository, checkout: Git, locks: ExitStack) -> None:
    """Locks an existing worktree, and completes what a killed run left undone in it."""
    locks.enter_context(worktrees.writer_lock(checkout))
    recovery.settle_writer(repo, checkout)
    new_worktree.finish(repo, checkout)


def _put_on_branch(checkout: Git, new_branch: str) -> str:
    """Returns the checkout's branch, which is `new_branch` if its HEAD was detached."""
    if any((checkout.folder / name).exists() for name in _UNFINISHED):
        raise QQError(
            f"A merge or rebase is unfinished in {checkout.tree}. Finish or abort it first."
        )
    if current := checkout.branch():
        return current
    checkout.run("branch", "--no-track", "--", new_branch, "HEAD")
    checkout.run("symbolic-ref", "HEAD", f"refs/heads/{new_branch}")
    return new_branch


@contextmanager
def resume_run(
    repo: Repository, run_id: str, message: str | None, options: Options
) -> Iterator[Job]:
    """Claims an ended run again, to go on in the same session and worktree."""
    recovery.current(repo, run_id, may_install=True)
    folder = repo.state.run(run_id)
    with ExitStack() as locks:
        locks.enter_context(files.lock(folder.lock, f"Run {run_id} is still running."))
        run = runs.load(repo, run_id)
        role = roles.load(run.asked.role, config.operator_config())
        checkout = new_worktree.of_run(repo, run)
        if run.progress.private_repos:
            raise QQError(f"Run {run_id} cannot go on yet. {' '.join(run.measured.warnings)}")
        if role.writes != run.asked.writes:
            raise QQError(f"Run {run_id} cannot go on. See `qq runs show`, and dispatch afresh.")
        if role.writes:
            _claim_worktree(repo, checkout, locks)
            if checkout.branch() != run.asked.branch:
                left = f"{checkout.tree} has left {run.asked.branch}."
                raise QQError(f"{left} Switch back to it first.")
        own = replace(options, agent=run.asked.agent, model=options.model or run.asked.model)
        tools = _Tools.gather(repo, role, own)

        folder.cancel_request.unlink(missing_ok=True)
        follow_up = prompts.resuming(run, message, folder.logs)
        if message and options.task:  # a delivery has worded it
            follow_up = message
        elif message:
            run.progress.add_follow_up(message)
        needs_turn = bool(message) or _needs_turn(run, checkout)
        if message or not run.claims_complete:
            run.progress.envelope = None
        _reopen(run, checkout, tools, options)
        job = _job(repo, run, checkout, tools=tools, options=options)
        yield replace(job, follow_up=follow_up, needs_turn=needs_turn)


def _needs_turn(run: Run, checkout: Git) -> bool:
    """Whether the delegate has yet to finish, or has problems that nobody has built on since."""
    moved = run.asked.writes and checkout.head() != run.measured.head
    return not run.claims_complete or (bool(run.measured.problems) and not moved)


def _reopen(run: Run, checkout: Git, tools: _Tools, options: Options) -> None:
    run.asked = msgspec.structs.replace(
        run.asked,
        model=tools.agent.model,
        sandbox=tools.sandbox.name,
        timeout=options.timeout or run.asked.timeout,
    )
    run.measured.problems = []
    if not run.progress.turns:
        run.measured.warnings = []  # about a worktree that is whole by now
    progress = run.progress
    progress.outcome = Outcome.RUNNING
    progress.reason = ""
    progress.resumed = now()
    progress.ended = None
    progress.trace = options.parent.child() if options.parent else progress.trace.sibling()
    pushed = options.protected_commit
    if pushed and not checkout.is_ancestor(pushed, progress.protected_commit):
        progress.protected_commit = pushed


def _job(repo: Repository, run: Run, checkout: Git, *, tools: _Tools, options: Options) -> Job:
    folder = repo.state.run(run.run_id)
    journal = Journal(repo, run, options.budgets)
    journal.save()
    deadlines = [budget.check_time for budget in options.budgets]
    context = SandboxContext(
        sandbox=tools.sandbox,
        repo=repo,
        tree=Path(run.asked.worktree),
        scratch=folder.work,
        writable=tools.role.writes,
        grants=config.operator_config().grants(tools.role.name, repo),
        stop=Stop(run.asked.timeout, folder.cancel_request, also=deadlines),
        on_denial=journal.denied,
        checkout=checkout,
    )
    return Job(
        run=run,
        role=tools.role,
        agent=tools.agent,
        gate=tools.gate,
        checkout=checkout,
        context=context,
        journal=journal,
        options=options,
    )
