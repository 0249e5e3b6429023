"""A plan: a goal split into Tasks that do not exist yet."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from msgspec import Meta, Struct

from qq.core import documents
from qq.core.errors import QQError, suggestion
from qq.core.text import id_key

MOST_PARTS = 50
_ORIGIN = "planned from "
Text = Annotated[str, Meta(pattern=r"^(?=[^\x00]*$)\s*\S", description="text")]


class Goal(Struct):
    text: str
    task: str = ""  # the Task in the backlog that it is, if it is one
    issue: str = ""  # or the issue
    # What the plan's Tasks inherit, so that a filter for the goal admits them.
    labels: list[str] = []
    assignees: list[str] = []
    milestone: str = ""


class Part(Struct, forbid_unknown_fields=True):
    key: Text  # by which other parts name it
    title: Text
    description: Text
    criteria: Annotated[list[Text], Meta(min_length=1)]
    depends_on: list[Text] = []


class Plan(Struct, forbid_unknown_fields=True):
    title: Text
    approach: Text
    tasks: Annotated[list[Part], Meta(min_length=1, max_length=MOST_PARTS)]


def parse(text: str, source: object) -> Plan:
    """Returns a plan in which each part comes after those it depends on, or refuses it."""
    plan = documents.convert(documents.parse_yaml(text, source), Plan, source)
    by_key: dict[str, Part] = {}
    for part in plan.tasks:
        part.key = id_key(part.key)
        part.depends_on = list(dict.fromkeys(map(id_key, part.depends_on)))
        if by_key.setdefault(part.key, part) is not part:
            raise QQError(f"{source}: two tasks have the key '{part.key}'.")
    for part in plan.tasks:
        for other in part.depends_on:
            if other not in by_key:
                hint = suggestion(other, by_key)
                raise QQError(f"{source}: {part.key} depends on the unknown '{other}'. {hint}")
    graph = TopologicalSorter({part.key: part.depends_on for part in plan.tasks})
    try:
        plan.tasks = [by_key[key] for key in graph.static_order()]
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise QQError(f"{source}: these depend on each other in a cycle: {cycle}.") from None
    return plan


def reference_to(goal: Goal) -> str:
    """Returns the reference by which a parent Task that a plan made says where it came from."""
    return _ORIGIN + (goal.issue or "text")


def origin(references: Iterable[str]) -> str:
    """Returns what a Task with these references was planned from: an issue, "text", or ""."""
    return next((one.removeprefix(_ORIGIN) for one in references if one.startswith(_ORIGIN)), "")


def overview(plan: Plan, part: Part) -> str:
    """Returns what the implementer of `part` is told of the whole."""
    lines = [
        "This Task is one step of a larger plan. Do only this step.",
        "",
        plan.approach.strip(),
        "",
    ]
    remarks = dict.fromkeys(part.depends_on, " (done before this one: build on it)")
    remarks[part.key] = " (this Task)"
    for number, other in enumerate(plan.tasks, 1):
        lines.append(f"{number}. {other.title.strip()}{remarks.get(other.key, '')}")
    return "\n".join(lines)
