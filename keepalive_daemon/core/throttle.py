"""At most one ordinary heartbeat per interval, with one pending slot, and a pulse when there is nothing else."""

from collections.abc import Callable, Iterable

from .beats import Beat
from .decisions import Decision
from .sessions import Session
from .streams import Streams

_EDGES = ("tool.execute.before", "tool.execute.after")


class Throttle:
    def __init__(self, interval_ms: float, out: list[Decision]) -> None:
        self.due: float | None = None
        self.pending: Beat | None = None
        self._interval = interval_ms
        self._out = out
        self._free_at = float("-inf")

    def offer(self, beat: Beat, now: float) -> None:
        if now >= self._free_at:
            waiting, self.pending = self.pending, None
            self._write(waiting or beat, now)
            if not waiting:
                return
        if self.pending is None or self.pending.trigger not in _EDGES or beat.trigger in _EDGES:
            self.pending, self.due = beat, self._free_at

    def tick(self, now: float, pulse: Callable[[], Beat | None]) -> None:
        if self.due is None or now < self.due:
            return
        beat, self.pending = self.pending or pulse(), None
        if beat:
            self._write(beat, now)
        else:
            self.due = now + self._interval

    def silence(self) -> None:
        """Any line reads as a sign of life, so none may follow the loss of the server."""
        self.due = self.pending = None

    def _write(self, beat: Beat, now: float) -> None:
        self._out.append(beat)
        self.due = self._free_at = now + self._interval


def pulse(busy: Iterable[Session], streams: Streams, since: float, now: float) -> Beat | None:
    """The sign of life that these busy sessions justify, if any."""
    beat: Beat | None = Beat("idle")
    life = None
    for session in busy:
        beat = None
        assert session.run
        if (running := session.run.running) and not _troubled(session):
            return Beat("tool.running", session.id, tool=running[0].name or None)
        if now < session.run.retry_until:
            life = Beat("event", session.id, event_type="provider.wait")
        elif (stream := streams.get(session.id)) and stream.content_at > since:
            life = Beat("event", session.id, event_type="proxy.content")
    return beat or life


def _troubled(session: Session) -> bool:
    """A parent that only waits for stuck subagents is as stuck as they are."""
    children = session.busy_children()
    being_ended = session.run is not None and session.run.doomed
    return being_ended or bool(session.incidents) or (bool(children) and all(map(_troubled, children)))
