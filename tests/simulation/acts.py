"""What a model and its tools do with one request. An act yields its waits, and returns how the run ends, if it does."""

from keepalive_daemon.core import events as ev

from .server import Session
from .timeline import FOREVER, MINUTE, SECOND

STALL_MS = 120 * SECOND


def _call(session, name, arguments, kind="other"):
    return session.run_tool(session.begin_tool(name, kind), arguments)


def _tool_step(session, name, arguments, ms, kind="other"):
    call = _call(session, name, arguments, kind)
    yield ms
    session.end_tool(call)
    session.end_step("stop")


def _between(session, low, high):
    return session.server.rng.uniform(low, high)


# Healthy, however odd


def answer(session):
    session.say("Done.")
    yield _between(session, 1, 3 * SECOND)
    session.end_text()
    session.end_step("stop")
    return "answered"


def read(session):
    yield from _tool_step(session, "read", {"path": session.server.new_id("file")}, _between(session, 1, 30 * SECOND))


def slow_model(session):
    yield 0.8 * STALL_MS
    for _ in range(2):
        session.say("Hm.", thinking=True)
        yield 0.8 * STALL_MS
    yield from read(session)


def long_build(session):
    command = f"make {session.server.new_id('target')}"
    yield from _tool_step(session, "bash", {"command": command}, _between(session, MINUTE, 6 * MINUTE), "shell")


def slow_copy(session):
    yield from _tool_step(session, "bash", {"command": f"cp -r a {session.server.new_id('b')}"}, 2 * MINUTE, "shell")


def chatty_command(session):
    call = _call(session, "bash", {"command": f"grep -r {session.server.new_id('word')} ."}, "shell")
    for _ in range(3):
        yield 35 * SECOND
        session.output(call)
    session.end_tool(call)
    session.end_step("stop")


def long_arguments(session):
    call = session.begin_tool("write")
    for _ in range(5):
        yield 0.8 * STALL_MS
        session.content()
    session.end_tool(session.run_tool(call, {"path": session.server.new_id("file")}))
    session.end_step("stop")


def permission(session):
    call = _call(session, "read", {"path": session.server.new_id("file")})
    session.dialog = session.server.new_id("per")
    session.emit(ev.DialogOpened(session.id, session.dialog))
    yield _between(session, SECOND, 10 * MINUTE)
    session.emit(ev.DialogClosed(session.id, session.dialog))
    session.dialog = None
    yield 30 * SECOND
    session.end_tool(call)
    session.end_step("stop")


def rate_limit(session):
    yield from session.wait_for_provider(_between(session, SECOND, 10 * MINUTE))
    yield 0.5 * STALL_MS
    yield from read(session)


def compaction(session):
    yield from read(session)
    session.step = None
    session.open_step(compaction=True)
    yield 4 * STALL_MS
    session.end_step("stop")


def poll(session):
    for _ in range(5):
        yield from _tool_step(session, "bash", {"command": "sleep 5; make status"}, 5 * SECOND, "shell")
        session.request()
    yield from read(session)


def subagent(session):
    """The parent resumes a subagent that was aborted, or starts a fresh one, which may be just as ill."""
    rng, script = session.server.rng, session.script.for_child()
    child = Session(session.server, script, session)
    for _ in range(12):
        call = _call(session, "task", {"prompt": session.server.new_id("job")}, "subagent")
        session.start_child(child)
        yield FOREVER
        session.end_tool(call)
        session.end_step("stop")
        if child.ended != "daemon":
            return
        child = child if rng.random() < 0.6 else Session(session.server, script, session)
        session.request()
        yield SECOND
    yield from read(session)


def background_subagent(session):
    if not session.server.v1:
        child = Session(session.server, session.script.for_child(), session)
        child.background = True
        session.start_child(child)
    yield from read(session)


# Faults


def silence(session):
    session.set_fault("stall")
    yield FOREVER


def half_a_sentence(session):
    session.say("I will now")
    yield from silence(session)


def answer_at_the_last_moment(session):
    session.set_fault("stall")
    yield STALL_MS + _between(session, -20, 150)
    session.set_fault(None)
    return (yield from session.server.rng.choice((answer, read))(session))


def hung_command(session):
    if session.server.rng.random() < 0.5:
        session.end_tool(_call(session, "edit", {"path": session.server.new_id("file")}))
    _call(session, "bash", {"command": "cat fifo"}, "shell")
    yield from silence(session)


def babble(session):
    session.set_fault("babble")
    for _ in range(6):
        session.say("Let me try that once again, then. " * 280)
        yield MINUTE
    session.set_fault("stall")
    yield FOREVER


def empty_turn(session):
    yield _between(session, 1, 50) if session.server.rng.random() < 0.5 else 20 * SECOND
    session.end_step("stop")
    return "empty"


def token_limit(session):
    session.say("The first half")
    yield _between(session, 1, 5 * SECOND)
    session.end_text()
    session.end_step("length")
    return "length"


def outage(session):
    yield from session.wait_for_provider(_between(session, 1, 20 * SECOND))
    session.end_step(None, "outage")
    return "outage"


def wrong_key(session):
    yield _between(session, 1, 200)
    session.end_step(None, "refused")
    return "refused"


def loop(session):
    notes, heeds = session.notes, session.server.rng.random() < 0.5
    session.set_fault("loop")
    for _ in range(11):
        yield from _tool_step(session, "read", {"path": "same"}, 2 * SECOND)
        session.request()
        if heeds and session.notes > notes:
            break
    else:
        session.server.referee.ran_its_course(session)
    yield from read(session)


def storm(session):
    session.set_fault("storm")
    for _ in range(30):
        session.open_step()
        yield 60
        session.end_step("stop")
        session.request()
    session.server.referee.ran_its_course(session)
    yield from read(session)


HEALTHY = (
    *(read, read, slow_model, long_build, slow_copy, chatty_command, long_arguments),
    *(permission, rate_limit, compaction, poll),
)
DELEGATING = (subagent, subagent, subagent, background_subagent)
CHRONIC = (silence, half_a_sentence, hung_command, empty_turn, token_limit)
FAULTS = (*CHRONIC, *CHRONIC, answer_at_the_last_moment, babble, outage, outage, wrong_key, loop, storm)


class Script:
    """A few acts, and then one for every later request: mostly an answer, sometimes a fault that never heals."""

    def __init__(self, rng, sickness, depth=0):
        self._rng, self._sickness, self._depth = rng, sickness, depth
        healthy = HEALTHY + DELEGATING if depth < 2 else HEALTHY
        self.acts = [rng.choice(FAULTS if rng.random() < sickness else healthy) for _ in range(rng.randint(1, 3))]
        self.last = rng.choice(CHRONIC) if rng.random() < sickness / 6 else answer

    def __call__(self):
        return self.acts.pop(0) if self.acts else self.last

    def for_child(self):
        return Script(self._rng, self._sickness, self._depth + 1)
