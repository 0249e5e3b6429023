import json
import subprocess

import pytest

from qq.cockpit.link import gate
from qq.cockpit.link.prepare import GUIDANCE, Item, prepare
from qq.core import config
from qq.core.config import Gate, Package
from qq.core.errors import QQError
from qq.core.git import repository
from support.world import ROOT, need


def proposed(world, files):
    """As qq reads it back from the default branch."""
    world.commit(files)
    repo, checkout = repository.locate()
    world.commit({"qq.yaml": gate.render(gate.propose(checkout))})
    return config.gate(repo)


def package(name, **more):
    return json.dumps({"name": name, "version": "1.0.0", **more})


def test_the_printed_commands_leave_a_clean_repository_that_passes_its_checks(bubblewrapped):
    world = bubblewrapped
    need("npm")
    world.commit({
        "package.json": package("root", workspaces=["packages/*"], scripts={"test": "npm test -ws"}),
        "packages/it's a lib/package.json": package("lib", main="out.js", scripts={"build": "echo 'exports.n=1' > out.js"}),
        "packages/web/package.json": package("web", dependencies={"lib": "*"}, scripts={"test": "node -e 'require(`lib`)'"}),
    })  # fmt: skip
    world.write("unrelated", "staged")
    world.git("add", "unrelated")
    done = world.qq("link", "--actions", "--json", cwd=world.repo / "packages")
    *commands, last = done.result["next"]
    subprocess.run(["sh", "-ec", "\n".join(commands)], env=world.env, check=True, cwd=world.home)
    assert world.git("status", "--porcelain") == "A  unrelated"
    assert (world.repo / "AGENTS.md").resolve() == ROOT / "AGENTS.md"
    assert "AGENTS.md" not in world.git("ls-files")
    assert {"backlog/config.yml", ".github/workflows/qq.yml"} <= set(world.git("ls-files").split())
    assert world.qq(*last.split()[1:]).code == 0
    again = world.qq("link", "--actions", "--json").result
    assert ({file["action"] for file in again["files"]}, again["next"]) == ({"present"}, [last])


def test_existing_files_are_kept_with_advice(inside):
    inside.commit({"AGENTS.md": "mine", "qq.yaml": "checks: [mine]", "backlog/config.yml": "task_prefix: x\n"})  # fmt: skip
    assert "To combine it" in inside.qq("link").out
    assert inside.git("status", "--porcelain", "--ignored") == ""


def test_a_copy_of_its_own_guidance_needs_no_combining(inside):
    inside.commit({"AGENTS.md": GUIDANCE.read_text()})
    assert Item("present", "AGENTS.md") in prepare(repository.locate()[0], False).items


def test_its_own_dangling_link_is_mended(inside):
    repo = repository.locate()[0]
    prepare(repo, False)
    (inside.repo / "AGENTS.md").unlink()
    (inside.repo / "AGENTS.md").symlink_to("/where/qq/was/AGENTS.md")
    prepare(repo, False)
    assert (inside.repo / "AGENTS.md").is_file()


def test_an_unreadable_manifest_is_named_and_nothing_is_made(inside):
    inside.commit({"api/package.json": "{"})
    with pytest.raises(QQError, match=r"api/package\.json"):
        prepare(repository.locate()[0], False)
    assert inside.git("status", "--porcelain", "--ignored") == ""


def test_no_test_command_is_invented(inside):
    placeholder = {"test": 'echo "Error: no test specified" && exit 1'}
    files = {"package.json": package("a", scripts=placeholder), "requirements.txt": "", "examples/x/go.mod": "module x"}  # fmt: skip
    assert proposed(inside, files) == Gate()
    assert proposed(inside, {"Makefile": "test: all\n"}) == Gate(checks=["make test"])


def test_a_uv_workspace(inside):
    gate = proposed(inside, {
        "pyproject.toml": '\ufeff[tool.uv.workspace]\r\nmembers = ["libs/*"]\r\n[dependency-groups]\r\ndev = ["pytest>=8"]\r\n',
        "uv.lock": "",
        "libs/a/pyproject.toml": '[project]\nname = "Lib_A"',
        "libs/b/pyproject.toml": '[project]\nname = "b"\ndependencies = ["lib-a>=1"]',
        "libs/b/tests/test_b.py": "",
    })  # fmt: skip
    assert gate.setup == ["uv sync --frozen --all-packages --inexact"]
    tests = ["uv run --no-sync python -m pytest -q"]
    assert gate.packages == {"a": Package("libs/a"), "b": Package("libs/b", tests, ["a"])}


def test_pip_installs_a_sibling_from_the_checkout_and_not_from_an_index(inside):
    gate = proposed(inside, {
        "a/pyproject.toml": '[project]\nname = "a"',
        "b/pyproject.toml": '[build-system]\n[project]\nname = "b"\ndependencies = ["a"]\noptional-dependencies.test = []',
        "b/requirements-dev.txt": "", "b/test_b.py": "",
    })  # fmt: skip
    assert gate.setup[1].endswith("pytest -e ./../a -e '.[test]' -r requirements-dev.txt")


def test_pnpm_cargo_and_go_side_by_side(inside):
    gate = proposed(inside, {
        "package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages: ['js/**']",
        "js/core/package.json": package("@x/core", scripts={"test": "vitest"}),
        "Cargo.toml": '[workspace]\nmembers = ["rs/*"]',
        "rs/core/Cargo.toml": '[package]\nname = "core"',
        "rs/cli/Cargo.toml": '[package]\nname = "cli"\n[dependencies]\nc = {package = "core", path = "../core"}',
        "one/go.mod": "module x/one\n", "two/go.mod": "module x/two\nrequire (\n\tx/one v0.0.0\n)\n",
    })  # fmt: skip
    assert gate.setup[:2] == ["pnpm install --frozen-lockfile", "cargo fetch"]
    assert gate.packages["js/core"].checks == ["CI=true pnpm run test"]
    assert gate.packages["cli"] == Package("rs/cli", ["cargo test"], ["rs/core"])
    assert gate.packages["two"] == Package("two", ["go test ./..."], ["one"])


def test_only_packages_that_lead_to_a_check_are_listed(inside):
    gate = proposed(inside, {
        "package.json": package("root", workspaces=["*"], scripts={"test": "vitest"}),
        "a/package.json": package("a"),
        "b/package.json": package("b", dependencies={"a": "*"}),
        "c/package.json": package("c", dependencies={"b": "*"}, scripts={"test": "vitest"}),
        "d/package.json": package("d"),
        "e/package.json": package("e", dependencies={"d": "*"}),
    })  # fmt: skip
    assert list(gate.packages) == ["a", "b", "c"]
