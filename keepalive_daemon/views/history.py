"""Pieces heartbeats together into sessions and incidents, in one pass and in bounded memory."""

from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from .log_lines import Line

# Past this many, the session that has been quiet longest is taken to be over.
SESSIONS = 20_000
# Only a log without ids has many incidents open under one name.
_OPEN = 8
_TRIES = 50
_FINAL = ("recovered", "gave-up", "stopped")
# A stall's line has no reason when details are off, and the plugin's never has.
_STALLS = (None, "model", "tool")
# These go on while the session is active, so activity is no sign of their end.
_NOISY = ("loop", "storm", "cost")
# Throttled lines that show life. `tool.running` does not.
_ACTIVITY = frozenset({"event", "idle", "tool.execute.before", "tool.execute.after"})


class Try(Struct, rename="camel", gc=False):
    action: str | None
    attempt: int | None
    outcome: str | None = None
    error: str | None = None


class Incident(Struct, rename="camel", gc=False):
    session: str | None = field(name="sessionID")
    parent: str | None = field(name="parentID")
    server: str | None
    reason: str | None
    detail: str | None
    # From the start of the silence to the last line that tells of it.
    start_ms: int
    end_ms: int
    needed_person: bool
    outcome: str = "open"
    tries: tuple[Try, ...] = ()


class Session(Struct, gc=False):
    parent: str | None
    seen_ms: "array[int]"
    open: tuple[Incident, ...] = ()
    rescued: bool = False


class History:
    def __init__(self, since_ms: int, interval_ms: int) -> None:
        self.since_ms = since_ms
        # A throttled line is written up to an interval after what it tells of.
        self._lag_ms = interval_ms + 500
        # Lines without a session are kept under their server.
        self._sessions: OrderedDict[str | tuple[str | None], Session] = OrderedDict()
        self._closed: list[Incident] = []
        self.first_ms: int | None = None
        self.last_ms: int | None = None
        self.outcomes: Counter[str] = Counter()
        self.lost_ms = self.rescued = self.rewrites = self.forgotten = 0

    def read(self, lines: Iterable[Line]) -> Iterator[Incident]:
        """Yields each incident once its outcome is known. The totals are complete when this ends."""
        sessions, closed, since = self._sessions, self._closed, self.since_ms
        first = last = None
        for line in lines:
            now, trigger, key = line.unix_ms, line.trigger, line.session or (line.server,)
            if (session := sessions.get(key)) is None:
                session = sessions[key] = Session(None, array("q"))
                if len(sessions) > SESSIONS:
                    self._forget(sessions.popitem(last=False)[1])
            else:
                sessions.move_to_end(key)
            if line.parent:
                session.parent = line.parent
            if now >= since:
                session.seen_ms.append(now)
                if first is None or now < first:
                    first = now
                if last is None or now > last:
                    last = now
            if trigger in _ACTIVITY:
                if line.session and session.open and line.event_type != "provider.wait":
                    self._active(session, now)
                if (server := sessions.get((line.server,))) and server.open:
                    self._active(server, now, only="server")
            elif trigger == "stall" or trigger == "alert":
                self._trouble(session, line)
            elif trigger == "stall.recovery":
                self._recovery(session, line)
            elif trigger == "rewrite":
                self.rewrites += now >= since
            if closed:
                yield from closed
                closed.clear()
        self.first_ms, self.last_ms = first, last
        for session in sessions.values():
            for incident in session.open:
                self._close(session, incident)
        yield from closed

    def sessions(self) -> dict[str, Session]:
        """Those seen in the period, the one that has been quiet longest first."""
        return {name: found for name, found in self._sessions.items() if isinstance(name, str) and found.seen_ms}

    def _forget(self, session: Session) -> None:
        self.forgotten += bool(session.seen_ms)
        for incident in session.open:
            self._close(session, incident)

    def _active(self, session: Session, now: int, only: str | None = None) -> None:
        for incident in session.open:
            if incident.reason in _NOISY or (only and incident.reason != only) or _is_trying(incident):
                continue
            # Our own calls cause events too, so after a try the silence counts from there.
            if now > (incident.end_ms if incident.tries else incident.start_ms) + self._lag_ms:
                incident.end_ms = max(now, incident.end_ms)
                self._close(session, incident, "ended")

    def _trouble(self, session: Session, line: Line) -> None:
        counted_until = 0
        for incident in session.open:
            failed = incident.tries and not _is_trying(incident)
            if failed and _is_like(incident, line):
                _extend(incident, line)
                return
            # Without ids, this may be another session's trouble.
            is_ours = line.session or line.reason == incident.reason == "server"
            if is_ours and (failed or _is_like(incident, line)):
                self._close(session, incident, "failed" if failed else "unknown")
                counted_until = incident.end_ms
        opened = self._open(session, line)
        opened.start_ms = min(max(opened.start_ms, counted_until), opened.end_ms)

    def _recovery(self, session: Session, line: Line) -> None:
        is_result = line.outcome is not None or line.error is not None
        ends_a_try = is_result and line.outcome != "gave-up"
        candidates = [incident for incident in session.open if _is_like(incident, line)]
        for incident in reversed(candidates):
            if _is_trying(incident) == ends_a_try:
                break
        else:
            incident = candidates[-1] if candidates else self._open(session, line)
        _extend(incident, line)
        if ends_a_try and _is_trying(incident):
            incident.tries[-1].outcome, incident.tries[-1].error = line.outcome, line.error
        elif line.outcome != "gave-up":
            attempt = Try(line.recovery_action, line.recovery_attempt, line.outcome, line.error)
            incident.tries = (*incident.tries[1 - _TRIES :], attempt)
        if line.outcome in _FINAL:
            self._close(session, incident, line.outcome)
            if line.unix_ms >= self.since_ms:
                # A run counts once, and not at all if it was lost in the end. Without ids each one counts.
                rescued = line.outcome == "recovered"
                self.rescued += rescued - session.rescued
                session.rescued = rescued and line.session is not None

    def _open(self, session: Session, line: Line) -> Incident:
        if len(session.open) >= _OPEN:
            self._close(session, session.open[0])
        now, start = line.unix_ms, max(0, line.unix_ms - line.stalled_for_ms)
        incident = Incident(
            line.session, session.parent, line.server, line.reason, line.detail, start, now, line.needs_person
        )
        session.open += (incident,)
        return incident

    def _close(self, session: Session, incident: Incident, outcome: str | None = None) -> None:
        session.open = tuple([other for other in session.open if other is not incident]) if session.open[1:] else ()
        if outcome is None and (incident.tries or not incident.session) and incident.reason != "server":
            outcome = "failed" if incident.tries and not _is_trying(incident) else "unknown"
        if incident.end_ms >= self.since_ms:
            incident.outcome = outcome = outcome or "open"
            self.outcomes[outcome] += 1
            # A server may be off because nobody needs it. Runs that it took along have incidents of their own.
            if incident.reason != "server":
                self.lost_ms += incident.end_ms - max(incident.start_ms, self.since_ms)
            self._closed.append(incident)


def _is_like(incident: Incident, line: Line) -> bool:
    return incident.reason == line.reason or (incident.reason in _STALLS and line.reason in _STALLS)


def _is_trying(incident: Incident) -> bool:
    return bool(incident.tries) and incident.tries[-1].outcome is None and incident.tries[-1].error is None


def _extend(incident: Incident, line: Line) -> None:
    incident.end_ms = max(incident.end_ms, line.unix_ms)
    incident.reason = incident.reason or line.reason
    incident.needed_person |= line.needs_person
