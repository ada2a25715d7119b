"""Compactions that OpenCode starts by itself, because a step has filled the context."""

import json

import pytest

from tests.rig.model import finish, hang, pause, say
from tests.rig.opencode import until
from tests.rig.world import FINISH

from .conftest import BUDGET
from .waiting import finishes

pytestmark = pytest.mark.real

FULL = 999_000


@pytest.fixture
def summaries(w):
    """1.x asks for a summary without tools, and 2.x with them. Returns what makes a script answer both."""
    headings = ("Objective", "Important Details", "Work State", "Next Move", "Relevant Files")
    summary = [say(f"[script:{w.name}]\n" + "".join(f"## {heading}\n- x\n\n" for heading in headings))]
    asked = []

    def script(steps, hangs=0):
        def summarise(body):
            asked.append(body)
            return [say("## Obj"), hang()] if len(asked) <= hangs else summary

        def reply(body):
            if (
                "summar" in json.dumps(body["messages"][-2:])
                and "## Objective" in str(body["messages"][-1])
                and "MUST" in str(body["messages"][-1])
            ):
                return summarise(body)
            return steps.pop(0) if len(steps) > 1 else steps[0]

        w.model.scripts[""] = [summarise]
        return reply

    yield script, asked
    w.model.scripts.pop("", None)


def test_a_stalled_compaction_in_the_middle_of_a_run_is_done_again(w, supervise, summaries):
    script, asked = summaries
    daemon = supervise(stallMs=800)
    run = w.begin(script([[w.shell(f"echo once >> {w.file()}"), finish("tool_calls", prompt_tokens=FULL)], FINISH], 1))
    finishes(run, 2 if w.opencode.generation == 1 else 4)
    assert (len(asked), w.file().read_text()) == (2, "once\n")
    assert "Relevant Files" in run.history(-1)
    assert daemon.awaits(trigger="stall")["stalledForMs"] >= 4000


def test_compaction_after_compaction_is_stopped(w, supervise, summaries):
    if w.opencode.generation == 2:
        pytest.skip("2.x ends such a run by itself")
    script, asked = summaries
    daemon = supervise()
    run = w.begin(script([[pause(0.5), say("More."), finish("tool_calls", prompt_tokens=FULL)]]))
    daemon.awaits(reason="storm", outcome="stopped")
    until(lambda: not run.busy(), 20)
    assert daemon.awaits(trigger="alert")["detail"] == "3 compactions and no tool run"
    assert (so_far := len(asked)) >= 2  # how many more begin before the abort lands depends on the machine's speed
    run.rests(len(run.requests), BUDGET)
    assert len(asked) == so_far
