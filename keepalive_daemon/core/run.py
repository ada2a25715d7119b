"""What a busy session is doing, folded from its events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import field

from . import events as ev
from .endings import Ending, Failure, Step, ending
from .leaf import Leaf
from .repeats import Call, make_call


@dataclass(frozen=True, slots=True)
class Limit:
    """A tool's budget."""

    ms: float | None
    why: str
    may_abort: bool = True


class Tool(Leaf):
    name: str
    kind: ev.ToolKind
    # None while they are still streaming.
    arguments: Mapping[str, object] | None = None
    limit: Limit | None = None
    shell: str | None = None
    output_size: int = 0


class Run(Leaf, eq=False):
    # Where the budget starts: the latest progress, or the latest moment from which we can vouch for the silence.
    quiet_since: float
    step: Step | None = None
    failure: Failure | None = None
    mark: str | None = None
    tools: dict[str, Tool] = field(default_factory=dict)
    # The calls of this step that ended by themselves.
    calls: dict[str, Call] = field(default_factory=dict)
    # We ended one of this step's subagents, so the step says nothing about the model.
    tainted: bool = False
    dialogs: dict[str, float] = field(default_factory=dict)
    retry_since: float | None = None
    retry_until: float = 0
    # The longest silence of the current request, which counts once the model answers.
    silence: float = 0
    unintelligible_at: float = 0
    sample_at: float | None = None
    probing: bool = False
    no_probe_before: float = 0
    # Our picture of this run may be incomplete, so the next lookup replaces it.
    distrusted: bool = False
    # The server listed it as busy but did not show it, so it may be in the middle of anything.
    unread: bool = False
    # Until then, events may be older than the state that it was rebuilt from.
    catching_up_until: float = 0
    # We are aborting this run: nothing that it does from here on is news.
    doomed: bool = False
    # If it is still there by then, the abort has missed it.
    doomed_until: float | None = None
    # How its transcript ended when we read it, if no step was under way.
    last_seen_as: Ending | None = None
    detectors: tuple[Any, ...] = ()

    @property
    def running(self) -> list[Tool]:
        return [tool for tool in self.tools.values() if tool.arguments is not None]

    @property
    def shells(self) -> tuple[str, ...]:
        return tuple(tool.shell for tool in self.tools.values() if tool.shell) if self.tools else ()

    @property
    def ending(self) -> Ending:
        """How it has ended, supposing that the session is idle."""
        if self.last_seen_as and not (self.step or self.failure):
            return self.last_seen_as
        return ending(self.step, self.failure)

    @property
    def was_contradicted(self) -> bool:
        """The server has failed to confirm it, which is what puts its probes off."""
        return self.no_probe_before > 0

    @property
    def _waits_for_the_model(self) -> bool:
        return not (self.tools or self.dialogs or (self.step and self.step.compaction and not self.step.over))

    def restart_clock(self, now: float) -> None:
        self.quiet_since = now
        self.silence = 0

    def progress(self, now: float) -> None:
        if now - self.quiet_since > self.silence and self._waits_for_the_model:
            self.silence = max(self.silence, now - max(self.quiet_since, self.retry_until))
        self.quiet_since = now
        self.retry_until = 0

    def apply(self, event: ev.Event, now: float) -> bool:
        """Returns whether the event ends a silence."""
        match event:
            case ev.Delta():
                self.progress(now)
                self.retry_since = None
                if self.step and not self.step.said and not event.thinking and event.text.strip():
                    self.step.said = True
            case ev.Progress():
                self.progress(now)
                if self.step and event.said:
                    self.step.said = True
            case ev.StepStarted() if not self.step or self.step.id != event.message or now < self.catching_up_until:
                self.progress(now)
                self.step, self.mark = Step(event.message, event.compaction), event.message
                self.tools, self.calls, self.tainted, self.failure = {}, {}, False, None
            case ev.StepEnded() if self.step and event.message in ("", self.step.id):
                self.restart_clock(now)
                self.step.finish, self.step.over = event.finish, True
                self.tools.clear()
                self.dialogs.clear()
            case ev.ToolPending() | ev.ToolRunning() | ev.ShellAttached() | ev.ToolEnded():
                self.progress(now)
                self.retry_since = None
                self._apply_tool(event)
            case ev.Retrying():
                self.restart_clock(now)
                self.retry_since = now if self.retry_since is None else self.retry_since
                self.retry_until = now + event.wait_ms
                if self.step and not self.failure:
                    self.step.finish, self.step.over = None, False  # the same step is tried again
                self.tools = {call: tool for call, tool in self.tools.items() if tool.arguments is not None}
            case ev.DialogOpened():
                self.dialogs.setdefault(event.dialog, now)
            case ev.DialogClosed():
                self.dialogs.pop(event.dialog, None)
                self.restart_clock(now)
            case _:
                self._note(event, now)
                return False
        return True

    def _apply_tool(self, event: ev.ToolPending | ev.ToolRunning | ev.ShellAttached | ev.ToolEnded) -> None:
        if isinstance(event, ev.ShellAttached):
            self.tools.setdefault(event.call, Tool("", "shell", {})).shell = event.shell
            return
        tool = self.tools.setdefault(event.call, Tool(event.name or "", event.kind))
        if isinstance(event, ev.ToolPending):
            return
        if tool.arguments is None:
            tool.arguments = event.arguments
        if self.step and tool.arguments is not None:
            self.step.ran_tools = True
        if isinstance(event, ev.ToolEnded):
            del self.tools[event.call]
            if not self.tools:
                self.dialogs.clear()  # a dialog that dies with its tool sends no closing event
            if self.step and not event.aborted:
                self.step.ran_tools = True
                name = "bash" if tool.kind == "shell" else tool.name
                self.calls[event.call] = make_call(name, tool.arguments, event.result)

    def _note(self, event: ev.Event, now: float) -> None:
        match event:
            case ev.Busy() if self.retry_until:  # the retry begins, however early or late
                self.restart_clock(now)
                self.retry_until = 0
            case ev.Failed():
                self.failure = event.failure
            case ev.Appended():
                self.mark, self.last_seen_as = event.message, None
            case ev.Unintelligible():
                self.unintelligible_at = now
