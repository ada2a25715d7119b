"""Real events of each generation, and ways to play events."""

import json
import resource
import subprocess
from pathlib import Path

from hypothesis import strategies as st

from keepalive_daemon.config import Config
from keepalive_daemon.replay import replay
from tests.rig.daemon import command

EXAMPLE = Path(__file__).parents[2] / "examples/stall.ndjson"
# Made with `run --record`: tools, a stall of 3 s and Esc; then a retry, a subagent, a permission and a deletion.
RECORDINGS = {generation: Path(__file__).with_name(f"v{generation}.ndjson") for generation in (1, 2)}
ENTRIES = {key: [json.loads(line) for line in file.read_bytes().splitlines()] for key, file in RECORDINGS.items()}

TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["\ud83d", "\0", "\u2028", "ses_\udc00"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.sampled_from([10**400, -1, 1e308]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def lines(entries):
    return b"".join(json.dumps(entry).encode() + b"\n" for entry in entries)


def played(folder, content, **options):
    """The beats that a recording gives, each with its time, and the warnings."""
    (file := folder / "recording.ndjson").write_bytes(content)
    beats, warnings = [], []
    replay(file, Config(**options), lambda beat, unix_ms: beats.append((unix_ms, beat)), warnings.append)
    return beats, warnings


def stalls(beats):
    return [(unix_ms, beat.session, beat.reason) for unix_ms, beat in beats if beat.trigger == "stall"]


def cap(mib, set_limit=resource.setrlimit):
    set_limit(resource.RLIMIT_DATA, (mib << 20, mib << 20))
    set_limit(resource.RLIMIT_CPU, (20, 20))


def capped(*arguments, mib=512, input=None):
    """Runs the command with a cap on its memory and its CPU time."""
    line = [*command(), *map(str, arguments)]
    return subprocess.run(line, preexec_fn=lambda: cap(mib), input=input, capture_output=True, text=True)
