import pytest

from qq.core.documents import parse_yaml
from qq.core.git import repository
from qq.forges.base import CiRules
from qq.forges.workflows import Proposal, is_triggered, started_by

PROPOSAL = Proposal("qq/t-1-cart", "main", frozenset({"README.md", "src/ui/cart.js"}))
CASES = {
    "pull_request": True,
    "[schedule, push]": True,
    "{pull_request: }": True,
    "workflow_dispatch": False,
    "pull_request_review": False,
    "{pull_request: {types: [closed]}}": False,
    "{pull_request: {branches: [main]}}": True,
    "{pull_request: {branches: ['release/**']}}": False,
    "{pull_request: {branches-ignore: ma*}}": False,
    "{pull_request: {paths: ['docs/**']}}": False,
    "{pull_request: {paths: ['src/*']}}": False,
    "{pull_request: {paths: ['**.jsx?']}}": True,
    "{pull_request: {paths: ['**/README.md']}}": True,
    "{pull_request: {paths: ['src/[a-z]+/*']}}": True,
    "{pull_request: {paths: ['src/**', '!src/ui/**']}}": False,
    "{pull_request: {paths: ['src/**', '!src/ui/**', '**/cart.js']}}": True,
    "{pull_request: {paths-ignore: ['*.md']}}": True,
    "{pull_request: {paths-ignore: ['*.md', 'src/**']}}": False,
    "{push: {branches: [main]}}": False,
    "{push: {branches: ['*']}}": False,
    "{push: {branches: ['**']}}": True,
    "{push: {tags: ['v*']}}": False,
    "{push: {paths: ['**']}}": False,
}


@pytest.mark.parametrize(("on", "expected"), CASES.items())
def test_a_workflow_is_expected_only_if_its_filters_match(on, expected):
    assert is_triggered(parse_yaml(f"on: {on}", "ci.yml")["on"], PROPOSAL) is expected


def test_a_key_that_is_not_text_makes_a_workflow_unreadable_and_no_more(inside):
    head = inside.commit(
        {"ci/odd.yml": "on: {push: {[a]: x}}", "ci/plain.yml": "on: {push: {1: x}}"}
    )
    rules = CiRules(workflow_folders=["ci"])
    started = started_by(PROPOSAL, repository.locate()[0].git, head, rules)
    assert [workflow.name for workflow in started] == ["plain.yml"]
