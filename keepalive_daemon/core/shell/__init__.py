"""Tells shell commands that should end at once from those that may take any time. What is unknown is long."""

from .limits import MAX_BYTES, Effort, TooComplex
from .programs import judge
from .syntax import parse
from .tables import SLEEP_IN_CODE
from .verdict import UNKNOWN, Command, Finding, Script, Verdict, combine, long
from .walk import walk

__all__ = ["Verdict", "classify"]


def classify(command: str) -> Verdict:
    """Never raises, and does a bounded amount of work on any text."""
    if len(command) > MAX_BYTES or len(command.encode(errors="surrogatepass")) > MAX_BYTES:
        return _unread(command, "is larger than 1 MiB")
    if UNKNOWN in command:
        return _unread(command, "holds a NUL character")
    effort = Effort()
    parts: list[Verdict] = []
    stack: list[Finding] = [Script(command)]
    try:
        while stack:
            match stack.pop():
                case Script(text):
                    stack += reversed(list(walk(parse(text, effort), text)))
                case Command() as found:
                    stack += reversed(list(judge(found, effort)))
                case Verdict() as part:
                    parts.append(part)
    except TooComplex:
        return _unread(command, "is too complex to read")
    return combine(parts)


def _unread(command: str, why: str) -> Verdict:
    """Nothing shows that such a command is safe to kill."""
    return long(why, mutates=True, sleeps=bool(SLEEP_IN_CODE.search(command, 0, MAX_BYTES)))
