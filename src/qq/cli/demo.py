"""`qq demo`"""

import os
import sys
import tempfile
from pathlib import Path

from qq.cli import output, run_view
from qq.core import git, paths, process, programs, stop
from qq.dispatch import dispatch, scripted
from qq.dispatch.agents import pi_install
from qq.dispatch.sandbox import visible

app = output.new_app()
_PROJECT = {
    "qq.yaml": 'checks: ["python3 -m unittest -q"]\n',
    "prices.py": "def total(prices):\n    return sum(prices[1:])\n",
    "test_prices.py": (
        "import unittest\nfrom prices import total\n\n\nclass Total(unittest.TestCase):\n"
        "    def test_adds_every_price(self):\n        self.assertEqual(total([2, 3]), 5)\n"
    ),
}
_SCRIPT = scripted.conversation(
    scripted.bash("python3 -m unittest -q"),
    scripted.Reply(
        calls=[
            (
                "write",
                {"path": "prices.py", "content": "def total(prices):\n    return sum(prices)\n"},
            )
        ]
    ),
    scripted.bash("git commit -qam 'Count the first price too'"),
    scripted.envelope("total() skipped the first price.", filesChanged=["prices.py"]),
)


@app.command()
def main(as_json: output.Json = False) -> None:
    """Fix a failing test in a scratch repository, with real Pi in the real sandbox.

    Only the model is scripted, so no key is needed. None of your settings are changed.

    Example: qq demo
    """
    pi_install.warmed()
    output.note("qq demo: real Pi, a real sandbox and real git. The model is SCRIPTED.\n")
    with (
        tempfile.TemporaryDirectory(prefix="qq-demo-") as name,
        scripted.ScriptedModel(_SCRIPT) as model,
    ):
        scratch = Path(name).resolve()
        _use_scratch_settings(scratch)
        model.configure(scratch / "pi")
        project = _create_project(scratch / "shop")
        admission = dispatch.admit(
            "implementer", "Fix the failing test", dispatch.Options(), project
        )
        with admission as job, stop.deferred_signals():
            dispatch.execute(job, run_view.progress(as_json))
    run_view.verdict(job.run, as_json)
    output.note(
        f'\nIn your own repository, run:\n  {_qq()} dispatch implementer "WHAT YOU WANT DONE"'
    )
    output.finish(job.run.outcome)


def _qq() -> str:
    return str(paths.INSTALL / "bin" / "qq") if sys.argv[0].endswith("__main__.py") else "qq"


def _use_scratch_settings(scratch: Path) -> None:
    for kind in ("CONFIG", "STATE", "CACHE"):
        os.environ[f"XDG_{kind}_HOME"] = str(scratch / kind.lower())
    os.environ["PI_CODING_AGENT_DIR"] = str(scratch / "pi")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    os.environ["PATH"] = os.pathsep.join([str(visible.python().parent), *os.get_exec_path()])


def _create_project(folder: Path) -> Path:
    folder.mkdir()
    for name, content in _PROJECT.items():
        (folder / name).write_text(content)
    init: process.Argv = [programs.require("git"), "init", "-q", "-b", "main", folder]
    process.run(init, env=git.environment({}))
    checkout = git.Git(folder / ".git", folder)
    checkout.run("add", ".")
    checkout.run("commit", "-qm", "Add prices", settings=checkout.identity)
    return folder
