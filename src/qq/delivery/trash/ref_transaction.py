"""Creating and deleting many refs at once, with a failure costing only its own group."""

import fcntl
from collections.abc import Iterable, Iterator
from itertools import chain

from qq.core import files
from qq.core.errors import QQError
from qq.core.git.lock_files import LockedOut
from qq.core.git.repository import Repository
from qq.delivery.merges.history import lines


def commit(repo: Repository, groups: dict[int, list[str]]) -> Iterator[tuple[int, QQError]]:
    """Runs numbered groups of `update-ref` commands, and yields those that git refused.

    One transaction rewrites packed-refs once. If it fails, halving finds the culprits.
    """
    if not groups:
        return
    try:
        _update_refs(repo, chain.from_iterable(groups.values()))
    except QQError as error:
        stops_all = isinstance(error, LockedOut) and error.lock.name == "packed-refs.lock"
        if stops_all or len(groups) == 1:
            for number in groups:
                yield number, error
            return
        numbered = list(groups.items())
        half = len(numbered) // 2
        yield from commit(repo, dict(numbered[:half]))
        yield from commit(repo, dict(numbered[half:]))


def _update_refs(repo: Repository, commands: Iterable[str]) -> None:
    files.write_atomic(repo.state.ref_transaction, lines(commands))
    with repo.state.ref_transaction.open("rb") as script:
        # Git outlives a killed qq. It shares this lock through its input, for `wait_for_git`.
        fcntl.flock(script, fcntl.LOCK_EX)
        repo.git.run("update-ref", "--no-deref", "-m", "qq reap undo", "--stdin", stdin=script)


def wait_for_git(repo: Repository) -> None:
    """Waits until no git is still running a transaction."""
    with files.lock(repo.state.ref_transaction):
        pass
