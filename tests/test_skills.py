"""The method: skills, AGENTS.md, and this repository's own backlog and gate."""

import re
import shutil
from importlib import import_module

import pytest
import typer

from qq.cli.main import COMMANDS
from qq.core import documents
from support import backlog
from support.pi import operator_pi
from support.world import ROOT

NAMES = {
    "deliver-change", "code-review", "delegate-batch", "research", "align", "diagnose-bug",
    "uat-signoff", "idea", "record-lesson", "agent-messaging", "openwiki-maintainer",
}  # fmt: skip
SKILLS = sorted(ROOT.glob("skills/*/SKILL.md"))
GUIDANCE = [
    *SKILLS, *sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*/*.md")),
    *sorted(ROOT.glob("extensions/operator/*.ts")),
]  # fmt: skip


def mentions(program, text):
    """The words after `program`, in each code span or code line that starts with it."""
    found = re.findall(rf"`{program} ([^`]+)`|^ *{program} (.+)$", text, re.M)
    in_blocks = "".join(re.findall(r"```.*?```", text, re.S))
    commands = [span or line for span, line in found if span or line in in_blocks]
    return [re.sub(r'"[^"]*"|\'[^\']*\'|\\', "", command).split() for command in commands]


def unknown_part(words):
    if words[0] not in COMMANDS:
        return words[0]
    command = typer.main.get_command(import_module(f"qq.cli.{words[0]}").app)
    if (subcommands := getattr(command, "commands", None)) and words[1:]:
        if words[1] not in subcommands:
            return words[1]
        command = subcommands[words[1]]
    options = {"-", "--"} | {name for parameter in command.params for name in parameter.opts}
    return next((word for word in words if word.startswith("-") and word not in options), None)


@pytest.mark.parametrize("path", SKILLS, ids=lambda path: path.parent.name)
def test_a_skill_has_valid_front_matter_and_is_short_and_built_on_qq(path):
    front, body = documents.split_front_matter(path.read_text(), path)
    assert front.keys() == {"name", "description"} and front["name"] == path.parent.name
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", front["name"]) and len(front["name"]) <= 64
    assert "Use " in front["description"] and len(front["description"]) <= 1024
    assert len(body.split()) < 400 and mentions("qq", body)
    assert set(re.findall(r"the ([a-z-]+) skill\b", body)) <= NAMES


@pytest.mark.parametrize("path", GUIDANCE, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_qq_command_and_option_that_is_mentioned_exists(path):
    text = path.read_text()
    if path.suffix == ".md" and path not in SKILLS:  # test_docs.py runs a page's blocks
        text = re.sub(r"```.*?```", "", text, flags=re.S)
    said = [words for words in mentions("qq", text) if words[0].islower()]
    assert [words for words in said if unknown_part(words)] == []


def test_a_wrong_command_would_be_noticed():
    text = "Run `qq merge`, `qq runs\nstop` or\n```sh\n qq task list --all\n```\nqq says so."
    assert [unknown_part(words) for words in mentions("qq", text)] == ["merge", "stop", "--all"]


def test_every_backlog_command_and_option_that_is_mentioned_exists(world):
    wanted = {}
    for words in (words for path in SKILLS for words in mentions("backlog", path.read_text())):
        command = tuple(word for word in words[:2] if word.isalpha())
        wanted.setdefault(command, set()).update(word for word in words if word.startswith("-"))
    for command, options in wanted.items():
        manual = backlog.backlog(world, *command, "--help")
        assert f"Usage: backlog {' '.join(command)} " in manual
        assert options <= set(re.findall(r"-[\w-]+", manual)), command


def test_pi_lists_the_skills_and_reads_a_linked_agents_file(world):
    (world.repo / "AGENTS.md").symlink_to(ROOT / "AGENTS.md")
    with operator_pi(world) as pi:
        commands = {command["name"] for command in pi.ask("get_commands")["commands"]}
        pi.use("bash", command="true")
    assert {name[6:] for name in commands if name.startswith("skill:")} == NAMES
    [system] = world.model.requests[0].texts("system", "developer")
    assert "The operator merges" in system and all(f"<name>{name}<" in system for name in NAMES)


def test_the_backlog_is_a_real_project(world):
    shutil.copytree(ROOT / "backlog", world.repo / "backlog")
    assert "decision-1 - The operator merges" in backlog.backlog(world, "search", "merges", "--plain")  # fmt: skip
    assert world.qq("idea", "Try it").code == 0
    assert "Try it" in backlog.backlog(world, "doc", "view", "doc-1", "--plain")
    categories = {path.parent.name for path in world.repo.glob("backlog/docs/*/*.md")}
    assert categories >= {"plans", "research", "solutions"}
