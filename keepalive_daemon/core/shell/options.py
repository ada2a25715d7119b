"""Splits a program's arguments as getopt would, knowing only which options take a value."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Arguments:
    options: list[tuple[str, str]]
    operands: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for option, value in self.options if _is(option, names)]

    def first(self, names: Collection[str]) -> str | None:
        """The first of these options that is given."""
        return next((option for option, _ in self.options if _is(option, names)), None)


def _is(option: str, names: Collection[str]) -> bool:
    """A long option may be cut short: `--fol` is `--follow`."""
    return option in names or (len(option) > 2 and any(name.startswith(option) for name in names))


def split(words: Sequence[str], valued: Collection[str] = (), *, in_order: bool = False) -> Arguments:
    """With `in_order`, options end at the first operand, as they do for a program that runs another."""
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, next(rest, "") if name in valued and not equals else value))
        elif word.startswith("-") and word != "-":
            for end, letter in enumerate(word[1:], 2):
                if f"-{letter}" in valued:
                    options.append((f"-{letter}", word[end:] or next(rest, "")))
                    break
                options.append((f"-{letter}", ""))
        else:
            operands += [word, *rest] if in_order else [word]
    return Arguments(options, operands)
