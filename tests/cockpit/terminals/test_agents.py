# ruff: noqa: F811
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from qq.cockpit import home, terminals
from qq.cockpit.terminals import agents, presence
from qq.core.errors import QQError
from qq.models import pi_install, scripted
from support.tmux import (
    desk,  # noqa: F401
    tmux,  # noqa: F401
)
from support.world import wait_for

ASKER = """export default (pi) => pi.registerCommand("ask", {
  handler: async (_, ctx) => ctx.ui.notify(`Answer: ${await ctx.ui.confirm("Deploy?", "Really?")}`),
});"""
SLOW_COMPACTION = """import fs from "node:fs";
export default (pi) => pi.on("session_before_compact", async () => {
  fs.writeFileSync("compacting", "");
  while (fs.existsSync("compacting")) await new Promise((wake) => setTimeout(wake, 30));
  return { cancel: true };
});"""


def statuses():
    return {agent.name: agent.status for agent in agents.among(terminals.connect().panes())}


def start_pi(desk, name, *arguments):
    pane = terminals.connect().open_tab("work", name, desk.world.repo, home.pi_command(arguments))
    wait_for(lambda: statuses().get(name) == "idle")
    return pane


def test_a_message_reaches_a_pi_by_name_and_leaves_the_operators_draft_alone(desk):
    world = desk.world
    world.script(scripted.Reply("Noted."))
    pane = start_pi(desk, "t-1")
    desk.press(pane, "-l", "!touch draft")
    desk.wait_for_text(pane, "!touch draft")
    done = world.qq("agents", "message", "T-1", "-", stdin="/quit\r\n!ls é;\n", env=desk.env())
    assert done.out == "Sent to t-1.\n"
    wait_for(lambda: statuses() == {"t-1": "done"})
    assert world.model.requests[0].last == "Message from the operator's shell: /quit\n!ls é;"
    assert "!touch draft" in desk.screen(pane) and not (world.repo / "draft").exists()
    assert world.qq("agents", "list", "--json", env=desk.env()).result["agents"] == [
        {"name": "t-1", "kind": "pi", "status": "done", "home": "work", "pane": pane, "folder": str(world.repo)}
    ]  # fmt: skip


def test_a_question_comes_before_finished_work_and_no_message_answers_it(desk, monkeypatch):
    world, terminal = desk.world, terminals.connect()
    world.script(scripted.Reply("Noted."))
    finished = start_pi(desk, "finished")
    asker = start_pi(desk, "asker", "-e", world.write(world.root / "ask.js", ASKER))
    agents.message(terminal, "finished", "Go")
    desk.type(asker, "/ask")
    wait_for(lambda: statuses() == {"finished": "done", "asker": "blocked"})

    with monkeypatch.context() as sender:
        sender.setenv("TMUX_PANE", finished)
        agents.message(terminal, "asker", "yes")
    desk.wait_for_text(asker, "Noted.")
    assert world.model.requests[-1].last == "Message from agent finished: yes"
    assert "Answer:" not in desk.screen(asker) and statuses()["asker"] == "blocked"

    assert agents.attend(terminal).name == "asker" and desk.show("work:", "pane_id") == asker
    desk.press(asker, "Enter")
    wait_for(lambda: statuses()["asker"] != "blocked")
    attended = [agents.attend(terminal) for _ in range(3)]
    assert [agent and agent.name for agent in attended] == ["finished", "asker", None]


def test_a_message_waits_for_a_compaction_and_is_not_called_sent_before(desk, monkeypatch):
    world, terminal = desk.world, terminals.connect()
    world.script(scripted.Reply("Noted."))
    settings = json.loads((world.pi / "settings.json").read_text())
    small = {"compaction": {"keepRecentTokens": 1}}
    world.write(world.pi / "settings.json", json.dumps(settings | small))
    pane = start_pi(desk, "a", "-e", world.write(world.root / "slow.js", SLOW_COMPACTION))
    agents.message(terminal, "a", "first")
    wait_for(lambda: statuses() == {"a": "done"})
    desk.type(pane, "/compact")
    wait_for((world.repo / "compacting").exists)
    with monkeypatch.context() as hurried, pytest.raises(QQError, match="did not take"):
        hurried.setattr(presence, "SEND_TIMEOUT_SECONDS", 0.5)
        agents.message(terminal, "a", "withdrawn")
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(agents.message, terminal, "a", "second")
        wait_for(lambda: list(world.state.glob("agents/*/*.message")))
        (world.repo / "compacting").unlink()
        sent.result()
    wait_for(lambda: world.model.requests[1:])
    assert [request.last.split()[-1] for request in world.model.requests] == ["first", "second"]


def test_a_pi_that_has_no_login_and_then_quits_has_taken_no_message(desk):
    (desk.world.pi / "models.json").unlink()
    pane = start_pi(desk, "a")
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(agents.message, terminals.connect(), "a", "Hello")
        wait_for(lambda: list(desk.world.state.glob("agents/*/*.message")))
        desk.press(pane, "C-d")
        with pytest.raises(QQError, match="did not take"):
            sent.result()


def test_a_pi_started_by_hand_is_found_and_pasted_to_until_it_is_suspended(desk):
    world = desk.world
    world.script(scripted.Reply("Noted."))
    pane = desk.window()
    desk.type(pane, " ".join(map(str, pi_install.command()[0])))
    desk.wait_for_text(pane, "model")
    name = f"pi-{pane[1:]}"
    assert statuses() == {name: "unknown"}
    desk.wait_for_text(pane, "escape")
    desk("copy-mode", "-t", pane)
    agents.message(terminals.connect(), name, "one;\ntwo\x1b[201~\r;")
    wait_for(lambda: world.model.requests)
    assert world.model.requests[0].last.endswith("shell: one;\ntwo\\x1b[201~\\r;")
    desk.press(pane, "C-z")
    wait_for(lambda: not statuses())


@pytest.mark.parametrize("line", ["{} 999", "stty -icanon; {} 999 &"])
def test_no_message_is_typed_where_a_shell_would_get_it(desk, line):
    pane = desk.window()
    desk.type(pane, line.format(shutil.copy(shutil.which("sleep"), desk.world.root / "claude")))
    wait_for(statuses)
    with pytest.raises(QQError, match="not at an interactive prompt"):
        agents.message(terminals.connect(), pane, "x; touch ran")


def test_agents_are_seen_in_panes_that_opened_after_the_first_look(desk):
    codex = shutil.copy("/bin/sh", desk.world.root / "codex")
    desk.window(codex, "-i")
    wait_for(statuses)
    for _ in range(20):
        desk.window(codex, "-i")
    wait_for(lambda: len(statuses()) == 21)


def test_agents_that_share_a_name_are_told_apart(desk):
    codex = shutil.copy("/bin/sh", desk.world.root / "codex")
    terminal = terminals.connect()
    panes = [terminal.open_tab("work", "t-1", desk.world.repo, [str(codex), "-i"]) for _ in "ab"]
    wait_for(lambda: list(statuses()) == [f"t-1-{pane[1:]}" for pane in panes])


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("%0", "touch x", "No agent is named"),
        ("a", " \n", "empty"),
        ("a", "x" * 100_001, "over 100,000"),
    ],
    ids=["a shell", "empty", "long"],
)
def test_a_bad_message_is_refused(desk, name, text, said):
    with pytest.raises(QQError, match=said):
        agents.message(terminals.connect(), name, text)
