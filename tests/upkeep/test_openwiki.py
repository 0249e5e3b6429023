import os
import shlex
import signal
import subprocess

import pytest

from qq.models.scripted import envelope
from support.world import KEY, ROOT, kill, sleeper, survivors, wait_for

WORKFLOW = ".github/workflows/openwiki-update.yml"


@pytest.fixture
def linked(world):
    """A repository whose AGENTS.md is a link to a shared file."""
    stand_in = (ROOT / "tests/fakes/openwiki.py").read_text()
    program = world.program("openwiki", f'exec python3 -I -c {shlex.quote(stand_in)} "$@"')
    world.env["QQ_OPENWIKI_BIN"] = str(program)
    world.shared = world.write(world.root / "shared.md", "Shared guidance\n")
    os.utime(world.shared, (1, 1))
    (world.repo / "AGENTS.md").symlink_to(world.shared)
    world.commit({".gitignore": ".env\n"})
    return world


def assert_untouched(world):
    assert world.git("status", "--short", "--", ":!openwiki") == ""
    assert (world.repo / "AGENTS.md").readlink() == world.shared
    assert world.shared.stat().st_mtime == 1


def start_and_hang(world):
    command = sleeper()
    running = world.start("openwiki", "--init", env={"OPENWIKI_THEN": command})
    wait_for(lambda: survivors(command))
    return running, command


@pytest.mark.parametrize(("then", "code"), [("true", 0), ("exit 3", 1)])
def test_only_the_wiki_is_left_after_success_or_failure(linked, then, code):
    done = linked.qq("openwiki", "--init", "--json", env={"OPENWIKI_THEN": f"echo chatter; {then}"})
    assert done.code == code and "chatter" in done.err
    assert (done.result["changed"], done.result["other_changes"]) == (
        ["openwiki/quickstart.md"],
        [],
    )
    assert_untouched(linked)
    assert not (linked.repo / ".github").exists()


def test_the_users_own_workflow_and_uncommitted_guidance_are_as_before(linked):
    linked.commit({WORKFLOW: "mine"})
    claude = linked.write("CLAUDE.md", "\ufeffMine\r\n\r\n")
    claude.chmod(0o750)
    assert linked.qq("openwiki", "--init", env={"OPENWIKI_OLD": "1"}).code == 0
    assert (claude.read_bytes(), claude.stat().st_mode & 0o777) == (
        "\ufeffMine\r\n\r\n".encode(),
        0o750,
    )
    assert (linked.repo / WORKFLOW).read_text() == "mine"


def test_a_dangling_link_gets_no_target(linked):
    (linked.repo / "CLAUDE.md").symlink_to("missing.md")
    assert linked.qq("openwiki", "--init").code == 0
    assert (linked.repo / "CLAUDE.md").is_symlink() and not (linked.repo / "missing.md").exists()


def test_other_changes_are_reported_and_left(linked):
    linked.write("README.md", "dirty already")
    done = linked.qq(
        "openwiki", "--init", "--json", env={"OPENWIKI_THEN": "echo x >> README.md; touch .env"}
    )
    assert done.result["other_changes"] == [".env", "README.md"]


def test_it_leaves_no_ignored_hook_for_the_operator_to_run(linked):
    linked.commit({".gitignore": ".envrc\n.husky/_\n"})
    plant = "mkdir -p .husky/_; echo boom > .husky/_/pre-commit; echo boom > .envrc"
    assert linked.qq("openwiki", "--init", env={"OPENWIKI_THEN": plant}).code == 0
    assert not (linked.repo / ".envrc").exists()
    assert not (linked.repo / ".husky/_/pre-commit").exists()
    assert len(list(linked.repo.glob(".git/qq-set-aside/*"))) == 2


def test_a_second_writer_is_refused_and_ctrl_c_restores(linked):
    other = linked.worktree()
    running, command = start_and_hang(linked)
    second = linked.qq("openwiki", "--init", cwd=other)
    assert second.code == 2 and "already running" in second.err
    running.send_signal(signal.SIGINT)
    assert linked.finish(running).code == 130
    wait_for(lambda: not survivors(command))
    assert_untouched(linked)


def test_after_a_crash_openwiki_is_gone_and_the_next_run_restores_losing_no_edit(linked):
    running, command = start_and_hang(linked)
    kill(running)
    assert not survivors(command)
    linked.write("CLAUDE.md", "Written after the crash")
    done = linked.qq("openwiki", "--init")
    assert done.code == 2 and "openwiki/ exists" in done.err
    assert_untouched(linked)
    (copy,) = linked.state.glob("repos/*/openwiki/*CLAUDE.md")
    assert copy.read_text() == "Written after the crash" and str(copy) in done.err


def test_recovery_leaves_guidance_that_was_committed_after_the_crash(linked):
    running, command = start_and_hang(linked)
    kill(running)
    assert not survivors(command)
    linked.write("CLAUDE.md", "Newer")
    linked.git("add", "CLAUDE.md")
    linked.git("commit", "-qm", "Add guidance")
    linked.qq("openwiki", "--init")
    assert_untouched(linked)


@pytest.mark.parametrize("state", ["no branch", "behind", "diverged"])
def test_the_commands_in_a_refusal_fix_it(linked, state):
    origin = linked.root / "origin"
    linked.git("clone", "-q", ".", origin)
    linked.git("remote", "add", "origin", origin)
    if state != "no branch":
        linked.git("switch", "-qc", "openwiki/update")
    own = linked.commit({"own": "1"}) if state == "diverged" else "main"
    newest = linked.commit({"upstream": "1"}, cwd=origin)
    linked.write("draft", "x")
    refused = linked.qq("openwiki", "--update")
    assert refused.code == 2 and not (linked.repo / "openwiki").exists()
    commands = refused.err.partition("Run:\n")[2]
    subprocess.run(["sh", "-ec", commands], cwd=linked.repo, env=linked.env, check=True)
    assert linked.qq("openwiki", "--update").code == 0
    assert linked.git("rev-parse", "HEAD") == newest and linked.git("branch", "--contains", own)
    assert_untouched(linked)


def test_update_refuses_when_the_fetch_fails(linked):
    linked.git("switch", "-qc", "openwiki/update")
    linked.git("remote", "add", "origin", linked.root / "missing")
    done = linked.qq("openwiki", "--update")
    assert done.code == 2 and "git fetch origin main" in done.err


def test_it_gets_its_own_key_and_nothing_else_of_the_operators(confined, linked):
    dotenv = linked.write(".env", "STRIPE=from-dotenv")
    linked.write(linked.home / ".ssh/id", "from-home")
    login = linked.write(linked.home / ".openwiki/.env", "OPENWIKI_PROVIDER=openai\n")
    then = f"""
        cat .env {linked.home}/.ssh/id > openwiki/seen.md; env | tee -a openwiki/seen.md
        echo REFRESHED=1 >> ~/.openwiki/.env; echo x > .git/commondir.new
        git add openwiki && git commit -qm Wiki; git log --format='read %s'; exit 1
    """
    env = {"OPENWIKI_THEN": then, "OPENAI_API_KEY": KEY, "AWS_SECRET_ACCESS_KEY": "from-variable"}
    done = linked.qq("openwiki", "--init", "--json", env=env)
    seen = (linked.repo / "openwiki/seen.md").read_text()
    assert KEY in seen and "from-" not in seen and "REFRESHED" in login.read_text()
    assert KEY not in done.err
    assert "read Change" in done.err and f"read: [{dotenv}]" in done.err, done.err
    assert done.result["other_changes"] == [] and not (linked.repo / ".git/commondir.new").exists()


def test_ctrl_c_lets_it_roll_back(confined, linked):
    command = sleeper()
    then = f"trap 'rm -r openwiki; exit 1' INT; {command}"
    running = linked.start("openwiki", "--init", env={"OPENWIKI_THEN": then})
    wait_for(lambda: (linked.repo / "openwiki/quickstart.md").exists() and survivors(command))
    running.send_signal(signal.SIGINT)
    assert linked.finish(running).code == 130 and not (linked.repo / "openwiki").exists()


def test_a_page_that_holds_its_key_is_neither_reviewed_nor_offered(linked):
    linked.commit({"openwiki/quickstart.md": "Written by --update\n"})
    env = {"OPENWIKI_THEN": "echo $OPENAI_API_KEY > openwiki/a.md", "OPENAI_API_KEY": KEY}
    result = linked.qq("openwiki", "--publish", "--json", env=env).result
    assert result["outcome"] == "blocked" and "`openwiki/a.md` holds a" in result["reason"]
    assert not linked.model.requests


@pytest.mark.parametrize(
    "then",
    [
        "rm CLAUDE.md && mkdir CLAUDE.md && echo left > CLAUDE.md/part",
        "rm AGENTS.md && mkdir AGENTS.md && echo left > AGENTS.md/part",
        "rm -r .github && echo left > .github",
        "rm -r .github/workflows && echo left > .github/workflows",
    ],
)
def test_whatever_stands_in_a_guarded_files_place_is_moved_aside(linked, then):
    linked.commit({WORKFLOW: "mine", "CLAUDE.md": "Mine"})
    done = linked.qq("openwiki", "--init", env={"OPENWIKI_THEN": then})
    assert done.code == 0, done
    assert_untouched(linked)
    (aside,) = linked.state.glob("repos/*/openwiki/*")
    assert (aside / "part" if aside.is_dir() else aside).read_text() == "left\n"
    assert str(aside) in done.err


def test_the_whole_round_opens_updates_or_leaves_alone_a_pull_request(linked, gitea):
    linked.commit({"openwiki/quickstart.md": "Written by --update\n"})
    hosted = gitea.host(linked)

    def publish(then):
        return linked.qq("openwiki", "--publish", "--json", env={"OPENWIKI_THEN": then}).result

    def offered():
        linked.git("fetch", "-q")
        return linked.git("diff", "--name-only", "origin/main...origin/openwiki/update").split()

    assert publish("date > openwiki/.last-update.json")["reason"] == "No page has changed."
    assert not (hosted.pulls() or linked.model.requests)
    first = publish("echo one > openwiki/a.md; echo stray > notes.txt")
    assert (first["outcome"], offered()) == ("succeeded", ["openwiki/a.md"]), first
    assert "+one" in linked.model.requests[0].last

    elsewhere = hosted.clone(linked.root / "elsewhere")
    linked.commit({"code.py": "x"}, cwd=elsewhere)
    linked.git("push", "-q", cwd=elsewhere)
    linked.git("checkout", "-q", "openwiki/update", cwd=elsewhere)
    linked.commit({"openwiki/a.md": "Corrected\n"}, cwd=elsewhere)
    linked.git("push", "-q", cwd=elsewhere)
    linked.script(envelope("No.", findings=[{"severity": "blocking", "title": "Untrue"}]))
    blocked = publish("echo wrong > openwiki/b.md")
    assert (blocked["outcome"], offered()) == ("blocked", ["openwiki/a.md"])
    linked.script(envelope("Right."))
    assert publish("cp code.py openwiki/c.md")["outcome"] == "succeeded"
    assert offered() == ["openwiki/a.md", "openwiki/c.md"] and len(hosted.pulls()) == 1
    assert linked.git("show", "origin/openwiki/update:openwiki/a.md") == "Corrected"

    hosted.merge(1, "squash")
    assert publish("echo two > openwiki/d.md")["outcome"] == "succeeded"
    assert offered() == ["openwiki/d.md"] and len(hosted.pulls()) == 2
    assert_untouched(linked)
