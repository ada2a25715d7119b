"""Shapes from OpenCode's source that a scripted model cannot easily bring about."""

import msgspec
import pytest

from keepalive_daemon.core import events as ev
from keepalive_daemon.opencode.decode import Decoder
from keepalive_daemon.opencode.v1 import transcript as transcript1
from keepalive_daemon.opencode.v1 import wire as wire1
from keepalive_daemon.opencode.v2 import transcript as transcript2
from keepalive_daemon.opencode.v2 import wire as wire2
from keepalive_daemon.recovery import notes, tails

ABOUT = ev.Described("ses_1")
TEXT = {"type": "text", "text": "words"}
START = {"type": "step-start"}
ABORTED = {"name": "MessageAbortedError"}
REJECTED = "The user rejected permission to use this specific tool call"


def v1(*messages):
    """Each message is a role, more of its info, and its parts."""
    built = [
        {
            "info": {"id": f"m{n}", "role": role, "time": {"created": n * 1000, "completed": n * 1000 + 1}} | info,
            "parts": parts,
        }
        for n, (role, info, parts) in enumerate([("user", {}, [TEXT]), *messages])
    ]
    return transcript1.tail(ABOUT, msgspec.convert(built, list[wire1.Message]), None)


def v2(*messages):
    built = [
        {"id": f"m{n}", "time": {"created": n, "completed": n}} | each
        for n, each in enumerate([{"type": "user", "text": "go"}, *messages])
    ]
    return transcript2.tail(ABOUT, msgspec.convert(built, list[wire2.Message]))


def tool(name="edit", **state):
    return {"type": "tool", "tool": name, "id": "p", "state": {"status": "error", "input": {"a": 1}} | state}


def test_a_rejection_with_feedback_is_a_finished_step():
    corrected = (
        "assistant",
        {"finish": "tool-calls"},
        [START, tool(error=f"{REJECTED} with the following feedback: no")],
    )
    tail = v1(corrected, ("assistant", {"error": ABORTED}, [START, TEXT]))
    assert [entry.id for entry in tails.broken(tail, keep_tools=False)] == ["m2"]


@pytest.mark.parametrize(
    ("info", "parts", "ending"),
    [
        ({"finish": "tool-calls"}, [START, tool(error=f"{REJECTED}.")], "interrupted"),
        ({"finish": "tool-calls"}, [tool("task", error="Cancelled")], "interrupted"),
        (
            {"finish": "stop"},
            [START, tool(status="completed", output="x") | {"metadata": {"providerExecuted": True}}, TEXT],
            "answered",
        ),
        ({"finish": "tool-calls", "structured": {}}, [START, tool(status="completed", output="x")], "answered"),
        ({"finish": "error"}, [START, TEXT], "empty"),
        ({"error": {"name": "UnknownError", "data": {"message": "Overloaded"}}}, [], "outage"),
        ({"error": {"name": "UnknownError", "data": {"message": "getaddrinfo ENOTFOUND"}}}, [], "outage"),
        ({"error": {"name": "UnknownError", "data": {"message": "no such model"}}}, [], "refused"),
        ({"error": {"name": "APIError", "data": {"message": "try again", "statusCode": 400}}}, [], "refused"),
    ],
)
def test_how_a_1x_run_ended(info, parts, ending):
    assert v1(("assistant", info, parts)).ending == ending


def test_calls_that_1x_hides_after_an_error_are_told_to_the_model():
    outage = {"error": {"name": "APIError", "data": {"statusCode": 503}}}
    tail = v1(("assistant", outage, [START, tool(status="completed", output="x")]))
    assert tails.broken(tail, keep_tools=True) == []
    assert '"edit" with {"a": 1}' in notes.on_waking(tail.entries[-1], "stopped")


@pytest.mark.parametrize(("between", "ending"), [("synthetic", "answered"), ("user", "empty")])
def test_a_model_that_has_answered_may_say_nothing_to_a_notice(between, ending):
    idle, stop = {"type": "idle", "outcome": "succeeded"}, {"type": "assistant", "finish": "stop"}
    assert v2(stop | {"content": [TEXT]}, idle, {"type": between, "text": "job done"}, stop, idle).ending == ending


@pytest.mark.parametrize(
    ("message", "ending"),
    [("The user declined this tool call", "interrupted"), ("Tool execution interrupted", "unfinished")],
)
def test_2x_leaves_no_idle_message_at_a_refusal_or_a_shutdown(message, ending):
    call = {"type": "tool", "state": {"status": "error", "error": {"type": "aborted", "message": message}}}
    assert v2({"type": "assistant", "error": {"type": "aborted"}, "content": [call]}).ending == ending


def test_a_2x_prompt_without_text_is_still_a_persons():
    assert [entry.kind for entry in v2({"type": "user", "skills": [{"id": "s"}]}, {"type": "user"}).entries[1:]] == [
        "prompt",
        "wake",
    ]


def hear(decoder, kind, **facts):
    return list(decoder.event({"payload": {"type": kind, "properties": {"sessionID": "ses_1", **facts}}}, b"", 0)[2])


def test_a_message_that_1x_sends_again_after_an_overflow_is_no_persons():
    decoder, heard = Decoder(), []
    for message, part in (("m1", {"type": "compaction", "auto": True, "overflow": True}), ("m2", TEXT), ("m3", TEXT)):
        hear(decoder, "message.updated", info={"id": message, "role": "user"})
        heard.append(hear(decoder, "message.part.updated", part=part | {"messageID": message}))
    assert heard == [[], [], [ev.Prompted("ses_1")]]


def test_a_1x_step_is_seen_even_if_its_first_update_shows_it_finished():
    assert ev.StepStarted("ses_1", "m1") in hear(Decoder(), "message.part.updated", part=START | {"messageID": "m1"})


def test_a_value_in_the_note_stays_text():
    child = ev.Described("ses_2", "ses_1", "{{parentID}} \\1")
    assert (
        notes.subagent_stalled("{{subagent_type}}|{{sessionID}}|{{other}}", "", child)
        == "{{parentID}} \\1|ses_2|{{other}}"
    )


def test_two_readings_of_a_transcript_are_equal_until_it_changes():
    step = {"type": "assistant", "content": [TEXT]}
    assert v2(step).entries == v2(step).entries != v2(step | {"finish": "stop"}).entries
