"""JSON as OpenCode writes it."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def parse_json(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except ValueError:
        return _leniently(raw)


def parse_as(raw: bytes, shape: type[T]) -> T:
    """Builds only the fields of `shape`."""
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.ValidationError:
        raise
    except ValueError:
        return msgspec.convert(_leniently(raw), shape)


def _leniently(raw: bytes) -> Any:
    """msgspec refuses the lone surrogates that OpenCode can send."""
    return json.loads(raw.decode(errors="replace"))
