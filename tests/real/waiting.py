import json
import time

from tests.rig.opencode import until
from tests.rig.world import DONE


def finishes(run, requests):
    """The run gets its answer and comes to rest, after exactly this many requests."""
    until(lambda: DONE in json.dumps(run.world.opencode.transcript(run.session)), 45, "the answer")
    until(lambda: not run.busy(), 20, "the end of the run")
    time.sleep(0.3)
    assert len(run.requests) == requests


def streamed(run, text):
    """Waits until OpenCode has passed on this text of the model's."""
    events = run.world.opencode.events
    until(lambda: any(run.session in (seen := json.dumps(e)) and text in seen for _, e in events[-300:]), 30, text)


def escape(run):
    run.world.opencode.interrupt(run.session)
    until(lambda: not run.busy(), 20, "the end of the run")
