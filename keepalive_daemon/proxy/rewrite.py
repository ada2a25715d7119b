"""The Gemini rewrite: a pure function from a request to the one that is sent in its place."""

import re
from dataclasses import dataclass

import msgspec

from ..config import Config
from . import repeats
from .rawjson import NOT_UNDERSTOOD, Document
from .wires import Chat, Native, Wire

BOUNDARY = (
    "Continue from the evidence above. "
    "Treat the following tool result as the latest completed step for this generation."
)
_NATIVE_PATH = re.compile(r"/models/([^:]+):(?:streamGenerateContent|generateContent)$")
_VERSION = re.compile(r"gemini-(\d{1,3})(?!\d)")


@dataclass(frozen=True, slots=True)
class Rewrite:
    body: bytes
    thoughts_suppressed: bool
    # How often the tail repeats; 0 when there is no boundary.
    repeats: int = 0
    pruned: int = 0


def rewrite(path: str, document: Document, config: Config) -> Rewrite | None:
    """None for a request that needs no change, is not for Gemini, or is not understood."""
    wire: Wire
    try:
        if native := _NATIVE_PATH.search(path):
            wire, model = Native(), native[1].lower()
        elif path.endswith("/chat/completions"):
            wire, model = Chat(), msgspec.json.decode(document.top["model"], type=str).lower()
        else:
            return None
        if document.top.keys() & {Native.history, Chat.history} != {wire.history}:
            return None
        return _rewrite(wire, model, document, config) if "gemini" in model and document.history else None
    except NOT_UNDERSTOOD:
        return None


def _rewrite(wire: Wire, model: str, document: Document, config: Config) -> Rewrite | None:
    history = list(document.history)
    quiet = None if config.disable_thought_suppression else wire.without_thoughts(document.top)
    turns = ((position, wire.turn(history[position])) for position in reversed(range(len(history))))
    found = repeats.find(turns, config.call_repeat, config.batch_repeat) if _checks_signatures(model) else None
    if found is None:
        return Rewrite(document.dump(quiet), thoughts_suppressed=True) if quiet else None

    boundary, *earlier = found.steps
    pruned = 0
    for position in {"repeated": earlier, "all": range(boundary), "none": ()}[config.prune]:
        history[position], count = wire.unsigned(history[position])
        pruned += count
    history.insert(boundary, wire.user(BOUNDARY))
    body = document.dump({**(quiet or document.top), wire.history: history})
    return Rewrite(body, quiet is not None, found.repeats, pruned)


def _checks_signatures(model: str) -> bool:
    """Gemini 3 and later, which the unnumbered `-latest` aliases stand for."""
    version = _VERSION.search(model)
    return int(version[1]) >= 3 if version else "-latest" in model
