"""Drives the core from a recording, on the recording's own clock."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .config import Config
from .core.beats import Beat
from .core.decisions import Fault, Probe, Reading
from .core.events import Deleted, Event, Traits
from .core.supervisor import Supervisor
from .core.tries import HOUR
from .errors import UsageError
from .opencode.decode import CONNECTED, Decoder
from .opencode.sse import MAX_EVENT_BYTES
from .opencode.wire_json import parse_json

# Nobody was watching through a gap this long, so only its start is played.
LONGEST_GAP_MS = 24 * HOUR
LATEST_MS = 253_402_300_799_000  # the end of the year 9999
# A recording may never tell how a run ended. Past this many busy sessions, those that only sit there are let go.
CROWD = 1000
_BOM = b"\xef\xbb\xbf"


class Player:
    def __init__(self, config: Config, write: Callable[[Beat, int], None]) -> None:
        self._core = Supervisor(config, {})
        self._decoder = Decoder()
        self._write = write
        self._now: float | None = None
        # What the recorded clock has lost by jumping back.
        self._shift = 0.0
        self._crowd = CROWD

    def play(self, unix_ms: float, event: Any, raw: bytes) -> None:
        core = self._core
        if self._now is None:
            core.start(Traits(can_be_asked=False))
            self._now = unix_ms
        if unix_ms + self._shift < self._now:
            self._shift = self._now - unix_ms
        now = unix_ms + self._shift
        unwatched = now - self._now > LONGEST_GAP_MS
        self._run_until(min(now, self._now + LONGEST_GAP_MS))
        self._now = now
        heard = self._decoder.event(event, raw, unix_ms)
        if unwatched or (heard and heard[0] == CONNECTED):
            core.restart_budgets(now)
            core.tick(now)
        if heard:
            kind, session, meaning = heard
            if len(core.sessions.busy) > self._crowd:
                abandoned = self._abandoned(session)
                self._crowd = 2 * max(0, len(core.sessions.busy) - len(abandoned)) + CROWD
                meaning = [*abandoned, *meaning]
            core.heard(kind, session, meaning, now)
        if core.out:
            self._dispatch(now)

    def finish(self) -> None:
        """The recording says nothing about later silence, but a heartbeat in the pending slot is owed."""
        throttle = self._core.throttle
        if throttle.pending and throttle.due is not None:
            self._write(throttle.pending, round(throttle.due - self._shift))

    def _abandoned(self, speaking: str | None) -> list[Event]:
        """Ends each tree whose trouble has been reported, and which has no deadline left."""
        roots = {session.root.id: session.root for session in self._core.sessions.busy.values()}
        trees = (list(root.tree()) for root in roots.values())
        return [
            Deleted(session.id)
            for tree in trees
            if any(session.incidents for session in tree)
            and all(session.due is None and session.id != speaking for session in tree)
            for session in tree
        ]

    def _run_until(self, end: float) -> None:
        while (due := self._core.deadline) is not None and due <= end:
            self._now = max(due, self._now or due)
            self._core.tick(self._now)
            self._dispatch(self._now)

    def _dispatch(self, now: float) -> None:
        while decisions := self._core.take():
            for decision in decisions:
                if isinstance(decision, Beat):
                    self._write(decision, round(now - self._shift))
                elif isinstance(decision, Probe):
                    self._core.probed(decision, Reading({suspect.session for suspect in decision.suspects}), now, now)
                elif isinstance(decision, Fault):
                    raise decision.error


def replay(file: Path, config: Config, write: Callable[[Beat, int], None], warn: Callable[[str], None]) -> None:
    player, played = Player(config, write), 0
    skipped: list[int] = []
    for number, line in enumerate(_lines(file), 1):
        if number == 1 and line and b"\0" in line[:64]:
            raise UsageError(f"{file}: not UTF-8 (UTF-16 or UTF-32?). Save it as UTF-8.")
        if line and not line.strip():
            continue
        if entry := line and _entry(line.removeprefix(_BOM)):
            try:
                line.decode()  # only a whole line can tell: a torn one may end inside a character
            except UnicodeError as error:
                raise UsageError(f"{file}: line {number} is not UTF-8 (Latin-1?). Save it as UTF-8.") from error
            player.play(*entry, line)
            played += 1
        elif len(skipped) < 2:
            skipped.append(number)
    player.finish()
    shape = 'an {"unixMs": ..., "event": ...} object of at most 64 MiB'
    if skipped and not played:
        raise UsageError(f"{file}: not a recording: line {skipped[0]} is not {shape}. Make one with `run --record`.")
    if skipped:
        warn(f"{file}: skipped line {skipped[0]}{' and others' * (len(skipped) > 1)}: not {shape}.")


def _lines(file: Path) -> Iterator[bytes | None]:
    """None stands for a line that is too long."""
    limit = MAX_EVENT_BYTES + 1024
    try:
        with open(os.path.expanduser(file), "rb") as stream:
            while line := stream.readline(limit):
                if len(line) < limit:
                    yield line
                    continue
                while line and not line.endswith(b"\n"):
                    line = stream.readline(1 << 20)
                yield None
    except OSError as error:
        raise UsageError(f"{file}: cannot read the recording: {error.strerror}.") from error


def _entry(line: bytes) -> tuple[float, Any] | None:
    try:
        entry = parse_json(line)
        unix_ms = entry["unixMs"]
        return (unix_ms, entry["event"]) if 0 <= unix_ms <= LATEST_MS else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
