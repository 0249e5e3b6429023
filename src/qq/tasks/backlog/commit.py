"""Committing a few files on a branch without reading its work tree, which a delegate wrote."""

import os
from collections import defaultdict

from qq.core import conventions
from qq.core.git import Git
from qq.core.git.repository import Repository

Blobs = dict[str, str | None]  # by path; None deletes the file
_REFLOG_PREFIX = "qq: "


def commit_files(repo: Repository, checkout: Git, *, head: str, blobs: Blobs, message: str) -> str:
    """Commits `blobs` on top of `head`, and nothing else that is staged. Returns the commit.

    The branch moves last, so after a kill the same call does it all again.
    """
    tree = _write_tree(repo.git, head, blobs)
    full_message = conventions.own_message(repo, checkout, message, parent=head)
    commit = conventions.commit_tree(repo, checkout, "-p", head, tree, message=full_message)
    written = []
    entries = ""
    for path, blob in blobs.items():
        if blob:
            written.append(path)
            entries += f"100644 {blob}\t{path}\0"
        else:
            checkout.run("rm", "-q", "-f", "--ignore-unmatch", "--", path)
    checkout.run("update-index", "-z", "--index-info", stdin=os.fsencode(entries))
    # Git replaces a symlink on the way to a file; it never writes through one.
    checkout.run("checkout-index", "--force", "--index", "--", *written)
    reason = _REFLOG_PREFIX + message
    checkout.run("update-ref", "--create-reflog", "-m", reason, "HEAD", commit, head)
    return commit


def has_own_commit(checkout: Git, message_start: str) -> bool:
    """Whether the branch holds a commit that `commit_files` made with such a message.

    The reflog is asked, since a delegate can give a commit any subject but cannot write there.
    """
    branch = checkout.branch()
    ref = f"refs/heads/{branch}" if branch else "HEAD"
    for entry in checkout.fields("log", "--walk-reflogs", "-z", "--format=%H %gs", ref, "--"):
        commit, _, reason = entry.partition(" ")
        is_own = reason.startswith(_REFLOG_PREFIX + message_start)
        if is_own and checkout.is_ancestor(commit, "HEAD"):
            return True
    return False


def _write_tree(git: Git, base: str | None, blobs: Blobs) -> str:
    """Returns the tree of `base` with `blobs` in it, rewriting only the folders on their way."""
    entries = {}
    if base:
        for entry in git.fields("ls-tree", "-z", base):
            details, _, name = entry.partition("\t")
            entries[name] = details
    by_folder: dict[str, Blobs] = defaultdict(dict)
    for path, blob in blobs.items():
        name, _, rest = path.partition("/")
        if rest:
            by_folder[name][rest] = blob
        elif blob:
            entries[name] = f"100644 blob {blob}"
        else:
            entries.pop(name, None)
    for name, inner in by_folder.items():
        old_tree = entries.get(name, "").partition(" tree ")[2]
        entries[name] = f"040000 tree {_write_tree(git, old_tree, inner)}"
    lines = "".join(f"{details}\t{name}\0" for name, details in entries.items())
    return git.text("mktree", "-z", "--missing", stdin=os.fsencode(lines))
