from concurrent.futures import ThreadPoolExecutor

import pytest

from qq.core.errors import QQError
from qq.core.git import repository
from qq.tasks.backlog import tasks, writing
from support.backlog import backlog, write_task


def create(text):
    return writing.create(repository.locate()[0], text)


def test_two_at_once_start_one_backlog_and_leave_nothing_else(inside):
    with ThreadPoolExecutor() as pool:
        assert sorted(task.id for task in pool.map(create, ["Same", "Same"])) == ["T-1", "T-2"]
    assert inside.git("status", "--porcelain") == "?? backlog/"
    assert "T-2 - Same" in backlog(inside, "task", "list", "--plain")
    assert "filesystem_only: true" not in (inside.repo / "backlog/config.yml").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "--help $(touch x) `id` ../../up\n\nC:\\new\\table $& $1\n\n    indented",
        "界" * 300,
        "???",
        "Issue\n\n\n\n## Acceptance Criteria\n- [ ] works\n\n## Implementation Plan\nthink\n---\nend",
    ],
)
def test_text_stays_text(inside, text):
    write_task(inside, "T-1", "First")
    task = create(text)
    assert task.description == text and text.startswith(task.title[:40])
    assert tasks.read(inside.repo).get("T-2") == task


@pytest.mark.parametrize(
    ("text", "reason"),
    [(" \n", "empty"), ("a" * 2_000_000, "limit"), ("a\0", "NUL"), ("a\n<!-- SECTION:DESCRIPTION:END -->\nb", "markers")],
    ids=range(4),
)  # fmt: skip
def test_text_that_cannot_be_kept_is_refused(inside, text, reason):
    with pytest.raises(QQError, match=reason):
        create(text)
    assert tasks.read(inside.repo).tasks == []


def test_the_backlogs_own_settings_apply_but_it_neither_commits_nor_reuses_an_id(inside):
    settings = 'task_prefix: "SHOP"\nzero_padded_ids: 3\ndefault_status: "New"\nauto_commit: true\n'
    head = inside.commit({"backlog/config.yml": f'project_name: "s"\nstatuses: ["New", "Out"]\n{settings}'})  # fmt: skip
    side = inside.worktree()
    write_task(inside, "SHOP-007.1", "On a branch", cwd=side)
    inside.commit({}, cwd=side)
    task = create("Next")
    assert (task.id, task.status) == ("SHOP-008", "New")
    assert inside.git("rev-parse", "HEAD") == head


def test_an_id_just_typed_in_another_worktree_is_not_given_out(inside):
    write_task(inside, "T-1", "First")
    write_task(inside, "T-2", "Not committed", cwd=inside.worktree())
    assert create("Next").id == "T-3"
