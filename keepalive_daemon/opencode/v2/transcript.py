"""2.x's messages as a Tail."""

from ...core.endings import Ending, Step, ending
from ...core.events import Described
from ..finish import finish
from ..transcript import Call, Entry, Tail
from . import wire

_MARKERS = ("idle", "agent-switched", "model-switched")


def tail(about: Described, messages: list[wire.Message]) -> Tail:
    entries = [entry(message) for message in messages]
    last = next((m for m in reversed(messages) if m.type in ("assistant", "compaction", "user", "synthetic")), None)
    asked_for_compaction = last and last.type == "compaction" and last.reason == "manual"
    newest_at = max((message.time.created for message in messages), default=0)
    return Tail(
        about, entries, _ending(messages, entries), newest_at, {"compact": True} if asked_for_compaction else {}
    )


def entry(message: wire.Message) -> Entry:
    failure = message.error.failure() if message.error else None
    match message.type:
        case "user":
            return Entry(message.id, "prompt" if any(getattr(message, name) for name in wire.CONTENTS) else "wake")
        case "synthetic":
            return Entry(message.id, "note")
        case "compaction":
            done = message.status == "completed"
            step = Step(message.id, compaction=True, finish="stop" if done else None, over=message.status != "running")
            return Entry(message.id, "step", step, failure)
        case "assistant":
            tools = (content for content in message.content if content.type == "tool")
            calls = [_call(tool) for tool in tools if not (tool.executed and tool.state.status == "completed")]
            step = Step(
                message.id,
                said=any(content.type == "text" and content.text.strip() for content in message.content),
                ran_tools=any(call.state != "streaming" for call in calls),
                finish=finish(message.finish),
                over=message.time.completed is not None,
            )
            return Entry(message.id, "step", step, failure, calls, message.time.completed, message.retry.at)
    if message.type in _MARKERS:
        return Entry(message.id, "marker", ended_at=message.time.created if message.type == "idle" else None)
    return Entry(message.id, "other")


def _ending(messages: list[wire.Message], entries: list[Entry]) -> Ending:
    """Every run that ends in good order leaves an idle message, except at a person's refusal or a shutdown."""
    idle = None
    for message, each in zip(reversed(messages), reversed(entries), strict=True):
        if message.type == "idle":
            idle = idle or message
        elif each.kind not in ("marker", "other"):
            if idle is None:
                errors = (content.state.error for content in message.content)
                if any(error and error.message.startswith(wire.REFUSALS) for error in errors):
                    return "interrupted"
                answered = message.type == "assistant" and ending(each.step, each.failure) == "answered"
                return "answered" if answered else "unfinished"
            if idle.outcome == "interrupted":
                return "interrupted"
            return ending(each.step, idle.error.failure() if idle.error else each.failure)
    return "unclear"


def _call(content: wire.Content) -> Call:
    state = content.state
    arguments = state.input if isinstance(state.input, dict) else {}
    call = Call(content.id, content.name, wire.TOOL_KINDS.get(content.name, "other"), "finished", arguments)
    if state.status == "running":
        call.state = "running"
    elif state.status != "completed" and content.time.ran is None:
        call.state = "streaming"
    elif state.error and (state.error.type == "aborted" or state.error.message == "Command cancelled"):
        call.state = "aborted"
    return call
