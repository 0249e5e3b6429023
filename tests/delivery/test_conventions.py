"""A team's conventions for branches, commits and pull requests."""

import subprocess

import pytest

from qq.cockpit.link import conventions as proposing
from qq.core import config, conventions
from qq.core.config import Conventions
from qq.core.git import repository
from qq.delivery import branch_names, proposal
from qq.models.scripted import bash, envelope
from qq.tasks.base import Task
from support.delivery import agents, ci, deliver, prepare, prompts
from support.forges import connected
from support.world import commit, need

TEMPLATE = "## Summary\n\nFixes #123\n\n## Checklist\n- [ ] I read it\n"


def test_a_delivery_keeps_to_them(world, github):
    key = world.root / "key"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.git("config", "--global", "gpg.format", "ssh")
    world.git("config", "--global", "user.signingkey", key)
    prepare(world, ci_grace="3s")
    world.write(".github/pull_request_template.md", TEMPLATE)
    wanted = {"branch_prefix": "bot/qq/", "template": ".github/pull_request_template.md"}
    wanted |= dict.fromkeys(["conventional_commits", "sign_off", "signed", "draft"], True)
    world.gate(checks=["test -f feature.txt"], conventions=wanted)
    world.commit({"README.md": "Shop"})
    hosted = github.host(world)
    reword = bash("git commit -q --amend -m 'feat(shop): add it'")
    again = commit(content="fixed", message="fix: mend it")
    said = envelope("Added:\n- `feature.txt`")
    agents(world, commit(), envelope(), reword, envelope(), again, said)

    result = deliver(world, on=ci(hosted, "failure", "success"))
    assert (result["outcome"], result["branch"]) == ("succeeded", "bot/qq/t-1-add-a-feature"), (
        result
    )
    assert "Not Conventional Commits: Add a feature" in prompts(world)[1]
    commits = world.git("rev-list", "--reverse", f"main..{result['branch']}").split()
    raw = [world.git("cat-file", "commit", one).split("\n\n") for one in commits]
    subjects = ["feat(shop): add it", "chore: close T-1: Add a feature", "fix: mend it"]
    assert [subject for _, subject, _ in raw] == subjects
    for headers, _, trailers in raw:
        assert "\ngpgsig" in headers and trailers.count("Signed-off-by: ") == 1
    [pull] = hosted.pulls()
    assert (pull["title"], pull["draft"]) == ("feat(shop): add a feature (T-1)", True)
    for expected in ("## What the Task asks\n\nPlease.", "\n- `feature.txt`", "- [ ] I read it"):
        assert expected in pull["body"]
    assert "#123" not in pull["body"]


@pytest.mark.parametrize(
    ("title", "subjects", "expected"),
    [
        ("Add carts", ["test: cover it", "fix: a slip", "feat: carts"], "feat: add carts (T-1)"),
        ("API keys expire", ["feat: one", "refactor!: two"], "refactor!: API keys expire (T-1)"),
        ("docs: explain it", ["feat: one"], "docs: explain it (T-1)"),
        ("Tidy", [], "chore: tidy (T-1)"),
    ],
)
def test_a_conventional_title(title, subjects, expected):
    wanted = Conventions(conventional_commits=True)
    assert proposal.title(Task("T-1", title), wanted, subjects) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("branch qq", "qq-t-1-cart"),
        ("branch qq/t-1-cart/old", "qq/t-1-cart-2"),
        ("tag qq/t-1-cart", "qq/t-1-cart-2"),
        ("push -q origin HEAD:refs/heads/qq", "qq-t-1-cart"),
    ],
)
def test_a_branch_name_collides_with_no_ref(inside, github, monkeypatch, command, expected):
    forge = connected(github, inside, monkeypatch).forge
    inside.git(*command.split())
    inside.git("update-ref", "-d", "refs/remotes/origin/qq")
    assert branch_names.free(repository.locate()[0], Task("T-1", "Cart"), forge) == expected


def test_link_proposes_what_the_history_shows(inside):
    checkout = repository.locate()[1]
    assert proposing.propose(checkout) == ""
    for number in range(5):
        message = f"fix: {number}\n\nSigned-off-by: A <a@example.com>"
        inside.commit({".github/PULL_REQUEST_TEMPLATE.md": str(number)}, message)
    found = config.parse_gate(proposing.propose(checkout), "qq.yaml").conventions
    template = ".github/PULL_REQUEST_TEMPLATE.md"
    assert found == Conventions(conventional_commits=True, sign_off=True, template=template)


@pytest.mark.parametrize(
    ("before", "flags", "subject", "is_signed_off"),
    [
        ("Mend it", [], "Close T-1", False),
        ("fix: mend it", [], "chore: close T-1", False),
        ("Mend it", ["--signoff"], "Close T-1", True),
        ("Mend it\n\nSigned-off-by: Other <other@example.com>", [], "Close T-1", False),
    ],
)
def test_with_no_setting_a_commit_of_qqs_does_as_its_parent_does(
    inside, before, flags, subject, is_signed_off
):
    inside.git("commit", "-q", "--allow-empty", "-m", before, *flags)
    repo, checkout = repository.locate()
    message = conventions.own_message(repo, checkout, "Close T-1", parent=checkout.head()).decode()
    assert (message.splitlines()[0], "Signed-off-by" in message) == (subject, is_signed_off)


def test_a_mistyped_template_is_refused_before_a_model_is_paid(world):
    prepare(world).gate(conventions={"template": ".github/pull_request.md"})
    done = world.qq("deliver", "T-1")
    assert done.code == 2 and "'.github/pull_request.md', which main lacks" in done.err
    assert not world.model.requests
