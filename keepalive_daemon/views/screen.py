"""What the terminal can show. Rows are plain strings, since laying out a rich table takes a millisecond a row."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from ..text import printable

Style = Literal["bold", "dim", "red", "green", "yellow"]
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_ASCII = str.maketrans("█░─└", "#.-`")
_REFRESH_S = 1


class Screen(NamedTuple):
    width: int = 80
    colour: bool = False
    unicode: bool = False

    @classmethod
    def of_stdout(cls) -> "Screen":
        if not _is_terminal():
            return cls()
        width = max(shutil.get_terminal_size().columns, 40)
        return cls(width, not os.environ.get("NO_COLOR"), sys.stdout.encoding.lower() == "utf-8")

    def paint(self, text: str, style: Style | None) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and style and text else text

    def glyphs(self, drawing: str) -> str:
        return drawing if self.unicode else drawing.translate(_ASCII)

    def fit(self, text: str, taken: int = 0) -> str:
        """Anyone's text, made safe, and cut to what is left of a row."""
        room = self.width - taken
        text = printable(text[: 8 * self.width])
        if cell_len(text) <= room:
            return text
        return set_cell_size(text, room - 3) + "..." if room > 3 else ""

    def wrap(self, text: str, indent: int, style: Style | None = None) -> list[str]:
        """Anyone's text, made safe, on as many indented rows as it needs."""
        room = self.width - indent
        rows = [""]
        for word in printable(text[:1000]).split():
            if cell_len(longer := f"{rows[-1]} {word}".lstrip()) <= room:
                rows[-1] = longer
            else:
                rows += chop_cells(word, room)
        return [" " * indent + self.paint(row, style) for row in rows if row]


def show(rows: Iterable[str]) -> None:
    print("\n".join(rows))


def watch(draw: Callable[[], Iterable[str]], *, in_place: bool) -> None:
    """Draws each second until interrupted: over the last frame on a terminal, else below it."""
    if not (in_place and _is_terminal()):
        while True:
            show(draw())
            time.sleep(_REFRESH_S)

    from rich.live import Live
    from rich.text import Text

    with Live(screen=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            height = live.console.height
            rows = list(islice(draw(), height + 1))
            if len(rows) > height:
                rows[height - 1 :] = ["There is more. Leave out --watch to see it all."]
            live.update(Text.from_ansi("\n".join(rows), no_wrap=True), refresh=True)
            time.sleep(_REFRESH_S)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
