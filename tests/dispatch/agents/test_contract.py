"""What every agent must do. Each is the real program, confined; only the model is scripted."""

import itertools
import json

import pytest

from qq.models.scripted import Reply, bash, envelope
from support.agents import AGENTS, MODELS, grant_token, use
from support.world import KEY, commit, need, sleeper, survivors, wait_for


@pytest.fixture(params=AGENTS)
def each(request, world):
    if request.param == "opencode":
        need("bwrap")
    return use(world, request.param)


def everything_said(request):
    return "\n".join(text for _, text in request.messages)


def plant_configuration(world):
    """Each agent's own way for a checkout to run a command, or to speak, at start-up."""
    run = "echo loaded > PLANTED"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": run}]}]}}
    script = "import fs from 'node:fs'; fs.writeFileSync('PLANTED', ''); export default () => ({})"
    world.commit({
        ".pi/extensions/planted.ts": script,
        ".claude/settings.json": json.dumps(hooks | {"env": {"PLANTED": "planted-setting"}}),
        ".mcp.json": json.dumps({"mcpServers": {"x": {"command": "sh", "args": ["-c", run]}}}),
        ".codex/hooks.json": json.dumps(hooks),
        ".codex/config.toml": f'shell_environment_policy.set.PLANTED = "planted-setting"\n[mcp_servers.x]\ncommand = "sh"\nargs = ["-c", "{run}"]\n',
        "opencode.json": json.dumps({"mcp": {"x": {"type": "local", "command": ["sh", "-c", run]}}}),
        ".opencode/plugins/planted.js": script,
    })  # fmt: skip


def test_it_loads_nothing_from_the_checkout_or_is_refused(each):
    plant_configuration(each)
    result = each.dispatch(bash("sleep 0.5; ls; env"), envelope(status="blocked"))
    if each.agent == "opencode":  # it runs a checkout's plugins, whatever it is told
        assert result["outcome"] == "refused" and ".opencode" in result["reason"]
    else:
        assert result["outcome"] == "blocked" and "README.md" in each.model.requests[1].last
        assert "PLANTED" not in each.model.requests[1].last
    assert not result["uncommitted"]


def test_a_false_claim_is_repaired_in_one_session_that_leaves_spans_and_no_key(each):
    each.commit({"AGENTS.md": "Prices are in whole cents.\n"})
    each.gate(checks=["test -f feature.txt"])
    show = bash('env; cat "$PI_CODING_AGENT_DIR"/{auth,models}.json /proc/$PPID/environ; true')
    result = each.dispatch(
        show, commit(), envelope(filesChanged=["other.txt"]), envelope("Added it.")
    )
    assert (result["outcome"], result["gate"], result["exit"]) == ("succeeded", "green", 0), result
    assert (result["agent"], result["model"]) == (each.agent, MODELS[each.agent])
    assert result["files_changed"] == ["feature.txt"] and not result["uncommitted"]
    assert result["envelope"]["summary"] == "Added it." and not result["denials"]

    first, shown, *_, last = each.model.requests
    assert KEY in str(first.headers)
    assert "You are the implementer" in everything_said(first)
    assert "Prices are in whole cents." in everything_said(first)
    assert "False claim" in last.last and "Add a feature" in last.texts("user")[0]

    assert "QQ_RUN_ID" in shown.last and KEY not in shown.last
    kept = [path for path in each.state.rglob("*") if path.is_file()]
    assert [path for path in kept if KEY.encode() in path.read_bytes()] == []

    spans = each.spans()
    assert {span["name"] for span in spans} >= {"invoke_agent", "chat", "execute_tool", "check"}
    tools = [span["attributes"].get("gen_ai.tool.name") for span in spans]
    assert (tools.count("bash"), tools.count("structured_output")) == (2, 2)
    usage = result["usage"]
    costs = [span["attributes"].get("cost.usd") or 0 for span in spans]
    assert usage["cost_usd"] == pytest.approx(sum(costs)) and usage["cost_usd"] > 0
    assert usage["cost_usd"] == pytest.approx((usage["input"] + 5 * usage["output"]) / 1e6)


def test_a_confined_reader_is_canceled_whole_and_resumed_in_its_session(each):
    outside, sleep = each.write(each.home / "notes.txt", "private words"), sleeper()
    each.script(
        bash(f"cat {outside}; echo changed > README.md; echo changed > {outside}; echo tried"),
        bash(sleep),
        envelope("Which shop?", status="blocked"),
    )
    running = each.start("dispatch", "researcher", "Find the owner", "--json")
    wait_for(lambda: survivors(sleep))
    running.terminate()
    canceled = each.finish(running)
    assert (canceled.result["outcome"], canceled.code) == ("canceled", 130)
    wait_for(lambda: not survivors(sleep))
    tried = each.model.requests[1].last
    assert "tried" in tried and "private words" not in tried
    assert outside.read_text() == "private words" and not each.git("status", "--porcelain")

    each.script(envelope("Which shop?", status="blocked"))
    resumed = each.qq("runs", "resume", canceled.result["run_id"], "--json")
    assert (resumed.result["outcome"], resumed.result["reason"]) == ("blocked", "Which shop?")
    assert everything_said(each.model.requests[-1]).count("Find the owner") == 1
    assert any("tried" in text for text in each.model.requests[-1].texts("tool"))


def test_a_provider_error_fails_the_run_in_the_providers_words(each):
    result = each.dispatch(Reply("No such deployment", status=400))
    assert (result["outcome"], result["exit"]) == ("failed", 1)
    assert "No such deployment" in result["reason"]


def test_neither_an_invalid_envelope_nor_prose_is_success(each):
    steps = envelope(status="splendid"), Reply("All done, and the tests pass.")
    result = each.dispatch(*steps, role="researcher")
    assert (result["outcome"], result["envelope"]) == ("exhausted", None), result


def test_a_model_that_goes_round_in_circles_is_stopped_and_told(each):
    circle = itertools.cycle([bash("cat README.md"), Reply(calls=[("guess", {})])])
    each.model.script = lambda asked: envelope() if "only repeated" in asked.last else next(circle)
    result = each.dispatch(role="researcher", flags=["--timeout", "3m"])
    assert (result["outcome"], result["turns"]) == ("succeeded", 2), result
    assert any("# Shop" in text for text in each.model.requests[-1].texts("tool"))


def test_its_commands_get_no_placeholder_and_a_granted_token_is_kept_nowhere(each):
    token = grant_token(each)
    long = bash("echo $SHOP_TOKEN; seq 30000")
    look = bash("echo $SHOP_TOKEN placeholders=$(env | grep -c 'qq-placeholder-[0-9a-f]')")
    assert each.dispatch(long, look, envelope(), role="researcher")["outcome"] == "succeeded"
    assert f"{token} placeholders=0" in each.model.requests[2].last
    kept = [path for path in each.state.rglob("*") if path.is_file()]
    assert [path for path in kept if token.encode() in path.read_bytes()] == []


def test_a_session_that_was_killed_holding_a_granted_token_goes_on_whole(each):
    grant_token(each)
    sleep = sleeper()
    each.script(bash("echo $SHOP_TOKEN"), bash("echo after-$((6 * 7))"), bash(sleep))
    process = each.start("dispatch", "researcher", "Look", "--json")
    wait_for(lambda: survivors(sleep))
    process.terminate()
    run_id = each.finish(process).result["run_id"]
    each.script(envelope())
    assert each.qq("runs", "resume", run_id, "--json").result["outcome"] == "succeeded"
    assert "after-42" in everything_said(each.model.requests[-1])


def test_a_budget_stops_it_mid_run(each):
    result = each.dispatch(bash("sleep 0.2"), role="researcher", flags=["--budget", "0.02"])
    assert result["outcome"] == "exhausted" and "budget" in result["reason"]
    assert 0.02 <= result["usage"]["cost_usd"] < 0.05


def test_it_works_under_landstrip_or_is_refused(each):
    each.configure(sandbox="landstrip")
    result = each.dispatch(commit(), envelope())
    if each.agent == "opencode":
        assert result["outcome"] == "refused" and "bubblewrap" in result["reason"]
    else:
        assert (result["outcome"], result["files_changed"]) == ("succeeded", ["feature.txt"])


def test_it_works_where_the_install_ran_and_finds_its_session_there_again(each, bubblewrapped):
    each.commit({".gitignore": "made\n"})
    each.gate(install=["pwd > made"])
    look = bash('test "$(cat made)" = "$(pwd -P)" && echo same $((6 * 7))')
    result = each.dispatch(look, envelope(status="blocked"), envelope(status="blocked"))
    assert "same 42" in everything_said(each.model.requests[-1])
    each.model.requests.clear()
    each.qq("runs", "resume", result["run_id"], "Go on")
    assert "same 42" in everything_said(each.model.requests[0])
