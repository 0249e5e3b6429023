"""What a person should know before merging is shown first, with no forge too."""

import pytest

from qq.dispatch import sensitive
from qq.models.scripted import bash, envelope
from support.delivery import agents, deliver, prepare, prompts, shell
from support.studio import start_studio
from support.world import commit

MET = [{"number": 1, "met": True, "evidence": "feature.txt:1"}]


def test_every_view_starts_with_the_edits_doubts_and_advice(world):
    prepare(world).commit({"tests/test_old.sh": "true", "tools/on-commit/run": "true"})
    world.git("config", "core.hooksPath", "tools/on-commit")
    edits = bash("git rm -q tests/*; echo x | tee .gitlab-ci.yml AGENTS.md tools/on-commit/run")
    said = envelope(unresolvedRisks=["Slow\non big input"], openQuestions=["Rename it?"])
    advice = envelope(findings=[{"severity": "advisory", "title": "No <b>edge</b> case"}])
    agents(world, edits, commit(), said, reviews=[advice])
    result = deliver(world)
    assert result["attention"] == [
        "It deletes tests: tests/test_old.sh.",
        "It edits CI: .gitlab-ci.yml.",
        "It edits git hooks, which run on your machine: tools/on-commit/run.",
        "It edits the agents' guidance: AGENTS.md.",
        "The implementer sees a risk: Slow on big input",
        "The implementer asks: Rename it?",
        "The review advises: No <b>edge</b> case",
        "The review gives no evidence for acceptance criterion 1.",
    ]
    for command in (("change", "status", "T-1"), ("runs", "show", result["runs"][0])):
        assert world.qq(*command).out.splitlines()[1].split()[:3] == ["attention", "It", "deletes"]
    repo = world.qq("status", "--json").result["waiting"][0]["repository"]["id"]
    page = start_studio(world)[1].get(f"{repo}/changes/T-1").text
    assert page.index("No &lt;b&gt;edge") < page.index("git merge")


def test_an_unmet_criterion_blocks_and_is_shown_if_it_is_dropped_with_no_change(world):
    unmet = envelope(criteria=[{"number": 1, "met": False, "evidence": "It is empty."}])
    dodge = bash("git commit -q --allow-empty -m 'Address the review'")
    steps = commit(), envelope(), dodge, envelope()
    agents(prepare(world), *steps, reviews=[unmet, envelope(criteria=MET)])
    result = deliver(world)
    assert "criterion 1 is not met" in prompts(world)[1]
    assert result["attention"] == [
        "A blocking finding was dropped with no change to the code: "
        "Acceptance criterion 1 is not met - It is empty."
    ]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (".husky/pre-push", True),
        ("web/.husky/common.sh", True),
        (".pre-commit-config.yaml", True),
        ("Lefthook.yml", True),
        ("scripts/pre-commit", True),
        ("src/hooks/useCart.ts", False),
        ("docs/pre-commit.md", False),
    ],
)
def test_what_counts_as_a_git_hook(path, expected):
    assert sensitive.is_hook(path, "") is expected


def test_a_task_that_was_closed_meanwhile_is_pointed_out(world):
    assert "closed" not in " ".join(deliver(prepare(world))["attention"])
    shell(world, "sed -i 's/status: To Do/status: Done/' backlog/tasks/t-1*")
    shown = world.qq("change", "status", "T-1", "--json").result
    assert "closed the Task meanwhile" in shown["attention"][0]
