"""Committing a few files on a branch without reading its work tree, which a delegate wrote."""

import os
from collections import defaultdict
from contextlib import suppress

from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository


def commit_files(
    repo: Repository, checkout: Git, head: str, changes: dict[str, str | None], message: str
) -> str:
    """Commits blobs by path (None deletes) on top of `head`, and nothing else that is staged.

    The branch moves last, so after a kill the same call does it all again.
    """
    commit = _commit(repo, checkout, "-p", head, "-m", message, _tree(repo.git, head, changes))
    written = [path for path, blob in changes.items() if blob]
    if gone := [path for path in changes if path not in written]:
        checkout.run("rm", "-q", "-f", "--ignore-unmatch", "--", *gone)
    entries = os.fsencode("".join(f"100644 {changes[path]}\t{path}\0" for path in written))
    checkout.run("update-index", "-z", "--index-info", stdin=entries)
    # Git replaces a symlink on the way to a file; it never writes through one.
    checkout.run("checkout-index", "--force", "--index", "--", *written)
    checkout.run("update-ref", "-m", f"qq: {message}", "HEAD", commit, head)
    return commit


def _tree(git: Git, base: str | None, changes: dict[str, str | None]) -> str:
    """Rewrites only the folders on the way to each path, so the repository's size is no cost."""
    listed = git.fields("ls-tree", "-z", base) if base else []
    entries = {name: meta for meta, _, name in (entry.partition("\t") for entry in listed)}
    below: dict[str, dict[str, str | None]] = defaultdict(dict)
    for path, blob in changes.items():
        name, _, rest = path.partition("/")
        if rest:
            below[name][rest] = blob
        elif blob:
            entries[name] = f"100644 blob {blob}"
        else:
            entries.pop(name, None)
    for name, inner in below.items():
        _, is_tree, old = entries.get(name, "").partition(" tree ")
        entries[name] = f"040000 tree {_tree(git, old if is_tree else None, inner)}"
    lines = "".join(f"{meta}\t{name}\0" for name, meta in entries.items())
    return git.text("mktree", "-z", "--missing", stdin=os.fsencode(lines))


def _commit(repo: Repository, checkout: Git, *args: str) -> str:
    def make(signing: str) -> str:
        # Not run in the work tree, where a relative `gpg.program` would be the delegate's.
        made = repo.git.run("commit-tree", signing, *args, settings=checkout.identity, timeout=15)
        return made.stdout.decode().strip()

    if checkout.config.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1"):
        with suppress(QQError):
            return make("--gpg-sign")
    return make("--no-gpg-sign")
