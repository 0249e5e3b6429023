"""Creating and deleting many refs at once, with a failure costing only its own group."""

import fcntl
from collections.abc import Iterator
from pathlib import Path

from qq.core import files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery.merges.history import lines


def _script(repo: Repository) -> Path:
    return repo.state.ref_transaction


def carry_out(repo: Repository, orders: dict[int, list[str]]) -> Iterator[tuple[int, QQError]]:
    """Carries out groups of `update-ref` orders, and yields those that git refused.

    One transaction rewrites packed-refs once. If it fails, halving finds the culprits.
    """
    if not orders:
        return
    try:
        _transact(repo, [order for group in orders.values() for order in group])
    except QQError as error:
        groups = list(orders.items())
        if len(groups) == 1 or "packed-refs.lock" in str(error):
            yield from ((number, error) for number in orders)
        else:
            yield from carry_out(repo, dict(groups[: len(groups) // 2]))
            yield from carry_out(repo, dict(groups[len(groups) // 2 :]))


def _transact(repo: Repository, orders: list[str]) -> None:
    files.write_atomic(_script(repo), lines(orders))
    with _script(repo).open("rb") as script:
        # Git outlives a killed qq. It shares this lock through its input, for `settle` to wait on.
        fcntl.flock(script, fcntl.LOCK_EX)
        repo.git.run("update-ref", "--no-deref", "-m", "qq reap undo", "--stdin", stdin=script)


def settle(repo: Repository) -> None:
    """Waits until no orders are being carried out."""
    with files.lock(_script(repo)):
        pass
