"""A model of an OpenCode server of either generation, down to the events and the transcript that an adapter gives."""

from itertools import count

from keepalive_daemon.core import events as ev
from keepalive_daemon.core.endings import Step, ending
from keepalive_daemon.core.streams import Stream
from keepalive_daemon.opencode.transcript import Call, Entry, Tail

STEP_COST = 0.1


class Server:
    def __init__(self, timeline, rng, generation, referee, proxied):
        self.timeline, self.rng, self.referee, self.proxied = timeline, rng, referee, proxied
        self.v1 = generation == 1
        self.sessions = {}
        self.streams = {}
        self.feed = None
        self.up = True
        self.frozen_until = self.active_at = 0.0
        self._ids = count()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._ids)}"

    def after(self, ms, action, *arguments):
        """A frozen server does it when it thaws."""
        self.timeline.after(ms, self._when_thawed, action, arguments)

    def _when_thawed(self, action, arguments):
        if self.timeline.now < self.frozen_until:
            self.after(self.frozen_until - self.timeline.now + 1e-3, action, *arguments)
        else:
            action(*arguments)

    def crash(self):
        self.up = False
        for session in self.sessions.values():
            if session.busy:
                session.halt("crashed")
        if self.feed:
            self.feed.drop()


class Session:
    def __init__(self, server, script, parent=None):
        self.server, self.script, self.parent = server, script, parent
        self.id = server.new_id("ses")
        self.root = parent.root if parent else self
        self.children = []
        self.background = False
        self.cost = 0.0
        self.entries, self.inbox, self.staged = [], [], None
        self.step = self.dialog = self.retry_at = self.retry_due = None
        self.shells = {}
        # The truth that the referee goes by: what is wrong with the run, and how the last one ended.
        self.fault = self.ended = None
        self.notes = 0
        self._work = self._on_end = None
        self._created, self._failures = {}, {}
        server.sessions[self.id] = self
        self.truth = server.referee.meet(self)
        if parent:
            parent.children.append(self)
        self.emit(self.about())

    @property
    def busy(self):
        return self._work is not None

    def about(self):
        return ev.Described(self.id, self.parent and self.parent.id, "plan", None, "/project", self.cost)

    def emit(self, *events):
        self.server.active_at = self.server.timeline.now
        if self.server.feed:
            self.server.feed.send(("event", self.id, events))

    # What people and the daemon do

    def post(self, kind, *, resume=True, message=None):
        entry = Entry(message or self.server.new_id("msg"), kind)
        self.notes += kind == "note"
        if self.staged:
            self.commit()
        if self.server.v1:
            self._append(entry)
            self.emit(ev.Appended(self.id, entry.id))
        else:
            self.inbox.append(entry)
        if kind == "prompt":
            self.emit(ev.Prompted(self.id))
        if resume and not self.busy:
            self.ended, self.step, self._work = None, None, self._run()
            self.server.referee.changed(self)
            self._advance(self._work)
        return entry.id

    def abort(self, by):
        if not self.busy:
            return False
        work, self._on_end = self._on_end, None
        for child in self.children:
            if not child.background:
                child._on_end = None
                child.abort(by)
        self._on_end = work
        if self.step and not self.step.step.over:
            for call in self.step.calls:
                if call.state in ("streaming", "running"):
                    self.end_tool(call, "aborted")
            # An abort during a retry wait leaves no error.
            self.end_step(None, None if self.retry_at else "interrupted")
        self._idle(by, "interrupted")
        return True

    def commit(self):
        index = [entry.id for entry in self.entries].index(self.staged)
        self.server.referee.dropping(self, self.entries[index:])
        self.entries, self.inbox, self.staged = self.entries[:index], [], None

    def halt(self, how):
        self.set_fault(None)
        self.server.streams.pop(self.id, None)
        self._work = self.dialog = self.retry_at = self.retry_due = None
        self.ended = how
        self.server.referee.changed(self)

    # The run

    def _run(self):
        self.emit(ev.Busy(self.id))
        if self.server.v1:
            yield 1
        else:  # 2.x fails the tools that died with it, though it leaves their step open
            for call in (call for entry in self.entries for call in entry.calls if call.state == "running"):
                call.state = "finished"
        while True:
            self.request()
            how = yield from self.script()(self)
            self.set_fault(None)
            waiting = self.entries[-1].step is None if self.server.v1 else self.inbox
            if how in ("outage", "refused") or (how and not waiting):
                return how
            yield 2

    def _advance(self, work):
        if work is not self._work:
            return
        try:
            wait = next(work)
        except StopIteration as end:
            self._idle(end.value, end.value if end.value in ("outage", "refused") else None)
        else:
            self.server.after(wait, self._advance, work)

    def _idle(self, how, failure):
        self.halt(how)
        if not self.server.v1:
            marker = Entry(self.server.new_id("msg"), "marker", ended_at=self.server.timeline.unix_ms)
            self._failures[marker.id] = failure
            self._append(marker)
            if failure:
                self.emit(ev.Failed(self.id, failure))
        self.emit(ev.Idle(self.id))
        if then := self._on_end:
            self._on_end = None
            then()

    def start_child(self, child):
        """A foreground child's end lets this run go on; a background child's end wakes the session."""
        work = self._work
        if child.background:
            child._on_end = lambda: self.server.referee.woken_by_child(self, child) or self.post("note")
        else:
            child._on_end = lambda: self.server.after(1, self._advance, work)
        child.post("prompt")

    def set_fault(self, fault):
        if fault != self.fault:
            self.server.referee.changed(self)
        self.fault = fault

    def request(self):
        for entry in self.inbox:
            self._append(entry)
            self.emit(ev.Appended(self.id, entry.id), ev.Progress(self.id))
        self.inbox, self.step = [], None
        if self.server.proxied:
            self.server.streams[self.id] = Stream(self._cut)
        if self.server.v1:
            self.open_step()

    def _cut(self):
        self.server.referee.cutting(self)
        self.set_fault(None)
        self._work = self._retry()
        self._advance(self._work)

    def _retry(self):
        yield from self.wait_for_provider(2000)
        self.end_step("stop")
        return (yield from self._run())

    def open_step(self, compaction=False):
        """1.x does this with the request, 2.x with the first chunk."""
        if not self.step:
            message = self.server.new_id("msg")
            self.step = Entry(message, "step", Step(message, compaction))
            self._append(self.step)
            self.emit(ev.StepStarted(self.id, message, compaction))

    def content(self):
        self.retry_due = None
        self.open_step()
        self.server.referee.progress(self)
        if stream := self.server.streams.get(self.id):
            stream.content_at = self.server.referee.daemon_clock()

    def say(self, text, thinking=False):
        self.content()
        self.emit(ev.Delta(self.id, text, thinking))

    def end_text(self):
        """Text that is still streaming is not in the transcript."""
        self.step.step.said = True
        self.emit(ev.Progress(self.id, said=True))

    def begin_tool(self, name, kind="other"):
        self.content()
        call = Call(self.server.new_id("call"), name, kind, "streaming", {})
        self.step.calls.append(call)
        self.emit(ev.ToolPending(self.id, call.id, name, kind))
        return call

    def run_tool(self, call, arguments):
        call.state, call.arguments, self.step.step.ran_tools = "running", arguments, True
        self.server.streams.pop(self.id, None)
        self.emit(ev.ToolRunning(self.id, call.id, arguments, call.name, call.kind))
        if call.kind == "shell" and not self.server.v1:
            self.shells[call.id] = 0
            self.emit(ev.ShellAttached(self.id, call.id, call.id))
        return call

    def output(self, call):
        if self.server.v1:
            self.emit(ev.ToolRunning(self.id, call.id, call.arguments, call.name, call.kind))
        else:
            self.shells[call.id] += 10

    def end_tool(self, call, state="finished"):
        if state == "finished":
            self.server.referee.progress(self)
        call.state = state if call.state == "running" else call.state
        self.emit(ev.ToolEnded(self.id, call.id, "result", state == "aborted"))

    def end_step(self, finish, failure=None):
        self.open_step()
        entry, cost = self.step, STEP_COST if finish else 0
        entry.step.finish, entry.step.over, entry.failure = finish, True, failure
        entry.ended_at = self.server.timeline.unix_ms
        self.cost += cost
        self.server.streams.pop(self.id, None)
        self.server.referee.step_ended(self, entry)
        events = [*([ev.Failed(self.id, failure)] if failure else []), ev.StepEnded(self.id, entry.id, finish, cost)]
        self.emit(*events)
        if self.server.v1:
            self.emit(*events)

    def wait_for_provider(self, ms):
        self.open_step()
        self.server.streams.pop(self.id, None)
        self.retry_at = self.retry_due = self.server.timeline.unix_ms + ms
        self.emit(ev.Retrying(self.id, ms))
        yield ms
        self.retry_at = None
        if self.server.v1:
            self.emit(ev.Busy(self.id))

    # The transcript

    def _append(self, entry):
        self._created[entry.id] = self.server.timeline.unix_ms
        self.entries.append(entry)

    def tail(self):
        entries, latest = [], None
        for each in self.entries[-8 if self.server.v1 else -20 :]:
            entry = Entry(each.id, each.kind, None, each.failure, [], each.ended_at)
            if step := each.step:
                entry.step = Step(step.id, step.compaction, step.said, step.ran_tools, step.finish, step.over)
                entry.calls = [Call(c.id, c.name, c.kind, c.state, c.arguments) for c in each.calls]
                entry.retry_at = self.retry_at if each is self.step and not self.server.v1 else None
                latest = entry
            elif latest and self.server.v1:
                entry.queued = latest.ended_at is None or self._created[each.id] <= latest.ended_at + 250
            entries.append(entry)
        return Tail(self.about(), entries, _v1_ending(entries, latest) if self.server.v1 else self._v2_ending(entries))

    def _v2_ending(self, entries):
        idle = None
        for entry in reversed(entries):
            if entry.kind == "marker":
                idle = idle or entry
            elif idle:
                return ending(entry.step, self._failures[idle.id] or entry.failure)
            else:
                how = ending(entry.step, entry.failure)
                return how if how == "answered" and not entry.step.compaction else "unfinished"
        return "unclear"


def _v1_ending(entries, latest):
    if not latest:
        return "unclear"
    how, waiting = ending(latest.step, latest.failure), entries[entries.index(latest) + 1 :]
    return "unclear" if any(e.kind == "prompt" and (how == "answered" or not e.queued) for e in waiting) else how
