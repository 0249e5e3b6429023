"""When a watch tries a stopped Task again."""

from datetime import timedelta
from types import SimpleNamespace

from qq.core.errors import Outcome
from qq.core.git.repository import locate
from qq.delivery.batch import watching
from qq.observe.spans import now
from support.batch import prepare


def test_a_paused_change_is_tried_ever_less_often_but_at_once_on_news(inside, monkeypatch):
    prepare(inside, 1, {})
    lineup = watching.WatchedLineup(locate()[0], ["T-1"], stack=False)
    [entry] = lineup.entries
    entry.settle(Outcome.PAUSED, "The quota is spent.")
    start = now()
    found = SimpleNamespace(
        task="T-1", outcome=Outcome.PAUSED, stage="started", since=start, reason=entry.reason
    )
    tries = []
    for minute in range(1, 200):
        moment = start + timedelta(minutes=minute)
        monkeypatch.setattr(watching, "now", lambda moment=moment: moment)
        if lineup._has_news(entry, entry.task, {"T-1": found}):
            tries.append(minute)
            found.since = moment
    assert tries == [5, 15, 35, 75, 135, 195]
    found.reason = "A reviewer asks for a change."
    assert lineup._has_news(entry, entry.task, {"T-1": found})


def test_a_task_that_was_refused_is_tried_again_when_the_default_branch_moves(inside):
    prepare(inside, 1, {})
    lineup = watching.WatchedLineup(locate()[0], ["T-1"], stack=False)
    [entry] = lineup.entries
    entry.settle(Outcome.REFUSED, "qq.yaml is not valid YAML.")
    assert [lineup._has_news(entry, entry.task, {}) for _ in range(2)] == [True, False]
    inside.gate(checks=["test -f README.md"])
    assert [lineup._has_news(entry, entry.task, {}) for _ in range(2)] == [True, False]
