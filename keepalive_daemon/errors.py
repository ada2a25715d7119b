"""Errors that a person can fix. The command line prints them as one line, without a traceback."""

from typing import TypeVar

E = TypeVar("E", bound=Exception)


class UserError(Exception):
    """The message names the cause and the fix."""

    exit_code = 1


class UsageError(UserError):
    """A bad flag, option or input file."""

    exit_code = 2


def first(errors: ExceptionGroup[E]) -> E:
    """Task groups wrap what they raise, once for each level."""
    error = errors.exceptions[0]
    return first(error) if isinstance(error, ExceptionGroup) else error
