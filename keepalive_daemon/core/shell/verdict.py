"""What is known about a command, and how its parts add up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...text import printable

UNKNOWN = "\0"
"""Stands, inside a word, for text that is known only when the command runs. No real command can hold it."""


@dataclass(frozen=True, slots=True)
class Verdict:
    quick: bool
    why: str
    """One line for a person. It may name programs, so it stays out of heartbeats."""
    mutates: bool = False
    """Killing it may leave files half changed."""
    sleeps: bool = False
    """It waits on purpose."""


@dataclass(frozen=True, slots=True)
class Command:
    """A program and its arguments, without their quotes, still to be judged."""

    words: Sequence[str]
    heredoc: str = ""


@dataclass(frozen=True, slots=True)
class Script:
    """Shell text, still to be parsed."""

    text: str


Finding = Verdict | Command | Script
Findings = Iterator[Finding]


def quick(name: str, *, mutates: bool = False) -> Verdict:
    return Verdict(True, name, mutates)


def long(why: str, *, mutates: bool = False, sleeps: bool = False) -> Verdict:
    return Verdict(False, why, mutates, sleeps)


def shown(word: str) -> str:
    """A word of the command, fit for a one-line reason."""
    return printable(word[:40].replace(UNKNOWN, "...")) + ("..." if len(word) > 40 else "")


def combine(parts: Sequence[Verdict]) -> Verdict:
    """Quick only if every part is. The first long part gives the reason."""
    slow = next((part for part in parts if not part.quick), None)
    names = list(dict.fromkeys(part.why for part in parts))
    if slow:
        why = slow.why
    elif names:
        why = f"runs only {', '.join(names[:8])}{' and other quick programs' if names[8:] else ''}"
    else:
        why = "runs no program"
    return Verdict(not slow, why, any(part.mutates for part in parts), any(part.sleeps for part in parts))
