"""The board: the night's work, in the order that the morning needs it."""

from starlette.requests import Request
from starlette.responses import Response

from qq.studio import overview, web
from qq.studio.overview import Item, Overview

_IN_ORDER = "To merge, in this order"
_LEFT_OUT = "Ready, but not in that order"
_UNORDERED = "To merge"
GROUPS = {
    "Needs an answer": ("blocked",),
    "Failed": ("exhausted", "failed", "refused", "unknown"),
    _IN_ORDER: (),
    _LEFT_OUT: (),
    _UNORDERED: ("ready", "stacked"),
    "To land": ("merged",),
}
_THE_REST = "Paused"
MOST_ROWS = 25  # of each group, so that a long one pushes no other out of sight


def page(request: Request) -> Response:
    found = overview.gather(web.repositories(request))
    return web.show(
        request,
        "board",
        found=found,
        groups=grouped(found),
        in_order=_IN_ORDER,
        left_out=_LEFT_OUT,
        most=None if "all" in request.query_params else MOST_ROWS,
    )


def grouped(found: Overview) -> dict[str, list[Item]]:
    """Returns everything under headings, with what is ready in its merge order."""
    heading_of = {state: heading for heading, states in GROUPS.items() for state in states}
    groups: dict[str, list[Item]] = {heading: [] for heading in (*GROUPS, _THE_REST)}
    places: dict[tuple[str, str], int] = {}
    for merging in found.merging:
        for task in merging.order:
            places[merging.repository.id, task] = len(places)
    ordered = {repository for repository, _ in places}
    for item in found.waiting:
        # One that waits only for a check on a moved target keeps its place.
        has_place = (item.repository.id, item.name) in places
        heading = _IN_ORDER if has_place else heading_of.get(item.state, _THE_REST)
        if heading == _UNORDERED and item.repository.id in ordered:
            heading = _LEFT_OUT
        groups[heading].append(item)
    groups[_IN_ORDER].sort(key=lambda item: places[item.repository.id, item.name])
    for heading in (_LEFT_OUT, _UNORDERED):
        groups[heading].sort(key=lambda item: (bool(item.stacked_on), item.since))
    groups["Running"] = found.running
    groups["Queued, waiting or never started"] = found.unstarted
    groups["Landed"] = found.landed
    return {heading: items for heading, items in groups.items() if items}
