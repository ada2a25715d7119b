"""A session tree that has spent more than maxCostUsd."""

from typing import ClassVar

from ...config import Config
from .. import events as ev
from ..findings import Finding
from ..leaf import Leaf
from ..sessions import Session


class Overspending(Leaf):
    watches: ClassVar[tuple[type[ev.Event], ...]] = (ev.Described, ev.StepEnded)

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | None:
        spent, limit = session.root.tree_cost, config.max_cost_usd
        if limit is None or round(spent, 9) <= limit:
            return None
        return Finding("cost", "cost", f"spent ${spent:.2f}, over the limit of ${limit:g}", "stop", whole_tree=True)
