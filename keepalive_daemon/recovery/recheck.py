"""Does the server, asked right before we act, agree with what the plan was made from?"""

from ..core import events as ev
from ..core.endings import STOPPED_SHORT
from ..core.findings import Plan, Result
from ..core.run import Run
from ..opencode.transcript import Tail


def objection(plan: Plan, run: Run | None, view: ev.View, tail: Tail) -> Result | None:
    if plan.action == "continue":
        expected = ("unfinished",) if plan.finding.reason == "orphaned" else STOPPED_SHORT
        if view.activity is not None or view.about.parent or tail.ending not in expected:
            return Result("unneeded")
        return None
    if plan.members:
        return None
    if run is None or view.activity is None:
        return Result("stale", "the session is no longer busy")
    if view.about.parent != plan.parent:
        return Result("stale", "the session has another parent")
    if plan.finding.cure != "restart":
        return None
    if (entry := tail.last_step) and entry.by_person and tail.open_calls:
        return Result("declined", "a person started this command")
    if not _same_step(run, tail):
        return Result("stale", "the transcript has moved on")
    running = {event.call for event in view.activity if isinstance(event, ev.ToolRunning)}
    if running != {call for call, tool in run.tools.items() if tool.arguments is not None}:
        return Result("stale", "other tools are running")
    if any(isinstance(event, ev.DialogOpened | ev.Retrying) for event in view.activity):
        return Result("stale", "the session is waiting for a person or its provider")
    return None


def _same_step(run: Run, tail: Tail) -> bool:
    theirs = tail.last_step.step if tail.last_step else None
    if theirs is None or run.step is None:
        return run.step is None and (theirs is None or theirs.over or tail.mark != theirs.id)
    return theirs.id == run.step.id
