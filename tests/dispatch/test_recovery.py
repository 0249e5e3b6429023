"""Guarantee 5: however a run ends, nothing survives and nothing is lost."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from qq.models.scripted import Reply, bash, envelope
from support.agents import grant_token
from support.world import KEY, commit, kill, need, sleeper, survivors, wait_for


def busy(world):
    """Scripts a delegate that commits, edits, starts a daemon and hangs."""
    sleep = sleeper()
    hang = bash(f"echo draft > draft.txt; (setsid {sleep} >/dev/null 2>&1 &); {sleep}")
    world.script(commit(), hang, commit("more.txt"), envelope())
    return sleep


def assert_work_kept(world, result):
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"
    assert Path(result["worktree"], "draft.txt").read_text() == "draft\n"
    assert result["uncommitted"] == ["draft.txt"]


def test_a_timeout_is_exhausted_and_keeps_the_work(confined):
    sleep = busy(confined)
    for timeout in ("5s", "20s", "80s"):  # until the machine is quick enough to reach the hang
        result = confined.dispatch(flags=["--timeout", timeout])
        assert (result["outcome"], result["exit"]) == ("exhausted", 2)
        if Path(result["worktree"], "draft.txt").exists():
            break
    assert not survivors(sleep)
    assert_work_kept(confined, result)


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_and_other_signals_cancel_and_keep_the_work(confined, kind):
    sleep = busy(confined)
    process = confined.start("dispatch", "implementer", "Work", "--json")
    wait_for(lambda: len(survivors(sleep)) == 2)
    os.killpg(process.pid, kind)
    done = confined.finish(process)
    assert (done.result["outcome"], done.code) == ("canceled", 130)
    assert not survivors(sleep)
    assert_work_kept(confined, done.result)


def kill_midway(world, **options):
    sleep = busy(world)
    process = world.start("dispatch", "implementer", "Work", **options)
    wait_for(lambda: len(survivors(sleep)) == 2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    wait_for(lambda: not survivors(sleep), 20)


def test_kill_9_leaves_no_survivor_loses_nothing_and_can_be_resumed(confined):
    kill_midway(confined)
    [run] = confined.qq("runs", "list", "--json").result["runs"]
    assert (run["outcome"], run["reason"]) == ("failed", "qq was killed during the run.")
    assert_work_kept(confined, run)
    assert not list(confined.state.rglob("auth.json"))
    resumed = confined.qq("runs", "resume", run["run_id"], "--json").result
    assert resumed["outcome"] == "succeeded"
    assert resumed["files_changed"] == ["draft.txt", "feature.txt", "more.txt"]
    statuses = [span["status"] for span in confined.spans() if span["name"] == "invoke_agent"]
    assert statuses == ["error", "ok"]


def test_the_next_writer_first_recovers_a_killed_one(world):
    side = world.worktree()
    kill_midway(world, cwd=side)
    assert "Add a feature" in world.shell("git log --format=%s", cwd=side)


def test_a_detached_run_outlives_its_terminal_and_is_managed_from_anywhere(world):
    sleep = busy(world)
    process = world.start("dispatch", "implementer", "Work", "--detach", "--json")
    started = world.finish(process)
    run_id = started.result["run_id"]
    try:
        assert (started.result["outcome"], started.code) == ("running", 0)
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, signal.SIGHUP)
        follower = world.start("runs", "log", "-f", run_id, cwd=world.home)
        wait_for(lambda: len(survivors(sleep)) == 2)
        assert "running" in world.qq("runs", "list", cwd=world.home).out
        assert "still running" in world.qq("runs", "resume", run_id).err
    finally:
        canceled = world.qq("runs", "cancel", run_id[-4:], "--json", cwd=world.home).result
    assert canceled["outcome"] == "canceled"
    assert not survivors(sleep)
    assert_work_kept(world, canceled)
    followed = world.finish(follower).out
    assert "echo draft" in followed and "canceled" in followed


def test_a_blocked_run_resumes_with_the_answer(world):
    blocked = world.dispatch(envelope("v1 or v2?", "blocked"), commit(), envelope())
    done = world.qq("runs", "resume", blocked["run_id"], "Use v2", "--json").result
    assert (done["outcome"], done["trace_id"]) == ("succeeded", blocked["trace_id"])
    order, answer = world.model.requests[1].texts("user")
    assert "Add a feature" in order and "Use v2" in answer
    assert "has succeeded" in world.qq("runs", "resume", blocked["run_id"]).err


def test_a_run_stopped_before_the_model_answered_still_gets_its_order(world):
    stopped = world.dispatch(Reply(delay=60), role="researcher", flags=["--timeout", "1s"])
    world.script(envelope())
    assert world.qq("runs", "resume", stopped["run_id"], "--timeout", "2m").code == 0
    assert "Add a feature" in world.model.requests[-1].last


def test_a_run_whose_session_could_not_be_written_still_gets_its_order(world):
    def without_a_folder_for_it(_request):
        shutil.rmtree(next(world.state.glob("repos/*/runs/*/work/sessions")))
        return envelope()

    stopped = world.dispatch(without_a_folder_for_it, role="researcher")
    assert stopped["outcome"] == "failed" and "ENOENT" in stopped["reason"]
    world.script(envelope())
    assert world.qq("runs", "resume", stopped["run_id"]).code == 0
    assert "Add a feature" in world.model.requests[-1].last


def test_a_damaged_record_does_not_hide_the_others(world):
    first, second = (world.dispatch(role="researcher")["run_id"] for _ in range(2))
    next(world.state.glob(f"repos/*/runs/{first}/run.json")).write_text('{"run_id": 2}\n')
    listed = world.qq("runs", "list")
    assert second in listed.out and "is damaged" in listed.err


def test_commits_that_find_the_repositorys_disk_full_are_imported_once_there_is_room(world):
    full = world.write(world.root / "full", "")
    refuse = "echo 'fatal: write error: No space left on device' >&2; exit 128"
    git = world.program(
        "git",
        f'case "$*" in *index-pack*) [ -e {full} ] && {{ {refuse}; }};; esac; exec {need("git")} "$@"',
    )
    world.env["PATH"] = f"{git.parent}:{world.env['PATH']}"
    result = world.dispatch(commit(), envelope())
    assert result["outcome"] == "failed" and "No space left" in result["reason"]
    full.unlink()
    assert world.qq("runs", "resume", result["run_id"]).code == 0
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"


def test_a_killed_runs_transcript_is_cleared_of_granted_variables(world):
    world.env["SHOP_TOKEN"] = token = "shop-0123456789"
    world.configure(roles={"researcher": {"env": ["SHOP_TOKEN"]}})
    world.script(bash("echo $SHOP_TOKEN"), bash(sleep := sleeper()))
    process = world.start("dispatch", "researcher", "Look")
    wait_for(lambda: survivors(sleep))
    kill(process)
    assert "killed" in world.qq("runs", "show", "--json").result["reason"]
    [session] = world.state.glob("repos/*/runs/*/work/sessions/*.jsonl")
    assert token not in session.read_text() and "*" * len(token) in session.read_text()


@pytest.mark.parametrize("look", ["status", "runs list", "runs show", "runs log"])
def test_a_look_at_a_killed_run_runs_no_key_command_and_installs_nothing(bubblewrapped, look):
    world = bubblewrapped
    asked = world.root / "asked"
    world.model.configure(world.pi, f"!touch {asked}; echo {KEY}")
    token = grant_token(world)
    sleep = sleeper()
    world.script(commit(), bash("echo $SHOP_TOKEN"), bash(sleep))
    process = world.start("dispatch", "implementer", "Work")
    wait_for(lambda: survivors(sleep))
    kill(process)
    [session] = world.state.glob("repos/*/runs/*/work/sessions/*.jsonl")
    assert token in session.read_text()
    asked.unlink()

    no_pins = world.root / "no-pins"
    world.qq(*look.split(), env={"XDG_DATA_HOME": str(no_pins)})
    assert not asked.exists() and not no_pins.exists()
    assert "Add a feature" in world.git("log", "--branches", "--format=%s")
    assert "*" * len(token) in session.read_text()
    stored = filter(Path.is_file, world.state.rglob("*"))
    assert not [path for path in stored if token.encode() in path.read_bytes()]


def test_with_no_sandbox_installed_a_look_names_the_command_that_imports_the_commits(world):
    world.env["QQ_BWRAP_BIN"] = str(world.program("bwrap", "exit 1"))
    kill_midway(world)
    no_pins = world.root / "no-pins"
    run = world.qq("runs", "show", "--json", env={"XDG_DATA_HOME": str(no_pins)}).result
    assert not no_pins.exists()
    assert run["outcome"] == "failed" and f"qq runs resume {run['run_id']}" in run["warnings"][0]
    assert world.qq("runs", "resume", run["run_id"]).code == 0
    assert world.git("show", f"{run['branch']}:feature.txt") == "done"


def test_a_delegate_cannot_read_the_secrets_that_are_kept_for_masking(confined):
    grant_token(confined)
    said = confined.shell('cat "$PI_CODING_AGENT_DIR/../../secrets.json" || echo hidden')
    assert "hidden" in said and "values" not in said


@pytest.mark.parametrize("pause", ["--block-fd 99", "--info-fd 98 --userns-block-fd 99"])
def test_a_bubblewrap_killed_while_it_sets_up_starts_nothing(bubblewrapped, pause):
    """Until then, its second process has not asked to die with the first."""
    world, sleep, bwrap = bubblewrapped, sleeper(), need("bwrap")
    world.gate(checks=[sleep])
    held = f'exec {bwrap} {pause} "$@" 98>/dev/null 99< <(sleep 0.5; kill -9 $$)'
    script = (
        f"""case "$*" in *"{sleep}"*) exec bash -c '{held}' - "$@";; esac; exec {bwrap} "$@" """
    )
    done = world.qq("check", env={"QQ_BWRAP_BIN": str(world.program("bwrap", script))})
    started = survivors(sleep)
    for process in started:
        process.kill()
    assert done.code == 1 and "exited -9" in done.out and not started, done
