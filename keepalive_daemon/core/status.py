"""The view behind `status` and the metrics. In camel case, these structs are the format of `status --json`."""

from typing import Literal

from msgspec import Struct

from .beats import Reason

State = Literal["idle", "model", "arguments", "compaction", "tool", "subagent", "dialog", "retry"]


class IncidentStatus(Struct, rename="camel"):
    reason: Reason
    detail: str
    needs_person: bool


class SessionStatus(Struct, rename={"id": "sessionID", "parent": "parentID"} | {
    "silent_ms": "silentMs", "budget_ms": "budgetMs", "cost_usd": "costUsd"
}):  # fmt: skip
    id: str
    parent: str | None
    title: str
    state: State
    # Why the budget is what it is, such as "quick command".
    why: str
    silent_ms: int
    budget_ms: int | None
    tries: int
    cost_usd: float
    paused: bool
    incidents: list[IncidentStatus]


class ServerStatus(Struct, rename="camel"):
    url: str
    version: str | None
    connected: bool
    # False when no action is on, another daemon acts on this server, or its events are not understood.
    acting: bool
    paused: bool
    # What is wrong with the server itself. It needs a person.
    problem: str | None
    # The sessions that are busy or have an open incident, and their ancestors.
    sessions: list[SessionStatus]

    @property
    def needs_person(self) -> bool:
        incidents = (incident for session in self.sessions for incident in session.incidents)
        return self.problem is not None or any(incident.needs_person for incident in incidents)


class DaemonStatus(Struct, rename="camel"):
    pid: int
    proxy_port: int | None
    servers: list[ServerStatus]
