"""Judges one program with its arguments."""

import re
from collections.abc import Callable, Sequence

from . import filters, runners, tables
from .git import git
from .limits import Effort
from .options import split
from .verdict import UNKNOWN, Command, Findings, Verdict, long, quick, shown

_SMALL_NUMBER = re.compile(r"\d{1,4}")


def judge(command: Command, effort: Effort) -> Findings:
    if not command.words:
        return
    path, *args = command.words
    folder, slash, name = path.rpartition("/")
    if UNKNOWN in name:
        yield long("runs a program whose name is not known in advance")
        return
    if slash and folder not in tables.SYSTEM_FOLDERS:
        # It may be anything, but its name still hints at whether it sleeps or changes files.
        yield long(f"{shown(path)} is not known to be quick")
    if name in tables.QUICK:
        yield quick(name, mutates=name in tables.MUTATES)
    elif name in tables.PRINTS_ITS_VERSION and args == ["--version"]:
        yield quick(f"{name} --version")
    elif rule := _RULES.get(name):
        effort.arguments -= sum(map(len, args)) + len(args)
        effort.check()
        yield from rule(name, args)
    else:
        yield _unknown(name, args)
    if name not in tables.QUICK and tables.SLEEP_IN_CODE.search(command.heredoc):
        yield long(f"{shown(name)} is given code that sleeps", sleeps=True)


def _unknown(name: str, args: Sequence[str]) -> Verdict:
    """Long in any case. The usual spellings of waiting and of rewriting files are recognised for any program."""
    if name in tables.SLEEPS:
        return long(f"{name} waits", sleeps=True)
    given = split([word[:40] for word in args[:40]])
    options = {option for option, _ in given.options}
    subcommands = given.operands[:4]
    # In `python -m pip install` and `uv pip install`, the package manager is not the first word.
    installs = tables.PACKAGE_MANAGERS & {name, *subcommands} and tables.CHANGES_PACKAGES.intersection(subcommands)
    mutates = name in tables.MUTATES or installs or options & tables.MUTATES_WITH.get(name, tables.REWRITES_FILES)
    sleeps = (
        options & tables.SLEEPS_WITH.get(name, tables.WAITING_OPTIONS)
        or ("logs" in subcommands and "-f" in options)
        or subcommands[:2] == ["rollout", "status"]
        or any(tables.WAITING_NAME.match(word) for word in subcommands)
        or tables.WAITING_NAME.search(name[:100])
        or tables.SLEEP_IN_CODE.search(" ".join(args))
    )
    return long(
        f"{shown(name) or 'an empty name'} is not known to be quick", mutates=bool(mutates), sleeps=bool(sleeps)
    )


def _quick_unless(name: str, args: Sequence[str]) -> Findings:
    given = split(args)
    mutates = given.first(tables.MUTATES_WITH.get(name, ())) is not None
    if option := given.first(tables.QUICK_UNLESS[name]):
        yield long(f"{name} {option} runs another program", mutates=mutates or not tables.MUTATES.isdisjoint(args))
    else:
        yield quick(name, mutates=mutates)


def _by_subcommand(name: str, args: Sequence[str]) -> Findings:
    if args and args[0] in tables.QUICK_SUBCOMMANDS[name] and not split(args).first(tables.ASKS_THE_INDEX):
        yield quick(f"{name} {args[0]}")
    else:
        yield _unknown(name, args)


def _seq(name: str, args: Sequence[str]) -> Findings:
    small = all(_SMALL_NUMBER.fullmatch(word) for word in split(args, ("-s", "-f")).operands)
    yield quick(name) if small else long("seq may count through a large range")


_RULES: dict[str, Callable[[str, Sequence[str]], Findings]] = {
    **dict.fromkeys(tables.QUICK_UNLESS, _quick_unless),
    **dict.fromkeys(tables.QUICK_SUBCOMMANDS, _by_subcommand),
    **dict.fromkeys(tables.WRAPPERS, runners.wrapper),
    **dict.fromkeys(tables.SHELLS | tables.OTHER_SHELLS, runners.shell),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), filters.awk),
    "eval": runners.evaluate,
    "find": runners.find,
    "git": git,
    "sed": filters.sed,
    "seq": _seq,
    "tail": filters.tail,
    "xargs": runners.xargs,
}
