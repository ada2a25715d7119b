"""Text filters that are quick unless their arguments make them wait or run something."""

import re
from collections.abc import Sequence

from .options import split
from .tables import SLEEP_IN_CODE, names
from .verdict import UNKNOWN, Findings, long, quick

_TAIL_VALUED = names("-n -c -s --lines --bytes --pid --sleep-interval")
_OLD_FOLLOW = re.compile(r"\+\d*[bcl]?f|-\d+[bcl]f")

_ADDRESS = r"(?:[\d$~+,!\0 \t]|/(?:\\.|[^\\/])*/[IM]*)*"
_SED_COMMAND = re.compile(
    rf"""(?>{_ADDRESS}) (?:
        [sy] (?P<mark>[^\\\n\0]) (?: (?>(?:\\.|(?!(?P=mark))[^\\])*) (?P=mark) ){{2}} [gpiImM\d]*
      | [aicrRwW] (?:\\\n|[^\n])*
      | \# [^\n]*
      | [:btT] [^;\n]*
      | [lqQ] [ ]? \d*
      | [{{}}=dDFgGhHnNpPxz]
    ) [\s;]*""",
    re.VERBOSE | re.DOTALL,
)
"""Any one command but `e`, and `s` with any flag but `e`."""

_AWK_VALUED = names("-F -v -f -e -i -l -E --field-separator --assign --file --source --include --load --exec")
_AWK_LOADS = names("-f -i -l -E --file --include --load --exec")
_AWK_MAY_NOT_END = re.compile(r"\b(?:system|while)\b|@(?:load|include)|;\s{0,9};|/inet")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")


def tail(name: str, args: Sequence[str]) -> Findings:
    given = split(args, _TAIL_VALUED)
    if given.first(("-f", "-F", "--follow")) or (args and _OLD_FOLLOW.fullmatch(args[0])):
        yield long("tail follows a file", sleeps=True)
    elif given.first((f"-{UNKNOWN}", f"--{UNKNOWN}")) or (UNKNOWN in given.operands and "--" not in args):
        yield long("tail has an argument that may turn out to be -f")
    else:
        yield quick(name)


def sed(name: str, args: Sequence[str]) -> Findings:
    # The suffix of -i is attached to it, or on macOS is the next word.
    args = [word for word in args if word]
    args = ["-i" if word.startswith("-i") else word for word in args]
    given = split(args, ("-e", "-f", "-l", "--expression", "--file", "--line-length"))
    mutates = given.first(("-i", "-I", "--in-place")) is not None
    script = "\n".join(given.values("-e", "--expression") or given.operands[:1])
    if given.first(("-f", "--file")):
        yield long("sed runs a script from a file", mutates=mutates)
    elif _only_edits(script.lstrip()):
        yield quick(name, mutates=mutates)
    else:
        yield long("the sed script may run another program", mutates=mutates)


def _only_edits(script: str) -> bool:
    position = 0
    while position < len(script):
        found = _SED_COMMAND.match(script, position)
        if not found:
            return False
        position = found.end()
    return True


def awk(name: str, args: Sequence[str]) -> Findings:
    given = split(args, _AWK_VALUED, in_order=True)
    program = "\n".join(given.values("-e", "--source") or given.operands[:1])
    # A pipe needs getline, or a print before it. Any other `|` is part of a pattern.
    may_pipe = program if "getline" in program else program.partition("print")[2]
    if given.first(_AWK_LOADS):
        yield long(f"{name} runs a script from a file", mutates="inplace" in given.values("-i", "--include"))
    elif UNKNOWN in program or _AWK_MAY_NOT_END.search(program) or _PIPE.search(may_pipe):
        yield long(f"the {name} script may loop or run another program", sleeps=bool(SLEEP_IN_CODE.search(program)))
    else:
        yield quick(name)
