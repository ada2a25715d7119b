"""The shapes that 1.x sends, as far as we read them. Its schema is at /doc."""

import re
from typing import Any

from msgspec import Struct, field

from ...core.endings import Failure
from ...core.events import Described, ToolKind

TOOL_KINDS: dict[str, ToolKind] = {"bash": "shell", "task": "subagent"}
# 1.x gives some passing errors no status, and tells them by their text itself.
_PASSING = re.compile(
    r"\b(429|50[0234]|524)\b|rate.?limit|rate increased|too many requests|overloaded|unavailable|at capacity"
    r"|(internal|server|returned|read).error|resource.exhausted|try (your request )?again|retry your request"
    r"|socket|connect|network|terminated|fetch|reset before|getaddrinfo|enotfound|eai_again|econn|time.?out|timed.?out",
    re.IGNORECASE,
)
# These end the run. A rejection that comes with feedback has another text, and the run goes on.
_REFUSALS = ("The user rejected permission to use this specific tool call.", "The user dismissed this question")


class Time(Struct):
    created: float = 0
    updated: float = 0
    completed: float | None = None
    start: float | None = None
    end: float | None = None
    compacted: float | None = None


class Session(Struct):
    id: str
    parentID: str | None = None
    agent: str | None = None
    title: str | None = None
    directory: str | None = None
    cost: float | None = None
    revert: Any = None
    time: Time = field(default_factory=Time)

    def described(self) -> Described:
        return Described(self.id, self.parentID, self.agent, self.title, self.directory, self.cost)


class ErrorData(Struct):
    message: str = ""
    statusCode: int | None = None
    isRetryable: bool = False


class Error(Struct):
    name: str = ""
    data: ErrorData = field(default_factory=ErrorData)

    def failure(self) -> Failure:
        status = self.data.statusCode
        if self.name == "MessageAbortedError":
            return "interrupted"
        if self.name == "MessageOutputLengthError":
            return "garbled"
        if status and status >= 400:
            return "outage" if status >= 500 or status in (408, 429) else "refused"
        lost = self.name in ("UnknownError", "APIError") and _PASSING.search(self.data.message[:2000])
        return "outage" if self.data.isRetryable or lost else "refused"


class Info(Struct):
    id: str = ""
    role: str = ""
    sessionID: str | None = None
    time: Time = field(default_factory=Time)
    # Of an assistant's message. `summary` is true on a compaction, and an object on a user's message.
    parentID: str | None = None
    summary: Any = None
    finish: str | None = None
    error: Error | None = None
    cost: float = 0
    structured: Any = None
    # Of a user's message.
    agent: str | None = None
    model: dict[str, Any] = {}
    variant: str | None = None
    system: str | None = None
    tools: dict[str, bool] | None = None
    format: Any = None

    @property
    def failure(self) -> Failure | None:
        return self.error.failure() if self.error else "garbled" if self.finish == "error" else None


class ToolState(Struct):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None
    metadata: dict[str, Any] | None = None
    time: Time = field(default_factory=Time)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.input if isinstance(self.input, dict) else {}

    @property
    def aborted(self) -> bool:
        if isinstance(self.output, str):  # an aborted command counts as completed, and says so only here
            return "User aborted the command" in self.output[-200:]
        return bool((self.metadata or {}).get("interrupted")) or self.error in ("Tool execution aborted", "Cancelled")

    @property
    def rejected(self) -> bool:
        return self.error in _REFUSALS


class Part(Struct):
    id: str = ""
    type: str = ""
    sessionID: str | None = None
    messageID: str = ""
    text: str = ""
    synthetic: bool = False
    reason: str | None = None
    cost: float = 0
    auto: bool = False
    overflow: bool = False
    metadata: dict[str, Any] | None = None
    time: Time = field(default_factory=Time)
    tool: str = ""
    callID: str = ""
    state: ToolState = field(default_factory=ToolState)

    @property
    def by_provider(self) -> bool:
        """Such as a web search: it is part of the model's answer, and no further step follows from it."""
        return bool(self.metadata and self.metadata.get("providerExecuted"))

    @property
    def call(self) -> str:
        """Some providers use one call id again and again; a part's id is unique."""
        return self.id or self.callID


class Message(Struct):
    info: Info
    parts: list[Part] = []


class Status(Struct):
    type: str
    next: float | None = None


class Dialog(Struct):
    id: str
    sessionID: str
    tool: dict[str, Any] = {}
