"""The hosts that `install` and `setup` reached on the default branch's own code."""

from collections.abc import Iterable

from qq.core import files
from qq.core.git.repository import Repository


class SetupMemory(files.Record):
    hosts: list[str] = []  # that it reached, and that delegates may therefore reach


def load(repo: Repository) -> SetupMemory:
    if not repo.state.setup_memory.exists():
        return SetupMemory()
    return files.load(repo.state.setup_memory, SetupMemory)


def remember(repo: Repository, hosts: Iterable[str]) -> None:
    with files.lock(repo.state.lock("setup")):
        memory = load(repo)
        memory.hosts = sorted({*memory.hosts, *hosts})
        files.save(repo.state.setup_memory, memory, spare=True)
