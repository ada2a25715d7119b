"""Programs that run another program, and take its class."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from . import tables
from .options import split
from .verdict import UNKNOWN, Command, Findings, Script, long, quick, shown

_SOME_FILE = f"./{UNKNOWN}"
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)s?")
_SHORT_TIMEOUT_SECONDS = 60
_XARGS_VALUED = tables.names("""
    -a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var
""")


def wrapper(name: str, args: Sequence[str]) -> Findings:
    given = split(args, tables.WRAPPERS[name], in_order=True)
    words = given.operands
    if name in tables.LONG_WRAPPERS:
        yield long(f"{name} {tables.LONG_WRAPPERS[name]}")
    if name == "command" and given.first(("-v", "-V")):
        words = []
    elif name == "env" and (scripts := given.values("-S", "--split-string")):
        yield from evaluate("env -S", [*scripts, *words])
        return
    elif name == "timeout" and words:
        duration = _DURATION.fullmatch(words.pop(0))
        if not duration or not 0 < float(duration[1]) <= _SHORT_TIMEOUT_SECONDS:
            yield long("timeout allows it more than a minute")
    words = list(dropwhile(lambda word: word.partition("=")[0].isidentifier() and "=" in word, words))
    yield Command(words) if words else quick(name)


def shell(name: str, args: Sequence[str]) -> Findings:
    given = split(args, ("-o", "-O", "--rcfile", "--init-file"), in_order=True)
    if not given.operands:
        yield long(f"{name} runs what it reads")
    elif not given.first(("-c",)):
        yield long(f"{name} runs the script {shown(given.operands[0])}")
        yield Command(given.operands)
    else:
        if name in tables.OTHER_SHELLS or given.first(("-l", "-i", "--login")):
            yield long(f"{name} runs its start-up files")
        yield from _script(name, given.operands[0])


def evaluate(name: str, args: Sequence[str]) -> Findings:
    yield long(f"{name} builds a command from text")
    yield from _script(name, " ".join(args))


def _script(name: str, text: str) -> Findings:
    if UNKNOWN in text:
        yield long(f"{name} runs text that is not known in advance")
    yield Script(text.replace(UNKNOWN, "${_}"))


def xargs(name: str, args: Sequence[str]) -> Findings:
    given = split(args, _XARGS_VALUED, in_order=True)
    if given.first(("-p", "-o", "--interactive", "--open-tty")):
        yield long("xargs asks a person")
    words = given.operands or ["echo"]
    if marks := given.values("-I", "-J", "-i", "--replace"):
        yield Command([word.replace(marks[-1] or "{}", _SOME_FILE) for word in words])
    else:
        yield Command([*words, _SOME_FILE])


def find(name: str, args: Sequence[str]) -> Findings:
    yield quick(name, mutates="-delete" in args)
    rest = iter(args)
    previous = ""
    for word in rest:
        if word in ("-ok", "-okdir"):
            yield long(f"find {word} asks a person")
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            words = takewhile(lambda part: part not in (";", "+"), rest)
            yield Command([part.replace("{}", _SOME_FILE) for part in words])
            word = ";"
        elif word == f"-{UNKNOWN}" or (word == UNKNOWN and previous and not previous.startswith("-")):
            yield long("find has an expression that is not known in advance")
        previous = word
