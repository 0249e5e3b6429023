"""`qq observe`. Hooks run `record`, so each subcommand imports its own modules when it runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from qq.cli import output
from qq.core.errors import Outcome, QQError, suggestion
from qq.core.git import repository
from qq.core.text import count
from qq.observe import spans, store, times

if TYPE_CHECKING:
    from qq.delivery.setups import Setup

app = output.new_app(
    "See where the time and money went.\n\nExample: qq observe summarize --since 7d"
)
_TIME = "ISO 8601, now, or a duration such as 7d for that long ago."
Since = Annotated[str | None, typer.Option(metavar="TIME", help=_TIME)]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Spans that start before this.")]
TraceId = Annotated[str | None, typer.Option(metavar="HEX", help="The trace to add to.")]
ParentId = Annotated[str | None, typer.Option(metavar="HEX", help="The span to put it under.")]
PhaseName = Annotated[
    str,
    typer.Option(help="orientation, alignment, implementation, review, research or delivery."),
]


@app.command("id")
def new_id(
    kind: Annotated[str, typer.Argument(metavar="trace|span")], as_json: output.Json = False
) -> None:
    """Print a new trace id or span id.

    Example: export QQ_TRACE_ID=$(qq observe id trace)
    """
    makers = {"trace": spans.new_trace_id, "span": spans.new_span_id}
    if kind not in makers:
        raise QQError(f"Unknown kind of id '{kind}'. {suggestion(kind, makers)}")
    if as_json:
        output.json_line({f"{kind}_id": makers[kind]()})
    else:
        output.say(makers[kind]())


@app.command()
def record(
    name: Annotated[str, typer.Option(help="What was done.")],
    actor: Annotated[str, typer.Option(help="Who did it.")],
    start: Annotated[str, typer.Option(metavar="TIME", help=_TIME)],
    end: Annotated[str, typer.Option(metavar="TIME", help="Written like --start.")],
    phase: PhaseName = "none",
    status: Annotated[str, typer.Option(help="Anything but ok is a failure.")] = "ok",
    source: Annotated[str, typer.Option(help="What recorded it.")] = "manual",
    attribute: Annotated[list[str] | None, typer.Option(metavar="K=V", help="Repeatable.")] = None,
    trace_id: TraceId = None,
    span_id: Annotated[str | None, typer.Option(metavar="HEX", help="Its own id.")] = None,
    parent_span_id: ParentId = None,
    root_span_id: Annotated[str | None, typer.Option(metavar="HEX", help="The top span.")] = None,
    as_json: output.Json = False,
) -> None:
    """Append one span, and print its ids as JSON.

    Each id comes from its flag, else from QQ_TRACE_ID, PI_PARENT_SPAN_ID or PI_ROOT_SPAN_ID, else
    is random.

    Example: qq observe record --name plan --phase alignment --actor operator --start 20m --end now
    """
    for flag, value in {"name": name, "actor": actor, "status": status, "source": source}.items():
        if not value.strip():
            raise QQError(f"--{flag} is empty. Give it a word.")
    began = times.parse_time(start)
    ended = began if end == start else times.parse_time(end)
    if ended < began:
        raise QQError(
            f"--end ({end}) is before --start ({start}). Swap them, or check their zones."
        )
    ids = spans.Context.start(
        trace_id=trace_id, span_id=span_id, parent_span_id=parent_span_id, root_span_id=root_span_id
    )
    span = ids.span(
        name,
        began,
        ended,
        phase=spans.parse_phase(phase),
        actor=actor,
        status=status.lower(),
        source=source,
        attributes=dict(map(_attribute, attribute or [])),
    )
    store.append(repository.locate()[0], [span])
    output.json_line(ids)


def _attribute(text: str) -> tuple[str, Any]:
    """Parses KEY=VALUE. A value stays text, unless it is one that qq does sums with."""
    from qq.observe.reading import Facts

    key, equals, value = text.partition("=")
    if not (key and equals):
        raise QQError(f"'{text}' is not an attribute. Write it as KEY=VALUE.")
    names = dict(zip(Facts.__struct_encode_fields__, Facts.__struct_fields__, strict=True))
    if key not in names:
        return key, value
    try:
        return key, getattr(msgspec.convert({key: value}, Facts, strict=False), names[key])
    except msgspec.ValidationError:
        fitting = "true or false" if key == "cost.unknown" else "a number of zero or more"
        raise QQError(f"{key} must be {fitting}, not '{value}'.") from None


@app.command()
def read_session(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A Pi session's .jsonl file.")],
    phase: PhaseName = "none",
    actor: Annotated[str, typer.Option(help="The role its cost is put to.")] = "accountable",
    trace_id: TraceId = None,
    parent_span_id: ParentId = None,
    as_json: output.Json = False,
) -> None:
    """Import a Pi session's model and tool calls. Importing again adds only what is new.

    Example: qq observe read-session session.jsonl --phase alignment
    """
    from qq.observe.importing import import_session

    done = import_session(
        repository.locate()[0],
        file,
        phase=spans.parse_phase(phase),
        actor=actor,
        trace_id=trace_id,
        parent_span_id=parent_span_id,
    )
    if as_json:
        output.json_line(done)
    else:
        output.say(f"Added {count(done.added, 'span')} to trace {done.trace_id}.")
        left_out = []
        if done.repeated:
            left_out.append(f"{count(done.repeated, 'call')} counted elsewhere")
        _say_left_out(left_out, done.skipped)


def _say_left_out(things: list[str], unreadable: int) -> None:
    if unreadable:
        things = [*things, count(unreadable, "unreadable line")]
    if things:
        output.say(f"Left out {' and '.join(things)}.")


@app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Span files.")],
    as_json: output.Json = False,
) -> None:
    """Add the spans that another machine, such as CI, recorded for this repository.

    Example: qq observe merge ci-artifact/spans.jsonl
    """
    from qq.observe.merge import merge

    done = merge(repository.locate()[0], files)
    if as_json:
        output.json_line(done)
    else:
        output.say(f"Added {count(done.added, 'span')}.")
        left_out = []
        if done.already_stored:
            left_out.append(f"{count(done.already_stored, 'span')} already stored")
        _say_left_out(left_out, done.skipped)


@app.command()
def summarize(since: Since = None, until: Until = None, as_json: output.Json = False) -> None:
    """Add up time by phase, what recurs, failures, cost, and how each model does in each role.

    Example: qq observe summarize --since 7d
    """
    from qq.observe.summary import summarize

    repo, _ = repository.locate()
    window = times.parse_window(since, until)
    summary = summarize(repo, window)
    setups = _setups(repo, window)
    result = msgspec.structs.asdict(summary) | {"setups": setups}
    # A large store has many statuses, and `json_line` would copy them all to escape none.
    if as_json and (encoded := msgspec.json.encode(result)).isascii():
        print(encoded.decode(), flush=True)
    elif as_json:
        output.json_line(result)
    else:
        from qq.cli import summary_view

        summary_view.summary(summary)
        summary_view.setups(setups)


def _setups(repo: repository.Repository, window: times.Window) -> list["Setup"]:
    """Loads delivery only for a repository that has Changes."""
    if not repo.state.changes.exists():
        return []
    from qq.delivery import setups

    problems: list[str] = []
    found = setups.compare(repo, window, problems)
    for problem in problems:
        output.note(f"qq: {problem}")
    return found


@app.command()
def show(
    reference: Annotated[
        str | None, typer.Argument(metavar="[TRACE|RUN|TASK]", help="By default, the latest trace.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Fold no calls away.")] = False,
    as_json: output.Json = False,
) -> None:
    """Draw a waterfall, with its critical path and what that was spent on.

    Example: qq observe show T-12
    """
    from qq.observe import waterfall

    found = waterfall.find(repository.locate()[0], reference)
    if as_json:
        output.json_line(found)
    else:
        from qq.cli import waterfall_view

        waterfall_view.show(found, everything)


@app.command()
def export(
    endpoint: Annotated[str, typer.Option(metavar="URL", help="An OTLP/HTTP receiver.")],
    since: Since = None,
    until: Until = None,
    as_json: output.Json = False,
) -> None:
    """Send the spans' names, times, tokens and cost to an OpenTelemetry receiver.

    Example: qq observe export --endpoint http://localhost:4318 --since 1d
    """
    from qq.observe.reading import Reader

    repo, _ = repository.locate()
    window = times.parse_window(since, until)
    try:
        from qq.observe import otlp
    except ModuleNotFoundError:
        raise QQError(
            "Exporting needs qq's `otlp` extra. Install it with: "
            f"{sys.executable} -m pip install "
            "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
        ) from None
    reader = Reader()
    wanted = (span for span in reader.spans(repo) if window.holds(span.start_time))
    sent, unfit = otlp.export(wanted, endpoint)
    skipped = reader.skipped + unfit
    if as_json:
        output.json_line({"outcome": Outcome.SUCCEEDED, "sent": sent, "skipped": skipped})
    else:
        output.say(f"Sent {count(sent, 'span')}.")
        _say_left_out([], skipped)
