"""What makes `opencode run` end: the request that it waits on, and the events that it takes for the end."""

import json
import re
from typing import Any, Literal

from .command_line import Generation

Meaning = Literal["goes-on", "error", "end"]

_PROMPT = {1: re.compile("/session/([^/]+)/(?:message|command)"), 2: re.compile("/api/session/([^/]+)/prompt")}
_WAIT = {1: _PROMPT[1], 2: re.compile("/api/experimental/session/([^/]+)/wait")}
_MEANINGS: dict[str, Meaning] = {
    "session.status:busy": "goes-on",
    "session.status:idle": "end",
    "session.error": "error",
    "session.execution.started": "goes-on",
    "session.retry.scheduled": "goes-on",
    "session.step.started": "goes-on",
    "session.step.failed": "error",
    "session.execution.succeeded": "end",
    "session.execution.failed": "end",
    "session.execution.interrupted": "end",
}
_MAY_MATTER = re.compile(rb'"session\.(?:status|error|execution\.|retry\.|step\.)')


class RunClient:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        # Attached, 1.x exits when its wait returns, printed or not. So the last events must get there first.
        self.head_start_s = 0.3 if generation == 1 else 0

    def prompted_session(self, method: str, path: str) -> str | None:
        found = _PROMPT[self._generation].fullmatch(path)
        return found[1] if found and method == "POST" else None

    def is_wait(self, method: str, path: str) -> bool:
        return method == "POST" and bool(_WAIT[self._generation].fullmatch(path))

    def is_transcript(self, method: str, path: str, session: str) -> bool:
        return method == "GET" and path == f"/api/session/{session}/message"

    def meaning(self, data: bytes, session: str) -> Meaning | None:
        """What one server-sent event tells the client about this session's run."""
        if not _MAY_MATTER.search(data):
            return None
        try:
            event = json.loads(data)
            facts = event.get("properties") or event["data"]
            name = f"session.status:{facts['status']['type']}" if event["type"] == "session.status" else event["type"]
            return _MEANINGS.get(name) if facts["sessionID"] == session else None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    def without_errors(self, transcript: bytes) -> bytes:
        """2.x reads the transcript at the end, and fails for any step with an error, even one that was overcome."""
        page: dict[str, Any] = json.loads(transcript)
        for message in page["data"]:
            message.pop("error", None)
        return json.dumps(page).encode()
