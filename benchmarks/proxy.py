"""What the proxy adds to a request and to a chunk, beside a direct connection, and what load does to stall detection.

The client, the upstream and the daemon are separate processes. Needs OpenCode, as the tests do.
"""

import json
import multiprocessing
import socket
import statistics
import threading
import time
from contextlib import closing, contextmanager

import psutil

from keepalive_daemon.config import UPSTREAMS
from keepalive_daemon.host.listen import loopback
from tests.proxy.harness import Peer
from tests.proxy.test_rewrite import step, user
from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import OpenCode, free_port, until

GEMINI = "/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse"
STEP = json.dumps({"contents": [user("go")], "tools": [{"functionDeclarations": []}]}).encode()
STREAMS, CHUNKS_PER_SECOND = 100, 50
STALL_MS = 1500


def upstream(listener):
    """Answers at once, or with `x-chunks` chunks that each hold the time at which they were sent."""

    def answer(peer):
        try:
            while True:
                head, _ = peer.message()
                peer.begin_stream()
                for _ in range(int(head.get("x-chunks"))):
                    time.sleep(1 / CHUNKS_PER_SECOND)
                    event = {"candidates": [{"content": {"parts": [{"text": "a token"}]}}], "at": time.monotonic()}
                    peer.send_chunk(b"data: %s\n\n" % json.dumps(event).encode())
                peer.send_chunk(b"")
        except (OSError, AssertionError):
            peer.close()

    while True:
        connection = listener.accept()[0]
        peer = Peer(connection)
        connection.settimeout(None)
        threading.Thread(target=answer, args=[peer], daemon=True).start()


@contextmanager
def process(target, *arguments):
    child = multiprocessing.get_context("spawn").Process(target=target, args=arguments, daemon=True)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


class Client:
    def __init__(self, port, prefix=""):
        self.peer, self.prefix = Peer(socket.create_connection(("127.0.0.1", port))), prefix
        self.peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self):
        self.peer.close()

    def ask(self, body=STEP, chunks=0):
        """Yields the answer's chunks."""
        headers = {"host": "127.0.0.1", "content-length": len(body), "x-chunks": chunks}
        headers["x-opencode-session-id"] = f"ses_{id(self)}"
        self.peer.send(f"POST {self.prefix}{GEMINI} HTTP/1.1", headers.items(), body)
        assert self.peer.head().status == 200
        yield from iter(self.peer.chunk, b"")

    def request_ms(self, body, rounds):
        return median_ms(lambda: list(self.ask(body)), rounds)

    def chunk_ms(self):
        ages = [time.monotonic() - json.loads(chunk.split(b"\n")[0][5:])["at"] for chunk in self.ask(chunks=150)]
        return statistics.median(ages) * 1000


def median_ms(work, rounds):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def looping(size, output_bytes, repeats=None):
    """A history of about this size, whose last `repeats` steps (or all) are the same call."""
    line = '    if name == "x":\tprint("é")  # a line of a file\n'
    output = (line * (output_bytes // len(line) + 1))[:output_bytes]

    def one(name):
        call, result = step([name])
        result["parts"][0]["functionResponse"]["response"] = {"content": output}
        return [call, result]

    count = size // len(json.dumps(one("a")))
    names = [str(i) for i in range(count - (repeats or count))] + ["a"] * (repeats or count)
    body = json.loads(STEP) | {"contents": [user("go"), *(content for name in names for content in one(name))]}
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def show(what, direct, proxied, target):
    verdict = "met" if proxied - direct <= target else "MISSED"
    print(f"{what:<46}{direct:>8.2f}{proxied:>9.2f}{proxied - direct:>8.2f}{target:>8.2f}  {verdict}")


def latency(upstream_port, proxy_port):
    print(f"{'median, in ms':<46}{'direct':>8}{'proxied':>9}{'added':>8}{'target':>8}")
    with closing(Client(upstream_port)) as direct, closing(Client(proxy_port, "/up")) as proxied:
        show("small request", direct.request_ms(STEP, 500), proxied.request_ms(STEP, 500), 2)
        show("chunk", direct.chunk_ms(), proxied.chunk_ms(), 1)
        for what, body in {
            "2 MB, 4 kB outputs, the last 3 steps repeat": looping(2_000_000, 4000, 3),
            "2 MB, 4 kB outputs, every step repeats": looping(2_000_000, 4000),
            "2 MB, 50 B outputs, every step repeats": looping(2_000_000, 50),
            "20 MB, 4 kB outputs, the last 3 steps repeat": looping(20_000_000, 4000, 3),
        }.items():
            baseline = median_ms(lambda body=body: json.dumps(json.loads(body)), 15)
            show(what, direct.request_ms(body, 15), proxied.request_ms(body, 15), 2 * baseline)


def load(proxy_port):
    def stream():
        for _ in Client(proxy_port, "/up").ask(chunks=10**9):
            pass

    for _ in range(STREAMS - 1):
        threading.Thread(target=stream, daemon=True).start()
    stream()


def stall_delays(model, opencode, daemon, name, count=10):
    """From the end of the budget, counted from when another reader got the model's last word, to the heartbeat."""
    delays = []
    for i in range(count):
        session = opencode.begin(model.script(f"{name}-{i}", [say("Half"), hang()]))
        [beat] = until(lambda session=session: daemon.heartbeats(trigger="stall", sessionID=session), 30, "a stall")
        spoke = max(at for at, event in opencode.events if session in str(event) and "Half" in str(event))
        delays.append(beat["unixMs"] - spoke * 1000 - STALL_MS)
        opencode.interrupt(session)
    return f"median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms"


def cpu_share(daemon, seconds):
    before = daemon.cpu_seconds()
    time.sleep(seconds)
    return f"{(daemon.cpu_seconds() - before) / seconds:.1%} of a core"


def main():
    listener, port = loopback(0, "upstream"), free_port()
    upstream_port = listener.getsockname()[1]
    with (
        process(upstream, listener),
        ScriptedModel() as model,
        OpenCode(2, f"http://127.0.0.1:{port}/google") as opencode,
    ):
        upstreams = dict.fromkeys(UPSTREAMS, model.url) | {"up": f"http://127.0.0.1:{upstream_port}"}
        with Daemon(opencode, {"stallMs": STALL_MS, "proxy": {"port": port, "upstreams": upstreams}}) as daemon:
            opencode.begin(model.script("warm", [say("Hello")]))
            until(lambda: model.seen("warm") and not opencode.busy(), 30, "the first run")
            print(f"idle: {daemon.peak_mib():.0f} MiB")
            print("a stall is reported after its budget's end (target: 100 ms)")
            print(f"  with no other stream: {stall_delays(model, opencode, daemon, 'quiet')}")
            with process(load, port):
                share, delays = cpu_share(daemon, 3), stall_delays(model, opencode, daemon, "loaded")
                print(f"  with {STREAMS} streams of {CHUNKS_PER_SECOND} chunks a second: {delays}")
                print(f"  ({share}, {daemon.peak_mib():.0f} MiB)")
            latency(upstream_port, port)
            resident = psutil.Process(daemon.process.pid).memory_info().rss / 2**20
            print(f"memory afterwards: {resident:.0f} MiB (target: 60), at the peak {daemon.peak_mib():.0f} MiB")


if __name__ == "__main__":
    main()
