"""How often we have tried, and whether we may try again. The counts outlive the daemon."""

from msgspec import Struct

from ..config import Config
from .decisions import Decision, Remember
from .findings import Finding
from .sessions import Session

HOUR = 3_600_000
PER_HOUR = 20
LONGEST_DELAY = 600_000
OUTAGE_PATIENCE = 8 * HOUR
KEPT_FOR = 7 * 24 * HOUR
SWEEP_EVERY = 60_000
KEY = "tries/"


class Tally(Struct, omit_defaults=True):
    at: float = 0
    # For a root, tries since its last good step. For a subagent, all of them.
    row: int = 0
    doublings: int = 0
    outages: int = 0
    outage_since: float = 0
    # For the whole tree, on its root: tries on subagents since one returned a result, and the last hour's tries.
    barren: int = 0
    hour: list[float] = []

    @property
    def kept_for(self) -> float:
        """Once a run is well again, only the limit per hour still needs its tally."""
        return KEPT_FOR if self.row or self.doublings or self.outages or self.barren else HOUR


_NONE = Tally()


class Tries:
    def __init__(self, config: Config, out: list[Decision]) -> None:
        self._config = config
        self._out = out
        self._tallies: dict[str, Tally] = {}
        self._swept_at = float("-inf")

    def recall(self, session: str, tally: Tally) -> None:
        self._tallies[session] = tally

    def of(self, session: Session) -> Tally:
        return self._tallies.get(session.id, _NONE)

    def delay(self, session: Session) -> float:
        """The wait before the next try after an outage."""
        first = self._config.retry_delay_ms
        return min(first << min(self.of(session).outages, 30), max(first, LONGEST_DELAY))

    def refusal(self, session: Session, finding: Finding, now: float) -> str | None:
        """The limit that forbids another try, if one does."""
        own, tree, most = self.of(session), self.of(session.root), self._config.max_stall_recoveries
        if finding.outage:
            too_long = own.outages and now - own.outage_since > OUTAGE_PATIENCE
            return "8 hours of outage" if too_long else None
        if finding.cure == "stop" and not session.parent:
            return None  # it ends the run, so it cannot go on without limit
        if own.row >= most and finding.cure not in ("steer", "stop"):
            return f"{most} for one subagent" if session.parent else f"{most} in a row"
        if session.parent and tree.barren >= 3 * most and finding.cure != "steer":
            return f"{3 * most} on subagents without a result"
        if sum(now - at < HOUR for at in tree.hour) >= PER_HOUR:
            return f"{PER_HOUR} within an hour"
        return None

    def next_number(self, session: Session, finding: Finding) -> int:
        tally = self.of(session)
        return (tally.outages if finding.outage else tally.row) + 1

    def count(self, session: Session, finding: Finding, now: float) -> None:
        own = self._tallies.setdefault(session.id, Tally())
        if finding.outage:
            own.outage_since = own.outage_since if own.outages else now
            own.outages += 1
        else:
            tree = self._tallies.setdefault(session.root.id, Tally())
            tree.hour = [*(at for at in tree.hour[-PER_HOUR:] if now - at < HOUR), now]
            if finding.cure in ("restart", "continue"):
                own.row += 1
                own.doublings += finding.reason != "tool"
            tree.barren += bool(session.parent) and finding.cure != "steer"
            if session.parent:
                self._save(session.root.id, now)
        self._save(session.id, now)
        if now - self._swept_at >= SWEEP_EVERY:
            self._swept_at = now
            for stale in [key for key, tally in self._tallies.items() if now - tally.at > tally.kept_for]:
                self.forget(stale)

    def good_step(self, session: Session, now: float) -> None:
        """A tool finished by itself, or the model gave a normal answer."""
        tally = self.of(session)
        row = tally.row if session.parent else 0
        if (tally.row, tally.doublings, tally.outages) != (row, 0, 0):
            tally.row, tally.doublings, tally.outages, tally.outage_since = row, 0, 0, 0
            self._save(session.id, now)

    def person_wrote(self, session: Session, now: float) -> None:
        """An outage that a person has seen to, perhaps days ago, must not use up the patience for the next."""
        if (tally := self.of(session)).outages:
            tally.outages, tally.outage_since = 0, 0
            self._save(session.id, now)

    def subagent_answered(self, session: Session, now: float) -> None:
        if (tree := self.of(session.root)).barren:
            tree.barren = 0
            self._save(session.root.id, now)

    def forget(self, session: str) -> None:
        if self._tallies.pop(session, None):
            self._out.append(Remember(KEY + session, None))

    def _save(self, session: str, now: float) -> None:
        self._tallies[session].at = now
        self._out.append(Remember(KEY + session, self._tallies[session]))
