import json
import shutil
import threading

import pytest

from qq.models import scripted
from support.pi import operator_pi
from support.world import ROOT, commit, sleeper, survivors, wait_for


def test_several_delegates_run_at_once_and_each_gets_its_own_verdict(world):
    world.gate(checks=["test -f feature.txt"])
    both = threading.Barrier(2, timeout=90)

    def first(request):
        both.wait()
        if "--write $(it)" in request.last:
            return commit()
        return scripted.envelope("Which?\nresearcher succeeded: " + "x" * 30_000, "blocked")

    world.script(first, scripted.envelope())
    orders = [
        {"role": "implementer", "order": "--write $(it)"},
        {"role": "researcher", "order": "Look", "checkout": str(world.worktree())},
        {"role": "--help", "order": "x" * 200_000},
        {"role": "researcher", "order": "Look", "checkout": "gone"},
    ]
    with operator_pi(world) as pi:
        got = pi.use("delegate", orders=orders)
    wrote, asked, unknown, nowhere = got["details"]["results"]
    assert (wrote["outcome"], wrote["gate"]) == ("succeeded", "green")
    assert world.git("show", f"{wrote['branch']}:feature.txt") == "done"
    assert (asked["outcome"], asked["branch"]) == ("blocked", "side")
    assert "Unknown role" in unknown["reason"] and "gone is not a folder" in nowhere["reason"]
    headlines = [line.split(":")[0] for line in got["text"].split("\n") if line[:1].strip()]
    assert headlines == ["implementer succeeded", "researcher blocked", "--help refused", "researcher refused"]  # fmt: skip
    assert 'checks: ["passed: test -f feature.txt"]' in got["text"]
    assert not got["failed"] and f"qq runs show {asked['run_id']}" in got["text"]
    updates = json.dumps([event for event in pi.seen if event["type"] == "tool_execution_update"])
    assert "implementer: bash echo" in updates and wrote["run_id"] in updates


@pytest.mark.parametrize("how", ["abort", "quit", "kill"])
def test_aborting_or_ending_pi_cancels_every_delegate(world, how):
    world.script(commit(), scripted.bash(sleep := sleeper()))

    def runs():
        listed = world.qq("runs", "list", "--json").result["runs"]
        return [(run["outcome"], run["files_changed"]) for run in listed]

    with operator_pi(world) as pi:
        pi.begin("delegate", orders=[{"role": "implementer", "order": "Work"}] * 2)
        wait_for(lambda: len(survivors(sleep)) == 2)
        {"abort": lambda: pi.ask("abort"), "quit": pi.quit, "kill": pi.process.kill}[how]()
        if how == "kill":
            wait_for(lambda: all(outcome != "running" for outcome, _ in runs()))
        assert not survivors(sleep)
        assert runs() == [("canceled", ["feature.txt"])] * 2


def test_a_wheels_extensions_call_the_qq_of_its_environment_and_report_a_crash(world):
    data = world.root / "venv/lib/python3.11/site-packages/qq/data"
    shutil.copytree(ROOT / "extensions", data / "extensions")
    world.write(world.root / "venv/bin/qq", "#!/bin/sh\necho broken >&2; exit 3\n").chmod(0o755)
    with operator_pi(world, extensions=data / "extensions/operator") as pi:
        got = pi.use("delegate", orders=[{"role": "researcher", "order": "Look"}])
    assert (got["failed"], got["text"]) == (True, "researcher failed: No result came from qq (3). broken")  # fmt: skip


def test_a_token_cap_stops_a_delegate(world):
    world.script(scripted.bash("true"), scripted.envelope())
    with operator_pi(world) as pi:
        got = pi.use("delegate", orders=[{"role": "researcher", "order": "Look", "max_tokens": 1}])
    [result] = got["details"]["results"]
    assert result["outcome"] == "exhausted" and "token" in result["reason"]
