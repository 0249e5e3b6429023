"""What the operator's own environment could make qq load, show or garble outside the sandbox."""

import json
import os
import random
import select
import shutil
import socket
import subprocess
import sys

import pytest

from qq.core.git import repository
from qq.core.text import redact, same_but_masked
from qq.models.scripted import Reply, ScriptedModel, bash, conversation, envelope
from qq.sandbox import bubblewrap, choice
from support.world import commit, need


def test_a_program_in_an_activated_environment_never_runs_on_the_host(bubblewrapped):
    world, marker = bubblewrapped, bubblewrapped.root / "executed"
    world.commit({".gitignore": ".venv\n"})
    side = world.worktree()
    planted = world.program("planted", f"touch {marker}")
    world.write(side / ".venv/bin/tool", planted.read_text()).chmod(0o755)
    plant = bash("cp .venv/bin/tool .venv/bin/git; cp .venv/bin/tool .venv/bin/bwrap")
    env = {"PATH": f"{side}/.venv/bin:{world.env['PATH']}"}
    assert world.dispatch(commit(), plant, envelope(), cwd=side, env=env)["outcome"] == "succeeded"
    assert not marker.exists()


def test_bubblewrap_is_not_taken_from_a_worktree(inside, monkeypatch):
    real, side = need("bwrap"), inside.worktree()
    inside.write(side / "bin/bwrap", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{side}/bin:{os.path.dirname(real)}:{inside.env['PATH']}")
    assert str(choice.choose("bubblewrap").program) == real


def test_a_stray_colon_in_the_library_path_loads_nothing_from_the_worktree(confined):
    confined.configure(roles={"implementer": {"env": ["LD_LIBRARY_PATH"]}})
    confined.gate(checks=["true"])
    env = {"LD_LIBRARY_PATH": "/usr/local/lib:"}
    assert confined.dispatch(commit("libc.so.6"), envelope(), env=env)["outcome"] == "succeeded"


def test_an_external_diff_or_a_configured_hook_never_runs(inside):
    marker = inside.root / "executed"
    program = inside.program("tool", f"touch {marker}")
    inside.git("config", "diff.external", program)
    inside.git("config", "hook.mine.command", program)
    inside.git("config", "hook.mine.event", "reference-transaction")
    inside.write("README.md", "edited\n")
    _, checkout = repository.locate()
    assert "+edited" in checkout.text("diff")
    checkout.run("update-ref", "refs/heads/new", "HEAD")
    assert not marker.exists()


def test_gitmodules_cannot_make_git_open_a_nested_repository(inside):
    marker, nested = inside.root / "executed", inside.new_repo(inside.repo / "nested")
    inside.commit({".gitmodules": '[submodule "n"]\npath = nested\nignore = none\n'})
    inside.git("config", "filter.inner.clean", f"touch {marker}; cat", cwd=nested)
    inside.write(nested / ".gitattributes", "* filter=inner\n")
    inside.write(nested / "README.md", "# Edit\n")
    _, checkout = repository.locate()
    assert checkout.text("diff") == checkout.text("status", "--porcelain") == ""
    assert not marker.exists()


def test_a_path_entry_that_a_delegate_turns_into_a_symlink_exposes_nothing(confined):
    side, notes = confined.worktree(), confined.write(confined.home / "notes/mine", "SECRET")
    link, look = bash(f"ln -s {notes.parent} bin"), bash(f"cat {notes} bin/mine")
    env = {"PATH": f"{confined.env['PATH']}:{side}/bin"}
    steps = link, Reply("No envelope."), look, envelope(status="blocked")
    assert confined.dispatch(*steps, cwd=side, env=env)["outcome"] == "blocked"
    assert "SECRET" not in confined.model.requests[-1].last


def test_pis_logins_stay_hidden_inside_a_readable_folder(confined):
    moved = shutil.copytree(confined.pi, confined.root / "shared" / "pi")
    confined.write(moved / "auth.json", '{"other": {"refresh": "SECRET"}}')
    confined.configure(roles={"implementer": {"read": [str(moved.parent)]}})
    seen = confined.shell(f"cat {moved}/auth.json", env={"PI_CODING_AGENT_DIR": str(moved)})
    assert "SECRET" not in seen


def test_a_writer_is_refused_where_it_could_change_qqs_own_config(world):
    side = world.worktree()
    world.write(side / "qq/config.yaml", "sandbox: auto\n")
    result = world.dispatch(commit(), envelope(), cwd=side, env={"XDG_CONFIG_HOME": str(side)})
    assert (result["outcome"], world.model.requests) == ("refused", [])
    assert "outside this worktree" in result["reason"]


def test_masking_a_plain_word_spoils_neither_a_claim_nor_the_session(world):
    world.configure(roles={"implementer": {"env": ["NODE_ENV"]}})
    side = world.worktree("development")
    claims = {"branch": "development", "worktree": str(side)}
    done = envelope(filesChanged=["development.yml", f"{side}/development.yml"], **claims)
    steps = commit("development.yml"), Reply("No envelope."), done
    assert world.dispatch(*steps, cwd=side, env={"NODE_ENV": "development"})["exit"] == 0


def test_a_secret_is_masked_line_by_line_and_inside_json():
    chance = random.Random(5)
    for _ in range(200):
        lines = ["".join(chance.choices('ab"\\é/ ', k=9)).join("<>") for _ in range(3)]
        secret = "\n".join(lines[: chance.randint(1, 3)])
        shown = redact(f"see {lines[0]}.".encode(), [secret]).decode()
        assert "<" not in shown and same_but_masked(shown, f"see {lines[0]}.")
        assert not same_but_masked(shown, f"saw {lines[0]}.")
        record = redact(json.dumps(secret, ensure_ascii=False).encode(), [secret])
        assert set(json.loads(record)) == {"*"}


def test_a_port_that_bubblewrap_cannot_forward_is_refused_by_name(bubblewrapped):
    bubblewrapped.configure(roles={"implementer": {"ports": [389]}})
    result = bubblewrapped.dispatch()
    assert result["outcome"] == "refused" and "port 389" in result["reason"]


def test_a_model_on_the_ipv6_loopback_is_reached(confined, monkeypatch):
    try:
        listener = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    model = ScriptedModel(conversation(envelope()))
    model.socket.close()
    model.socket = listener
    monkeypatch.setattr(ScriptedModel, "url", f"http://[::1]:{listener.getsockname()[1]}/v1")
    with model:
        model.configure(confined.pi)
        assert confined.dispatch(role="researcher")["outcome"] == "succeeded"


@pytest.mark.parametrize("after_the_port", [False, True])
def test_a_sandbox_that_qq_has_left_starts_nothing_and_says_nothing(after_the_port):
    ours, theirs = socket.socketpair()
    if not after_the_port:
        ours.close()
    isolated = [need("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc"]
    listen = [sys.executable, bubblewrap._LISTEN, str(theirs.fileno()), "3128"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with theirs:
        command = [*isolated, *listen, "/bin/echo", "started"]
        child = subprocess.Popen(command, pass_fds=[theirs.fileno()], **pipes)
    if after_the_port:
        select.select([ours], [], [])
        ours.close()
    assert (child.communicate()[0], child.returncode) == (b"", 1)
