"""What a person should know before merging a run's work, as sentences, the gravest first.

Every view shows this list. To add to it, record a value in the run and word it here.
`delivery/attention.py` adds what only a Change knows.
"""

from qq.core.text import listing, one_line
from qq.dispatch.record import Run
from qq.verify.proof.record import Proof

LONGEST_SENTENCE = 1500


def of_run(run: Run) -> list[str]:
    proof = run.measured.proof
    return [*(_redefinitions(proof) if proof else []), *warnings(run), *doubts(run)]


def warnings(run: Run) -> list[str]:
    """Returns what else qq itself has seen. A reviewer is told these too."""
    measured = run.measured
    proof = measured.proof
    found = []
    if proof and proof.harness_edits:
        found.append(f"It edits how the checks run: {listing(proof.harness_edits, 20)}.")
    if proof and proof.unmeasured:
        found.append(f"The base could not be set up, to compare {listing(proof.unmeasured)} with.")
    if proof and proof.cut_short:
        checks = listing(f"`{title}`" for title in proof.cut_short)
        found.append(f"An old test's failure ends {checks}, so those after it were not compared.")
    if proof and proof.flaky:
        flaky = listing((one_line(test, 200) for test in proof.flaky), 5)
        found.append(f"Flaky, and so no proof: {flaky} failed and then passed on the old code.")
    for title in measured.flaky:
        found.append(f"`{title}` is flaky: it failed and then passed on the same code.")
    return [*found, *measured.sensitive_edits, *_changed_installs(run)]


def _redefinitions(proof: Proof) -> list[str]:
    by_reason: dict[str | None, list[str]] = {}
    for each in proof.redefined:
        by_reason.setdefault(each.reason, []).append(one_line(str(each), 200))
    found = []
    for reason, tests in by_reason.items():
        what = f"It changes what the tests demand: {listing(tests, 5)}."
        why = quoting("The reason", reason) if reason else "It gives no reason."
        found.append(f"{what} {why}")
    return found


def _changed_installs(run: Run) -> list[str]:
    folders = run.measured.changed_installs
    if not folders:
        return []
    return [
        f"It changed installed code that no diff shows and git hooks may run: {listing(folders)}. "
        "Delete that before you commit in its worktree."
    ]


def doubts(run: Run) -> list[str]:
    """Returns the risks and the questions in a run's envelope."""
    said = run.progress.envelope
    if not said:
        return []
    role = run.asked.role
    risks = [quoting(f"The {role} sees a risk", risk) for risk in said.unresolved_risks]
    return risks + questions(run)


def questions(run: Run) -> list[str]:
    return [quoting(f"The {run.asked.role} asks", question) for question in run.questions]


def quoting(lead: str, words: str) -> str:
    """Returns a sentence that ends in a delegate's words, on one line so that it stays one."""
    return f"{lead}: {one_line(words, LONGEST_SENTENCE)}"
