"""Backlog.md for tests: its pin, and Task files written as its CLI writes them, only faster."""

import re
import subprocess
from pathlib import Path

import yaml

from support.supplies import install

CONFIG = """\
project_name: "shop"
default_status: "To Do"
statuses: ["To Do", "In Progress", "Done"]
labels: []
date_format: yyyy-mm-dd
max_column_width: 20
auto_open_browser: true
default_port: 6420
remote_operations: false
auto_commit: false
filesystem_only: false
bypass_git_hooks: false
check_active_branches: true
active_branch_days: 30
task_prefix: "{prefix}"
"""


def backlog(world, *args, cwd=None):
    """Runs the real CLI as the operator would, and returns what it prints."""
    argv = [install("backlog"), *args]
    return subprocess.check_output(argv, cwd=cwd or world.repo, env=world.env, text=True)


def write_task(
    world, id, title, *, status="To Do", dependencies=(), priority=None, criteria=(), plan=None,
    description=None, cwd=None,
):  # fmt: skip
    """Writes a Task, and the backlog's config if there is none. Commits nothing."""
    folder = Path(cwd or world.repo) / "backlog"
    prefix, _, number = id.partition("-")
    if not (folder / "config.yml").exists():
        world.write(folder / "config.yml", CONFIG.format(prefix=prefix))
    quoted = yaml.safe_dump(title, allow_unicode=True, width=10**6).removesuffix("...\n").strip()
    needs = "".join(f"\n  - {other}" for other in dependencies) or " []"
    front = (
        f"id: {id}\ntitle: {quoted}\nstatus: {status}\nassignee: []\n"
        f"created_date: '2026-01-05 09:30'\nlabels: []\ndependencies:{needs}\n"
        + (f"priority: {priority}\n" if priority else "")
        + f"ordinal: {int(number.partition('.')[0]) * 1000}\n"
    )
    ticks = "\n".join(f"- [ ] #{n} {text}" for n, text in enumerate(criteria, 1))
    sections = [
        ("Description\n", "SECTION:DESCRIPTION", description),
        ("Acceptance Criteria", "AC", ticks),
        ("Implementation Plan\n", "SECTION:PLAN", plan),
    ]
    body = "\n".join(
        f"## {heading}\n<!-- {marker}:BEGIN -->\n{text}\n<!-- {marker}:END -->\n"
        for heading, marker, text in sections
        if text
    )
    slug = re.sub(r"[^\w.]+", "-", title).strip("-")
    path = folder / "tasks" / f"{id.lower()} - {slug}.md"
    return world.write(path, f"---\n{front}---\n\n{body or chr(10)}")
