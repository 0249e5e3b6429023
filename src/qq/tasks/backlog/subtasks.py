"""Writing a plan into the backlog, as subtasks of its goal. All are made before any is placed."""

import re
from textwrap import indent

import yaml

from qq.core import files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import id_key, one_line
from qq.tasks.backlog import cli, markdown, tasks, writing
from qq.tasks.backlog.layout import Layout
from qq.tasks.base import Task
from qq.tasks.plan import Goal, Plan, overview, reference_to

_PLAIN_ID = re.compile(r"\w[\w.-]*")  # any other would not be safe in a file name
_ASSIGNEES = "qq-assignees"  # a placeholder, since the CLI takes only one name


def create(repo: Repository, goal: Goal, plan: Plan) -> list[Task]:
    """Returns the goal's Task, which is made if there is none, and then its new subtasks."""
    with writing.locked(repo) as layout, cli.scratch(layout) as scratch:
        known = tasks.load(repo)
        drafts = _Drafts(scratch, layout, goal)
        if goal.task:
            parent = known.get(goal.task)
            siblings = [task.id for task in known.tasks if _is_under(task.id, parent.id)]
            drafts.stand_in_for([parent.id, *siblings, *parent.dependencies])
        else:
            ids = [task.id for task in known.tasks]
            last = writing.last_id(repo, layout, layout.prefix, known=ids)
            drafts.stand_in_for([last] if last else [])
            origin = f"--ref={reference_to(goal)}"
            parent = drafts.add(plan.title, goal.text, origin)
        made: dict[str, Task] = {}
        for part in plan.tasks:
            needs = [made[key].id for key in part.depends_on] or parent.dependencies
            criteria = [one_line(text, 2000) for text in part.criteria]
            flags = [f"--parent={parent.id}", *(f"--ac={text}" for text in criteria)]
            flags += [f"--dep={id}" for id in needs]
            made[part.key] = drafts.add(
                part.title, part.description, *flags, plan=overview(plan, part)
            )
        for path, content in drafts.contents.items():
            writing.place(repo.primary / path, content)
    return [parent, *made.values()]


def _is_under(id: str, parent: str) -> bool:
    return id_key(id).startswith(f"{id_key(parent)}.")


class _Drafts:
    """Tasks in a scratch project, where the CLI numbers them and checks their links."""

    def __init__(self, scratch: cli.Scratch, layout: Layout, goal: Goal) -> None:
        self.goal = goal
        self.scratch = scratch
        self.layout = layout
        self.folder = scratch.folder / "tasks"
        self.contents: dict[str, bytes] = {}  # by the path that each is to have

    def stand_in_for(self, ids: list[str]) -> None:
        for id in filter(_PLAIN_ID.fullmatch, ids):
            stub = f"---\nid: {id}\ntitle: known\n---\n"
            files.write_atomic(self.folder / f"{id.lower()} - known.md", stub)

    def add(self, title: str, description: str, *flags: str, plan: str = "") -> Task:
        sections = {"description": description, "plan": plan}
        texts = {
            name: writing.checked_text(text, f"The {name}").strip()
            for name, text in sections.items()
            if text
        }
        before = set(self.folder.glob("*.md"))
        placeholders = [f"--{name}={cli.PLACEHOLDER}" for name in texts]
        options = [*placeholders, *self._inherited_flags(), *flags]
        self.scratch.run("task", "create", *options, "--", writing.title_of(title))
        [file] = set(self.folder.glob("*.md")) - before
        start, *gaps = file.read_bytes().rsplit(cli.PLACEHOLDER.encode(), len(texts))
        assignees = yaml.safe_dump(self.goal.assignees, allow_unicode=True)
        content = start.replace(f"  - {_ASSIGNEES}\n".encode(), indent(assignees, "  ").encode())
        for text, gap in zip(texts.values(), gaps, strict=True):
            content += text.encode() + gap
        task = markdown.parse(content, f"{self.layout.folder}/tasks/{file.name}", self.layout)
        if any(getattr(task, name) != text for name, text in texts.items()):
            raise QQError(
                f"Backlog.md would not keep '{task.title}' whole. Remove its section markers."
            )
        self.contents[task.path] = content
        return task

    def _inherited_flags(self) -> list[str]:
        values = {
            "labels": ",".join(self.goal.labels),
            "assignee": _ASSIGNEES if self.goal.assignees else "",
            "milestone": self.goal.milestone,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]
