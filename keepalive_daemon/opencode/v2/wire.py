"""The shapes that 2.x sends, as far as we read them. Its schema is at /openapi.json."""

from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from ...core.endings import Failure
from ...core.events import Described, ToolKind

T = TypeVar("T")

TOOL_KINDS: dict[str, ToolKind] = {"shell": "shell", "bash": "shell", "subagent": "subagent"}
# An MCP server's questions are filed under this in place of a session.
NO_SESSION = "global"
REFUSALS = ("The user declined", "The user dismissed")
CONTENTS = ("text", "files", "agents", "skills")
_FAILURES: dict[str, Failure] = {
    "aborted": "interrupted",
    "provider.internal": "outage",
    "provider.rate-limit": "outage",
    "provider.timeout": "outage",
    "provider.transport": "outage",
    "provider.unknown": "outage",
    "provider.error": "outage",
    "provider.go-limit": "outage",
    "provider.free-limit": "outage",
    "provider.chatgpt-limit": "outage",
    "provider.invalid-output": "garbled",
}


class Cursor(Struct):
    next: str | None = None


class Page(Struct, Generic[T]):
    data: T
    cursor: Cursor = field(default_factory=Cursor)


class Time(Struct):
    updated: float = 0
    created: float = 0
    completed: float | None = None
    ran: float | None = None


class Location(Struct):
    directory: str | None = None


class Session(Struct):
    id: str = ""
    parentID: str | None = None
    agent: str | None = None
    title: str | None = None
    location: Location = field(default_factory=Location)
    cost: float | None = None
    revert: Any = None
    time: Time = field(default_factory=Time)

    def described(self, session: str = "") -> Described:
        return Described(session or self.id, self.parentID, self.agent, self.title, self.location.directory, self.cost)


class Error(Struct):
    type: str = ""
    message: str = ""
    status: int | None = None

    def failure(self) -> Failure:
        if self.status and 400 <= self.status < 500 and self.status not in (408, 429):
            return "refused"
        return _FAILURES.get(self.type, "outage" if self.status and self.status >= 500 else "refused")


class Facts(Struct):
    """The data of a step, text or tool event."""

    assistantMessageID: str = ""
    id: str = ""
    name: str = ""
    text: str = ""
    input: Any = None
    content: Any = None
    metadata: dict[str, Any] = {}
    error: Error | None = None
    finish: str | None = None
    cost: float = 0
    at: float = 0


class ToolState(Struct):
    status: str = ""
    input: Any = None
    error: Error | None = None


class Content(Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    # By the provider, as part of its answer.
    executed: bool = False
    state: ToolState = field(default_factory=ToolState)
    time: Time = field(default_factory=Time)


class Retry(Struct):
    at: float | None = None


class Message(Struct):
    id: str
    type: str
    time: Time = field(default_factory=Time)
    text: str = ""
    files: list[Any] = []
    agents: list[Any] = []
    skills: list[Any] = []
    content: list[Content] = []
    finish: str | None = None
    error: Error | None = None
    retry: Retry = field(default_factory=Retry)
    outcome: str | None = None
    status: str | None = None
    reason: str | None = None


class Shell(Struct):
    id: str
    command: str = ""
    metadata: dict[str, Any] = {}


class Output(Struct):
    size: int


class Item(Struct):
    """A permission request, a form, or a message in the inbox."""

    id: str
    sessionID: str = ""
