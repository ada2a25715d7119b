"""The real TUIs, under tmux."""

import shutil
import time

import pytest

from tests.rig.daemon import command
from tests.rig.model import hang, pause, say
from tests.rig.opencode import until

from .stage import PATIENCE

pytestmark = [pytest.mark.real, pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")]


def escape_and_continue(stage, spelling):
    stage.enter(
        stage.model.script("esc", [say("Half an answer"), *[pause(0.5), say(".")] * 200], [say("All of the answer.")])
    )
    stage.shows("Half an answer")

    def interrupted():
        stage.press("Escape")
        time.sleep(0.3)
        return stage.model.seen("esc")[0].closed_early_at

    until(interrupted, PATIENCE, "the interruption")
    stage.shows("nterrupted")
    stage.enter(spelling)
    stage.shows("All of the answer.")
    first, second = stage.model.seen("esc")
    assert second.body == first.body


def test_continue_in_a_plain_tui(stage):
    stage.cli("install", "--no-service")
    stage.open_terminal(stage.program)
    stage.shows("Ask anything")
    escape_and_continue(stage, "/continue")
    stage.enter("/again")
    stage.shows("finished")
    assert len(stage.model.seen("esc")) == 2


def test_a_wrapped_tui_recovers_a_stalled_subagent(stage):
    stage.cli("install", "--no-service")
    stage.configure(stallMs=3000)
    stage.open_terminal(*command(), "wrap", "--recover", "--", stage.program)
    stage.shows("Ask anything")
    stage.enter(stage.model.script("parent", [stage.world.subagent("child", [hang()])], [say("The parent goes on.")]))
    stage.shows("The parent goes on.")
    stall = next(beat for beat in stage.heartbeats(trigger="stall") if "parentID" in beat)
    assert stall["sessionID"] in stage.model.seen("parent")[1].body["messages"][-1]["content"]
    assert "watching" not in stage.screen()

    stage.enter("/new")
    stage.shows("Ask anything")
    escape_and_continue(stage, "/retry")
    stage.enter("/exit")
    stage.shows("exit code 0")
    assert "DOMException" not in stage.screen() and "_ERR" not in stage.screen()
    assert not [process for process in stage.processes() if "opencode" in process.name()]
