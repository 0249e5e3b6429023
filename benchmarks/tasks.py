"""`qq task list` against Backlog.md's own `task list --plain`, on the same committed Tasks."""

import sys

from harness import QQ, race, scratch_world, timed
from support.backlog import write_task
from support.supplies import install


def add_tasks(world, number):
    for n in range(1, number + 1):
        write_task(
            world, f"T-{n}", f"Make part {n} of the checkout handle refunds",
            status=("To Do", "In Progress", "Done")[n % 3], priority=("high", "low", None)[n % 3],
            dependencies=[f"T-{n // 2}"] if n % 4 == 0 else [], plan="1. Read it\n2. Change it",
            description="A refund must reach the card that paid.\n" * 8,
            criteria=[f"Case {case} has a test" for case in range(3)],
        )  # fmt: skip
    world.commit({})


for number in (50, 1000, *([10_000] if "--large" in sys.argv else [])):
    with scratch_world() as world:
        add_tasks(world, number)
        # Its fastest setting: by default it also reads every recent branch.
        config = world.repo / "backlog/config.yml"
        config.write_text(config.read_text().replace("branches: true", "branches: false"))
        commands = {
            "qq task list": [QQ, "task", "list"],
            "qq task list --json": [QQ, "task", "list", "--json"],
            "backlog task list --plain": [install("backlog"), "task", "list", "--plain"],
        }
        where = {"cwd": world.repo, "env": world.env}
        race(f"{number:,} Tasks", {n: timed(argv, **where) for n, argv in commands.items()}, 7)
