"""1.x's messages as a Tail."""

from typing import Any, Literal

from ...core.endings import Ending, Step, ending
from ...core.events import Described
from ..finish import finish
from ..transcript import Call, Entry, Tail
from . import wire

# A message sent while an abort winds down is stored just after the step has ended, and is not answered either.
_WIND_DOWN_MS = 250


def tail(about: Described, messages: list[wire.Message], last_user: wire.Message | None) -> Tail:
    entries: list[Entry] = []
    latest: Entry | None = None
    last_answer = next((message for message in reversed(messages) if message.info.role != "user"), None)
    for message in messages:
        if message.info.role == "user":
            entry = Entry(message.info.id, kind_of(message))
            if latest:
                entry.queued = latest.ended_at is None or message.info.time.created <= latest.ended_at + _WIND_DOWN_MS
        else:
            entry = latest = _step(message)
        entries.append(entry)
        if entry.step and message is last_answer and any(_ends_run(part.state) for part in message.parts):
            entry.failure = entry.failure or "interrupted"
    newest_at = max((message.info.time.created for message in messages), default=0)
    return Tail(about, entries, _ending(entries, latest), newest_at, _settings(last_user) if last_user else {})


def kind_of(message: wire.Message) -> Literal["wake", "note", "prompt"]:
    if not message.parts:
        return "wake"
    return "note" if all(part.synthetic or part.type == "compaction" for part in message.parts) else "prompt"


def _ending(entries: list[Entry], latest: Entry | None) -> Ending:
    if not latest:
        return "unclear"
    how = "answered" if latest.by_person and latest.ended_at else ending(latest.step, latest.failure)
    waiting = entries[entries.index(latest) + 1 :]
    return "unclear" if any(e.kind == "prompt" and (how == "answered" or not e.queued) for e in waiting) else how


def _step(message: wire.Message) -> Entry:
    info = message.info
    tools = [part for part in message.parts if part.type == "tool" and not (part.by_provider and part.state.output)]
    calls = [_call(part) for part in tools]
    step = Step(
        info.id,
        compaction=info.summary is True,
        said=any(part.type == "text" and part.text.strip() for part in message.parts),
        ran_tools=any(call.state != "streaming" for call in calls),
        finish=finish(info.finish),
        over=info.time.completed is not None,
    )
    if info.structured is not None:  # the call that delivered it was the answer
        step.said, step.ran_tools = True, False
    entry = Entry(info.id, "step", step, info.failure, calls, info.time.completed)
    entry.hidden = info.error is not None and info.failure != "interrupted"
    entry.by_person = [call.kind for call in calls] == ["shell"] and not any(
        part.type == "step-start" for part in message.parts
    )
    return entry


def _ends_run(state: wire.ToolState) -> bool:
    """A refusal, and Esc during a subtask command, leave no error on the message itself."""
    return state.rejected or state.error == "Cancelled"


def _call(part: wire.Part) -> Call:
    state = part.state
    call = Call(part.call, part.tool, wire.TOOL_KINDS.get(part.tool, "other"), "finished", state.arguments)
    if state.status == "pending" or (state.aborted and not state.input and state.time.start == state.time.end):
        call.state = "streaming"
    elif state.status == "running":
        call.state = "running"
    elif state.aborted:
        call.state = "aborted"
    return call


def _settings(user: wire.Message) -> dict[str, Any]:
    """Whatever a new message leaves out falls back to a default: without `agent`, a plan session starts to build."""
    info = user.info
    settings = {
        "agent": info.agent,
        "model": {key: info.model[key] for key in ("providerID", "modelID") if key in info.model} or None,
        "variant": info.model.get("variant", info.variant),
        "system": info.system,
        "tools": info.tools,
        "format": info.format,
        # A summary counts only as the answer to the very message that asked for it, so that one is sent again.
        "messageID": info.id if any(part.type == "compaction" for part in user.parts) else None,
    }
    return {key: value for key, value in settings.items() if value is not None}
