"""The profile for macOS, read as Seatbelt reads it. Only a Mac can enforce it."""

import json
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from qq.core import programs
from qq.core.errors import QQError
from qq.sandbox import choice, denials, landstrip, seatbelt, visible
from qq.sandbox.base import Policy

RULE = re.compile(r'^\((allow|deny) ([\w* -]+) \((subpath|literal) ("(?:\\.|[^"\\])*")\)\)$', re.M)
XCODE = "Applications/Xcode-26.1 beta.app"
FILES = [
    f"{XCODE}/Contents/Developer/usr/bin/git",
    f"{XCODE}/Contents/SharedFrameworks/DVT",
    "Applications/Other.app/data",
    "Library/Keychains/System.keychain",
    "private/etc/ssl/cert.pem",
    "private/etc/ssh/host_key",
    "private/tmp/other",
    "private/var/folders/zz/T/xcrun_db",
    "private/var/folders/zz/T/run/home/cache",
    "private/var/folders/zz/T/run/tmp/note",
    "Users/op/.ssh/id",
    'Users/op/a "shop"/.git',
    'Users/op/a "shop"/main.py',
]
LINKS = {
    "etc": "private/etc",
    "tmp": "private/tmp",
    "var": "private/var",
    "private/var/select/developer_dir": f"../../../{XCODE}/Contents/Developer",
}


def allows(profile, operation, path):
    """Whether the last rule about the real `path` allows `operation`."""
    real = path.resolve()
    allowed = False
    for action, operations, kind, quoted in RULE.findall(profile):
        named = Path(json.loads(quoted))
        covered = real.is_relative_to(named) if kind == "subpath" else real == named
        names = tuple(name.rstrip("*") for name in operations.split())
        if covered and operation.startswith(names):
            allowed = action == "allow"
    return allowed


@pytest.fixture
def mac(inside, monkeypatch):
    """A Mac's folders below one root, and a writer's policy there, spelled through the links."""
    root = inside.root / "mac"
    for name in FILES:
        inside.write(root / name, "x")
    for name, target in LINKS.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(target)
    for name in ("_SYSTEM", "_SYSTEM_SECRETS", "_DEVELOPER_LINKS"):
        monkeypatch.setattr(visible, name, [f"{root}{path}" for path in getattr(visible, name)])
    tree = root / 'Users/op/a "shop"'
    return root, Policy(
        home=root / "var/folders/zz/T/run/home",
        tmp=root / "var/folders/zz/T/run/tmp",
        read=visible.system(),
        write=[tree],
        hidden=[*visible.private(), root / "Users/op"],
        git_folders={tree: root / "var/folders/zz/T/run/git"},
    )


def test_apples_tools_are_reached_by_every_spelling_and_nothing_private_is(mac):
    root, policy = mac
    profile = seatbelt.profile(policy, [5000])
    assert "\n(allow file-read-metadata)\n" in profile  # or no link could be followed
    expected = {
        "var/select/developer_dir/usr/bin/git": "r",
        f"{XCODE}/Contents/SharedFrameworks/DVT": "r",
        "etc/ssl/cert.pem": "r",
        "private/etc/ssl/cert.pem": "r",
        "var/folders/zz/T/run/tmp/note": "rw",
        "private/var/folders/zz/T/run/home/cache": "rw",
        'Users/op/a "shop"/main.py': "rw",
        'Users/op/a "shop"/.git': "r",
        "etc/ssh/host_key": "",
        "tmp/other": "",
        "var/folders/zz/T/xcrun_db": "",
        "Applications/Other.app/data": "",
        "Library/Keychains/System.keychain": "",
        "Users/op/.ssh/id": "",
    }
    for name, access in expected.items():
        assert allows(profile, "file-read-data", root / name) == ("r" in access), name
        assert allows(profile, "file-write-data", root / name) == ("w" in access), name
    assert not allows(profile, "file-write-unlink", policy.write[0])
    assert allows(profile, "file-write-unlink", policy.write[0] / "main.py")


def test_landstrips_own_resolver_opens_the_same_files(mac, inside):
    root, policy = mac
    written = inside.write(inside.root / "policy.json", landstrip.policy_file(policy, 5000))
    resolve = [programs.require("landstrip"), "policy", "resolve", "--policy", written]
    resolved = json.loads(subprocess.run(resolve, capture_output=True, check=True).stdout)
    profile = seatbelt.profile(policy, [5000])
    for path in (root / name for name in FILES):
        readable = any(map(path.is_relative_to, resolved["readAccess"]["roots"]))
        assert readable == allows(profile, "file-read-data", path), path


def test_the_profile_reads_as_the_policy_does(tmp_path):
    chance = random.Random(19)
    root = tmp_path.resolve()

    def some(count):
        names = ["a", "a b", 'q"\\', "[*]\n"]
        return [root.joinpath(*chance.choices(names, k=chance.randint(1, 4))) for _ in range(count)]

    for _ in range(40):
        policy = Policy(root / "home", root / "tmp", read=some(4), write=some(2), hidden=some(4))
        profile = seatbelt.profile(policy, [5000])
        for path in some(15):
            assert allows(profile, "file-read-data", path) == policy.can_read(path)
            if allows(profile, "file-write-data", path):
                assert any(map(path.is_relative_to, policy.write))
        code = re.sub(r'"(?:\\.|[^"\\])*"|;.*', "", profile)
        assert code.count("(") == code.count(")") and '"' not in code


def test_only_the_proxy_and_granted_ports_are_open(mac):
    _, policy = mac
    profile = seatbelt.profile(policy, [5000, 5432])
    assert re.findall(r'network-(\w+) \(\w+ tcp "localhost:(\S+)"', profile) == [
        ("outbound", "5000"),
        ("outbound", "5432"),
        ("bind", "5432"),
        ("inbound", "5432"),
    ]
    assert "no-sandbox" not in profile


def test_operation_not_permitted_is_a_denial(mac):
    root, policy = mac
    output = f"""
        cat: {root}/tmp/other: Operation not permitted
        Error: EPERM: operation not permitted, open '{root}/Users/op/.ssh/id'
        touch: {root}/var/select/developer_dir/usr/bin/git: Operation not permitted
        Error: listen EPERM: operation not permitted 127.0.0.1:3000
        dial tcp 127.0.0.1:5432: connect: operation not permitted
    """
    found = denials.in_output(output, replace(policy, write=[]), ports=[], search="")
    assert [denial.setting for denial in found] == [
        f"read: [{root}/tmp/other]",
        f"read: [{root}/Users/op/.ssh/id]",
        "ports: [3000]",
        "ports: [5432]",
    ]


@pytest.mark.parametrize("preference", ["auto", "bubblewrap"])
def test_a_mac_is_never_told_of_bubblewrap(inside, monkeypatch, preference):
    def cannot_launch(_):
        raise QQError("it cannot launch: sandbox_apply: Operation not permitted")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(choice, "_prove", cannot_launch)
    with pytest.raises(QQError, match="seatbelt: it cannot launch") as refusal:
        choice.choose(preference)
    monkeypatch.setattr(choice, "_prove", lambda _: None)
    assert "bubblewrap" not in f"{refusal.value} {choice.choose(preference).caveat}"
