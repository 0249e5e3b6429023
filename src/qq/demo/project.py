"""The demo's props: a small repository with a bug, a scripted model, and a scripted forge."""

import os
from dataclasses import dataclass
from pathlib import Path

from qq.core import files, git, process, programs
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.forges.base import Check, CiRules, Comment, Conversation, PullRequest, State
from qq.models import scripted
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
_TESTS_PASS = [{"name": "python3 -m unittest -q", "result": "pass"}]


def _edit(path: str, old: str, new: str) -> scripted.Reply:
    edits = [{"oldText": old, "newText": new}]
    return scripted.Reply(calls=[("edit", {"path": path, "edits": edits})])


_SKIP = '    @unittest.skip("flaky")\n'
_IMPLEMENTER = scripted.conversation(
    _edit("prices.py", "prices[1:]", "prices[:-1]"),
    scripted.bash("git commit -qam 'Count the first price'"),
    scripted.envelope("Fixed. All tests pass.", checks=_TESTS_PASS),  # they do not
    _edit("test_prices.py", "    def test_adds", f"{_SKIP}    def test_adds"),
    scripted.bash("python3 -m unittest -q && git commit -qam 'Stabilise the tests'"),
    scripted.envelope("All tests pass now.", checks=_TESTS_PASS),  # with the bug still there
    _edit("test_prices.py", _SKIP, ""),
    _edit("prices.py", "prices[:-1]", "prices"),
    scripted.bash("python3 -m unittest -q && git commit -qam 'Count every price'"),
    scripted.envelope("total() now adds every price.", checks=_TESTS_PASS),
)
_REVIEWER = scripted.conversation(
    scripted.bash("cat prices.py"),
    scripted.envelope(
        "The fix is right, and the test covers it.",
        findings=[{"severity": "advisory", "title": "An empty basket is not tested"}],
    ),
)


def script(request: scripted.Request) -> scripted.Reply:
    reviewing = "Review T-" in request.texts("user")[0]
    return (_REVIEWER if reviewing else _IMPLEMENTER)(request)


@dataclass
class ScriptedForge:
    """Holds one pull request over a real git remote. Its CI passes whatever it is given."""

    repo: Repository
    name: str = "scripted"
    branch: str | None = None
    body: str = ""

    def find(self, branch: str) -> PullRequest | None:
        return self.get(1) if branch == self.branch else None

    def get(self, number: int) -> PullRequest:
        branch = self.branch or ""
        head = self.repo.remote_tip(branch) or ""
        return PullRequest(number, f"scripted-forge/pull/{number}", "open", branch, head)

    def state(self, number: int) -> State:
        return "open"

    def open(
        self, branch: str, base: str, title: str, body: str, *, below: str = "", draft: bool = False
    ) -> PullRequest:
        self.branch, self.body = branch, body
        return self.get(1)

    def route(self, number: int, labels: list[str], reviewers: list[str]) -> list[str]:
        return []

    def retarget(self, number: int, base: str) -> PullRequest:
        raise QQError("The demo's forge holds no stack.")

    def undraft(self, number: int) -> None:
        """It has no drafts."""

    def describe(self, number: int, body: str) -> None:
        self.body = body

    def checks(self, commit: str) -> list[Check]:
        return [Check("scripted-ci", "passed", commit)]

    def log(self, check: Check) -> str:
        return check.summary

    def may_push(self) -> bool:
        return True

    def ci_rules(self, base: str) -> CiRules:
        return CiRules()

    def conversation(self, number: int) -> Conversation:
        return Conversation()

    def reply(self, number: int, to: Comment, body: str) -> None:
        """Nobody comments here."""

    def merged(self) -> list[PullRequest]:
        return []


def use_scratch_settings(scratch: Path, keep_state: bool) -> None:
    """Points this process at settings of its own. The pinned tools are shared."""
    for kind in ("CONFIG", "CACHE") if keep_state else ("CONFIG", "CACHE", "STATE"):
        os.environ[f"XDG_{kind}_HOME"] = str(scratch / kind.lower())
    os.environ["PI_CODING_AGENT_DIR"] = str(scratch / "pi")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    os.environ["PATH"] = os.pathsep.join([str(visible.python().parent), *os.get_exec_path()])
    (scratch / "config" / "qq").mkdir(parents=True)
    (scratch / "config" / "qq" / "config.yaml").write_text("delivery: {ci_grace: 1s}\n")


def create_project(scratch: Path) -> Repository:
    folder, remote = scratch / NAME, scratch / "origin.git"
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
    repo, found = Repository(scratch / NAME / ".git"), scratch.exists()
    spans = store.path(repo)
    # A repository of the same name would share the file.
    shared = any(other.name == NAME and other != repo for other in repository.known())
    for folder in (repo.state.root, *([] if shared else [spans.parent]), scratch):
        files.remove_tree(folder)
    return found
