import psutil

from support.forges import BRANCH, connected, push
from support.pi import operator_pi, reloader
from support.world import wait_for


def opened(github, world, monkeypatch):
    hosted = connected(github, world, monkeypatch)
    push(world)
    return hosted, hosted.forge.open(BRANCH, "main", "Title", "")


def watchers(pi):
    found = []
    for child in psutil.Process(pi.process.pid).children():
        found += [child] * ("watch" in (child.as_dict(["cmdline"])["cmdline"] or []))
    return found


def follow_ups(pi):
    return [text for text in pi.heard() if "has ended" in text]


def test_a_merge_brings_one_message_however_often_it_is_watched(github, inside, monkeypatch):
    hosted, pull = opened(github, inside, monkeypatch)
    with operator_pi(inside, *reloader(inside)) as pi:
        said = [
            pi.use("qq_pr_watch", pr=pr, interval="0.1s")["text"] for pr in ("1", "1", pull.url)
        ]
        assert [text.split()[0] for text in said] == ["Watching", "Already", "Watching"]
        pi.ask("prompt", message="/again")
        wait_for(lambda: len(watchers(pi)) == 2)
        hosted.merge(pull.number)
        pi.until("agent_settled")
        wait_for(lambda: not watchers(pi))
        pi.use("bash", command="true")
        [message] = follow_ups(pi)
    assert f"{pull.url} was merged" in message


def test_a_watch_is_gone_when_its_session_ends(github, inside, monkeypatch):
    opened(github, inside, monkeypatch)
    with operator_pi(inside) as pi:
        for end in (lambda: pi.ask("new_session"), pi.quit):
            assert pi.use("qq_pr_watch", pr="1")["text"].startswith("Watching")
            assert follow_ups(pi) == []
            [watcher] = wait_for(lambda: watchers(pi))
            end()
            assert not watcher.is_running()


def test_a_watch_that_cannot_start_says_why(world):
    with operator_pi(world) as pi:
        pi.use("qq_pr_watch", pr="--help")
        [message] = wait_for(lambda: follow_ups(pi))
    assert "by its number" in message
