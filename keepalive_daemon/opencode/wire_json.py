"""JSON as OpenCode writes it."""

import json
from typing import Any

import msgspec


def parse_json(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except ValueError:
        return json.loads(raw.decode(errors="replace"))  # msgspec refuses the lone surrogates that OpenCode can send
