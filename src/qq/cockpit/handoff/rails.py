"""The rails: what must hold before a Task is handed off. Checking them changes nothing."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from qq.cockpit import home, terminals
from qq.cockpit.terminals import processes
from qq.cockpit.terminals.processes import Process
from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery import changes, survey
from qq.delivery.trash import in_use
from qq.observe.spans import Context
from qq.tasks.backlog import tasks
from qq.tasks.backlog.listing import Backlog
from qq.tasks.base import Task


class Owner(files.Record, kw_only=True):
    """Who answers for a checkout. It is kept in the shared git folder, beyond any delegate."""

    name: str
    process: Process
    trace: Context
    former: list[Process] = []  # agents that gave it up, and may still stand in its folder


class Rail(Struct):
    rail: str
    ok: bool
    detail: str


class Plan(Struct):
    text: str
    source: str
    trusted: bool = True


def owner_file(checkout: Git) -> Path:
    return checkout.folder / "qq-owner.json"


def owner_of(checkout: Git) -> Owner | None:
    return files.load(owner_file(checkout), Owner) if owner_file(checkout).exists() else None


def _names(task: Task, before: str, after: str) -> re.Pattern[str]:
    """T-1 is neither T-10 nor T-1.2."""
    return re.compile(rf"{before}{re.escape(task.id)}(?!\.\d){after}", re.I)


@dataclass
class Rails:
    """Each check says what it found, or raises. `findings` runs them all."""

    repo: Repository
    backlog: Backlog
    task: Task
    checkout: Git | None = field(init=False, default=None)
    plans: list[Plan] = field(init=False, default_factory=list)

    def findings(self) -> list[Rail]:
        checks: dict[str, Callable[[], str]] = {
            "checkout": self.one_checkout, "open": self.is_open, "plan": self.has_plan,
            "owner": self.no_other_owner, "home": self.home_exists,
        }  # fmt: skip
        found = []
        for name, check in checks.items():
            try:
                found.append(Rail(name, True, check()))
            except QQError as error:
                found.append(Rail(name, False, str(error)))
        return found

    def one_checkout(self) -> str:
        id, change = self.task.id, changes.find(self.repo, self.task.id)
        named = _names(self.task, "(^|/)", "($|[-_/.])")
        own = [
            checkout
            for checkout in self.repo.linked()
            if checkout.tree and checkout.tree.is_dir()
            if any(map(named.search, in_use.branches_of(checkout)))
            or (change and change.worktree == str(checkout.tree))
        ]
        if not own:
            raise QQError(f"No linked checkout belongs to {id}. Run `qq change start {id}`.")
        if len(own) > 1:
            trees = listing(str(checkout.tree) for checkout in own)
            raise QQError(f"{len(own)} checkouts belong to {id}: {trees}. Keep one.")
        self.checkout = own[0]
        return str(own[0].tree)

    def is_open(self) -> str:
        change = changes.find(self.repo, self.task.id)
        if self.task.done or (
            change and survey.of(self.repo, change).stage in ("merged", "landed")
        ):
            raise QQError(f"{self.task.id} is done, so there is nothing to answer for.")
        return f"{self.task.id} is {self.task.status or 'open'}."

    def has_plan(self) -> str:
        own = Plan(self.task.plan, self.task.path) if self.task.plan else None
        self.plans = list(filter(None, [own or self._plan_document(), self._plan_on_the_branch()]))
        if not self.plans:
            id = self.task.id
            raise QQError(f"{id} has no plan. Write it down: `backlog task edit {id} --plan TEXT`.")
        return "; ".join(plan.source for plan in self.plans)

    def _plan_document(self) -> Plan | None:
        """The latest document in the plans category with the Task's id in its title."""
        named = _names(self.task, r"(?<![a-z0-9])", r"(?![a-z0-9])")
        folder = self.repo.primary / self.backlog.layout.folder / "docs" / "plans"
        for path in sorted(folder.glob("*.md"), key=lambda p: p.lstat().st_mtime, reverse=True):
            if named.search(path.name.split(" - ", 1)[-1]) and path.is_file():
                text = documents.FRONT_MATTER.sub("", files.read_text(path), 1).strip()
                if text:
                    return Plan(text, str(path.relative_to(self.repo.primary)))
        return None

    def _plan_on_the_branch(self) -> Plan | None:
        """An agent that stands in the checkout edits that copy of the Task."""
        if self.checkout and self.checkout.tree:
            with suppress(QQError, OSError):
                copy = tasks.read(self.checkout.tree).get(self.task.id)
                if copy.plan not in ("", self.task.plan):
                    # Not named by its path, which is a delegate's text too.
                    return Plan(copy.plan, "the checkout's copy of the Task", trusted=False)
        return None

    def no_other_owner(self) -> str:
        if not (self.checkout and self.checkout.tree):
            raise QQError("It cannot be told without the checkout.")
        if worktrees.has_writer(self.checkout) or changes.is_locked(self.repo, self.task.id):
            raise QQError("A delegate or a delivery is at work there. See `qq runs list`.")
        owner, caller = owner_of(self.checkout), processes.lineage()
        if owner and owner.process.alive and owner.process not in caller:
            raise QQError(f"Agent {owner.name} owns the checkout. Hand off from there, or end it.")
        excused = {*caller, *(owner.former if owner else ())}
        for process, kind in processes.agents_in(self.checkout.tree):
            if process not in excused:
                raise QQError(
                    f"Another agent, {kind} (process {process.pid}), works in the checkout. "
                    "Hand off from there, or end it."
                )
        return "No other live agent owns the checkout."

    def home_exists(self) -> str:
        terminal = terminals.connect()
        if not (pane := home.find(self.repo, terminal.panes())):
            raise QQError(f"{self.repo.name} has no project home. Open it with `qq home`.")
        return f"{pane.space_name}, in {terminal.name}"
