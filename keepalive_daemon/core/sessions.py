"""Session trees. Busy sessions are always held; of the others, only the latest few."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator

from msgspec import field

from .endings import Ending
from .events import Described
from .findings import Incident, Plan
from .leaf import Leaf
from .run import Run

RESTING = 256
MAX_DEPTH = 64
SPENDERS = 4096


class Session(Leaf, eq=False):
    id: str
    parent: Session | None = None
    children: dict[str, Session] = field(default_factory=dict)
    agent: str | None = None
    title: str = ""
    directory: str | None = None
    run: Run | None = None
    # How its latest run ended, if that is known. Once set, only an explicit start makes the session busy.
    ending: Ending | None = None
    # The longest silence after which its model did answer.
    patience: float = 0
    # The sum of the steps that we saw, for a server that reports its total late.
    counted_cost: float = 0
    # On a root: what each session of the tree has spent, and the sum.
    costs: dict[str, float] = field(default_factory=dict)
    tree_cost: float = 0
    # The server has been asked for those, and events have kept them current since.
    costs_read: bool = False
    incidents: dict[str, Incident] = field(default_factory=dict)
    # The plan that is being carried out.
    plan: Plan | None = None
    # Tries whose outcome depends on what this session does next: its own, and those of its aborted subagents.
    awaited: tuple[Plan, ...] = ()
    due: float | None = None

    @property
    def parent_id(self) -> str | None:
        return self.parent.id if self.parent else None

    @property
    def root(self) -> Session:
        return self.parent.root if self.parent else self

    def lineage(self) -> Iterator[Session]:
        session: Session | None = self
        while session:
            yield session
            session = session.parent

    def tree(self) -> Iterator[Session]:
        yield self
        for child in self.children.values():
            yield from child.tree()

    def stop_awaiting(self, plan: Plan) -> None:
        self.awaited = tuple(each for each in self.awaited if each is not plan)

    def busy_children(self) -> list[Session]:
        return [child for child in self.children.values() if child.run]


class Sessions:
    def __init__(self, every_spender: bool) -> None:
        """A spender that is forgotten is counted again when it is next described, which a limit on cost cannot bear."""
        self._every_spender = every_spender
        self.by_id: dict[str, Session] = {}
        self.busy: dict[str, Session] = {}
        # Sessions whose deadline may have moved earlier. The agenda empties it.
        self.changed: dict[str, Session] = {}
        self._resting: OrderedDict[str, Session] = OrderedDict()

    def __del__(self) -> None:
        """A parent and its children hold each other, and the garbage collector does not see them."""
        for session in self.by_id.values():
            session.children.clear()

    def get(self, session_id: str) -> Session:
        """A session that we have not met is taken for a root."""
        if (session := self.by_id.get(session_id)) is None:
            session = self.by_id[session_id] = self._resting[session_id] = Session(session_id)
        return session

    def describe(self, session: Session, facts: Described) -> None:
        session.agent = facts.agent or session.agent
        session.title = (facts.title or session.title)[:200]
        session.directory = facts.directory or session.directory
        if facts.parent and not session.parent:
            self._link(session, self.get(facts.parent))
        if facts.cost:
            self.has_spent(session, facts.cost)

    def has_spent(self, session: Session, usd: float, spender: str | None = None) -> None:
        root, spender = session.root, spender or session.id
        if (more := usd - root.costs.get(spender, 0)) > 0:
            root.costs[spender] = usd
            root.tree_cost += more
            if len(root.costs) > SPENDERS and not self._every_spender:  # the sum keeps what the oldest one spent
                del root.costs[next(each for each in root.costs if each != root.id)]

    def touch(self, *sessions: Session) -> None:
        for session in sessions:
            self.changed[session.id] = session

    def file(self, session: Session, needed: bool) -> None:
        """Notes whether a session may be forgotten."""
        self._resting.pop(session.id, None)
        if session.run:
            self.busy[session.id] = session
            return
        self.busy.pop(session.id, None)
        if not needed:
            self._resting[session.id] = session

    def trim(self) -> None:
        """Forgets the oldest that may be. Every changed session must have been filed."""
        while len(self._resting) > RESTING:
            _, oldest = self._resting.popitem(last=False)
            if not oldest.children:
                self._forget(oldest)

    def _link(self, child: Session, parent: Session) -> None:
        ancestors = list(parent.lineage())
        if child in ancestors or len(ancestors) + _height(child) > MAX_DEPTH:
            return
        child.parent, parent.children[child.id] = parent, child
        for spender, usd in child.costs.items():
            self.has_spent(child, usd, spender)
        child.costs, child.tree_cost = {}, 0

    def _forget(self, session: Session) -> None:
        del self.by_id[session.id]
        session.due = None
        if parent := session.parent:
            del parent.children[session.id]
            if not (parent.children or parent.run or parent.plan or parent.awaited or parent.due):
                self._resting.setdefault(parent.id, parent)


def _height(session: Session) -> int:
    return 1 + max(map(_height, session.children.values()), default=0)
