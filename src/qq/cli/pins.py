"""`qq pins`"""

from qq.cli import output
from qq.core import pins
from qq.core.errors import Outcome
from qq.core.text import listing
from qq.dispatch.agents import pi_install

app = output.new_app("Install or verify the pinned tools.\n\nExample: qq pins verify")


@app.command()
def install(as_json: output.Json = False) -> None:
    """Install the pinned tools now rather than on first use, and repair any that changed.

    Example: qq pins install
    """
    for name in pins.ESSENTIAL:
        pins.repair(name)
    pi_install.warmed()
    verify(as_json)


@app.command()
def verify(as_json: output.Json = False) -> None:
    """Compare every installed file with the pins.

    Example: qq pins verify
    """
    verdicts = [pins.verify(name) for name in pins.ESSENTIAL]
    outcome = Outcome.FAILED if any(v.problems for v in verdicts) else Outcome.SUCCEEDED
    if as_json:
        output.json_line({"outcome": outcome, "pins": verdicts})
    else:
        output.table([(v.name, v.version, listing(v.problems, 3) or "ok") for v in verdicts])
        if outcome is Outcome.FAILED:
            output.say("Run `qq pins install` to put this right.")
    output.finish(outcome)
