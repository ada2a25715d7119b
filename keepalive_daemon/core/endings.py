"""How a run ended. The event stream and the transcript are judged by the same rule."""

from typing import Literal

from .leaf import Leaf

Finish = Literal["stop", "length", "filtered"]
# "outage" can pass by itself, "refused" cannot (a wrong key, a 400), and "garbled" is an answer that made no sense.
Failure = Literal["interrupted", "outage", "refused", "garbled"]
# "unfinished" was cut off in a way that no person's stop explains. "unclear" may be either.
Ending = Literal["answered", "interrupted", "empty", "length", "outage", "refused", "unfinished", "unclear"]
# The run stopped by itself, and another request may get it going.
STOPPED_SHORT: tuple[Ending, ...] = ("empty", "length", "outage")


class Step(Leaf):
    """One model request and the tools that it called."""

    id: str
    compaction: bool = False
    said: bool = False
    ran_tools: bool = False
    finish: Finish | None = None
    over: bool = False


def ending(step: Step | None, failure: Failure | None) -> Ending:
    if failure == "interrupted":
        return failure
    if step and step.finish == "length" and not step.ran_tools and not step.compaction:
        return "length" if step.said else "empty"
    if failure:
        return "empty" if failure == "garbled" else failure
    if step is None:
        return "unclear"
    if not step.over:
        return "unfinished"
    if step.finish is None:
        return "interrupted"  # Esc during a retry wait leaves neither an error nor a finish reason
    if step.finish == "filtered":
        return "refused"
    if step.ran_tools:
        return "unclear"
    return "answered" if step.said or step.compaction else "empty"
