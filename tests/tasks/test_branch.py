import re
import shutil

import pytest

from qq.core.errors import QQError
from qq.core.git import Git, repository
from qq.tasks.backlog import copies, tasks
from qq.tasks.backlog.branch import TaskFile
from support.backlog import write_task

PATH = "backlog/tasks/t-1 - Cart.md"


class Change:
    """T-1 and a worktree for it."""

    def __init__(self, world, base="main"):
        self.world, self.tree = world, world.root / "change"
        world.git("worktree", "add", "-q", "-b", "change", self.tree, base)
        self.repo, self.checkout = repository.locate(self.tree)
        self.task = tasks.load(self.repo).get("T-1")
        self.file = TaskFile(self.repo, self.task)

    def carry(self, edited=False):
        return self.file.carry(self.checkout, edited)

    def close(self, summary="Added a cart."):
        return self.file.close(self.checkout, summary)

    def git(self, *args):
        return self.world.git(*args, cwd=self.tree)

    def land(self, incoming="change"):
        with copies.set_aside(self.repo, incoming):
            Git(self.repo.common, self.repo.primary).run("merge", "--ff-only", incoming)


@pytest.fixture
def file(inside):
    return write_task(inside, "T-1", "Cart", criteria=["adds", "removes"])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("state", ["untracked", "staged", "modified"])
@pytest.mark.parametrize("squash", [False, True])
def test_a_task_is_carried_closed_and_landed(inside, file, state, squash):
    if state == "staged":
        inside.git("add", "-A")
    elif state == "modified":
        inside.commit({})
        edit(file, "labels: []", "labels: [shop]")
    other = write_task(inside, "T-2", "Private")
    change = Change(inside)
    assert change.carry() == change.git("rev-parse", "HEAD") and change.carry() is None
    assert (change.tree / PATH).read_text() == file.read_text()
    assert change.close() and change.carry() is None
    assert change.git("status", "--porcelain") == ""
    squashed = inside.git("commit-tree", "-p", "main", "-m", "Squash", "change^{tree}")
    change.land(squashed if squash else "change")
    assert tasks.read(inside.repo).get("T-1").done
    assert inside.git("status", "--porcelain") == f'?? "backlog/tasks/{other.name}"'


def test_an_unpushed_task_is_carried_and_a_new_title_leaves_one_file(inside, file):
    pushed = inside.commit({})
    file.rename(file.with_name("t-1 - Basket.md"))
    inside.commit({})
    change = Change(inside, pushed)
    assert change.carry()
    assert tasks.read(change.tree).get("T-1").path.endswith("Basket.md")
    assert change.git("status", "--porcelain") == ""


def test_a_task_renamed_but_not_committed_lands(inside, file):
    inside.commit({})
    file.rename(file.with_name("t-1 - Basket.md"))
    change = Change(inside)
    assert change.carry() and change.close()
    change.land()
    assert inside.git("status", "--porcelain") == ""


def edited_upstream(inside):
    inside.commit({})
    upstream = inside.worktree()
    edit(upstream / PATH, "adds", "adds quickly")
    inside.git("update-ref", "refs/remotes/origin/main", inside.commit({}, cwd=upstream))
    inside.git("remote", "add", "origin", upstream)
    return Change(inside, "side")


def test_a_stale_copy_does_not_undo_a_newer_one_and_two_edits_are_refused(inside, file):
    change = edited_upstream(inside)
    assert change.carry() is None
    edit(file, "removes", "drops")
    with pytest.raises(QQError, match="changed both"):
        change.carry()


def test_closing_is_confined_keeps_unknown_keys_and_runs_no_status_command(confined, inside, file):
    hook = f"onStatusChange: touch {inside.root}/ran\n"
    extra = f"# a note\nestimate:\n  days: 3\n{hook}"
    edit(file, "assignee:", f"{extra}assignee:")
    edit(inside.repo / "backlog/config.yml", '"Done"]\n', f'"Shipped"]\n{hook}')
    inside.commit({})
    change = Change(inside)
    inside.write(change.tree / "staged.txt", "not the Task")
    change.git("add", "staged.txt")
    summary = "--done\n\n\n## Notes\n<!-- SECTION:FINAL_SUMMARY:END -->\n- [ ] $& a\\nb"
    commit = change.close(summary)
    assert change.git("show", "--name-only", "--format=%an: %s", commit).split("\n") == [
        "Operator: Close T-1: Cart", "", PATH,
    ]  # fmt: skip
    task = tasks.read(change.tree).get("T-1")
    assert (task.status, [c.done for c in task.criteria]) == ("Shipped", [True, True])
    assert task.summary.startswith("--done") and task.summary.endswith("$& a\\nb")
    assert extra in (change.tree / PATH).read_text()
    assert not (inside.root / "ran").exists() and "To Do" in file.read_text()
    assert change.close(summary) is None


def test_a_task_gets_one_closing_commit_until_it_is_reopened(inside, file):
    inside.commit({})
    change = Change(inside)
    assert change.close("First.") and change.close("Reworded.") is None
    edit(change.tree / PATH, "First.", "A reviewer's wording.")
    inside.commit({"more.txt": "work"}, cwd=change.tree)
    assert change.close("Reworded again.") is None
    assert tasks.read(change.tree).get("T-1").summary == "A reviewer's wording."
    edit(change.tree / PATH, "- [x] #2", "- [ ] #2")
    inside.commit({}, cwd=change.tree)
    assert change.close("Last.") and tasks.read(change.tree).get("T-1").summary == "Last."


OWN_SUMMARY = (
    "<!-- AC:END -->\n\n## Final Summary\n\n<!-- SECTION:FINAL_SUMMARY:BEGIN -->\n"
    "Signed off by the operator.\n<!-- SECTION:FINAL_SUMMARY:END -->"
)


@pytest.mark.parametrize(
    "edits",
    [
        {"[ ]": "[x]"},
        {"To Do": "Done"},
        {"[ ]": "[x]", "To Do": "Done", "<!-- AC:END -->": OWN_SUMMARY},
        {"[ ]": "[x]", "To Do": "Dropped", "<!-- AC:END -->": OWN_SUMMARY},
        {"[ ]": "[x]", "To Do": "Done", "<!-- AC:END -->": OWN_SUMMARY, "- [x] #2 removes\n": ""},
    ],
    ids=["ticks", "status", "everything", "another done status", "a criterion dropped"],
)
def test_a_delegates_own_closing_is_replaced(inside, file, edits):
    edit(inside.repo / "backlog/config.yml", '"Done"]', '"Done", "Dropped"]')
    inside.commit({})
    change = Change(inside)
    text = file.read_text()
    for old, new in edits.items():
        text = text.replace(old, new)
    inside.commit({PATH: text}, "Close T-1: Cart", cwd=change.tree)
    assert change.close("Added a cart.") and change.close("Reworded.") is None
    task = tasks.read(change.tree).get("T-1")
    assert (task.status, task.summary) == ("Done", "Added a cart.")
    assert [(c.text, c.done) for c in task.criteria] == [("adds", True), ("removes", True)]
    assert "Signed off" not in (change.tree / PATH).read_text()


@pytest.mark.parametrize(
    "body",
    [
        "## Acceptance Criteria\n\n- [ ] adds\n- [ ] removes\n",
        "## acceptance criteria\nAll of:\n* [X] adds\n* [ ] removes,\n  wrapped\n\n## Links\nx\n",
        "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #4 adds\n- [ ] removes\n<!-- AC:END -->\n",
        "## Description\n\n<!-- SECTION:DESCRIPTION:BEGIN -->\nPasted\n\n\n## Acceptance Criteria\n"
        "- [ ] quoted\n\n## Final Summary\nquoted\n<!-- SECTION:DESCRIPTION:END -->\n\n"
        "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 adds\n- [ ] #2 removes\n<!-- AC:END -->\n",
        "## Acceptance Criteria\n- [ ] adds\n  - [ ] nested\n\t- [x] deeper\n- [ ] removes\n",
        "## Acceptance Criteria\n- [ ] adds\n- [ ] removes\n\n## Final Summary\n\n## Links\nkept\n",
        "## Acceptance Criteria (Optional)\n\n  - [ ] adds, with an optional\n- [ ] removes\n",
        "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 adds\n- [ ] #2 removes\n<!-- AC:END -->\n\n"
        "## Acceptance Criteria\n\n- [ ] another\nwith a remark\n",
    ],
    ids=["no markers", "spellings", "unnumbered", "headings", "nested", "summary", "indented", "twice"],
)  # fmt: skip
def test_a_task_saved_by_hand_is_closed_with_no_word_lost(inside, body):
    text = f"---\nid: T-1\ntitle: Cart\n---\n\n{body}"
    inside.commit({PATH: text.replace("\n", "\r\n")})
    change = Change(inside)
    change.close()
    assert [c.done for c in tasks.read(change.tree).get("T-1").criteria] == [True, True]
    assert b"status: Done\r\n" in (change.tree / PATH).read_bytes()
    assert tasks.read(change.tree).get("T-1").description == change.task.description
    assert set(re.findall(r"[a-z]{4,}", body.lower())) <= set(re.findall(r"[a-z]+", (change.tree / PATH).read_text().lower()))  # fmt: skip
    assert change.close() is None


@pytest.mark.parametrize("link", ["backlog", "backlog/tasks", PATH])
@pytest.mark.parametrize("committed", [False, True])
def test_a_planted_symlink_redirects_no_write(inside, file, link, committed):
    inside.commit({})
    change = Change(inside)
    victim = inside.root / "victim"
    shutil.copytree(inside.repo / "backlog", victim / "backlog")
    (change.tree / link).rename(inside.root / "moved")
    (change.tree / link).symlink_to(victim / link)
    if committed:
        inside.commit({}, cwd=change.tree)
    change.close()
    assert (victim / PATH).read_text() == file.read_text()
    assert "status: Done" in change.git("show", f"HEAD:{PATH}")
    assert (change.tree / PATH).resolve() == change.tree / PATH


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("labels: []", "labels: [noted]", True),
        ("removes", "does nothing", False),
        ("labels: []", "onStatusChange: date", False),
    ],
)
def test_the_branchs_edits_stay_unless_they_change_the_terms(inside, file, old, new, kept):
    inside.commit({})
    change = Change(inside)
    edit(change.tree / PATH, old, new)
    inside.commit({}, cwd=change.tree)
    change.close()
    assert (new in (change.tree / PATH).read_text()) == kept


def test_a_close_cut_short_is_finished_by_the_next(inside, file):
    before = inside.commit({})
    change = Change(inside)
    change.close()
    change.git("update-ref", "HEAD", before)  # the branch moves last
    assert change.close() and change.git("status", "--porcelain") == ""
    assert change.git("rev-list", "--count", "main..") == "1"


@pytest.mark.parametrize("works", [True, False])
def test_commits_are_signed_when_signing_works(inside, file, works):
    signer = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature"
    inside.git("config", "gpg.program", inside.program("signer", signer if works else "exit 1"))
    inside.git("config", "commit.gpgSign", "true")
    assert ("gpgsig" in inside.git("cat-file", "commit", Change(inside).carry())) == works


@pytest.mark.parametrize("how", ["symlink", "ignored"])
def test_a_backlog_kept_out_of_the_repository_is_closed_in_place(inside, file, how):
    if how == "symlink":
        (inside.repo / "backlog").rename(inside.root / "plans")
        (inside.repo / "backlog").symlink_to(inside.root / "plans")
    inside.commit({".gitignore": "backlog/\n"})
    change = Change(inside)
    assert change.carry() is None and change.close() is None
    assert "To Do" in file.read_text()
    change.file.close_in_place("Added.")
    assert tasks.load(change.repo).get("T-1").summary == "Added."


def test_landing_never_loses_a_later_edit_and_puts_copies_back(inside, file):
    change = Change(inside)
    change.carry()
    change.close()
    change.file.close_in_place("Not for this backlog.")
    edit(file, "To Do", "In Progress")
    before = inside.git("status", "--porcelain", "-uall"), file.read_text()
    with pytest.raises(QQError, match="would be overwritten"):
        change.land()
    assert (inside.git("status", "--porcelain", "-uall"), file.read_text()) == before


def test_a_carried_copy_is_remembered_only_while_the_primary_checkout_has_it(inside, file):
    change = Change(inside)
    change.carry()
    change.close()
    edit(file, "adds", "adds quickly")
    assert change.carry(edited=True)
    copies.forget_carried(change.repo)
    assert list(change.repo.git.refs("refs/qq").values()) == [inside.git("hash-object", file)]
    change.land()
    copies.forget_carried(change.repo)
    assert not change.repo.git.refs("refs/qq")


def test_a_primary_checkout_that_is_behind_does_not_bring_old_criteria_back(inside, file):
    change = edited_upstream(inside)
    edit(change.tree / PATH, "removes", "does nothing")
    inside.commit({}, cwd=change.tree)
    change.close()
    criteria = tasks.read(change.tree).get("T-1").criteria
    assert [criterion.text for criterion in criteria] == ["adds quickly", "removes"]


def test_closing_ticks_the_definition_of_done_that_the_operator_wrote(inside, file):
    boxes = "- [ ] #1 docs\n- [x] #2 tests"
    section = f"\n## Definition of Done\n<!-- DOD:BEGIN -->\n{boxes}\n<!-- DOD:END -->\n"
    inside.commit({file.relative_to(inside.repo): file.read_text() + section})
    change = Change(inside)
    edit(change.tree / PATH, "- [ ] #1 docs\n", "")
    inside.commit({}, cwd=change.tree)
    change.close()
    closed = tasks.read(change.tree).get("T-1").definition_of_done
    assert [(box.text, box.done) for box in closed] == [("docs", True), ("tests", True)]
