import json
import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import jsonschema
from hypothesis import example, given
from hypothesis import strategies as st

from keepalive_daemon.config import Config
from keepalive_daemon.core.beats import Action, Beat, Outcome, Reason, Trigger
from keepalive_daemon.outputs.envelope import line

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = json.loads((DOCS / "heartbeat.schema.json").read_text())
MANUAL = (DOCS / "heartbeats.md").read_text()
URL = "http://127.0.0.1:4096"
NOON = 1785240000000
STALL = Beat("stall", "ses_1", "ses_0", reason="model", stalled_for_ms=120004)

texts = (
    st.none() | st.text(st.characters(exclude_categories=())) | st.sampled_from('"\\😀\ud800\n').map(lambda c: c * 5000)
)
numbers = st.none() | st.integers(0, 10**12)
beats = st.builds(
    Beat,
    trigger=st.sampled_from(get_args(Trigger)),
    **dict.fromkeys(("session", "parent", "event_type", "tool", "error", "detail"), texts),
    **dict.fromkeys(("stalled_for_ms", "attempt", "repeats", "pruned"), numbers),
    reason=st.sampled_from(get_args(Reason)),
    action=st.sampled_from(get_args(Action)),
    outcome=st.sampled_from(get_args(Outcome)),
    dry_run=st.booleans(),
    needs_person=st.booleans(),
)


def written(beat, **options):
    return dict(list(json.loads(line(beat, URL, NOON, Config(**options)))["properties"].items())[3:])


def test_a_line_is_the_one_in_the_manual():
    assert line(STALL, URL, NOON, Config()).decode() == re.search(r"```json\n(.*\n)", MANUAL)[1]


@given(beats, texts)
@example(Beat("stall.recovery", *['"' * 9999] * 4, error='"' * 9999, detail='"' * 9999), '"' * 9999)
def test_any_beat_is_one_short_line_that_fits_the_schema(beat, server):
    raw = line(beat, server, NOON + 7, Config())
    assert len(raw) <= 4096
    assert len(raw.decode().splitlines()) == 1
    jsonschema.Draft202012Validator(SCHEMA).validate(value := json.loads(raw))
    assert value["properties"].keys() <= SCHEMA["properties"]["properties"]["properties"].keys()
    assert value["properties"]["timestamp"] == "2026-07-28T12:00:00.007Z"


def test_ids_go_from_errors_too():
    beat = Beat("stall.recovery", "ses_1", "ses_0", error="POST /session/ses_1/abort gave 500")
    assert written(beat, include_session_id=False) == {
        "trigger": "stall.recovery",
        "server": URL,
        "error": "POST /session/SESSION/abort gave 500",
    }


def test_without_details_alerts_and_recoveries_keep_their_meaning():
    def bare(beat):
        return written(beat, include_details=False)

    assert bare(STALL) == {"trigger": "stall", "sessionID": "ses_1", "parentID": "ses_0"}
    assert bare(Beat("event", event_type="x", tool="bash")) == {"trigger": "event"}
    alert = Beat("alert", reason="cost", detail="Too much.", needs_person=True)
    assert bare(alert) == {"trigger": "alert", "reason": "cost", "needsPerson": True}
    recovery = Beat("stall.recovery", action="steer", attempt=2, error=f"{URL} is down")
    assert bare(recovery) == {
        "trigger": "stall.recovery",
        "recoveryAction": "steer",
        "recoveryAttempt": 2,
        "error": "SERVER is down",
    }


def test_the_jq_recipes_work(tmp_path):
    given_up = Beat("stall.recovery", outcome="gave-up", needs_person=True)
    (log := tmp_path / "log").write_bytes(b"".join(line(beat, URL, NOON, Config()) for beat in (STALL, given_up)))
    recipes = re.search(r"## Recipes.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    printed = subprocess.check_output(["sh", "-ec", recipes], env=os.environ | {"LOG": str(log)}, text=True)
    stall, outcomes, needed, age = printed.splitlines()
    assert stall == "2026-07-28T12:00:00.000Z\tses_1\tmodel"
    assert outcomes.split() == ["1", "gave-up"]
    assert json.loads(needed)["needsPerson"]
    assert re.fullmatch(r"-?\d+", age)
