import os
import shutil
import time
from pathlib import Path

from qq.core import files
from qq.dispatch import runs
from qq.sandbox.records import PrivateRepo
from qq.upkeep.reap import latest
from qq.upkeep.reap.scan import scan
from support.reap import (
    apply_report,
    finished_branch,
    finished_tree,
    repo,
    store_run,
    undo_last,
    verdicts,
)

LONG_AGO = time.time() - 40 * 86400


def with_remote(world):
    world.git("clone", "-q", "--bare", ".", world.root / "origin.git")
    world.git("remote", "add", "origin", world.root / "origin.git")
    world.git("fetch", "-q")


def test_a_scan_from_cron_reports_and_changes_nothing(inside):
    tree = finished_tree(inside)
    inside.commit({"live": "1"}, cwd=inside.worktree("live"))

    def snapshot():
        paths = [*inside.repo.rglob("*"), *tree.rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before = snapshot()
    result = inside.qq("reap", "scan", "--json", env={"PATH": "", "LANG": "C"}).result
    assert {(n["kind"], n["name"]) for n in result["nominations"]} == {
        ("branch", "done"), ("worktree", str(tree)),
    }  # fmt: skip
    assert snapshot() == before
    report = Path(result["report"])
    assert report.with_name("latest").resolve() == report
    assert "| branch | `live` | it has work not in main |" in report.read_text()
    summary = latest.summary(repo())
    assert (summary.report, summary.nominations, summary.applied) == (str(report), 2, False)
    apply_report("latest")
    assert latest.summary(repo()).applied


def test_an_empty_or_failed_scan_still_writes_a_report(inside):
    assert "Nothing." in Path(inside.qq("reap", "scan", "--json").result["report"]).read_text()
    finished_branch(inside)
    inside.configure(repositorys={})
    done = inside.qq("reap", "scan", "--json")
    assert done.code == 1 and not done.result["nominations"]
    assert "repositorys" in repo().state.reap.latest.read_text()


def test_a_scan_fetches_and_says_so_when_it_cannot(inside):
    with_remote(inside)
    inside.git("switch", "-qc", "work")
    inside.commit({"a": "1"})
    inside.git("switch", "-q", "main")
    inside.commit({"unpushed": "1"})
    inside.git("push", "-q", inside.root / "origin.git", "work:main")
    assert verdicts()[0] == {"work"}
    shutil.rmtree(inside.root / "origin.git")
    done = inside.qq("reap", "scan", "--json")
    assert done.code == 0 and done.result["nominations"]
    assert "The fetch failed" in Path(done.result["report"]).read_text()


def test_new_long_lived_and_checked_out_branches_are_held(inside):
    inside.configure(repositories={str(inside.repo): {"keep_branches": ["release/*"]}})
    inside.git("branch", "new")
    for name in ("openwiki/update", "release/1", "merged", "current", "caf\udce9"):
        finished_branch(inside, name)
    finished_tree(inside)
    inside.git("branch", "on-top", "done")
    tree = inside.worktree("caught-up")
    inside.commit({"later": "1"})
    inside.git("merge", "-q", "main", cwd=tree)
    inside.git("symbolic-ref", "refs/heads/master", "refs/heads/main")
    inside.git("switch", "-q", "current")
    nominated, held = verdicts()
    assert nominated == {"merged", "done", str(inside.root / "done")}
    assert all("no commits of its own" in held[name] for name in ("new", "on-top", "caught-up"))
    assert "long-lived" in held["release/1"] and "long-lived" in held["openwiki/update"]
    assert "primary" in held["current"] and "UTF-8" in held["caf\udce9"]


def test_an_empty_branch_is_nominated_once_it_is_no_longer_new(inside):
    inside.env["GIT_COMMITTER_DATE"] = f"{LONG_AGO:.0f} +0000"
    inside.git("branch", "forgotten")
    inside.git("-c", "core.logAllRefUpdates=false", "branch", "unlogged")
    assert verdicts()[0] == {"forgotten"}


def test_a_held_worktree_holds_its_branch_and_a_gone_one_leaves_live_work(inside):
    inside.write(finished_tree(inside) / "draft", "x")
    inside.commit({"live": "1"}, cwd=inside.worktree("live"))
    shutil.rmtree(inside.root / "live")
    nominated, held = verdicts()
    assert nominated == {str(inside.root / "live")} and "draft" in held["done"]
    assert apply_report().removed and len(repo().linked()) == 1
    assert undo_last().restored and len(repo().linked()) == 2


def test_a_merged_pull_request_counts_only_with_the_local_tip_as_its_head(inside, gitea):
    hosted = gitea.host(inside)
    os.environ["GITEA_TOKEN"] = inside.env["GITEA_TOKEN"]
    try:
        inside.git("push", "-q", "origin", "main:side")
        start = inside.git("rev-parse", "main")
        for name, base in (("exact", "main"), ("extended", "main"), ("aside", "side")):
            inside.git("switch", "-qc", name, start)
            inside.commit({name: "1"})
            inside.git("push", "-q", "origin", name)
            pull = hosted.call("POST", "/pulls", head=name, base=base, title=name)
            hosted.merge(pull["number"], "squash")
        inside.git("switch", "-q", "extended")
        inside.commit({"more": "1"})
        inside.git("switch", "-q", "main")
        # With no fetch, only the forge can tell.
        inside.git("config", "--global", "--remove-section", f"credential.{gitea.url}")
        inside.git("config", "protocol.http.allow", "never")
        assert verdicts()[0] == {"exact"}
        os.environ["GITEA_TOKEN"] = "wrong"
        assert verdicts()[0] == set()
    finally:
        del os.environ["GITEA_TOKEN"]


def test_documents_that_cite_removed_paths_go_uncommitted(inside):
    with_remote(inside)
    docs = {
        "code": "\ufeffSee `src/old.py:12`.\r\n", "folder": "All of `./legacy/`.",
        "link": "[it](../../src/old.py#L3)", "prose": "It is in src/old.py.",
        "fine": "`origin/main`, `src/new.py`, `src/planned.py`, `legacy`, https://x.test/src/old.py",
        "edited": "`src/old.py`", "doc-9 - Ideas": "`src/old.py`",
    }  # fmt: skip
    inside.commit({"src/old.py": "1", "src/new.py": "2", "legacy/a": "3"})
    inside.git("rm", "-qr", "src/old.py", "legacy")
    inside.commit({f"backlog/docs/{name}.md": text for name, text in docs.items()})
    inside.write("backlog/docs/edited.md", "`src/old.py` is being rewritten")
    inside.write("backlog/docs/draft.md", "`src/old.py`")
    nominated, held = verdicts()
    assert {Path(name).stem for name in nominated} == {"code", "folder", "link", "prose"}
    assert {Path(name).stem for name in held} == {"edited", "draft"}
    apply_report()
    assert inside.git("status", "--short").count(" D backlog/docs/") == 4
    inside.write("backlog/docs/code.md", "newer")
    assert [remark.name for remark in undo_last().left] == ["backlog/docs/code.md"]
    assert (inside.repo / "backlog/docs/code.md").read_text() == "newer"
    assert " D " not in inside.git("status", "--short")


def old_run(name, tree, branch=None, **fields):
    store_run(name, tree, branch, **fields)
    os.utime(repo().state.run(name).record, (LONG_AGO, LONG_AGO))


def test_old_runs_go_with_their_refs_but_not_live_killed_or_resumable_ones(inside):
    killed, read = finished_tree(inside, "killed"), finished_tree(inside, "read")
    inside.commit({"live": "1"}, cwd=inside.worktree("live"))
    for name in ("r-old", "r-recent"):
        old_run(name, "/gone")
    os.utime(repo().state.run("r-recent").record)
    old_run(
        "r-killed",
        killed,
        "killed",
        private_repos=[PrivateRepo("p", "f", str(killed), "h", "killed")],
    )
    old_run("r-live", read, outcome="running")
    old_run("r-open", inside.root / "live", "live")
    os.utime(files.private_dir(repo().state.root / "checks" / "c-old"), (LONG_AGO, LONG_AGO))
    inside.git("update-ref", "refs/qq/runs/r-old/found-0", "main")
    with files.lock(repo().state.run("r-live").lock):
        nominated, held = verdicts()
    assert nominated == {"r-old", "c-old"}
    assert "was killed" in held["killed"] and "is live" in held["read"]
    apply_report()
    assert "r-old" not in runs.ids(repo()) and not repo().git.refs("refs/qq/runs")
    undo_last()
    assert "r-old" in runs.ids(repo()) and repo().git.refs("refs/qq/runs")


def test_a_branch_just_created_is_held_wherever_and_however_it_was_started(inside):
    inside.git("switch", "-qc", "theirs")
    tip = inside.commit({"a": "1"})
    inside.git("switch", "-q", "main")
    inside.git("merge", "-q", "--no-ff", "--no-edit", "theirs")
    with_remote(inside)
    inside.git("branch", "-D", "theirs")
    inside.git("branch", "theirs", "origin/theirs")
    inside.git("tag", "v1", tip)
    inside.git("worktree", "add", "-qb", "from-tag", inside.root / "hotfix", "v1")
    inside.git("branch", "from-commit", tip)
    inside.git("branch", "from-remote", "origin/theirs")
    inside.git("fetch", "-q", "origin", "main:fetched")
    inside.git("push", "-q", ".", "main:pushed")
    inside.git("update-ref", "refs/heads/plumbed", "main")
    assert verdicts()[0] == {"theirs"}


def test_main_stays_where_develop_is_the_default_branch(inside):
    inside.commit({"released": "1"})
    inside.git("switch", "-qc", "develop")
    inside.commit({"next": "1"})
    with_remote(inside)
    inside.git("remote", "set-head", "origin", "develop")
    assert verdicts() == (set(), {"main": "it is a long-lived branch"})


def test_a_trunk_with_an_unusual_name_is_not_judged_by_the_branch_that_is_checked_out(inside):
    inside.git("branch", "-m", "prod")
    inside.git("switch", "-qc", "topic")
    inside.commit({"next": "1"})
    assert verdicts() == (set(), {"topic": "it has work not in prod"})


def test_an_idle_empty_branch_is_not_called_merged(inside):
    inside.env["GIT_COMMITTER_DATE"] = f"{LONG_AGO:.0f} +0000"
    tree = inside.worktree("idle")
    inside.commit({"newer": "x"})
    inside.git("merge", "main", cwd=tree)
    [evidence] = [n.evidence for n in scan(repo()).nominations if n.kind == "branch"]
    assert evidence.startswith("no commits of its own")
