"""What the proxy knows about a model request in flight. The proxy writes it, and the core reads it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Stream:
    # Ends the response in the way that makes OpenCode retry. Never called by the core.
    cut: Callable[[], None]
    # The proxy turned this request's thoughts off, so a long silence is expected.
    thoughts_suppressed: bool = False
    # When content last passed, on the core's clock; 0 before the first.
    content_at: float = 0
    # False once a retry could run a tool twice.
    safe_to_cut: bool = True


# By session id: that session's own latest request, never one for a title or a summary.
Streams = dict[str, Stream]
