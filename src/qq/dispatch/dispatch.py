"""One run, top to bottom: admit, set up, let the delegate work, check what it claims."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from qq.core import config, files, repository, worktrees
from qq.core.config import Gate, OperatorConfig
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.repository import Repository
from qq.core.stop import Stop
from qq.core.text import count, listing, one_line
from qq.dispatch import (
    agents,
    checks,
    envelope,
    private_git,
    prompts,
    recovery,
    roles,
    runs,
    sandbox,
    turn,
    workspace,
)  # fmt: skip
from qq.dispatch.agents.base import Agent, Session
from qq.dispatch.cell import Cell, Extra
from qq.dispatch.journal import Journal, Watcher
from qq.dispatch.roles import Role
from qq.dispatch.runs import Run
from qq.dispatch.sandbox.base import Sandbox
from qq.observe.spans import Context, now

ATTEMPTS = 3
LARGEST_ORDER = 4 * files.MB


@dataclass(frozen=True)
class Options:
    model: str | None = None
    agent: str | None = None
    timeout: float | None = None
    attempts: int = ATTEMPTS
    task: str | None = None
    parent: Context | None = None  # the span to nest under; by default, the inherited one

    def context(self) -> Context:
        return self.parent.child() if self.parent else Context.start()


@dataclass(frozen=True)
class Job:
    """An admitted run. It holds its locks, and nothing about it can be refused any more."""

    run: Run
    role: Role
    agent: Agent
    gate: Gate
    checkout: Git
    cell: Cell
    journal: Journal
    attempts: int
    new_worktree: bool = False
    message: str | None = None  # set when the run is resumed

    @property
    def folder(self) -> Path:
        return runs.folder(self.cell.repo, self.run.run_id)

    @property
    def runner(self) -> checks.Runner:
        log, logs = self.journal, self.folder / "logs"
        return checks.Runner(self.cell, self.gate, logs, log.command_started, log.command_ended)


@contextmanager
def admit(role_name: str, order: str, options: Options, start: Path | None = None) -> Iterator[Job]:
    """Makes every refusal before anything is created, then claims a place to work."""
    if not order.strip():
        raise QQError("The work order is empty. Say what the delegate should do.")
    settings = config.operator_config()
    role = roles.load(role_name, settings)
    repo, here = repository.locate(start)
    base, checkout = workspace.head(here), here
    gate = config.gate(repo) if role.writes else Gate()
    agent = agents.connect(role, options.agent, options.model)
    confinement = sandbox.choose(settings.sandbox)

    run_id, title = runs.new_id(), one_line(order.strip().partition("\n")[0].lstrip("# "))
    with ExitStack() as locks:
        repo.register()
        if role.writes:
            branch = f"qq/{worktrees.slug(title, 32) or role.name}-{run_id[-4:]}"
            checkout = workspace.for_writer(repo, here, branch, settings, locks)
            _recover_previous_writer(repo, checkout)
            base = workspace.head(checkout)
        run = Run(
            run_id=run_id, title=title, task=options.task, role=role.name, phase=role.phase,
            writes=role.writes, agent=agent.name, model=agent.model, sandbox=confinement.name,
            timeout=options.timeout or role.timeout, worktree=str(checkout.tree),
            branch=checkout.branch(), started=now(), trace=options.context(), base=base, head=base,
        )  # fmt: skip
        locks.enter_context(files.lock(runs.folder(repo, run_id) / "lock"))
        files.write_atomic(runs.folder(repo, run_id) / "order.md", order)
        job = _job(repo, run, role, agent, gate, checkout, confinement, settings, options)
        copied = settings.repository(repo).copy
        yield replace(job, new_worktree=checkout != here and not copied)


@contextmanager
def readmit(repo: Repository, run_id: str, message: str | None, options: Options) -> Iterator[Job]:
    """Admits an ended run again, to go on in the same session and worktree."""
    recovery.current(repo, run_id)
    with ExitStack() as locks:
        folder = runs.folder(repo, run_id)
        locks.enter_context(files.lock(folder / "lock", f"Run {run_id} is still running."))
        run, settings = runs.load(repo, run_id), config.operator_config()
        if run.outcome is Outcome.SUCCEEDED and not message:
            raise QQError(f"Run {run_id} has succeeded. Give a message to ask for more.")
        role, checkout = roles.load(run.role, settings), repo.checkout_at(Path(run.worktree))
        if role.writes != run.writes or run.loans:
            raise QQError(f"Run {run_id} cannot go on. See `qq runs show`, and dispatch afresh.")
        if role.writes:
            locks.enter_context(worktrees.writer_lock(checkout))
            _recover_previous_writer(repo, checkout)
            if checkout.branch() != run.branch:
                raise QQError(f"{checkout.tree} has left {run.branch}. Switch back to it first.")
        gate = config.gate(repo) if role.writes else Gate()
        agent = agents.connect(role, run.agent, options.model or run.model)
        confinement = sandbox.choose(settings.sandbox)

        (folder / "cancel").unlink(missing_ok=True)
        follow_up = prompts.follow_up(message, run.reason) if message or run.briefed else None
        run.outcome, run.reason, run.ended, run.envelope = Outcome.RUNNING, "", None, None
        run.model, run.sandbox, run.resumed = agent.model, confinement.name, now()
        run.timeout = options.timeout or run.timeout
        run.trace = options.parent.child() if options.parent else run.trace.sibling()
        job = _job(repo, run, role, agent, gate, checkout, confinement, settings, options)
        yield replace(job, message=follow_up)


def _recover_previous_writer(repo: Repository, checkout: Git) -> None:
    if previous := workspace.last_writer(checkout):
        with suppress(FileNotFoundError):  # its record has been reaped
            recovery.current(repo, previous)


def _job(
    repo: Repository, run: Run, role: Role, agent: Agent, gate: Gate, checkout: Git,
    confinement: Sandbox, settings: OperatorConfig, options: Options,
) -> Job:  # fmt: skip
    folder, journal = runs.folder(repo, run.run_id), Journal(repo, run)
    journal.save()
    cell = Cell(
        confinement, repo, Path(run.worktree), folder / "work", role.writes,
        settings.grants(role.name, repo), Stop(run.timeout, folder / "cancel"), journal.denied,
    )  # fmt: skip
    return Job(run, role, agent, gate, checkout, cell, journal, options.attempts)


def execute(job: Job, watch: Watcher | None = None) -> Run:
    """Runs an admitted job to its end. However that comes, the record says the truth."""
    job.journal.watch = watch or job.journal.watch
    try:
        outcome, reason = _work(job)
    except QQError as error:
        outcome, reason = error.outcome, str(error)
    except OSError as error:
        outcome, reason = Outcome.FAILED, str(error)
    job.journal.finish(outcome, reason)
    job.cell.drop_cache()
    return job.run


def _work(job: Job) -> tuple[Outcome, str]:
    prompt = _prepare(job)
    for attempt in range(1, job.attempts + 1):
        job.journal.step(f"{job.role.name} on {job.run.model}, attempt {attempt}")
        ending, problems = _delegate(job, prompt)
        problems += _read_envelope(job.run, ending)
        if (said := job.run.envelope) and said.status != "complete":
            return Outcome(said.status), one_line(said.summary, 600)
        if said:
            problems += _hold_claims_against_git(job, said)
        problems += _run_checks(job)
        if not problems:
            return Outcome.SUCCEEDED, _success(job.run)
        job.journal.step(f"not accepted: {_headlines(problems)}")
        prompt = prompts.repair(problems)
    tries = count(job.attempts, "attempt")
    return Outcome.EXHAUSTED, f"Not accepted after {tries}. {_headlines(problems)}"


def _prepare(job: Job) -> str:
    """Sets the worktree up, and returns the first prompt."""
    run, failed_setup = job.run, None
    if job.cell.sandbox.caveat:
        job.journal.step(job.cell.sandbox.caveat)
    if run.writes:
        untouched = workspace.last_writer(job.checkout) is None
        failed_setup = job.runner.set_up(job.checkout, untouched)
        workspace.take_over(job.checkout, run, job.new_worktree and not job.gate.setup)
    if run.briefed and job.message:
        return job.message
    order = prompts.order(
        files.read_text(job.folder / "order.md", 2 * LARGEST_ORDER), run, failed_setup
    )
    return f"{order}\n\n{job.message}" if job.message else order


def _delegate(job: Job, prompt: str) -> tuple[turn.Ending, list[str]]:
    """One turn in a fresh private git folder, whose commits come home however the turn ends."""
    run, work = job.run, job.cell.scratch
    run.turns += 1
    job.journal.save()
    files.write_atomic(prompt_file := job.folder / f"prompt-{run.turns}.md", prompt)
    loans, git = private_git.lend(job.checkout, work / "git" / str(run.turns))
    system = prompts.system(job.role, run, job.gate)
    launch = job.agent.launch(Session(run.run_id, work, job.cell.repo, job.cell.tree, system))
    run.loans = loans if run.writes else []
    job.journal.save()
    readable = git + Extra(read=[files.private_dir(job.folder / "logs"), *job.role.skills])
    try:
        ending = turn.take(job.agent, launch, prompt_file, job.cell, readable, job.journal)
    finally:
        problems = workspace.collect(job.cell, run) if run.writes else []
        job.journal.save()
    if workspace.leaks(job.checkout, run, launch.secrets):
        problems.append("A commit holds the model's credential. Rewrite your commits without it.")
    return ending, problems


def _read_envelope(run: Run, ending: turn.Ending) -> list[str]:
    run.envelope = None
    if ending.voided_by:
        return [f"An error came after the envelope, so it does not count ({ending.voided_by})."]
    if not ending.submitted:
        return ["No envelope: the turn ended without an accepted call to `structured_output`."]
    parsed = envelope.parse(ending.submitted.data)
    if isinstance(parsed, str):
        return [parsed]
    run.envelope = parsed
    return []


def _hold_claims_against_git(job: Job, said: envelope.Envelope) -> list[str]:
    run = job.run
    made = [commit.id for commit in run.commits]
    problems = list(envelope.false_claims(said, made, run.files_changed, run.branch, job.cell.tree))
    if left := sorted(set(run.uncommitted) - set(run.found_dirty)):
        problems.append(f"Left uncommitted, so not delivered: {listing(left)}. Commit or remove.")
    elif run.writes and not run.files_changed:
        problems.append("Reported `complete`, but no commit changes anything.")
    return problems


def _run_checks(job: Job) -> list[str]:
    run = job.run
    if not run.files_changed:
        return []
    run.checks = job.runner.check(job.checkout, run.head)
    run.gate = checks.verdict(run.checks)
    claimed = run.envelope is not None and run.envelope.says_checks_pass
    lead = "False claim: the checks do not pass." if claimed else "Red check."
    return [f"{lead} {result.evidence()}" for result in run.checks if not result.passed]


def _headlines(problems: list[str]) -> str:
    return " ".join(one_line(problem.partition(" Full log: ")[0], 300) for problem in problems)


def _success(run: Run) -> str:
    if not run.writes:
        return "A valid envelope from a read-only role; what it reports is unchecked."
    if run.gate == "unchecked":
        return "Its claims match git, but the work is unchecked: qq.yaml declares no checks."
    passed = count(sum(result.kind == "check" for result in run.checks), "check")
    return f"Its claims match git, and qq saw {passed} pass on {run.head[:12]}."
