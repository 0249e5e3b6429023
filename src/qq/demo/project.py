"""The demo's small repository with a bug, and its settings."""

import os
from pathlib import Path

from qq.core import files, git, process, programs
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.observe import store
from qq.sandbox import visible

NAME = "scripted-demo"  # of its repository, and so its label wherever kept data is shown
TASK = "Fix the total of a basket\n\ntotal() leaves a price out, and its test fails."
_PROJECT = {
    ".gitignore": "__pycache__/\n",
    "qq.yaml": 'checks: ["python3 -m unittest -q"]\n',
    "prices.py": "def total(prices):\n    return sum(prices[1:])\n",
    "test_prices.py": (
        "import unittest\nfrom prices import total\n\n\nclass Total(unittest.TestCase):\n"
        "    def test_adds_every_price(self):\n        self.assertEqual(total([2, 3]), 5)\n"
    ),
}


def use_scratch_settings(scratch: Path, keep_state: bool) -> None:
    """Points this process at settings of its own. The pinned tools are shared."""
    os.environ["XDG_CONFIG_HOME"] = str(scratch / "config")
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    if not keep_state:
        os.environ["XDG_STATE_HOME"] = str(scratch / "state")
    os.environ["PI_CODING_AGENT_DIR"] = str(scratch / "pi")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    os.environ["PATH"] = os.pathsep.join([str(visible.python().parent), *os.get_exec_path()])
    (scratch / "config" / "qq").mkdir(parents=True)
    (scratch / "config" / "qq" / "config.yaml").write_text("delivery: {ci_grace: 1s}\n")


def create_project(scratch: Path) -> Repository:
    folder = scratch / NAME
    remote = scratch / "origin.git"
    for where in ([folder], ["--bare", remote]):
        init = [programs.require("git"), "init", "-q", "-b", "main", *where]
        process.run(list(map(str, init)), env=git.environment({}))
    for name, content in _PROJECT.items():
        (folder / name).write_text(content)
    repo, checkout = repository.locate(folder)
    checkout.run("add", ".")
    checkout.run("commit", "-qm", "Add prices", settings=checkout.identity)
    checkout.run("remote", "add", "origin", remote)
    checkout.run("push", "-q", "origin", "main")
    return Repository(repo.common)


def remove(scratch: Path) -> bool:
    """Deletes a kept demo, with its runs and spans. Returns whether there was one."""
    found = scratch.exists()
    repo = Repository(scratch / NAME / ".git")
    spans = store.path(repo)
    # A repository of the same name would share the file.
    shared = any(other.name == NAME and other != repo for other in repository.known())
    files.remove_tree(repo.state.root)
    if not shared:
        files.remove_tree(spans.parent)
    files.remove_tree(scratch)
    return found
