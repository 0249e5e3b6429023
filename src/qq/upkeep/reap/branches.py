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
from qq.delivery import trash
from qq.delivery.merges import merged, reflogs
from qq.delivery.merges.history import History, lines
from qq.delivery.trash import in_use
from qq.upkeep.reap.findings import Findings, Nomination, unrecordable

WIKI_BRANCH = "openwiki/update"
LONG_LIVED = (WIKI_BRANCH, "main", "master", "trunk", "develop")
NEW_FOR_DAYS = 14
_FORGE_SECONDS = 60


def nominate(repo: Repository, found: Findings, claimed: dict[str, str]) -> None:
    """`claimed` gives the reason why a run needs a worktree, by the worktree's path."""
    listed = repo.git.text(
        "for-each-ref", "--format=%(refname) %(objectname)%(symref)", "refs/heads"
    )
    rows = (row.removeprefix("refs/heads/").split(" ") for row in listed.split("\n") if row)
    # An alias of another branch has no work of its own.
    tips = {name: tip for name, tip in rows if "/" not in tip and name != repo.default_branch}
    keep = [*LONG_LIVED, *config.operator_config().repository(repo).keep_branches]
    held = {n: "it is a long-lived branch" for n in tips if any(fnmatchcase(n, p) for p in keep)}
    held |= {name: reason for name in tips if (reason := unrecordable(name))}
    evidence = _finished(repo, {n: tip for n, tip in tips.items() if n not in held}, found, held)
    for name in in_use.branches_of(Git(repo.common, repo.primary)) & evidence.keys():
        held.setdefault(name, "it is checked out in the primary checkout")

    inspection, free = in_use.Inspection(repo), []
    for checkout in repo.linked():
        assert checkout.tree
        tree, names = str(checkout.tree), in_use.branches_of(checkout)
        gone, done = not os.path.lexists(tree), all(n in evidence and n not in held for n in names)
        try:
            if names and not done and not gone:
                reason = claimed.get(tree, "its branch stays")
            else:
                odd = unrecordable("".join([tree, checkout.folder.name, *names]))
                reason = claimed.get(tree) or odd or inspection.obstacle(checkout)
        except (QQError, OSError) as error:
            reason = f"it cannot be examined: {error}"
        if not (reason or names or gone):
            reason = "its HEAD is detached"
        if reason:
            found.hold("worktree", tree, reason)
            held |= dict.fromkeys(
                names & evidence.keys() - held.keys(), f"its worktree stays: {reason}"
            )
        else:
            free.append((checkout, next(iter(names), ""), gone))

    for name, tip in tips.items():
        if name in evidence and name not in held:
            item = partial(trash.branch_item, name, tip)
            found.nominations.append(Nomination("branch", name, evidence[name], tip, item, name))
        else:
            found.hold("branch", name, held.get(name, f"it has work not in {repo.default_branch}"))
    for checkout, name, gone in free:
        tree, partner = str(checkout.tree), name if name in evidence and name not in held else None
        if not (gone or partner):
            found.hold("worktree", tree, "its branch stays")
            continue
        why = "its folder is gone" if gone else f"clean, and its branch {name} is finished"
        state = f"{name} {tips.get(name) or Git(checkout.folder).resolve('HEAD')} {gone}"
        item = partial(trash.worktree_item, checkout)
        found.nominations.append(Nomination("worktree", tree, why, state, item, partner))


def _finished(
    repo: Repository, tips: dict[str, str], found: Findings, held: dict[str, str]
) -> dict[str, str]:
    evidence: dict[str, str] = {}
    # The two differ when the local default branch has commits that are not pushed.
    for target in dict.fromkeys([repo.default_tip(), repo.remote_tip(repo.default_branch)]):
        if target and (rest := {n: tip for n, tip in tips.items() if n not in evidence}):
            graph = History(repo.git, rest.values(), target)
            landed = merged.evidence(graph, set(rest.values()))
            done = {name: tip for name, tip in rest.items() if tip in landed}
            evidence |= {name: landed[tip] for name, tip in done.items()}
            for name, is_new in _empty(repo, done, graph).items():
                evidence[name] = f"no commits of its own, and idle for {NEW_FOR_DAYS} days"
                held |= {name: "it is new, and has no commits of its own"} if is_new else {}
    if repo.remote and (rest := {n: tip for n, tip in tips.items() if n not in evidence}):
        try:
            evidence |= _merged_pull_requests(repo, rest)
        except QQError as error:
            found.warnings.append(f"Merged pull requests were not considered. {error}")
    return evidence


def _empty(repo: Repository, tips: dict[str, str], graph: History) -> dict[str, bool]:
    """Those of the finished `tips` that were never worked on, and whether each is still new."""
    logs, recent = reflogs.read(repo.git, tips), time.time() - NEW_FOR_DAYS * 86400
    empty = {}
    for name, log in logs.items():
        # A checkout of the remote's branch of the same name did have work, done elsewhere.
        first = log[-1].message
        forked = first.startswith("branch: Created") and not first.endswith(f"/{name}")
        if (forked or tips[name] in graph.mainline) and not reflogs.work(log):
            empty[name] = log[0].time > recent
    # Reflogs expire. Without one, a young commit of the default branch may be a new branch's start.
    if unlogged := {n: tip for n, tip in tips.items() if n not in logs and tip in graph.mainline}:
        query = ("rev-list", "--no-walk", f"--min-age={recent:.0f}", "--stdin", "--")
        old = set(repo.git.text(*query, stdin=lines(unlogged.values())).split())
        empty |= {name: True for name, tip in unlogged.items() if tip not in old}
    return empty


def _merged_pull_requests(repo: Repository, tips: dict[str, str]) -> dict[str, str]:
    from qq import forges

    forge = forges.connect(repo, Stop(_FORGE_SECONDS))
    return {
        pull.branch: f"pull request #{pull.number} was merged with this very tip as its head"
        for pull in (forge.merged() if forge else ())
        # One that was merged into another branch has not reached the default branch.
        if tips.get(pull.branch) == pull.head and pull.base == repo.default_branch
    }
