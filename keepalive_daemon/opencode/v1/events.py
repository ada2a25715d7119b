"""What 1.x's events mean."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from msgspec import convert

from ...core import events as ev
from ..adapter import Heard
from ..finish import finish
from . import wire

REMEMBERED = 4096
# Events that name a session but say nothing about its progress.
_BOOKKEEPING = (
    "session.diff",
    "session.compacted",
    "session.next.",
    "message.removed",
    "message.part.removed",
    "todo.updated",
    "tui.",
    "permission.v2.",
    "question.v2.",
)


class Events:
    def __init__(self) -> None:
        # The ids of recent user messages and reasoning parts: later events name them without saying what they are.
        self._special: OrderedDict[str, None] = OrderedDict()

    def recognises(self, event: dict[str, Any]) -> bool:
        return "payload" in event or "properties" in event

    def translate(self, event: dict[str, Any], unix_ms: float) -> Heard | None:
        payload = event.get("payload", event)
        kind = payload["type"]
        if kind in ("sync", "server.heartbeat"):
            return None
        facts = payload.get("properties") or {}
        session = facts.get("sessionID") or _inner_session(kind, facts)
        if type(kind) is not str or not (session is None or type(session) is str):
            raise ValueError
        return kind, session, self._meaning(kind, session, facts, unix_ms) if session else None

    def _meaning(self, kind: str, session: str, facts: dict[str, Any], unix_ms: float) -> Sequence[ev.Event] | None:
        match kind:
            case "message.part.delta":
                return (ev.Delta(session, convert(facts.get("delta", ""), str), facts.get("partID") in self._special),)
            case "message.part.updated":
                return self._part(session, convert(facts["part"], wire.Part))
            case "message.updated":
                return self._message(session, convert(facts["info"], wire.Info))
            case "session.status":
                status = convert(facts["status"], wire.Status)
                if status.type == "retry":
                    return ev.Busy(session), ev.Retrying(session, max(0, (status.next or 0) - unix_ms))
                return {"busy": (ev.Busy(session),), "idle": (ev.Idle(session),)}.get(status.type)
            case "session.idle":
                return (ev.Idle(session),)
            case "session.error":
                return (ev.Failed(session, convert(facts.get("error", {}), wire.Error).failure()),)
            case "session.created" | "session.updated":
                return (convert({"id": session} | facts.get("info", {}), wire.Session).described(),)
            case "session.deleted":
                return (ev.Deleted(session),)
            case "permission.asked" | "question.asked":
                return (ev.DialogOpened(session, str(facts.get("id"))),)
            case "permission.replied" | "question.replied" | "question.rejected":
                return (ev.DialogClosed(session, str(facts.get("requestID"))),)
            case "command.executed":
                return (ev.Progress(session),)
        return () if kind.startswith(_BOOKKEEPING) else None

    def _message(self, session: str, info: wire.Info) -> Sequence[ev.Event]:
        if info.role == "user":
            # An old message is sent again whenever its summary of changed files is updated.
            is_new = info.summary is None and self._remember(info.id)
            if is_new and f"replay {session}" in self._special:
                # After an overflow's compaction, OpenCode sends the person's last message again under a new id.
                del self._special[f"replay {session}"]
                self._remember(f"replay {info.id}")
            return (ev.Appended(session, info.id),) if is_new else ()
        if info.time.completed is None and not info.finish and not info.error:
            return (ev.StepStarted(session, info.id, info.summary is True),)
        ended = ev.StepEnded(session, info.id, finish(info.finish), info.cost)
        return (ev.Failed(session, info.failure), ended) if info.failure else (ended,)

    def _part(self, session: str, part: wire.Part) -> Sequence[ev.Event]:
        if part.messageID in self._special:
            if part.overflow:
                self._remember(f"replay {session}")
            by_person = not (part.synthetic or part.auto) and f"replay {part.messageID}" not in self._special
            return (ev.Prompted(session),) if by_person else ()
        if part.type == "tool":
            return _tool(session, part)
        if part.type == "step-start":
            # A message is serialised late, so after a fast answer even its first update shows it finished.
            return ev.StepStarted(session, part.messageID), ev.Progress(session)
        if part.type == "step-finish" and part.reason not in (None, "error"):
            return (ev.StepEnded(session, part.messageID, finish(part.reason), part.cost),)
        if part.type == "reasoning":
            self._remember(part.id)
        progress = ev.Progress(session, part.type == "text" and bool(part.text.strip()))
        is_open = part.type in ("text", "reasoning") and part.time.end is None
        return (ev.Delta(session, ""), progress) if is_open else (progress,)

    def _remember(self, key: str) -> bool:
        if not key or key in self._special:
            return False
        self._special[key] = None
        if len(self._special) > REMEMBERED:
            self._special.popitem(last=False)
        return True


def _inner_session(kind: str, facts: dict[str, Any]) -> Any:
    inner = facts.get("part") or facts.get("info") or {}
    return inner.get("id" if kind.startswith("session.") else "sessionID")


def _tool(session: str, part: wire.Part) -> Sequence[ev.Event]:
    state, kind = part.state, wire.TOOL_KINDS.get(part.tool, "other")
    if state.status == "pending":
        return (ev.ToolPending(session, part.call, part.tool, kind),)
    if state.status == "running":
        running = ev.ToolRunning(session, part.call, state.arguments, part.tool, kind)
        child = (state.metadata or {}).get("sessionId") if kind == "subagent" else None
        agent = state.arguments.get("subagent_type")
        if isinstance(child, str):
            return running, ev.Described(child, session, agent if isinstance(agent, str) else None)
        return (running,)
    if state.status not in ("completed", "error"):
        raise ValueError
    if state.time.compacted:
        return ()  # an old result is being pruned
    result = state.output if state.status == "completed" else state.error
    return (ev.ToolEnded(session, part.call, result, state.aborted, part.tool, kind, state.arguments),)
