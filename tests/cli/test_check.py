"""`qq check` and `qq shell`: the gate and the sandbox, with no model."""

import os
import pty
import select

from support.backlog import write_task
from support.world import wait_for


def checked(world, *flags, **options):
    result = world.qq("check", "--json", *flags, **options).result
    return [check["package"] or check["command"] for check in result["checks"]]


def test_an_uncommitted_gate_is_tried_in_the_primary_checkout_alone(world):
    world.write("qq.yaml", "checks: [echo new]")
    done = world.qq("check")
    assert done.code == 0 and "Running the uncommitted qq.yaml." in done.err
    world.gate(checks=["echo committed"])
    side = world.worktree()
    world.write(side / "qq.yaml", "checks: [echo planted]")
    result = world.qq("check", "--json", cwd=side).result
    assert result["gate_source"] == "qq.yaml on main"
    assert [check["command"] for check in result["checks"]] == ["echo committed"]


def test_a_branch_checks_what_it_affects_unless_told_otherwise(world):
    world.commit({"api/file": "", "web/file": ""})
    declared = {name: {"path": name, "checks": ["true"]} for name in ("api", "web")}
    world.gate(checks=["echo lint"], packages=declared)
    world.git("switch", "-qc", "topic")
    world.commit({"web/file": "changed"})
    assert checked(world) == ["echo lint", "web"]
    assert checked(world, "--all") == ["echo lint", "api", "web"]
    assert checked(world, "--package", "api") == ["api"]
    assert "Did you mean 'api'?" in world.qq("check", "--package", "apy").err


def test_a_shell_sees_what_a_delegate_sees_and_keeps_nothing(confined):
    secret = confined.write(confined.home / "diary", "SECRET")
    confined.gate(install=["echo installed > made"])
    done = confined.qq("shell", "-c", f"cat made {secret}; echo x > README.md; exit 5")
    assert (done.code, done.out) == (5, "installed\n"), done
    assert confined.git("status", "--porcelain") == ""


def test_a_shell_in_a_tasks_worktree_has_a_terminal_and_changes_nothing(bubblewrapped):
    world = bubblewrapped
    write_task(world, "T-1", "Add a feature")
    world.gate(checks=["true"])
    tree = world.root / world.qq("change", "start", "T-1", "--json").result["worktree"]
    world.write(tree / "unfinished", "half done\n")
    ours, theirs = pty.openpty()
    shell = world.start("shell", "t-1", stdin=theirs, stdout=theirs, stderr=theirs)
    shown = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 4096))
        return text in shown

    wait_for(lambda: shows(b"qq:/"))
    os.write(ours, b"cat unfinished; rm unfinished; sh -c 'echo sleep$((1))ng; exec sleep 900'\n")
    wait_for(lambda: shows(b"sleep1ng"))
    assert b"half done" in shown
    shown.clear()
    os.write(ours, b"\x03")
    wait_for(lambda: shows(b"qq:/"))
    os.write(ours, b"exit 4\n")
    assert shell.wait(90) == 4
    assert (tree / "unfinished").exists()
    os.close(ours)
    os.close(theirs)
