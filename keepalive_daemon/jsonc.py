"""JSON with comments, as our config and OpenCode's are written."""

import json
import re
from typing import Any

# Each pattern also matches what it must step over, and never fails halfway, so one pass takes linear time.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(,)(?=\s*+[\]}}])", re.DOTALL)


def parse_jsonc(text: str, **options: Any) -> Any:
    """JSON with comments and trailing commas. They become blanks, so that an error's position is the file's."""
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(lambda found: re.sub("[^\n]", " ", found[1]) if found[1] else found[0], text)
    return json.loads(text, **options) if text.strip() else {}
