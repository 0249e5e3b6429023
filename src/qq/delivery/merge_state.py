"""Whether a Change is merged. What its Task's file says is no evidence of that."""

from functools import lru_cache

from qq import tasks
from qq.core.git import split_nul
from qq.core.git.repository import Repository
from qq.delivery import changes, target
from qq.delivery.change import Change
from qq.delivery.facts import Checked, Landed, PullSeen
from qq.delivery.observed import Merge
from qq.forges import transport
from qq.forges.base import Forge


def ask_forge(change: Change, forge: Forge | None) -> Change:
    """Returns the Change with its pull request as it is now. This stores nothing."""
    if not forge:
        return change
    pull = change.pull_request
    if pull:
        pull = forge.get(pull.number)
    if not pull or pull.state == "closed":  # someone may have opened one by hand
        pull = forge.find(change.branch) or pull
    if not pull or pull == change.pull_request:
        return change
    return change.with_facts(PullSeen(pull))


def refreshed(repo: Repository, change: Change, forge: Forge | None) -> Change:
    """The same as `ask_forge`, and stores the answer. Needs the Change's lock."""
    asked = ask_forge(change, forge)
    if asked is change:
        return change
    pull = asked.pull_request
    if pull and pull.state == "merged" and not repo.git.resolve(f"{pull.head}^{{commit}}"):
        # Others pushed to it last, and its branch may be gone. Only this shows what it held.
        transport.fetch_pull_request(repo, pull.number)
    changes.save(repo, asked)
    return asked


def find(repo: Repository, change: Change, head: str | None, tips: set[str]) -> Merge | None:
    """Returns the merge of a Change whose branch is at `head` and whose target is at `tips`."""
    commit = _merged_commit(repo, change, head, tips)
    if not commit:
        return None
    return Merge(commit, whole=not head or repo.git.is_ancestor(head, commit))


def _merged_commit(
    repo: Repository, change: Change, head: str | None, tips: set[str]
) -> str | None:
    if head and _shown_by_git(repo, change, head, tips):
        return head
    pull = change.pull_request
    if pull and pull.state == "merged" and not change.went_into_parent:
        return pull.head
    accepted = change.accepted_commit
    if accepted and accepted != head and _shown_by_git(repo, change, accepted, tips):
        return accepted
    landed = change.latest(Landed)
    if not landed:
        return None
    if head and landed.target_tip:  # the merge may have been undone
        return (
            landed.commit
            if any(repo.git.is_ancestor(landed.target_tip, tip) for tip in tips)
            else None
        )
    return landed.commit


def _shown_by_git(repo: Repository, change: Change, head: str, tips: set[str]) -> bool:
    """True if one of `tips` holds the branch.

    A target holds all of an empty branch too, so work of the branch's own must be there.
    """
    if head == change.base:
        return False
    for tip in tips - {change.base}:
        if _holds(repo, tip, head) and _has_own_work(repo, change, head, tips=tips, within=tip):
            return True
    return False


@lru_cache(maxsize=1024)
def _holds(repo: Repository, tip: str, commit: str) -> bool:
    """Whether `tip` has all of `commit`, by merge, squash or rebase."""
    if not repo.git.resolve(f"{commit}^{{commit}}"):
        return False
    ours = target.changed_since_fork(repo.git, tip, commit)
    if not ours and repo.git.is_ancestor(commit, tip):
        return True
    # The full search reads all of history. Most open Changes have a file that tells sooner.
    since = ("log", "--format=", "--name-only", "--no-renames", "-z", tip, f"^{commit}", "--")
    if not ours <= set(repo.git.fields(*since)):
        return False
    from qq.delivery.merges import merged

    return bool(merged.finished(repo, {commit: commit}, tip))


def _has_own_work(
    repo: Repository, change: Change, head: str, *, tips: set[str], within: str
) -> bool:
    from qq.delivery.merges import reflogs

    # After a fast-forward, only qq's record or the reflog tells whose commits those were.
    made = {fact.commit for fact in change.every(Checked) if not fact.problems}
    if head not in made:
        made |= reflogs.work(reflogs.read(repo.git, [change.branch]).get(change.branch, []))
    if head in made or any(_holds(repo, within, commit) for commit in made):
        return True
    return _has_side_commit(repo, change, head, tips)


def _has_side_commit(repo: Repository, change: Change, head: str, tips: set[str]) -> bool:
    """Whether a commit neither came with the target nor only carries the Task's file."""
    git = repo.git
    since = ("rev-list", "--ignore-missing", f"^{change.base}")
    mainline = set(git.text(*since, "--first-parent", *tips, "--").split())
    taken_in = mainline & set(git.text(*since, head, "--").split())
    excluded = "".join(f"^{commit}\n" for commit in taken_in).encode()
    side = git.run(*since, "--no-merges", "--stdin", head, "--", stdin=excluded).stdout
    names = ("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-commit-id")
    touched = split_nul(git.run(*names, stdin=side).stdout)
    return not all(map(tasks.source(repo).is_task_record, touched))
