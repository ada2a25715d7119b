"""The end of a session's transcript, in words that belong to no generation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core import events as ev
from ..core.endings import Ending, Failure, Step, ending


@dataclass(slots=True)
class Call:
    id: str
    name: str
    kind: ev.ToolKind
    # "streaming" never ran, even if an abort has closed it since.
    state: Literal["streaming", "running", "finished", "aborted"]
    arguments: Mapping[str, object]


@dataclass(slots=True)
class Entry:
    id: str
    # A "prompt" is a person's, a "note" is text that we or OpenCode added, and a "wake" is our own empty message.
    # The model sees "other" entries too, but never a "marker".
    kind: Literal["prompt", "note", "wake", "step", "other", "marker"]
    step: Step | None = None
    failure: Failure | None = None
    calls: list[Call] = field(default_factory=list)
    # When a step or a run ended, on the server's clock.
    ended_at: float | None = None
    retry_at: float | None = None
    # Sent while the step before it was under way, and not yet answered.
    queued: bool = False
    # A step that only records a command which a person ran.
    by_person: bool = False
    # A step that OpenCode leaves out of the model's history.
    hidden: bool = False


@dataclass(slots=True)
class Tail:
    about: ev.Described
    # Oldest first.
    entries: list[Entry]
    # How the run ended, supposing that the session is idle.
    ending: Ending
    # When the newest entry was made, on the server's clock.
    newest_at: float = 0
    # What the adapter needs in order to wake the session as it was.
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.ending == "empty" and self._had_answered():
            self.ending = "answered"

    def _had_answered(self) -> bool:
        """A model that has answered may well say nothing to a notice, such as that a background job is done."""
        earlier = [entry for entry in self.entries if entry.kind != "marker"][:-1]
        noticed = False
        for entry in reversed(earlier):
            if entry.kind != "note" and not (entry.step and entry.step.compaction):
                return noticed and entry.step is not None and ending(entry.step, entry.failure) == "answered"
            noticed = True
        return False

    @property
    def last_step(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.step), None)

    @property
    def mark(self) -> str | None:
        return next((entry.id for entry in reversed(self.entries) if entry.kind not in ("marker", "other")), None)

    @property
    def current_step(self) -> Entry | None:
        """A step that died with its server is never closed, but a message delivered after it tells."""
        for entry in reversed(self.entries):
            if entry.step:
                return entry
            if entry.kind in ("prompt", "wake") and not entry.queued:
                break
        return None

    @property
    def passed(self) -> list[str]:
        """The entries that only the model's own steps have followed."""
        found = []
        for entry in reversed(self.entries):
            found.append(entry.id)
            if entry.kind != "step" or entry.by_person:
                break
        return found

    @property
    def open_calls(self) -> list[Call]:
        entry = self.current_step
        if not entry or not entry.step or entry.step.over:
            return []
        return [call for call in entry.calls if call.state in ("streaming", "running")]

    def start_of_end(self, entries: list[Entry]) -> Entry | None:
        """The earliest of these entries that only others of them, and markers, follow."""
        first = None
        for entry in reversed(self.entries):
            if entry in entries:
                first = entry
            elif entry.kind != "marker":
                break
        return first

    def activity(self) -> list[ev.Event]:
        """The events that would have led here, supposing that the session is busy."""
        session, entry = self.about.session, self.current_step
        if not entry or not (step := entry.step) or step.over:
            return []
        events: list[ev.Event] = [ev.StepStarted(session, step.id, step.compaction), ev.Progress(session, step.said)]
        for call in entry.calls:
            if call.state == "streaming":
                events.append(ev.ToolPending(session, call.id, call.name, call.kind))
            elif call.state == "running":
                events.append(ev.ToolRunning(session, call.id, call.arguments, call.name, call.kind))
            else:
                events.append(
                    ev.ToolEnded(
                        session, call.id, call.id, call.state == "aborted", call.name, call.kind, call.arguments
                    )
                )
        return events
