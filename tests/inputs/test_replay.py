"""`replay`, and the recordings that it reads."""

import json
import os
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.shapes import V2
from keepalive_daemon.config import Config
from keepalive_daemon.errors import UsageError, UserError
from keepalive_daemon.outputs.recording import Recorder
from keepalive_daemon.replay import CROWD, Player
from tests.rig.daemon import Daemon, command
from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import OpenCode, until
from tests.rig.world import World

from .support import ENTRIES, EXAMPLE, JSON, capped, lines, played, stalls

T, MINUTE, DAY = 1_785_240_000_000, 60_000, 86_400_000
TICK = {"type": "server.heartbeat"}


def delta(session="ses_1"):
    return {"type": "session.text.delta", "data": {"sessionID": session}}


def timed(*events):
    return lines({"unixMs": T + at, "event": event} for at, event in events)


def printed(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line)["properties"] for line in result.stdout.splitlines()]


def test_the_example_shows_work_and_then_a_stall(home):
    beats = printed(capped("replay", EXAMPLE))
    [stall] = [beat for beat in beats if beat["trigger"] == "stall"]
    assert (stall["reason"], stall["stalledForMs"]) == ("model", 120_000)
    assert {"event", "tool.execute.before", "tool.execute.after"} <= {beat["trigger"] for beat in beats}
    assert len(beats) <= 12
    assert not list(home.iterdir())


def test_options_change_the_verdict_but_not_where_it_goes(tmp_path):
    (config := tmp_path / "options.jsonc").write_text('{"stallMs": 600000, "output": "none"}')
    triggers = {beat["trigger"] for beat in printed(capped("replay", EXAMPLE, "--config", config))}
    assert triggers and "stall" not in triggers


@pytest.mark.parametrize("generation", ENTRIES)
def test_a_recording_may_start_anywhere(tmp_path, generation):
    entries = ENTRIES[generation]
    last_word = next(number for number, entry in enumerate(entries) if " one line, so" in str(entry))
    whole = stalls(played(tmp_path, lines(entries), stall_ms=2800)[0])
    assert [(at, reason) for at, _, reason in whole] == [(entries[last_word]["unixMs"] + 2800, "model")]
    for start in range(len(entries)):
        beats, warnings = played(tmp_path, lines(entries[start:]), stall_ms=2800)
        assert (start, stalls(beats), warnings) == (start, whole if start <= last_word else [], [])


@pytest.mark.parametrize(
    "event",
    [
        {"type": "session.status", "properties": {"sessionID": "ses_1", "status": {"type": "busy"}}},
        {"payload": {"type": "message.part.delta", "properties": {"sessionID": "ses_1"}}},
        {"type": "session.execution.started", "data": {"sessionID": "ses_1"}},
        delta(),
    ],
)
def test_minimal_events(tmp_path, event):
    assert stalls(played(tmp_path, timed((0, event), (3 * MINUTE, TICK)))[0]) == [(T + 2 * MINUTE, "ses_1", "model")]


def test_nothing_is_said_about_the_time_after_the_end(tmp_path):
    assert stalls(played(tmp_path, timed((0, delta())))[0]) == []


@pytest.mark.parametrize("change", [lambda raw: b"\xef\xbb\xbf" + raw, lambda raw: raw.replace(b"\n", b"\r\n\r\n")])
def test_as_an_editor_saves_it(tmp_path, change):
    assert played(tmp_path, change(EXAMPLE.read_bytes())) == played(tmp_path, EXAMPLE.read_bytes())


def test_torn_lines_are_skipped_with_one_warning(tmp_path):
    start, torn, end = timed((0, delta())), timed((MINUTE, delta())), timed((3 * MINUTE, TICK))
    for offset in range(1, len(torn) - 1):
        beats, [warning] = played(tmp_path, start + torn[:offset] + b"\n" + end + torn[:offset])
        assert stalls(beats) == [(T + 2 * MINUTE, "ses_1", "model")]
        assert "line 2 and others" in warning


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (EXAMPLE.read_text().encode("utf-16"), "not UTF-8"),
        ('{"unixMs":1,"event":{"type":"café"}}'.encode("latin-1"), "line 1 is not UTF-8"),
        (b'{"type":"heartbeat","properties":{"unixMs":1}}\n', "not a recording: line 1"),
        (b'\n{"unixMs":"today","event":{}}', "not a recording: line 2"),
    ],
    ids=["UTF-16", "Latin-1", "heartbeats", "a bad time"],
)
def test_what_is_no_recording(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        played(tmp_path, content)


@pytest.mark.parametrize("name", ["missing", ".", "~nobody-at-all/x"])
def test_a_file_that_cannot_be_read(name):
    result = capped("replay", name)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cannot read the recording" in result.stderr


def test_a_clock_that_jumps_back_neither_hides_nor_invents_a_stall(tmp_path):
    content = timed((0, delta()), (MINUTE, TICK), (-DAY, TICK), (-DAY + 5 * MINUTE, TICK))
    assert stalls(played(tmp_path, content)[0]) == [(T - DAY + MINUTE, "ses_1", "model")]


def test_a_jump_of_years_is_not_played_in_full(tmp_path):
    beats, _ = played(tmp_path, timed((0, {"type": "catalog.updated"}), (3650 * DAY, delta()), (3651 * DAY, TICK)))
    assert len(beats) < DAY // 10_000 + 10
    assert stalls(beats) == [(T + 3650 * DAY + 2 * MINUTE, "ses_1", "model")]


def test_a_reconnection_starts_budgets_again(tmp_path):
    content = timed((0, delta()), (MINUTE, {"type": "server.connected"}), (9 * MINUTE, TICK))
    assert stalls(played(tmp_path, content)[0]) == [(T + 3 * MINUTE, "ses_1", "model")]


def test_a_crowd_of_runs_that_never_end_stalls_once_each(tmp_path):
    names = [f"ses_{number}" for number in range(4 * CROWD)]
    content = timed(*((number * 500, delta(name)) for number, name in enumerate(names)), (DAY, TICK))
    assert [session for _, session, _ in stalls(played(tmp_path, content)[0])] == names


def test_a_reader_that_leaves_causes_no_traceback(tmp_path):
    (file := tmp_path / "long").write_bytes(timed((0, {"type": "catalog.updated"}), (DAY, TICK)))
    with subprocess.Popen([*command(), "replay", file], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("stdout", [">&-", ">/dev/full"])
def test_a_stdout_that_cannot_be_written_gets_one_line(stdout):
    if "full" in stdout and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    result = subprocess.run(["sh", "-c", f'"$@" {stdout}', "sh", *command(), "replay", EXAMPLE], capture_output=True)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    assert b"Cannot write" in result.stderr


@pytest.mark.parametrize(
    ("piece", "mib", "skipped"), [(b"[", 32, True), (b'{"a":', 32, True), (b" ", 63, False), (b" ", 200, True)]
)
def test_a_deep_or_huge_line_within_caps(tmp_path, piece, mib, skipped):
    with (file := tmp_path / "huge").open("wb") as stream:
        stream.write(timed((0, delta())) + b'{"unixMs":%d,"event":' % (T + MINUTE))
        stream.writelines([piece * (2**20 // len(piece))] * mib)
        stream.write(json.dumps(delta()).encode() + b"}\n" + timed((9 * MINUTE, TICK)))
    result = capped("replay", file, mib=300)
    file.unlink()
    [stall] = [beat for beat in printed(result) if beat["trigger"] == "stall"]
    assert ("skipped line 2" in result.stderr, stall["unixMs"]) == (skipped, T + (2 if skipped else 3) * MINUTE)


EVENTS = st.sampled_from([entry["event"] for entries in ENTRIES.values() for entry in entries])
TIMES = st.integers(T, T + 60 * MINUTE) | st.floats(T, T + MINUTE) | JSON
LINES = st.fixed_dictionaries({"unixMs": TIMES, "event": EVENTS | JSON}).map(lambda entry: lines([entry]))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(LINES | st.binary(max_size=9), max_size=20))
def test_any_lines_after_a_stall_leave_it_reported(tmp_path, rest):
    content = timed((0, delta()), (3 * MINUTE, TICK)) + b"".join(rest)
    beats, warnings = played(tmp_path, content, interval_ms=10 * MINUTE)
    assert stalls(beats)[0] == (T + 2 * MINUTE, "ses_1", "model")
    assert len(warnings) <= 1


def test_the_recorder_writes_whole_private_lines_after_a_torn_one(tmp_path):
    file = tmp_path / "recording"
    for events in ([b'{"a":\n"\\ud83d"}', b"not JSON"], [b"2"]):
        recorder = Recorder(file)
        recorder.write(events, 7)
        recorder.close()
        with file.open("ab") as stream:
            stream.write(b"{torn")
    assert file.read_bytes() == b'{"unixMs":7,"event":{"a": "\\ud83d"}}\n{torn\n{"unixMs":7,"event":2}\n{torn'
    assert file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(UserError, match="Give --record another path"):
        Recorder(tmp_path / "no/folder")


@pytest.mark.real
@pytest.mark.parametrize("generation", [1, 2])
def test_a_real_recording_replays_to_the_stall_that_the_daemon_saw(tmp_path, generation):
    file = tmp_path / "recording"
    with ScriptedModel() as model, OpenCode(generation, model.url) as opencode:
        opencode.begin(model.script("warm", [say("Hello")]))
        until(lambda: model.seen("warm") and not opencode.busy(), 60, "the first run")
        with Daemon(opencode, {"stallMs": 3000}, "--record", str(file)) as daemon:
            world = World("stall", model, opencode, None, [])
            run = world.begin([world.read("a.txt")], [say("Half\u2028way"), hang()])
            [seen] = until(lambda: daemon.heartbeats(trigger="stall", sessionID=run.session), 60, "the stall")
            opencode.interrupt(run.session)
            until(lambda: b"aborted" in file.read_bytes().lower(), 30, "the end of the recording")
        beats = printed(daemon.cli("replay", str(file), "--config", str(daemon.config)))
    [stall] = [beat for beat in beats if beat["trigger"] == "stall"]
    assert (stall["sessionID"], stall["reason"]) == (run.session, seen["reason"])
    assert stall["unixMs"] - stall["stalledForMs"] == pytest.approx(seen["unixMs"] - seen["stalledForMs"], abs=500)


def test_a_recorded_command_that_never_ends_costs_nothing_after_its_alert():
    shape, beats = V2(), []
    player, ids = Player(Config(), lambda beat, unix_ms: beats.append(beat)), {"sessionID": "ses_1", "id": "call"}
    called = shape.event("session.tool.called", input={"command": "make"}, **ids)
    attached = shape.event("session.tool.progress", metadata={"shellID": "sh_1"}, **ids)
    for event in (*shape.start("ses_1"), called, attached):
        player.play(0, event, b"")
    player.play(3_600_000, shape.event("catalog.updated"), b"")
    assert [beat.reason for beat in beats if beat.trigger == "alert"] == ["waiting"]
    assert player._core.sessions.busy["ses_1"].due is None
