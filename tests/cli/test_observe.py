import re

import pytest
from rich.cells import cell_len

from qq.cli import observe
from qq.core.errors import QQError
from qq.models import scripted
from support.observing import hexed, span, stored

PLAN = ["--name", "plan", "--actor", "me", "--start", "2026-03-02T12:00:00Z", "--end", "2026-03-02T13:00:01.5+01:00"]  # fmt: skip


def test_ids_come_from_the_flag_then_the_environment_then_chance(world):
    def ids(*flags, **env):
        return list(world.qq("observe", "record", *PLAN, *flags, env=env).result.values())

    trace, span_id, parent, root = ids()
    assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{trace} {span_id}")
    assert (parent, root) == (None, span_id)
    minted = world.qq("observe", "id", "span").out.strip()
    env = {"QQ_TRACE_ID": trace, "PI_ROOT_SPAN_ID": root, "PI_PARENT_SPAN_ID": hexed("parent")}
    assert ids("--span-id", minted, **env) == [trace, minted, hexed("parent"), root]
    assert ids("--span-id", root, **env | {"PI_PARENT_SPAN_ID": root}) == [trace, root, None, root]
    given = {"trace": "A" * 32, "span": "b" * 16, "parent-span": "c" * 16, "root-span": "d" * 16}
    flags = [f"--{name}-id={value}" for name, value in given.items()]
    assert ids(*flags, **env) == [value.lower() for value in given.values()]


@pytest.mark.parametrize("words", [["record", *PLAN], ["summarize", "--since", "7d"]])
def test_the_quick_commands_import_nothing_slow(world, words):
    done = world.qq("observe", *words, prefix=["sh", "-c", 'exec "$0" -X importtime "$@"'])
    assert "qq.observe.store" in done.err
    assert not re.search("pydantic|multiprocessing| yaml|httpx|psutil|opentelemetry", done.err)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--end", "2026-03-02T11:00:00Z"], "is before --start"),
        (["--phase", "reviw"], "Did you mean 'review'"),
        (["--trace-id", "0" * 32], "not a trace id"),
        (["--attribute", "colour"], "KEY=VALUE"),
        (["--attribute", "cost.usd=nan"], "must be a number"),
        (["--name", " "], "--name is empty"),
        (["--name", "\udcff"], "must be UTF-8"),
    ],
)
def test_a_bad_record_is_refused_and_nothing_is_stored(inside, flags, cause):
    with pytest.raises(QQError, match=cause):
        observe.app(["record", *PLAN, *flags])
    assert inside.spans() == []


@pytest.mark.parametrize("words", [["record", "--name", "x"], ["summarize", "--sinse", "1d"]])
def test_a_mistake_is_still_refused_by_typer(world, words):
    done = world.qq("observe", *words)
    assert done.code == 2 and f"See `qq observe {words[0]} --help`." in done.err


def test_a_dispatch_can_be_summarized_and_shown(world):
    assert "No spans yet" in world.qq("observe", "summarize").out
    result = world.dispatch(scripted.bash("false"), scripted.envelope(), role="researcher")
    found = world.qq("observe", "summarize", "--since", "7d", "--json", cwd=world.worktree()).result
    assert list(found) == [
        "window", "spans", "traces", "skipped", "phases", "recurrence", "statuses", "usage", "span_statuses", "setups",
    ]  # fmt: skip
    assert [(row["phase"], row["spans"]) for row in found["phases"]] == [("research", 1)]
    assert found["usage"]["total"] == result["usage"]
    assert re.search(r"execute_tool +error +1 ", world.qq("observe", "summarize").out)
    shown = world.qq("observe", "show", result["run_id"]).out
    assert re.search(r"\* invoke_agent researcher +\|█+\| .* succeeded", shown)
    assert re.search(r"Critical path: model .*, tools .*, checks .*, waiting ", shown)


def test_long_waterfalls_fold_and_names_stay_text(inside, capsys):
    calls = [span(n, n, n + 1, parent="run", name="chat") for n in range(100)]
    stored(inside, span("run", 0, 100, name="a\x1b]0;x\x07\nb"), *calls)
    observe.summarize()
    observe.show()
    folded = capsys.readouterr().out
    assert "94 shorter calls, 1m34s" in folded
    assert "\x1b" not in folded
    observe.show(everything=True)
    assert capsys.readouterr().out.count("chat") == 100


def test_wide_characters_keep_a_waterfalls_bars_in_line(inside):
    stored(inside, span("a", name="plan"), span("b", name="設計" * 40), span("c", name="実装"))
    rows = [line for line in inside.qq("observe", "show").out.splitlines() if "|" in line]
    assert len(rows) == 3
    assert len({cell_len(row.partition("|")[0]) for row in rows}) == 1
