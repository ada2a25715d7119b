"""The core's one door, for one server. Tell it what happened and when; take its decisions; sleep until `deadline`."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ..config import Config
from . import events as ev
from . import orphans, policy, tries
from .beats import Beat
from .budgets import Budgets
from .decisions import Decision, Fault, Lookup, Probe, Reading, Suspect
from .findings import STALL, Plan, Result
from .incidents import Incidents
from .lifecycle import Lifecycle
from .run import Run
from .sessions import Session, Sessions
from .stalls import Stalls, shells
from .streams import Streams
from .throttle import Throttle, pulse
from .timers import Timers


class Supervisor:
    def __init__(self, config: Config, streams: Streams) -> None:
        self.out: list[Decision] = []
        self.watching = False
        self.sessions = Sessions()
        self.tries = tries.Tries(config, self.out)
        self.budgets = Budgets(config, self.tries, streams)
        self.policy = policy.Policy(config, self.budgets, streams, self.out)
        self.incidents = Incidents(config, self.policy, self.tries, self.out)
        self.orphans = orphans.Orphans(self.out)
        self.throttle = Throttle(config.interval_ms, self.out)
        self._lifecycle = Lifecycle(config, self.sessions, self.incidents, self.tries, self.out)
        self._stalls = Stalls(self.budgets)
        self._timers = Timers()
        self._config = config
        self._streams = streams

    def take(self) -> list[Decision]:
        decisions = self.out.copy()
        self.out.clear()
        return decisions

    @property
    def deadline(self) -> float | None:
        times = (self.throttle.due, self._timers.next) if self.watching else ()
        return min((time for time in times if time is not None), default=None)

    # The event stream and the clock

    def heard(self, event_type: str, session_id: str | None, events: Sequence[ev.Event], now: float) -> None:
        """One server event, as the adapter translated it."""
        beat = None
        for event in events:
            try:
                beat = self._lifecycle.handle(self.sessions.get(event.session), event, now) or beat
                if self._lifecycle.changed:
                    self._review(now)
            except Exception as error:
                self.out.append(Fault(event.session, error))
        self.throttle.offer(beat or Beat("event", session_id, None, event_type), now)

    def tick(self, now: float) -> None:
        if not self.watching:
            return
        self.orphans.alive(now)
        suspects = []
        for session in self._timers.pop_due(now):
            try:
                if session.run and (due := self._deadline(session, now)) is not None and due <= now:
                    session.run.probing = True
                    suspects.append(Suspect(session.id, session.directory, shells(session.run)))
                self._review(now, session)
            except Exception as error:
                self.out.append(Fault(session.id, error))
        if suspects:
            self.out.append(Probe(suspects))
        since = now - self._config.interval_ms
        self.throttle.tick(now, lambda: pulse(self.sessions.busy.values(), self._streams, since, now))

    def probed(self, probe: Probe, reading: Reading | None, now: float) -> None:
        """`reading` is None if the server failed to answer in time, and then no silence so far counts."""
        if reading is None:
            self.restart_budgets(now)
        for suspect in probe.suspects:
            session = self.sessions.busy.get(suspect.session)
            if not session or not (run := session.run) or not run.probing:
                continue
            run.probing = False
            try:
                if reading and session.id in reading.busy:
                    if finding := self._stalls.read(session, run, reading, now):
                        self.incidents.open(session, finding, now)
                    self.incidents.advance(session, now, probed=True)
                else:
                    self._distrust(session, run, now)
                self._review(now, session)
            except Exception as error:
                self.out.append(Fault(session.id, error))

    def restart_budgets(self, now: float) -> None:
        for session in self.sessions.busy.values():
            assert session.run
            session.run.restart_clock(now)

    # The server's state, read at the start and after every gap

    def recall(self, records: Mapping[str, object]) -> None:
        """Takes back what `Remember` stored. A record of the wrong shape is passed over."""
        for key, value in records.items():
            kind, slash, session = key.partition("/")
            try:
                match kind + slash:
                    case tries.KEY:
                        self.tries.recall(session, msgspec.convert(value, tries.Tally))
                    case orphans.KEY:
                        self.orphans.runs.setdefault(session, msgspec.convert(value, orphans.Watched))
                    case orphans.SEEN:
                        self.orphans.seen = max(self.orphans.seen, msgspec.convert(value, float))
                    case policy.KEY:
                        self.policy.paused.add(session)
            except msgspec.ValidationError:
                continue

    def expected(self) -> set[str]:
        """The sessions to ask about even if the server does not list them as busy."""
        return self.sessions.busy.keys() | self.orphans.runs.keys()

    def start(self, traits: ev.Traits) -> None:
        """Begins to watch with no knowledge of the server's state."""
        self.watching, self.budgets.traits = True, traits

    def connected(self, traits: ev.Traits, views: Iterable[ev.View], now: float) -> None:
        """`traits.kind` is that of the process which ran the watched sessions, if it has been replaced."""
        self.start(traits)
        too_old, gone = self.orphans.too_old(now), self.expected()
        views = list(views)
        for view in views:
            gone.discard(view.about.session)
            for about in (*view.relatives, view.about):
                self.sessions.describe(self.sessions.get(about.session), about)
        for view in views:
            try:
                self._restore(view, now, too_old)
            except Exception as error:
                self.out.append(Fault(view.about.session, error))
        for session_id in gone:
            self._lifecycle.handle(self.sessions.get(session_id), ev.Deleted(session_id), now)
        self.orphans.alive(now)
        self.review_all(now)
        self.throttle.offer(Beat("event", event_type="server.connected") if self.sessions.busy else Beat("idle"), now)

    def disconnected(self, last_heard: float) -> None:
        if self.watching:
            self.watching = False
            self.orphans.alive(last_heard)
            self.throttle.silence()

    def looked_up(self, view: ev.View, asked_at: float, now: float) -> None:
        """The view replaces what we know only if no event has overtaken it."""
        for about in (*view.relatives, view.about):
            self._lifecycle.handle(self.sessions.get(about.session), about, now)
        session = self.sessions.get(view.about.session)
        run = session.run
        if run and run.distrusted and run.quiet_since <= asked_at and not session.plan:
            self._restore(view, now, too_old=False)
        self._review(now)

    # Recoveries and pauses

    def begin(self, plan: Plan, now: float) -> bool:
        return self.watching and self.incidents.begin(self.sessions.get(plan.session), plan, now)

    def adopt(self, plan: Plan, now: float) -> None:
        """Takes over a try that an earlier daemon began."""
        self.sessions.get(plan.session).plan = plan
        self.sessions.get(plan.session).awaited.append(plan)
        self._review(now, self.sessions.get(plan.session))

    def stumble(self, plan: Plan, error: str, now: float) -> None:
        self.incidents.stumble(self.sessions.get(plan.session), plan, error, now)

    def finish(self, plan: Plan, result: Result, now: float) -> None:
        session = self.sessions.get(plan.session)
        self.incidents.finish(session, plan, result, now)
        if session.run and result.kind == "stale" and result.why:
            self._distrust(session, session.run, now)
        elif plan.action == "steer" and result.kind == "done":
            self._lifecycle.handle(session, ev.Steered(session.id), now)
        self._review(now, *session.lineage())

    def pause(self, session_id: str | None, paused: bool, now: float) -> None:
        root = self.sessions.get(session_id).root.id if session_id else policy.EVERYTHING
        self.policy.pause(root, paused)
        self.review_all(now)

    def review_all(self, now: float) -> None:
        self._review(now, *self.sessions.by_id.values())

    def _restore(self, view: ev.View, now: float, too_old: bool) -> None:
        session = self.sessions.get(view.about.session)
        before = session.run
        if view.activity is not None:
            stall = session.incidents.get(STALL)
            waits = {key: each for key, each in session.incidents.items() if each.finding.reason == "waiting"}
            run = self._lifecycle.start(session, now)
            for event in view.activity:
                run.apply(event, now)
            run.mark = view.mark
            if before and before.mark == run.mark:  # the same trouble is not reported twice
                session.incidents = waits | ({STALL: stall} if stall else {})
                run.doomed = before.doomed and session.plan is not None
            self._lifecycle.handle(session, view.about, now)
        elif before or (session.id in self.orphans.runs and not session.incidents):
            session.run = before or Run(now)
            session.run.doomed |= session.plan is not None and session.plan.number > 0
            ours = session.run.doomed
            self._lifecycle.end(session, view.ending, now, may_act=not too_old)
            if view.ending in ("unfinished", "unclear") and session.id in self.orphans.runs and not ours:
                self.incidents.open(session, self.orphans.judge(view, self.budgets.traits, too_old), now)

    def _distrust(self, session: Session, run: Run, now: float) -> None:
        """The server does not confirm what we believe, so the silence proves nothing and the state is read again."""
        run.restart_clock(now)
        run.sample_at, run.distrusted = None, True
        for incident in session.incidents.values():
            incident.not_before = max(incident.not_before, now + 1000)
        self.out.append(Lookup(session.id))

    def _review(self, now: float, *sessions: Session) -> None:
        """Starts what is due for each changed session, and notes when it next needs a look."""
        changed = self._lifecycle.changed
        changed.update((session.id, session) for session in sessions)
        while changed:
            _, session = changed.popitem()
            if self.sessions.by_id.get(session.id) is not session:
                continue
            if self.watching and (session.incidents or session.awaited):
                self.incidents.advance(session, now)
            self._timers.arm(session, self._deadline(session, now))
            due = any(self.incidents.handled(session, incident, now) for incident in session.incidents.values())
            needed = due or session.plan is not None or bool(session.awaited)
            if (run := session.run) and not session.parent:
                self.orphans.watch(session.id, orphans.Watched(run.mark, bool(run.dialogs)), now)
            elif self.watching and (session.parent or not needed):
                self.orphans.watch(session.id, None, now)
            self.sessions.file(session, needed)

    def _deadline(self, session: Session, now: float) -> float | None:
        run = session.run
        if run and (run.probing or run.doomed):
            return None
        stall = self._stalls.deadline(session, run, now) if run and not session.plan else None
        if not (session.incidents or session.awaited):
            return stall
        return min((time for time in (stall, self.incidents.deadline(session, now)) if time is not None), default=None)
