"""The commands that the soak disturbs, and what must hold of each afterwards.

A job has a `command`, and roughly how many `moments` the tripwire counts in it. `assert_kept`
holds whatever happened, and `assert_done` whenever qq reports success.
"""

import re
from pathlib import Path

import fake_github
from delivery_support import APPROVE, is_review, prepare
from install_support import snapshot
from qq.dispatch.scripted import bash, envelope
from reap_support import branches, finished_branch, finished_tree
from support import PINS, sleeper

DRAFT = "the operator's own edit\n"


class Job:
    def again(self):
        return self.world.qq(*self.command, "--json")

    def assert_reversible(self):
        pass


class Delegated(Job):
    """The model answers by what it sees, so that a session can be cut anywhere and go on."""

    def __init__(self, world, chance):
        self.world, self.chance, self.made, self.daemon = world, chance, set(), sleeper()
        world.configure(sandbox=chance.choice(["auto", "landstrip"]))
        world.model.script = self.answer
        self.draft = world.write("README.md", DRAFT)

    def answer(self, request):
        if is_review(request):
            return APPROVE
        if made := re.search(r"^made (\w{40})$", request.last, re.M):
            self.made.add(made[1])
            return envelope()
        if len(request.texts("assistant")) > 6 and request.messages[-1][0] == "tool":
            return envelope("I cannot commit.", "failed")
        return bash(
            f"(setsid {self.daemon} >/dev/null 2>&1 &); echo done >> feature.txt && git add feature.txt"
            " && git commit -qm 'Add a feature' && echo made $(git rev-parse HEAD)"
        )

    def assert_kept(self):
        assert self.draft.read_text() == DRAFT
        assert self.world.git("rev-parse", "main") == self.base

    def assert_done(self, result):
        assert result["gate"] == "green"
        assert "done" in self.world.git("show", f"{result['branch']}:feature.txt")

    def assert_reversible(self):
        """Every commit that a delegate saw itself make has reached the real repository."""
        self.world.qq("runs", "list")
        assert self.made <= set(self.world.git("rev-list", "--all").split())


class Dispatch(Delegated):
    command, moments = ("dispatch", "implementer", "Add a feature"), 160

    def __init__(self, world, chance, _stack):
        world.gate(setup=["true"], checks=["test -f feature.txt"])
        self.base = world.git("rev-parse", "main")
        if chance.random() < 0.5:
            world.repo = world.worktree()
        super().__init__(world, chance)

    def again(self):
        """Either way of going on must work."""
        if self.chance.random() < 0.5:
            for run in self.world.qq("runs", "list", "--json").result["runs"]:
                if run["outcome"] == "succeeded":
                    return self.world.qq("runs", "show", "--json")
                return self.world.qq("runs", "resume", run["run_id"], "--json")
        return super().again()

    def assert_done(self, result):
        super().assert_done(result)
        assert result["checks"][-1]["commit"] == self.world.git("rev-parse", result["branch"])


class Deliver(Delegated):
    command, moments = ("deliver", "T-1"), 370

    def __init__(self, world, chance, stack):
        self.base = prepare(world, ci_timeout="1m").git("rev-parse", "main")
        self.forge = stack.enter_context(fake_github.running())
        self.hosted = self.forge.host(world)
        statuses = self.hosted.repos_get_combined_status_for_ref

        def always_green(ref):
            if ref not in self.hosted.statuses:
                self.hosted.set_status(ref, "success")
            return statuses(ref)

        self.hosted.repos_get_combined_status_for_ref = always_green
        super().__init__(world, chance)

    def assert_done(self, result):
        super().assert_done(result)
        [pull] = self.hosted.pulls()
        assert (pull["state"], pull["head"]["sha"]) == ("open", result["commit"])
        assert result["ci"] == "green" and result["commit"][:7] in pull["body"]
        assert self.world.git("grep", "status: Done", result["commit"], "--", "backlog/tasks")
        assert any(map(is_review, self.world.model.requests))
        assert branches(self.world) == {"main", result["branch"]}


class Reap(Job):
    command, moments = ("reap", "apply", "latest"), 60

    def __init__(self, world, _chance, _stack):
        self.world, self.tree = world, finished_tree(world)
        finished_branch(world)
        self.busy = world.worktree("busy")
        world.commit({"busy.txt": "1"}, cwd=self.busy)
        world.write(self.busy / "README.md", DRAFT)
        self.refs = world.git("for-each-ref", "refs/heads")
        self.commits = set(world.git("rev-list", "--all").split())
        assert world.qq("reap", "scan").code == 0

    def assert_kept(self):
        assert (self.busy / "README.md").read_text() == DRAFT
        assert self.commits <= set(self.world.git("rev-list", "--all").split())
        assert [path.read_text() for path in self.world.root.rglob(".env")] == ["SECRET=done"]

    def assert_done(self, _result):
        assert branches(self.world) == {"main", "busy"} and not self.tree.exists()

    def assert_reversible(self):
        for _ in range(3):
            if self.world.git("for-each-ref", "refs/heads") == self.refs and self.tree.exists():
                break
            self.world.qq("reap", "undo")
        assert self.world.git("for-each-ref", "refs/heads") == self.refs
        assert self.world.git("status", "--porcelain", "--ignored", cwd=self.tree) == "!! .env"


class Install(Job):
    """Its pins are borrowed, since a download would take a quarter of a minute."""

    command, moments = ("install", "--yes"), 40

    def __init__(self, world, _chance, _stack):
        self.world = world
        del world.env["XDG_DATA_HOME"]
        (own := world.home / ".local/share/qq/pins").mkdir(parents=True)
        for pin in PINS.glob("qq/pins/[!.]*"):
            (own / pin.name).symlink_to(pin)
        # Ends near a page's edge, where a full disk tears what is appended.
        self.own = "# mine\n" * 580 + "alias l=ls"
        self.rc = world.write(world.home / ".bashrc", self.own)
        self.before = self.files()

    def files(self):
        """Without empty folders, and the draft of an atomic write, which a kill can leave."""
        found = snapshot(self.world.home).items()
        return {name: e for name, e in found if e[1] and not re.search(r"\.[0-9a-f]{8}$", name)}

    def assert_kept(self):
        assert self.rc.read_text().startswith(self.own)

    def assert_done(self, result):
        assert {step["action"] for step in result["steps"]} <= {"add", "present"}
        [line] = self.rc.read_text().removeprefix(f"{self.own}\n").splitlines()
        assert line.endswith("# added by qq install")
        for step in result["steps"]:
            path = Path(step["path"])
            assert path.exists() and (step["kind"] != "launcher" or path.stat().st_mode & 0o100)

    def assert_reversible(self):
        assert self.world.qq("uninstall", "--yes").code == 0
        assert self.files() == self.before
