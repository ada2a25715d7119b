import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.host import owned_file, service
from tests.rig.daemon import command

UNIT = ".config/systemd/user/opencode-keepalive.service"
SHIM = ".config/opencode/plugins/opencode-keepalive/tui.js"
linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd")
analyzer = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


@pytest.fixture
def cli(tmp_path):
    """PATH holds only stand-ins for the service managers, so the developer's own service is out of reach."""
    for name in ("systemctl", "launchctl"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$*" >> "$HOME/../calls"\n[ "$2" != "$FAIL" ]\n')
        (tmp_path / name).chmod(0o755)

    def cli(*arguments, **env):
        env = os.environ | {"PATH": str(tmp_path), "FAIL": "nothing"} | env
        return subprocess.run([*command(), *arguments], env=env, capture_output=True, text=True)

    return cli


def files(home):
    return {str(file.relative_to(home)): file.read_bytes() for file in home.rglob("*") if file.is_file()}


@linux
def test_install_can_be_repeated_and_undone(cli, home, tmp_path):
    first = cli("install", "--recover", OPENCODE_SERVER_PASSWORD="secret")
    written = files(home)
    assert set(written) == {UNIT, SHIM, ".config/opencode/tui.jsonc"}
    assert all(name in first.stdout for name in written)
    assert b" run --recover\n" in written[UNIT]
    assert b"secret" not in b"".join(written.values())
    assert cli("install", "--recover").stdout.count("unchanged") == 3
    assert files(home) == written
    assert (tmp_path / "calls").read_text().count("restart") == 1
    assert "updated" in cli("install").stdout
    assert [cli("uninstall").returncode, cli("uninstall").returncode] == [0, 0]
    assert files(home) == {}
    assert (tmp_path / "calls").read_text().count("disable --now") == 1


@linux
def test_files_of_the_users_stay(cli, home, tmp_path):
    cli("install")
    (tmp_path / "calls").unlink()
    for name in files(home):
        (home / name).write_bytes(b"\n" + (home / name).read_bytes())
    edited = files(home)
    assert cli("install").stdout.count("kept") == cli("uninstall").stdout.count("kept") == 3
    assert files(home) == edited
    assert not (tmp_path / "calls").exists()


def test_the_listing_takes_the_name_that_is_free(cli, home):
    (folder := home / ".config/opencode").mkdir(parents=True)
    (folder / "tui.jsonc").write_text("{}")
    cli("install", "--no-service")
    assert "tui.js" in (folder / "tui.json").read_text()
    (folder / "tui.json").write_text("{}")
    assert "to do" in cli("install", "--no-service").stdout
    assert (folder / "tui.json").read_text() == (folder / "tui.jsonc").read_text() == "{}"


@linux
def test_without_systemd_it_says_so_and_a_failed_start_is_an_error(cli):
    absent = cli("install", FAIL="show-environment")
    assert (absent.returncode, "skipped" in absent.stdout) == (0, True)
    failed = cli("install", FAIL="enable")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)


def test_a_bad_config_installs_nothing(cli, home, tmp_path):
    (tmp_path / "bad").write_text('{"stalMs": 1}')
    assert cli("install", "--config", str(tmp_path / "bad")).returncode == 2
    assert files(home) == {}


def verify(unit, tmp_path, **env):
    env = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)} | env
    return subprocess.run(["systemd-analyze", "--user", "verify", unit], env=env, capture_output=True, text=True)


@analyzer
def test_the_shipped_unit_verifies(tmp_path):
    done = verify(Path(__file__).parents[2] / "systemd" / service.UNIT, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@analyzer
@pytest.mark.parametrize("name", ["two words", "100%h", "é ;", "it's", 'a"b\\c', "x\nExecStop=y"])
def test_systemd_reads_odd_paths_as_they_are(tmp_path, name):
    (program := tmp_path / name).symlink_to("/bin/true")
    unit = tmp_path / service.UNIT
    owned_file.write(unit, service.Systemd().text([str(program), "--config", name], {"XDG_STATE_HOME": name}))
    done = verify(unit, tmp_path, SYSTEMD_LOG_LEVEL="debug")
    assert done.returncode == 0
    assert f"Environment: XDG_STATE_HOME={name}\n" in done.stdout
    line = done.stdout.split("Command Line: ")[1].split("\n")[0].replace("\\n", "\n")
    words = subprocess.run(["sh", "-c", f"printf '%s\\0' {line}"], capture_output=True, text=True).stdout
    assert words.split("\0")[-4:-1] == [str(program), "--config", name]


@given(st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn"))))
def test_the_launchd_agent_holds_any_path(tmp_path_factory, name):
    file = tmp_path_factory.mktemp("agent") / "agent.plist"
    owned_file.write(file, service.Launchd().text([name, "run"], {}))
    assert plistlib.loads(file.read_bytes())["ProgramArguments"] == [name, "run"]
    assert owned_file.state(file) == "ours"
