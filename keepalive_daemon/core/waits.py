"""Tells a tool call that waits on purpose. Repeating such a call is a poll, not a loop."""

import re
from itertools import islice

from .shell import classify

_WAITING = frozenset({"wait", "await", "sleep", "poll", "watch"})
# Tools that look in on a background job, such as BashOutput, background_output, pty_read and command_status.
_JOBS = frozenset({"background", "bash", "command", "job", "process", "pty", "shell", "task", "terminal"})
_LOOKS = frozenset({"output", "read", "status"})
# Arguments such as wait_seconds, pollInterval and yield_time_ms. A `timeout` only bounds work, so it is not one.
_PAUSES = _WAITING | {"yield", "delay"}
_SWITCHES = ("block", "blocking")
_VERBS = ("action", "operation")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _words(name: object) -> set[str]:
    return {word.lower() for word in _WORD.findall(name[:200])} if isinstance(name, str) else set()


def is_wait(tool: str, arguments: object) -> bool:
    named = arguments if isinstance(arguments, dict) else {}
    words = _words(tool)
    if words & _WAITING or (words & _JOBS and words & _LOOKS):
        return True
    command = named.get("command", named.get("cmd"))
    if isinstance(command, str):
        return classify(command).sleeps
    return (
        any(named.get(key) is True for key in _SWITCHES)
        or any(_words(named.get(key)) & _WAITING for key in _VERBS)
        or any(
            isinstance(value, int | float) and value > 0 and _words(key) & _PAUSES
            for key, value in islice(named.items(), 100)
        )
    )
