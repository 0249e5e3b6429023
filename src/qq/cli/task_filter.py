"""The options that narrow which Tasks are ready."""

from typing import Annotated

import typer

from qq.delivery.batch.selection import Filter

Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME", help="Only Tasks with this label.")
]
Assignees = Annotated[
    list[str] | None, typer.Option("--assignee", metavar="NAME", help="Only this person's Tasks.")
]
Milestones = Annotated[
    list[str] | None,
    typer.Option("--milestone", metavar="NAME", help="Only this milestone's Tasks."),
]


def of(labels: Labels, assignees: Assignees, milestones: Milestones) -> Filter:
    return Filter(labels or [], assignees or [], milestones or [])
