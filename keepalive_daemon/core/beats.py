"""A heartbeat as the core decides it, before it has a timestamp or an envelope."""

from typing import Literal

from msgspec import Struct

Trigger = Literal[
    "event",
    "idle",
    "tool.execute.before",
    "tool.execute.after",
    "tool.running",
    "stall",
    "stall.recovery",
    "alert",
    "rewrite",
]
Reason = Literal["model", "tool", "loop", "storm", "stopped", "orphaned", "waiting", "cost", "server"]
Action = Literal["abort-resume-parent", "abort-continue", "cut-stream", "steer", "stop", "continue"]
Outcome = Literal["recovered", "failed", "gave-up", "stopped"]

URGENT: frozenset[Trigger] = frozenset({"stall", "stall.recovery", "alert", "rewrite"})


class Beat(Struct, gc=False):
    """No field ever holds a prompt, a command, a title, a tool's input or output, or a credential."""

    trigger: Trigger
    session: str | None = None
    parent: str | None = None
    event_type: str | None = None
    tool: str | None = None
    reason: Reason | None = None
    stalled_for_ms: int | None = None
    action: Action | None = None
    attempt: int | None = None
    outcome: Outcome | None = None
    error: str | None = None
    repeats: int | None = None
    pruned: int | None = None
    dry_run: bool | None = None
    # One line for a person, on every urgent beat. It may name a tool, but no id.
    detail: str | None = None
    # True on at most one beat per incident: the one at which no recovery is left to handle it.
    needs_person: bool = False
