import random
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from qq.core.errors import QQError
from qq.delivery.trash import storage
from qq.upkeep.reap import latest
from support.reap import (
    apply_report,
    branches,
    finished_branch,
    finished_tree,
    repo,
    undo_last,
    verdicts,
    write_report,
)


def without(report, text):
    return [line for line in report.read_text().split("\n") if text not in line]


@pytest.mark.parametrize(("veto", "end"), [("- branch `done`", " \r\n"), ("- worktree", "\r")])
def test_vetoing_a_branch_or_its_worktree_keeps_both_in_any_editor(inside, veto, end):
    tree = finished_tree(inside)
    finished_branch(inside)
    report = write_report()
    lines = without(report, veto)
    random.Random(1).shuffle(lines)
    report.write_bytes(("\ufeff" + end.join(lines)).encode())
    done = apply_report(report)
    assert tree.exists() and branches(inside) == {"main", "done"}
    assert "`merged`" in done.report.read_text() and len(done.kept) == 1


def test_a_line_that_is_commented_out_or_edited_through_latest_is_a_veto(inside):
    for name in ("a", "b", "c", "d"):
        finished_branch(inside, name)
    report = write_report()
    text = report.read_text().replace("- branch `a`", "# - branch `a`")
    report.write_text(text.replace("- branch `b`", "<!--\n- branch `b`").replace("- branch `c`", "-->\n- branch `c`"))  # fmt: skip
    link = report.with_name("latest")
    link.unlink()
    link.write_text("\n".join(without(report, "`c`")))
    apply_report(report)
    assert branches(inside) == {"main", "a", "b", "c"}


def test_what_changed_or_appeared_after_the_scan_stays(inside):
    more, dirty, again = (finished_tree(inside, name) for name in ("more", "dirty", "again"))
    finished_branch(inside, "gained")
    report = write_report()
    inside.commit({"new": "1"}, cwd=more)
    inside.write(dirty / "draft", "x")
    inside.commit({"again": "1"}, cwd=again)
    inside.git("merge", "-q", "--no-edit", "again")
    inside.git("worktree", "add", "-q", inside.root / "gained", "gained")
    finished_branch(inside, "later")
    done = apply_report(report)
    assert not done.removed and len(done.kept) == 7 and len(branches(inside)) == 6


def test_a_report_is_never_executed_and_cannot_nominate(inside):
    names = ["$(touch${IFS}pwned)", "a`touch${IFS}pwned`b", "x|y<b>;é", "a\u2028b"]
    for name in names:
        finished_branch(inside, name)
    inside.commit({"live": "1"}, cwd=inside.worktree("live"))
    report = write_report()
    mark = report.read_text().partition("is an ancestor) ")[2][:18]
    report.write_text(report.read_text() + f"\n- branch `live`: x {mark}\n$(touch pwned)\n")
    assert {remark.name for remark in apply_report(report).removed} == set(names)
    assert branches(inside) == {"main", "live"} and not list(inside.root.rglob("pwned"))
    assert len(undo_last(report).restored) == len(names)


def test_other_files_and_other_repositories_reports_are_refused(inside, monkeypatch):
    finished_branch(inside)
    report = write_report()
    inside.git("clone", "-q", ".", inside.root / "other" / "shop")
    headless = inside.write(inside.root / "copy.md", "\n".join(without(report, "Report")))
    for wrong, complaint in (("README.md", "not a report"), ("none", "no report")):
        with pytest.raises(QQError, match=complaint):
            apply_report(wrong)
    with pytest.raises(QQError, match="what an apply did"):
        apply_report(apply_report(headless).report)
    monkeypatch.chdir(inside.root / "other" / "shop")
    for path in (report, headless):
        with pytest.raises(QQError, match="another repository"):
            apply_report(path)


def test_one_failure_does_not_stop_the_rest(inside):
    for name in "abcde":
        finished_branch(inside, name)
    inside.write(".git/refs/heads/c.lock", "")
    done = inside.qq("reap", "apply", write_report(), "--json")
    assert done.code == 1 and [remark["name"] for remark in done.result["failed"]] == ["c"]
    assert branches(inside) == {"main", "c"} and done.result["trash_bytes"] > 0


def test_trash_goes_for_good_only_after_its_retention(inside):
    finished_tree(inside)
    apply_report()
    assert not verdicts()[0]
    (batch,) = storage.batches(repo())
    batch.time -= storage.RETENTION + timedelta(hours=1)
    storage.save(repo(), batch)
    assert verdicts()[0] == {batch.id} and "for good: done, " in write_report().read_text()
    apply_report()
    assert storage.size(repo()) == 0 and not repo().git.refs("refs/qq")


def test_the_command_that_a_scan_prints_keeps_its_vetoes_after_another_scan(inside):
    for name in "ab":
        finished_branch(inside, name)
    command = inside.qq("reap", "scan").out.partition("then run: qq ")[2].split()
    report = Path(latest.summary(repo()).report)
    report.write_text("\n".join(without(report, "`a`")))
    write_report()
    assert inside.qq(*command).code == 0 and branches(inside) == {"main", "a"}


def test_text_that_is_not_utf_8_stops_nothing_and_comes_back(inside):
    finished_branch(inside)
    inside.git("config", "branch.merged.description", "caf\udce9")
    inside.git("worktree", "add", "-qb", "caf\udce9", inside.root / "gone")
    shutil.rmtree(inside.root / "gone")
    assert [remark.name for remark in apply_report().removed] == ["merged"]
    undo_last()
    assert inside.git("config", "branch.merged.description") == "caf\udce9"


def test_a_worktree_that_cannot_be_examined_fails_the_apply_and_a_changed_one_is_kept(inside):
    broken = finished_tree(inside, "broken")
    edited = finished_tree(inside, "edited")
    path = write_report()
    inside.write(".git/worktrees/broken/index", "not an index")
    inside.write(edited / "draft", "x")
    done = apply_report(path)
    assert [remark.name for remark in done.failed] == [str(broken)]
    assert {remark.name for remark in done.kept} == {str(edited), "broken", "edited"}
    assert not done.removed
