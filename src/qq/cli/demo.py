"""`qq demo`"""

import html
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from qq import tasks
from qq.cli import change_view, output
from qq.cli.deliver import carry_out
from qq.core import files, layout, paths, pins
from qq.core.errors import Outcome, QQError
from qq.demo import project
from qq.demo.forge import ScriptedForge
from qq.demo.model import script
from qq.dispatch import admission
from qq.models import pi_install, scripted

app = output.new_app()


@app.command()
def main(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave its data for `qq studio` and `qq status --all`.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Delete what --keep left.")] = False,
    as_json: output.Json = False,
) -> None:
    """Deliver a Task in a scratch repository, and catch a false "tests pass" and a skipped test.

    The model and the forge are scripted, so no key is needed. None of your settings are changed.

    Example: qq demo
    """
    if keep and remove:
        raise QQError("Give either --keep or --remove.")
    if remove:
        with _kept_folder_lock():
            found = project.remove(layout.demo())
        reason = "The demo's data is removed." if found else "No demo was kept."
        output.conclude(Outcome.SUCCEEDED, reason, as_json)
        return
    pi_install.warmed()
    pins.install("backlog")
    output.note(
        "qq demo: real Pi, sandbox, git and Backlog.md. SCRIPTED: the model and the forge.\n"
    )
    with _scratch(keep) as scratch, scripted.ScriptedModel(script) as model:
        project.use_scratch_settings(scratch, keep_state=keep)
        model.configure(scratch / "pi")
        repo = project.create_project(scratch)
        task = tasks.source(repo).create(project.TASK)
        forge = ScriptedForge(repo)
        change = carry_out(repo, task.id, admission.Options(), as_json=as_json, forge=forge)
    if as_json:
        output.json_line(change_view.result(change))
    else:
        page = html.unescape(re.sub(r"\\(.)|&#8203;", r"\1", forge.body))
        output.say("\n" + "".join(f"  │ {line}\n" for line in page.splitlines() if line))
        output.headline(change.outcome, change.reason)
    qq = paths.INSTALL / "bin" / "qq" if sys.argv[0].endswith("__main__.py") else "qq"
    if keep:
        output.note(f"\nKept as {project.NAME}. Explore it, and then remove it:")
        output.note(f"  {qq} studio\n  {qq} status --all\n  {qq} demo --remove")
    output.note(f'\nIn your own repository, run:\n  {qq} deliver --new "WHAT YOU WANT DONE"')
    output.finish(change.outcome)


def _kept_folder_lock() -> AbstractContextManager[None]:
    return files.lock(layout.demo().with_suffix(".lock"), "A kept demo is still running.")


@contextmanager
def _scratch(keep: bool) -> Iterator[Path]:
    if keep:
        with _kept_folder_lock():
            project.remove(layout.demo())
            yield files.private_dir(layout.demo())
    else:
        with tempfile.TemporaryDirectory(prefix="qq-demo-") as name:
            yield paths.real(name)
