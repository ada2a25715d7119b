import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.rig.daemon import command
from tests.rig.opencode import free_port


@pytest.fixture
def doctor(home):
    def doctor(*flags, base_url=None, **options):
        files = {"opencode-keepalive/config.jsonc": options}
        if base_url:
            files["opencode/opencode.jsonc"] = {"provider": {"mine": {"options": {"baseURL": base_url}}}}
        for name, value in files.items():
            (file := home / ".config" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text("// a comment\n" + json.dumps(value))
        done = subprocess.run([*command(), "doctor", *flags], cwd=home, capture_output=True, text=True)
        problems = {line.split()[1]: line for line in done.stdout.splitlines() if line.startswith("problem")}
        assert (done.returncode, done.stderr) == (int(bool(problems)), "")
        return problems

    return doctor


@pytest.fixture
def proxy_port():
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"name": "opencode-keepalive", "upstreams": ["google"]}')

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


def test_a_bad_config(doctor):
    assert "stallMs" in doctor(stalMs=1)["config"]


def test_files_that_cannot_be_used(doctor, home):
    (home / ".local").write_text("")
    problems = doctor(servers=[{"url": f"http://127.0.0.1:{free_port()}", "passwordFile": "missing"}])
    assert set(problems) == {"state", "log", "password"}
    assert "logFile" in problems["log"]


def test_servers(doctor, proxy_port, home):
    assert set(doctor()) == {"server"}
    assert "does not answer" in doctor("--url", f"http://127.0.0.1:{free_port()}")["server"]
    assert "not an OpenCode" in doctor("--url", f"http://127.0.0.1:{proxy_port}")["server"]
    assert not (home / ".local").exists()


def test_routes(doctor, proxy_port):
    dead = f"http://127.0.0.1:{free_port()}"
    assert "no proxy is running" in doctor(base_url=f"{dead}/google/v1beta")["proxy"]
    assert "proxy" not in doctor(base_url=f"{dead}/v1")  # a local model server that is switched off
    assert "no upstream 'gogle'" in doctor(base_url=f"http://localhost:{proxy_port}/gogle/v1beta")["proxy"]
    assert "proxy" not in doctor(base_url=f"http://localhost:{proxy_port}/google/v1beta")
