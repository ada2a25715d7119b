"""Tells a session's own model request from those that OpenCode makes on the side, which carry the same headers."""

import re

from msgspec import Raw

from .rawjson import NOT_UNDERSTOOD, Document, fields, find, items

# Every agent's system prompt has this block, and those for titles and summaries do not.
_ENVIRONMENT = re.compile(rb"useful information about the environment you are running in")
# A summary can also be asked for at the end of an ordinary request, tools included, so that the cache is used.
_SUMMARY = re.compile(rb':\s*"(You MUST summarize|Update the existing checkpoint in) the conversation above')
# What a request without tools gets from OpenCode where the provider insists on having one.
_PLACEHOLDER_TOOL = re.compile(rb'"_noop"')
_SYSTEM_ROLES = (Raw(b'"system"'), Raw(b'"developer"'))


def session_of(headers: dict[bytes, bytes]) -> str | None:
    """Older 1.x sends only the affinity header. In a 2.x subagent, that one names the parent."""
    session = headers.get(b"x-opencode-session-id") or headers.get(b"x-session-affinity")
    return session.decode("latin-1") if session and session != headers.get(b"x-parent-session-id") else None


def is_agent_step(document: Document) -> bool:
    try:
        top, history = document.top, document.history
        # The summary prompt is last, or followed by a reminder of its template.
        if any(_SUMMARY.search(memoryview(message)) for message in history[-2:]):
            return False
        if any(not _PLACEHOLDER_TOOL.search(memoryview(tool)) for tool in items(find(top, "tools"))):
            return True
        system = [find(top, key) for key in ("system", "systemInstruction", "instructions")]
        system += [message for message in history[:2] if fields(message).get("role") in _SYSTEM_ROLES]
        return any(_ENVIRONMENT.search(memoryview(text)) for text in system)
    except NOT_UNDERSTOOD:
        return False
