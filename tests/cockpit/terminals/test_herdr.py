# ruff: noqa: F811
import os
import tomllib

import pytest

from fakes.herdr import (
    herdr,  # noqa: F401
    problems,
)
from qq.cockpit import home, terminals
from qq.cockpit.handoff import transfer
from qq.cockpit.stage import staging
from qq.cockpit.terminals import agents
from qq.core.errors import QQError
from qq.core.git import repository
from qq.models import scripted
from support.backlog import write_task
from support.world import ROOT, wait_for


def agent(herdr, name, status, space=None):
    pane = herdr.add(space or herdr.first.space, herdr.world.repo)
    pane.agent, pane.name, pane.status = "claude", name, status
    return pane


def test_the_schema_catches_a_wrong_request(herdr):
    def faults(method, **params):
        return problems("request", {"id": "1", "method": method, "params": params})

    assert not faults("pane.read", pane_id="w1:p1", source="recent", lines=5)
    assert faults("pane.read", pane_id="w1:p1", source="recent", line=5)
    assert faults("pane.read", pane_id="w1:p1") and faults("pane.run", pane_id="w1:p1")


def test_a_command_is_staged_beside_the_caller_even_in_a_zoomed_tab(herdr):
    herdr.zoomed.add(herdr.first.tab)
    id = staging.stage("echo hello; exit 4")
    pane = herdr.pane(id)
    wait_for(lambda: "Enter runs it." in pane.text)
    assert pane.tab == herdr.first.tab and herdr.focused is herdr.first
    assert herdr.asked("pane.move")[-1]["destination"]["split"] == "right"
    assert staging.read(id).state == "staged"
    os.write(pane.keyboard, b"\r")
    wait_for(lambda: staging.read(id).state == "finished")
    assert (staging.read(id).exit_code, staging.read(id).output) == (4, "hello")


def test_a_home_is_opened_once_found_after_a_restart_and_receives_a_handoff(herdr):
    world, repo, terminal = herdr.world, repository.locate()[0], terminals.connect()
    world.script(scripted.Reply("Taken."))
    opened = home.open_home(terminal, repo)
    assert herdr.focused.id == opened.started and herdr.spaces[opened.space]["label"] == "shop"
    del herdr.spaces[opened.space]["tokens"]
    assert home.open_home(terminal, repo) == home.Opened("shop", opened.space, False, None)

    write_task(world, "T-1", "Add a cart", plan="Model first.")
    tree, focused = world.worktree("t-1-cart"), herdr.focused
    result = transfer.hand_off(repo, "T-1")
    assert result.outcome == "succeeded", result.reason
    receiver = herdr.pane(result.pane)
    assert (receiver.space, receiver.cwd, herdr.focused) == (opened.space, str(tree), focused)
    assert "Model first." in world.model.requests[0].last
    assert home.jump(terminal, repo).name == "t-1" and herdr.focused is receiver


def test_agents_have_herdrs_names_and_states_and_are_prompted_through_it(herdr):
    reviewer, _ = agent(herdr, "reviewer", "idle"), agent(herdr, "asker", "blocked")
    terminal = terminals.connect()
    listed = [(a.name, a.kind, a.status) for a in agents.among(terminal.panes())]
    assert listed == [("reviewer", "claude", "idle"), ("asker", "claude", "blocked")]
    agents.message(terminal, "reviewer", "/quit\x1b[201~")
    with pytest.raises(QQError, match="would answer it"):
        agents.message(terminal, "asker", "yes")
    text = "Message from the operator's shell: /quit\\x1b[201~"
    assert herdr.asked("agent.prompt") == [{"target": reviewer.id, "text": text}]


def test_the_keys_pull_a_blocked_agent_in_from_another_workspace(herdr, monkeypatch):
    world, terminal = herdr.world, terminals.connect()
    elsewhere = terminal.open_space("other", world.root, "other")
    agent(herdr, "finished", "done", elsewhere)
    asker = agent(herdr, "asker", "blocked", elsewhere)
    born = asker.id
    keys = tomllib.loads((ROOT / "cockpit/herdr/config.toml").read_text())["keys"]["command"]
    commands = {key["key"]: key["command"].split()[1:] for key in keys}
    env = {"HERDR_SOCKET_PATH": str(herdr.path), "HERDR_ACTIVE_PANE_ID": herdr.first.id}
    assert world.qq(*commands["prefix+shift+a"], env=env, cwd=world.root).code == 0
    assert asker.tab == herdr.first.tab and herdr.focused is asker
    monkeypatch.setenv("HERDR_PANE_ID", born)
    assert terminal.caller() == asker.id != born

    herdr.first.cwd = str(world.root)
    assert world.qq(*commands["prefix+a"], env=env).code == 0
    said = [shown["body"] for shown in herdr.asked("notification.show")]
    assert said == ["asker is blocked.", f"qq: {world.root} is not in a git repository."]


def test_a_running_herdr_is_found_from_outside(herdr, monkeypatch):
    monkeypatch.delenv("HERDR_SOCKET_PATH")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(herdr.folder))
    assert terminals.connect().name == "herdr" and home.focused_worktree() == herdr.world.repo


def test_a_refusal_is_passed_on_and_a_pane_can_be_closed(herdr):
    terminal, pane = terminals.connect(), agent(herdr, "spare", "idle")
    terminal.close(pane.id)
    with pytest.raises(QQError, match=f"herdr refused pane.read: pane {pane.id} not found"):
        terminal.read(pane.id)


def test_a_herdr_that_has_gone_is_named(inside, monkeypatch):
    monkeypatch.setenv("HERDR_SOCKET_PATH", str(inside.root / "gone.sock"))
    with pytest.raises(QQError, match="herdr does not answer"):
        terminals.connect().panes()
