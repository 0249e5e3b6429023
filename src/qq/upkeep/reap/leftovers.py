"""Nominating qq's own leftovers: old runs, check logs, replaced work and expired trash."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.text import count, listing
from qq.delivery.trash import removal, storage
from qq.dispatch.workspace import last_writer
from qq.upkeep.reap.findings import Findings, Nomination

OLD_AFTER_DAYS = 30
_REWRITTEN = "refs/qq/rewritten/"


def _days_old(path: Path) -> int:
    return int((time.time() - path.stat().st_mtime) // 86400)


class Runs:
    """A repository's runs as stored. Recovering a killed one would change the repository."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.needed: dict[str, str] = {}  # why a run must stay, by its id
        self.claimed: dict[str, str] = {}  # why a worktree must stay, by its path
        self.places: dict[str, set[str | None]] = {}  # each writer's branch and worktree
        self.folders = repo.state.every_run()
        for folder in self.folders:
            self._read(folder.root.name)

    def _read(self, run_id: str) -> None:
        from qq.dispatch import runs

        alive = runs.is_alive(self.repo, run_id)
        live = f"run {run_id} is live"
        try:
            run = runs.load(self.repo, run_id)
        except FileNotFoundError:  # it has not started, or never did
            if alive:
                self._need(run_id, live, trees=[])
            return
        except (QQError, OSError) as error:
            reason = f"the record of run {run_id} cannot be read: {error}"
            self._need(run_id, reason, trees=self._last_written_by(run_id))
            return
        if run.asked.writes:
            self.places[run_id] = {run.asked.branch, run.asked.worktree}
        if alive:
            self._need(run_id, live, trees=[run.asked.worktree])
        elif run.progress.private_repos or run.progress.outcome is Outcome.RUNNING:
            reason = f"run {run_id} was killed; `qq runs show {run_id}` saves its commits"
            self._need(run_id, reason, trees=[run.asked.worktree])

    def _need(self, run_id: str, reason: str, trees: list[str]) -> None:
        self.needed[run_id] = reason
        self.claimed |= dict.fromkeys(trees, reason)

    def _last_written_by(self, run_id: str) -> list[str]:
        """Returns the worktrees in which the run was the last to write."""
        trees = []
        for checkout in self.repo.linked():
            if last_writer.read(checkout) == run_id:
                trees.append(str(checkout.tree))
        return trees

    def nominate(self, found: Findings) -> None:
        """Nominates old runs. Branches are judged first: a run stays while its branch does."""
        if not self.folders:
            return
        staying = {remark.name for remark in found.held if remark.kind in ("branch", "worktree")}
        refs_by_run: dict[str, dict[str, str]] = defaultdict(dict)
        for ref, commit in self.repo.git.refs("refs/qq/runs").items():
            refs_by_run[ref.split("/")[3]][ref] = commit
        for folder in self.folders:
            run_id = folder.root.name
            if run_id in self.needed:
                found.hold("run", run_id, self.needed[run_id])
            elif _days_old(_last_written(folder)) < OLD_AFTER_DAYS:
                continue
            elif self.places.get(run_id, set()) & staying:
                found.hold("run", run_id, "its branch or worktree stays")
            else:
                found.nominations.append(_old_run(folder, refs_by_run[run_id]))


def _last_written(folder: RunFolder) -> Path:
    """Returns the path whose time says when a run was last active."""
    return folder.record if folder.record.exists() else folder.root


def _old_run(folder: RunFolder, refs: dict[str, str]) -> Nomination:
    run_id = folder.root.name
    last = _last_written(folder)
    evidence = f"last active {_days_old(last)} days ago"
    if refs:
        evidence += f", with {count(len(refs), 'saved stash or side commit')}"
    return Nomination(
        kind="run",
        name=run_id,
        evidence=evidence,
        state=f"{last.stat().st_mtime} {refs}",
        item=partial(storage.Item, "run", run_id, paths=[str(folder.root)], refs=refs),
    )


def nominate_check_logs(repo: Repository, found: Findings) -> None:
    _nominate_old(repo.state.check_logs, "check", "logs of `qq check` from", found)


def nominate_replaced_changes(repo: Repository, found: Findings) -> None:
    what = "the record of a Change whose Task was started afresh"
    _nominate_old(repo.state.replaced_changes, "change", what, found)


def _nominate_old(parent: Path, kind: str, what: str, found: Findings) -> None:
    for folder in sorted(parent.glob("*")):
        days = _days_old(folder)
        if days < OLD_AFTER_DAYS:
            continue
        nomination = Nomination(
            kind=kind,
            name=folder.name,
            evidence=f"{what} {days} days ago",
            state="",
            item=partial(storage.Item, kind, folder.name, [str(folder)]),
        )
        found.nominations.append(nomination)


def nominate_rewritten(repo: Repository, found: Findings) -> None:
    """Nominates the commits that a branch had before it was rewritten, once it is gone."""
    refs_by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for ref, commit in repo.git.refs(_REWRITTEN).items():
        name = ref.removeprefix(_REWRITTEN).rpartition("/")[0]
        refs_by_name[name][ref] = commit
    for name, refs in refs_by_name.items():
        if repo.git.refs(f"refs/heads/qq/{name}", f"refs/heads/{name}"):
            continue
        nomination = Nomination(
            kind="history",
            name=name,
            evidence=f"{count(len(refs), 'tip')} from before a rewrite, and the branch is gone",
            state=str(refs),
            item=partial(storage.Item, "history", name, refs=refs),
        )
        found.nominations.append(nomination)


def nominate_trash(repo: Repository, found: Findings) -> None:
    for batch in storage.batches(repo):
        age = datetime.now(UTC) - batch.time
        if age < storage.RETENTION:
            continue
        left = [batch.items[number].name for number in batch.waiting]
        what = f"{count(len(left), 'item')} removed {age.days} days ago"
        nomination = Nomination(
            kind="trash",
            name=batch.id,
            evidence=f"{what}; deleted for good: {listing(left, 4) or 'only their record'}",
            state=str(left),
            delete=partial(removal.purge, repo, batch),
        )
        found.nominations.append(nomination)
