"""What is particular to Codex and Claude Code, and a delivery that mixes vendors."""

import json
import time
from dataclasses import replace

import pytest

from qq.core import config
from qq.core.errors import QQError
from qq.dispatch import roles
from qq.dispatch.agents import connect
from qq.models.scripted import Reply, bash, envelope, server
from support.agents import grant_token, offer, use
from support.delivery import APPROVE, agents, deliver, is_review, prepare
from support.supplies import install
from support.world import commit, sleeper, survivors, wait_for


def role(name="researcher"):
    return roles.load(name, config.operator_config())


def own_role(world, *lines):
    front = "\n".join(["name: own", "description: Mine.", "timeout: 5m", *lines])
    world.write(world.home / ".config/qq/roles/own.md", f"---\n{front}\n---\nLook.\n")
    return role("own")


def test_a_panel_of_two_other_vendors_reviews_what_pi_implements(world):
    prepare(world, reviewers=["reviewer", "researcher"])
    use(use(world, "codex"), "claude")
    world.configure(roles={"reviewer": {"agent": "claude", "model": ["messages/claude-opus-5-5"]},
                           "researcher": {"agent": "Codex"}})  # fmt: skip
    finding = {"severity": "blocking", "title": "Off by one", "file": "feature.txt"}

    def review(request):
        objects = "input" in request.body and "+fixed" not in request.texts("user")[0]
        return envelope("No.", findings=[finding]) if objects else APPROVE

    agents(world, commit(), envelope(), commit(content="fixed"), envelope(), reviews=[review])
    result = deliver(world)
    assert result["outcome"] == "succeeded", result
    assert world.git("show", f"{result['branch']}:feature.txt") == "fixed"
    asked = {(is_review(r), r.body["model"]) for r in world.model.requests}
    assert asked == {(False, "model"), (True, "claude-opus-5-5"), (True, "gpt-6.2-sol")}


@pytest.mark.parametrize(
    ("agent", "provider", "model", "header"),
    [("codex", "openai-codex", "gpt-6.2-sol", "chatgpt-account-id"),
     ("claude", "anthropic", "claude-opus-5-5", "anthropic-beta")],
)  # fmt: skip
def test_a_subscription_stays_outside_and_its_limit_keeps_the_reset(
    world, agent, provider, model, header
):
    install(agent)
    moved = {provider: {"baseUrl": world.model.url.removesuffix("/v1")}}
    world.write(world.pi / "models.json", json.dumps({"providers": moved}))
    reset = int(time.time()) + 3 * 86400
    login = {"type": "oauth", "access": "dummy-access-token", "refresh": "dummy-refresh-token",
             "expires": reset * 1000, "accountId": "oauth-account"}  # fmt: skip
    world.write(world.pi / "auth.json", json.dumps({provider: login}))
    unified = {"status": "rejected", "reset": str(reset), "representative-claim": "seven_day"}
    limit = Reply(
        "Limit reached", status=429, error={"type": "usage_limit_reached", "resets_at": reset},
        headers={f"anthropic-ratelimit-unified-{key}": value for key, value in unified.items()},
    )  # fmt: skip
    look = bash(f'env; grep -r "dummy-[ar]" "$CODEX_HOME$CLAUDE_CONFIG_DIR" {world.pi}; true')
    result = world.dispatch(
        look, limit, role="researcher", flags=["--agent", agent, "--model", f"{provider}/{model}"]
    )
    first, shown = world.model.requests[:2]
    assert first.headers["authorization"] == "Bearer dummy-access-token"
    assert "oauth" in first.headers[header]
    assert "QQ_RUN_ID" in shown.last
    assert "dummy-access" not in shown.last and "dummy-refresh" not in shown.last
    until = time.strftime("%a %d %b %H:%M", time.localtime(reset + 1))
    assert result["outcome"] == "paused" and f"lasts until {until}" in result["reason"]


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_a_short_limit_is_waited_out_in_the_same_session(world, agent):
    limit = Reply("Slow down", status=429, headers={"retry-after": "2"})
    replies = iter([commit(), limit, envelope()])
    use(world, agent).model.script = lambda _: next(replies)
    result = world.dispatch()
    assert (result["outcome"], result["turns"]) == ("succeeded", 2), "qq waits, not the agent"
    assert len(world.model.requests[-1].texts("tool")) == 1


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_a_retry_after_header_pauses_every_run_on_the_account(world, agent):
    use(world, agent).script(Reply("Slow down", status=429, headers={"retry-after": "3600"}))
    world.start("dispatch", "researcher", "Look")
    [pause] = wait_for(lambda: list(world.state.glob("pauses/*.json")))
    assert 3000 < json.loads(pause.read_text())["until"] - time.time() < 3602
    assert len(world.model.requests) == 1


def test_a_resumed_codex_counts_a_call_before_its_tool_ends(world):
    costly = Reply("x" * 400_000, calls=bash(sleeper()).calls)  # half a dollar
    flags = ["--budget", "0.4", "--timeout", "1m"]
    result = use(world, "codex").dispatch(Reply("Prose."), costly, role="researcher", flags=flags)
    assert "budget" in result["reason"] and result["usage"]["cost_usd"] > 0.5, result
    assert (result["turns"], len(world.model.requests)) == (2, 2)


def test_a_paid_envelope_outlasts_a_slow_sign_off(world, monkeypatch):
    def slowly(*arguments, ask=server._Handler._ask):
        return replace(ask(*arguments), delay=3)

    monkeypatch.setattr(server._Handler, "_ask", slowly)
    result = use(world, "codex").dispatch(role="researcher", flags=["--max-tokens", "1"])
    assert result["outcome"] == "succeeded", result


def test_codex_keeps_its_log_settings_from_the_delegate_and_its_words_in_the_log(world):
    words = Reply("Looking around.", calls=bash("env").calls)
    use(world, "codex").dispatch(words, envelope(), role="researcher")
    assert "QQ_RUN_ID" in (shown := world.model.requests[1].last) and "RUST_LOG" not in shown
    assert "says: Looking around." in world.qq("runs", "log").out


def test_a_codex_reply_cut_off_by_the_output_limit_is_counted_too(world):
    result = use(world, "codex").dispatch(bash("true"), Reply("Well", cut=True), role="researcher")
    assert result["outcome"] == "failed" and "max_output_tokens" in result["reason"]
    assert result["usage"]["unpriced_calls"] == 0
    assert sum(span["name"] == "chat" for span in world.spans()) == len(world.model.requests)


def test_a_token_printed_by_a_command_that_claude_never_finished_is_kept_nowhere(world):
    sleep = sleeper()
    token = grant_token(world)
    use(world, "claude").script(bash(f"echo $SHOP_TOKEN; {sleep}"))
    running = world.start("dispatch", "researcher", "Look")
    wait_for(lambda: survivors(sleep))
    running.terminate()
    world.finish(running)
    assert not [
        p for p in world.state.rglob("*") if p.is_file() and token.encode() in p.read_bytes()
    ]


@pytest.mark.parametrize("headers", [{}, {"retry-after": "3600"}])
@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_an_outage_falls_back_to_the_next_model_whose_cost_may_be_unknown(world, agent, headers):
    api, url = {"codex": ("openai-responses", "/v1"), "claude": ("anthropic-messages", "")}[agent]
    models = [{"id": "down"}, {"id": "up"}]
    offer(use(world, agent), "mine", api, world.model.url[:-3] + url, "", models=models)
    world.configure(roles={"researcher": {"agent": agent, "model": ["mine/down", "mine/up:high"]}})
    down = Reply(status=503, headers=headers)
    world.model.script = lambda r: envelope() if r.body["model"] == "up" else down
    result = world.dispatch(role="researcher")
    assert (result["outcome"], result["model"]) == ("succeeded", "mine/up:high"), result
    assert result["usage"]["cost_usd"] is None and result["usage"]["input"] > 0
    assert "Add a feature" in world.model.requests[-1].texts("user")[0]


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_its_own_editing_tool_writes_in_the_worktree(world, agent):
    tree = world.worktree()
    patch = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch"
    write = {"file_path": str(tree / "new.txt"), "content": "new\n"}
    edit = Reply(calls=[{"codex": ("apply_patch", patch), "claude": ("Write", write)}[agent]])
    result = use(world, agent).dispatch(edit, commit(), envelope(), cwd=tree)
    assert result["files_changed"] == ["feature.txt", "new.txt"], result
    tools = {span["attributes"].get("gen_ai.tool.name") for span in world.spans()}
    assert tools & {"edit", "write"}


def test_with_no_credential_it_names_the_variable_to_set(inside):
    for agent, variable in (("codex", "OPENAI_API_KEY"), ("claude", "ANTHROPIC_API_KEY")):
        with pytest.raises(QQError, match=f"Set {variable}"):
            connect(role(), agent)


@pytest.mark.parametrize("target", ["../home/diary.md", "AGENTS.md", "loop/../page.md"])
def test_guidance_is_not_read_through_a_link_out_of_the_tree_or_to_itself(world, target):
    world.write(world.home / "diary.md", "private words")
    for name, to in {"AGENTS.md": target, "loop": "loop", "page.md": "../home/diary.md"}.items():
        (world.repo / name).symlink_to(to)
    world.commit({"CLAUDE.md": "\ufeffPrices are in cents.\r\n"})
    use(world, "claude").dispatch(role="researcher")
    [system, *_] = world.model.requests[0].texts("system")
    assert "Prices are in cents." in system and "private words" not in str(world.model.requests)


@pytest.mark.parametrize(
    ("agent", "lines", "model", "why"),
    [
        ("codex", ["tools: [read]"], None, "leave out `bash`"),
        ("claude", ["tools: [read]", "service_tier: priority"], None, "service_tier"),
        ("codex", ["tools: [bash]"], "scripted/model", "speaks openai-completions"),
        ("claude", ["tools: [bash]"], "opus", "such as anthropic/"),
        ("clade", ["tools: [bash]"], None, "claude"),
    ],
)
def test_an_agent_that_does_not_fit_is_refused_saying_why(inside, agent, lines, model, why):
    offer(inside, "responses", "openai-responses", inside.model.url, "a")
    offer(inside, "messages", "anthropic-messages", inside.model.url, "b")
    with pytest.raises(QQError, match=why):
        connect(own_role(inside, *lines), agent, model)
