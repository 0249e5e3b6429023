import re
import subprocess
import tomllib
from importlib import import_module

import pytest
import typer

from qq.cli.main import COMMANDS, run
from qq.core.errors import QQError
from support.world import QQ, ROOT


def refusal(done):
    assert (done.code, done.result["outcome"]) == (2, "refused"), done
    assert len(done.err.strip().split("\n")) <= 2
    return done.result["reason"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["implementor", "Work"], "Did you mean 'implementer'?"),
        (["../../etc/passwd", "Work"], "Unknown role"),
        (["implementer", "  "], "empty"),
        (["implementer", "Work", "--timeout", "45"], "not a duration"),
        (["implementer", "Work", "--model", "scripted/modle"], "Did you mean 'model'?"),
        (["implementer", "Work", "--model", "sonnet"], "PROVIDER/ID"),
        (["implementer", "Work", "--model", "xai/grok-4.7"], "Set XAI_API_KEY"),
        (["implementer", "Work", "--agent", "pie"], "Did you mean 'pi'?"),
        (["implementer"], "Missing argument 'ORDER'. See `qq dispatch --help`."),
        (["implementer", "Work", "--detatch"], "--detach"),
        (["implementer", "Work", "--timeout", ""], "not a duration"),
        (["implementer", "Work", "--budget", "nan"], "not an amount of dollars"),
        (["implementer", "Work", "--budget", "-1"], "not an amount of dollars"),
    ],
)
def test_a_refusal_names_its_cause_and_creates_nothing(world, arguments, cause):
    assert cause in refusal(world.qq("dispatch", *arguments, "--json"))
    assert world.git("branch", "--list", "qq/*") == ""


def test_refusals_that_depend_on_the_surroundings(world):
    def reason(order="Work", **options):
        return refusal(world.qq("dispatch", "implementer", order, "--json", **options))

    assert "not in a git repository" in reason(cwd=world.home)
    assert "limit of 4 MB" in reason("-", stdin="x" * 5_000_000)
    assert "absolute path" in reason(env={"QQ_BWRAP_BIN": "bwrap"})
    world.git("init", "-q", world.root / "empty")
    assert "no commits" in reason(cwd=world.root / "empty")
    assert "No model is configured" in reason(env={"PI_CODING_AGENT_DIR": str(world.root / "none")})
    world.write("qq.yaml", "checks: [pytest]")
    assert "Commit it" in reason()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_that_ends_with_an_example(name, capsys):
    app = import_module(f"qq.cli.{name}").app
    for words in [[], *([sub] for sub in getattr(typer.main.get_command(app), "commands", {}))]:
        assert app.run(f"qq {name}", [*words, "--help"]) == 0
        shown, path = capsys.readouterr().out, " ".join(["qq", name, *words])
        assert shown.startswith(f"Usage: {path} ")
        assert re.search(rf"\n\nExample: .*{path}.*\n$", shown)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["delivr"], "Unknown command 'delivr'. Did you mean 'deliver'?"),
        (["version"], "Unknown command 'version'. `qq --help` lists them."),
        (["task", "create"], "Choose from: list, ready, show. See `qq task --help`."),
        (["runs", "logs"], "Unknown command 'logs'. Did you mean 'log'?"),
        (["plan", "add", "gift", "cards"], "'gift cards' was not expected. If it is part of a"),
        (["deliver", "Add gift cards"], "To create it, put --new first."),
        (["deliver", "--jobs", "0"], "'--jobs': 0 is less than 1."),
        (["deliver", "--max-tokens", "9k"], "'9k' is not a whole number."),
        (["search", "cards", "--limit", "900"], "900 is not between 1 and 500."),
    ],
)
def test_a_mistyped_command_line_is_explained(arguments, cause):
    name, *rest = arguments
    with pytest.raises(QQError, match=re.escape(cause)):
        if name in COMMANDS:  # `run` would freeze this process's garbage collector
            import_module(f"qq.cli.{name}").app.run(f"qq {name}", rest)
        else:
            run(arguments)


def test_help_is_also_a_command_and_what_a_bare_group_prints(world):
    assert world.qq("help", "runs").out == world.qq("runs").out == world.qq("runs", "-h").out != ""


def test_each_launcher_has_an_entry_point_and_is_the_same_program(world):
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert {path.name for path in (ROOT / "bin").glob("qq*")} == set(scripts)
    world.write("typer.py", "raise SystemExit('imported from the current folder')")
    for name in scripts:
        (link := world.root / name).symlink_to(ROOT / "bin" / name)
        shown = subprocess.check_output([link, "--help"], cwd=world.repo, env=world.env, text=True)
        assert shown == world.qq(*name.split("-")[1:], "--help").out


def test_progress_shows_the_tool_time_tokens_and_cost(world):
    done = world.qq("dispatch", "researcher", "Look")
    assert re.search(r"\d\.\ds +structured_output +\[[\d,]+ tokens, \$0\.\d+\]", done.err)
    assert done.out.startswith("succeeded: ")


def test_a_character_that_the_locale_lacks_is_escaped(world):
    world.write("backlog/tasks/t-1 - x.md", "---\nid: T-1\ntitle: Café\n---\n")
    # Python takes C for UTF-8 unless it is told not to, and -I ignores the variable for that.
    command = [QQ[0], "-X", "utf8=0", *QQ[1:], "task", "list"]
    env = world.env | {"LC_ALL": "C"}
    assert rb"Caf\xe9" in subprocess.check_output(command, cwd=world.repo, env=env)
