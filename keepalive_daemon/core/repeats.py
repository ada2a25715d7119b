"""Notices a model that makes the same tool calls over and over, and tells a loop from a poll."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count
from typing import NamedTuple

from .waits import is_wait

MIN_ROUNDS = 4
MAX_PERIOD = 5
MAX_VALUES = 100_000
"""Arguments or a result made of more JSON values than this equal nothing. A string of any length is one value."""

_unique = count()


@dataclass(frozen=True, slots=True)
class Call:
    """A finished tool call. Its digests mean something only inside this process."""

    request: bytes
    result: bytes
    waits: bool


@dataclass(frozen=True, slots=True)
class Repeat:
    rounds: int
    """Whole rounds so far."""
    period: int
    """Steps in a round."""
    since: float
    """When the first step of the first round was added."""
    poll: bool
    """The results change, or a call waits."""


def make_call(tool: str, arguments: object, result: object) -> Call:
    if isinstance(arguments, dict) and "command" in arguments:
        # Models word this label afresh for the very same command.
        arguments = {key: value for key, value in arguments.items() if key != "description"}
    return Call(_digest([tool, arguments]), _digest(result), is_wait(tool, arguments))


def _digest(value: object) -> bytes:
    digest = blake2b(digest_size=16)
    stack = [value]
    room = MAX_VALUES
    while stack:
        item = stack.pop()
        if isinstance(item, str | bytes):
            # hash() reads a string in place: no copy of a huge output, and no encoding to trip on a lone surrogate.
            token = f"s{len(item)}:{hash(item)}"
        elif isinstance(item, dict | list | tuple):
            room -= len(item)
            if room < 0:
                return b"%d" % next(_unique)
            if isinstance(item, dict):
                token = f"d{len(item)}"
                for key in sorted(item, key=str):
                    stack += key, item[key]
            else:
                token = f"l{len(item)}"
                stack += item
        else:
            token = hex(item) if type(item) is int else ascii(item)
        digest.update(f"{token};".encode())
    return digest.digest()


class _Step(NamedTuple):
    requests: int
    outcomes: int
    waits: bool
    at: float


class _Streaks:
    """For each period, how long the tail has been a cycle, going by one key of each step."""

    __slots__ = ("_since", "_steps")

    def __init__(self) -> None:
        self._steps = [0] * MAX_PERIOD
        self._since = [0.0] * MAX_PERIOD

    def note(self, period: int, same: bool, since: float) -> None:
        """Whether the new step equals the one a period before it, which was added at `since`."""
        index = period - 1
        if not same:
            self._steps[index] = 0
        elif self._steps[index]:
            self._steps[index] += 1
        else:
            self._steps[index], self._since[index] = period + 1, since

    def longest(self, max_period: int, *, poll: bool) -> Repeat | None:
        """The cycle that reaches furthest back, so that a short one inside it does not restart the count."""
        best, most = None, 0
        for period, steps in enumerate(self._steps[:max_period], 1):
            if steps >= MIN_ROUNDS * period and steps > most:
                best, most = Repeat(steps // period, period, self._since[period - 1], poll), steps
        return best


class Steps:
    """The latest steps of one session, in constant memory."""

    __slots__ = ("_outcomes", "_recent", "_requests")

    def __init__(self) -> None:
        self._recent: list[_Step] = []  # newest first
        self._requests = _Streaks()
        self._outcomes = _Streaks()

    def add(self, calls: Sequence[Call], now: float) -> Repeat | None:
        """Takes the calls of one finished step, in any order. Returns the cycle that the steps now end in, if any."""
        if not calls:
            return None
        step = _Step(
            requests=hash(tuple(sorted(call.request for call in calls))),
            outcomes=hash(tuple(sorted((call.request, call.result) for call in calls))),
            waits=any(call.waits for call in calls),
            at=now,
        )
        for period, earlier in enumerate(self._recent, 1):
            self._requests.note(period, step.requests == earlier.requests, earlier.at)
            self._outcomes.note(period, step.outcomes == earlier.outcomes, earlier.at)
        self._recent = [step, *self._recent[: MAX_PERIOD - 1]]
        without_wait = next((age for age, recent in enumerate(self._recent) if recent.waits), MAX_PERIOD)
        return self._outcomes.longest(without_wait, poll=False) or self._requests.longest(MAX_PERIOD, poll=True)
