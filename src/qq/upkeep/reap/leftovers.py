"""Nominating qq's own leftovers: old run folders, check logs and expired trash."""

import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import count, listing
from qq.delivery import trash
from qq.upkeep.reap.findings import Findings, Nomination

OLD_AFTER_DAYS = 30


def _age(path: Path) -> int:
    return int((time.time() - path.stat().st_mtime) // 86400)


class Runs:
    """A repository's runs as stored. Recovering a killed one would change the repository."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.needed: dict[str, str] = {}  # why a run must stay, by its id
        self.claimed: dict[str, str] = {}  # why a worktree must stay, by its path
        self.places: dict[str, set[str | None]] = {}  # each writer's branch and worktree
        self.folders = sorted(filter(Path.is_dir, repo.state.runs.glob("*")))
        for folder in self.folders:
            self._read(folder)

    def _read(self, folder: Path) -> None:
        from qq.dispatch import runs

        run_id, trees = folder.name, []
        reason = f"run {run_id} is live" if runs.is_alive(self.repo, run_id) else None
        try:
            run = runs.load(self.repo, run_id)
            trees = [run.asked.worktree]
            self.places[run_id] = (
                {run.asked.branch, run.asked.worktree} if run.asked.writes else set()
            )
            if not reason and (
                run.progress.private_repos or run.progress.outcome is Outcome.RUNNING
            ):
                reason = f"run {run_id} was killed; `qq runs show {run_id}` saves its commits"
        except FileNotFoundError:
            pass  # it never started
        except (QQError, OSError) as error:
            reason = f"the record of run {run_id} cannot be read: {error}"
            marks = ((c.tree, c.folder / "qq-last-run") for c in self.repo.linked())
            trees = [str(t) for t, mark in marks if mark.exists() and mark.read_text() == run_id]
        if reason:
            self.needed[run_id] = reason
            self.claimed |= dict.fromkeys(trees, reason)

    def nominate(self, found: Findings) -> None:
        """Call it after the branches are judged: a run can be resumed while its branch lives."""
        staying = {remark.name for remark in found.held if remark.kind in ("branch", "worktree")}
        kept: dict[str, dict[str, str]] = {}
        for ref, commit in self.repo.git.refs("refs/qq/runs").items() if self.folders else ():
            kept.setdefault(ref.split("/")[3], {})[ref] = commit
        for folder in self.folders:
            name, record = folder.name, folder / "run.json"
            last = record if record.exists() else folder
            if name in self.needed:
                found.hold("run", name, self.needed[name])
            elif (days := _age(last)) < OLD_AFTER_DAYS:
                continue
            elif self.places.get(name, set()) & staying:
                found.hold("run", name, "its branch or worktree stays")
            else:
                refs = kept.get(name, {})
                extra = f", with {count(len(refs), 'saved stash or side commit')}" if refs else ""
                item = partial(trash.Item, "run", name, [str(folder)], refs)
                why, state = f"last active {days} days ago{extra}", f"{last.stat().st_mtime} {refs}"
                found.nominations.append(Nomination("run", name, why, state, item))


def nominate_check_logs(repo: Repository, found: Findings) -> None:
    for folder in sorted(repo.state.check_logs.glob("*")):
        if (days := _age(folder)) >= OLD_AFTER_DAYS:
            item = partial(trash.Item, "check", folder.name, [str(folder)])
            why = f"logs of `qq check` from {days} days ago"
            found.nominations.append(Nomination("check", folder.name, why, "", item))


def nominate_trash(repo: Repository, found: Findings) -> None:
    for batch in trash.batches(repo):
        if (age := datetime.now(UTC) - batch.time) >= trash.RETENTION:
            left = [batch.items[number].name for number in batch.waiting]
            what = f"{count(len(left), 'item')} removed {age.days} days ago"
            why = f"{what}; deleted for good: {listing(left, 4) or 'only their record'}"
            found.nominations.append(Nomination("trash", batch.id, why, str(left), None))
