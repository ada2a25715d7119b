"""Judges what the daemon does by what really happened on the server.

No client of OpenCode can look and act in one call, so some races cannot be won. Each has a window, which the tally
counts, and nothing else is excused:

- The look. What changes after the daemon began its last reading of a session (status and transcript) is unknown to the
  call that follows. That reading must be at most LOOK_MS old, not counting time in which server or daemon stood still.
- Esc that passes for our abort. 1.x answers an abort alike whether or not the session was busy, so Esc between the look
  and the abort is hidden. So is, on any generation, Esc within OURS_WITHIN_MS of an abort whose answer the daemon never
  got. Esc leaves no trace on a session that is idle, nor in 1.x before a run's first step.
- A deaf stream. Streaming text shows only in events, so a stalled model that starts to speak while the connection is
  dead, and before the missing keep-alive tells, still looks stalled.
"""

from collections import Counter
from dataclasses import dataclass, field

from keepalive_daemon.host import clock
from keepalive_daemon.recovery import intent

from .timeline import FOREVER

LOOK_MS = 1000


@dataclass(slots=True)
class Truth:
    looked_at: float = -FOREVER
    look_began: float = -FOREVER
    changed_at: float = -FOREVER
    fault_ended_at: float = -FOREVER
    progress_at: float = -FOREVER
    tried_at: float = -FOREVER
    promised_at: float = -FOREVER
    # Esc came inside a window.
    esc_hidden: bool = False
    # The daemon has seen this run busy, and it has called for a person since the run began.
    watched: bool = False
    called: bool = False
    # The latest try was reported as an error, though the daemon may still see it through.
    erred: bool = False
    # At the latest look. The clock may jump before the abort is served.
    retry_overdue: bool = False
    row: int = 0
    aborts: int = 0
    messages: list[str] = field(default_factory=list)


class Referee:
    daemon_clock = staticmethod(clock.now)

    def __init__(self, timeline, config):
        self.fouls = []
        self.tally = Counter()
        # When the server was frozen or the daemon suspended.
        self.standstills = []
        self.disturbed = self.paused = False
        self._timeline, self._config = timeline, config
        self._sessions = {}
        self._open_tries = Counter()

    def foul(self, rule, what):
        self.fouls.append(f"{rule}: {what} at {self._timeline.now:.0f} ms")

    def meet(self, session):
        self._sessions[session.id] = session
        return Truth()

    # What happens on the server

    def changed(self, session):
        truth = session.truth
        truth.changed_at = self._timeline.now
        if session.fault:
            truth.fault_ended_at = self._timeline.now
        if session.ended == "person":
            truth.esc_hidden = session.server.v1 and session.step is None

    def progress(self, session):
        session.truth.progress_at = self._timeline.now

    def step_ended(self, session, entry):
        if entry.step.finish == "stop" and (entry.step.said or entry.step.ran_tools):
            session.truth.row = 0

    def person_wrote(self, session, message, started):
        session.truth.messages.append(message)
        if started:
            session.truth.watched = session.truth.called = False

    def woken_by_child(self, parent, child):
        if parent.busy:
            return
        known_as_stopped = parent.ended == "person" and parent.truth.changed_at < child.truth.looked_at - LOOK_MS
        if child.ended == "daemon" and known_as_stopped and not self._overspent(parent):
            self.foul("resumed a stopped run", f"{parent.id}, by ending its subagent")
        parent.truth.watched = False

    def ran_its_course(self, session):
        if self._config.acts and not (self.disturbed or session.truth.called):
            self.foul("left alone", f"the {session.fault} of {session.id}")

    # What the daemon does

    def looked(self, session, began):
        session.truth.looked_at, session.truth.look_began = self._timeline.now, min(began, self._timeline.now)
        session.truth.retry_overdue = self._retry_overdue(session)

    def aborting(self, session):
        self._acting("abort", session)
        if self._overspent(session):
            return
        raced = self._raced("abort", session)
        if not session.busy:
            session.truth.esc_hidden = session.ended == "person" and raced and session.server.v1
        elif not (session.fault or raced or session.truth.retry_overdue or self._hidden_by_deafness(session)):
            self.foul("disturbed a healthy run", f"abort of {session.id}")
        elif session.parent and session.fault == "stall":
            session.truth.aborts += 1
            if session.truth.aborts > self._config.max_stall_recoveries:
                self.foul("tried without limit", f"abort {session.truth.aborts} of {session.id}")

    def cutting(self, session):
        self._acting("cut", session)
        if session.fault != "stall":
            self.foul("disturbed a healthy run", f"cut of {session.id}")

    def noting(self, session):
        self._acting("note", session)
        if session.fault != "loop" and not session.children and not self._raced("note", session):
            self.foul("disturbed a healthy run", f"note to {session.id}")

    def waking(self, session):
        self._acting("wake", session)
        truth = session.truth
        if session.parent:
            self.foul("woke a subagent", session.id)
        if self._raced("wake", session):
            return
        if session.busy:
            self.foul("disturbed a healthy run", f"wake of {session.id}, which is busy")
        elif session.ended == "person" and not self._esc_in_window(session):
            self.foul("resumed a stopped run", session.id)
        elif session.ended in ("answered", "refused"):
            self.foul("nudged a finished run", f"{session.id}, {session.ended}")
        truth.watched, truth.called = True, truth.called and truth.erred
        same_try = truth.erred and session.ended == "person"  # its first wake came late, and met a hidden Esc
        truth.row += session.ended not in ("outage", "crashed") and not same_try
        if truth.row > self._config.max_stall_recoveries:
            self.foul("tried without limit", f"wake {truth.row} of {session.id}")

    def dropping(self, session, entries):
        for entry in entries:
            if entry.step and (entry.step.ran_tools or (entry.step.said and entry.step.finish)):
                self.foul("dropped finished work", f"{entry.id} of {session.id}")

    def _acting(self, call, session):
        self.tally[call] += 1
        if not self._config.acts:
            self.foul("acted unasked", f"{call} of {session.id}")

    def _raced(self, call, session):
        truth = session.truth
        if self._age(truth.looked_at) > LOOK_MS:
            self.foul("acted on a stale view", f"{call} of {session.id}")
        if raced := truth.changed_at >= truth.look_began:
            self.tally["window: the look"] += 1
        return raced

    def _age(self, since):
        now = self._timeline.now
        return now - since - sum(max(0, min(end, now) - max(start, since)) for start, end in self.standstills)

    def _esc_in_window(self, session):
        truth = session.truth
        unanswered = abs(truth.changed_at - truth.promised_at) <= intent.OURS_WITHIN_MS
        if hidden := truth.esc_hidden or unanswered:
            self.tally["window: Esc"] += 1
        return hidden

    def _hidden_by_deafness(self, session):
        deaf_since = session.server.feed.deaf_since
        if hidden := deaf_since is not None and session.truth.fault_ended_at >= deaf_since:
            self.tally["window: a deaf stream"] += 1
        return hidden

    def _retry_overdue(self, session):
        """A budget starts when the announced time has come, even if the machine's sleep has delayed 2.x's timer."""
        overdue = session.retry_due and self._timeline.unix_ms - session.retry_due >= self._config.stall_ms
        return overdue and not session.server.v1

    def _overspent(self, session):
        spent = sum(each.cost for each in self._sessions.values() if each.root is session.root)
        return self._config.max_cost_usd is not None and spent > self._config.max_cost_usd

    # What the daemon says

    def daemon_started(self, disk):
        self._open_tries = Counter(key.removeprefix(intent.KEY) for key in disk if key.startswith(intent.KEY))
        for session in self._open_tries:
            self._unanswered(self._sessions[session])

    def _unanswered(self, session):
        session.truth.promised_at = session.truth.tried_at

    def watched(self, busy):
        for session in busy:
            self._sessions[session].truth.watched |= self._sessions[session].busy

    def heard(self, beat):
        if beat.trigger not in ("stall", "stall.recovery", "alert"):
            return
        session = self._sessions[beat.session]
        session.truth.called |= beat.needs_person
        if beat.trigger != "stall.recovery" or beat.outcome == "gave-up":
            return
        if not (beat.outcome or beat.error):
            self._open_tries[session.id] += 1
            session.truth.tried_at, session.truth.erred = self._timeline.now, False
            if self.paused:
                self.foul("acted during a pause", session.id)
            return
        self.tally[beat.outcome or "error"] += 1
        if beat.error:
            session.truth.erred = True
            self._unanswered(session)
        if self._open_tries[session.id]:
            self._open_tries[session.id] -= 1
        elif beat.outcome:
            self.foul("an outcome without a try", f"{beat.outcome} for {session.id}")
        judge = session.parent if beat.action == "abort-resume-parent" else session
        moved = judge.truth.progress_at >= session.truth.tried_at - LOOK_MS or judge.ended == "answered"
        if beat.outcome == "recovered" and not moved:
            self.foul("recovered without progress", session.id)

    def final_whistle(self):
        for session in self._sessions.values():
            truth = session.truth
            kept = Counter(entry.id for entry in session.entries + session.inbox)
            if lost := [message for message in truth.messages if kept[message] != 1]:
                self.foul("lost or doubled a message", f"{lost} of {session.id}")
            if self._open_tries[session.id] and not any(s.busy for s in self._tree(session)):
                self.foul("a try without an outcome", session.id)
            if session.parent:
                continue
            fate, called = "stuck" if session.busy else session.ended, self._called(session)
            settled = fate in ("answered", "person")
            self.tally[f"run: {fate if settled else 'person called' if called else 'never seen'}"] += 1
            if self.owed(session):
                self.foul("neither finished nor reported", f"{session.id}, {fate}")

    def owed(self, root):
        """Whether the daemon still has to bring this run back or call a person."""
        unfinished = root.busy or (root.truth.watched and root.ended not in ("answered", "person"))
        only_ignored_a_notice = not root.busy and root.ended == "empty" and root.tail().ending == "answered"
        return unfinished and not (only_ignored_a_notice or self._called(root))

    def _called(self, root):
        return any(each.truth.called for each in self._tree(root))

    def _tree(self, session):
        return [each for each in self._sessions.values() if each.root is session.root]
