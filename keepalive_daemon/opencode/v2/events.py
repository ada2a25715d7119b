"""What 2.x's events mean."""

from collections.abc import Sequence
from typing import Any

from msgspec import convert

from ...core import events as ev
from ..adapter import Heard
from ..finish import finish
from . import wire

# Events that name a session but say nothing about its progress.
_BOOKKEEPING = (
    "shell.",
    "tui.",
    "session.inbox.",
    "session.revert.",
    "session.instructions.",
    "session.shell.",
    "session.skill.",
    "session.metadata.",
    "session.model.",
    "session.archived",
    "session.unarchived",
    "session.forked",
    "session.idle",
    "session.status",
    "session.permissions",
    "session.viewed",
)


class Events:
    def recognises(self, event: dict[str, Any]) -> bool:
        return "type" in event

    def translate(self, event: dict[str, Any], unix_ms: float) -> Heard | None:
        kind, data = event["type"], event.get("data") or {}
        if kind == "server.heartbeat":
            return None
        session = data.get("sessionID") or _inner_session(data)
        if type(kind) is not str or not (session is None or type(session) is str):
            raise ValueError
        if not session or session == wire.NO_SESSION:
            return kind, None, None
        if kind == "session.text.delta" or kind == "session.reasoning.delta":
            text = convert(data.get("delta", ""), str)
            return kind, session, (ev.Delta(session, text, kind == "session.reasoning.delta"),)
        if kind.startswith(("session.step.", "session.tool.", "session.text.", "session.reasoning.")):
            return kind, session, _step(kind.removeprefix("session."), session, convert(data, wire.Facts))
        return kind, session, _session(kind, session, data, event, unix_ms)


def _inner_session(data: dict[str, Any]) -> Any:
    return (data.get("form") or (data.get("info") or {}).get("metadata") or {}).get("sessionID")


def _step(kind: str, session: str, facts: wire.Facts) -> Sequence[ev.Event] | None:
    match kind:
        case "step.started":
            return (ev.StepStarted(session, facts.assistantMessageID),)
        case "step.ended":
            return (ev.StepEnded(session, facts.assistantMessageID, finish(facts.finish or "stop"), facts.cost),)
        case "step.failed":
            failed = ev.Failed(session, (facts.error or wire.Error()).failure())
            return failed, ev.StepEnded(session, facts.assistantMessageID, finish(facts.finish), facts.cost)
        case "text.ended":
            return (ev.Progress(session, bool(facts.text.strip())),)
        case "text.started" | "reasoning.started" | "reasoning.ended" | "step.streamed":
            return (ev.Progress(session),)
        case "tool.input.started":
            return (ev.ToolPending(session, facts.id, facts.name, wire.TOOL_KINDS.get(facts.name, "other")),)
        case "tool.input.delta" | "tool.input.ended":
            return (ev.Progress(session),)
        case "tool.called":
            return (ev.ToolRunning(session, facts.id, facts.input if isinstance(facts.input, dict) else {}),)
        case "tool.progress":
            if isinstance(shell := facts.metadata.get("shellID"), str):
                return (ev.ShellAttached(session, facts.id, shell),)
            child = facts.metadata.get("sessionID")
            running = ev.ToolRunning(session, facts.id, {})
            return (running, ev.Described(child, session)) if isinstance(child, str) else (running,)
        case "tool.success":
            return (ev.ToolEnded(session, facts.id, facts.content),)
        case "tool.failed":
            error = facts.error or wire.Error()
            return (ev.ToolEnded(session, facts.id, error.message, error.type == "aborted"),)
    return None


def _session(
    kind: str, session: str, data: dict[str, Any], event: dict[str, Any], unix_ms: float
) -> Sequence[ev.Event] | None:
    match kind.removeprefix("session."):
        case "created" | "renamed" | "moved" | "usage.updated" | "agent.selected":
            return (convert(data, wire.Session).described(session),)
        case "deleted":
            return (ev.Deleted(session),)
        case "execution.started":
            return (ev.Busy(session),)
        case "execution.succeeded":
            return (ev.Idle(session),)
        case "execution.interrupted":
            return ev.Failed(session, "interrupted"), ev.Idle(session)
        case "execution.failed":
            return ev.Failed(session, convert(data.get("error", {}), wire.Error).failure()), ev.Idle(session)
        case "retry.scheduled":
            # Both times are the server's, so a clock that differs from ours does no harm.
            wait_ms = convert(data, wire.Facts).at - convert(event.get("created", unix_ms), float)
            return (ev.Retrying(session, max(0, wait_ms)),)
        case "inbox.enqueued":
            item = data.get("item", {})
            is_prompt = item.get("type") == "user" and any(map(item["payload"].get, wire.CONTENTS))
            by_person = is_prompt or item.get("type") == "compaction"
            return (ev.Prompted(session),) if by_person else ()
        case "inbox.delivered":
            return ev.Appended(session, str(data.get("inboxID"))), ev.Progress(session)
        case "synthetic":
            return (ev.Appended(session, _message_id(event)),)
        case "compaction.started":
            return (ev.StepStarted(session, str(data.get("inputID") or _message_id(event)), compaction=True),)
        case "compaction.delta":
            return (ev.Delta(session, convert(data.get("text", ""), str)),)
        case "compaction.ended":
            return (ev.StepEnded(session, "", "stop"),)
        case "compaction.failed":
            return ev.Failed(session, convert(data.get("error", {}), wire.Error).failure()), ev.StepEnded(session, "")
        case "permission.asked":
            return (ev.DialogOpened(session, str(data.get("id"))),)
        case "form.created":
            return (ev.DialogOpened(session, str(data["form"].get("id"))),)
        case "permission.replied" | "form.replied" | "form.cancelled":
            return (ev.DialogClosed(session, str(data.get("requestID") or data.get("id"))),)
    return () if kind.startswith(_BOOKKEEPING) else None


def _message_id(event: dict[str, Any]) -> str:
    """A message that OpenCode makes by itself takes the id of the event that announces it."""
    return str(event.get("id")).replace("evt_", "msg_", 1)
