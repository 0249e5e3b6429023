import httpx
import pytest

from fakes.github import TOKEN
from fakes.github_repository import FORK
from qq import forges
from qq.core.errors import QQError
from qq.core.git import repository
from qq.forges import access, rest
from support.forges import BRANCH, connected, push

COMMIT = "c0ffee" * 6 + "c0ff"


@pytest.fixture
def hosted(github, inside, monkeypatch):
    return connected(github, inside, monkeypatch)


def states(hosted):
    return [(check.name, check.state) for check in hosted.forge.checks(COMMIT)]


def test_check_runs_and_statuses_both_count(hosted):
    expected = {
        None: "pending", "success": "passed", "neutral": "passed", "skipped": "skipped",
        "failure": "failed", "cancelled": "stalled", "timed_out": "failed", "action_required": "stalled",
    }  # fmt: skip
    for conclusion in expected:
        hosted.set_check(COMMIT, conclusion, str(conclusion))
    hosted.set_status(COMMIT, "error")
    assert states(hosted) == [*((str(c), state) for c, state in expected.items()), ("ci", "failed")]


def test_a_workflow_between_two_jobs_or_unable_to_start_is_not_green(hosted):
    hosted.set_check(COMMIT, "success", "build", suite=1)
    hosted.set_workflow(COMMIT, None, suite=1)
    assert states(hosted) == [("build", "passed"), ("Workflow 1", "pending")]
    hosted.set_workflow(COMMIT, "success", suite=1)
    hosted.set_workflow(COMMIT, "startup_failure", suite=2, workflow=2)
    assert states(hosted) == [("build", "passed"), ("Workflow 2", "failed")]


def test_a_newer_run_replaces_its_own_workflow_but_not_a_namesake_in_another(hosted):
    for suite, workflow, conclusion in [(1, 1, "cancelled"), (2, 2, "failure"), (3, 1, "success")]:
        hosted.set_workflow(COMMIT, conclusion, suite, workflow)
        hosted.set_check(COMMIT, conclusion, "test", suite=suite)
    assert states(hosted) == [("test", "failed"), ("test", "passed")]


def test_a_log_is_its_plain_end_or_else_the_summary(hosted):
    log = (
        "2027-01-01T00:00:00.1234567Z noise\r\n" * 50_000
        + "2027-01-01T00:00:01.0Z \x1b[31mFAILED\x1b[0m\r\n"
    )
    hosted.set_check(COMMIT, "failure", "long", log=log)
    hosted.set_check(COMMIT, "failure", "expired", summary="1 test failed")
    long, expired = map(hosted.forge.log, hosted.forge.checks(COMMIT))
    assert long.endswith("\nnoise\nFAILED\n") and len(long) <= rest.LOG_BYTES
    assert expired == "1 test failed"


def test_a_forks_branch_of_the_same_name_is_not_ours(hosted, inside):
    push(inside)
    hosted.pulls_create(BRANCH, "main", "From a fork", "", repo=FORK)
    assert hosted.forge.find(BRANCH) is None
    hosted.merge(1, "rebase")
    assert hosted.forge.merged() == []


def test_a_pull_request_opened_at_the_same_moment_is_taken_over(hosted, inside):
    push(inside)
    create = hosted.pulls_create
    hosted.pulls_create = lambda **wanted: (create(**wanted), create(**wanted))
    assert hosted.forge.open(BRANCH, "main", "Title", "x" * 100_000).number == 1
    [pull] = hosted.pulls()
    assert len(pull["body"]) <= 65_536


def test_polling_an_unchanged_pull_request_costs_nothing(hosted, github, inside):
    head = push(inside)
    forge = hosted.forge
    forge.open(BRANCH, "main", "Title", "")
    hosted.comment(1, "Why?", "feature", 1)
    used = []
    for _ in range(3):
        forge.get(1), forge.checks(head), forge.conversation(1).requests
        used.append((github.quota_used, github.graphql_used))
    assert len(set(used)) == 1


def test_the_comment_that_starts_a_new_page_is_seen(hosted, monkeypatch):
    monkeypatch.setattr("qq.forges.github.THREADS_KEPT_SECONDS", 0)
    for line in range(100):
        hosted.comment(1, "Old", "feature", line)
    assert len(hosted.forge.conversation(1).requests) == 100
    hosted.comment(1, "New", "feature", 100)
    last = hosted.forge.conversation(1).requests[-1]
    assert last.body == "New"
    hosted.resolve(last.id)
    assert len(hosted.forge.conversation(1).requests) == 100


def test_the_fake_refuses_what_githubs_descriptions_do_not_allow(hosted, github):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-GitHub-Api-Version": "2022-11-28"}
    with httpx.Client(base_url=f"{github.url}/api", headers=headers) as api:
        hosted.set_check(COMMIT, "exploded")
        replies = [
            api.get("/v3/repos/operator/shop-1/pulls?limit=5"),
            api.get("/v3/repos/operator/shop-1/pulls?state=merged"),
            api.post("/v3/repos/operator/shop-1/pulls", json={"title": "No head"}),
            api.get(f"/v3/repos/operator/shop-1/commits/{COMMIT}/check-runs?filter=latest"),
            api.post("/graphql", json={"query": "{ viewer { nickname } }", "variables": {}}),
        ]
    assert [reply.status_code for reply in replies] == [400] * len(github.mismatches) == [400] * 5
    github.mismatches.clear()


def test_a_job_that_may_fail_is_not_red(hosted):
    hosted.set_check(COMMIT, "failure", "nightly", suite=1)
    hosted.set_workflow(COMMIT, None, suite=1)
    assert states(hosted) == [("nightly", "pending")]
    hosted.set_workflow(COMMIT, "success", suite=1)
    assert states(hosted) == [("nightly", "ignored")]


def test_a_fine_grained_token_reads_jobs_and_statuses_and_says_what_it_misses(hosted):
    hosted.forbidden.add("checks/list-for-ref")
    hosted.set_workflow(COMMIT, "failure", suite=1)
    hosted.set_check(COMMIT, "failure", suite=1, log="2 != 3")
    hosted.set_check(COMMIT, "failure", "another app's")
    hosted.set_status(COMMIT, "success")
    assert states(hosted) == [("test", "failed"), ("ci", "passed")]
    job = hosted.forge.checks(COMMIT)[0]
    assert (job.workflow, hosted.forge.log(job)) == (".github/workflows/1.yml", "2 != 3")
    repo = repository.locate()[0]
    assert access.prove(repo, hosted.forge) == ["checks by apps other than Actions"]
    hosted.forbidden.add("actions/list-workflow-runs-for-repo")
    with pytest.raises(QQError, match=r"cannot read the checks.* 403"):
        access.prove(repo, hosted.forge)


def test_rulesets_and_disabled_workflows_are_read(hosted):
    hosted.required_by_ruleset.append("lint")
    hosted.disabled_workflows.append(".github/workflows/old.yml")
    rules = hosted.forge.ci_rules("main")
    assert (rules.required, rules.disabled) == (["lint"], [".github/workflows/old.yml"])
    hosted.forbidden |= {"repos/get-branch", "repos/get-branch-rules", "issues/list-comments"}
    assert hosted.forge.ci_rules("main").required == []
    assert hosted.forge.conversation(1).unseen == ["conversation comments"]


def test_from_a_fork_a_pull_request_goes_to_its_parent(hosted, github, inside):
    push(inside)
    inside.git("remote", "add", "parent", f"{hosted.url}.git")
    inside.git("remote", "set-url", "origin", f"{github.url}/contributor/shop.git")
    inside.git("config", "qq.upstream", "parent")
    forge = forges.connect(repository.locate()[0])
    hosted.pulls_create(BRANCH, "main", "The parent's own namesake", "")
    assert forge.open(BRANCH, "main", "Title", "").number == forge.find(BRANCH).number == 2
    hosted.forbidden.add("repos/get-collaborator-permission-level")
    hosted.review(2, "Nobody can tell whether I may write")
    assert forge.conversation(2).left_alone == 1
    hosted.review(2, "Nor I", writer=False)
    said = forge.conversation(2)
    assert (said.waiting_for, said.requests) == (["maintainer"], [])
    hosted.review(2, "", approve=True)
    assert forge.conversation(2).waiting_for == []


def test_a_workflow_whose_jobs_were_all_skipped_passed_nothing(hosted):
    hosted.set_check(COMMIT, "skipped", suite=1)
    for conclusion in ("skipped", "success"):
        hosted.set_workflow(COMMIT, conclusion, suite=1)
        assert states(hosted) == [("test", "skipped")]
    hosted.set_status(COMMIT, "success", description="Has been skipped")
    assert states(hosted)[-1] == ("ci", "skipped")
