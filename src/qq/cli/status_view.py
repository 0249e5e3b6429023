"""Laying `qq status` out: one screen for a terminal, and everything for a pipe."""

import math
import shutil
import sys

from msgspec import Struct

from qq.cli import output
from qq.core.text import one_line
from qq.studio import merge_view, overview
from qq.studio.overview import Item, Merging, Overview

_INDENT = " " * 13


def screen(found: Overview, named: bool) -> str:
    """Returns the text of `qq status`. With `named`, each entry names its repository."""
    spend = _spend(found, named)
    if not (found.waiting or found.running or found.unstarted):
        hint = 'Hand over a task with: qq deliver --new "WHAT YOU WANT DONE"'
        return "\n".join(["Nothing needs you, and nothing is running.", hint, "", *spend])
    size = shutil.get_terminal_size()
    if sys.stdout.isatty():
        layout = _Layout(size.columns, named)
        room = size.lines - 6
    else:
        layout = _Layout(200, named)
        room = sys.maxsize
    running = layout.fit([[layout.running(item)] for item in found.running], room // 3)
    unstarted = layout.fit([[layout.unstarted(item)] for item in found.unstarted], room // 5)
    merging = layout.fit(layout.merging(found.merging), room // 4)
    sections = {
        "Merging": merging,
        f"Running ({len(found.running)})": running,
        f"Not started ({len(found.unstarted)})": unstarted,
    }
    below = []
    for heading, section in sections.items():
        if section:
            below += ["", heading, *section]
    lines = [f"Needs you ({len(found.waiting)})" if found.waiting else "Nothing needs you."]
    lines += layout.fit(list(map(layout.waiting, found.waiting)), room - len(below))
    return "\n".join([*lines, *below, "", *spend])


def _spend(found: Overview, named: bool) -> list[str]:
    lines = [f"Last 7 days: {found.spent}"]
    real = [spend for spend in found.week if not spend.repository.demo]
    if named and len(real) > 1:
        real.sort(key=lambda spend: spend.usage.cost_usd or 0, reverse=True)
        shares = ", ".join(f"{spend.repository.name} {spend.usage.cost}" for spend in real)
        lines.append(f"  {one_line(shares, 200)}")
    return lines


class _Layout(Struct, frozen=True):
    width: int
    named: bool

    def fit(self, blocks: list[list[str]], room: int) -> list[str]:
        """Returns as many whole blocks as `room` has lines for, and at least one."""
        lines: list[str] = []
        for shown, block in enumerate(blocks):
            room -= sum(math.ceil(output.width(line) / self.width) for line in block)
            if shown and room < 0:
                command = "qq status --all" if self.named else "qq status"
                return [*lines, f"  ... and {len(blocks) - shown:,} more: {command} | less"]
            lines += block
        return lines

    def running(self, item: Item) -> str:
        notes = [overview.age(item.since)]
        if item.usage.tokens:
            notes.append(item.usage.cost)
        return self._headline(item, output.pad(one_line(item.detail, 20), 14), notes)

    def unstarted(self, item: Item) -> str:
        note = output.fit(item.detail, self.width // 2).removesuffix(".")
        return self._headline(item, output.pad(item.state, 9), [note or overview.age(item.since)])

    def merging(self, each: list[Merging]) -> list[list[str]]:
        blocks = []
        for found in each:
            name = f"{one_line(found.repository.name)}: " if self.named else ""
            order = merge_view.order(found.order, found.green)
            blocks.append([f"  order      {name}{order}"])
            for what, *places in map(merge_view.conflict, found.conflicts):
                blocks.append([f"  conflict   {name}{what}", *(_INDENT + one for one in places)])
        return blocks

    def waiting(self, item: Item) -> list[str]:
        notes = [overview.age(item.since)]
        if item.gate == "unchecked" and item.state in ("ready", "merged"):
            notes.insert(0, "unchecked")
        if item.stacked_on:
            notes.insert(0, f"on {one_line(', '.join(item.stacked_on))}")
        lines = [self._headline(item, output.pad(item.state, 9), notes)]
        if item.detail and (item.state not in ("ready", "stacked") or item.target_moved):
            # A question, a path or a command is of no use with its end cut off.
            whole = item.state in ("blocked", "report", "ready")
            cells = 400 if whole else max(20, self.width - len(_INDENT))
            lines.append(_INDENT + output.fit(item.detail, cells))
        command = one_line(f"next: {item.next}", 4000)
        if self.named and item.kind != "run" and not item.repository.demo:
            command += f"   (in {item.repository.path})"
        return [*lines, _INDENT + command]

    def _headline(self, item: Item, lead: str, notes: list[str]) -> str:
        name = f"{item.repository.name} {item.name}" if self.named else item.name
        start = f"  {lead}  {one_line(name)}  "
        end = f"  ({', '.join(notes)})"
        room = self.width - output.width(start) - output.width(end)
        return start + output.fit(item.title, max(20, room)) + end
