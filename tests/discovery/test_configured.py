import json
import os

import pytest

from keepalive_daemon.config import Config, Server
from keepalive_daemon.errors import UserError
from keepalive_daemon.opencode.discovery import configured

URL = "http://127.0.0.1:49374"


def password(url=URL, file=None):
    [target] = configured(Config(servers=[Server(url, file and str(file))]))
    return target.password


def write(file, **values):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(values))


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_a_password_file_as_people_save_it(tmp_path, saved, monkeypatch):
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "loses")
    (file := tmp_path / "password").write_bytes(saved.format(" pä ss ").encode())
    assert password(file=file) == " pä ss "


@pytest.mark.parametrize("saved", [None, b"", b"secret\nmore\n", "secret".encode("utf-16"), b"secret" * 20_000])
def test_a_bad_password_file_is_named_but_not_shown(tmp_path, saved):
    file = tmp_path / "password"
    if saved is not None:
        file.write_bytes(saved)
    with pytest.raises(UserError, match=str(file)) as caught:
        password(file=file)
    assert "secret" not in str(caught.value)


def test_the_service_password_goes_only_to_the_service(home, monkeypatch):
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "variable")
    file = home / ".local/state/opencode/service.json"
    write(file, url=URL, pid=os.getpid(), password="service")
    assert password() == password("http://localhost:49374") == "service"
    assert password("http://127.0.0.1:4096") == password("http://elsewhere.invalid:49374") == "variable"
    write(file, url=URL, pid=2**22 + 1, password="service")
    assert password() == "variable"
    file.write_text("{torn")
    assert password() == "variable"


def test_a_service_that_is_not_up_yet_has_its_stored_password(home):
    write(home / ".config/opencode/service.json", password="stored")
    assert (password(), password("http://127.0.0.1:4096")) == ("stored", None)
