import os
import subprocess
import sys

import pytest

# Stands in for OpenCode: it has its name and command line, and does what $DO says.
_STAND_IN = """
import os, socket, sys
held = []
for step in os.environ["DO"].split():
    verb, _, where = step.partition(":")
    host, _, port = where.rpartition(":")
    address = (host or "127.0.0.1", int(port))
    held.append(socket.create_server(address) if verb == "listen" else socket.create_connection(address))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def start(tmp_path):
    """Starts stand-ins. They have the test's own HOME, and so does nothing else on the machine."""
    if sys.platform != "linux":
        pytest.skip("only Linux names a process after the link that started it")
    started = []

    def start(*arguments, do="", name="opencode", **env):
        folder = tmp_path / f"bin{len(started)}"
        folder.mkdir()
        (folder / name).symlink_to(os.path.realpath(sys.executable))
        # Python takes the first argument for its script.
        arguments = arguments or (".",)
        (folder / ("__main__.py" if arguments[0] == "." else arguments[0])).write_text(_STAND_IN)
        process = subprocess.Popen(
            [folder / name, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"DO": do} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        started.append(process)
        assert process.stdout.readline() == b"\n"
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
