"""Finished work for reap to find, and shorthands for calling it in this process."""

from qq.core.errors import Outcome
from qq.core.git import repository
from qq.delivery.trash import storage
from qq.dispatch import runs
from qq.dispatch.record import Asked, Measured, Progress, Run
from qq.observe.spans import Context, now
from qq.upkeep.reap import apply, report, undo
from qq.upkeep.reap.scan import scan


def repo():
    return repository.locate()[0]


def finished_tree(world, name="done"):
    """A worktree whose branch was squashed into main, with an ignored file in it."""
    world.write(".git/info/exclude", ".env\n")
    tree = world.worktree(name)
    world.commit({f"{name}.txt": "1"}, cwd=tree)
    world.commit({f"{name}.txt": "2"}, cwd=tree)
    world.write(tree / ".env", f"SECRET={name}")
    world.git("merge", "-q", "--squash", name)
    world.git("commit", "-qm", f"Squash {name}")
    return tree


def finished_branch(world, name="merged"):
    world.git("switch", "-qc", name)
    tip = world.commit({"log.txt": name.encode(errors="replace")})
    world.git("switch", "-q", "main")
    world.git("merge", "-q", "--ff-only", name)
    return tip


def add_submodule(world):
    library = world.new_repo(world.root / "library")
    world.git("config", "--global", "protocol.file.allow", "always")
    world.git("submodule", "add", "-q", library, "vendor/lib")
    world.git("commit", "-qm", "Add a submodule")


def branches(world):
    return set(world.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n"))


def verdicts():
    """The names that are nominated, and why each other one is held back."""
    found = scan(repo())
    assert not found.errors
    return {n.name for n in found.nominations}, {r.name: r.reason for r in found.held}


def write_report():
    return report.write_scan(repo(), scan(repo()), storage.size(repo()))


def apply_report(path=None):
    return apply.apply(repo(), str(path or write_report()))[0]


def undo_last(reference=None):
    return undo.undo(repo(), reference and str(reference))


def store_run(run_id, tree, branch=None, outcome="succeeded", **progress):
    """Stores the record of a writer's run in the current repository."""
    asked = Asked(
        title="Add a feature",
        role="implementer",
        phase="implementation",
        writes=True,
        agent="pi",
        model="scripted/model",
        sandbox="bubblewrap",
        timeout=60,
        worktree=str(tree),
        branch=branch,
        base="HEAD",
    )
    progress = Progress(
        outcome=Outcome(outcome),
        started=now(),
        ended=now(),
        trace=Context.start(),
        protected_commit="HEAD",
        **progress,
    )
    run = Run(run_id=run_id, asked=asked, progress=progress, measured=Measured(head="HEAD"))
    runs.save(repo(), run)
    return run
