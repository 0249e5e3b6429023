"""Tells everyone what a run does: its event log, its record, the span store and the watcher."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from qq.core import files
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import clip
from qq.dispatch import edits, runs
from qq.dispatch.budget import Budget
from qq.dispatch.events import Event
from qq.dispatch.record import Run
from qq.observe import store
from qq.observe.spans import Context, now
from qq.sandbox.records import Denial
from qq.verify.results import Kind, Result

Watcher = Callable[[Run, Event], None]
LONGEST_TEXT = 64_000  # more than an agent shows its model
MOST_DENIALS = 100
_SPAN_NAMES = {"model": "chat", "call": "chat", "tool_end": "execute_tool", "check": "check"}

_NAME_ATTRIBUTES = {
    "model": "gen_ai.request.model",
    "call": "gen_ai.request.model",
    "tool_end": "gen_ai.tool.name",
    "check": "check.kind",
}


@dataclass
class Journal:
    repo: Repository
    run: Run
    budgets: tuple[Budget, ...] = ()
    watch: Watcher = lambda _run, _event: None
    _lock: threading.RLock = field(default_factory=threading.RLock)  # for proxy and relay

    def save(self) -> None:
        with self._lock:
            runs.save(self.repo, self.run)

    def add(self, event: Event) -> None:
        event.text = clip(event.text, LONGEST_TEXT)
        if event.kind == "tool_start":
            event.diff = clip(edits.as_diff(event.data), LONGEST_TEXT)
            event.data = None
        with self._lock:
            log = self.repo.state.run(self.run.run_id).events
            files.append_lines(log, msgspec.json.encode(event) + b"\n")
            if event.usage:
                self.run.progress.usage += event.usage
                for budget in self.budgets:
                    budget.spend(event.usage)
                self.save()
            if event.started:
                self._event_span(event, event.started)
            self.watch(self.run, event)

    def step(self, text: str) -> None:
        self.add(Event("step", text=text))

    def command_started(self, kind: Kind, command: str) -> None:
        if kind != "checkout":
            self.step(f"{kind}: {command}")

    def command_ended(self, result: Result) -> None:
        event = Event(
            "check",
            name=result.kind,
            text=result.command,
            failed=not result.passed,
            time=result.ended,
            started=result.started,
            turn=self.run.progress.turns,
            commit=result.commit,
        )
        self.add(event)

    def denied(self, denial: Denial) -> None:
        with self._lock:
            known = self.run.measured.denials
            if denial not in known and len(known) < MOST_DENIALS:
                known.append(denial)
                self.add(Event("denied", denial.target, denial.setting))

    def finish(self, outcome: Outcome, reason: str, ended: datetime | None = None) -> None:
        """Records how the run ended, and its span."""
        asked = self.run.asked
        progress = self.run.progress
        progress.outcome = outcome
        progress.reason = reason
        progress.ended = ended or now()
        self.save()
        # Tokens and cost are on the `chat` spans alone, so that no sum counts them twice.
        attributes = {
            "outcome": outcome.value,
            "gate": self.run.measured.gate,
            "branch": asked.branch,
            "gen_ai.request.model": asked.model,
            "agent": asked.agent,
            "sandbox": asked.sandbox,
        }
        self._span(
            progress.trace,
            "invoke_agent",
            start=progress.resumed or progress.started,
            end=progress.ended,
            failed=outcome is not Outcome.SUCCEEDED,
            attributes=attributes,
        )

    def _event_span(self, event: Event, started: datetime) -> None:
        """Records an event's names and numbers. Its text stays in the run's own folder."""
        attributes: dict[str, Any] = {_NAME_ATTRIBUTES[event.kind]: event.name}
        if event.usage:
            attributes |= event.usage.attributes()
        self._span(
            self.run.progress.trace.child(),
            _SPAN_NAMES[event.kind],
            start=started,
            end=event.time,
            failed=event.failed,
            attributes=attributes,
        )

    def _span(
        self,
        trace: Context,
        name: str,
        *,
        start: datetime,
        end: datetime,
        failed: bool,
        attributes: dict[str, Any],
    ) -> None:
        run = self.run
        shared = {
            "gen_ai.agent.name": run.asked.role,
            "run.id": run.run_id,
            "task.id": run.asked.task,
        }
        span = trace.span(
            name,
            start,
            end,
            phase=run.asked.phase,
            actor=run.asked.role,
            source="qq-dispatch",
            status="error" if failed else "ok",
            attributes=shared | attributes,
        )
        store.record(self.repo, span)
