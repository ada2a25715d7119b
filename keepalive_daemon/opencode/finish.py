"""Finish reasons, which both generations spell alike."""

from ..core.endings import Finish

_FINISHES: dict[str, Finish] = {"length": "length", "content-filter": "filtered"}


def finish(reason: str | None) -> Finish | None:
    return _FINISHES.get(reason, "stop") if reason else None
