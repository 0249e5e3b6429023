"""Templates, in which every value is shown as text."""

import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from qq.core.text import clip, count, elapsed, format_milliseconds, printable
from qq.studio import merge_view, overview, transcripts

FOLDER = Path(__file__).parent


def _as_text(value: Any) -> Any:
    """Makes text printable, since HTML escaping leaves control characters alone."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _shell_path(folder: str) -> str:
    """Returns a folder as one would type it."""
    path = Path(folder)
    if Path.home() not in path.parents:
        return shlex.quote(folder)
    return "~/" + shlex.quote(str(path.relative_to(Path.home())))


def environment(root: str) -> jinja2.Environment:
    def url(*parts: object) -> str:
        return "/".join([root, *(quote(str(part), safe="") for part in parts or [""])])

    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"), autoescape=True, finalize=_as_text,
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False,
    )  # fmt: skip
    made.globals |= {"url": url, "took": elapsed, "counted": count, "place": overview.place}
    made.globals |= {"merge_order": merge_view.order, "conflict": merge_view.conflict}
    made.filters |= {
        "age": overview.age,
        "around_code": re.compile(r"`([^`\n]+)`").split,
        "clip": clip,
        "shell_word": shlex.quote,
        "shell_path": _shell_path,
        "ms": format_milliseconds,
        "local": lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M}",
        "share": lambda part, whole: f"{100 * part / (whole or 1):.3f}%",
        "basename": lambda path: Path(path).name,
        "words": transcripts.words_of,
        "marked": transcripts.marked,
        "lead_in": transcripts.lead_in,
    }
    for name in made.list_templates():  # compiled now, so that no first visit waits for it
        made.get_template(name)
    return made
