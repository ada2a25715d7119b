"""A heartbeat's one line of NDJSON, with the privacy switches applied."""

import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from ..config import Config
from ..core.beats import Beat
from ..paths import NAME
from ..text import printable

# With these caps a line stays under Linux's PIPE_BUF (4096) even if every character is escaped, so a pipe
# that has several writers takes it in one piece.
_NAME_BYTES = 200
_SENTENCE_BYTES = 400
_SESSION_ID = re.compile(r"\bses_\w+")


def line(beat: Beat, server: str | None, unix_ms: int, config: Config) -> bytes:
    return enclose(fields(beat, server, config), unix_ms)


def enclose(fields: Mapping[str, Any], unix_ms: int) -> bytes:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(unix_ms // 1000))
    properties = {"source": NAME, "timestamp": f"{stamp}.{unix_ms % 1000:03}Z", "unixMs": unix_ms, **fields}
    return msgspec.json.encode({"type": "heartbeat", "properties": properties}) + b"\n"


def fields(beat: Beat, server: str | None, config: Config) -> dict[str, Any]:
    """All that may leave the daemon about this beat, under the names that it has in a line."""
    ids, details = config.include_session_id, config.include_details
    found = {
        "trigger": beat.trigger,
        "server": _clip(server) if details else None,
        "sessionID": _clip(beat.session) if ids else None,
        "parentID": _clip(beat.parent) if ids else None,
        "eventType": _clip(beat.event_type) if details else None,
        "tool": _clip(beat.tool) if details else None,
        "stalledForMs": beat.stalled_for_ms if details else None,
        "reason": beat.reason if details or beat.trigger != "stall" else None,
        "recoveryAction": beat.action,
        "recoveryAttempt": beat.attempt,
        "outcome": beat.outcome,
        "error": _sentence(beat.error, server, config),
        "repeats": beat.repeats,
        "pruned": beat.pruned,
        "dryRun": beat.dry_run,
        "detail": _sentence(beat.detail, server, config) if details else None,
        "needsPerson": beat.needs_person or None,
    }
    return {name: value for name, value in found.items() if value is not None}


def _sentence(text: str | None, server: str | None, config: Config) -> str | None:
    """An error may quote a request, and so bring back what a switch has removed."""
    if text and not config.include_session_id:
        text = _SESSION_ID.sub("SESSION", text)
    if text and server and not config.include_details:
        text = text.replace(server, "SERVER")
    return _clip(text, _SENTENCE_BYTES)


def _clip(text: str | None, size: int = _NAME_BYTES) -> str | None:
    return text and printable(text[:size]).encode()[:size].decode(errors="ignore")
