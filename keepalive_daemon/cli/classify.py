"""`classify`: says which budget a shell command would get."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, BinaryIO

import typer

from ..errors import UsageError

# Room for a command at the 1 MiB limit with every character escaped, and for other fields.
_MAX_LINE_MIB = 16
_SHAPE = 'write one {"command": "..."} on each line'


def classify(
    command: Annotated[
        str | None, typer.Argument(metavar="COMMAND", help="The whole shell command, in quotes.", show_default=False)
    ] = None,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help='Map each {"command": ...} line of stdin to {"class": ..., "why": ...}.')
    ] = False,
) -> None:
    """Say whether a shell command is quick or long, and why.

    A quick command that goes silent is a stall. A long one may take any time. Nothing is run.

    \b
    Examples:
      opencode-keepalive classify 'cd src && ls'
      echo '{"command": "make"}' | opencode-keepalive classify --jsonl
    """
    if jsonl == (command is not None):
        raise UsageError("give either one command in quotes, as in classify 'ls -l', or --jsonl")

    from ..core import shell

    for text in _commands(sys.stdin.buffer) if command is None else [command]:
        verdict = shell.classify(text)
        kind = "quick" if verdict.quick else "long"
        print(json.dumps({"class": kind, "why": verdict.why}) if jsonl else f"{kind}: {verdict.why}")


def _commands(lines: BinaryIO) -> Iterator[str]:
    limit = _MAX_LINE_MIB << 20
    for number, line in enumerate(iter(lambda: lines.readline(limit + 1), b""), 1):
        where = f"line {number} of stdin"
        if len(line) > limit:
            raise UsageError(f"{where} is longer than {_MAX_LINE_MIB} MiB; {_SHAPE}")
        try:
            text = line.decode("utf-8-sig")
            if not text.strip():
                continue
            row = json.loads(text)
        except UnicodeDecodeError:
            raise UsageError(f"{where} is not UTF-8; save the input as UTF-8") from None
        except json.JSONDecodeError as error:
            raise UsageError(f"{where} is not JSON ({error.msg}, column {error.pos + 1}); {_SHAPE}") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{where} is nested too deeply or holds too large a number; {_SHAPE}") from None
        if not isinstance(row, dict) or not isinstance(row.get("command"), str):
            raise UsageError(f'{where} has no "command" string; {_SHAPE}')
        yield row["command"]
