"""The figures, and what it takes to look into a failure."""

import json
import shutil
from collections import Counter
from pathlib import Path

from .plans import describe
from .run import Run
from .stage import Stage


def report(stage: Stage, runs: list[Run], keep: Path | None) -> bool:
    """Returns whether every target is met."""
    recoverable, healthy, stopped = (
        [run for run in runs if run.kind == kind] for kind in ("recoverable", "healthy", "stopped")
    )
    lost = [(run, run.lost) for run in recoverable if run.lost]
    touched = [(run, why) for run in healthy if (why := run.disturbance())]
    disturbed = [(run, why) for run, why in touched if not run.overloaded]
    twice = [(run, f"{step} ran {count} times") for run in runs for step, count in run.steps().items() if count > 1]
    mishandled = [(run, why) for run in runs for why in run.mishandled_messages()]
    resumed = [(run, "it was resumed") for run in stopped if run.resumed()]

    for run, why in lost + touched + twice + mishandled + resumed:
        wire, crash = "Gemini" if run.plan.gemini else "OpenAI", ", server killed" * run.crashed
        print(f"{run.plan.name} ({run.kind}, {wire}{crash}): {why}: {describe(run.plan.tasks)}")
        if keep:
            _keep(stage, run, keep)

    finished = len(recoverable) - len(lost)
    share = finished / len(recoverable) if recoverable else 1
    rows = [
        ("recoverable runs finished", finished, len(recoverable), f"{share:.1%}; target 99% or more"),
        ("healthy runs disturbed", len(disturbed), len(healthy), "target 0"),
        ("  and under overload", len(touched) - len(disturbed), sum(run.overloaded for run in healthy), "not judged"),
        ("finished steps that ran twice", len(twice), sum(len(run.steps()) for run in runs), "target 0"),
        ("messages lost or doubled", len(mishandled), sum(len(run.person.messages) for run in runs), "target 0"),
        ("stopped runs resumed", len(resumed), len(stopped), "target 0"),
    ]
    for label, count, total, target in rows:
        print(f"{label:30} {count:4} of {total:<4} ({target})")
    for what, count in sorted(Counter(what for _, what in stage.diary if "killed" in what).items()):
        print(f"{what}: {count}")
    print(f"slow answers from the server: {len(stage.lags)}")
    return share >= 0.99 and not (disturbed or twice or mishandled or resumed)


def _keep(stage: Stage, run: Run, folder: Path) -> None:
    """One timeline of everything that touched the run, and its transcript."""
    folder.mkdir(parents=True, exist_ok=True)
    actors = [actor for actor in run.root.tree if actor.requests]
    sessions = {run.session, *(actor.session for actor in actors)}
    lines = [(at, what) for at, what in stage.diary if not what.startswith("run") or f"{run.plan.name}:" in what]
    lines += [(request.at, f"request from {actor.name}") for actor in actors for request in actor.requests]
    records = [(at, "event", event) for at, event in stage.opencode.events]
    if stage.daemon:
        records += [(beat["unixMs"] / 1000, "heartbeat", beat) for beat in stage.daemon.heartbeats()]
        shutil.copy(stage.daemon.output, folder)
    for at, source, record in records:
        text = json.dumps(record)
        if any(session in text for session in sessions):
            lines.append((at, f"{source} {text}"))
    timeline = (f"{at - run.began_at:8.3f} {what}\n" for at, what in sorted(lines) if at > run.began_at - 5)
    (folder / f"{run.plan.name}.log").write_text("".join(timeline))
    (folder / f"{run.plan.name}.json").write_text(json.dumps(stage.opencode.transcript(run.session), indent=1))
