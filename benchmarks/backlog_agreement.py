"""What qq reads of other projects' Tasks, against the pinned Backlog.md.

Usage: benchmarks/run backlog_agreement CHECKOUT...

Every Task that Backlog.md lists is compared in the fields of its list, and a seeded sample in full.
"""

import json
import random
import shutil
import sys
from collections import Counter
from pathlib import Path

from harness import scratch_world
from qq.core.text import id_key
from qq.tasks.backlog import tasks
from qq.tasks.backlog.layout import in_tree
from support.backlog import backlog

SAMPLE = 5


def listed_fields(ours, theirs):
    return {
        "title": (ours.title, theirs["title"].strip()),
        "status": (ours.status, theirs["status"]),
        "priority": (ours.priority, theirs["priority"] or ""),
        "labels": (ours.labels, theirs["labels"]),
        "assignees": (ours.assignees, theirs["assignees"]),
        "milestone": (ours.milestone, theirs["milestone"] or ""),
        "parent": (id_key(ours.parent), id_key(theirs["parentTaskId"] or "")),
    }


def full_fields(ours, theirs):
    def first_lines(boxes):
        return [box.text.partition("\n")[0].strip() for box in boxes]

    def texts(key):
        return [box["text"].strip() for box in theirs[key]]

    return {
        "description": (ours.description, theirs["description"] or ""),
        "plan": (ours.plan, theirs["implementationPlan"] or ""),
        "criteria": (first_lines(ours.criteria), texts("acceptanceCriteria")),
        "definition of done": (first_lines(ours.definition_of_done), texts("definitionOfDone")),
        "dependencies": (ours.dependencies, theirs["dependencies"]),
        "references": (ours.references, theirs["references"]),
        "documents": (ours.documents, theirs["documentation"]),
    }


def compare(world, project):
    def ask(*args):
        return json.loads(backlog(world, "task", *args, "--json", cwd=project))

    found = tasks.read(project).tasks
    uses = Counter(id_key(task.id) for task in found)
    read = {}
    for task in found:
        if uses[id_key(task.id)] == 1:
            read[id_key(task.id)] = task
        else:  # both refuse a duplicate id, and Backlog.md then lists nothing as JSON
            (project / task.path).unlink()
    files = (project / "backlog/tasks").glob("*.md")
    headless = [file for file in files if not file.read_bytes().lstrip().startswith(b"---")]
    for file in headless:  # Backlog.md gives each the same empty id, and qq names them as broken
        file.unlink()
    listed = ask("list")["tasks"]
    sample = random.Random(0).sample(listed, min(SAMPLE, len(listed)))
    tally = Counter(listed=len(listed), duplicates=len(found) - len(read), headless=len(headless))
    for theirs in listed:
        ours = read.get(id_key(theirs["id"]))
        if not ours:
            tally["unread"] += 1
            print(f"    {theirs['id']}: qq does not read it")
            continue
        fields = listed_fields(ours, theirs)
        if theirs in sample:
            tally["in full"] += 1
            fields |= full_fields(ours, ask("view", theirs["id"])["task"])
        differing = {name: pair for name, pair in fields.items() if pair[0] != pair[1]}
        tally["differ" if differing else "agree"] += 1
        for name, (by_qq, by_backlog) in differing.items():
            print(f"    {theirs['id']} {name}: qq {by_qq!r:.200}, Backlog.md {by_backlog!r:.200}")
    return tally


with scratch_world() as world:
    total = Counter()
    for checkout in map(Path, sys.argv[1:]):
        # A copy with no git folder, so that neither reads other branches.
        project = world.root / checkout.name
        shutil.copytree(checkout / in_tree(checkout).folder, project / "backlog")
        tally = compare(world, project)
        print(f"{checkout.name}: {dict(tally)}", flush=True)
        total += tally
    print(f"all: {dict(total)}")
