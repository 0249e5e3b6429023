"""The board: the night's work, in the order that the morning needs it."""

from starlette.requests import Request
from starlette.responses import Response

from qq.studio import overview, web
from qq.studio.overview import Item, Overview

COLUMNS = {
    "Implementing": ("starting", "started", "implementing"),
    "Reviewing": ("reviewing",),
    "Waiting for CI": ("publishing", "waiting for CI"),
    "Ready": ("ready", "stacked"),
    "Merged": ("merged", "landed"),
}
GROUPS = {
    "Needs an answer": ("blocked",),
    "Failed": ("exhausted", "failed", "refused", "unknown"),
    "To merge, in this order": ("ready", "stacked"),
    "To land": ("merged",),
}
_THE_REST = "Paused"
MOST_ROWS = 25  # of each group, so that a long one pushes no other out of sight


def page(request: Request) -> Response:
    found = overview.gather(web.repositories(request))
    everything = [*found.running, *found.waiting, *found.landed]
    columns = {}
    for name, stages in COLUMNS.items():
        columns[name] = [item for item in everything if item.stage in stages]
    return web.show(
        request,
        "board",
        found=found,
        groups=grouped(found),
        columns=columns,
        most=None if "all" in request.query_params else MOST_ROWS,
    )


def grouped(found: Overview) -> dict[str, list[Item]]:
    """Returns what needs the operator under headings, with what is ready in its merge order."""
    heading_of = {state: heading for heading, states in GROUPS.items() for state in states}
    groups: dict[str, list[Item]] = {heading: [] for heading in (*GROUPS, _THE_REST)}
    for item in found.waiting:
        groups[heading_of.get(item.state, _THE_REST)].append(item)
    places: dict[tuple[str, str], int] = {}
    for merging in found.merging:
        for task in merging.order:
            places[merging.repository.id, task] = len(places)
    ready = groups[heading_of["ready"]]
    ready.sort(key=lambda item: places.get((item.repository.id, item.name), len(places)))
    groups["Queued, waiting or never started"] = found.unstarted
    return {heading: items for heading, items in groups.items() if items}
