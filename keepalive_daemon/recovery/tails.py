"""Which end of a transcript is broken."""

from ..core.endings import ending
from ..opencode.transcript import Entry, Tail


def broken(tail: Tail, *, keep_tools: bool) -> list[Entry]:
    """The steps at the end that came to nothing, and our own empty messages among them, oldest first."""
    found: list[Entry] = []
    seen_step = False
    for entry in reversed(tail.entries):
        if entry.kind == "wake" or (entry.step and _is_broken(entry, keep_tools)):
            found.append(entry)
            seen_step |= entry.step is not None
        elif entry.kind != "marker" and (seen_step or not entry.queued):
            break
    return found[::-1]


def spare_wakes(tail: Tail) -> list[Entry]:
    """Our empty messages since a person's latest."""
    prompts = [index for index, entry in enumerate(tail.entries) if entry.kind == "prompt"]
    return [entry for entry in tail.entries[prompts[-1] if prompts else 0 :] if entry.kind == "wake"]


def last_kept(tail: Tail, dropped: list[Entry]) -> Entry | None:
    """What the model's history will end on."""
    kept = (entry for entry in reversed(tail.entries) if entry.kind not in ("marker", "wake") and entry not in dropped)
    return next(kept, None)


def _is_broken(entry: Entry, keep_tools: bool) -> bool:
    assert entry.step
    if entry.by_person or (keep_tools and entry.step.ran_tools):
        return False
    return ending(entry.step, entry.failure) not in ("answered", "length", "unclear")
