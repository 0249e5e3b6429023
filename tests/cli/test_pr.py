import pytest

from qq.core.http import HttpError
from qq.forges import watch
from support.forges import BRANCH, Instant, connected, push


def opened(server, world, monkeypatch):
    hosted = connected(server, world, monkeypatch)
    push(world)
    return hosted, hosted.forge.open(BRANCH, "main", "Title", "")


@pytest.mark.parametrize("server", ["gitea", "github"])
def test_a_merge_is_reported_once(request, server, inside, monkeypatch):
    hosted, pull = opened(request.getfixturevalue(server), inside, monkeypatch)
    watcher = inside.start("pr", "watch", f"{pull.url}/files", "--interval", "0.1s")
    assert watcher.stderr.readline().startswith(f"Watching {pull.url}")
    hosted.merge(pull.number)
    done = inside.finish(watcher)
    assert (done.code, done.out) == (0, f"succeeded: {pull.url} was merged.\n")


def test_each_other_ending_has_its_own_result(github, inside, monkeypatch):
    def ending(reference, **options):
        done = inside.qq("pr", "watch", reference, "--json", **options)
        assert done.out.count("\n") == 1
        return done.code, done.result.get("state"), done.result["reason"]

    hosted, pull = opened(github, inside, monkeypatch)
    hosted.close(1)
    assert ending("#1") == (1, "closed", f"{pull.url} was closed without merging.")
    for reference, env, cause in [
        ("7", {}, "404"),
        ("1", {"GH_ENTERPRISE_TOKEN": "stale"}, "Renew"),
    ]:
        code, state, reason = ending(reference, env=env)
        assert (code, state) == (2, "unknown") and cause in reason
    assert ending("my-branch")[:2] == (2, None)


def test_a_pasted_address_cannot_draw_a_token_to_another_host(github, inside, monkeypatch):
    _, pull = opened(github, inside, monkeypatch)
    inside.git("remote", "set-url", "origin", inside.root / "elsewhere")
    github.requests.clear()
    assert "sends it no token" in watch.watch(pull.url).reason
    assert "not on GitHub, Gitea or Forgejo" in watch.watch("1").reason
    assert github.requests == []


@pytest.mark.parametrize(("failures", "state"), [(20, "closed"), (21, "unknown")])
def test_a_watch_outlasts_a_short_outage_only(github, inside, monkeypatch, failures, state):
    hosted, _ = opened(github, inside, monkeypatch)
    stop = Instant()

    def look(_):
        if len(stop.waits) <= failures:
            raise HttpError("Cannot reach it.")
        return "closed"

    hosted.forge.state = look
    assert watch.follow(hosted.forge, 1, stop, 30, print).state == state


def test_a_busy_repository_costs_a_watcher_no_quota(github, inside, monkeypatch):
    hosted, _ = opened(github, inside, monkeypatch)
    used = []

    def meanwhile():
        hosted.stars += 1
        used.append(github.quota_used)
        if len(used) == 10:
            hosted.close(1)

    assert watch.follow(hosted.forge, 1, Instant(meanwhile), 30, print).state == "closed"
    assert len(set(used[1:])) == 1
