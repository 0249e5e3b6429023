"""What `setup` did on the default branch's own code, and the package cache that it filled."""

from collections.abc import Iterable
from pathlib import Path

from qq.core import files, paths
from qq.core.git.repository import Repository


class SetupMemory(files.Record):
    hosts: list[str] = []  # that it reached, and that delegates may therefore reach
    commands: list[str] = []  # that passed


def load(repo: Repository) -> SetupMemory:
    if not repo.state.setup_memory.exists():
        return SetupMemory()
    return files.load(repo.state.setup_memory, SetupMemory)


def remember(repo: Repository, hosts: Iterable[str] = (), commands: Iterable[str] = ()) -> None:
    with files.lock(repo.state.lock("setup")):
        memory = load(repo)
        memory.hosts = sorted({*memory.hosts, *hosts})
        memory.commands = sorted({*memory.commands, *commands})
        files.save(repo.state.setup_memory, memory, spare=True)


def shared_home(repo: Repository) -> Path:
    """The home folder of the default branch's `setup`, and so every package manager's cache."""
    return paths.cache_dir() / "homes" / repo.state.name
