"""OpenCode's command line, read just far enough to tell what a command does."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..errors import UserError

Generation = Literal[1, 2]

# Both generations' subcommands. Any other first word is the TUI's project directory.
_SUBCOMMANDS = re.compile(
    "acp|agent|api|attach|auth|completion|console|db|debug|export|generate|github|import|mcp|mini|models|pair|plug"
    "|plugin|pr|providers|reload|run|serve|service|session|stats|uninstall|update|upgrade|web"
)
_TAKES_A_VALUE = re.compile(
    "-[fmpsu]|--(agent|attach|command|completions|cors|dir|file|format|hostname|log-level|mdns-domain|model|password"
    "|port|prompt|replay-limit|server|session|title|username|variant)"
)


@dataclass(frozen=True, slots=True)
class Word:
    """A flag with its value, or (with no flag) a positional argument. `raw` is how it was written."""

    flag: str | None
    value: str | None
    raw: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class CommandLine:
    subcommand: str | None
    words: tuple[Word, ...]

    def has(self, *flags: str) -> bool:
        return any(word.flag in flags for word in self.words)

    def value(self, *flags: str | None) -> str | None:
        return next((word.value for word in reversed(self.words) if word.flag in flags), None)

    def without(self, *flags: str | None) -> list[str]:
        """The arguments as written, less the subcommand and these flags."""
        return [raw for word in self.words if word.flag not in flags for raw in word.raw]


def parse(arguments: Sequence[str]) -> CommandLine:
    """`arguments` leaves out the program. All that follows `--` is one word."""
    words: list[Word] = []
    rest = iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if argument == "--":
            words.append(Word("--", None, (argument, *rest)))
        elif not argument.startswith("-"):
            words.append(Word(None, argument, (argument,)))
        elif equals:
            words.append(Word(flag, value, (argument,)))
        elif words and _wants_a_value(words[-1]) and " " in argument:
            words.append(Word(None, argument, (argument,)))
        else:
            words.append(Word(flag, None, (argument,)))
        if len(words) > 1 and words[-1].flag is None and _wants_a_value(words[-2]):
            words[-2:] = [Word(words[-2].flag, argument, (*words[-2].raw, argument))]
    first = next((word for word in words if word.flag is None), None)
    if first is None or not _SUBCOMMANDS.fullmatch(first.raw[0]):
        return CommandLine(None, tuple(words))
    words.remove(first)
    return CommandLine(first.value, tuple(words))


def _wants_a_value(word: Word) -> bool:
    return word.value is None and bool(_TAKES_A_VALUE.fullmatch(word.flag or ""))


def generation_of(command: Sequence[str]) -> Generation:
    program = shlex.join(command)
    try:
        done = subprocess.run([*command, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except OSError as error:
        raise UserError(f"Cannot run {program}: {error.strerror}. Install OpenCode, or give its full path.") from error
    except subprocess.TimeoutExpired as error:
        raise UserError(f"`{program} --version` did not answer within a minute. Is it OpenCode?") from error
    # 1.x prints a bare number and 2.x puts its name first. Preview builds of both are numbered 0.0.0.
    found = re.search(rb"^(opencode\S* v)?\d+\.\d+\.\d+", done.stdout, re.MULTILINE)
    if found is None:
        raise UserError(f"`{program} --version` printed no OpenCode version. Name the opencode program itself.")
    return 2 if found[1] else 1
