# ruff: noqa: F811
import shutil
import subprocess
import sys

import pytest

from qq.cockpit.install import installer, plan
from qq.core import config, paths, pins
from qq.core.errors import QQError
from qq.models import scripted
from support.install import (
    machine,  # noqa: F401
    snapshot,
)
from support.world import ROOT, need

# As herdr 0.8.2 behaves: src/cli/integration.rs, and `install_pi` in src/integration/.
HERDR = """
[ "$1 $3 $#" = "integration pi 3" ] || exit 2
folder=${PI_CODING_AGENT_DIR:-$HOME/.pi/agent}
case $2 in
  install) [ -d "$folder" ] && mkdir -p "$folder/extensions" && echo // > "$folder/extensions/herdr-agent-state.ts" ;;
  uninstall) rm -f "$folder/extensions/herdr-agent-state.ts" ;;
  *) exit 2 ;;
esac
"""


def installed(model=None):
    return {step.path: step for step in installer.apply(plan.everything(model))}


def test_it_asks_first_repeats_without_change_and_is_reversed_exactly(machine):
    shutil.rmtree(machine.pi)
    before = snapshot(machine.home)
    assert "add     ~/.bashrc" in machine.qq("install", "--dry-run").out
    assert machine.qq("install", stdin="").code == 2
    assert snapshot(machine.home) == before

    assert machine.qq("install", stdin="y\n").code == 0
    assert (machine.pi / "skills/qq").resolve() == ROOT / "skills"
    assert (machine.pi / "extensions/qq/index.ts").is_file()
    assert (machine.home / ".config/glow/glow.yml").is_file()
    assert (machine.home / ".bashrc").read_text().count("\n") == 1
    after = snapshot(machine.home)
    assert {step["action"] for step in machine.qq("install", "--json").result["steps"]} == {
        "present"
    }
    assert "remove  ~/.bashrc" in machine.qq("uninstall", "--dry-run").out
    assert machine.qq("uninstall", stdin="n\n").code == 2
    assert snapshot(machine.home) == after

    assert machine.qq("uninstall", "--yes").code == 0
    assert snapshot(machine.home) == before


@pytest.mark.parametrize(
    "content", [b"", b"a=1", b"a=1\n\n", b"\xef\xbb\xbfa=1\r\n", b"# caf\xe9\n"]
)
def test_a_linked_rc_comes_back_byte_for_byte_with_its_mode(machine, monkeypatch, content):
    monkeypatch.setenv("SHELL", "/bin/zsh")
    monkeypatch.setenv("ZDOTDIR", str(machine.home / "z"))
    real = machine.write(machine.home / "z/dotfile", content)
    real.chmod(0o640)
    (machine.home / "z/.zshrc").symlink_to(real)
    before = snapshot(machine.home)
    installed()
    assert real.read_bytes().splitlines()[-1].startswith(b"if [ -r ")
    installer.remove()
    assert snapshot(machine.home) == before


def test_what_the_operator_adds_or_changes_afterwards_stays(machine):
    rc = machine.write(machine.home / ".bashrc", "a=1")
    installed("scripted/model")
    rc.write_text(rc.read_text() + "b=2\n")
    settings = config.operator_file()
    settings.write_text(settings.read_text() + "    hosts: [example.com]\n")
    (glow := machine.home / ".config/glow/glow.yml").unlink()
    glow.write_text("mine")
    assert {s.path for s in installer.removal_plan() if s.action == "keep"} == {
        str(glow),
        str(settings),
    }
    installer.remove()
    assert (rc.read_text(), glow.read_text()) == ("a=1\nb=2\n", "mine")
    assert config.operator_config().role("reviewer").hosts == ["example.com"]


def test_the_operators_own_files_are_never_replaced(machine):
    own = [".pi/agent/skills/qq/SKILL.md", ".pi/agent/skills/x/SKILL.md", ".tmux.conf", ".config/herdr/config.toml", ".config/glow"]  # fmt: skip
    for name in own:
        machine.write(machine.home / name, "mine")
    machine.configure(roles={"reviewer": {"hosts": ["example.com"]}})
    before = snapshot(machine.home)
    steps = installed("scripted/model")
    assert sum(step.action == "keep" for step in steps.values()) == 5
    assert "source-file" in steps[str(machine.home / ".tmux.conf")].detail
    assert before.items() <= snapshot(machine.home).items()
    installer.remove()
    assert snapshot(machine.home) == before


def test_pi_keeps_the_operators_skill_where_qq_has_one_of_that_name(machine):
    for folder, name in ((".pi/agent/skills/zz", "research"), (".agents/skills/idea", "idea")):
        machine.write(machine.home / folder / "SKILL.md", f"---\nname: {name}\ndescription: My {name}.\n---\n")  # fmt: skip
    before = snapshot(machine.pi / "skills")
    installed()
    machine.script(scripted.Reply("Hello."))
    pi = [machine.home / ".local/share/qq/bin/pi", "--offline", "-p", "Hello"]
    subprocess.run(pi, env=machine.env, stdin=subprocess.DEVNULL, check=True)
    [prompt] = machine.model.requests[0].texts("system", "developer")
    assert all(text in prompt for text in ("My research.", "My idea.", "deliver-change"))
    installer.remove()
    assert snapshot(machine.pi / "skills") == before


def test_the_model_is_pinned_changed_and_checked(machine):
    machine.write(config.operator_file(), "# mine\nsandbox: auto")
    installed("scripted/model")
    installed("openai-codex/gpt-5.6-sol:xhigh")
    with pytest.raises(QQError, match="Did you mean 'model'"):
        installed("scripted/modle")
    assert config.operator_config().role("implementer").model == ["openai-codex/gpt-5.6-sol:xhigh"]
    installer.remove()
    assert config.operator_file().read_text() == "# mine\nsandbox: auto"


def test_a_moved_checkout_is_followed(machine, monkeypatch):
    (moved := machine.root / "it's $moved").symlink_to(ROOT)
    installed()
    monkeypatch.setattr(paths, "INSTALL", moved)
    monkeypatch.setattr(plan, "SHELL_FILE", moved / "cockpit/shell/qq.sh")
    assert installed()[str(machine.home / ".bashrc")].action == "update"
    assert (machine.pi / "skills/qq").readlink() == moved / "skills"
    assert (machine.home / ".bashrc").read_text().count("\n") == 1
    shown = subprocess.check_output(["bash", "-c", ". ~/.bashrc; type -P qq"], text=True)
    assert shown == f"{moved}/bin/qq\n"


def test_an_unknown_shell_is_told_what_to_do(machine, monkeypatch):
    monkeypatch.setenv("SHELL", "/usr/bin/fish")
    assert "put on its PATH" in installed()[str(machine.home / ".bashrc")].detail
    assert not (machine.home / ".bashrc").exists()


@pytest.mark.parametrize("theirs", [False, True])
def test_herdrs_integration_is_removed_only_if_qq_added_it(machine, monkeypatch, theirs):
    monkeypatch.setenv("QQ_HERDR_BIN", str(machine.program("herdr", HERDR)))
    extension = machine.pi / "extensions/herdr-agent-state.ts"
    if theirs:
        machine.write(extension, "mine")
    installed()
    assert extension.read_text() == ("mine" if theirs else "//\n")
    installer.remove()
    assert extension.exists() == theirs


def test_an_install_that_failed_halfway_is_still_reversed(machine, monkeypatch):
    monkeypatch.setenv("QQ_HERDR_BIN", str(machine.program("herdr", "echo broken >&2; exit 1")))
    before = snapshot(machine.home)
    with pytest.raises(QQError, match="broken"):
        installed()
    installer.remove()
    assert snapshot(machine.home) == before


def test_pins_that_it_installed_go_too(machine, monkeypatch):
    pins.folder("landstrip").unlink()
    before = snapshot(machine.home)
    monkeypatch.setattr(pins, "_npm_install", lambda _name, into: (into / "program").touch())
    installed()
    assert pins.verify("landstrip").installed
    installer.remove()
    assert snapshot(machine.home) == before


def test_pi_and_backlog_start_by_name_without_node(machine):
    installed()
    (bare := machine.root / "bare").mkdir()
    script = ". ~/.bashrc; ! type node 2>/dev/null && pi --version && backlog --version"
    shown = subprocess.check_output(
        [need("bash"), "-c", script], env=machine.env | {"PATH": str(bare)}
    )
    assert shown.decode().split() == [pins.version("pi"), pins.version("backlog")]


def test_the_example_config_names_real_models(machine):
    from qq.models import pi_models

    examples = ROOT / "cockpit/examples"
    machine.write(config.operator_file(), (examples / "config.yaml").read_text())
    assert pi_models.choose(*config.operator_config().role("reviewer").model).thinking == "xhigh"
    shutil.copy(examples / "pi-settings.json", machine.pi / "settings.json")
    assert pi_models.choose(None).reference == "kimi-coding/k3"


def test_the_plan_says_when_a_login_shell_would_miss_the_line(inside):
    assert f"to {inside.home}/.bash_profile" in plan.shell().title
    inside.write(inside.home / ".profile", ". ~/.bashrc")
    assert "login" not in plan.shell().title.rpartition("qq.sh")[2]
    inside.write(inside.home / ".bash_login", "")
    assert f"to {inside.home}/.bash_login" in plan.shell().title


def test_a_launcher_that_the_first_release_wrote_still_runs_and_needs_no_update(machine):
    script = f'#!/bin/sh\nexec {sys.executable} -I -m qq.cockpit.install_launcher backlog "$@"\n'
    path = machine.write(machine.home / ".local/share/qq/bin/backlog", script)
    path.chmod(0o700)
    version = subprocess.check_output([path, "--version"], env=machine.env, text=True)
    assert version.strip() == pins.version("backlog")
    assert installed()[str(path)].action == "present"
