"""JSON as OpenCode writes it."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def parse_json(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except ValueError:
        return json.loads(raw.decode(errors="replace"))  # msgspec refuses the lone surrogates that OpenCode can send


def parse_as(raw: bytes, shape: type[T]) -> T:
    """Builds only the fields of `shape`. A list of sessions would else leave the process larger each time it grew."""
    try:
        return msgspec.json.decode(raw, type=shape)
    except ValueError:
        return msgspec.convert(parse_json(raw), shape)
