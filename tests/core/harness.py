"""A Supervisor with a given clock, and a server that confirms whatever the core believes unless told otherwise."""

from itertools import count

import msgspec

from keepalive_daemon.config import Config
from keepalive_daemon.core import events as ev
from keepalive_daemon.core.beats import URGENT, Beat
from keepalive_daemon.core.decisions import Fault, Lookup, Probe, Reading, Remember
from keepalive_daemon.core.findings import Plan, Result
from keepalive_daemon.core.supervisor import Supervisor

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
STALL = 120 * SECOND
START = 1_800_000_000_000
RECOVER = {
    "child_stall_action": "abort-resume-parent",
    "root_stall_action": "abort-continue",
    "loop_action": "steer-then-stop",
    "stopped_action": "continue",
}
_ids = count()


def view(session="root", *, activity=None, ending="unclear", mark=None, parent=None, cost=None):
    return ev.View(ev.Described(session, parent, directory="/project", cost=cost), activity, ending, mark)


class Scene:
    def __init__(self, recover=False, *, traits=None, **options):
        self.config = Config(**(RECOVER if recover else {}) | options)
        self.traits = traits or ev.Traits()
        self.now = START
        self.streams, self.journal = {}, {}
        # (milliseconds since the start, beat)
        self.log = []
        self.plans, self.lookups, self.faults, self.probes = [], [], [], 0
        self.faults_expected = False
        self.output_sizes = {}
        self.answer = lambda probe: Reading({each.session for each in probe.suspects}, set(), self.output_sizes)
        self.restart()

    def restart(self, *views, after=0):
        """A new daemon, which knows only the journal."""
        self.core = Supervisor(self.config, self.streams)
        self.core.policy.acting = True
        self.core.recall(self.journal)
        self.plans.clear()
        self.reconnect(*views, after=after)

    def reconnect(self, *views, after=0):
        self.core.disconnected(self.now)
        self.now += after
        self.core.connected(self.traits, views, self.now)
        self.settle()

    def settle(self):
        while decisions := self.core.take():
            for decision in decisions:
                match decision:
                    case Beat():
                        self.log.append((self.now - START, decision))
                    case Plan():
                        self.plans.append(decision)
                    case Lookup():
                        self.lookups.append(decision.session)
                    case Remember(key, None):
                        self.journal.pop(key, None)
                    case Remember(key, value):
                        self.journal[key] = msgspec.json.decode(msgspec.json.encode(value))
                    case Probe():
                        self.probes += 1
                        self.core.probed(decision, self.answer(decision), self.now, self.now)
                    case Fault() if not self.faults_expected:
                        raise decision.error
                    case Fault():
                        self.faults.append(decision.session)

    def wait(self, ms):
        end, ticks_at_once = self.now + ms, 0
        while (due := self.core.deadline) is not None and due <= end:
            ticks_at_once = 0 if due > self.now else ticks_at_once + 1
            assert ticks_at_once < 10, "the core asks for tick after tick"
            self.now = max(self.now, due)
            self.core.tick(self.now)
            self.settle()
        self.now = end

    def send(self, *events):
        for event in events:
            self.core.heard(type(event).__name__, event.session, [event], self.now)
        self.settle()

    def pause(self, session, paused=True):
        self.core.pause(session, paused, self.now)
        self.settle()

    # Sessions

    def run(self, session="root", parent=None):
        """Starts a run. Returns the id of its first step."""
        self.send(ev.Described(session, parent, directory="/project"), ev.Busy(session))
        return self.step(session)

    def step(self, session="root", compaction=False):
        self.send(ev.StepStarted(session, message := f"msg_{next(_ids)}", compaction))
        return message

    def tool(self, name, session="root", **arguments):
        kind = {"bash": "shell", "shell": "shell", "task": "subagent"}.get(name, "other")
        self.send(ev.ToolRunning(session, call := f"call_{next(_ids)}", arguments, name, kind))
        return call

    def good_step(self, session="root", name="read", result="same", cost=0, **arguments):
        call = self.tool(name, session, **arguments or {"path": next(_ids)})
        self.send(ev.ToolEnded(session, call, result), ev.StepEnded(session, "", "stop", cost))
        self.step(session)

    def subagent(self, child="child", parent="root"):
        self.tool("task", parent)
        self.run(child, parent)

    def end(self, how, session="root"):
        if how in ("answered", "length"):
            self.send(ev.Delta(session, "Some words."))
        if how in ("interrupted", "outage", "refused"):
            self.send(ev.Failed(session, how), ev.StepEnded(session, ""))
        else:
            self.send(ev.StepEnded(session, "", "length" if how == "length" else "stop"))
        self.send(ev.Idle(session))

    # Recoveries

    def begin(self):
        plan = self.plans.pop(0)
        assert self.core.begin(plan, self.now)
        self.settle()
        return plan

    def finish(self, plan, kind="done", why=""):
        self.core.finish(plan, Result(kind, why), self.now)
        self.settle()

    def carry_out(self):
        """The next plan goes as it should. A root that is to go on has begun a step afterwards."""
        plan = self.begin()
        if plan.action in ("abort-continue", "abort-resume-parent", "stop"):
            for session in (*plan.members, plan.session):
                self.end("interrupted", session)
        self.finish(plan)
        if plan.action in ("abort-continue", "continue"):
            self.run(plan.session)
        return plan

    def until_plan(self, within=HOUR):
        """Returns how long it took."""
        began = self.now
        while not self.plans:
            assert self.now - began < within, "no recovery was planned"
            self.wait(max(0, self.core.deadline - self.now))
        return self.now - began

    # What was said

    def beats(self, *triggers):
        return [beat for _, beat in self.log if beat.trigger in (triggers or URGENT)]

    def times(self, *triggers):
        return [at for at, beat in self.log if beat.trigger in triggers]

    @property
    def alerts(self):
        return [(beat.reason, beat.needs_person) for beat in self.beats("alert")]

    @property
    def outcomes(self):
        return [beat.outcome or ("error" if beat.error else "started") for beat in self.beats("stall.recovery")]

    @property
    def calls_for_a_person(self):
        return sum(beat.needs_person for beat in self.beats())
