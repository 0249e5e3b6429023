import random

import pytest
import yaml

from qq.core.errors import QQError
from qq.core.git import repository
from qq.delivery import orders
from qq.tasks.backlog import markdown, tasks
from qq.tasks.backlog.layout import Layout, blocks
from qq.tasks.backlog.listing import Backlog
from qq.tasks.base import Criterion, Task
from support.backlog import backlog, write_task


def load():
    return tasks.load(repository.locate()[0])


def ready(found):
    return [task for task in found.open() if not found.waiting_on(task)]


def ids(found):
    return [task.id for task in found]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_what_the_real_cli_writes_is_read_back(inside):
    title = "Fix: the 'price' of #1, " + "and a title long enough to wrap " * 4 + "é"
    backlog(inside, "init", "shop", "--defaults", "--integration-mode=none", "--task-prefix=SHOP", "--zero-padded-ids=3")  # fmt: skip
    details = ["-d", "Why\n\n## Inner\nmore", "--ac", "one", "--ac", "two", "--plan", "1. go"]
    backlog(inside, "task", "create", title, *details, "--notes", "seen", "--priority", "high")
    backlog(inside, "task", "create", "Part", "--parent", "SHOP-001", "--dep", "SHOP-001")
    backlog(inside, "task", "edit", "SHOP-001", "--check-ac", "2")
    found = load()
    task = found.get("shop-1")
    assert (task.id, task.title, task.priority) == ("SHOP-001", title, "high")
    assert (task.description, task.plan, task.notes) == ("Why\n\n## Inner\nmore", "1. go", "seen")
    assert task.criteria == [Criterion("one", False), Criterion("two", True)]
    assert found.waiting_on(found.get("1.1")) == ["SHOP-001"]
    assert found.problems == []


def test_the_test_helper_writes_what_the_cli_would(inside):
    def undated(path):
        return [line for line in path.read_text().split("\n") if "created_date" not in line]

    write_task(inside, "T-1", "First")
    options = {"dependencies": ["T-1"], "priority": "low", "criteria": ["a"], "plan": "go"}
    path = write_task(inside, "T-2", "Fix: a cart", description="why", **options)
    ours = undated(path)
    path.unlink()
    backlog(inside, "task", "create", "Fix: a cart", "-d", "why", "--dep=T-1", "--priority=low", "--ac=a", "--plan=go")  # fmt: skip
    assert undated(path) == ours


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_written_by_hand_reads_like_a_clean_one(inside, end):
    text = (
        "\ufeff---\nID_NOTE: x\nid: T-1.10\ntitle: 1.10\nstatus: done\nassignee: @sam\n"
        "dependencies: T-9\n---\n## description\nWhy\n\n## Acceptance Criteria\n"
        "- [X] first\n- [ ] second,\n  wrapped\n\n## Definition of Done\n- [ ] other\n"
    )
    inside.write("backlog/tasks/t-1.10 - x.md", text.replace("\n", end))
    inside.write("backlog/tasks/README.md", "About this folder")
    found = load()
    [task] = found.tasks
    assert (task.id, task.title, task.description, task.done) == ("T-1.10", "1.10", "Why", True)
    assert [(c.text, c.done) for c in task.criteria] == [("first", True), ("second,\n  wrapped", False)]  # fmt: skip
    assert (task.dependencies, found.problems) == (["T-9"], [])


def parsed(front, body=""):
    return markdown.parse(f"---\nid: T-1\n{front}\n---\n{body}".encode(), "f", Layout())


def test_keys_in_another_case_and_dependencies_on_one_line_count():
    task = parsed("Status: To Do\nstatus: Done\nDependencies: T-2, T-3")
    assert (task.done, task.dependencies) == (True, ["T-2", "T-3"])


def test_text_outside_the_usual_sections_and_boxes_joins_the_notes():
    task = parsed("", (
        "Urgent.\n## Description\nWhy\n## Constraints\nNo new tables.\n"
        "## Acceptance Criteria\n- [ ] boxed\n- plain\n1. numbered\n"
        "## Implementation Notes\n<!-- SECTION:NOTES:BEGIN -->\nSeen\n<!-- SECTION:NOTES:END -->\nPS"
    ))  # fmt: skip
    assert (task.description, task.criteria) == ("Why", [Criterion("boxed")])
    assert [line for line in task.notes.split("\n") if line] == [
        "Seen", "### Constraints", "No new tables.", "### Implementation Notes", "PS",
        "### Description", "Urgent.", "### Further acceptance criteria", "- plain", "1. numbered",
    ]  # fmt: skip


def test_a_long_run_of_spaces_is_read_in_one_pass():
    """A pattern that backtracked over these would take many minutes."""
    gap = " " * 400_000
    task = parsed("", f"## a{gap}b\n## Acceptance Criteria\n- [ ]{gap}\n- [ ] last")
    assert task.criteria == [Criterion("last")]
    assert blocks(f"a{gap}\nb: c") == {"b": "b: c\n"}


def test_ready_is_open_and_unblocked_by_priority_then_id(inside):
    for number, priority in [(10, None), (2, None), (3, "low"), (4, "high")]:
        write_task(inside, f"T-{number}", "Open", priority=priority)
    write_task(inside, "T-5", "Finished", status="Done")
    write_task(inside, "T-6", "Freed", dependencies=["t-05"], priority="medium")
    write_task(inside, "T-7", "Waits", dependencies=["T-2", "T-5"])
    write_task(inside, "T-8", "Lost", dependencies=["T-99"])
    found = load()
    assert ids(ready(found)) == ["T-4", "T-6", "T-3", "T-2", "T-10"]
    assert found.waiting_on(found.get("T-7")) == ["T-2"]
    assert found.problems == ["T-8 depends on T-99, which does not exist."]


def test_done_follows_the_configs_statuses_and_the_completed_folder(inside):
    config = 'project_name: "a "quoted" name"\nstatuses:\n- Open\n- Shipped\ntask_prefix: "T"\n'
    inside.write("backlog/config.yml", config)
    write_task(inside, "T-1", "A", status="Shipped")
    write_task(inside, "T-2", "B", status="Done")
    old = write_task(inside, "T-3", "C", status="Open")
    inside.write(f"backlog/completed/{old.name}", old.read_text())
    old.unlink()
    assert [task.done for task in load().tasks] == [True, False, True]


@pytest.mark.parametrize("place", ["hidden", "configured", "linked inside", "linked outside"])
def test_the_backlog_is_found_where_it_is_kept(inside, place):
    write_task(inside, "T-1", "A")
    usual = inside.repo / "backlog"
    name = {"hidden": ".backlog", "linked outside": "../plans"}.get(place, "plans")
    usual.rename(inside.repo / name)
    if place == "configured":
        inside.write("backlog.config.yml", "project_name: shop\nbacklog_directory: plans\n")
    elif place != "hidden":
        usual.symlink_to(name)
    assert load().get("T-1").path == f"{name.replace('../plans', 'backlog')}/tasks/t-1 - A.md"


def test_broken_files_duplicates_and_cycles_are_named_and_hide_nothing(inside):
    write_task(inside, "T-1", "Fine")
    write_task(inside, "T-2", "One")
    write_task(inside, "T-02", "Other")
    write_task(inside, "T-3", "Hen", dependencies=["T-4"])
    write_task(inside, "T-4", "Egg", dependencies=["T-3"])
    write_task(inside, "T-5", "Omelette", dependencies=["T-4"])
    inside.write("backlog/tasks/t-6 - bad.md", "---\nid: T-6\ntitle: [\n---\n")
    inside.write("backlog/tasks/t-7 - binary.md", b"\xff\xfe")
    (inside.repo / "backlog/tasks/t-8 - dangling.md").symlink_to("nowhere")
    found = load()
    assert ids(ready(found)) == ["T-1"] and len(found.problems) == 5
    assert found.get("T-5").title == "Omelette"
    reasons = {
        "T-2": "t-02 - Other.md and .*t-2 - One.md", "T-4": "T-3 -> T-4 -> T-3",
        "T-6": "line 4: not valid YAML", "T-7": "not UTF-8", "T-8": "cannot be read", "T-9": "no Task",
    }  # fmt: skip
    for id, reason in reasons.items():
        with pytest.raises(QQError, match=reason):
            found.get(id)


def test_exactly_the_tasks_that_wait_on_themselves_are_refused():
    dice = random.Random(3)
    for _ in range(150):
        graph = {f"T-{n}": [f"T-{dice.randrange(8)}" for _ in range(dice.randrange(3))] for n in range(8)}  # fmt: skip
        found = Backlog(Layout(), [Task(k, "", dependencies=v) for k, v in graph.items()], {})  # fmt: skip
        for id, direct in graph.items():
            reach = set(direct)
            for _ in graph:
                reach |= {step for near in reach for step in graph[near]}
            if id in reach:
                with pytest.raises(QQError, match=f"cycle: .*{id}"):
                    found.get(id)
            else:
                assert found.get(id).id == id


def test_any_title_survives_and_any_damage_is_an_expected_error():
    dice = random.Random(5)
    for _ in range(400):
        title = (
            "".join(dice.choices("ab :#'\"-@[]{}é\\*&", k=dice.randrange(1, 150))).strip() or "a"
        )
        front = yaml.safe_dump({"id": "T-1", "title": title}, width=30)
        content = bytearray(f"---\n{front}---\n<!-- AC:BEGIN -->\n- [ ] #1 a\n".encode())
        assert markdown.parse(bytes(content), "t.md", Layout()).title == title
        content[dice.randrange(len(content))] = dice.randrange(256)
        try:
            assert markdown.parse(bytes(content), "t.md", Layout()).id
        except QQError as error:
            assert "t.md" in str(error)


def test_the_fetched_default_branch_counts_before_it_is_pulled(inside):
    write_task(inside, "T-1", "Edited here")
    write_task(inside, "T-2", "Stale here", dependencies=["T-1"])
    inside.commit({})
    other = inside.root / "other"
    inside.git("clone", "-q", inside.repo, other)
    edit(other / "backlog/tasks/t-1 - Edited-here.md", "To Do", "Done")
    edit(other / "backlog/tasks/t-2 - Stale-here.md", "Stale here", "Reworded")
    write_task(inside, "T-3", "Only there", cwd=other)
    write_task(inside, "T-4", "Their four", status="Done", cwd=other)
    inside.commit({}, cwd=other)
    inside.git("remote", "add", "origin", other)
    inside.git("fetch", "-q")
    edit(inside.repo / "backlog/tasks/t-1 - Edited-here.md", "Edited here", "Mine")
    write_task(inside, "T-4", "Our four")
    found = load()
    assert (found.get("T-1").title, found.get("T-1").done) == ("Mine", True)
    assert [task.title for task in ready(found)] == ["Reworded", "Only there"]
    with pytest.raises(QQError, match="Renumber"):
        found.get("T-4")
    assert not tasks.read(inside.repo).get("T-1").done


def test_every_field_that_the_cli_writes_reaches_the_implementer(inside):
    write_task(inside, "T-1", "Checkout", description="All of paying.")
    flags = "--parent=T-1 --dod=Walrus --ref=src/pelican.py --doc=docs/heron.md --labels=qq,ui"
    backlog(inside, "task", "create", "Part", *flags.split(), "--assignee=@sam")
    backlog(inside, "task", "edit", "T-1.1", "--comment=Leave the otter alone.")
    task = load().get("T-1.1")
    assert (task.labels, task.assignees, task.parent) == (["qq", "ui"], ["@sam"], "T-1")
    assert tasks.find(repository.locate()[0], ["T-1.1"]) == {"T-1.1": task}
    order = orders.for_implementer(task)
    for word in ("Walrus", "pelican", "heron", "otter", "All of paying."):
        assert word in order


@pytest.mark.parametrize(
    "front", ["assignee: [@sam, '@kim']", "assignee:\n  - @sam\n  - '@kim'\nreporter: @lee"]
)
def test_handles_need_no_quotes(front):
    assert parsed(front).assignees == ["@sam", "@kim"]


def test_a_reference_with_a_colon_is_its_text():
    assert parsed("references:\n  - see: a.py\n  - b.py").references == ["see: a.py", "b.py"]


def test_the_body_may_start_on_the_line_that_closes_the_front_matter():
    content = b"---\nid: T-1\n---## Description\nWhy\n\n---\nand more"
    assert markdown.parse(content, "f", Layout()).description == "Why\n\n---\nand more"
