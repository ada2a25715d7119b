"""The WHEN of `report --since`."""

import re
from datetime import datetime, time, timedelta

from ..errors import UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) ?"


def parse(text: str, now: datetime) -> int:
    """Unix milliseconds. `now` is local time, as is a date or time without an offset."""
    try:
        return max(0, int(_seconds(text.strip(), now) * 1000))
    except (ValueError, OverflowError, OSError) as error:
        examples = "a length (90m, 12h, 2d), a time (22:30), a date (2026-07-28, 2026-07-28T22:30), today or yesterday"
        raise UsageError(f"bad value for --since: {text[:40]!r}. Give {examples}.") from error


def _seconds(text: str, now: datetime) -> float:
    word = text.lower()
    if re.fullmatch(f"(?:{_PART})+(?:ago)?", word):
        return now.timestamp() - sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, word))
    if word in ("today", "yesterday"):
        return datetime.combine(now.date() - timedelta(days=word == "yesterday"), time()).timestamp()
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", word):
        moment = datetime.combine(now.date(), time.fromisoformat(word if word[2] == ":" else "0" + word))
        return (moment if moment <= now else moment - timedelta(days=1)).timestamp()
    return datetime.fromisoformat(text).timestamp()
