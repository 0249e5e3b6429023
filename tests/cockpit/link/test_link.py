import json
import subprocess

import pytest

from qq.cockpit.link.prepare import GUIDANCE, Item, prepare
from qq.core.errors import QQError
from qq.core.git import repository
from support.world import ROOT, need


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


def test_a_lone_claude_md_is_not_shadowed(inside):
    inside.commit({"CLAUDE.md": "Prices are in cents.", "backlog/config.yml": "task_prefix: x\n"})
    items = prepare(repository.locate()[0], False).items
    assert [item.action for item in items if item.path == "CLAUDE.md"] == ["kept"]
    assert not (inside.repo / "AGENTS.md").exists()


def test_prettier_is_told_to_pass_over_what_programs_write(inside):
    inside.commit({
        "package.json": package("a", devDependencies={"prettier": "3"}),
        ".prettierignore": "dist\r\nout", "backlog/config.yml": "task_prefix: x\n",
    })  # fmt: skip
    repo = repository.locate()[0]
    assert ".prettierignore" in prepare(repo, False).next_commands[0]
    prepare(repo, False)
    rules = (inside.repo / ".prettierignore").read_bytes().decode().split("\r\n")
    assert [rule for rule in rules if not rule.startswith("#")] == [
        "dist", "out", "/qq.yaml", "/backlog/config.yml", "/backlog/**/*.md", "",
    ]  # fmt: skip


def test_a_program_that_the_proposal_needs_is_named_if_it_is_missing(inside, monkeypatch):
    inside.commit({"go.mod": "module x\n", "backlog/config.yml": "task_prefix: x\n"})
    monkeypatch.setenv("QQ_GIT_BIN", need("git"))
    monkeypatch.setenv("PATH", str(inside.home))
    assert prepare(repository.locate()[0], False).items[0].detail.endswith("on your PATH: go.")
