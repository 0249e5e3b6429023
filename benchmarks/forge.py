"""GitHub quota spent in an hour, against the fake and on a simulated clock.

Each pull request has its own client, as it would in its own process. Something is pushed to the
repository between any two looks, and the pull request itself changes every five minutes.
"""

import os

from fakes import github
from harness import scratch_world
from qq import forges
from qq.core.git import repository
from qq.forges import watch
from support.forges import Instant, push

HOUR, QUOTA, PULL_REQUESTS, CHANGE_EVERY = 3600, 5000, 10, 300


def watched(forge, number, stop):
    assert watch.follow(forge, number, stop, watch.INTERVAL, lambda _: None).state == "closed"


def polled(forge, number, stop):
    while forge.get(number).state == "open":
        stop.sleep(watch.INTERVAL)


def spend(world, hosted, follow):
    def meanwhile():
        now = sum(stop.waits)
        hosted.stars += 1
        if now >= HOUR:
            hosted.close(number)
        elif now % CHANGE_EVERY == 0:
            hosted.comment(number, "A remark", "feature", 1)

    stop = Instant(meanwhile)
    number = hosted.pulls_create("feature", "main", "Title", "")["number"]
    follow(forges.connect(repository.locate(world.repo)[0], stop), number, stop)


with scratch_world() as world, github.running() as server:
    hosted = server.host(world)
    push(world, "feature")
    os.environ.clear()
    os.environ.update(world.env)
    print(f"{PULL_REQUESTS} pull requests for an hour, a look every {watch.INTERVAL:.0f} s")
    for name, follow in {
        "qq pr watch": watched,
        "polling the pull request, with ETags": polled,
    }.items():
        server.requests.clear()
        server.quota_used = 0
        for _ in range(PULL_REQUESTS):
            spend(world, hosted, follow)
        used = server.quota_used
        print(
            f"  {name:<40}{len(server.requests):6} requests {used:6} counted {used / QUOTA:7.1%} of the quota"
        )
