"""What a reused install or a remembered result rests on, besides its commit."""

from types import SimpleNamespace

import pytest

from qq.core.config import Grants
from qq.core.git import repository
from qq.verify import surroundings


def context_with(grants):
    sandbox = SimpleNamespace(name="any")
    return SimpleNamespace(repo=repository.locate()[0], sandbox=sandbox, grants=grants, secrets=[])


def test_all_that_a_command_sees_in_a_granted_folder_counts(inside):
    deep = inside.root / "data/a/b/c/d/fixture"
    inside.write(deep, "1")
    deep.with_name("loop").symlink_to("..")
    context = context_with(Grants(read=[str(inside.root)]))
    before = surroundings.digest(context)
    inside.commit({"in-the-hidden-checkout": ""})
    assert surroundings.digest(context) == before
    inside.write(deep, "22")
    assert surroundings.digest(context) != before


@pytest.mark.parametrize(
    "installed",
    ["lib/python3.12/site-packages/six-1.0.dist-info/RECORD", "lib/node_modules/pnpm/package.json"],
)
def test_a_package_installed_in_a_toolchain_counts(inside, monkeypatch, installed):
    tools = inside.root / "tools"
    file = tools / installed
    (tools / "bin").mkdir(parents=True)
    (file.parent if "node_modules" in installed else file.parent.parent).mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{tools}/bin:{inside.env['PATH']}")
    context = context_with(Grants())
    before = surroundings.digest(context)
    assert surroundings.digest(context) == before
    file.parent.mkdir(exist_ok=True)
    file.touch()
    assert surroundings.digest(context) != before


def test_a_granted_variable_counts_though_it_is_too_short_to_be_masked(inside, monkeypatch):
    context = context_with(Grants(env=["MODE"]))
    monkeypatch.setenv("MODE", "a")
    before = surroundings.digest(context)
    monkeypatch.setenv("MODE", "b")
    assert surroundings.digest(context) != before
