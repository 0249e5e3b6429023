"""When OpenWiki may run, and the commands that get a checkout there."""

import os
import shlex
from dataclasses import dataclass, field
from typing import Literal

from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.trash import in_use
from qq.dispatch.workspace import last_writer
from qq.forges import transport
from qq.upkeep.reap.branches import WIKI_BRANCH

Mode = Literal["init", "update"]
WIKI = "openwiki"


@dataclass
class _Obstacles:
    """What stands in the way, and the commands that, run in order, remove it."""

    faults: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def fix(self, *command: object) -> None:
        self.commands.append(shlex.join(map(str, command)))


def require(repo: Repository, checkout: Git, mode: Mode) -> None:
    """Raises, with the commands that put it right, unless OpenWiki may run in `checkout`."""
    assert checkout.tree
    wiki = checkout.tree / WIKI
    require_no_delegate(repo, checkout)
    found = _Obstacles()
    if mode == "update":
        _check_update(repo, checkout, found)
    elif os.path.lexists(wiki):
        found.faults.append(f"{WIKI}/ exists. Use --update to refresh it, or start over")
        found.fix("mv", wiki, f"{wiki}-{os.urandom(2).hex()}.old")
    if found.faults:
        refusal = f"Cannot --{mode}: {'; '.join(found.faults)}. Run:"
        raise QQError("\n  ".join([refusal, *found.commands]))


def require_no_delegate(repo: Repository, checkout: Git) -> None:
    if last_writer.read(checkout) is not None:
        raise QQError(
            "OpenWiki holds its model's key, and a delegate has written this worktree. Run:\n"
            f"  cd {shlex.quote(str(repo.primary))}"
        )


def _check_update(repo: Repository, checkout: Git, found: _Obstacles) -> None:
    """Requires a clean checkout of the wiki's branch, at the tip of the default branch."""
    try:
        transport.fetch(repo)
    except QQError as error:
        found.faults.append(f"{repo.default_branch} could not be fetched ({error})")
        found.fix("git", "fetch", repo.upstream or repo.remote, repo.default_branch)
        return
    wanted, target_name = target(repo)
    tip = repo.git.resolve(f"refs/heads/{WIKI_BRANCH}")

    must_switch = False
    if checkout.branch() != WIKI_BRANCH:
        found.faults.append(f"the branch is not {WIKI_BRANCH}")
        if other := checkout_of_wiki_branch(repo):
            checkout = other
            found.fix("cd", other.tree)
        else:
            must_switch = True
    if dirty := checkout.dirty_files():
        found.faults.append(f"there are uncommitted changes ({listing(dirty, 3)})")
        found.fix("git", "stash", "--include-untracked")
    if must_switch and tip:
        found.fix("git", "switch", WIKI_BRANCH)
    elif must_switch:
        found.fix("git", "switch", "--no-track", "-c", WIKI_BRANCH, target_name)

    if tip and tip != wanted:
        found.faults.append(f"{WIKI_BRANCH} is not at {target_name}")
        if repo.git.is_ancestor(tip, wanted):
            found.fix("git", "merge", "--ff-only", target_name)
        else:
            found.fix("git", "branch", f"openwiki/before-{tip[:10]}")
            found.fix("git", "reset", "--keep", target_name)


def target(repo: Repository) -> tuple[str, str]:
    """Returns the commit that an update starts from, and its name."""
    if fetched := repo.remote_tip(repo.default_branch):
        return fetched, repo.tracking_name(repo.default_branch)
    return repo.default_tip(), repo.default_branch


def checkout_of_wiki_branch(repo: Repository) -> Git | None:
    for checkout in repo.checkouts():
        present = checkout.tree and checkout.tree.is_dir()
        if present and WIKI_BRANCH in in_use.branches_of(checkout):
            return checkout
    return None
