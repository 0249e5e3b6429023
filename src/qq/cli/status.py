"""`qq status`"""

import shutil
import sys
from typing import Annotated

import typer

from qq.cli import output
from qq.core.git import repository
from qq.core.text import one_line
from qq.studio import overview, records
from qq.studio.overview import Item, Overview

app = output.new_app()


@app.command()
def main(
    everywhere: Annotated[bool, typer.Option("--all", help="Of every repository.")] = False,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="First ask the forge about merges and CI.")
    ] = False,
    as_json: output.Json = False,
) -> None:
    """See what waits for you, what is running, and the week's spend.

    Reads local state only. Outside a repository, it covers every repository.

    Example: qq status --all
    """
    here = repository.here()
    problems: list[str] = []
    repos = [here] if here and not everywhere else repository.known()
    if refresh:
        from qq.delivery import refresh as remote

        for repo in repos:
            problems += [] if records.is_demo(repo) else remote.refresh(repo)
    found = overview.gather(repos)
    found.problems += problems
    for problem in found.problems:
        output.note(f"qq: {problem}")
    if as_json:
        keys = ("waiting", "running", "week", "problems")
        output.json_line({key: getattr(found, key) for key in keys})
    else:
        output.say("\n".join(_screen(found, named=everywhere or not here)))


def _screen(found: Overview, named: bool) -> list[str]:
    spend = [f"Last 7 days: {found.spent}"]
    if named and len(found.week) > 1:
        dearest = sorted(found.week, key=lambda s: -(s.usage.cost_usd or 0))
        shares = [f"{s.repository.name} {s.usage.cost}" for s in dearest if not s.repository.demo]
        spend += [f"  {one_line(', '.join(shares), 200)}"] * (len(shares) > 1)
    if not (found.waiting or found.running):
        hint = 'Hand over a task with: qq deliver --new "WHAT YOU WANT DONE"'
        return ["Nothing needs you, and nothing is running.", hint, "", *spend]
    # A terminal gets one screen, and a pipe gets everything.
    size = shutil.get_terminal_size()
    width, room = (size.columns, size.lines - 8) if sys.stdout.isatty() else (200, sys.maxsize)
    running = _fit(
        [_running(item, named, width) for item in found.running], room // 3, width, named
    )
    waiting = [_waiting(item, named, width) for item in found.waiting]
    return [
        f"Needs you ({len(waiting)})" if waiting else "Nothing needs you.",
        *_fit(waiting, room - len(running), width, named),
        *(["", f"Running ({len(found.running)})", *running] if running else []),
        "",
        *spend,
    ]


def _fit(blocks: list[list[str]], room: int, width: int, named: bool) -> list[str]:
    lines: list[str] = []
    for shown, block in enumerate(blocks):
        height = sum(-(-output.width(line) // width) for line in block)
        if shown and height > room:
            return [
                *lines,
                f"  ... and {len(blocks) - shown:,} more: qq status{' --all' * named} | less",
            ]
        lines, room = lines + block, room - height
    return lines


def _headline(item: Item, lead: str, named: bool, width: int) -> str:
    name = f"{item.repository.name} {item.name}" if named else item.name
    unchecked = "unchecked, " * (item.gate == "unchecked" and item.state in ("ready", "merged"))
    cost = f", {item.usage.cost}" if item.state == "running" and item.usage.tokens else ""
    start = f"  {one_line(lead, 20):<{14 if item.state == 'running' else 9}}  {one_line(name)}  "
    end = f"  ({unchecked}{overview.age(item.since)}{cost})"
    room = width - output.width(start) - output.width(end)
    return start + output.fit(item.title, max(20, room)) + end


def _running(item: Item, named: bool, width: int) -> list[str]:
    return [_headline(item, item.detail, named, width)]


def _waiting(item: Item, named: bool, width: int) -> list[str]:
    # A question, a path or a command is of no use with its end cut off.
    whole = item.state in ("blocked", "report", "ready")
    where = f"   (in {item.repository.path})" if named and not item.repository.demo else ""
    lines = [
        output.fit(item.detail, 400 if whole else max(20, width - 13))
        * (item.state != "ready" or item.target_moved),
        one_line(f"next: {item.next}", 4000) + where * (item.kind != "run"),
    ]
    return [_headline(item, item.state, named, width), *(" " * 13 + x for x in lines if x)]
