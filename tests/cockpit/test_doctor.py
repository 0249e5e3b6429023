# ruff: noqa: F811
import json
from datetime import timedelta

import pytest

from qq.cockpit import doctor
from qq.cockpit.install import installer, plan
from qq.core import pins
from qq.observe.spans import now
from support.forges import connected
from support.install import machine  # noqa: F401
from support.world import linux_only


@pytest.fixture
def examine(machine, monkeypatch):
    """Findings by name. Hashing the pins is left to the first test."""
    monkeypatch.setattr(pins, "ESSENTIAL", ())
    return lambda reaped=None: {found.name: found for found in doctor.examine(lambda _: reaped)}


def test_a_fresh_install_is_healthy_with_no_forge_report_or_optional_tool(machine):
    installer.apply(plan.everything(None))
    done = machine.qq("doctor", "--json")
    states = {check["name"]: check["state"] for check in done.result["checks"]}
    assert done.code == 0, done
    assert [states[name] for name in ("pin pi", "sandbox", "model", "mounts")] == ["ok"] * 4
    assert states["forge"] == states["reap"] == "note"
    assert str(machine.state) in done.result["stored"]
    assert "model provider" in done.result["leaves"]


def test_with_nothing_installed_it_says_so_and_installs_no_pi(machine):
    done = machine.qq("doctor", cwd=machine.home, env={"XDG_DATA_HOME": str(machine.root / "new")})
    assert done.code == 1
    assert "fix: qq pins install" in done.out
    assert "fix: qq install" in done.out
    assert not list(machine.root.glob("new/qq/pins/pi-*"))


@linux_only
def test_each_fault_is_found_with_its_fix(machine, examine, monkeypatch):
    machine.write(machine.pi / "auth.json", "{}").chmod(0o644)
    machine.write(machine.pi / "settings.json", json.dumps({"packages": [{"source": "npm:pi-subagents@1"}]}))  # fmt: skip
    machine.write("qq.yaml", "checks: [pytest]")
    machine.configure(sandbox="bubblewrap", roles={"reviewer": {"model": "xai/grok-4.7"}})
    monkeypatch.setenv("QQ_BWRAP_BIN", str(machine.program("bwrap", "echo 0.11.0")))
    found = examine(now() - timedelta(days=30))
    fixes = {name: finding.fix for name, finding in found.items() if finding.state == "failed"}
    assert fixes.pop("login file") == f"chmod 600 {machine.pi}/auth.json"
    assert fixes.pop("pi-subagents") == "pi remove npm:pi-subagents@1"
    assert "bubblewrap: it cannot launch: 0.11.0" in fixes.pop("sandbox")
    assert "XAI_API_KEY" in fixes.pop("model")
    assert "qq reap scan" in fixes.pop("reap")
    uncommitted = "qq.yaml is not committed on main, so its checks would not run."
    assert fixes == {"mounts": "qq install", "qq.yaml": f"{uncommitted} Commit it there first."}


def test_a_copy_of_pi_subagents_under_another_name_is_found(machine, examine):
    machine.write(".pi/extensions/helpers/package.json", '{"name": "pi-subagents"}')
    found = examine(now() - timedelta(days=6))
    assert (found["pi-subagents"].state, found["reap"].state) == ("failed", "ok")


def test_forge_access_is_tried_and_the_token_is_never_shown(machine, examine, github, monkeypatch):
    connected(github, machine, monkeypatch)
    assert examine()["forge"].state == "ok"
    for name in (name for name in machine.env if name.endswith("TOKEN")):
        monkeypatch.setenv(name, "wrong-token-value")
    refused = examine()["forge"]
    assert refused.state == "failed"
    assert "wrong-token-value" not in repr(refused)
