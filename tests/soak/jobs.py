"""The commands that the soak disturbs, and what must hold of each afterwards.

A job has a `command`, and a `variant` if its rounds differ much in how long that is.
`assert_kept` holds whatever happened, and `assert_done` whenever qq reports success.
"""

import json
import re
import shlex
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from fakes import github
from qq.core import pins
from qq.models.scripted import bash, envelope
from soak import registry
from support.backlog import write_task
from support.delivery import APPROVE, is_review, prepare
from support.install import snapshot
from support.reap import branches, finished_branch, finished_tree
from support.supplies import PINS
from support.world import KEY, QQ, sleeper, wait_for

TRIPWIRE = Path(__file__).with_name("tripwire.py")
LOCK = re.compile(r"is locked out by (/\S+)\. If no git is running there")
DRAFT = "the operator's own edit\n"


class Job:
    variant = ""

    def start(self, **plan):
        wire = [sys.executable, "-I", TRIPWIRE, json.dumps(plan | {"folder": str(self.world.root)})]
        # The shell drops the usual way of starting qq, which follows the prefix.
        prefix = ["sh", "-c", f'shift {len(QQ)}; exec {shlex.join(map(str, wire))} "$@"', "sh"]
        return self.world.start(*self.command, "--json", prefix=prefix)

    def again(self):
        return self.world.qq(*self.command, "--json")

    def past_locks(self, run):
        """One run must do, but for the deleting of each lock that it names."""
        while True:
            done = run()
            locks = list(filter(Path.exists, map(Path, set(LOCK.findall(done.out)))))
            if not (locks and self.git_may_die):
                return done
            for lock in locks:
                lock.unlink()

    def assert_reversible(self):
        pass

    def assert_secret(self):
        pass


class Delegated(Job):
    """The model answers by what it sees, so that a session can be cut anywhere and go on."""

    sandboxes = ("auto", "auto", "landstrip")

    def delegate_to_script(self, world, chance):
        self.world, self.chance, self.made, self.daemon = world, chance, set(), sleeper()
        self.variant = chance.choice(self.sandboxes)
        world.configure(sandbox=self.variant)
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
            f"(setsid {self.daemon} >/dev/null 2>&1 &); env; echo done >> feature.txt"
            " && git add feature.txt && git commit -qm 'Add a feature' && echo made $(git rev-parse HEAD)"
        )

    def assert_kept(self):
        assert self.draft.read_text() == DRAFT
        assert self.world.git("rev-parse", "main") == self.base

    def assert_done(self, result):
        assert result["gate"] == "green"
        assert "done" in self.world.git("show", f"{result['branch']}:feature.txt")

    def assert_reversible(self):
        """Every commit that a delegate saw itself make has reached the real repository."""
        self.past_locks(lambda: self.world.qq("runs", "list", "--json"))
        assert self.made <= set(self.world.git("rev-list", "--all").split())

    def assert_secret(self):
        """Only the relay has held the key, even if the provider repeated it in an error."""
        assert not any(KEY in str(request.body) for request in self.world.model.requests)
        stored = [path for path in self.world.state.rglob("*") if path.is_file()]
        assert not [path for path in stored if KEY.encode() in path.read_bytes()]


class Dispatch(Delegated):
    command = ("dispatch", "implementer", "Add a feature")

    def __init__(self, world, chance, _stack):
        world.gate(setup=["true"], checks=["test -f feature.txt"])
        self.base = world.git("rev-parse", "main")
        if chance.random() < 0.5:
            world.repo = world.worktree()
        self.delegate_to_script(world, chance)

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
    command = ("deliver", "T-1")

    def __init__(self, world, chance, stack):
        self.base = prepare(world, ci_timeout="1m").git("rev-parse", "main")
        self.forge = stack.enter_context(github.running())
        self.hosted = self.forge.host(world)
        statuses = self.hosted.repos_get_combined_status_for_ref

        def always_green(ref):
            if ref not in self.hosted.statuses:
                self.hosted.set_status(ref, "success")
            return statuses(ref)

        self.hosted.repos_get_combined_status_for_ref = always_green
        self.delegate_to_script(world, chance)

    def assert_done(self, result):
        super().assert_done(result)
        [pull] = self.hosted.pulls()
        assert (pull["state"], pull["head"]["sha"]) == ("open", result["commit"])
        assert result["ci"] == "green" and result["commit"][:7] in pull["body"]
        assert self.world.git("grep", "status: Done", result["commit"], "--", "backlog/tasks")
        assert any(map(is_review, self.world.model.requests))
        assert branches(self.world) == {"main", result["branch"]}


class Stack(Deliver):
    """A child follows its squashed parent to the default branch, while a third Task starts on it."""

    command = ("deliver", "--ready", "--stack")
    sandboxes = ("auto",)

    def __init__(self, world, chance, stack):
        super().__init__(world, chance, stack)
        write_task(world, "T-2", "Add more", dependencies=["T-1"])
        assert world.qq(*Stack.command).code == 0
        write_task(world, "T-3", "Add the rest", dependencies=["T-2"])
        self.hosted.merge(1, "squash")

    def assert_done(self, result):
        assert {task["outcome"] for task in result["tasks"]} == {"succeeded"}, result
        _, child, third = sorted(self.hosted.pulls(), key=lambda pull: pull["number"])
        assert (child["base"]["ref"], child["draft"]) == ("main", False)
        assert (third["base"]["ref"], third["draft"]) == (child["head"]["ref"], True)
        self.world.git("merge-base", "--is-ancestor", "origin/main", child["head"]["sha"])
        self.world.git("merge-base", "--is-ancestor", child["head"]["sha"], third["head"]["sha"])


class Watch(Stack):
    """The same under `--watch`, which also lands the parent. It is stopped once it is idle."""

    command = (*Stack.command, "--watch", "--max-time", "10m")

    def start(self, **plan):
        process = super().start(**plan)
        threading.Thread(target=self._stop_when_idle, args=(process,), daemon=True).start()
        return process

    def _stop_when_idle(self, process):
        """A watch stores what it has checked together when it falls idle, if the disk has room."""
        records = lambda: [path.stat().st_mtime_ns for path in self.world.state.glob("repos/*/together.json")]  # noqa: E731  # fmt: skip
        before = records()
        is_over = lambda: process.poll() is not None or records() != before  # noqa: E731
        wait_for(lambda: is_over() or self._has_long_been_full(), 600)
        process.send_signal(signal.SIGINT)

    def _has_long_been_full(self):
        with suppress(FileNotFoundError):
            return time.time() - (self.world.root / "ballast").stat().st_mtime > 10
        return False

    def again(self):
        return self.world.finish(self.start())

    def assert_kept(self):
        assert self.draft.read_text() == DRAFT
        assert self.world.git("rev-parse", "main") in (
            self.base,
            self.world.git("rev-parse", "origin/main"),
        )


class Reap(Job):
    command = ("reap", "apply", "latest")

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
            self.past_locks(lambda: self.world.qq("reap", "undo", "--json"))
        assert self.world.git("for-each-ref", "refs/heads") == self.refs
        assert self.world.git("status", "--porcelain", "--ignored", cwd=self.tree) == "!! .env"


class Install(Job):
    """Its pins are borrowed, since a download would take a quarter of a minute."""

    command = ("install", "--yes")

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
        """Without empty folders."""
        return {name: entry for name, entry in snapshot(self.world.home).items() if entry[1]}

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


class Download(Job):
    """A small made-up pin, by npm or by pip, from a registry on loopback."""

    def __init__(self, world, chance, stack):
        self.world, self.name = world, chance.choice(["landstrip", "node"])
        self.variant = self.name
        self.command, self.install = ("pins", "install", self.name), world.root / "install"
        self.content, self.pins = chance.randbytes(300_000), world.root / "data/qq/pins"
        self.registry = stack.enter_context(registry.running(world))
        self.pins.mkdir(parents=True)
        source = self.install / "delegation/pins"
        if self.name == "node":
            self.registry.add_wheel(source / "node", pins.PROGRAMS["node"], self.content)
        else:
            package = f"@landstrip/landstrip-{pins.PLATFORM}"
            self.registry.add_tarball(source / "landstrip", package, "bin/landstrip", self.content)
            (source / "node").symlink_to(pins.source("node"))
            node = pins.folder("node").name
            (self.pins / node).symlink_to(PINS / "qq/pins" / node)
        (tmp := world.root / "tmp").mkdir()
        world.env |= {"XDG_DATA_HOME": str(world.root / "data"), "TMPDIR": str(tmp)}
        self.before = snapshot(world.home)

    def start(self, **plan):
        return super().start(install=str(self.install), **plan)

    def again(self):
        return self.world.finish(self.start())

    def assert_kept(self):
        """A pin that passes for installed is whole, and nothing is left anywhere else."""
        for receipt in self.pins.glob(f"{self.name}-*/receipt.json"):
            assert (receipt.parent / pins.PROGRAMS[self.name]).read_bytes() == self.content
        assert snapshot(self.world.home) == self.before and not snapshot(self.world.root / "tmp")

    def assert_done(self, _result):
        [pin] = self.pins.glob(f"{self.name}-*")
        assert (pin / "receipt.json").exists() and not list(pin.glob(".*"))
