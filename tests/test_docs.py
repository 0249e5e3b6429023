"""The manual is true: its commands run, its examples load and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from urllib.parse import unquote

import httpx
import pytest
import typer

from qq.cli.main import COMMANDS
from qq.core import config, documents, pins
from qq.dispatch import roles
from qq.models import scripted
from support.backlog import write_task
from support.delivery import APPROVE, is_review
from support.supplies import PINS
from support.world import QQ, ROOT, commit, need

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
WALKTHROUGH = ROOT / "docs/guide/walkthrough.md"
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
# These are only parsed. Their own tests run them, against stand-ins.
CANNOT_RUN = {
    "qq openwiki": "needs OpenWiki, and its own model",
    "--watch": "goes on until it is stopped",
    "qq pr watch 12": "waits for a person to merge on a forge",
    "qq pins install codex": "downloads from a registry",
    "--agent codex": "needs that download, and a Codex login",
}


def blocks(page, language):
    return [text for kind, text in FENCED.findall(page.read_text()) if kind == language]


def lines(page, language="sh"):
    return "".join(blocks(page, language)).replace("\\\n", "").splitlines()


def calls(line):
    """The arguments of each qq in a line of shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts = [list(words) for _, words in groupby(lexer, lambda word: word[:1] in "&|;<>()")]
    return [words[1:] for words in parts if words[0] in ("qq", "bin/qq")]


def runnable(page):
    shown = [line for line in lines(page) if calls(line) or line.startswith(("git add", "git com"))]
    return [line for line in shown if not any(part in line for part in CANNOT_RUN)]


def pages(having):
    found = [page for page in PAGES if having(page)]
    assert found
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def command(name):
    return typer.main.get_command(import_module(f"qq.cli.{name}").app)


def parse(words):
    found, rest = command(words[0]), words[1:]
    if subcommands := getattr(found, "commands", None):
        found, rest = subcommands[rest[0]], rest[1:]
    with suppress(typer.Exit):  # --help
        found.make_context("qq", list(map(os.path.expanduser, rest)))


def plan_of_two():
    ledger = {"key": "ledger", "title": "Keep a ledger of gift cards", "depends_on": []}
    pay = {"key": "pay", "title": "Take a gift card at checkout", "depends_on": ["ledger"]}
    tasks = [
        task | {"description": "As titled.", "criteria": ["It works"]} for task in (ledger, pay)
    ]
    plan = {"title": "Gift cards", "approach": "Store them, then spend them.", "tasks": tasks}
    return scripted.envelope(f"```json\n{json.dumps(plan)}\n```")


def work(request):
    """Whatever the order, a writer commits one file of its own and a reader approves."""
    tools = {tool["function"]["name"] for tool in request.body["tools"]}
    if is_review(request) or "write" not in tools or request.texts("assistant"):
        return APPROVE
    return commit(f"{os.urandom(4).hex()}.txt")


def furnish(world, shown):
    """Gives the world the Tasks, files and models that the commands in `shown` name."""
    need("make")
    del world.env["XDG_DATA_HOME"]  # `qq install` writes there
    (own := world.home / ".local/share/qq/pins").mkdir(parents=True)
    for name in pins.ESSENTIAL:
        for pin in PINS.glob(f"qq/pins/{name}-*"):
            (own / pin.name).symlink_to(pin)
    program = world.program("qq", f'exec {shlex.join(QQ)} "$@"')
    world.env |= {"PATH": f"{program.parent}:{world.env['PATH']}", "BROWSER": need("true")}
    world.model.script = work
    models = json.loads((world.pi / "models.json").read_text())
    served = models["providers"][scripted.MODEL.partition("/")[0]]
    for provider, name in re.findall(r"--model ([\w-]+)/([\w.-]+)", shown):
        models["providers"][provider] = served | {"models": [served["models"][0] | {"id": name}]}
    world.write(world.pi / "models.json", json.dumps(models))

    for task in set(re.findall(r"\bT-[1-9]\d*", shown)):
        write_task(world, task, "Add a feature")
    world.commit({"Makefile": "test:\n\ttest -f README.md\n", "question.md": "Why?\n"})
    if "qq link" not in shown:
        world.gate(checks=["test -f README.md"])
    if "qq observe" in shown:
        span = "--name plan --actor operator --start 5m --end now --attribute task.id=T-12"
        assert world.qq("observe", "record", *span.split()).code == 0
        world.write("spans/job/shop/spans.jsonl", json.dumps(world.spans()[0]) + "\n")
    if "qq reap" in shown:
        world.git("checkout", "-qb", "finished")
        world.commit({"finished.txt": "done"})
        world.git("checkout", "-q", "main")
        world.git("merge", "-q", "--no-ff", "--no-edit", "finished")


def type_in(world, line):
    """Runs one line of a page, answering yes to its question."""
    serves = line.startswith("qq studio")
    typed = line.removeprefix("bin/").replace("REPORT", "latest")
    argv = ["bash", "-ec", "exec " * serves + typed]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(argv, cwd=world.repo, env=world.env, text=True, **pipes)
    world.started.append(process)
    if serves:
        link = process.stdout.readline().strip()
        assert httpx.get(link, trust_env=False, timeout=90).is_success
        process.terminate()
    done = world.finish(process, "y\n")
    assert done.code == 0, (line, done)


@pages(lambda page: page != WALKTHROUGH and runnable(page))
def test_the_commands_of_a_page_succeed_in_the_order_shown(world, page):
    furnish(world, "\n".join(runnable(page)))
    for line in runnable(page):
        type_in(world, line)


def test_the_walkthrough_ends_with_its_stack_merged(world, gitea):
    furnish(world, "\n".join(lines(WALKTHROUGH)))
    world.configure(delivery={"ci_grace": "0.1s"})
    hosted = gitea.host(world)
    for line in lines(WALKTHROUGH):
        plans = line.startswith("qq plan")
        world.model.script = (lambda request: plan_of_two()) if plans else work
        if watched := re.match(r"qq pr watch (\d+)", line):
            hosted.merge(int(watched[1]), "squash")
        type_in(world, line + " --yes" * plans)  # it asks only on a terminal
    assert [pull["merged"] for pull in hosted.pulls()] == [True, True]
    assert len(list(world.repo.glob("*.txt"))) == 2
    assert world.git("branch", "--list", "qq/*") == ""


def test_every_command_shown_in_a_page_or_a_help_text_parses(inside):
    (inside.home / "src/shop").mkdir(parents=True)
    shown = [line for page in PAGES for line in lines(page)]
    assert all(any(part in line for line in shown) for part in CANNOT_RUN)
    shown += [line[2:] for page in PAGES for line in lines(page, "console") if line[:2] == "$ "]
    for top in map(command, COMMANDS):
        each = [top, *getattr(top, "commands", {}).values()]
        shown += [found.help.rpartition("Example: ")[2] for found in each]
    for words in (words for line in shown for words in calls(line)):
        parse(words)


def test_a_wrong_command_would_be_noticed():
    [first, second] = calls("X=$(qq observe id) | qq status --al < f  # qq none")
    for words, cause in [(first, "kind"), (second, "--al")]:
        with pytest.raises(Exception, match=cause):
            parse(words)


@pages(lambda page: blocks(page, "yaml") or blocks(page, "json"))
def test_every_example_of_a_file_loads(page):
    for text in blocks(page, "yaml"):
        value = documents.parse_yaml(text, page)
        is_gate = value.keys() & config.Gate.__struct_fields__
        documents.convert(value, config.Gate if is_gate else config.OperatorConfig, page)
    for text in blocks(page, "json"):
        json.loads(text)
    for text in filter(lambda text: text.startswith("---"), blocks(page, "markdown")):
        documents.convert(documents.split_front_matter(text, page)[0], roles.Manifest, page)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text()))
    return [unquote(link) for link in re.findall(r"\]\(([^)\s]+)", prose) if "://" not in link]


@pages(links)
def test_every_relative_link_and_anchor_resolves(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_links_to_every_page():
    assert {ROOT / link for link in links(PAGES[0])} >= set(PAGES[1:])


def test_the_architecture_page_names_files_that_exist():
    named = set(
        re.findall(r"\b[a-z_/]+\.py\b", (ROOT / "docs/internals/architecture.md").read_text())
    )
    assert named and [name for name in named if not (ROOT / "src/qq" / name).exists()] == []


def test_every_page_that_a_message_or_a_record_names_exists():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("backlog/**/*.md"), *ROOT.glob("*.md")]
    text = "".join(file.read_text() for file in files)
    named = set(re.findall(r"docs/(?:guide|reference|internals)/[\w-]+\.md", text))
    assert named and [name for name in named if not (ROOT / name).exists()] == []
