"""`qq uninstall`"""

from qq.cli import output
from qq.cli.install import DryRun, Yes, agreed, report
from qq.cockpit.install import installer
from qq.core import layout, paths

app = output.new_app()


@app.command()
def main(yes: Yes = False, dry_run: DryRun = False, as_json: output.Json = False) -> None:
    """Take back what `qq install` added. Your runs, worktrees and repositories stay.

    Example: qq uninstall --dry-run
    """
    steps = installer.removal_plan()
    if agreed(steps, yes=yes, dry_run=dry_run, as_json=as_json):
        installer.remove()
    report(steps, dry_run, as_json)
    if layout.repositories().exists() and not as_json:
        output.say(f"Runs, worktrees and traces stay in {paths.state_dir()}.")
