"""What a person should know before merging a run's work, as sentences, the gravest first.

Every view shows this list. To add to it, record a value in the run and word it here.
`delivery/attention.py` adds what only a Change knows.
"""

from qq.core.text import listing, one_line
from qq.dispatch.record import Run

LONGEST_SENTENCE = 1500


def of_run(run: Run) -> list[str]:
    return [*run.measured.sensitive_edits, *_changed_installs(run), *doubts(run)]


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
    questions = [quoting(f"The {role} asks", question) for question in said.open_questions]
    return risks + questions


def quoting(lead: str, words: str) -> str:
    """Returns a sentence that ends in a delegate's words, on one line so that it stays one."""
    return f"{lead}: {one_line(words, LONGEST_SENTENCE)}"
