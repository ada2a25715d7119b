"""Around the core: what is read before a tick, and what a bug in the background leaves running."""

from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from keepalive_daemon.config import Config
from keepalive_daemon.core import events as ev
from keepalive_daemon.core.decisions import Probe, Reading
from keepalive_daemon.core.findings import Result
from keepalive_daemon.recovery.journal import Journal
from keepalive_daemon.recovery.recoverer import Recoverer
from keepalive_daemon.watch.context import Context
from keepalive_daemon.watch.driver import Driver
from keepalive_daemon.watch.questions import Questions

pytestmark = pytest.mark.anyio


@pytest.fixture
async def driver():
    context = Context(Config(stopped_action="continue"), {}, lambda *_: None, None, lambda _: False, lambda: None)
    return Driver("http://server.invalid", context)


@pytest.mark.parametrize(
    ("unread", "caught_up", "stalls", "probes"),
    [([], True, 1, 0), ([ev.Progress("root")], True, 0, 0), ([], False, 0, 1)],
)
async def test_a_confirmed_silence_is_judged_after_the_events(driver, monkeypatch, unread, caught_up, stalls, probes):
    core, due, asked = driver.core, Config().stall_ms, []

    async def skim():
        core.heard("", "root", unread, due)
        return caught_up

    monkeypatch.setattr(Questions, "probe", asked.append)
    driver.now, driver.live = lambda: due, (None, SimpleNamespace(skim=skim))
    core.start(ev.Traits())
    core.heard("", "root", [ev.Described("root", directory="/project"), ev.Busy("root")], 0)
    core.tick(due - 1000)  # or the core takes itself to have been asleep
    core.probed(Probe([]), Reading({"root"}), due - 1000, due - 1000)
    with anyio.CancelScope() as ticking:
        await driver.keep_time(ticking.cancel)
    assert (len(core.sessions.get("root").incidents), len(asked)) == (stalls, probes)


async def test_a_job_that_raises_is_logged(driver, caplog):
    done = []

    async def job(number):
        done.append(1 / number)

    async with anyio.create_task_group() as driver.tasks:
        for number in (0, 1):
            driver.spawn(job, number)
    assert (done, caplog.text.count("internal error")) == ([1], 1)


async def test_a_recovery_that_raises_is_counted_as_missed_and_the_next_goes_on(driver, monkeypatch):
    async def carry_out(self, plan):
        return 1 / 0 if plan.session == "broken" else Result("unneeded")

    monkeypatch.setattr(Recoverer, "carry_out", carry_out)
    core = driver.core
    with closing(Journal.claim("server")) as journal:
        async with anyio.create_task_group() as driver.tasks:
            driver.take_charge(journal)
            core.policy.acting = True
            core.connected(ev.Traits(), [], driver.now())
            for name in ("broken", "fine"):
                empty = [ev.Described(name, directory="/project"), ev.Busy(name), ev.StepStarted(name, "msg")]
                core.heard("", name, [*empty, ev.StepEnded(name, "msg", "stop"), ev.Idle(name)], driver.now())
            assert all(session.plan for session in core.sessions.by_id.values())
            driver.dispatch()
    broken, fine = map(core.sessions.get, ("broken", "fine"))
    assert (broken.plan, [incident.misses for incident in broken.incidents.values()]) == (None, [1])
    assert (fine.plan, fine.incidents) == (None, {})
