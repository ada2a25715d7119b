"""Bounds on the work done for one command, which is classified inside the daemon's event loop."""

from dataclasses import dataclass

MAX_BYTES = 1 << 20


class TooComplex(Exception):
    pass


@dataclass(slots=True)
class Effort:
    """What is left to spend, shared by a command and all the scripts inside it. Work is counted, never timed."""

    steps: int = 20_000
    """Parser steps; a simple command takes about ten. Some syntax errors cost the square of this."""
    reads: int = 4 * MAX_BYTES
    """Bytes handed to the parser, which reads some text many times over."""
    arguments: int = 100_000
    """Characters in the arguments of programs whose class depends on them."""

    @property
    def spent(self) -> bool:
        return min(self.steps, self.reads, self.arguments) < 0

    def check(self) -> None:
        if self.spent:
            raise TooComplex
