"""The core's one door, for one server. Tell it what happened and when; take its decisions; sleep until `deadline`."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ..config import Config
from . import events as ev
from . import orphans, policy, tries
from .agenda import Agenda
from .answers import Answers
from .attempts import Attempts
from .beats import Beat
from .budgets import Budgets
from .decisions import Decision, Fault, Probe, Reading
from .findings import STOPPED, Finding, Plan, Result
from .incidents import Incidents
from .lifecycle import Lifecycle
from .resync import Resync
from .run import Run
from .sessions import Session, Sessions
from .stalls import Stalls
from .streams import Streams
from .throttle import Throttle, pulse

# A deadline missed by this much means that the daemon was not running.
ASLEEP_MS = 1500


class Supervisor:
    def __init__(self, config: Config, streams: Streams) -> None:
        self.out: list[Decision] = []
        self.sessions = Sessions(every_spender=config.max_cost_usd is not None)
        self.tries = tries.Tries(config, self.out)
        self.budgets = Budgets(config, self.tries, streams)
        self.policy = policy.Policy(config, self.budgets, streams, self.out)
        self._attempts = Attempts(config, self.out)
        self.incidents = Incidents(self.policy, self.tries, self._attempts, self.out)
        self.orphans = orphans.Orphans(self.out)
        self.throttle = Throttle(config.interval_ms, self.out)
        self._lifecycle = Lifecycle(
            config, self.sessions, self.incidents, self._attempts, self.tries, self.policy, self.out
        )
        self._stalls = Stalls(self.budgets)
        self._resync = Resync(self.sessions, self._lifecycle, self.incidents, self.orphans, self.out)
        self._answers = Answers(streams)
        self._agenda = Agenda(self.sessions, self._stalls, self._answers, self.incidents, self.orphans, self.out)
        self._config = config
        self._streams = streams
        self._heard_at = 0.0

    def take(self) -> list[Decision]:
        decisions = self.out.copy()
        self.out.clear()
        return decisions

    @property
    def watching(self) -> bool:
        return self._agenda.watching

    @property
    def deadline(self) -> float | None:
        if not self._agenda.watching:
            return None
        beat, look = self.throttle.due, self._agenda.timers.next
        return look if beat is None or (look is not None and look < beat) else beat

    # The event stream and the clock

    def heard(self, event_type: str, session_id: str | None, events: Sequence[ev.Event], now: float) -> None:
        """One server event, as the adapter translated it."""
        if now - self._heard_at > ASLEEP_MS and now - (self.deadline or now) > ASLEEP_MS:
            self.restart_budgets(now)  # a silence that we slept through says nothing about how slow a model is
        beat, self._heard_at = None, now
        for event in events:
            try:
                beat = self._lifecycle.handle(self.sessions.get(event.session), event, now) or beat
            except Exception as error:
                self.out.append(Fault(event.session, error))
            if self.sessions.changed:
                self._agenda.review(now)
        self.throttle.offer(beat or Beat("event", session_id, None, event_type), now)

    def tick(self, now: float, caught_up: bool = True) -> None:
        """Unless every event that has arrived is heard, no silence is judged without a new probe."""
        if not self.watching:
            return
        self.orphans.alive(now)
        confirmed = self._agenda.look(now, caught_up)
        since = now - self._config.interval_ms
        self.throttle.tick(now, lambda: pulse(self.sessions.busy.values(), self._streams, since, now))
        if confirmed:
            self._judge(confirmed, Reading({session.id for session in confirmed}), now)

    def probed(self, probe: Probe, reading: Reading | None, asked_at: float, now: float) -> None:
        """`reading` is None if the server failed to answer in time, and then no silence so far counts."""
        if reading is None:
            self.restart_budgets(now)
        else:
            self._answers.note(reading, asked_at)
        asked = (self.sessions.busy.get(suspect.session) for suspect in probe.suspects)
        self._judge((session for session in asked if session and session.run and session.run.probing), reading, now)

    def _judge(self, sessions: Iterable[Session], reading: Reading | None, now: float) -> None:
        for session in sessions:
            assert session.run
            session.run.probing = False
            try:
                self._read(session, session.run, reading, now)
            except Exception as error:
                self.out.append(Fault(session.id, error))
                continue  # with no new deadline, the fault cannot come round again at once
            self._agenda.review(now, session)

    def _read(self, session: Session, run: Run, reading: Reading | None, now: float) -> None:
        if run.doomed and not session.plan:
            run.doomed, reading = False, None  # our abort has missed it
        if not reading or session.id not in reading.busy:
            self._resync.distrust(session, now)
            return
        if finding := self._stalls.read(session, run, reading, now):
            self.incidents.open(session, finding, now)
        self.incidents.advance(session, now, probed=True)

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

    def expected(self) -> list[str]:
        """The sessions to ask about even if the server does not list them as busy."""
        return self._resync.expected()

    def start(self, traits: ev.Traits) -> None:
        """Begins to watch with no knowledge of the server's state."""
        self._agenda.watching = True
        self.budgets.traits = self._resync.traits = traits

    def connected(self, traits: ev.Traits, views: Iterable[ev.View], now: float) -> None:
        """`traits.kind` is that of the process which ran the watched sessions, if it has been replaced."""
        self.start(traits)
        self._resync.everything(list(views), now)
        self.orphans.alive(now)
        self.review_all(now)
        self.throttle.offer(Beat("event", event_type="server.connected") if self.sessions.busy else Beat("idle"), now)

    def disconnected(self, last_heard: float) -> None:
        if self.watching:
            self._agenda.watching = False
            self.orphans.alive(last_heard)
            self.throttle.silence()

    def looked_up(self, view: ev.View, asked_at: float, now: float) -> None:
        self._resync.one(view, asked_at, now)
        self._agenda.review(now)

    def not_found(self, session_id: str, asked_at: float, now: float) -> None:
        self._resync.not_found(self.sessions.get(session_id), asked_at, now)
        self._agenda.review(now)

    # Recoveries and pauses

    def begin(self, plan: Plan, now: float) -> bool:
        session = self.sessions.get(plan.session)
        begun = self.watching and self.incidents.begin(session, plan, now)
        self._agenda.review(now, session)
        return begun

    def adopt(self, plan: Plan, now: float) -> None:
        """Takes over a try that an earlier daemon began."""
        session = self.sessions.get(plan.session)
        session.plan = plan
        session.awaited += (plan,)
        self._agenda.review(now, session)

    def stumble(self, plan: Plan, error: str, now: float) -> None:
        self._attempts.stumble(self.sessions.get(plan.session), plan, error, now)

    def finish(self, plan: Plan, result: Result, now: float) -> None:
        session = self.sessions.get(plan.session)
        session.plan = None
        if plan.number:
            self._attempts.finish(session, plan, result, now)
        else:
            self.incidents.not_begun(session, plan, result, now)
        if session.run and result.kind == "stale" and result.why:
            self._resync.distrust(session, now)
        elif not session.run and result.kind == "unneeded" and plan.number:
            self._resync.distrust(session, now)  # a run has come and gone, and only the server knows how it ended
        elif not session.run and result.kind == "cancelled" and result.why:
            self.incidents.open(session, Finding(STOPPED, "stopped", result.why), now)
        elif plan.action == "steer" and result.kind == "done":
            self._lifecycle.handle(session, ev.Steered(session.id), now)
        members = (self.sessions.by_id.get(member, session) for member in plan.members)
        self._agenda.review(now, *session.lineage(), *members)

    def pause(self, session_id: str | None, paused: bool, now: float) -> None:
        self.policy.pause(self.sessions.get(session_id) if session_id else None, paused)
        self.review_all(now)

    def review_all(self, now: float) -> None:
        self._agenda.review(now, *self.sessions.by_id.values())
