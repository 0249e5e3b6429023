"""Whose fault a red check is: the change's, the base's, or chance."""

from qq import tasks
from qq.core.text import listing, one_line
from qq.dispatch.admission import Job
from qq.dispatch.problems import Problem
from qq.verify.packages import Check
from qq.verify.proof import recording, trial
from qq.verify.results import Result

MOST_REMEMBERED = 200


def problems(job: Job, wanted: list[Check], base: str) -> list[Problem]:
    """Returns a problem for each red check of the run, which says how the base fares."""
    measured = job.run.measured
    failed = [result for result in measured.checks if not result.passed]
    if not failed:
        return []
    on_base = _red_on_base(job, failed, wanted, base)
    measured.red_on_base = bool(on_base)
    said = job.run.progress.envelope
    claimed = said is not None and said.says_checks_pass and failed[0].commit == measured.head
    lead = "False claim: the checks do not pass." if claimed else "Red check."
    return [_problem(job, lead, red, on_base.get(red.title)) for red in failed]


def _red_on_base(
    job: Job, failed: list[Result], wanted: list[Check], base: str
) -> dict[str, Result]:
    """Returns those of `failed` that fail on `base`, by title. Each is tried there once."""
    measured = job.run.measured
    known = [result for result in measured.on_base if result.commit == base]
    untried = {result.title for result in failed} - {result.title for result in known}
    again = [check for check in wanted if check.title in untried]
    if untried and failed[0].kind != "check":
        again = wanted
    if again:
        job.journal.step("running the red checks on the base commit")
        known += job.quiet_runner.check(job.checkout, base, again)
    measured.on_base = known
    titles = {result.title for result in failed}
    return {each.title: each for each in known if each.title in titles and not each.passed}


def _problem(job: Job, lead: str, red: Result, on_base: Result | None) -> Problem:
    headline = f"{lead} {red.failure()}"
    own_fault = Problem("red_check", headline, red.output())
    if not on_base:
        return own_fault
    failing = trial.failures(recording.tests_of(red))
    names = {f"`{red.title}`", *(test.id for test in failing)}
    if not names.isdisjoint(job.run.measured.mended):  # it has broken what it had mended
        return own_fault
    failing_on_base = set(trial.failures(recording.tests_of(on_base)))
    inherited = [one_line(test.id, 200) for test in failing if test in failing_on_base]
    note = "It is red on the base too, without your work"
    if inherited:
        note = f"These are red on the base too, without your work: {listing(inherited, 20)}"
    ending = "say so in your summary" if job.run.asked.task else "finish as `blocked`"
    advice = f"If your order does not cover that, leave it, and {ending}."
    evidence = f"{note}. {advice}\n\n{red.output()}"
    if len(inherited) < len(failing):
        return Problem("red_check", headline, evidence)
    return Problem("red_base", headline, evidence, (f"red {job.run.measured.head} {red.title}",))


def look_for_flaky(job: Job) -> None:
    """Records each check that passes now, and that failed earlier on the same code."""
    measured = job.run.measured
    repo = job.context.repo
    passed = {result.title: result.commit for result in measured.checks if result.passed}
    for red in measured.earlier_reds:
        green = passed.get(red.title)
        if not green or red.title in measured.flaky:
            continue
        if not repo.git.resolve(f"{red.commit}^{{commit}}"):  # a trial merge, since collected
            continue
        if not tasks.source(repo).without_bookkeeping(repo.git.changed_files(red.commit, green)):
            measured.flaky.append(red.title)
    failed = [result for result in measured.checks if not result.passed]
    measured.earlier_reds = [*measured.earlier_reds, *failed][-MOST_REMEMBERED:]
