"""Other people's text, made safe to show."""

import re

# Control characters, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "", text)


def duration(ms: float) -> str:
    """A length of time as people say it: 4.5s, 2m05s, 3h20m."""
    if ms < 10_000:
        return f"{round(ms / 1000, 1):g}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
