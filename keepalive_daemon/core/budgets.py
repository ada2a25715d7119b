"""How long a busy session may stay silent, and why."""

from fnmatch import fnmatchcase

from ..config import Config
from .events import Traits
from .leaf import Leaf
from .run import Limit, Run, Tool
from .sessions import Session
from .shell import classify
from .status import State
from .streams import Streams
from .tries import Tries

PATIENT = 5
TIMEOUT_GRACE_MS = 10_000


class Budget(Leaf):
    state: State
    why: str
    since: float
    # The silence that is a stall.
    ms: float | None = None
    # When the run may be aborted; None if it may not.
    abort_at: float | None = None
    # When a wait with no budget calls for a person.
    alert_at: float | None = None

    @property
    def stall_at(self) -> float | None:
        return None if self.ms is None else self.since + self.ms


class Budgets:
    def __init__(self, config: Config, tries: Tries, streams: Streams) -> None:
        self.traits = Traits()
        self._config = config
        self._tries = tries
        self._streams = streams
        self._by_length = sorted(config.tool_stall_ms_by_tool, key=len, reverse=True)

    def of(self, session: Session, run: Run, now: float) -> Budget:
        stream = self._streams.get(session.id)
        since = max(run.quiet_since, run.retry_until, stream.content_at if stream else 0)
        if run.dialogs:
            alert_at = min(run.dialogs.values()) + self._config.waiting_ms
            return Budget("dialog", "waiting for a permission or an answer", since, alert_at=alert_at)
        running = run.running
        budget = self._for_tools(session, run, running, since) if running else self._for_model(session, run, since)
        if run.retry_since is not None and now < run.retry_until:
            budget.state, budget.why = "retry", "waiting for the provider's retry time"
            if (alert_at := run.retry_since + self._config.waiting_ms) < run.retry_until:
                budget.alert_at = alert_at
        if budget.abort_at is not None:
            budget.abort_at += max(0, run.unintelligible_at - since)
        return budget

    def _for_model(self, session: Session, run: Run, since: float) -> Budget:
        state, why, ms = self._model_limit(session, run)
        kills_children = not self.traits.detached_children and session.busy_children()
        # After its answer a session stays busy while OpenCode takes a snapshot or runs its hooks.
        if run.ending == "answered" and (not run.step or (run.mark == run.step.id and not run.step.compaction)):
            return Budget(state, "OpenCode, after the answer", since, ms)
        return Budget(state, why, since, ms, None if kills_children else since + ms)

    def _model_limit(self, session: Session, run: Run) -> tuple[State, str, float]:
        stream, base = self._streams.get(session.id), self._config.stall_ms
        state: State = "arguments" if run.tools else "model"
        why, ms = "a tool call's arguments" if run.tools else "the model", base
        if run.step and run.step.compaction and not run.step.over:
            state, why, ms = "compaction", "a compaction", PATIENT * base
        elif (run.tools and not stream) or (run.unread and not run.step):
            ms = PATIENT * base
        elif stream and stream.thoughts_suppressed and not run.tools:
            why, ms = "the model, whose thoughts are suppressed", PATIENT * base
        return state, why, max(ms, 2 * session.patience) * (1 << min(self._tries.of(session).doublings, 20))

    def _for_tools(self, session: Session, run: Run, running: list[Tool], since: float) -> Budget:
        working = bool(session.busy_children())
        limits = [
            Limit(None, "a subagent") if working and tool.kind == "subagent" else self._limit(tool) for tool in running
        ]
        timed = [(limit.ms, limit.why) for limit in limits if limit.ms is not None]
        if not timed:
            if working:
                return Budget("subagent", "a subagent is working", since)
            return Budget("tool", limits[0].why, since, alert_at=since + self._config.silent_tool_ms)
        ms, why = min(timed)
        longest = max(timed)[0]
        if len(running) < len(run.tools):
            longest = max(longest, self._model_limit(session, run)[2])
        spared = len(timed) < len(limits) or (working and not self.traits.detached_children)
        may_abort = not spared and all(limit.may_abort for limit in limits)
        return Budget("tool", why, since, ms, since + longest if may_abort else None)

    def _limit(self, tool: Tool) -> Limit:
        if tool.limit is None:
            tool.limit = self._shell_limit(tool) if tool.kind == "shell" else self._plain_limit(tool)
        return tool.limit

    def _plain_limit(self, tool: Tool) -> Limit:
        key = self._key(tool.name) if tool.name else None
        return Limit(self._config.tool_stall_ms_by_tool[key] if key else None, f"the tool {tool.name[:80]}".strip())

    def _shell_limit(self, tool: Tool) -> Limit:
        arguments = tool.arguments or {}
        command, timeout = arguments.get("command"), arguments.get("timeout")
        key = self._key(tool.name, "bash")
        configured = self._config.tool_stall_ms_by_tool[key] if key else None
        if not isinstance(command, str) or (key and configured is None):
            return Limit(None, "a command")
        verdict = classify(command)
        kind, ms = ("quick", self._config.bash_quick_stall_ms) if verdict.quick else ("long", configured)
        if isinstance(timeout, int | float) and not isinstance(timeout, bool):
            kind, ms = "timed", int(timeout) + TIMEOUT_GRACE_MS if 0 < timeout < 2**53 else None
        changes = " that may be changing files" if verdict.mutates else ""
        return Limit(ms, f"a {kind} command{changes}", not verdict.mutates)

    def _key(self, *names: str) -> str | None:
        """The entry of toolStallMsByTool that covers a tool: its own name, else the longest pattern."""
        exact = (name for name in names if name in self._config.tool_stall_ms_by_tool)
        patterns = (key for key in self._by_length if any(fnmatchcase(name, key) for name in names))
        return next(exact, None) or next(patterns, None)
