"""1.x lists its sessions in pages, and the directory of each must be asked what it runs."""

from unittest import mock

import anyio
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.opencode.v1 import api, wire

PAGE = 4


class Listing:
    """Each session is busy in a directory of its own. `between` runs after each page."""

    def __init__(self, times, *, has_cursor=True, between=lambda: None):
        self.times = {f"ses_{number}": at for number, at in enumerate(times)}
        self.longest = 0
        self._has_cursor, self._between = has_cursor, between

    async def get(self, shape, route, directory=None, cursor=None, limit=None, start=None):
        if route == "/session/status":
            return {directory: wire.Status("busy")}
        rows = [(at, name) for name, at in self.times.items() if not (self._has_cursor and cursor) or at < cursor]
        rows = sorted(rows, reverse=True)[:limit]
        self.longest = max(self.longest, len(rows))
        self._between()
        return [wire.Session(name, directory=name, time=wire.Time(updated=at)) for at, name in rows]

    def busy(self):
        with mock.patch.object(api, "PAGE", PAGE):
            statuses, _ = anyio.run(api.V1(self, "1").active, [])
        return statuses.keys()


@given(st.lists(st.integers(1, 12), max_size=60), st.booleans())
def test_no_session_is_skipped_however_many_share_a_millisecond(times, has_cursor):
    listing = Listing(times, has_cursor=has_cursor)
    assert listing.busy() == listing.times.keys()


def test_a_long_list_is_never_held_at_once():
    listing = Listing(range(1, 100))
    assert (len(listing.busy()), listing.longest) == (99, PAGE)


def test_a_session_that_moves_to_the_top_meanwhile_is_found():
    listing = Listing(range(1, 20), between=lambda: listing.times.update(ses_0=50))
    assert "ses_0" in listing.busy()
