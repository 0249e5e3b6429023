"""Nominating finished branches, their worktrees, and records of worktrees that are gone."""

import os
import time
from fnmatch import fnmatchcase
from functools import partial

from qq.core import config
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import listing, one_line
from qq.delivery.merges import merged, reflogs
from qq.delivery.merges.history import History, lines
from qq.delivery.trash import ignored_files, in_use, storage
from qq.upkeep.reap.findings import Findings, Nomination, Remark, Unexamined, unrecordable

WIKI_BRANCH = "openwiki/update"
LONG_LIVED = (WIKI_BRANCH, "main", "master", "trunk", "develop")
NEW_FOR_DAYS = 14
_FORGE_SECONDS = 60


def nominate(repo: Repository, found: Findings, claimed: dict[str, str]) -> None:
    """Nominates or holds back every branch and linked worktree.

    `claimed` gives the reason why a run needs a worktree, by the worktree's path.
    """
    branches = _Branches(repo, found)
    branches.hold_by_name()
    branches.find_finished()
    branches.hold_checked_out(repo.checkout_at(repo.primary))
    free = branches.examine_worktrees(claimed)
    branches.nominate_branches()
    for worktree in free:
        branches.nominate_worktree(worktree)


class _Worktree:
    def __init__(self, checkout: Git) -> None:
        self.checkout = checkout
        self.path = str(checkout.tree)
        self.branches = in_use.branches_of(checkout)
        self.gone = not os.path.lexists(self.path)


class _Branches:
    """What a scan has learnt about a repository's branches."""

    def __init__(self, repo: Repository, found: Findings) -> None:
        self.repo = repo
        self.found = found
        self.tips = _tips(repo)
        self.evidence: dict[str, str] = {}  # how each finished branch landed
        self.held: dict[str, str] = {}  # why a branch stays, finished or not

    def can_go(self, name: str) -> bool:
        return name in self.evidence and name not in self.held

    def hold_by_name(self) -> None:
        patterns = [*LONG_LIVED, *config.operator_config().repository(self.repo).keep_branches]
        for name in self.tips:
            if reason := unrecordable(name):
                self.held[name] = reason
            elif any(fnmatchcase(name, pattern) for pattern in patterns):
                self.held[name] = "it is a long-lived branch"

    def find_finished(self) -> None:
        """Gathers evidence from git, and then from the forge for the branches that remain."""
        repo = self.repo
        local = repo.default_tip()
        remote = repo.remote_tip(repo.default_branch)
        self._find_landed(local)
        if remote and remote != local:  # the local default branch has commits that are not pushed
            self._find_landed(remote)
        if repo.remote and (undecided := self._undecided()):
            try:
                self.evidence |= _merged_pull_requests(repo, undecided)
            except QQError as error:
                self.found.warnings.append(f"Merged pull requests were not considered. {error}")

    def _undecided(self) -> dict[str, str]:
        decided = self.evidence.keys() | self.held.keys()
        return {name: tip for name, tip in self.tips.items() if name not in decided}

    def _find_landed(self, target: str) -> None:
        undecided = self._undecided()
        if not undecided:
            return
        graph = History(self.repo.git, undecided.values(), target)
        landed = merged.evidence(graph, set(undecided.values()))
        finished = {}
        for name, tip in undecided.items():
            if tip in landed:
                finished[name] = tip
                self.evidence[name] = landed[tip]
        for name, is_new in _never_worked_on(self.repo, finished, graph).items():
            self.evidence[name] = f"no commits of its own, and idle for {NEW_FOR_DAYS} days"
            if is_new:
                self.held[name] = "it is new, and has no commits of its own"

    def hold_checked_out(self, primary: Git) -> None:
        self._hold_finished(
            in_use.branches_of(primary), "it is checked out in the primary checkout"
        )

    def _hold_finished(self, names: set[str], reason: str) -> None:
        for name in filter(self.can_go, names):
            self.held[name] = reason

    def examine_worktrees(self, claimed: dict[str, str]) -> list[_Worktree]:
        """Holds back each worktree that must stay, with its branches. Returns the others."""
        inspection = in_use.Inspection(self.repo)
        free = []
        for worktree in map(_Worktree, self.repo.linked()):
            try:
                reason = claimed.get(worktree.path) or self._obstacle(worktree, inspection)
            except (QQError, OSError) as error:
                reason = f"it cannot be examined: {error}"
                self._hold_worktree(worktree, Unexamined("worktree", worktree.path, reason))
                continue
            if reason:
                self._hold_worktree(worktree, Remark("worktree", worktree.path, reason))
            else:
                free.append(worktree)
        return free

    def _obstacle(self, worktree: _Worktree, inspection: in_use.Inspection) -> str | None:
        if not worktree.gone and not all(map(self.can_go, worktree.branches)):
            return "its branch stays"
        names = "".join([worktree.path, worktree.checkout.folder.name, *worktree.branches])
        if reason := unrecordable(names) or inspection.obstacle(worktree.checkout):
            return reason
        if not worktree.branches and not worktree.gone:
            return "its HEAD is detached"
        return None

    def _hold_worktree(self, worktree: _Worktree, remark: Remark) -> None:
        self.found.held.append(remark)
        self._hold_finished(worktree.branches, f"its worktree stays: {remark.reason}")

    def nominate_branches(self) -> None:
        unfinished = f"it has work not in {self.repo.default_branch}"
        for name, tip in self.tips.items():
            if not self.can_go(name):
                self.found.hold("branch", name, self.held.get(name, unfinished))
                continue
            nomination = Nomination(
                kind="branch",
                name=name,
                evidence=self.evidence[name],
                state=tip,
                item=partial(storage.branch_item, name, tip),
                branch=name,
            )
            self.found.nominations.append(nomination)

    def nominate_worktree(self, worktree: _Worktree) -> None:
        branch = next(iter(worktree.branches), "")
        if worktree.gone:
            evidence = "its folder is gone"
        elif self.can_go(branch):
            evidence = f"clean, and its branch {branch} is finished"
            if own := ignored_files.made_by_hand(worktree.checkout):
                names = (str(path.relative_to(worktree.path)) for path in own)
                evidence += f"; with it go the ignored {one_line(listing(names, 5), 300)}"
        else:  # another worktree has the same branch, and stays
            self.found.hold("worktree", worktree.path, "its branch stays")
            return
        head = self.tips.get(branch) or Git(worktree.checkout.folder).resolve("HEAD")
        nomination = Nomination(
            kind="worktree",
            name=worktree.path,
            evidence=evidence,
            state=f"{branch} {head} {worktree.gone}",
            item=partial(storage.worktree_item, worktree.checkout),
            branch=branch if self.can_go(branch) else None,
        )
        self.found.nominations.append(nomination)


def _tips(repo: Repository) -> dict[str, str]:
    """Returns the commit of each branch but the default one and aliases, which hold no work."""
    listed = repo.git.text(
        "for-each-ref", "--format=%(refname) %(objectname) %(symref)", "refs/heads"
    )
    tips = {}
    for row in filter(None, listed.split("\n")):
        name, tip, alias_of = row.removeprefix("refs/heads/").split(" ")
        if not alias_of and name != repo.default_branch:
            tips[name] = tip
    return tips


def _never_worked_on(repo: Repository, tips: dict[str, str], graph: History) -> dict[str, bool]:
    """Returns those of the finished `tips` that never had a commit, and whether each is new."""
    logs = reflogs.read(repo.git, tips)
    recent = time.time() - NEW_FOR_DAYS * 86400
    is_new = {}
    for name, log in logs.items():
        # A checkout of the remote's branch of the same name did have work, done elsewhere.
        first = log[-1].message
        forked = first.startswith("branch: Created") and not first.endswith(f"/{name}")
        if (forked or tips[name] in graph.mainline) and not reflogs.work(log):
            is_new[name] = log[0].time > recent
    # Reflogs expire. Without one, a young commit of the default branch may be a new branch's start.
    unlogged = {}
    for name, tip in tips.items():
        if name not in logs and tip in graph.mainline:
            unlogged[name] = tip
    if unlogged:
        query = ("rev-list", "--no-walk", f"--min-age={recent:.0f}", "--stdin", "--")
        old = set(repo.git.text(*query, stdin=lines(unlogged.values())).split())
        for name, tip in unlogged.items():
            if tip not in old:
                is_new[name] = True
    return is_new


def _merged_pull_requests(repo: Repository, tips: dict[str, str]) -> dict[str, str]:
    """Returns the evidence for each of `tips` that the forge says was merged."""
    from qq import forges

    forge = forges.connect(repo, Stop(_FORGE_SECONDS))
    if not forge:
        return {}
    evidence = {}
    for pull in forge.merged():
        # One that was merged into another branch has not reached the default branch.
        if tips.get(pull.branch) == pull.head and pull.base == repo.default_branch:
            evidence[pull.branch] = (
                f"pull request #{pull.number} was merged with this very tip as its head"
            )
    return evidence
