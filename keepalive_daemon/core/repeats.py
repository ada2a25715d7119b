"""Notices a model that makes the same tool calls over and over, and tells a loop from a poll."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count

from msgspec import Struct, field

from .leaf import Leaf
from .waits import is_wait

MIN_ROUNDS = 4
MAX_PERIOD = 5
MAX_VALUES = 100_000
"""Arguments or a result made of more JSON values than this equal nothing. A string of any length is one value."""

_unique = count()


class Call(Struct, frozen=True, gc=False):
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


class _Step(Leaf):
    requests: int
    outcomes: int
    waits: bool
    at: float


class _Streak(Leaf):
    """How long the tail has been a cycle of one period, going by one key of each step."""

    period: int
    steps: int = 0
    since: float = 0

    def note(self, same: bool, since: float) -> None:
        """Whether the new step equals the one a period before it, which was added at `since`."""
        if not same:
            self.steps = 0
        elif self.steps:
            self.steps += 1
        else:
            self.steps, self.since = self.period + 1, since


def _streaks() -> tuple[_Streak, ...]:
    return tuple(map(_Streak, range(1, MAX_PERIOD + 1)))


def _longest(streaks: Sequence[_Streak], *, poll: bool) -> Repeat | None:
    """The cycle that reaches furthest back, so that a short one inside it does not restart the count."""
    cycles = (streak for streak in streaks if streak.steps >= MIN_ROUNDS * streak.period)
    best = max(cycles, key=lambda streak: streak.steps, default=None)
    return Repeat(best.steps // best.period, best.period, best.since, poll) if best else None


class Steps(Leaf):
    """The latest steps of one session, in constant memory."""

    _recent: tuple[_Step, ...] = ()  # newest first
    _requests: tuple[_Streak, ...] = field(default_factory=_streaks)
    _outcomes: tuple[_Streak, ...] = field(default_factory=_streaks)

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
        for earlier, requests, outcomes in zip(self._recent, self._requests, self._outcomes, strict=False):
            requests.note(step.requests == earlier.requests, earlier.at)
            outcomes.note(step.outcomes == earlier.outcomes, earlier.at)
        self._recent = (step, *self._recent[: MAX_PERIOD - 1])
        without_wait = next((age for age, recent in enumerate(self._recent) if recent.waits), MAX_PERIOD)
        return _longest(self._outcomes[:without_wait], poll=False) or _longest(self._requests, poll=True)
