"""The report, as JSON or drawn: totals, then a timeline for each session with its incidents."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from ..text import duration
from .history import History, Incident, Try
from .log_lines import Log
from .screen import Screen, Style, counted

DRAWN_INCIDENTS = 500
DRAWN_QUIET_SESSIONS = 50
_OUTCOMES: dict[str, tuple[str, Style]] = {
    "recovered": ("recovered", "green"),
    "ended": ("ended without us", "green"),
    "stopped": ("stopped", "yellow"),
    "gave-up": ("given up", "red"),
    "failed": ("failed", "red"),
    "open": ("no end in the log", "red"),
    "unknown": ("outcome unknown", "yellow"),
}
_NO_SESSION = "(no session id)"


def as_json(log: Log, history: History) -> Iterator[bytes]:
    """One object, in pieces, so that every incident is listed however many there are."""
    incidents = history.read(log)
    yield b'{"incidents":['
    comma = b""
    while batch := list(islice(incidents, 256)):
        yield comma + msgspec.json.encode(batch)[1:-1]
        comma = b","
    rest = {
        "sessions": [
            {"sessionID": name, "parentID": one.parent, "firstMs": min(one.seen_ms), "lastMs": max(one.seen_ms)}
            for name, one in history.sessions().items()
        ],
        "totals": {
            "firstMs": history.first_ms,
            "lastMs": history.last_ms,
            "incidents": history.outcomes.total(),
            "outcomes": {outcome: history.outcomes[outcome] for outcome in _OUTCOMES},
            "runsRescued": history.rescued,
            "timeLostMs": history.lost_ms,
            "rewrites": history.rewrites,
            "unlistedSessions": history.forgotten,
            "unreadableLines": log.unreadable,
        },
    }
    yield b"]," + msgspec.json.encode(rest)[1:] + b"\n"


def draw(log: Log, history: History, screen: Screen) -> Iterator[str]:
    incidents = deque(history.read(log), DRAWN_INCIDENTS)
    if history.first_ms is None or history.last_ms is None:
        yield "No heartbeats in that period."
    else:
        yield from _totals(history, screen)
        yield from _sessions(history, incidents, screen)
    if log.unreadable:
        yield ""
        yield screen.paint(f"Skipped {counted(log.unreadable, 'torn or foreign line')}.", "dim")


def _totals(history: History, screen: Screen) -> Iterator[str]:
    yield screen.paint(f"{_date(history.first_ms or 0)} to {_date(history.last_ms or 0)}", "bold")
    outcomes = [f"{history.outcomes[key]:,} {words}" for key, (words, _) in _OUTCOMES.items() if history.outcomes[key]]
    incidents = counted(history.outcomes.total(), "incident")
    yield from screen.wrap(f"{incidents}: {', '.join(outcomes)}." if outcomes else "No incidents.", 0)
    if outcomes:
        yield screen.fit(f"{counted(history.rescued, 'run')} rescued. Time lost: at least {duration(history.lost_ms)}.")
    if history.rewrites:
        yield f"The proxy saw {counted(history.rewrites, 'looping Gemini request')}."


def _sessions(history: History, incidents: Sequence[Incident], screen: Screen) -> Iterator[str]:
    sessions = history.sessions()
    troubled = defaultdict(list)
    for incident in sorted(incidents, key=lambda incident: incident.start_ms):
        troubled[incident.session or incident.server or _NO_SESSION].append(incident)
    quiet = [name for name in sessions if name not in troubled]
    shown_quiet = quiet[-DRAWN_QUIET_SESSIONS:]
    seen = {name: sessions[name].seen_ms if name in sessions else () for name in (*troubled, *shown_quiet)}
    if not seen:
        return
    moments = [moment for times in seen.values() if times for moment in (min(times), max(times))]
    moments += [max(moment, history.since_ms) for one in incidents for moment in (one.start_ms, one.end_ms)]
    period = min(moments), max(moments)
    clock = _clock if _date(period[0])[:10] == _date(period[1])[:10] else _date

    yield ""
    yield screen.paint(screen.glyphs("  █ active   ─ nothing logged   ! incident"), "dim")
    yield f"  {clock(period[0])}{clock(period[1]):>{screen.width - 2 - len(clock(period[0]))}}"
    for name, times in seen.items():
        own = troubled.get(name, [])
        parent = sessions[name].parent if name in sessions else own[0].parent
        yield screen.paint(screen.fit(f"{name}, subagent of {parent}" if parent else name), "bold")
        yield "  " + _timeline(times, own, period, screen)
        for incident in own:
            yield from _incident(incident, clock(incident.start_ms), screen)
    left_out = {"incident": history.outcomes.total() - len(incidents), "quiet session": len(quiet) - len(shown_quiet)}
    if more := " and ".join(counted(number, noun) for noun, number in left_out.items() if number):
        yield ""
        yield from screen.wrap(f"Not drawn: {more}. Narrow it with --since, or use --json.", 0, "dim")


def _timeline(seen_ms: Sequence[int], incidents: list[Incident], period: tuple[int, int], screen: Screen) -> str:
    width = screen.width - 2
    start, length = period[0], period[1] - period[0] + 1
    cells = [" "] * width
    if active := {(moment - start) * width // length for moment in seen_ms}:
        for cell in range(min(active), max(active) + 1):
            cells[cell] = screen.glyphs("█" if cell in active else "─")
    for incident in incidents:
        first, last = (max(0, moment - start) * width // length for moment in (incident.start_ms, incident.end_ms))
        cells[first : last + 1] = [screen.paint("!", _OUTCOMES[incident.outcome][1])] * (last + 1 - first)
    return "".join(cells).rstrip()


def _incident(incident: Incident, when: str, screen: Screen) -> Iterator[str]:
    words, style = _OUTCOMES[incident.outcome]
    what = {None: "stall", "model": "model stall", "tool": "tool stall"}.get(incident.reason, incident.reason)
    length = f" ({duration(incident.end_ms - incident.start_ms)})" if incident.end_ms > incident.start_ms else ""
    person = ", needed you" if incident.needed_person else ""
    yield from screen.wrap(f"{when} {what}{length}: {words}{person}", 2, style)
    yield from screen.wrap(incident.detail or "", 4)
    for attempt in incident.tries:
        yield from screen.wrap(_try(attempt), 4, "dim")


def _try(attempt: Try) -> str:
    result = attempt.outcome or (f"error: {attempt.error}" if attempt.error else "no result in the log")
    if attempt.outcome == "stopped" and attempt.action != "stop":
        result = "cancelled by a person"
    return f"try {attempt.attempt or '?'}, {attempt.action or 'recovery'}: {result}"


def _date(unix_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_ms // 1000))


def _clock(unix_ms: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(unix_ms // 1000))
