"""`qq search`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.text import one_line
from qq.search import finding
from qq.search.finding import Hit

app = output.new_app()
_IN_RUNS = {"run": "qq runs show", "finding": "qq runs show", "transcript": "qq runs log"}


@app.command()
def main(
    words: Annotated[
        list[str], typer.Argument(metavar="WORDS", help="""Write a phrase as '"no such table"'.""")
    ],
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=500, help="The best N.")] = 10,
    meaning: Annotated[
        bool, typer.Option("--meaning", help="Also find what is said in other words.")
    ] = False,
    as_json: output.Json = False,
) -> None:
    """Search runs, Tasks, decisions, solutions and review findings.

    Example: qq search refund rounding
    """
    query = " ".join(words).strip()
    if not query:
        raise QQError("There is nothing to search for. Write `qq search WORDS`.")
    hits = finding.search(repository.locate()[0], query, limit=limit, by_meaning=meaning)
    if as_json:
        output.json_line({"hits": list(map(_result, hits))})
        return
    if not hits:
        output.say("Nothing has those words.")
    for hit in hits:
        where = f"{_IN_RUNS[hit.kind]} {hit.place}" if hit.kind in _IN_RUNS else hit.place
        output.say(f"{hit.kind:<10}  {one_line(hit.title)}")
        for line in filter(None, (_passage(hit), one_line(where, 400))):
            output.say(f"{'':<10}  {line}")


def _passage(hit: Hit) -> str:
    return one_line(hit.before + hit.match + hit.after, 400)


def _result(hit: Hit) -> dict[str, str]:
    return {"kind": hit.kind, "title": hit.title, "place": hit.place, "passage": _passage(hit)}
