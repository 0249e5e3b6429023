"""The branch on the remote, and its pull request. qq never forces a push."""

import os

from qq.core.errors import Outcome, QQError
from qq.core.text import listing, one_line
from qq.delivery import evidence, lifecycle, orders
from qq.delivery.changes import Feedback
from qq.delivery.delivery import Delivery


def is_merged(work: Delivery) -> bool:
    change = work.change
    if not work.forge:
        return work.task.done
    if change.pull_request:
        change.pull_request = work.forge.get(change.pull_request.number)
    elif work.repo.remote_tip(change.branch):
        change.pull_request = work.forge.find(change.branch)
    if (pull := change.pull_request) and pull.state == "closed":
        raise QQError(
            f"{pull.url} is closed. Reopen it, or run `qq change retire {change.task} --unmerged`.",
            Outcome.BLOCKED,
        )
    return bool(pull and pull.state == "merged")


def is_current(work: Delivery) -> bool:
    """Whether what was checked, reviewed and seen green is still the head, here and there."""
    change, pull = work.change, work.change.pull_request
    there = not pull or (pull.state == "open" and pull.head == change.checked and change.ci)
    return bool(there) and change.checked == work.head


def fetch(work: Delivery) -> str | None:
    """The branch's tip on the remote, just now."""
    work.repo.fetch(lifecycle.branch_prefix(work.change.task))
    return work.repo.remote_tip(work.change.branch)


def peek(work: Delivery) -> str | None:
    """The same with no fetch, whose lock a batch's many waiting Tasks would never leave free."""
    ref, remote = f"refs/heads/{work.change.branch}", work.repo.remote or ""
    listed = work.repo.remote_git.run("ls-remote", "--", remote, ref, timeout=300).stdout
    tips = (line.split("\t") for line in os.fsdecode(listed).splitlines())
    return next((tip for tip, name in tips if name == ref), None)


def take_in_pushes(work: Delivery) -> Feedback | None:
    """Commits that someone else pushed are kept, and are checked and reviewed like any other."""
    change, git = work.change, work.checkout
    theirs = work.repo.remote_tip(change.branch) if work.forge else None
    if not theirs:
        return None
    if git.is_ancestor(theirs, head := work.head):
        change.pushed = theirs
    elif change.feedback or change.checked != head:
        pass  # the implementer has work to finish first
    elif git.is_ancestor(head, theirs):
        work.tell(f"taking in {theirs[:12]}, which someone else pushed")
        git.run("merge", "--ff-only", "--quiet", theirs, env={"GIT_LFS_SKIP_SMUDGE": "1"})
        change.pushed = theirs
    else:
        return _merge_request(work, change.branch, theirs, "Someone else pushed to the branch.")
    return None


def conflict(work: Delivery) -> Feedback | None:
    repo, pull, name = work.repo, work.change.pull_request, work.repo.default_branch
    base = (repo.remote_tip(name) if work.forge else None) or repo.default_tip()
    trial = repo.git.run("merge-tree", "--write-tree", base, work.head, check=False).returncode
    # Git before 2.38 cannot try a merge, which leaves the forge's word.
    if trial == 1 or (trial > 1 and pull and pull.mergeable is False):
        return _merge_request(work, name, base, f"It conflicts with {name}.")
    return None


def _merge_request(work: Delivery, branch: str, tip: str, headline: str) -> Feedback:
    ref = f"{work.repo.remote}/{branch}" if tip == work.repo.remote_tip(branch) else branch
    how = (
        f"Run `git merge {ref}`, resolve any conflict so that both sides keep their intent, "
        "and commit the merge. Do not rebase."
    )
    feedback = orders.sent_back(headline, [how], [f"merge {tip}"])
    if feedback.keys[0] in work.change.answered:
        raise QQError(
            f"{headline} The implementer did not merge it. Do so in {work.change.worktree}.",
            Outcome.BLOCKED,
        )
    return feedback


def publish(work: Delivery) -> Feedback | None:
    change, repo = work.change, work.repo
    if not (work.forge and change.checked):
        return conflict(work)  # with a forge, this comes once the pull request is open
    theirs = repo.remote_tip(change.branch)
    if theirs != change.checked:
        work.enter("publishing", f"pushing {change.checked[:12]}")
        change.ci = None
        if not _push(work, change.checked, theirs):
            return take_in_pushes(work)
    change.pushed = change.checked
    if not change.pull_request:
        title = one_line(f"{change.task}: {work.task.title}", 200)
        body = evidence.body(work)
        change.pull_request = work.forge.open(change.branch, repo.default_branch, title, body)
        work.tell(f"opened {change.pull_request.url}")
    elif theirs != change.checked:
        describe(work)
    work.save()
    return None


def describe(work: Delivery) -> None:
    assert work.forge and work.change.pull_request
    work.forge.describe(work.change.pull_request.number, evidence.body(work))


def _push(work: Delivery, commit: str, theirs: str | None) -> bool:
    """False if someone else's commit is in the way."""
    repo, branch = work.repo, work.change.branch
    remote = repo.remote
    assert remote
    if theirs and not repo.git.is_ancestor(theirs, commit):
        return False
    edited = set(repo.git.changed_files(repo.fork_point(commit), commit))
    if theirs:
        edited &= set(repo.git.changed_files(theirs, commit))
    if workflows := sorted(filter(evidence.is_workflow, edited)):
        raise QQError(
            f"It edits {listing(workflows)}, which would run with the repository's secrets once "
            f"pushed. Read it, then run `git push {remote} {commit[:12]}:refs/heads/{branch}`.",
            Outcome.BLOCKED,
        )
    git = repo.remote_git
    if (repo.common / "lfs" / "objects").is_dir():
        git.run("lfs", "push", remote, commit, timeout=3600)  # the job of a hook that qq never runs
    try:
        git.run(
            "push", "--quiet", "--no-follow-tags", "--", remote, f"{commit}:refs/heads/{branch}"
        )
    except QQError:
        if fetch(work) == theirs:
            raise
        return repo.remote_tip(branch) == commit
    # A single-branch clone does not track what it pushes.
    repo.git.run("update-ref", f"refs/remotes/{remote}/{branch}", commit)
    return True
