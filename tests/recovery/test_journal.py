import json
import os
import resource
import shutil
import signal
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from keepalive_daemon import paths
from keepalive_daemon.errors import UserError
from keepalive_daemon.recovery.journal import SLACK_LINES, Journal, name_of


def reopened(journal):
    journal.close()
    journal = Journal.claim("server")
    journal.close()
    return journal.records


def file_in(home):
    (file,) = home.rglob("journal/*.ndjson")
    return file


def test_version_1_opens_whole(home):
    Journal.claim("server").close()
    file_in(home).write_text('{"version":1}\n["pause/*",true]\n["tries/ses_1",{"row":2}]\n["pause/*",null]\n')
    assert reopened(Journal.claim("server")) == {"tries/ses_1": {"row": 2}}
    assert file_in(home).stat().st_mode & 0o777 == 0o600


def test_a_newer_version_is_refused_and_left_as_it_is(home):
    Journal.claim("server").close()
    file_in(home).write_text('{"version":2}\n')
    with pytest.raises(UserError, match="newer release"):
        Journal.claim("server")
    assert file_in(home).read_text() == '{"version":2}\n'


def test_one_holder_per_server_however_it_is_spelled():
    first = Journal.claim(name_of("http://localhost:4096"))
    assert Journal.claim(name_of("http://127.0.0.1:4096")) is None
    first.close()
    Journal.claim(name_of("http://[::1]:4096")).close()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.text(st.characters()))), st.binary(max_size=30))
def test_what_was_set_comes_back_beside_any_damage(home, changes, junk):
    journal = Journal.claim("server")
    expected = dict(journal.records)
    for key, value in changes:
        journal.set(key, value)
        journal.flush()
        expected[key] = value
    with file_in(home).open("ab") as file:
        file.write(b"\0" + junk)
    assert reopened(journal) == {key: value for key, value in expected.items() if value is not None}


def test_the_file_does_not_grow_with_the_changes(home):
    journal = Journal.claim("server")
    for n in range(3 * SLACK_LINES):
        journal.set("run", n)
        journal.flush()
    assert len(file_in(home).read_text().splitlines()) <= SLACK_LINES + 5
    assert reopened(journal) == {"run": n}


def test_nothing_is_lost_to_a_full_disk():
    journal, limits = Journal.claim("server"), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        for key in "ab":
            journal.set(key, "x" * 50)
            journal.flush()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert reopened(journal) == dict.fromkeys("ab", "x" * 50)


def test_only_journals_long_unused_are_swept(home):
    Journal.claim("old").close()
    old = file_in(home)
    os.utime(old, (0, time.time() - 31 * 24 * 3600))
    old.with_suffix(".new").write_text("a draft that met a full disk")
    Journal.claim("server").close()
    assert not list(old.parent.glob(f"{old.stem}.*"))
    assert json.loads(file_in(home).read_text()) == {"version": 1}


def test_closing_with_nothing_to_write_leaves_a_deleted_folder_deleted():
    journal = Journal.claim("server")
    shutil.rmtree(paths.state_dir())
    journal.close()
    assert not paths.state_dir().exists()
