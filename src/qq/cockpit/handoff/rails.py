"""The rails: what must hold before a Task is handed off. Checking them changes nothing."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Struct

from qq.cockpit import home, terminals
from qq.cockpit.handoff import owners
from qq.cockpit.terminals import processes
from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery import changes, survey
from qq.delivery.trash import in_use
from qq.tasks.backlog import tasks
from qq.tasks.backlog.layout import layout_of
from qq.tasks.base import Task


class Rail(Struct):
    """One condition, and whether it holds."""

    rail: str
    ok: bool
    detail: str


class Plan(Struct):
    """A Task's plan. One that a delegate could have edited is not trusted."""

    text: str
    source: str
    trusted: bool = True


def _id_pattern(task: Task, before: str, after: str) -> re.Pattern[str]:
    """Returns a pattern for the Task's id in a name, where T-1 is neither T-10 nor T-1.2."""
    return re.compile(rf"{before}{re.escape(task.id)}(?!\.\d){after}", re.I)


@dataclass
class Rails:
    """A Task's rails. Each check returns what it found, or raises. `findings` runs them all."""

    repo: Repository
    task: Task
    other_handoff: bool = False  # one of the same Task is under way
    checkout: Git | None = field(init=False, default=None)
    plans: list[Plan] = field(init=False, default_factory=list)

    def findings(self) -> list[Rail]:
        checks: dict[str, Callable[[], str]] = {
            "checkout": self.one_checkout,
            "open": self.is_open,
            "plan": self.has_plan,
            "owner": self.no_other_owner,
            "home": self.home_exists,
        }
        found = []
        for name, check in checks.items():
            try:
                found.append(Rail(name, True, check()))
            except QQError as error:
                found.append(Rail(name, False, str(error)))
        return found

    def one_checkout(self) -> str:
        id = self.task.id
        change = changes.find(self.repo, id)
        named = _id_pattern(self.task, "(^|/)", "($|[-_/.])")
        own = []
        for checkout in self.repo.linked():
            if not (checkout.tree and checkout.tree.is_dir()):
                continue
            is_the_changes = change and change.worktree == str(checkout.tree)
            if is_the_changes or any(map(named.search, in_use.branches_of(checkout))):
                own.append(checkout)
        if not own:
            raise QQError(f"No linked checkout belongs to {id}. Run `qq change start {id}`.")
        if len(own) > 1:
            trees = listing(str(checkout.tree) for checkout in own)
            raise QQError(f"{len(own)} checkouts belong to {id}: {trees}. Keep one.")
        self.checkout = own[0]
        return str(own[0].tree)

    def is_open(self) -> str:
        change = changes.find(self.repo, self.task.id)
        merged = change and survey.of(self.repo, change).stage in ("merged", "landed")
        if self.task.done or merged:
            raise QQError(f"{self.task.id} is done, so there is nothing to answer for.")
        return f"{self.task.id} is {self.task.status or 'open'}."

    def has_plan(self) -> str:
        if self.task.plan:
            self.plans.append(Plan(self.task.plan, self.task.path))
        elif document := self._plan_document():
            self.plans.append(document)
        if edited := self._plan_on_the_branch():
            self.plans.append(edited)
        if not self.plans:
            id = self.task.id
            raise QQError(f"{id} has no plan. Write it down: `backlog task edit {id} --plan TEXT`.")
        return "; ".join(plan.source for plan in self.plans)

    def _plan_document(self) -> Plan | None:
        """Returns the latest document in the plans category with the Task's id in its title."""
        named = _id_pattern(self.task, r"(?<![a-z0-9])", r"(?![a-z0-9])")
        folder = self.repo.primary / layout_of(self.repo).folder / "docs" / "plans"
        for path in sorted(folder.glob("*.md"), key=lambda p: p.lstat().st_mtime, reverse=True):
            if named.search(path.name.split(" - ", 1)[-1]) and path.is_file():
                text = documents.FRONT_MATTER.sub("", files.read_text(path), 1).strip()
                if text:
                    return Plan(text, str(path.relative_to(self.repo.primary)))
        return None

    def _plan_on_the_branch(self) -> Plan | None:
        """Returns the plan in the checkout's copy of the Task, if an agent there has changed it."""
        if self.checkout and self.checkout.tree:
            with suppress(QQError, OSError):
                copy = tasks.read(self.checkout.tree).get(self.task.id)
                if copy.plan not in ("", self.task.plan):
                    # Not named by its path, which is a delegate's text too.
                    return Plan(copy.plan, "the checkout's copy of the Task", trusted=False)
        return None

    def no_other_owner(self) -> str:
        if self.other_handoff:
            raise QQError(f"Another handoff of {self.task.id} is under way.")
        if not (self.checkout and self.checkout.tree):
            raise QQError("It cannot be told without the checkout.")
        if worktrees.has_writer(self.checkout) or changes.is_locked(self.repo, self.task.id):
            raise QQError("A delegate or a delivery is at work there. See `qq runs list`.")
        owner = owners.load(self.checkout)
        caller = processes.lineage()
        if owner and owner.process.alive and owner.process not in caller:
            raise QQError(f"Agent {owner.name} owns the checkout. Hand off from there, or end it.")
        excused = set(caller)
        if owner:
            excused.update(owner.former)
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
