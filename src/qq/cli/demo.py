"""`qq demo`"""

import html
import re
import sys
import tempfile
from pathlib import Path

from qq.cli import change_view, output
from qq.cli.deliver import carry_out
from qq.core import paths, pins
from qq.delivery import backlog_cli, demo
from qq.dispatch import admission, scripted
from qq.dispatch.agents import pi_install

app = output.new_app()


@app.command()
def main(as_json: output.Json = False) -> None:
    """Deliver a Task in a scratch repository, and catch a delegate's false "tests pass".

    The model and the forge are scripted, so no key is needed. None of your settings are changed.

    Example: qq demo
    """
    pi_install.warmed()
    pins.install("backlog")
    output.note(
        "qq demo: real Pi, sandbox, git and Backlog.md. SCRIPTED: the model and the forge.\n"
    )
    with (
        tempfile.TemporaryDirectory(prefix="qq-demo-") as name,
        scripted.ScriptedModel(demo.script) as model,
    ):
        scratch = Path(name).resolve()
        demo.use_scratch_settings(scratch)
        model.configure(scratch / "pi")
        repo = demo.create_project(scratch)
        task, forge = backlog_cli.create(repo, demo.TASK), demo.ScriptedForge(repo)
        change = carry_out(repo, task.id, admission.Options(), as_json, forge)
    if as_json:
        output.json_line(change_view.result(change))
    else:
        page = html.unescape(re.sub(r"\\(.)|&#8203;", r"\1", forge.body))
        output.say("\n" + "".join(f"  │ {line}\n" for line in page.splitlines() if line))
        output.headline(change.outcome, change.reason)
    qq = paths.INSTALL / "bin" / "qq" if sys.argv[0].endswith("__main__.py") else "qq"
    output.note(f'\nIn your own repository, run:\n  {qq} deliver --new "WHAT YOU WANT DONE"')
    output.finish(change.outcome)
