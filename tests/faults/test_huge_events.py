"""The running daemon meets events at and past its limits."""

import pytest
from msgspec import Raw


def test_an_event_past_64_mib_is_skipped_with_one_warning_and_the_state_is_read_again(stage):
    daemon = stage.watch(server := stage.serve())
    server.busy.append("ses_unannounced")
    stage.send(server, server.shape.event("catalog.updated", filler="x" * (200 << 20)))
    daemon.awaits(trigger="stall", sessionID="ses_unannounced")
    assert daemon.output.read_text().count("more than 64 MiB") == 1
    assert daemon.peak_mib() < 150


@pytest.mark.parametrize("odd", ["large", "deep", "torn"])
def test_events_within_the_limit_never_stop_it(stage, odd):
    daemon = stage.watch(server := stage.serve())
    value = {"large": b'"%s"' % (b"x" * (63 << 20)), "deep": b"[" * (16 << 20), "torn": b'"\xff'}[odd]
    stage.send(server, server.shape.event("catalog.updated", filler=Raw(value)))
    stage.run(server, "ses_next")
    daemon.awaits(trigger="stall", sessionID="ses_next")
    log = daemon.output.read_text()
    assert "64 MiB" not in log
    assert "Traceback" not in log
    assert daemon.peak_mib() < 300
