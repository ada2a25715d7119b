"""The whole path: a real OpenCode, the installed daemon with its proxy, and the scripted model."""

import json
from types import SimpleNamespace

import pytest

from keepalive_daemon.config import UPSTREAMS
from keepalive_daemon.proxy.rewrite import BOUNDARY
from tests.rig.daemon import Daemon
from tests.rig.gemini_rules import violations
from tests.rig.model import ScriptedModel, call, finish, hang, pause, raw, say, think
from tests.rig.opencode import OpenCode, free_port, until
from tests.rig.world import DONE, FINISH, World

from .streams import stages, steps

pytestmark = pytest.mark.real

STALL_SECONDS = 2


def looping_gemini(w):
    return w.begin(lambda body: FINISH if BOUNDARY in str(body) else [w.read("a.txt")], model="google/gemini-3.5-flash")


def hung_subagent(w):
    return w.begin([w.subagent("stuck", [hang()], [say("result of stuck")])], FINISH)


def hang_after_a_call(w):
    """Like a real model, this one makes the call again unless its history shows it."""
    command = w.shell(f"echo once >> {w.file()}")
    return w.begin(
        [command, hang()], lambda body: FINISH if w.file().exists() and "echo once" in str(body) else [command], FINISH
    )


def hang_inside_a_call(w):
    _, tool, arguments = command = w.shell(f"echo once >> {w.file()}")
    return w.begin(steps("chat", stages("chat", "", tool, arguments)["half call"], hang()), [command], FINISH)


def keep_alives(w):
    return w.begin([think("Hm"), *[raw(": processing"), pause(0.2)] * 300], FINISH)


def large_file(w):
    """Takes longer than even the budget for arguments that the daemon cannot see."""

    def piece(**function):
        head = {"id": "call_large", "type": "function"} if "name" in function else {}
        return raw(
            "data: " + json.dumps({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": function} | head]}}]})
        )

    key = "filePath" if w.opencode.generation == 1 else "path"
    opening = piece(name="write", arguments=f'{{"{key}": "{w.file()}", "content": "')
    lines = [piece(arguments="} line\\n"), pause(STALL_SECONDS / 10)] * 55
    return w.begin([opening, *lines, piece(arguments='"}'), finish("tool_calls")], FINISH)


@pytest.fixture(scope="module", params=[1, 2])
def rig(request):
    """Starts every scenario at once, since they mostly wait."""
    port = free_port()
    with ScriptedModel() as model, OpenCode(request.param, f"http://127.0.0.1:{port}/google") as opencode:
        proxy = {"port": port, "upstreams": dict.fromkeys(UPSTREAMS, model.url)}
        with Daemon(opencode, {"stallMs": STALL_SECONDS * 1000, "proxy": proxy}, "--recover") as daemon:

            def begin(scenario):
                return scenario(World(scenario.__name__, model, opencode, daemon, []))

            def ended(run):
                def done():
                    return DONE in json.dumps(opencode.transcript(run.session)) and not run.busy()

                until(done, 60, f"the end of {run.name}")
                return run

            # A server's first run is slow to start, which under so short a budget would be a stall.
            daemon.cli("pause")
            ended(World("warm", model, opencode, daemon, []).begin([call("glob", pattern="*")], FINISH))
            daemon.cli("unpause")
            runs = {
                one: begin(one)
                for one in (
                    large_file,
                    looping_gemini,
                    hung_subagent,
                    hang_after_a_call,
                    hang_inside_a_call,
                    keep_alives,
                )
            }
            yield SimpleNamespace(daemon=daemon, opencode=opencode, run=lambda scenario: ended(runs[scenario]))


def recoveries(rig, session):
    """The action and outcome of each finished try."""

    def results():
        beats = rig.daemon.heartbeats(trigger="stall.recovery", sessionID=session)
        return [(beat["recoveryAction"], beat["outcome"]) for beat in beats if "outcome" in beat]

    return until(results, 10, "a recovery's outcome")


def test_a_looping_gemini_run_ends_and_its_transcript_is_clean(rig):
    run = rig.run(looping_gemini)
    assert [violations(request.body) for request in run.requests] == [[]] * 4
    assert not any(r.body["generationConfig"]["thinkingConfig"]["includeThoughts"] for r in run.requests)
    assert BOUNDARY not in json.dumps(rig.opencode.transcript(run.session))
    [beat] = rig.daemon.heartbeats(trigger="rewrite", sessionID=run.session, server=run.world.opencode.url)
    assert (beat["repeats"], beat["pruned"], beat["dryRun"]) == (3, 2, False)


def test_a_hung_subagent_is_healed_and_its_parent_sees_no_failure(rig):
    run = rig.run(hung_subagent)
    first, second = run.world.subagent_requests("stuck")
    assert first.closed_early_at
    assert first.body == second.body
    assert recoveries(rig, first.headers["x-opencode-session-id"]) == [("cut-stream", "recovered")]
    assert len(run.requests) == 2
    messages = run.requests[1].body["messages"]
    assert [message["role"] for message in messages if message["role"] != "system"] == ["user", "assistant", "tool"]
    assert "result of stuck" in messages[-1]["content"]
    assert '"error"' not in json.dumps(rig.opencode.transcript(run.session))


@pytest.mark.parametrize(
    ("scenario", "action"), [(hang_after_a_call, "abort-continue"), (hang_inside_a_call, "cut-stream")]
)
def test_no_call_runs_twice(rig, scenario, action):
    run = rig.run(scenario)
    assert run.world.file().read_text() == "once\n"
    assert recoveries(rig, run.session) == [(action, "recovered")]


def test_keep_alives_are_a_stall(rig):
    run = rig.run(keep_alives)
    assert recoveries(rig, run.session) == [("cut-stream", "recovered")]
    assert len(run.requests) == 2


def test_a_large_file_being_written_is_no_stall(rig):
    run = rig.run(large_file)
    assert run.world.file().read_text() == "} line\n" * 55
    assert rig.daemon.heartbeats(trigger="stall", sessionID=run.session) == []
    assert len(run.requests) == 2
