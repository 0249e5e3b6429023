"""A run as passages: its order and summary, its findings, and each event of its transcript."""

from typing import NamedTuple

from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import clip
from qq.dispatch import runs
from qq.knowledge.index import Passage

_LONGEST_ORDER = 40_000


class RunText(NamedTuple):
    passages: list[Passage]
    end: int  # of the transcript so far
    ended: bool


def read(repo: Repository, run_id: str, start: int) -> RunText:
    """Reads a run, and its transcript from byte `start` on."""
    run = runs.load(repo, run_id)
    title = run.asked.title
    said = run.progress.envelope
    order = repo.state.run(run_id).order
    parts = [said.summary if said else "", *run.questions]
    if order.exists():
        parts.append(clip(order.read_text(errors="replace"), _LONGEST_ORDER))
    parts.append(f"{run_id} {run.asked.task or ''}")
    passages = [Passage("run", title, run_id, "\n\n".join(filter(None, parts)))]
    for finding in said.findings if said else ():
        passages.append(Passage("finding", title, run_id, finding.describe()))
    end = start
    for event, end in runs.events(repo, run_id, start):
        text = event.words()
        prompt = repo.state.run(run_id).prompt(event.turn)
        if event.kind == "step" and event.turn > 1 and prompt.exists():
            text = clip(prompt.read_text(errors="replace"), _LONGEST_ORDER)
        if text:
            passages.append(Passage("transcript", title, run_id, text, end))
    return RunText(passages, end, run.progress.outcome is not Outcome.RUNNING)
