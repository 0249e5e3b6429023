"""GitHub quota that `qq deliver --ready --watch --label` spends on looking, on a simulated clock.

Usage: benchmarks/run forge_watch [MINUTES]

Fifty labelled issues each have a green pull request with a review thread. Something is pushed to the
repository between any two looks, and each minute one pull request gets a comment.
"""

import os
import sys
from types import SimpleNamespace

from fakes import github
from harness import scratch_world
from qq import forges, tasks
from qq.core.git import repository
from qq.delivery import changes, facts, refresh
from qq.delivery.change import Change
from qq.observe.spans import now
from support.forges import push

QUOTA = 5000
PULL_REQUESTS = 50
MINUTES = int(sys.argv[1]) if sys.argv[1:] else 60


def add_change(world, hosted, repo, head):
    issue = hosted.open_issue("A Task", "- [ ] It works")
    hosted.label(issue, "qq")
    branch = f"qq/issue-{issue}-a-task"
    world.git("push", "-q", "origin", f"{head}:refs/heads/{branch}")
    world.git("branch", branch, head)
    pull = forges.connect(repo).open(branch, "main", "Title", "")
    hosted.comment(pull.number, "Why?", "feature", 1)
    known = (facts.Checked(head, "", head, "", 1, "green"), facts.PullSeen(pull))
    named = {"task": f"issue-{issue}", "title": "A Task", "branch": branch, "worktree": ""}
    changes.save(repo, Change(**named, base=head, started=now(), facts=known))


with scratch_world() as world, github.running() as server:
    hosted = server.host(world)
    os.environ.clear()
    os.environ.update(world.env)
    repo = repository.locate(world.repo)[0]
    commits = [push(world, "feature", feature=str(number)) for number in range(PULL_REQUESTS)]
    for head in commits:
        hosted.set_status(head, "success")
        add_change(world, hosted, repo, head)
    forge = forges.connect(repo)
    minute = 0
    sys.modules["qq.forges.github"].time = SimpleNamespace(monotonic=lambda: minute * 60)
    server.requests.clear()
    server.quota_used = 0
    for minute in range(MINUTES):
        assert refresh.refresh(repo, forge=forge) == []
        assert len(tasks.source(repo).load(["qq"]).tasks) == PULL_REQUESTS
        hosted.stars += 1
        hosted.comment(minute % PULL_REQUESTS + 1, "And this?", "feature", 2)
        if minute in (0, MINUTES - 1):
            spent = f"{server.quota_used} counted, {server.graphql_used} GraphQL"
            print(f"after look {minute + 1}: {len(server.requests)} requests, {spent}", flush=True)
    print(f"{server.quota_used / QUOTA:.1%} of REST's hourly quota", end=", ")
    print(f"{server.graphql_used / QUOTA:.1%} of GraphQL's")
