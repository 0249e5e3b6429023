"""Parts of the guarantees in docs/reference/confinement.md that no one feature's tests hold."""

from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from qq.cli import output
from qq.core.errors import Outcome
from qq.core.git import repository
from qq.delivery.prose import inert
from qq.models.scripted import Reply, envelope
from support.agents import AGENTS, use
from support.world import KEY, need

ESCAPE = "\x1b]0;title\x07"


def test_setup_reaches_no_port_of_the_host_with_or_without_the_proxy(confined):
    confined.script(Reply("reached"))
    post = f"curl -fsS -m 10 -d '{{\"messages\": []}}' {confined.model.url}"
    attempts = f"{post} --noproxy '*' || {post} --noproxy ''"
    confined.gate(setup=[attempts], checks=["true"])
    assert confined.qq("check").code == 1
    assert not confined.model.requests

    confined.configure(repositories={str(confined.repo): {"ports": [confined.model.server_port]}})
    assert confined.qq("check").code == 0
    assert confined.model.requests


def test_a_role_and_its_policy_are_never_taken_from_the_worktree(world):
    side = world.worktree()
    manifest = "---\nname: reviewer\ndescription: x\ntools: [read]\ntimeout: 1m\n---\nPLANTED"
    planted = {
        "delegation/manifests/agents/reviewer.md": manifest,
        "delegation/policies/roles.json": '{"reviewer": "workspace-write"}',
    }
    world.commit(planted, cwd=side)
    world.shell("touch written", role="reviewer", cwd=side)
    assert "PLANTED" not in str(world.model.requests[0].body)
    assert not (side / "written").exists()


def test_a_granted_variable_is_masked_in_the_log_of_a_check(world):
    world.configure(repositories={str(world.repo): {"env": ["DATABASE_URL"]}})
    world.gate(checks=['echo "cannot reach $DATABASE_URL"; false'])
    done = world.qq("check", env={"DATABASE_URL": "postgres://shop:hunter2@db"})
    [log] = world.state.rglob("*-check.log")
    assert "cannot reach ****" in log.read_text()
    assert "hunter2" not in log.read_text() + done.out + done.err


@pytest.mark.parametrize("agent", AGENTS)
def test_the_credential_is_in_no_argv(world, agent):
    need("bwrap")  # whose own argv keeps the agent's, even if the agent renames itself
    seen = []

    def look(_):
        for process in psutil.Process(world.started[-1].pid).children(recursive=True):
            with suppress(psutil.Error):
                seen.append(" ".join(process.cmdline()))
        return envelope()

    assert use(world, agent).dispatch(look, role="researcher")["outcome"] == "succeeded"
    assert seen and not any(KEY in argv for argv in seen)


@pytest.mark.parametrize(
    "printer",
    [
        output.say,
        output.note,
        output.json_line,
        lambda text: output.headline(Outcome.FAILED, text),
        lambda text: output.table([[text]]),
        lambda text: output.fields([("label", text)]),
    ],
)
def test_no_printer_lets_an_escape_through(printer, capsys):
    printer(ESCAPE)
    shown = "".join(capsys.readouterr())
    assert "title" in shown and "\x1b" not in shown and "\x07" not in shown


def test_a_packages_path_is_never_read_by_the_shell(world):
    path = "-my app; $(false) 'x'"
    world.commit({f"{path}/here": ""})
    world.gate(packages={"app": {"path": path, "checks": ["test -f here"]}})
    done = world.qq("check", "--json")
    assert done.code == 0, done
    assert [Path(check["log"]).exists() for check in done.result["checks"]] == [True]


def test_a_name_is_never_one_of_gits_options(inside):
    git = repository.locate()[1]
    assert git.resolve("--show-toplevel") is None
    assert git.refs("--count=1") == {}
    assert not git.is_ancestor("--end-of-options", "--help")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<img src=x>", "&lt;img src=x&gt;"),
        ("![a](b) `c`", r"!\[a\](b) \`c\`"),
        ("@sam fixes #1", "@&#8203;sam fixes #&#8203;1"),
        ("a\n| b", r"a<br>\| b"),
    ],
)
def test_a_pull_request_shows_a_models_words_as_plain_text(text, shown):
    assert inert(text) == shown
