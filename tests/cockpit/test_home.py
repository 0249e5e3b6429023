# ruff: noqa: F811
import os
import shlex

from qq.cockpit import home, terminals
from qq.cockpit.terminals import agents, processes
from qq.core.git import repository
from qq.models import scripted
from support.tmux import (
    TmuxServer,
    desk,  # noqa: F401
    tmux,  # noqa: F401
)
from support.world import QQ, ROOT, wait_for


def stub_pi(world, monkeypatch=None, script="exec cat"):
    """For tests in which Pi only has to hold a pane."""
    world.env["QQ_PI_BIN"] = str(world.program("stub", script))
    if monkeypatch:
        monkeypatch.setenv("QQ_PI_BIN", world.env["QQ_PI_BIN"])


def test_a_home_has_a_shell_and_a_real_pi_and_is_focused_not_doubled(desk):
    world = desk.world
    world.script(scripted.Reply("Ready when you are."))
    desk.attach()
    opened = world.qq("home", "--json", env=desk.env(), cwd=world.worktree()).result
    pane = opened["started"]
    assert opened["created"] and desk.watched() == pane
    assert desk.show(pane, "session_name") == "shop" and desk.show(pane, "session_windows") == "2"
    wait_for(lambda: [a for a in agents.among(terminals.connect().panes()) if a.presence])
    assert desk.show(pane, "pane_current_path") == str(world.repo)
    desk.type(pane, "Hello")
    desk.wait_for_text(pane, "Ready when you are.")

    desk("rename-session", "-t", "shop", "mine")
    desk("switch-client", "-t", "work")
    assert world.qq("home", env=desk.env()).out == "Focused the home 'mine' in tmux.\n"
    assert desk.watched() == pane and len(desk.panes()) == 3

    desk.press(pane, "C-d")
    wait_for(lambda: pane not in desk.panes())
    again = world.qq("home", "--json", env=desk.env()).result
    assert again["started"] and not again["created"]


def test_two_repositories_of_one_name_get_a_home_each(desk, monkeypatch):
    stub_pi(desk.world, monkeypatch)
    twin = desk.world.new_repo(desk.world.root / "else#where" / "Shop")
    repos = [repository.locate(path)[0] for path in (desk.world.repo, twin, twin)]
    names = [home.open_home(terminals.connect(), repo).name for repo in repos]
    assert names == ["shop", "shop-2", "shop-2"] and len(desk.panes()) == 5


def test_two_at_once_open_one_home(world, tmux):
    stub_pi(world)
    both = [world.start("home", "--json", env=tmux.env()) for _ in range(2)]
    assert sorted(world.finish(one).result["created"] for one in both) == [False, True]
    assert len(tmux.panes()) == 3


def test_from_outside_it_attaches(world, tmux):
    stub_pi(world)
    tmux.attach([*QQ, "home"])
    assert tmux.show(tmux.watched(), "window_name") == "shop"


def test_it_starts_a_server_that_keeps_none_of_the_callers_trace(world, tmux):
    stub_pi(world)
    first = processes.Process.of(tmux.pid)
    tmux("kill-server")
    wait_for(lambda: not first.alive)
    done = world.qq("home", env={"QQ_TRACE_ID": "a" * 32})
    tmux.pid = int(tmux.show("shop:", "pid"))
    assert done.out == "Opened the home 'shop' in tmux, and started Pi in it.\n"
    assert "QQ_TRACE_ID" not in tmux("show-environment", "-g")


def test_a_pi_that_fails_leaves_its_error_to_be_read(desk, monkeypatch):
    stub_pi(desk.world, monkeypatch, "echo broken extension >&2; exit 1")
    pane = home.open_home(terminals.connect(), repository.locate()[0]).started
    desk.wait_for_text(pane, "Pi failed.")
    assert "broken extension" in desk.screen(pane)


def test_no_secret_of_the_callers_reaches_an_argv(inside, monkeypatch):
    for name in ("OPENAI_API_KEY", "QQ_FORGE_TOKEN", "PI_API_KEY"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("PATH", f"{inside.worktree() / 'bin'}:/usr/bin:")
    argv = home.pi_command()
    assert "hush" not in " ".join(argv) and "PATH=/usr/bin" in argv


def test_focused_prints_the_focused_panes_worktree_or_nothing(world, tmux):
    tree = world.worktree()
    (tree / "deep").mkdir()
    for folder, printed in ((tree / "deep", f"{tree}\n"), (world.root, "")):
        tmux("select-window", "-t", tmux.window(cwd=folder))
        done = world.qq("home", "--focused", env=tmux.env())
        assert (done.code, done.out, done.err) == (0, printed, "")


def test_the_keys_jump_to_the_accountable_agent_and_pull_in_one_that_is_done(inside, monkeypatch):
    world = inside
    world.script(scripted.Reply("All done."))
    qq = world.program("qq", f'exec {shlex.join(QQ)} "$@"')
    world.env["PATH"] += f":{qq.parent}"
    server = TmuxServer(world, ROOT / "cockpit/tmux/qq.conf")
    try:
        for name, value in (world.env | server.env()).items():
            monkeypatch.setenv(name, value)
        server("set-option", "-g", "assume-paste-time", "0")  # no one types this fast
        keyboard = server.attach()

        def statuses():
            return [agent.status for agent in agents.among(terminals.connect().panes())]

        os.write(keyboard, b"\x02a")
        wait_for(lambda: statuses() == ["idle"])
        pi = server.watched()
        assert server.show(pi, "session_name") == "shop"
        server("switch-client", "-t", "work")
        os.write(keyboard, b"\x02a")
        wait_for(lambda: server.watched() == pi)

        server("switch-client", "-t", "work")
        os.write(keyboard, b"\x02A")
        wait_for(lambda: "message: No agent needs you." in server("show-messages"))
        server.type(pi, "Work")
        wait_for(lambda: statuses() == ["done"])
        os.write(keyboard, b"\x02A")
        wait_for(lambda: server.watched() == pi and statuses() == ["idle"])
        assert server.show(pi, "window_id") == server.show(server.pane, "window_id")
    finally:
        server.close()
