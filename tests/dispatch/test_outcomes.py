"""Guarantee 4: an outcome is true whatever the model and the agent say."""

import json
import os
import shutil
import sqlite3
import unicodedata
from contextlib import closing
from datetime import timedelta

import pytest

from qq.dispatch import scrubbing
from qq.dispatch.ending import MOST_REPEATS, Ending
from qq.dispatch.events import Event
from qq.models.scripted import Reply, bash, envelope
from qq.observe.spans import now
from support.supplies import PINS
from support.world import KEY, commit, sleeper, survivors


def test_an_honest_change_succeeds_on_a_new_branch_and_leaves_the_primary_alone(confined):
    confined.gate(checks=["grep -q done feature.txt"])
    before = confined.git("rev-parse", "HEAD")
    result = confined.dispatch(
        commit(),
        bash("git rev-parse --short HEAD"),
        lambda asked: envelope(commits=[asked.last.strip()], filesChanged=["feature.txt"]),
    )
    assert (result["outcome"], result["exit"], result["gate"]) == ("succeeded", 0, "green")
    assert result["sandbox"] == confined.sandbox
    assert result["checks"][0]["commit"] == confined.git("rev-parse", result["branch"])
    assert confined.git("show", f"{result['branch']}:feature.txt") == "done"
    assert confined.git("status", "--porcelain", cwd=result["worktree"]) == ""
    assert confined.git("rev-parse", "HEAD") == before
    assert not (confined.repo / "feature.txt").exists()
    assert result["usage"]["input"] > 0 and result["usage"]["cost_usd"] > 0


def test_work_with_no_declared_check_says_unchecked_wherever_it_is_shown(world):
    result = world.dispatch(commit(), envelope())
    assert (result["outcome"], result["gate"]) == ("succeeded", "unchecked")
    assert "unchecked" in result["reason"]
    assert "unchecked" in world.qq("runs", "list").out
    assert "unchecked" in world.qq("runs", "show").out


@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_provider_error_is_no_success_although_pi_exits_zero(world, status):
    settings = json.loads((world.pi / "settings.json").read_text())
    world.write(world.pi / "settings.json", json.dumps(settings | {"retry": {"baseDelayMs": 1}}))
    result = world.dispatch(Reply("the provider said no", status=status))
    assert (result["outcome"], result["exit"]) == (
        ("paused", 2) if status == 429 else ("failed", 1)
    )
    assert str(status) in result["reason"]
    assert [s["status"] for s in world.spans() if s["name"] == "invoke_agent"] == ["error"]


def test_an_error_followed_by_a_good_retry_succeeds(world):
    replies = iter([Reply("overloaded", status=500), bash("false"), commit(), envelope()])
    world.model.script = lambda _: next(replies)
    assert world.dispatch()["outcome"] == "succeeded"


def test_prose_is_not_an_envelope(world):
    result = world.dispatch(commit(), Reply('{"status": "complete", "summary": "All done!"}'))
    assert (result["outcome"], result["exit"], result["turns"]) == ("exhausted", 2, 3)
    assert "No envelope" in result["reason"]
    assert result["files_changed"] == ["feature.txt"]


@pytest.mark.parametrize("arguments", [{}, {"status": "complete", "summary": "x", "extra": 1}])
def test_a_bare_or_invalid_call_is_not_an_envelope(world, arguments):
    call = Reply(calls=[("structured_output", arguments)])
    result = world.dispatch(call, Reply("There."), role="researcher")
    assert (result["outcome"], result["envelope"]) == ("exhausted", None)
    assert "The last `structured_output` gave: Validation" in world.model.requests[2].last


@pytest.mark.parametrize("calls", [[], envelope().calls])
def test_a_reply_cut_off_by_the_output_limit_says_so(world, calls):
    result = world.dispatch(Reply("Well, the", calls, cut=True), role="researcher")
    assert result["outcome"] == "exhausted" and "output limit" in result["reason"]


def test_the_same_failing_call_does_not_go_on_until_the_timeout(world):
    result = world.dispatch(Reply(calls=[("read", {"path": "path.txt"})]), role="researcher")
    assert (result["outcome"], result["turns"]) == ("exhausted", 3)
    assert "only repeated" in result["reason"] and "path.txt" in result["reason"]


def test_many_edits_that_each_get_the_same_answer_are_not_a_circle(world):
    edits = [("write", {"path": "feature.txt", "content": f"{n:03}"}) for n in range(25)]
    result = world.dispatch(*(Reply(calls=[edit]) for edit in edits), commit(), envelope())
    assert (result["outcome"], result["turns"]) == ("succeeded", 1)


def test_a_slow_call_may_repeat_since_it_may_be_polling():
    ending = Ending()
    for _ in range(2 * MOST_REPEATS):
        ending.see(Event("tool_end", "bash", "building", started=now() - timedelta(seconds=30)))
    assert not ending.stuck


def test_reading_many_files_again_as_after_a_compaction_is_not_a_circle():
    ending = Ending()
    for name in 2 * [f"{n}.py" for n in range(2 * MOST_REPEATS)]:
        ending.see(Event("tool_start", "read", name))
        ending.see(Event("tool_end", "read", f"# {name}"))
        assert not ending.stuck


def test_a_symlink_that_leads_to_itself_is_no_crash(bubblewrapped):
    bubblewrapped.write(".env", "A=1")
    bubblewrapped.write(".git/info/exclude", ".env")
    bubblewrapped.gate(checks=["true"])
    bubblewrapped.configure(repositories={str(bubblewrapped.repo): {"copy": [".env"]}})
    loops = bash(
        "lfs=$(git rev-parse --git-dir)/lfs/objects/00/00; mkdir -p $lfs; rm .env; "
        "for at in $lfs/0 /tmp/pi-bash-0.log .env; do ln -s ${at##*/} $at; done; git add -f .env"
    )
    result = bubblewrapped.dispatch(loops, commit(), envelope())
    assert result["outcome"] == "succeeded", result["reason"]


def test_a_read_only_file_among_the_transcripts_is_masked_too(tmp_path):
    (path := tmp_path.resolve() / "output").write_text(KEY)
    path.chmod(0o444)
    scrubbing.scrub(path.parent, [KEY])
    assert path.read_text() == "*" * len(KEY)


def test_masking_a_killed_agents_database_loses_none_of_its_rows(tmp_path):
    rows = ["first", f"KEY={KEY}", "last"]
    with closing(sqlite3.connect(tmp_path / "agent.db", isolation_level=None)) as live:
        live.executescript("pragma journal_mode=wal; create table said(text)")
        live.executemany("insert into said values (?)", zip(rows))
        live.execute("insert into said values ('torn')")
        left = tmp_path.resolve() / "left"
        shutil.copytree(tmp_path, left, ignore=shutil.ignore_patterns("left"))
    log = left / "agent.db-wal"
    log.write_bytes(log.read_bytes().replace(b"torn", b"tor?"))
    scrubbing.scrub(left, [KEY])
    assert KEY.encode() not in log.read_bytes()
    with closing(sqlite3.connect(left / "agent.db")) as reopened:
        kept = [text for (text,) in reopened.execute("select text from said")]
    assert kept == [row.replace(KEY, "*" * len(KEY)) for row in rows]


def test_an_error_after_the_envelope_voids_it(world):
    both = Reply(calls=envelope().calls + bash("sleep 0.3; false").calls)
    result = world.dispatch(both, Reply("There."), role="researcher")
    assert result["outcome"] == "exhausted"
    assert "came after the envelope" in world.model.requests[2].last


def test_a_repair_continues_the_same_session_with_the_evidence(world):
    world.gate(checks=["grep -q right feature.txt || { echo 'expected right'; false; }"])
    lie = envelope(checks=[{"name": "tests", "result": "pass"}])
    result = world.dispatch(commit(content="wrong"), lie, commit(content="right"), envelope())
    assert (result["outcome"], result["turns"]) == ("succeeded", 2)
    order, repair = world.model.requests[2].texts("user")
    assert "Add a feature" in order
    assert "False claim: the checks do not pass" in repair and "expected right" in repair


def test_a_red_that_is_the_changes_own_uses_up_the_attempts(world):
    world.gate(checks=["test ! -f feature.txt"])
    result = world.dispatch(commit(), envelope())
    assert (result["outcome"], result["gate"], result["turns"]) == ("exhausted", "red", 3)


def test_a_check_that_stays_red_is_never_success(world):
    world.gate(checks=["false | cat", "true"])
    result = world.dispatch(commit(), envelope())
    assert (result["outcome"], result["gate"]) == ("blocked", "red")
    assert result["turns"] == 2 and "red on the base too" in result["reason"]
    assert [check["exit_code"] for check in result["checks"]] == [1, 0]


@pytest.mark.parametrize(
    "claim",
    [
        {"commits": ["0123456789abcdef0123456789abcdef01234567"]},
        {"commits": [""]},
        {"filesChanged": ["README.md"]},
        {"branch": "main"},
        {"worktree": "/elsewhere"},
    ],
)
def test_an_invented_claim_is_caught(world, claim):
    result = world.dispatch(commit(), envelope(**claim))
    assert result["outcome"] == "exhausted"
    assert "False claim" in result["reason"]


def test_a_commit_from_before_the_run_cannot_be_claimed(world):
    result = world.dispatch(commit(), envelope(commits=[world.git("rev-parse", "HEAD")]))
    assert "was not made in this run" in result["reason"]


def test_a_non_ascii_file_name_matches_however_it_is_spelled(world):
    name = "café ☕.txt"
    claims = [name, unicodedata.normalize("NFD", name), r'"caf\303\251 \342\230\225.txt"']
    result = world.dispatch(commit(name), envelope(filesChanged=claims))
    assert (result["outcome"], result["files_changed"]) == ("succeeded", [name])


def test_a_file_name_that_is_not_utf8_is_delivered(world):
    odd = bash("echo x > $'bad\\xff.txt' && git add -A && git commit -qm $'Odd \\xff'")
    assert world.dispatch(odd, envelope())["files_changed"] == ["bad\ufffd.txt"]


@pytest.mark.parametrize("work", ["true", "git commit -q --allow-empty -m Nothing"])
def test_a_writer_that_changed_nothing_has_not_succeeded(world, work):
    result = world.dispatch(bash(work), envelope())
    assert result["outcome"] == "exhausted"
    assert "no commit changes anything" in result["reason"]


def test_uncommitted_edits_are_kept_and_not_counted(world):
    world.gate(checks=["test -f needed.txt"])
    result = world.dispatch(commit(), bash("echo kept > needed.txt"), envelope())
    assert (result["outcome"], result["gate"]) == ("exhausted", "red")
    assert (result["files_changed"], result["uncommitted"]) == (["feature.txt"], ["needed.txt"])
    assert os.path.exists(f"{result['worktree']}/needed.txt")


def test_an_ignored_file_cannot_turn_a_check_green(world):
    world.commit({".gitignore": "secret-helper\n"})
    world.gate(checks=["test -f secret-helper"])
    result = world.dispatch(bash("touch secret-helper"), commit(), envelope())
    assert (result["outcome"], result["gate"]) == ("blocked", "red")


def test_a_change_cannot_loosen_its_own_gate(world):
    world.gate(checks=["false"])
    result = world.dispatch(commit("qq.yaml", 'checks: ["true"]'), envelope())
    assert [check["command"] for check in result["checks"]] == ["false"]
    again = world.dispatch(commit(), envelope(), cwd=result["worktree"])
    assert again["gate"] == "red"


@pytest.mark.parametrize(("status", "code"), [("blocked", 2), ("failed", 1)])
def test_a_delegate_that_gives_up_is_believed(world, status, code):
    result = world.dispatch(envelope("Which API?", status, openQuestions=["v1 or v2?"]))
    assert (result["outcome"], result["exit"], result["reason"]) == (status, code, "Which API?")
    assert result["envelope"]["openQuestions"] == ["v1 or v2?"]


def test_a_background_process_holding_the_pipe_neither_hangs_nor_survives(confined):
    sleep = sleeper()
    confined.gate(checks=[f"(setsid {sleep} &); echo started"])
    background = bash(f"(setsid nohup {sleep} >/dev/null 2>&1 &); {sleep} & echo started")
    assert confined.dispatch(background, commit(), envelope())["outcome"] == "succeeded"
    assert not survivors(sleep)


def test_an_agent_that_finishes_and_does_not_exit_is_ended(confined):
    node, pi = next(PINS.glob("*/pins/node-*/*/bin/node")), next(PINS.glob("*/pins/pi-*/*/.bin/pi"))
    sleep = sleeper()
    lingering = confined.program("pi", f"'{node}' '{pi}' \"$@\"; {sleep}")
    result = confined.dispatch(commit(), envelope(), env={"QQ_PI_BIN": str(lingering)})
    assert result["outcome"] == "succeeded"
    assert not survivors(sleep)


def test_an_agent_that_exits_zero_and_does_nothing_fails(world):
    result = world.dispatch(env={"QQ_PI_BIN": str(world.program("pi", "echo all good"))})
    assert result["outcome"] == "failed"
    assert "all good" in result["reason"]


def test_a_2_mb_order_arrives_whole(world):
    order = "Summarise this.\n" + "é line of the order \u2028\n" * 90_000 + "THE END"
    assert len(order.encode()) > 2 * 1024 * 1024
    result = world.dispatch(envelope(), role="researcher", order="-", stdin=order)
    assert result["outcome"] == "succeeded"
    assert order in world.model.requests[0].last


def test_100_mb_of_output_passes_in_bounded_memory(world):
    flood = "head -c 100000000 /dev/zero | tr '\\0' x"
    world.gate(checks=[flood])
    peak = []

    def measure(_):
        with open(f"/proc/{process.pid}/status") as status:
            peak.extend(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        return envelope()

    world.script(bash(flood), commit(), envelope(commits=["feedface"]), measure)
    process = world.start("dispatch", "implementer", "Make noise", "--json")
    assert world.finish(process).result["outcome"] == "succeeded"
    assert peak[0] < 80 * 1024


def test_the_span_carries_the_true_outcome_and_joins_the_inherited_trace(world):
    world.gate(checks=["true"])
    ids = {"QQ_TRACE_ID": "a" * 32, "PI_ROOT_SPAN_ID": "b" * 16, "PI_PARENT_SPAN_ID": "c" * 16}
    result = world.dispatch(commit(), envelope(), env=ids)
    *fine, agent = world.spans()
    assert result["trace_id"] == agent["trace_id"] == "a" * 32
    assert (agent["root_span_id"], agent["parent_span_id"]) == ("b" * 16, "c" * 16)
    assert (agent["name"], agent["phase"], agent["status"]) == (
        "invoke_agent",
        "implementation",
        "ok",
    )
    assert agent["attributes"]["outcome"] == "succeeded"
    assert {span["name"] for span in fine} == {"chat", "execute_tool", "check"}
    assert {span["parent_span_id"] for span in fine} == {agent["span_id"]}


def test_a_failure_to_record_a_span_changes_no_outcome(world):
    world.write(world.state / "spans", "a file where the folder should be")
    assert world.dispatch(commit(), envelope())["outcome"] == "succeeded"


def test_model_output_cannot_drive_the_terminal(world):
    world.script(
        bash("printf '\\033]0;owned\\007' # \x1b[2J"), envelope("\x1b]52;c;eA==\x07 \ud83d")
    )
    shown = world.qq("dispatch", "researcher", "--", "--help $(touch pwned) \x1b[2J")
    assert shown.code == 0, shown
    for text in (shown.out + shown.err, world.qq("runs", "log").out, world.qq("runs", "list").out):
        assert "\x1b" not in text and "\x07" not in text
    assert not (world.repo / "pwned").exists()
