"""Git, by subcommand. Those that run commit hooks, ask a person or use the network are long, and so is any alias."""

from collections.abc import Sequence

from . import tables
from .options import split
from .verdict import Findings, long, quick, shown

_VALUED = tables.names("-C -c --git-dir --work-tree --namespace --config-env")


def git(name: str, args: Sequence[str]) -> Findings:
    given = split(args, _VALUED, in_order=True)
    harmless = all(tables.GIT_HARMLESS_SETTING.match(setting) for setting in given.values("-c"))
    if not harmless or given.first(("-p", "--paginate", "--exec-path", "--config-env", "--help")):
        yield long("git has an option that may run another program")
    if not given.operands:
        yield quick(name)
        return
    subcommand, *rest = given.operands
    own = split(rest, ("-m", "-b", "-B", "-c", "-C") if subcommand in tables.GIT_WRITES else ())
    action = own.operands[0] if own.operands else None
    label = f"git {shown(subcommand)}"
    looks = action in tables.GIT_LOOKS.get(subcommand, ()) or (subcommand == "remote" and action is None)
    mutates = not looks and subcommand in tables.GIT_WRITES | tables.GIT_LONG_WRITES
    waiting = tables.GIT_LONG_OPTIONS
    if (subcommand, looks) != ("stash", True):  # `stash show -p` prints a patch, while `stash -p` asks about one
        waiting |= tables.GIT_LONG_OPTIONS_OF.get(subcommand, frozenset())
    if not (looks or subcommand in tables.GIT_READS or subcommand in tables.GIT_WRITES):
        yield long(f"{label} is not known to be quick", mutates=mutates)
    elif option := own.first(waiting):
        yield long(f"{label} {option} may wait for a person, a program or the network", mutates=mutates)
    elif subcommand in tables.GIT_HISTORY and (option := own.first(tables.GIT_SEARCHES)):
        yield long(f"{label} {option} searches the whole history")
    else:
        yield quick(label, mutates=mutates)
