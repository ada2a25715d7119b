"""A bug that is hit in the background ends neither the watch nor the work on another session."""

from contextlib import closing

import anyio
import pytest

from keepalive_daemon.config import Config
from keepalive_daemon.core import events as ev
from keepalive_daemon.core.findings import Result
from keepalive_daemon.recovery.journal import Journal
from keepalive_daemon.recovery.recoverer import Recoverer
from keepalive_daemon.watch.context import Context
from keepalive_daemon.watch.driver import Driver

pytestmark = pytest.mark.anyio


@pytest.fixture
async def driver():
    context = Context(Config(stopped_action="continue"), {}, lambda *_: None, None, lambda _: False, lambda: None)
    return Driver("http://server.invalid", context)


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
