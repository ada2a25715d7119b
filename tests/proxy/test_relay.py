"""What passes through, and what is refused."""

import gc
import gzip
import json
import logging
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack

import pytest
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from keepalive_daemon.errors import UserError
from keepalive_daemon.host.listen import loopback
from keepalive_daemon.proxy import admit, upstream
from tests.rig.opencode import until

from .harness import Bench, Peer


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE", "OPTIONS"])
def test_request_and_response_pass_unchanged(bench, method):
    headers = {"authorization": "Bearer key", "accept-encoding": "gzip, br", "x-odd": "caf\xe9", "te": "trailers"}
    client = bench.request("/up/a%2Fb//c:d?key=a%20b&x=[1]", b"\xff body", method, headers)
    server = bench.accept()
    head, body = server.message()
    assert head.line == f"{method} /base/a%2Fb//c:d?key=a%20b&x=[1] HTTP/1.1"
    del headers["te"]
    assert dict(head.headers) == headers | {"host": f"127.0.0.1:{bench.upstream_port}", "content-length": "6"}
    assert body == b"\xff body"

    answer = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("content-encoding", "gzip"), ("retry-after", "7")]
    server.reply(429, packed := gzip.compress(b"slow down"), answer)
    head, body = client.message()
    assert (head.status, head.headers, body) == (429, [*answer, ("content-length", str(len(packed)))], packed)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_responses_without_a_body(bench, method, status):
    client = bench.request("/up", method=method)
    server = bench.accept()
    assert server.head().line == f"{method} /base HTTP/1.1"
    server.send(f"HTTP/1.1 {status} X", [] if status == 204 else [("content-length", 5)])
    assert client.head().status == status
    client.send("GET / HTTP/1.1", [("host", "localhost")])
    assert client.head().status == 200


def test_a_redirect_is_passed_on(bench):
    client = bench.request("/up/old")
    server = bench.accept()
    server.message()
    server.reply(307, headers=[("location", place := f"http://127.0.0.1:{bench.upstream_port}/new")])
    assert client.head().get("location") == place
    assert not bench.upstream_was_called()


def test_each_chunk_arrives_before_the_next_is_sent(bench):
    client = bench.request("/up/x")
    server = bench.accept()
    server.message()
    server.begin_stream()
    assert client.head().status == 200
    for chunk in (b"data: 1", b"\n\n", b""):
        server.send_chunk(chunk)
        assert client.chunk() == chunk


@pytest.mark.parametrize("answering", [False, True])
def test_the_upstream_request_ends_with_its_client(bench, answering):
    client = bench.request("/up/x")
    server = bench.accept()
    server.message()
    if answering:
        server.begin_stream()
        client.head()
    client.close()
    assert server.hung_up()


def test_a_broken_response_stays_broken(bench):
    client = bench.request("/up/x")
    server = bench.accept()
    server.message()
    server.begin_stream()
    server.close()
    client.head()
    assert client.hung_up()


def test_many_requests_do_not_wait_for_each_other(bench):
    for i in range(120):
        bench.request(f"/up/{i}")
    assert len({bench.accept().head().line for _ in range(120)}) == 120


def test_an_unreachable_upstream_is_a_502_and_no_secret_is_told(bench, caplog):
    caplog.set_level(logging.DEBUG)
    secrets = ("/up/x?key=SECRET", b"SECRET", "POST", {"authorization": "SECRET"})
    client = bench.request(*secrets)
    bench.accept().reply(200)
    client.message()
    bench.upstream.close()
    head, body = bench.request(*secrets).message()
    assert head.status == 502
    assert "cannot reach the upstream up" in json.loads(body)["error"]["message"]
    assert "cannot reach the upstream up" in caplog.text
    assert "SECRET" not in caplog.text + body.decode()


@pytest.mark.parametrize(
    ("target", "headers", "status"),
    [
        ("/up/x", {"origin": "null"}, 403),
        ("/up/x", {"sec-fetch-site": "cross-site"}, 403),
        ("/", {"host": "rebound.example:4097"}, 403),
        ("/up/x", {"host": "127.0.0.1.example"}, 403),
        ("/up/x", {"host": None}, 403),
        ("/other/x", {}, 404),
        ("//up/x", {}, 404),
        ("/up.example/x", {}, 404),
        ("/up/../x", {}, 400),
        ("/up/a/%2e%2E%2fx", {}, 400),
        ("/up/..%5cx", {}, 400),
        ("/up/x", {"content-length": admit.MAX_BODY + 1}, 413),
    ],
)
def test_refusals(bench, target, headers, status):
    head, body = bench.request(target, headers=headers).message()
    assert (head.status, json.loads(body)["error"]["code"]) == (status, status)
    assert not bench.upstream_was_called()


def test_nodes_fetch_is_no_web_page(bench):
    bench.request("/up/x", headers={"sec-fetch-mode": "cors", "host": "localhost:1"})
    assert bench.accept().head().line == "POST /base/x HTTP/1.1"


def test_a_chunked_request_has_the_same_limit(bench, monkeypatch):
    monkeypatch.setattr(admit, "MAX_BODY", 4)
    chunked = {"content-length": None, "transfer-encoding": "chunked"}
    assert bench.request("/up/x", b"5\r\nabcde\r\n", headers=chunked).head().status == 413
    bench.request("/up/x", b"2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n", headers=chunked)
    assert bench.accept().message()[1] == b"abcd"


def test_the_root_says_what_this_is(bench):
    head, body = bench.request("/", method="GET").message()
    assert (head.status, json.loads(body)) == (200, {"name": "opencode-keepalive", "upstreams": ["up"]})


def test_a_busy_port_names_the_option(bench):
    with pytest.raises(UserError, match=rf"port {bench.proxy.port} is already in use.*set proxy\.port"):
        loopback(bench.proxy.port, "proxy.port")


def test_small_writes_are_not_held_back_even_on_a_connection_that_came_early(bench):
    with socket.create_connection(("127.0.0.1", bench.upstream_port)):
        assert bench.accept().socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_cancelling_ends_what_is_in_flight_and_frees_the_port():
    with ExitStack() as stack:
        bench = Bench(stack)
        client = bench.request("/up/x")
        server = bench.accept()
        server.message()
        bench.proxy.__exit__()
        assert client.hung_up()
        assert server.hung_up()
        loopback(bench.proxy.port, "proxy.port").close()


@pytest.fixture
def https_proxy(monkeypatch):
    with loopback(0, "proxy") as listener:
        listener.settimeout(10)
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "other.invalid")
        yield listener


def test_the_users_https_proxy_is_used(make_bench, https_proxy):
    client = make_bench("https://provider.invalid").request("/up/x")
    tunnel = Peer(https_proxy.accept()[0])
    assert tunnel.head().line == "CONNECT provider.invalid:443 HTTP/1.1"
    tunnel.reply(407)
    assert b"407" in client.message()[1]
    tunnel.close()


def test_a_loopback_upstream_ignores_it(https_proxy, bench):
    bench.request("/up/x")
    assert bench.accept().head().line == "POST /base/x HTTP/1.1"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", None])
def test_the_users_certificates_are_trusted_and_no_others(make_bench, tmp_path, monkeypatch, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr(upstream, "_trust", upstream._trust.__wrapped__)
    if variable:
        monkeypatch.setenv(variable, str(certificate))
    bench = make_bench("https://127.0.0.1:{port}")
    client = bench.request("/up/x")
    if variable:
        server = bench.accept(tls)
        server.message()
        server.reply(200, b"trusted")
        assert client.message()[1] == b"trusted"
    else:
        with pytest.raises(OSError):
            bench.accept(tls)
        assert b"CERTIFICATE_VERIFY_FAILED" in client.message()[1]


def test_a_client_that_resets_its_connection_leaves_nothing_behind(bench):
    def connections():
        gc.collect()
        return sum(isinstance(each, HttpToolsProtocol) for each in gc.get_objects())

    before, client = connections(), bench.request("/up/x")
    (server := bench.accept()).message()
    server.reply(200, b"done")
    assert (client.message()[1], connections()) == (b"done", before + 1)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    until(lambda: connections() <= before, 10, "the connection's release")
