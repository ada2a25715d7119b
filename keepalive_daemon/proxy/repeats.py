"""Finds the repeated tail of a history, whatever its wire."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

LONGEST_CYCLE = 5

# The calls of one model turn, in order, each as its name and canonical arguments.
Calls = tuple[tuple[str, bytes], ...]
# A turn without calls. "result" and "note" are written by OpenCode; "media" is a user turn without any text.
Turn = Calls | Literal["person", "answer", "result", "media", "note"]


class Repetition(NamedTuple):
    repeats: int
    # The positions of the repeated steps in the history, latest first.
    steps: list[int]


def find(latest_first: Iterable[tuple[int, Turn]], call_repeat: int, batch_repeat: int) -> Repetition | None:
    """Reads the history only as far back as it repeats."""
    earlier = _steps(latest_first)
    steps = list(islice(earlier, LONGEST_CYCLE))
    for period in range(1, len(steps) + 1):
        cycle = [calls for _, calls in steps[:period]]
        if period > 1 and len(set(cycle)) == 1:
            continue
        length = period
        while True:
            if length == len(steps):
                steps.extend(islice(earlier, 1))
            if length == len(steps) or steps[length][1] != cycle[length % period]:
                break
            length += 1
        needed = batch_repeat if period == 1 and len(cycle[0]) > 1 else call_repeat
        if length // period >= needed:
            return Repetition(length // period, [position for position, _ in steps[:length]])
    return None


def _steps(latest_first: Iterable[tuple[int, Turn]]) -> Iterator[tuple[int, Calls]]:
    """The answered calls since a person last spoke."""
    following: Turn | None = None
    for position, turn in latest_first:
        if isinstance(turn, tuple):
            if following != "result":
                return
            yield position, turn
        # An answer that OpenCode asked the model to go on with did not end the run.
        elif turn == "person" or (turn == "answer" and following != "note"):
            return
        following = turn
