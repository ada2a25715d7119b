"""What the daemon costs while a real server is connected and nothing runs."""

import time
from contextlib import ExitStack

from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel
from tests.rig.opencode import OpenCode, until

from .measure import check, cpu_shares
from .reader import reader

SETTLE_S, SECONDS = 15, 60


def main() -> None:
    print(f"Idle for {SECONDS} s. Target: under 0.1% of a core. Baseline: httpx-sse and json.loads on the same server.")
    with ExitStack() as opened:
        model = opened.enter_context(ScriptedModel())
        rows = []
        for generation in (1, 2):
            opencode = opened.enter_context(OpenCode(generation, model.url))
            baseline = opened.enter_context(reader(opencode))
            for how in ("--url", "discovery"):
                # Only one daemon may act on a server, so each has its own state. Discovery keeps to this home.
                daemon = Daemon(opencode, {}, "--recover")
                daemon.env["XDG_STATE_HOME"] = str(state := opencode.home / how)
                daemon.log = state / "opencode-keepalive/heartbeat.ndjson"
                if how == "discovery":
                    daemon.arguments = ["run", "--recover"]
                opened.enter_context(daemon)
                until(lambda daemon=daemon, url=opencode.url: daemon.heartbeats(trigger="idle", server=url), 20)
                rows.append((f"{generation}.x, {how}", daemon, baseline))
        time.sleep(SETTLE_S)
        pids = [pid for _, daemon, baseline in rows for pid in (daemon.process.pid, baseline)]
        shares = dict(zip(pids, cpu_shares(pids, SECONDS), strict=True))
        for what, daemon, baseline in rows:
            share, mib = shares[daemon.process.pid], daemon.peak_mib()
            check(f"{what}: {share:.3%}, baseline {shares[baseline]:.3%}; {mib:.0f} MiB", share < 0.001 and mib <= 60)


if __name__ == "__main__":
    main()
