"""Whether the options, a pause and the state of the run allow a recovery, and which action it takes."""

from ..config import Config
from .beats import Action
from .budgets import Budgets
from .decisions import Decision, Remember
from .findings import STALL, Finding, Incident
from .sessions import Session
from .streams import Streams

KEY = "pause/"
EVERYTHING = "*"


class Policy:
    def __init__(self, config: Config, budgets: Budgets, streams: Streams, out: list[Decision]) -> None:
        # False while another daemon acts on this server, or its events are not understood.
        self.acting = False
        self.paused: set[str] = set()
        self._config = config
        self._budgets = budgets
        self._streams = streams
        self._out = out

    @property
    def all_paused(self) -> bool:
        return EVERYTHING in self.paused

    def is_paused(self, session: Session) -> bool:
        return bool(self.paused) and (self.all_paused or any(each.id in self.paused for each in session.lineage()))

    def pause(self, session: Session | None, paused: bool) -> None:
        """For the session's tree, or for everything. Ending a pause also ends each one inside it."""
        keys = {session.root.id if session else EVERYTHING}
        if not paused:
            # A subagent may have been paused before its parent was known.
            keys |= self.paused & {member.id for member in session.root.tree()} if session else self.paused
        for each in keys:
            (self.paused.add if paused else self.paused.discard)(each)
            self._out.append(Remember(KEY + each, paused or None))

    def forget(self, session_id: str) -> None:
        if session_id in self.paused:
            self.paused.remove(session_id)
            self._out.append(Remember(KEY + session_id, None))

    def ready_at(self, session: Session, incident: Incident, now: float) -> float | None:
        """When a recovery of this incident may start, or None if none will."""
        finding = incident.finding
        if incident.final or not self._allowed(session, finding):
            return None
        if finding.cure != "restart":
            return incident.not_before
        if session.run is None:
            return None
        budget = self._budgets.of(session, session.run, now)
        if self.action(session, finding) == "cut-stream":
            at = budget.stall_at
        elif session.parent and not self._parent_can_take_over(session):
            at = None
        elif finding.key == STALL:
            at = budget.abort_at
        else:
            at = now if budget.abort_at is not None and not session.run.running else None
        return None if at is None else max(at, incident.not_before)

    def action(self, session: Session, finding: Finding) -> Action:
        assert finding.cure
        if finding.cure != "restart":
            return finding.cure
        if finding.reason == "model" and (stream := self._streams.get(session.id)) and stream.safe_to_cut:
            return "cut-stream"
        return "abort-resume-parent" if session.parent else "abort-continue"

    def _allowed(self, session: Session, finding: Finding) -> bool:
        if not self.acting or finding.cure is None or self.is_paused(session):
            return False
        match finding.reason:
            case "model" | "tool":
                option = self._config.child_stall_action if session.parent else self._config.root_stall_action
                return option != "report"
            case "loop" | "storm":
                return self._config.loop_action != "report"
            case "stopped" | "orphaned":
                return self._config.stopped_action != "report"
        return finding.reason == "cost"

    def _parent_can_take_over(self, child: Session) -> bool:
        assert child.parent
        return child.parent.run is not None or self._budgets.traits.detached_children
