"""Every session file here is written by the real Pi."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from qq.core.errors import QQError
from qq.models import pi_install, scripted
from qq.observe import store, usage
from qq.observe.importing import import_session
from qq.observe.summary import summarize
from qq.observe.waterfall import find
from support.observing import entries, hexed, stored


def pi(world, *flags):
    """Has Pi answer one prompt with a tool call, and returns the newest session file."""

    def script(request):
        asked = request.last.startswith("secret prompt")
        return scripted.bash("echo secret output; false") if asked else scripted.Reply("secret")

    world.model.script, sessions = script, world.root / "sessions"
    subprocess.run(
        [*pi_install.command()[0], *pi_install.FLAGS, "--session-dir", sessions, *flags],
        env=world.env | pi_install.environment(world.pi, pi_install.warmed()),
        input="secret prompt\u2028".encode(), cwd=world.repo, capture_output=True, check=True,
    )  # fmt: skip
    return max(sessions.glob("*.jsonl"))


def costs(*paths):
    """What Pi itself says each distinct model call cost."""
    messages = {entry["id"]: entry.get("message", {}) for path in paths for entry in entries(path)}
    return [m["usage"]["cost"]["total"] for m in messages.values() if m.get("role") == "assistant"]


def runs(repo):
    return {row.name: row.runs for row in summarize(repo).recurrence}


def forget(repo):
    store.path(repo).unlink()


def test_a_session_becomes_a_span_with_its_calls_beneath_it_once(inside, monkeypatch):
    repo, path = stored(inside), pi(inside)
    monkeypatch.setenv("QQ_TRACE_ID", hexed("t", 32))
    monkeypatch.setenv("PI_ROOT_SPAN_ID", hexed("root"))
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda _: import_session(repo, path, phase="alignment"), range(3)))
    assert sorted(each.added for each in done) == [0, 0, 4]
    whole, *calls = inside.spans()
    assert (whole["trace_id"], whole["parent_span_id"]) == (hexed("t", 32), hexed("root"))
    assert [(call["name"], call["status"], call["parent_span_id"]) for call in calls] == [
        (name, status, whole["span_id"])
        for name, status in [("chat", "ok"), ("execute_tool", "error"), ("chat", "ok")]
    ]
    found = summarize(repo)
    assert found.usage.total.cost_usd == pytest.approx(sum(costs(path)))
    assert found.usage.by_model[0].name == scripted.MODEL
    assert [(row.phase, row.total_ms) for row in found.phases] == [
        ("alignment", whole["duration_ms"])
    ]
    assert b"secret" not in store.path(repo).read_bytes()


def test_a_file_imported_as_it_grows_adds_up_like_one_imported_whole(inside, monkeypatch):
    monkeypatch.setenv("QQ_TRACE_ID", hexed("t", 32))
    repo, path = stored(inside), pi(inside)
    content = pi(inside, "--session", path).read_bytes()
    import_session(repo, path, phase="research")
    expected = summarize(repo)
    assert runs(repo) == {"chat": 4, "execute_tool": 2, "invoke_agent": 1}
    for seed in range(5):
        forget(repo)
        cuts = random.Random(seed).sample(range(len(content) - 4000, len(content)), 6)
        for cut in [content.index(b"\n") + 1, *sorted(cuts), len(content)]:
            path.write_bytes(content[:cut])
            import_session(repo, path, phase="research")
        assert summarize(repo) == expected
        assert len(find(repo).rows) == 7


def test_a_session_resumed_in_another_trace_takes_up_where_it_left_off(inside):
    repo, path = stored(inside), pi(inside)
    first = import_session(repo, path)
    assert import_session(repo, path, trace_id=hexed("unused", 32)).trace_id == first.trace_id
    second = import_session(repo, pi(inside, "--session", path), trace_id=hexed("t", 32))
    assert (second.added, second.repeated) == (4, 3)
    (_, earlier_end), (later_start, _) = inside.times_of("invoke_agent")
    assert earlier_end < later_start
    assert summarize(repo).usage.total.cost_usd == pytest.approx(sum(costs(path)))


def test_a_fork_and_its_parent_count_once_in_either_order(inside):
    repo, parent = stored(inside), pi(inside)
    fork = pi(inside, "--fork", parent)
    assert (len(costs(parent)), len(costs(fork))) == (2, 4)
    summaries = []
    for order in ([parent, fork], [fork, parent]):
        assert [import_session(repo, path).added for path in order * 2] == [4, 4, 0, 0]
        summaries.append(replace(summarize(repo), span_statuses=[]))
        forget(repo)
    assert summaries[0] == summaries[1]
    assert summaries[0].usage.total.cost_usd == pytest.approx(sum(costs(parent, fork)))


def test_a_delegates_session_adds_nothing_to_what_dispatch_recorded(inside):
    result = inside.dispatch(scripted.bash("true"), scripted.envelope(), role="researcher")
    repo, (path,) = stored(inside), inside.state.glob("repos/*/runs/*/work/sessions/*.jsonl")
    live = summarize(repo)
    done = import_session(repo, path)
    assert (done.added, done.trace_id, summarize(repo)) == (0, result["trace_id"], live)
    forget(repo)
    import_session(repo, path)
    assert summarize(repo).usage.total == live.usage.total
    assert live.usage.total.cost_usd == result["usage"]["cost_usd"]


def test_an_old_session_counts_once_although_pi_gives_it_ids_on_opening_it(inside):
    repo = stored(inside)
    path = pi(inside)
    added_since = ("id", "parentId")
    header, *rest = entries(path)
    del header["version"]
    old = [{key: entry[key] for key in entry if key not in added_since} for entry in rest]
    path.write_text("".join(json.dumps(entry) + "\n" for entry in [header, *old]))
    import_session(repo, path)
    import_session(repo, pi(inside, "--session", path))
    assert len(costs(path)) == runs(repo)["chat"] == 4
    assert summarize(repo).usage.total.cost_usd == pytest.approx(sum(costs(path)))


def test_a_reply_with_no_usage_is_not_free_but_a_refusal_is():
    assert usage.from_pi({"input": 0, "cost": {"total": 0}}).cost == "cost unknown"
    assert usage.from_pi({}, failed=True).cost == "no tokens"


def test_a_model_with_no_price_costs_an_unknown_amount(inside):
    models = inside.pi / "models.json"
    models.write_text(models.read_text().replace('"cost"', '"unused"'))
    repo, path = stored(inside), pi(inside)
    odd = path.read_bytes().replace(b"secret", rb"\ud83d").replace(b"\n", b"\r\n\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + odd + b'[]\n{"type":"mess')
    assert import_session(repo, path).skipped == 2
    total = summarize(repo).usage.total
    assert (total.cost_usd, total.unpriced_calls) == (None, 2)


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "not a file"), ("README.md", "not a Pi session")]
)
def test_what_is_not_a_session_is_refused(inside, name, cause):
    with pytest.raises(QQError, match=cause):
        import_session(stored(inside), inside.repo / name)
