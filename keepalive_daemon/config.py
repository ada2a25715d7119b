"""Every option, once: type, default and help. The JSON Schema and the reference page come from here."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import fields

_YEAR_MS = 365 * 24 * 3600 * 1000
Millis = Annotated[int, Meta(gt=0, le=_YEAR_MS)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Repeats = Annotated[int, Meta(ge=2)]

TOOL_BUDGETS: dict[str, int | None] = dict.fromkeys(("glob", "grep", "read", "list"), 60_000)
UPSTREAMS = {
    "google": "https://generativelanguage.googleapis.com",
    "openrouter": "https://openrouter.ai",
    "openai": "https://api.openai.com",
    "anthropic": "https://api.anthropic.com",
}
RESUME_MESSAGE = (
    "The {{subagent_type}} subagent {{sessionID}} stalled and was stopped. Its work so far is kept. "
    "Resume it now instead of starting a new one."
)
# What --recover sets each action to, unless the file sets it.
RECOVER = {
    "childStallAction": "abort-resume-parent",
    "rootStallAction": "abort-continue",
    "loopAction": "steer-then-stop",
    "stoppedAction": "continue",
}
GEMINI_OPTIONS = ("callRepeat", "batchRepeat", "prune", "dryRun", "disableThoughtSuppression")


def _help(text: str) -> Meta:
    return Meta(description=text)


class _Options(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class Server(_Options, frozen=True):
    url: Annotated[str, _help("The server's http or https address")]
    password_file: Annotated[str | None, _help("A file that holds this server's password")] = None


class Proxy(_Options, frozen=True):
    port: Annotated[Port | None, _help("Loopback port of the model proxy; off when unset")] = None
    upstreams: Annotated[
        dict[str, str], _help("`http://127.0.0.1:PORT/NAME/rest` goes to this URL + `/rest`. Merged over the default")
    ] = field(default_factory=UPSTREAMS.copy)


class Config(_Options, frozen=True):
    """Options of opencode-keepalive."""

    interval_ms: Annotated[Millis, _help("Least time between ordinary heartbeats, and the period of pulses")] = 10_000
    include_details: Annotated[bool, _help("Server, event types, tool names and stall details in heartbeats")] = True
    include_session_id: Annotated[bool, _help("Session and parent ids in heartbeats")] = field(
        default=True, name="includeSessionID"
    )
    output: Annotated[
        Literal["file", "stdout", "stderr", "none"], _help("Where heartbeats go. Supervision goes on with `none`")
    ] = "file"
    log_file: Annotated[
        str | None, _help("The heartbeat file; `$XDG_STATE_HOME/opencode-keepalive/heartbeat.ndjson` when unset")
    ] = None

    stall_ms: Annotated[Millis, _help("Budget of a busy session with no tool running")] = 120_000
    tool_stall_ms_by_tool: Annotated[
        dict[str, Millis | None],
        _help(
            "Budgets by tool name or pattern (`github_*`), merged over the default. `null` takes a budget away. "
            "`bash` also means `shell`: a number covers long commands, and `null` turns off the quick budget too"
        ),
    ] = field(default_factory=TOOL_BUDGETS.copy)
    bash_quick_stall_ms: Annotated[Millis, _help("Budget of a quick shell command")] = 60_000
    waiting_ms: Annotated[Millis, _help("A longer permission, question or provider wait raises an alert")] = 300_000
    silent_tool_ms: Annotated[
        Millis, _help("A tool without a budget that is silent this long raises an alert, as does a poll; neither ends")
    ] = 1_800_000

    child_stall_action: Annotated[
        Literal["report", "abort-resume-parent"], _help("What to do when a subagent stalls")
    ] = "report"
    root_stall_action: Annotated[
        Literal["report", "abort-continue"], _help("What to do when a root session's model or tool hangs")
    ] = "report"
    loop_action: Annotated[Literal["report", "steer-then-stop"], _help("What to do about loops and storms")] = "report"
    stopped_action: Annotated[
        Literal["report", "continue"], _help("What to do when a run stops by itself, or its server dies")
    ] = "report"
    max_stall_recoveries: Annotated[
        int, Meta(ge=0), _help("Tries per subagent, and tries in a row for a root session")
    ] = 3
    abort_wait_ms: Annotated[Millis, _help("Longest wait for an aborted session to become idle")] = 30_000
    resume_message_template: Annotated[
        str,
        _help(
            "The note to a stalled subagent's parent, with `{{sessionID}}`, `{{parentID}}` and `{{subagent_type}}`. "
            "The default also names the call that resumes the subagent"
        ),
    ] = RESUME_MESSAGE
    retry_delay_ms: Annotated[
        Millis, _help("Wait before continuing after a provider outage. It doubles up to 10 minutes, for 8 hours")
    ] = 30_000
    max_cost_usd: Annotated[
        Annotated[float, Meta(gt=0)] | None, _help("A session tree that spends more is stopped")
    ] = None

    servers: Annotated[list[Server], _help("The servers to watch, each `{url, passwordFile?}`; found when empty")] = []
    proxy: Proxy = Proxy()

    call_repeat: Annotated[Repeats, _help("Gemini: repeats of one call, or rounds of a cycle, that get a boundary")] = 3
    batch_repeat: Annotated[Repeats, _help("Gemini: repeats of one ordered batch of calls that get a boundary")] = 2
    prune: Annotated[
        Literal["repeated", "none", "all"], _help("Gemini: which thought signatures before the boundary go")
    ] = "repeated"
    dry_run: Annotated[bool, _help("Gemini: detect and log, but send the request as it came")] = False
    disable_thought_suppression: Annotated[bool, _help("Gemini: leave `includeThoughts` alone")] = False

    notify: Annotated[list[str] | str, _help("Apprise URLs, told once of each incident that needs a person")] = []
    ping_url: Annotated[str | None, _help("A dead man's switch, requested only while supervision is healthy")] = None
    metrics_port: Annotated[Port | None, _help("Loopback port for Prometheus metrics")] = None

    def differs(self, option: str) -> bool:
        """Whether an option, named as in the file, has another value than its default."""
        return any(each.encode_name == option and getattr(self, each.name) != each.default for each in fields(self))

    @property
    def acts(self) -> bool:
        """Whether any option lets the daemon do more than watch."""
        actions = {self.child_stall_action, self.root_stall_action, self.loop_action, self.stopped_action}
        return actions != {"report"} or self.max_cost_usd is not None
