"""Where bubblewrap cannot run, the operator learns the real cause and the remedy, once."""

import re
import subprocess

import pytest

from qq.sandbox import choice, obstacles
from support.world import linux_only

pytestmark = linux_only
BLOCKED = "bwrap: setting up uid map: Permission denied"  # as on Ubuntu 24.04


@pytest.fixture
def blocked(inside, monkeypatch):
    """A machine whose bubblewrap is refused its namespaces, with kernel settings of its own."""
    bwrap = inside.program("bwrap", f"echo '{BLOCKED}' >&2; exit 1")
    inside.env["QQ_BWRAP_BIN"] = str(bwrap)
    monkeypatch.setenv("QQ_BWRAP_BIN", str(bwrap))
    monkeypatch.setattr(obstacles, "KERNEL_SETTINGS", inside.root / "sys")
    return inside


def test_apparmor_is_named_with_a_command_that_loads_a_profile(blocked):
    blocked.write(blocked.root / "sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")
    caveat = choice.choose().caveat
    assert "AppArmor denies" in caveat and BLOCKED in caveat and "Install" not in caveat
    (command,) = re.findall("`(.*)`", caveat)
    sudo = 'sudo() { echo "$*"; [ "$1" != tee ] || cat; }'
    printed = subprocess.run(["sh", "-c", f"{sudo}; {command}"], capture_output=True, text=True)
    assert printed.stdout.splitlines() == [
        "tee /etc/apparmor.d/qq-bwrap",
        f'abi <abi/4.0>, profile qq-bwrap "{blocked.env["QQ_BWRAP_BIN"]}" flags=(unconfined) {{ userns, }}',
        "apparmor_parser -r /etc/apparmor.d/qq-bwrap",
    ]


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ("kernel/unprivileged_userns_clone", "sysctl -w kernel.unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", "sysctl -w user.max_user_namespaces="),
        ("kernel/apparmor_restrict_unprivileged_userns", "most containers forbid"),
    ],
)
def test_each_other_cause_has_its_own_remedy(blocked, setting, remedy):
    blocked.write(blocked.root / "sys" / setting, "0\n")
    obstacle = obstacles.to_bubblewrap(BLOCKED)
    assert remedy in obstacle.remedy and BLOCKED in obstacle.cause


def test_a_missing_bubblewrap_on_ubuntu_gets_both_steps(blocked, monkeypatch):
    blocked.write(blocked.root / "sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")
    monkeypatch.setattr(obstacles.programs, "find", lambda _: None)
    remedy = obstacles.to_bubblewrap("bwrap is not installed").remedy
    assert "apt install bubblewrap" in remedy and '"/usr/bin/bwrap"' in remedy


def test_the_cause_is_said_on_first_use_and_after_that_by_doctor(blocked):
    blocked.gate(checks=["true"])
    assert blocked.qq("check").err.count(BLOCKED) == 1
    assert "Landstrip" not in blocked.qq("check").err
    assert BLOCKED in blocked.qq("doctor").out
