import json

import pytest

from qq.cockpit import ask
from qq.models import scripted

ANSWER = "Try:\n```sh\n$ git status\n```\nNot this:\n```python\nprint(1)\n```\n  ```bash\n  a \\\n    b\x1b[2J\n  ```"


def test_it_reads_the_checkout_and_the_pipe_and_writes_nothing(world):
    world.script(scripted.bash("cat README.md; touch new"), scripted.envelope(ANSWER))
    done = world.qq("ask", "What", "is", "this?", stdin="\x1b[31mpiped\x1b[0m ``` text")
    assert done.code == 0
    assert done.out.startswith("Try:\n  [1] git status\n")
    assert "What is this?" in world.model.requests[0].last
    assert "````\npiped ``` text\n````" in world.model.requests[0].last
    assert "# Shop" in world.model.requests[1].last
    assert world.git("status", "--porcelain") == ""


@pytest.mark.parametrize("dotfiles", [False, True])
def test_outside_a_repository_or_in_a_home_that_is_one_it_reads_nothing(world, dotfiles):
    secret = world.write(world.home / "diary", "dear diary")
    if dotfiles:
        world.git("init", "-q", cwd=world.home)
        world.git("commit", "-q", "--allow-empty", "-m", "Dotfiles", cwd=world.home)
    world.script(scripted.bash(f"cat {secret}"), scripted.envelope(ANSWER))
    done = world.qq("ask", "Well?", "--json", cwd=world.home, stdin="")
    assert (done.code, done.result["commands"][0]) == (0, "git status")
    assert "dear diary" not in world.model.requests[1].last


def test_refusals_reach_no_model(world):
    assert "no question" in world.qq("ask", stdin="").err
    assert "shell integration" in world.qq("ask", "--last", stdin="").err
    assert "limit of 1 MB" in world.qq("ask", "Why?", stdin="x" * 1_100_000).err
    world.configure(roles={"researcher": {"access": "workspace-write"}})
    assert "must only read" in world.qq("ask", "Why?", stdin="").err
    assert not world.model.requests


def test_only_shell_blocks_are_numbered_and_a_command_is_what_was_shown():
    shown, commands = ask.numbered(ANSWER)
    assert commands == ["git status", "a \\\n  b\\x1b[2J"]
    assert shown.endswith("```python\nprint(1)\n```\n  [2] a \\\n        b\\x1b[2J")


def test_a_block_that_was_cut_short_is_no_command_however_often_it_was_begun():
    answer = "```sh\nrm -rf build/\n" * 50_000
    assert ask.numbered(answer) == (answer, [])


@pytest.mark.parametrize(
    ("screen", "expected"),
    [
        ("$ env\nKEY=1\n$ make\nzsh: command not found: make\n$ qq ask --last\n", "zsh: command not found: make"),
        ("~ % make\nold\n~ % make      12:00\nnew\n~ %  hidden\nKEY=1\n", "new"),
        ("[9:59] $ make\nerror\n[10:02] $  hidden\nKEY=1\n", "error"),
        ("# make\n#1 building\nerror\n#\n", "#1 building\nerror"),
        ("KEY=1\nthe command has scrolled away\n$ qq ask --last\n", ""),
    ],
)  # fmt: skip
def test_only_the_failed_commands_own_output_is_taken_from_the_screen(screen, expected):
    assert ask.output_of("make", screen) == expected


@pytest.fixture
def council(world):
    """The flags that name three models, of which the last is down."""
    catalog = json.loads((world.pi / "models.json").read_text())
    [(provider, entry)] = catalog["providers"].items()
    entry["models"] += [{"id": "owl"}, {"id": "fox"}, {"id": "ox"}]
    world.write(world.pi / "models.json", json.dumps(catalog))

    def script(request):
        model, said = request.body["model"], request.texts("user")[-1]
        if model == "ox":
            return scripted.envelope("I cannot.", "failed")
        if "You chair" in said:
            return scripted.envelope("Use tabs. Disagreements: spaces.")
        view = {"owl": "tabs", "fox": "spaces"}[model]
        return scripted.envelope(f"Still {view}." if "Yours is" in said else f"I say {view}.")

    world.model.script = script
    return [f"--model={provider}/{name}" for name in ("owl", "fox", "ox")]


def test_a_council_criticises_unnamed_answers_and_its_chair_sees_them_all(world, council):
    done = world.qq("ask", "--council", *council, "Tabs?", "--json", stdin="")
    assert (done.code, done.result["answer"]) == (0, "Use tabs. Disagreements: spaces."), done
    said = {m["model"].split("/")[1]: (m["answer"], m["criticism"]) for m in done.result["council"]}
    assert said == {
        "owl": ("I say tabs.", "Still tabs."),
        "fox": ("I say spaces.", "Still spaces."),
    }
    assert "ox gave no answer" in done.err
    asked = [(r.body["model"], r.texts("user")[-1]) for r in world.model.requests]
    [to_owl] = [text for model, text in asked if model == "owl" and "Yours is" in text]
    assert "I say spaces." in to_owl and "I say tabs." not in to_owl
    assert all(words in asked[-1][1] for pair in said.values() for words in pair)
    assert not any(name in text for _, text in asked for name in ("owl", "fox"))
    assert done.result["usage"]["input"] == sum(s["attributes"].get("gen_ai.usage.input_tokens", 0) for s in world.spans())  # fmt: skip


def test_a_council_has_one_budget_and_needs_two_models(world, council):
    assert "2 to 8 different" in world.qq("ask", "--council", council[0], "Tabs?", stdin="").err
    done = world.qq("ask", "--council", *council[:2], "--max-tokens=1", "Tabs?", "--json", stdin="")
    assert done.result["outcome"] == "exhausted" and len(world.model.requests) <= 2
