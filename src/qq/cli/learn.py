"""`qq learn`"""

from typing import Annotated

import typer

from qq.cli import change_view, deliver, output
from qq.cli.run_options import Dollars, Model, Tokens
from qq.core.errors import Outcome
from qq.core.git import repository
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.upkeep import learning

app = output.new_app()


@app.command()
def main(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the Task.")] = False,
    model: Model = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    as_json: output.Json = False,
) -> None:
    """Turn people's review comments and repeated findings into a proposed lesson.

    It is delivered like any Task, and no delegate gets the lesson until you merge it.

    Example: qq learn --dry-run
    """
    repo, _ = repository.locate()
    points = learning.new_points(repo)
    if not points:
        output.conclude(Outcome.SUCCEEDED, "Reviews have taught nothing new.", as_json)
        return
    text = learning.task_text(repo, points)
    if dry_run:
        output.conclude(Outcome.SUCCEEDED, text, as_json)
        return
    options = Options(model=model, budgets=(Budget("delivery", budget, max_tokens),))
    task = deliver.create(repo, text, options)
    learning.mark_proposed(repo, points)
    found = deliver.carry_out(repo, task, options, as_json=as_json)
    change_view.verdict(found, as_json)
    output.finish(found.outcome)
