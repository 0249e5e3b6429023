"""One run, top to bottom: set up, let the delegate work, and check what it claims.

`execute` is the whole of `qq dispatch`. A delivery calls the same steps, with its own in between.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from qq.core import files
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.git import partial_clone
from qq.core.text import count
from qq.dispatch import judging, outages, prompts, repair, steering, turn
from qq.dispatch.admission import LARGEST_ORDER, Job
from qq.dispatch.agents import mcp_servers
from qq.dispatch.agents.base import Session
from qq.dispatch.events import Event
from qq.dispatch.journal import Watcher
from qq.dispatch.problems import Problem, headlines, only_the_base_is_red
from qq.dispatch.record import Run
from qq.dispatch.workspace import found_work, last_writer, measuring, scratch
from qq.knowledge import lessons
from qq.models.providers import ProviderError
from qq.sandbox import choice, git_filters, private_git
from qq.sandbox.caps.watch import CapExceeded
from qq.sandbox.context import ExtraAccess
from qq.verify import worktree

ATTEMPTS = 3
# Given what is wrong with a turn's report, returns what else is wrong with its work.
Judge = Callable[[Job, list[Problem]], list[Problem]]


def _run_the_gate(job: Job, found: list[Problem]) -> list[Problem]:
    if not job.run.asked.writes:
        return []
    head = job.run.measured.head
    return judging.run_checks(job, head, base=judging.base_of(job), prove=not found)


def execute(
    job: Job,
    watch: Watcher | None = None,
    *,
    judge: Judge = _run_the_gate,
    attempts: int = ATTEMPTS,
) -> Run:
    """Runs a job until its work is accepted, or its attempts are used up."""
    with recorded(job, watch):
        prompt = prepare(job)
        work = _Order(job, judge, prompt if job.needs_turn else None)
        repair.until_accepted(work, attempts)
    return job.run


class _Order(Struct):
    """A work order, as the repair loop sees it."""

    job: Job
    judge: Judge
    prompt: str | None  # None judges the last turn again
    attempts: int = 1
    told: set[str] = set()  # the subjects of the problems that have gone back

    def advance(self) -> list[Problem]:
        problems = attempt(self.job, self.prompt)
        problems += self.judge(self.job, problems)
        judging.conclude(self.job, problems)
        if only_the_base_is_red(problems, self.told):
            why = (
                f"{headlines(problems)} It is red on the base too, and the delegate has left it "
                "so. Mend the base and dispatch again; or, if that is this order's job, say so "
                f'with `qq runs resume {self.job.run.run_id} "TEXT"`.'
            )
            raise QQError(why, Outcome.BLOCKED)
        return problems

    def send_back(self, problems: list[Problem]) -> None:
        self.attempts += 1
        for problem in problems:
            self.told.update(problem.subjects)
        self.prompt = prompts.repair(problems, self.job.folder.logs)


@contextmanager
def recorded(job: Job, watch: Watcher | None = None) -> Iterator[None]:
    """Ends the run with the block. An expected error becomes its outcome, and goes no further."""
    if watch:
        job.journal.watch = watch
    try:
        yield
    except (QQError, OSError) as error:
        job.journal.finish(outcome_of(error), str(error))
    else:
        if job.run.measured.problems:
            job.journal.finish(Outcome.EXHAUSTED, f"Not accepted. {why_rejected(job.run)}")
        else:
            job.journal.finish(Outcome.SUCCEEDED, _why_accepted(job.run))
    scratch.drop(job.run, job.folder)


def prepare(job: Job) -> str:
    """Sets the worktree up, and returns the prompt for the next turn."""
    run = job.run
    if caveat := choice.untold_caveat(job.context.sandbox):
        job.journal.step(caveat)
    text = files.read_text(job.folder.order, 2 * LARGEST_ORDER)
    failed_setup = None
    if run.asked.writes:
        untouched = last_writer.read(job.checkout) is None
        if not run.progress.turns:
            partial_clone.fetch_files(job.checkout, run.asked.base)
            git_filters.require_working(job.context, job.checkout)
        found_work.save_ignored(job.context, job.folder.found)
        failed_setup = job.runner.set_up(job.checkout, text, untouched=untouched)
        last_writer.record(job.checkout, run.run_id)
        found_work.save_edits(job.checkout, run)
    job.context = worktree.for_delegate(job.context, job.checkout)
    if run.progress.briefed and job.follow_up:
        return job.follow_up
    order = prompts.order(text, run, failed_setup)
    if left_out := worktree.note(job.checkout).left_out:
        order += f"\n\n{prompts.not_installed(left_out)}"
    if run.asked.writes and (view := job.context.view) and view.overlays:
        names = [os.path.relpath(overlay.folder, view.tree) for overlay in view.overlays]
        order += f"\n\n{prompts.mounted(map(found_work.shown, names))}"
    if learned := lessons.section(job.context.repo, text):
        order += f"\n\n{learned}"
    if job.follow_up:
        return f"{order}\n\n{job.follow_up}"
    return order


def attempt(job: Job, prompt: str | None) -> list[Problem]:
    """Gives the delegate a turn, and returns where its report and git disagree.

    With no prompt, the last turn's report is held against the branch as it is now.
    """
    problems = []
    if prompt:
        problems = _take_turn_with_retries(job, prompt)
    elif job.run.asked.writes:
        measuring.record_external_commits(job.checkout, job.run)
        job.run.measured.warnings = []
        measuring.measure(job.context, job.checkout, job.run)
        judging.look_for_leaks(job)
    return problems + judging.hold_report_against_git(job)


def _take_turn_with_retries(job: Job, prompt: str) -> list[Problem]:
    """Takes a turn, past rate limits and outages, and until it has had every message."""
    failures = 0
    for _ in range(outages.MOST_RESTARTS):
        outages.wait_for_provider(job)
        prompt = "\n\n".join([prompt, *steering.take(job.journal)])
        agent = job.agent
        try:
            problems = take_turn(job, prompt)
        except ProviderError as error:
            failures = 1 if error.answered else failures + 1
            outages.prepare_retry(job, error, failures)
            if job.agent is not agent:
                failures = 0
            if error.prompt_delivered:
                prompt = prompts.after_stop(str(error))
        else:
            if not steering.waiting(job.journal):
                return problems
            failures = 0
            prompt = prompts.after_stop("the operator has a message for you.")
    raise QQError("The provider keeps turning the run away.", Outcome.PAUSED)


def take_turn(job: Job, prompt: str) -> list[Problem]:
    """Takes one turn in fresh private git folders, whose commits are imported however it ends."""
    run = job.run
    progress = run.progress
    progress.turns += 1
    progress.envelope = None
    run.measured.problems = []
    prompt_file = job.folder.prompt(progress.turns)
    files.write_atomic(prompt_file, prompt)
    who = f"{job.role.name} on {run.asked.model}"
    job.journal.add(Event("step", text=f"{who}, turn {progress.turns}", turn=progress.turns))
    if run.asked.writes:
        measuring.record_external_commits(job.checkout, run)
        run.measured.claims_settled = False
    job.journal.save()

    into = job.context.folders.git(progress.turns)
    private_repos, git_access = private_git.create_private_repos(job.checkout, into)
    session = Session(
        id=run.run_id,
        folders=job.context.folders,
        repo=job.context.repo,
        tree=job.context.tree,
        seen_at=job.context.seen_at,
        system_prompt=prompts.system(job.role, run, job.gate, job.context),
    )
    launch = job.agent.launch(session)
    readable = ExtraAccess(read=[files.private_dir(job.folder.logs), *job.role.skills])
    if run.asked.writes:
        progress.private_repos = private_repos
        job.journal.save()
    try:
        ending = turn.take(
            job.agent,
            launch,
            prompt=prompt_file,
            context=job.context,
            access=git_access + readable + mcp_servers.access(job.role),
            journal=job.journal,
        )
        problems = judging.read_envelope(run, ending)
        job.journal.save()  # from here on, a crash costs no model work
    except CapExceeded as error:
        why = f"Your turn {error.over.reason}. Find what ran away, and do not run it so again."
        problems = [Problem("over_cap", why)]
    finally:
        if progress.private_repos:
            measuring.collect(job.context, run)
            judging.look_for_leaks(job)
        _note_what_servers_left(job)
        job.journal.save()
    return problems


def _note_what_servers_left(job: Job) -> None:
    with suppress(OSError):  # the delegate can make these unreadable
        job.run.measured.artifacts = mcp_servers.artifacts(job.context.folders)
        for failure in mcp_servers.failures(job.role, job.context.folders):
            job.journal.step(failure)


def why_rejected(run: Run) -> str:
    """The run's problems in a few sentences, with how its red checks fared on the base."""
    on_base = {True: " It was red on the base too.", False: " It was green on the base.", None: ""}
    return headlines(run.measured.problems) + on_base[run.measured.red_on_base]


def _why_accepted(run: Run) -> str:
    if not run.asked.writes:
        return "A valid envelope from a read-only role; what it reports is unchecked."
    passed = [result for result in run.measured.checks if result.kind == "check"]
    if not passed:
        return "Its claims match git, but the work is unchecked: qq.yaml declares no check for it."
    seen = f"{count(len(passed), 'check')} pass on {passed[0].commit[:12]}"
    return f"Its claims match git, and qq saw {seen}."
