"""A Change and its surroundings as plain values, with no git, forge or agent."""

from msgspec.structs import replace

from qq.delivery import facts, orders
from qq.delivery.change import Change
from qq.delivery.observed import Merge, Observed, Remote, Stack, Target
from qq.observe.spans import now
from qq.tasks.base import Task

BRANCH = "qq/t-1"
PARENT_BRANCH = "qq/t-0"


class History:
    """Commits, whose names say what they change.

    `work` is the Change's own. On its target, `docs` cannot affect it, `code` can, and `clash`
    conflicts with it. A `merge` changes nothing itself.
    """

    def __init__(self):
        self.contents = {}

    def commit(self, kind, *parents):
        name = f"{kind}-{len(self.contents)}"
        self.contents[name] = frozenset({name}).union(*map(self.contents.get, parents))
        return name

    def holds(self, tip, commit):
        return commit in self.contents[tip]

    def work_in(self, tip):
        return {commit for commit in self.contents[tip] if commit.startswith("work")}

    def conflict(self, head, tip):
        return any(name.startswith("clash") for name in self.contents[tip] - self.contents[head])

    def move(self, old, new):
        moved = self.contents[old] ^ self.contents[new]
        if not moved:
            return "none"
        return "harmless" if all(name.startswith("docs") for name in moved) else "matters"


class Scene:
    """qq sees git and the Task at once, and the forge only when a step asks."""

    def __init__(self, *, has_forge, is_stacked):
        self.has_forge = has_forge
        self.history = History()
        self.mainline = [self.history.commit("code")]
        self.gate = "gate"
        self.task = Task("T-1", "Work")
        self.reviewers = ("reviewer",)
        self.merged = None  # the commit that was merged
        self.removed = set()  # commits that people have taken out of history
        self.runs = {}

        self.pushed = None  # the branch on the remote
        self.earlier_tips = []
        self.pull = None
        self.ci = {}  # each commit's verdict
        self.comments = []
        self.objectors = ()  # whose request for changes stands

        self.parent = None
        self.is_parent_lost = False
        self.head = self.main
        started = [facts.TaskCarried(orders.task_digest(self.task))]
        if is_stacked:
            self.head = self.history.commit("code", self.main)
            self.parent = facts.Parent("T-0", PARENT_BRANCH, self.head)
            started.append(facts.Stacked((self.parent,), self.head, PARENT_BRANCH))
        self.change = Change(
            task="T-1",
            title="Work",
            branch=BRANCH,
            worktree="/tree",
            base=self.head,
            started=now(),
            facts=tuple(started),
        )

    @property
    def main(self):
        return self.mainline[-1]

    @property
    def writer(self):
        return self.runs.get(self.change.implementer)

    def record(self, *found):
        self.change = self.change.with_facts(*found)

    def push(self, commit):
        self.pushed = commit
        self.earlier_tips.append(commit)

    def observe(self):
        merge = self.merged and Merge(self.merged, self.history.holds(self.merged, self.head))
        return Observed(
            head=self.head,
            target=self.target(),
            gate_digest=self.gate,
            task=self.task,
            reviewers=self.reviewers,
            remote=self.remote() if self.has_forge else None,
            merge=merge,
            stack=self.stack(),
            runs=dict(self.runs),
        )

    def target(self):
        aim = Target("main", self.main, "main")
        stack = self.change.stack
        if stack and stack.target:
            aim = Target(stack.target, stack.base, stack.base)
        if checked := self.change.checks_of(self.head):
            aim = replace(aim, move=self.history.move(checked.target_tip, aim.tip))
        lost = (self.removed & self.history.contents[self.head]) - self.history.work_in(self.head)
        return replace(aim, purged=tuple(sorted(lost)))

    def stack(self):
        stack = self.change.stack
        if not stack:
            return None
        found = Stack((self.parent,), lost=("T-0",) if self.is_parent_lost else ())
        is_free = not (stack.target or self.change.latest(facts.Stacked, since=(facts.Rewritten,)))
        if is_free or self.history.holds(self.head, stack.base):
            return found
        conflict = self.history.conflict(self.head, stack.base)
        return replace(found, base="conflicts" if conflict else "merges")

    def remote(self):
        holds = self.history.holds
        tip = self.pushed
        known = self.change.latest(facts.Pushed)
        if not tip:
            return Remote(relation="deleted" if known else "absent")
        if known and not holds(tip, known.commit):
            return Remote(tip=tip, relation="rewritten", before=known.commit)
        if tip == self.head:
            return Remote(tip=tip, relation="same")
        for earlier in reversed(self.earlier_tips):
            if holds(self.head, earlier) and not holds(tip, earlier):
                return Remote(tip=tip, relation="rewritten", before=earlier)
        if holds(self.head, tip):
            return Remote(tip=tip, relation="behind")
        if known and not holds(self.head, known.commit):
            return Remote(tip=tip, relation="rewritten here")
        return Remote(tip=tip, relation="ahead" if holds(tip, self.head) else "diverged")
