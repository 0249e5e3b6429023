"""Following what people have done to history, and never bringing back what they removed."""

import os

from qq import tasks
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.text import count, listing, one_line
from qq.delivery import target
from qq.delivery.context import Delivery
from qq.delivery.facts import Pushed, Rewritten, Stacked
from qq.delivery.observed import Observed


def take_remote(work: Delivery, observed: Observed) -> None:
    """Moves the branch to the remote's, whose commits are then checked like any other."""
    remote = observed.remote
    head = observed.head
    assert remote and remote.tip and head
    if remote.relation == "ahead":
        work.tell(f"taking in {remote.tip[:12]}, which someone else pushed")
        move_branch(work, remote.tip)
        return
    assert remote.before
    git = work.repo.git
    kept = _keep(work, remote.before)
    # Whoever rewrote it may have done so here, and gone on from there.
    shared = git.merge_base(remote.before, head) or head
    if not (git.is_ancestor(remote.tip, head) and git.is_ancestor(shared, remote.tip)):
        kept = _keep(work, head)
        move_branch(work, remote.tip)
    work.tell(f"taking the rewritten branch at {remote.tip[:12]}; the old commits stay in {kept}")
    work.record(Rewritten(remote.before, remote.tip), Pushed(remote.tip))


def leave_purged(work: Delivery, observed: Observed) -> None:
    """Replays the Change's own commits on its target, without those that the target has lost."""
    aim = observed.target
    head = observed.head
    assert head
    git = work.repo.git
    bases = [stack.base for stack in work.change.every(Stacked)]
    others = "".join(f"^{commit}\n" for commit in (aim.tip, *aim.purged, *bases)).encode()
    oldest_first = (
        "rev-list",
        "--reverse",
        "--topo-order",
        "--no-merges",
        "--ignore-missing",
        "--stdin",
    )
    tip: str | None = aim.tip
    for commit in git.text(*oldest_first, head, "--", stdin=others).split():
        tip = tip and _replay(git, commit, tip)
    if not tip:
        raise QQError(
            f"{aim.name} has lost {count(len(aim.purged), 'commit')} that {work.change.branch} "
            f"builds on, and its own do not apply without. In {work.change.worktree}, run "
            f"`git rebase --onto {aim.ref} {aim.purged[0][:12]}`.",
            Outcome.BLOCKED,
        )
    kept = _keep(work, head)
    work.record(Rewritten(head, tip))
    move_branch(work, tip)
    work.tell(f"moved onto the rewritten {aim.name}; the old commits stay in {kept}")


def _replay(git: Git, commit: str, onto: str) -> str | None:
    """Makes `commit`'s change on top of `onto`, without a work tree. None for a conflict."""
    # A stand-in with the same parent makes that parent the base of the merge.
    stand_in = _commit(git, f"{onto}^{{tree}}", parent=f"{commit}^", like=commit)
    tree = target.merged_tree(git, stand_in, commit)
    return tree and _commit(git, tree, parent=onto, like=commit)


def _commit(git: Git, tree: str, *, parent: str, like: str) -> str:
    """Commits a tree with the author and message of another commit."""
    shown = git.run("log", "-1", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B", like, "--")
    name, email, date, message = shown.stdout.split(b"\0", 3)
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    made = git.run(
        *("commit-tree", "--no-gpg-sign", "-p", parent, tree),
        stdin=message.rstrip(b"\n") + b"\n",
        settings=git.identity,
        env={variable: os.fsdecode(value) for variable, value in author.items()},
    )
    return made.stdout.decode().strip()


def _keep(work: Delivery, commit: str) -> str:
    ref = f"refs/qq/rewritten/{work.change.branch.removeprefix('qq/')}/{commit[:12]}"
    work.repo.git.run("update-ref", ref, commit)
    return ref


def move_branch(work: Delivery, commit: str) -> None:
    switch(work.checkout, work.change.branch, commit)


def switch(checkout: Git, branch: str, commit: str) -> None:
    """Moves a checked-out branch. It keeps uncommitted and ignored files, or else moves nothing."""
    command = ("checkout", "--quiet", "--no-overwrite-ignore", "-B", branch, commit)
    with worktrees.writer_lock(checkout):
        try:
            checkout.run(*command, "--", env={"GIT_LFS_SKIP_SMUDGE": "1"})
        except QQError as error:
            raise QQError(
                f"{checkout.tree} cannot move to {commit[:12]}. {one_line(str(error), 400)}",
                Outcome.BLOCKED,
            ) from None


def brought_back(work: Delivery, observed: Observed) -> str | None:
    """Names what a push of the head would restore, of all that people have removed."""
    rewritings = work.change.every(Rewritten)
    if not rewritings:
        return None
    assert observed.head and observed.remote
    git = work.repo.git
    published = [observed.target.tip, *filter(None, [observed.remote.tip])]
    outgoing = _contents(git, observed.head, published)
    removed: set[str] = set()
    for rewriting in rewritings:
        before = _contents(git, rewriting.old, [observed.target.tip])
        after = _contents(git, rewriting.new, [observed.target.tip])
        removed |= before.keys() - after.keys()
    removed.discard(git.text("hash-object", "--stdin"))  # every empty file is the same
    back = {id: path for id, path in outgoing.items() if id in removed}
    paths = tasks.source(work.repo).without_bookkeeping(filter(None, back.values()))
    commits = [f"commit {id[:12]}" for id, path in back.items() if not path]
    return listing([*sorted(paths), *commits]) or None


def _contents(git: Git, tip: str, without: list[str]) -> dict[str, str]:
    """Returns the commits and blobs of `tip` that the others lack, each blob with a path."""
    span = ("--ignore-missing", tip, "--not", *without, "--")
    listed = git.text("rev-list", "--objects", "--filter=object:type=blob", *span)
    found = dict.fromkeys(git.text("rev-list", *span).split(), "")
    for line in filter(None, listed.split("\n")):
        id, _, path = line.partition(" ")
        found[id] = path
    return found
