"""Which setup works: how the Changes that each model took part in, in each role, turned out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery import changes, merge_state
from qq.delivery.change import Change
from qq.delivery.facts import Checked, Ended, RunSummary, SentBack
from qq.delivery.observer import Observer
from qq.dispatch import runs
from qq.dispatch.record import Run
from qq.observe.times import Window
from qq.observe.usage import Usage

Fate = Literal["merged", "abandoned", "open"]


class Setup(Struct, kw_only=True):
    """One model in one role. Each count is of the Changes in which it had that role."""

    role: str
    model: str
    merged: int = 0
    abandoned: int = 0
    open: int = 0
    with_proof: int = 0  # have any verdict
    proven: int = 0
    attempts: int = 0  # a reviewer's are its reviews
    false_claims: int = 0  # attempts that made one
    usage: Usage = Usage()  # its own, on the merged and the abandoned
    cost_per_merged_usd: float | None = None  # None unless every call has a price


def compare(repo: Repository, window: Window, problems: list[str]) -> list[Setup]:
    """Adds up the Changes that started in `window`. What cannot be read goes to `problems`."""
    setups: dict[tuple[str, str], Setup] = {}
    for change, fate in _fates(repo, window, problems):
        summaries = summarize_runs(change, _runs_on_record(repo, change, problems))
        by_setup = defaultdict(list)
        for run in summaries:
            by_setup[run.role, run.model].append(run)
        verdict = next((run.proof for run in summaries if run.run_id == change.implementer), None)
        for (role, model), own_runs in by_setup.items():
            setup = setups.setdefault((role, model), Setup(role=role, model=model))
            setup.merged += fate == "merged"
            setup.abandoned += fate == "abandoned"
            setup.open += fate == "open"
            setup.with_proof += verdict is not None
            setup.proven += verdict == "proven"
            for run in own_runs:
                setup.attempts += 1 + _repairs(change, run.run_id)
                setup.false_claims += _false_claims(change, run.run_id)
                if fate != "open":
                    setup.usage += run.usage
    for setup in setups.values():
        spent = setup.usage
        if setup.merged and spent.cost_usd is not None and not spent.unpriced_calls:
            setup.cost_per_merged_usd = round(spent.cost_usd / setup.merged, 9)
    return sorted(setups.values(), key=lambda setup: (setup.role, -setup.merged, setup.model))


def summarize_runs(change: Change, on_record: Mapping[str, Run]) -> tuple[RunSummary, ...]:
    """Returns each run from its record, or as the Change last saw it if that has been reaped."""
    ended = change.latest(Ended)
    known = {run.run_id: run for run in ended.runs} if ended else {}
    for run in on_record.values():
        proof = run.measured.proof
        known[run.run_id] = RunSummary(
            run_id=run.run_id,
            role=run.asked.role,
            model=run.asked.model,
            usage=run.progress.usage,
            proof=proof.verdict if proof else None,
        )
    return tuple(known.values())


def _fates(repo: Repository, window: Window, problems: list[str]) -> Iterator[tuple[Change, Fate]]:
    look = Observer(repo)
    for change in changes.every(repo, problems):
        if not window.holds(change.started):
            continue
        try:
            yield change, _fate(look, change)
        except QQError as error:
            problems.append(f"{change.task}: {error}")
    for change in changes.every_replaced(repo, problems):
        if window.holds(change.started):
            yield change, _recorded_fate(repo, change)


def _fate(look: Observer, change: Change) -> Fate:
    if look.is_retired(change):
        return _recorded_fate(look.repo, change)
    if look.merge(change):
        return "merged"
    pull = change.pull_request
    if not look.head(change) or (pull and pull.state == "closed"):
        return "abandoned"
    return "open"


def _recorded_fate(repo: Repository, change: Change) -> Fate:
    """Returns how a Change ended, by its record alone.

    Git is not asked: by now, another Change may have merged the same work.
    """
    return "merged" if merge_state.find(repo, change, None, set()) else "abandoned"


def _runs_on_record(repo: Repository, change: Change, problems: list[str]) -> dict[str, Run]:
    found = {}
    for run_id in change.runs:
        try:
            found[run_id] = runs.load(repo, run_id)
        except FileNotFoundError:
            continue
        except QQError as error:
            problems.append(str(error))
    return found


def _repairs(change: Change, run_id: str) -> int:
    return sum(sent.counts for sent in change.every(SentBack) if sent.run_id == run_id)


def _false_claims(change: Change, run_id: str) -> int:
    """Counts turns. The last one is never sent back, and a later check replaces an earlier one."""
    judged: list[SentBack | Checked] = [*change.every(SentBack), *change.every(Checked)]
    turns = set()
    for fact in judged:
        if fact.run_id == run_id and any(each.kind == "false_claim" for each in fact.problems):
            turns.add(fact.turn)
    return len(turns)
