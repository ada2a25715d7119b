"""When a silent session needs a look, and what the server's answer proves."""

from collections.abc import Mapping

from ..text import duration
from .budgets import Budget, Budgets
from .decisions import Reading, Suspect
from .findings import STALL, WAIT, Finding
from .run import Run, Tool
from .sessions import Session

# A command whose output causes no events is looked at soon after it starts, then a few times per budget.
FIRST_SAMPLE_MS = 1000
SAMPLES = 4
LONGEST_SAMPLE_MS = 60_000


class Stalls:
    def __init__(self, budgets: Budgets) -> None:
        self._budgets = budgets

    def deadline(self, session: Session, run: Run, now: float) -> float | None:
        budget = self._budgets.of(session, run, now)
        if not (run.shells and self._budgets.traits.can_be_asked):
            run.sample_at = None
        elif run.sample_at is None:
            run.sample_at = now + min(FIRST_SAMPLE_MS, _sample_period(budget) / SAMPLES)
        times = (
            None if STALL in session.incidents else budget.stall_at,
            None if WAIT in session.incidents else budget.alert_at,
            run.sample_at,
        )
        return min((time for time in times if time is not None), default=None)

    def read(self, session: Session, run: Run, reading: Reading, now: float) -> Finding | None:
        if printing := have_printed(run, reading.output_sizes):
            for tool, size in printing:
                tool.output_size = size
            run.progress(now)
            session.incidents.pop(STALL, None)
            session.incidents.pop(WAIT, None)
        if session.id in reading.retrying and now >= run.retry_until:
            run.restart_clock(now)  # the server's clock is behind ours
        budget = self._budgets.of(session, run, now)
        if run.sample_at is not None and run.sample_at <= now:
            run.sample_at = now + _sample_period(budget)
        silence = now - budget.since
        if budget.stall_at is not None and now >= budget.stall_at:
            why = f"no progress from {budget.why} for {duration(silence)}"
            return Finding(STALL, "tool" if budget.state == "tool" else "model", why, "restart", round(silence))
        if budget.alert_at is not None and now >= budget.alert_at:
            why = f"no output from {budget.why} for {duration(silence)}" if budget.state == "tool" else budget.why
            return Finding(WAIT, "waiting", why)
        return None


def suspect(session: Session, run: Run) -> Suspect:
    return Suspect(session.id, session.directory, run.shells)


def have_printed(run: Run, sizes: Mapping[str, int]) -> list[tuple[Tool, int]]:
    """The commands whose output has grown, each with its new size."""
    tools = run.tools.values()
    return [(tool, size) for tool in tools if tool.shell and (size := sizes.get(tool.shell, 0)) > tool.output_size]


def _sample_period(budget: Budget) -> float:
    span = budget.ms or (budget.alert_at - budget.since if budget.alert_at else float("inf"))
    return max(50, min(span / SAMPLES, LONGEST_SAMPLE_MS))
