import json
import tempfile
from datetime import datetime
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from keepalive_daemon import config_file
from keepalive_daemon.config import Config
from keepalive_daemon.core.beats import Beat, Outcome, Reason, Trigger
from keepalive_daemon.errors import UsageError
from keepalive_daemon.outputs.envelope import line
from keepalive_daemon.outputs.logfile import older
from keepalive_daemon.text import printable
from keepalive_daemon.views import history, report, since
from keepalive_daemon.views.log_lines import Log
from keepalive_daemon.views.screen import Screen

from .samples import URL
from .test_status import cli

NOON = 1785240000000


def stall(name="a"):
    return Beat("stall", name, reason="model", stalled_for_ms=120_000)


def alert(reason, name="a"):
    return Beat("alert", name, reason=reason)


def recovery(outcome=None, name="a", reason="model", action="abort-continue", **more):
    return Beat("stall.recovery", name, reason=reason, action=action, attempt=1, outcome=outcome, **more)


def event(name="a"):
    return Beat("event", name)


def log_of(story, **options):
    """A story is a list of (seconds after noon, beat)."""
    return b"".join(line(beat, URL, NOON + at * 1000, Config(**options)) for at, beat in story)


def view(render, raw, since_ms=0):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log")).write_bytes(raw)
        return list(render(Log(path), history.History(since_ms, 10_000)))


def read(raw, since_ms=0):
    return json.loads(b"".join(view(report.as_json, raw, since_ms)))


def drawn(raw, since_ms=0):
    return view(lambda log, past: report.draw(log, past, Screen()), raw, since_ms)


RESCUE = [(0, stall()), (0, recovery()), (5, recovery("recovered"))]
STORIES = {
    "rescued": (RESCUE, ["recovered"], 125, 1),
    "rescued twice is one run": (RESCUE + [(at + 500, beat) for at, beat in RESCUE], ["recovered"] * 2, 250, 1),
    "second try works": (
        [*RESCUE[:2], (20, event()), (240, recovery("failed")), *[(at + 240, beat) for at, beat in RESCUE]],
        ["recovered"], 365, 1,
    ),
    "lost in the end": ([*RESCUE, (500, stall()), (500, recovery("gave-up"))], ["recovered", "gave-up"], 245, 0),
    "error": ([*RESCUE[:2], (1, recovery(error="500")), (9, event())], ["failed"], 121, 0),
    "esc": ([*RESCUE[:2], (2, recovery("stopped"))], ["stopped"], 122, 0),
    "daemon killed": (RESCUE[:2], ["unknown"], 120, 0),
    "ends by itself": ([(0, stall()), (30, event())], ["ended"], 150, 0),
    "others' life is no end": ([(0, stall()), (30, event("b")), (40, Beat("tool.running", "a"))], ["open"], 120, 0),
    "a throttled line is no end": ([(0, alert("stopped")), (9, event())], ["open"], 0, 0),
    "a wait is no end": ([(0, alert("waiting")), (60, Beat("event", "a", event_type="provider.wait"))], ["open"], 0, 0),
    "one trouble turns into another": (
        [*RESCUE[:2], (30, recovery("failed")), (30, alert("stopped")), (90, event())], ["failed", "ended"], 210, 0,
    ),
    "a loop is active": ([(0, alert("loop")), (60, event())], ["open"], 0, 0),
    "two at once": ([(0, alert("cost")), *RESCUE], ["recovered", "open"], 125, 1),
    "server returns": ([(0, alert("server", None)), (9000, event())], ["ended"], 0, 0),
}  # fmt: skip


@pytest.mark.parametrize(("story", "outcomes", "lost", "rescued"), STORIES.values(), ids=STORIES)
def test_stories(story, outcomes, lost, rescued):
    found = read(log_of(story))
    assert [incident["outcome"] for incident in found["incidents"]] == outcomes
    assert (found["totals"]["timeLostMs"], found["totals"]["runsRescued"]) == (lost * 1000, rescued)


def test_overlapping_incidents_without_ids_or_details():
    story = [(at, beat) for at, beat in RESCUE for _ in range(3)]
    found = read(log_of(story, include_session_id=False, include_details=False))
    assert [(one["reason"], one["outcome"]) for one in found["incidents"]] == [("model", "recovered")] * 3
    assert found["totals"]["runsRescued"] == 3


def test_since_keeps_an_incident_that_reaches_into_the_period():
    found = read(log_of([(-900, stall("old")), *RESCUE]), NOON + 1000)
    assert [(one["sessionID"], len(one["tries"])) for one in found["incidents"]] == [("a", 1)]
    assert (found["totals"]["timeLostMs"], len(found["sessions"])) == (4000, 1)


def test_the_plugins_lines_and_torn_ones():
    def plugin(**fields):
        line = {"type": "heartbeat", "properties": {"unixMs": NOON, "sessionID": "kid", "parentID": "top"} | fields}
        return json.dumps(line, separators=(",", ":")).encode() + b"\n"

    stalled = plugin(trigger="stall", stalledForMs=5000)
    tried = plugin(trigger="stall.recovery", recoveryAction="abort-resume-parent", recoveryAttempt=1)
    found = read(stalled[:30] + stalled + b"\n" + tried + plugin(trigger="stall.recovery", error="no") + stalled[:50])
    assert [(one["parentID"], one["outcome"], one["tries"]) for one in found["incidents"]] == [
        ("top", "failed", [{"action": "abort-resume-parent", "attempt": 1, "outcome": None, "error": "no"}])
    ]
    assert found["totals"]["unreadableLines"] == 2


def test_past_the_limits_every_incident_is_still_counted(monkeypatch):
    monkeypatch.setattr(history, "SESSIONS", 10)
    raw = log_of([(number, stall(f"s{number}")) for number in range(600)])
    found = read(raw)
    assert (len(found["incidents"]), len(found["sessions"]), found["totals"]["unlistedSessions"]) == (600, 10, 590)
    assert drawn(raw)[-1].startswith("Not drawn: 100 incidents.")


beats = st.builds(
    Beat,
    trigger=st.sampled_from(get_args(Trigger)) | st.just("stall.recovery"),
    session=st.sampled_from([None, "a", "b" * 150]),
    reason=st.sampled_from([None, "model", *get_args(Reason)]),
    stalled_for_ms=st.none() | st.integers(-5, 10**15),
    outcome=st.none() | st.sampled_from(get_args(Outcome)),
    error=st.none() | st.text(),
    detail=st.none() | st.text(),
)


@given(st.lists(st.tuples(st.integers(-(10**9), 10**9), beats), max_size=30), st.binary(), st.sampled_from([0, NOON]))
def test_any_log_is_drawn_in_80_columns_and_adds_up(story, junk, since_ms):
    raw = log_of(story[:5]) + junk + b"\n" + log_of(story[5:])
    found = read(raw, since_ms)
    assert len(found["incidents"]) == found["totals"]["incidents"] == sum(found["totals"]["outcomes"].values())
    assert all(one["startMs"] <= one["endMs"] for one in found["incidents"])
    assert all(cell_len(row) <= 80 and row == printable(row) for row in drawn(raw, since_ms))


def test_the_command_reads_the_rotated_file_too(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    missing = cli("report")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)
    (path := config_file.log_file(Config())).parent.mkdir(parents=True)
    older(path).write_bytes(log_of(RESCUE[:2]))
    path.write_bytes(log_of([RESCUE[2], (120, event())]))
    assert cli("report").stdout.splitlines()[-3:] == [
        "  " + "!" * 41 + "-" * 36 + "#",
        "  11:58:00 model stall (2m05s): recovered",
        "    try 1, abort-continue: recovered",
    ]
    assert json.loads(cli("report", "--json", "--since", "2026-07-29").stdout)["incidents"] == []


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("90m", "2026-07-28T07:30"),
        ("1h30m", "2026-07-28T07:30"),
        ("2 days ago", "2026-07-26T09:00"),
        ("8:15", "2026-07-28T08:15"),
        ("22:30", "2026-07-27T22:30"),
        ("Yesterday", "2026-07-27"),
        ("2026-07-01T10:00Z", "2026-07-01T10:00+00:00"),
    ],
)
def test_since(text, moment):
    assert since.parse(text, datetime(2026, 7, 28, 9)) == datetime.fromisoformat(moment).timestamp() * 1000


@given(st.text() | st.text("0123456789:-.Thmdw "))
def test_since_is_a_time_or_a_clear_error(text):
    try:
        assert since.parse(text, datetime(2026, 7, 28, 9)) >= 0
    except UsageError as error:
        assert "--since" in str(error)
