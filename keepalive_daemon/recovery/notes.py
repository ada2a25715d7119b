"""Everything that we ever say to a model."""

import json
import re

from ..config import RESUME_MESSAGE
from ..core.events import Described
from ..opencode.transcript import Call, Entry

PREVIEW = 300
LOOP = (
    "You have made the same tool calls several times in a row and got the same results each time. "
    "Do not repeat them. Use what you already have, try another approach, or say what blocks you."
)
GO_ON = "Your last answer was cut off. Continue from where it stopped, without repeating it."


def subagent_stalled(template: str, how_to_resume: str, child: Described) -> str:
    return _fill(f"{template} {how_to_resume}" if template == RESUME_MESSAGE else template, child)


def subagent_stopped(why: str, child: Described) -> str:
    named = _fill("The {{subagent_type}} subagent {{sessionID}} was stopped by a supervisor", child)
    return f"{named}: {why}. It has no result. Do not give it the same instructions again."


def on_waking(last: Entry | None, reason: str | None) -> str | None:
    """What the model must be told, given the entry that its history ends on. Mostly nothing."""
    if last is None or last.step is None:
        return None
    cut = [call for call in last.calls if call.state in ("running", "aborted")]
    if last.hidden and (ran := [call for call in last.calls if call.state != "streaming"]):
        return f"Your last turn was lost to an error after these calls had run:\n{_listed(ran)}\nContinue from there."
    if cut and reason == "tool":
        advice = "Do not run them again unchanged. Find another way, and continue."
        return f"These calls hung without any output and were ended:\n{_listed(cut)}\n{advice}"
    if cut and reason == "orphaned":
        advice = "Check what they did before you repeat them, and continue."
        return f"The server went down while these calls were running:\n{_listed(cut)}\n{advice}"
    # Some providers refuse a history that ends on the model's own turn.
    return GO_ON if last.step.said and not last.step.ran_tools and not last.step.compaction else None


def _fill(template: str, child: Described) -> str:
    """In one pass, so that a value which looks like a placeholder stays text."""
    values = {"sessionID": child.session, "parentID": child.parent or "", "subagent_type": child.agent or "general"}
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: values.get(found[1], found[0]), template)


def _listed(calls: list[Call]) -> str:
    return "\n".join(f"- {json.dumps(call.name)} with {json.dumps(call.arguments)[:PREVIEW]}" for call in calls)
