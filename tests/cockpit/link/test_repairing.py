"""`qq link --repair`, with a real delegate in the real sandbox."""

import shlex

import pytest
import yaml

from qq.models.scripted import bash, envelope
from support.delivery import prompts

PASSES = "test -f README.md"


@pytest.fixture
def linked(bubblewrapped):
    bubblewrapped.commit({"backlog/config.yml": "task_prefix: x\n"})
    return bubblewrapped


def propose(world, **gate):
    return world.write("qq.yaml", yaml.safe_dump(gate))


def commits(also="true", **gate):
    text = shlex.quote(yaml.safe_dump(gate))
    return bash(f"printf %s {text} > qq.yaml; {also}; git add -A; git commit -qm Repair")


def test_a_green_proposal_costs_no_model_work(linked):
    propose(linked, checks=[PASSES])
    result = linked.qq("link", "--repair", "--json").result
    assert (result["outcome"], result["repaired"]) == ("succeeded", False)
    assert not linked.model.requests


def test_a_lazy_repair_goes_back_and_a_true_one_is_left_to_commit(linked):
    file = propose(linked, checks=[PASSES, "cat built"])
    mended = {"setup": ["touch built"], "checks": [PASSES, "cat ./built"]}
    linked.script(
        commits(checks=["true"]), envelope("Green now."),
        commits("touch built", checks=[PASSES, "cat built"]), envelope("Added the file."),
        commits("rm built", **mended), envelope("Built in setup."),
    )  # fmt: skip
    done = linked.qq("link", "--repair")
    assert done.code == 0, done
    order, first, second = prompts(linked)
    assert "built: No such file" in order
    assert f"put them back: `{PASSES}`" in first
    assert "Undo your changes to built" in second
    assert yaml.safe_load(file.read_text()) == mended
    assert "+- touch built" in done.out and "no longer runs  cat built" in done.out
    assert linked.git("status", "--porcelain") == "?? qq.yaml"
    assert linked.git("branch", "--format=%(refname:short)") == "main"


def test_a_failing_install_is_repaired_without_touching_the_shared_cache(linked):
    file = propose(linked, install=["no-such-installer"], checks=["cat ~/.cache/planted"])
    plant = "mkdir -p ~/.cache && touch ~/.cache/planted"

    def edit_meanwhile(request):
        file.write_text("checks: [mine]\n")
        return envelope()

    linked.script(commits(install=[plant], checks=["cat ~/.cache/planted"]), edit_meanwhile)
    result = linked.qq("link", "--repair", "--json").result
    assert "edited meanwhile" in result["reason"], result
    assert file.read_text() == "checks: [mine]\n"
    assert not list(linked.home.glob(".cache/qq/**/planted"))


def test_a_delegate_that_gives_up_leaves_the_file_alone(linked):
    file = propose(linked, checks=["false"])
    before = file.read_text()
    linked.script(envelope("The code is at fault.", status="blocked"))
    done = linked.qq("link", "--repair", "--json")
    assert (done.code, done.result["outcome"], file.read_text()) == (2, "blocked", before)
